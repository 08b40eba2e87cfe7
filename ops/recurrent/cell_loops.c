#include "ops/recurrent/recurrent.h"
#include "ops/simd/exponential.h"

/* An activation, and what its gradient needs. None of them cancels. */
struct gate {
    vreal value, slope, complement;
};

/* Only float32 is worth the size of a copy in each place. */
#define GATE BY_PRECISION(ALWAYS_INLINE, NEVER_INLINE static) struct gate

GATE sigmoid_gate(vreal x)
{
    vreal e = v_exp(v_minus_abs(x)), high = 1 / (1 + e), low = e * high;
    return (struct gate){v_select(x < 0, low, high), low * high, v_select(x < 0, high, low)};
}

GATE tanh_gate(vreal x)
{
    struct exponential exponential = v_exponential(v_minus_abs(x + x));
    vreal e = v_exp_of(exponential), inverse = 1 / (1 + e);
    return (struct gate){v_times_sign(v_abs(v_expm1_of(exponential) * inverse), x), 4 * e * inverse * inverse};
}

/* A vector of units, in arrays that have `hidden` elements for each gate. */
struct units {
    int64_t at, hidden;
};

ALWAYS_INLINE vreal get(const void *array, int gate, struct units u)
{
    return v_load_up_to((const real *)array + gate * u.hidden + u.at, u.hidden - u.at);
}

ALWAYS_INLINE void put(void *array, int gate, struct units u, vreal x)
{
    v_store_up_to((real *)array + gate * u.hidden + u.at, x, u.hidden - u.at);
}

ALWAYS_INLINE vreal complete(const struct cell_work *w, int gate, struct units u)
{
    vreal sum = get(w->gates, gate, u) + get(w->from_h, gate, u);
    put(w->gates, gate, u, sum);
    return sum;
}

enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE };
enum { RESET_GATE, UPDATE_GATE };

static void lstm(const struct cell_work *work)
{
    const struct cell_work w = *work;
    for (struct units u = {0, w.hidden}; u.at < u.hidden; u.at += LANES) {
        vreal i = complete(&w, INPUT_GATE, u), f = complete(&w, FORGET_GATE, u), g = complete(&w, CANDIDATE, u);
        put(w.next_c, 0, u,
            v_fma(sigmoid_gate(f).value, get(w.c, 0, u), sigmoid_gate(i).value * tanh_gate(g).value));
    }
    /* In a loop of its own, a vector need not wait for its c. */
    for (struct units u = {0, w.hidden}; u.at < u.hidden; u.at += LANES) {
        vreal h = sigmoid_gate(complete(&w, OUTPUT_GATE, u)).value * tanh_gate(get(w.next_c, 0, u)).value;
        put(w.next_h, 0, u, h);
        put(w.y, 0, u, h);
    }
}

static void lstm_gradient(const struct cell_work *work)
{
    const struct cell_work w = *work;
    for (struct units u = {0, w.hidden}; u.at < u.hidden; u.at += LANES) {
        vreal dh = get(w.dh, 0, u) + get(w.y, 0, u);
        struct gate o = sigmoid_gate(get(w.gates, OUTPUT_GATE, u)), c = tanh_gate(get(w.next_c, 0, u));
        put(w.d_gates, OUTPUT_GATE, u, dh * c.value * o.slope);
        put(w.dc, 0, u, v_fma(dh * o.value, c.slope, get(w.dc, 0, u)));
        put(w.dh, 0, u, v_splat(0));
    }
    for (struct units u = {0, w.hidden}; u.at < u.hidden; u.at += LANES) {
        vreal dc = get(w.dc, 0, u);
        struct gate i = sigmoid_gate(get(w.gates, INPUT_GATE, u)),
                    f = sigmoid_gate(get(w.gates, FORGET_GATE, u)), g = tanh_gate(get(w.gates, CANDIDATE, u));
        put(w.d_gates, INPUT_GATE, u, dc * g.value * i.slope);
        put(w.d_gates, FORGET_GATE, u, dc * f.slope * get(w.c, 0, u));
        put(w.d_gates, CANDIDATE, u, dc * i.value * g.slope);
        put(w.dc, 0, u, dc * f.value);
    }
}

static void gru(const struct cell_work *work)
{
    const struct cell_work w = *work;
    for (struct units u = {0, w.hidden}; u.at < u.hidden; u.at += LANES) {
        struct gate r = sigmoid_gate(complete(&w, RESET_GATE, u)),
                    z = sigmoid_gate(complete(&w, UPDATE_GATE, u));
        vreal from_h = get(w.from_h, CANDIDATE, u), n = v_fma(r.value, from_h, get(w.gates, CANDIDATE, u));
        vreal h = v_fma(z.complement, tanh_gate(n).value, z.value * get(w.h, 0, u));
        put(w.gates, CANDIDATE, u, n);
        put(w.next_c, 0, u, from_h);
        put(w.next_h, 0, u, h);
        put(w.y, 0, u, h);
    }
}

static void gru_gradient(const struct cell_work *work)
{
    const struct cell_work w = *work;
    for (struct units u = {0, w.hidden}; u.at < u.hidden; u.at += LANES) {
        struct gate r = sigmoid_gate(get(w.gates, RESET_GATE, u)),
                    z = sigmoid_gate(get(w.gates, UPDATE_GATE, u)), n = tanh_gate(get(w.gates, CANDIDATE, u));
        vreal dh = get(w.dh, 0, u) + get(w.y, 0, u), dn = dh * z.complement * n.slope;
        vreal dr = dn * r.slope * get(w.next_c, 0, u), dz = dh * z.slope * (get(w.h, 0, u) - n.value);
        put(w.d_gates, RESET_GATE, u, dr);
        put(w.d_gates, UPDATE_GATE, u, dz);
        put(w.d_gates, CANDIDATE, u, dn);
        put(w.from_h, RESET_GATE, u, dr);
        put(w.from_h, UPDATE_GATE, u, dz);
        put(w.from_h, CANDIDATE, u, dn * r.value);
        put(w.dh, 0, u, dh * z.value);
    }
}

DEFINE_LOOPS(cell) = {{lstm, gru}, {lstm_gradient, gru_gradient}};
