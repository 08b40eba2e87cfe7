/* Unfriendly inputs. Each feed draws a sample's plain ones, and then changes some of their elements. */
#include <float.h>
#include <math.h>

#include "tests/sweep/sweep.h"

/* One number of an input, and where it stands. */
struct element {
    double x;
    int64_t index, row, count;
    double largest; /* of its dtype */
};

typedef double change(struct element e);

static double negative(struct element e) { return -fabs(e.x); }
static double positive(struct element e) { return fabs(e.x); }
static double zero(struct element e) { return 0 * e.x; }
static double tied(struct element e) { return round(e.x); }
static double huge(struct element e) { return e.x * pow(e.largest, 0.625); } /* whose square overflows */
static double tiny(struct element e) { return e.x / pow(e.largest, 0.625); }
static double largest(struct element e) { return e.largest * (0.5 + fmod(fabs(e.x), 0.25)); }
static double uneven(struct element e) { return e.index % 2 ? 1e-18 * fabs(e.x) : -50 * fabs(e.x); }
static double one_nan(struct element e) { return e.index == e.count / 2 ? (double)NAN : e.x; }
static double one_infinity(struct element e) { return e.index == e.count / 2 ? HUGE_VAL : e.x; }
static double masked_row(struct element e) { return e.row == 0 ? -HUGE_VAL : e.x; }
static double zero_row(struct element e) { return e.row == 0 ? 0 : e.x; }
static double out_of_range(struct element e) { return e.index == e.count / 2 ? 99 : e.x; }

enum targets {
    FIRST = 1 << 0, /* of the inputs that have the case's dtype */
    OTHERS = 1 << 1,
    LAST = 1 << 2,
    SELECTORS = 1 << 3, /* the masks, indices and lengths */
    DY = 1 << 4,
};

static const struct {
    const char *name;
    change *change;
    unsigned targets;
    change *of_the_rest;
} feeds[FEED_COUNT] = {
    [PLAIN_FEED] = {"plain inputs"},
    [NEGATIVE_FEED] = {"negative inputs", negative, FIRST | OTHERS},
    [ZERO_FEED] = {"zeros", zero, FIRST | OTHERS},
    [TIED_FEED] = {"ties", tied, FIRST | OTHERS},
    [MASKED_FEED] = {"masked rows", zero_row, SELECTORS | DY},
    [BAD_INDEX_FEED] = {"an index out of range", out_of_range, SELECTORS},
    [UNEVEN_FEED] = {"uneven sizes", uneven, FIRST},
    [HUGE_FEED] = {"huge inputs", huge, FIRST},
    [TINY_FEED] = {"tiny inputs", tiny, FIRST | OTHERS},
    /* With one sign, whether a sum overflows does not depend on its order. */
    [LARGEST_FEED] = {"the largest inputs", largest, FIRST, positive},
    [NAN_FEED] = {"a NaN", one_nan, FIRST},
    [LAST_NAN_FEED] = {"a NaN in the last input", one_nan, LAST},
    [INFINITY_FEED] = {"an infinity", one_infinity, FIRST},
    [MINUS_INFINITY_FEED] = {"a row of -inf", masked_row, LAST},
};

const char *feed_name(int feed) { return feeds[feed].name; }

static tg_tensor *fed(struct operand operand, tg_dtype dtype, int64_t length, int feed, unsigned roles)
{
    int parts = is_among(dtype, COMPLEX) ? 2 : 1;
    tg_tensor *x = draw_operand(operand, parts == 2 ? TG_COMPLEX128 : TG_FLOAT64, length);
    bool is_whole = is_among(dtype, INTEGERS | BOOLS);
    if (dtype == TG_BOOL && operand.low <= 0) x = tg_round(tg_mod(x, tg_scalar(1)));
    if (is_whole) x = tg_floor(x);

    double *elements = tg_mutable_data(x);
    int64_t count = tg_size(x) * parts, row = tg_shape(x).count > 1 ? tg_dim(x, -1) * parts : 1;
    double most = dtype == TG_FLOAT64 || dtype == TG_COMPLEX128 ? DBL_MAX : (double)FLT_MAX;
    change *alter = feeds[feed].targets & roles ? feeds[feed].change : feeds[feed].of_the_rest;
    for (int64_t i = 0; alter && i < count; i++)
        elements[i] = alter((struct element){elements[i], i, i / row, count, most});
    return is_among(dtype, CODES) ? tg_quantize(tg_cast(x, TG_FLOAT32), dtype, 0.125, 0) : tg_cast(x, dtype);
}

static unsigned roles_of(const struct sample *sample, int index)
{
    if (sample->inputs[index].dtype) return SELECTORS;
    bool is_first = true, is_last = true;
    for (int i = 0; i < MOST_SAMPLE_INPUTS && sample->inputs[i].low < sample->inputs[i].high; i++) {
        is_first &= i >= index || sample->inputs[i].dtype;
        is_last &= i <= index || sample->inputs[i].dtype;
    }
    return (is_first ? FIRST : OTHERS) | (is_last ? LAST : 0);
}

tg_tensor *fed_operand(const struct sweep_case *c, int feed, int index)
{
    struct operand operand = c->sample.inputs[index];
    draw_from_seed((uint64_t)feed * MOST_CASE_INPUTS + (uint64_t)index);
    return fed(operand, operand.dtype ? operand.dtype : c->dtype, c->length, feed, roles_of(&c->sample, index));
}

struct run eager_run(const struct sweep_case *c, int feed)
{
    struct run run = {feed};
    for (int i = 0; i < c->operand_count; i++) run.inputs[i] = fed_operand(c, feed, i);
    if (c->order > 0)
        run.inputs[c->operand_count] =
            fed((struct operand){-1, 1, TG_NO_DTYPE, tg_shape(c->result)}, tg_dtype_of(c->result), 0, feed, DY);
    restart_draws();
    run.status = run_case(run.inputs, run.outputs, (void *)c);
    tg_error_clear();
    restart_draws();
    return run;
}
