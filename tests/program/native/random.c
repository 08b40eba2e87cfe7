/* Drawn programs and loops, as machine code and by the kernels alone. */
#include <math.h>
#include <sys/mman.h>

#include "program/control/loop.h"
#include "program/loops/form.h"
#include "program/program.h"
#include "tests/program/running.h"

enum { INPUTS = 4, RESULTS = 3, OUTPUTS = RESULTS + INPUTS, MOST_VALUES = 24, STEPS = 7 };
enum { BATCHES = 20, BATCH = 100 };

/* Only sums and products may round otherwise, so nothing that jumps is applied to what follows from those. */
struct drawn {
    tg_tensor *x;
    bool is_exact;
};

struct drawing {
    uint64_t seed, state;
    tg_dtype dtype;
    tg_tensor *indices, *table;
    bool uses_scan, has_specials;
    struct drawn values[MOST_VALUES];
    int count;
    bool is_exact[OUTPUTS];
};

static int below(struct drawing *self, int64_t limit)
{
    self->state = self->state * 6364136223846793005U + 1442695040888963407U;
    return (int)((self->state >> 33) % (uint64_t)limit);
}

/* The latest, more often than not. */
static struct drawn any_value(struct drawing *self)
{
    return self->values[below(self, 3) ? self->count - 1 - below(self, min64(self->count, 2))
                                       : below(self, self->count)];
}

static struct drawn partner_of(struct drawing *self, struct drawn a)
{
    for (int tries = 0; tries < 6; tries++) {
        struct drawn b = self->values[below(self, self->count)];
        tg_dims shape = tg_shape(a.x), other = tg_shape(b.x);
        if (tgi_broadcast_shapes(&shape, &other) && product_of(&shape, 0, shape.count) <= 10000) return b;
    }
    return a;
}

static tg_tensor *above_half(tg_tensor *x) { return tg_shift(tg_square(x), 0.5); }

static struct drawn smooth_function(struct drawing *self, struct drawn a, struct drawn b)
{
    static const double exponents[] = {2, 3, -1, -2, 0.5, -0.5, 1, 1.3};
    static tg_tensor *(*const unary[])(tg_tensor *) = {
        tg_neg, tg_sin, tg_cos, tg_tanh, tg_sigmoid, tg_softplus, tg_softsign, tg_identity, tg_atan};
    static tg_tensor *(*const positive[])(tg_tensor *) = {tg_sqrt, tg_rsqrt, tg_reciprocal, tg_log};
    tg_tensor *y = NULL;
    switch (below(self, 14)) {
    case 0: y = tg_add(a.x, b.x); break;
    case 1: y = tg_sub(a.x, b.x); break;
    case 2:
    case 3: y = tg_mul(a.x, b.x); break;
    case 4: y = tg_div(a.x, above_half(b.x)); break;
    case 5: y = tg_scale(tg_squared_difference(a.x, b.x), 0.25); break;
    case 6: y = tg_logaddexp(a.x, b.x); break;
    case 7: y = tg_linear(a.x, below(self, 3) * 0.7, 0.3); break;
    case 8: y = positive[below(self, COUNT(positive))](above_half(a.x)); break;
    case 9: y = tg_pow(above_half(tg_sin(a.x)), tg_scalar(exponents[below(self, COUNT(exponents))])); break;
    case 10: y = tg_add(a.x, below(self, 2) ? tg_ones_like(b.x) : tg_zeros_like(b.x)); break;
    default: y = unary[below(self, COUNT(unary))](a.x); break;
    }
    return (struct drawn){y, a.is_exact && b.is_exact};
}

static tg_tensor *condition_on(struct drawing *self, tg_tensor *a, tg_tensor *b, int depth)
{
    static tg_tensor *(*const relations[])(tg_tensor *, tg_tensor *) = {
        tg_less, tg_less_equal, tg_greater, tg_greater_equal, tg_equal, tg_not_equal};
    static tg_tensor *(*const tests[])(tg_tensor *) = {tg_is_nan, tg_is_inf, tg_is_finite};
    static tg_tensor *(*const connectives[])(tg_tensor *, tg_tensor *) = {tg_logical_and, tg_logical_or,
                                                                          tg_logical_xor};
    int choice = below(self, depth ? 8 : 6);
    if (choice < 4) return relations[below(self, COUNT(relations))](a, b);
    if (choice < 6) return choice == 4 ? tests[below(self, COUNT(tests))](a) : tg_cast(tg_floor(a), TG_BOOL);
    tg_tensor *first = condition_on(self, b, a, 0);
    if (choice == 6) return tg_logical_not(first);
    tg_tensor *second = condition_on(self, a, tg_scalar(0.25), 0);
    return connectives[below(self, COUNT(connectives))](first, second);
}

static tg_tensor *jumping_function(struct drawing *self, tg_tensor *a, tg_tensor *b)
{
    static tg_tensor *(*const unary[])(tg_tensor *) = {tg_relu, tg_abs, tg_sign, tg_floor, tg_relu6, tg_elu};
    switch (below(self, 7)) {
    case 0: return below(self, 2) ? tg_maximum(a, b) : tg_minimum(a, b);
    case 1: return tg_where(condition_on(self, a, b, 1), a, b);
    case 2: return tg_mul(tg_cast(condition_on(self, a, b, 1), self->dtype), a);
    case 3: return tg_where(tg_greater(a, tg_scalar(0.1)), tg_sqrt(a), b);
    case 4: return tg_div_no_nan(a, tg_round(b));
    default: return unary[below(self, COUNT(unary))](a);
    }
}

static tg_tensor *moved(struct drawing *self, tg_tensor *x)
{
    tg_dims shape = tg_shape(x), begin = {shape.count}, size = shape;
    if (shape.count == 0 || tg_size(x) == 0) return tg_expand_dims(x, 0);
    int axis = below(self, shape.count);
    switch (below(self, 9)) {
    case 0: return tg_swap_axes(x, axis, shape.count - 1);
    case 1: return tg_reverse(x, TG_DIMS(axis));
    case 2: return tg_reshape(x, TG_DIMS(-1, shape.at[axis]));
    case 3: return tg_concat((tg_tensor *[]){x, tg_neg(x)}, tg_size(x) > 1000 ? 1 : 2, axis);
    case 4: return shape.at[0] == tg_size(self->indices) ? tg_gather(x, self->indices, 0) : x;
    case 5:
        size.at[axis] -= begin.at[axis] = below(self, shape.at[axis]);
        if (below(self, 2)) size.at[axis] = 1;
        return tg_slice(x, begin, size);
    default: return tg_roll(x, below(self, 7) - 3, axis);
    }
}

static struct drawn reduced(struct drawing *self, struct drawn a)
{
    tg_dims shape = tg_shape(a.x), axes = {0};
    for (int axis = 0; axis < shape.count; axis++)
        if (below(self, 2)) axes.at[axes.count++] = axis;
    bool keeps = below(self, 3);
    int choice = tg_size(a.x) == 0 ? 0 : below(self, a.is_exact ? 7 : 5);
    if (choice >= 5) return (struct drawn){(choice == 5 ? tg_max_with : tg_min_with)(a.x, axes, keeps), true};
    if (choice == 4) return (struct drawn){tg_mean_with(a.x, axes, keeps)};
    if (choice == 3 && shape.count > 0 && shape.at[0] == tg_size(self->indices)) {
        tg_tensor *sums = tg_segment_sum(a.x, self->indices, shape.at[0]);
        return (struct drawn){keeps ? tg_add(sums, tg_segment_sum(tg_sin(a.x), self->indices, shape.at[0]))
                                    : sums};
    }
    tg_tensor *sum = tg_sum_with(a.x, axes, keeps);
    return (struct drawn){tg_scale(sum, (double)(tg_size(sum) + 1) / (double)(tg_size(a.x) + 1))};
}

static tg_tensor *matrix_from(tg_tensor *x, int64_t rows, int64_t columns)
{
    tg_tensor *flat = tg_reshape(x, TG_DIMS(-1));
    flat = tg_tile(tg_rows(flat, 0, min64(tg_size(x), 5)),
                   TG_DIMS(divide_up(rows * columns, min64(tg_size(x), 5))));
    return tg_reshape(tg_rows(flat, 0, rows * columns), TG_DIMS(rows, columns));
}

static tg_tensor *product(struct drawing *self, tg_tensor *a, tg_tensor *b)
{
    tg_dims shape = tg_shape(a);
    if (shape.count == 0 || tg_size(a) == 0 || tg_size(b) == 0 || last_length(&shape) > 20) return a;
    int64_t inner = last_length(&shape), outer = below(self, 2) ? 3 : 9;
    b = tg_scale(b, 1.0 / (double)inner);
    switch (below(self, 4)) {
    case 0: return tg_matmul_with(a, matrix_from(b, outer, inner), false, true);
    case 1: return tg_matmul(a, tg_at(matrix_from(b, 1, inner), 0));
    case 2:
        return shape.count < 2 || shape.at[shape.count - 2] > 20
                   ? a
                   : tg_scale(tg_matmul_with(a, a, true, false), 0.1);
    default: b = matrix_from(b, inner, outer); return tg_dense(a, b, tg_at(b, 0), "tanh");
    }
}

/* The matrices are far from singular, and their pivots are not all on the diagonal. */
static tg_tensor *solution(struct drawing *self, tg_tensor *x)
{
    if (tg_size(x) == 0 || self->has_specials) return x;
    int64_t n = 1 + below(self, 4);
    tg_tensor *noise = matrix_from(tg_scale(tg_tanh(x), 0.15), n, n),
              *a = tg_add(noise, tg_eye(self->dtype, n, n)), *b = matrix_from(x, n, 2);
    tg_tensor *shuffled = tg_roll(a, below(self, n), 0);
    switch (below(self, 5)) {
    case 0: return tg_solve(shuffled, b);
    case 1: return tg_det(shuffled);
    case 2: return tg_log_abs_det(shuffled);
    case 3: return tg_triangular_solve(a, b, below(self, 2));
    default: return tg_cholesky(tg_matmul_with(a, a, false, true));
    }
}

static void draw_values(struct drawing *self, tg_tensor *const *inputs, bool are_exact)
{
    self->state = self->seed;
    for (self->count = 0; self->count < INPUTS; self->count++)
        self->values[self->count] = (struct drawn){inputs[self->count], are_exact};
    for (int end = INPUTS + 2 + below(self, MOST_VALUES - INPUTS - 2); self->count < end; self->count++) {
        struct drawn a = any_value(self), b = partner_of(self, a), *y = &self->values[self->count];
        int choice = below(self, 20);
        if (choice < 3)
            *y = reduced(self, a);
        else if (choice < 6)
            *y = (struct drawn){moved(self, a.x), a.is_exact};
        else if (choice < 8)
            *y = (struct drawn){choice == 6 ? product(self, a.x, any_value(self).x) : solution(self, a.x)};
        else if (choice < 12 && a.is_exact && b.is_exact)
            *y = (struct drawn){jumping_function(self, a.x, b.x), true};
        else
            *y = smooth_function(self, a, b);
        ck_assert_msg(y->x, "seed %d: %s", (int)self->seed, tg_error_message());
    }
}

static tg_tensor *total_of(tg_tensor *x) { return tg_sum(x, TG_ALL_AXES); }

static tg_status add_gradients(struct drawing *self, tg_tensor *const *inputs, tg_tensor **outputs)
{
    tg_tensor *loss = tg_add(total_of(tg_sin(outputs[0])), total_of(outputs[1]));
    if (self->seed % 6 == 1) { /* to the second order */
        tg_tensor *slope = NULL;
        loss = tg_add(loss, total_of(tg_sin(*inputs)));
        if (tg_gradients(loss, TG_NO_TENSOR, inputs, 1, &slope)) return tg_error();
        loss = total_of(tg_softsign(slope));
    }
    if (self->seed % 3)
        return tg_backward_with(loss, TG_NO_TENSOR, inputs, INPUTS, outputs + RESULTS, TG_UNCONNECTED_ZEROS);
    for (int i = 0; i < INPUTS; i++) outputs[RESULTS + i] = TG_NO_TENSOR;
    return TG_OK;
}

static tg_status drawn_program(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    struct drawing *self = context;
    if (self->seed % 3) tg_tape_begin();
    draw_values(self, inputs, true);
    for (int i = 0; i < RESULTS; i++) {
        struct drawn result = self->values[i ? below(self, self->count) : self->count - 1];
        outputs[i] = i < 2 || !result.is_exact || self->seed % 2
                         ? result.x
                         : condition_on(self, result.x, tg_scalar(0), 1);
        self->is_exact[i] = result.is_exact;
    }
    return add_gradients(self, inputs, outputs);
}

/* Three carries, of which one may take another's place, and a row. */
static tg_status drawn_body(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    struct drawing *self = context;
    draw_values(self, inputs, false);
    for (int i = 0; i < 3; i++) {
        tg_tensor *push = tg_scale(tg_softsign(total_of(any_value(self).x)), 0.1);
        outputs[i] = tg_add(tg_scale(inputs[i], 0.9), self->seed % 4 ? push : tg_sin(total_of(inputs[3])));
    }
    if (self->seed % 2) outputs[1] = inputs[0];
    outputs[3] = any_value(self).x;
    return tg_error();
}

static tg_status drawn_loop(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    struct drawing *self = context;
    tg_tensor *carry[4] = {inputs[0], inputs[1], inputs[2]}, *rows[STEPS], *next[4];
    bool reverse = self->seed % 7 < 3;
    if (self->seed % 3) tg_tape_begin();
    if (self->uses_scan)
        tg_scan(drawn_body, self, carry, 3, inputs + 3, 1, outputs, 1, &(tg_scan_options){.reverse = reverse});
    for (int taken = 0; !self->uses_scan && taken < STEPS; taken++) {
        int index = reverse ? STEPS - 1 - taken : taken;
        carry[3] = tg_at(inputs[3], index);
        drawn_body(carry, next, self);
        memcpy(carry, next, sizeof carry);
        rows[index] = next[3];
    }
    if (!self->uses_scan) outputs[0] = tg_stack(rows, STEPS, 0);
    outputs[1] = tg_add(carry[0], carry[1]), outputs[2] = carry[2];
    return add_gradients(self, inputs, outputs);
}

/* ---- Integers ---- */

static tg_tensor *whole_function(struct drawing *self, tg_tensor *a, tg_tensor *b, tg_tensor *x)
{
    static tg_tensor *(*const binary[])(tg_tensor *, tg_tensor *) = {
        tg_add, tg_sub, tg_mul, tg_maximum, tg_minimum, tg_squared_difference};
    static tg_tensor *(*const unary[])(tg_tensor *) = {tg_neg,   tg_abs,    tg_sign,     tg_relu,
                                                       tg_relu6, tg_square, tg_ones_like};
    static tg_tensor *(*const relations[])(tg_tensor *, tg_tensor *) = {tg_less, tg_greater_equal, tg_equal,
                                                                        tg_not_equal};
    static const double numbers[] = {0, 1, 3, -2, 2.5, 300, 0x1p24 + 1, 0x1p31};
    tg_dtype dtype = below(self, 2) ? TG_INT32 : TG_INT64;
    double number = numbers[below(self, self->has_specials ? COUNT(numbers) : 4)];
    tg_tensor *constant = tg_fill(dtype, TG_NO_DIMS, number);
    int choice = below(self, 11);
    switch (choice) {
    case 0: return unary[below(self, COUNT(unary))](a);
    case 1: return tg_clip(a, fmin(number, 1), 5);
    case 2: return tg_cast(below(self, 2) ? a : tg_scale(x, 1.5 * number + 1), dtype);
    case 3:
    case 4:
        if (!self->has_specials || below(self, 4))
            b = tg_where(tg_cast(b, TG_BOOL), b, tg_fill(dtype, TG_NO_DIMS, -7));
        return (choice == 3 ? tg_mod : tg_floor_div)(a, b);
    case 5: return tg_where(relations[below(self, COUNT(relations))](a, tg_scalar(number)), constant, b);
    case 6: return tg_cast(relations[below(self, COUNT(relations))](a, b), dtype);
    default: return binary[below(self, COUNT(binary))](a, choice == 7 ? constant : b);
    }
}

/* From a table outside, or from a short one that changes, or by way of a scatter. */
static tg_tensor *looked_up(struct drawing *self, tg_tensor *a, tg_tensor *x)
{
    int choice = below(self, 5);
    tg_tensor *table =
        choice < 2 ? tg_cast(self->table, choice ? TG_INT64 : self->dtype) : tg_reshape(x, TG_DIMS(-1));
    tg_tensor *count = tg_fill(TG_INT32, TG_NO_DIMS, (double)tg_shape(table).at[0]);
    tg_tensor *indices = self->has_specials && !below(self, 6) ? tg_cast(a, TG_INT64) : tg_mod(a, count);
    if (choice == 4 && tg_size(indices) == tg_size(x))
        table = tg_segment_sum(tg_floor(table), tg_reshape(indices, TG_DIMS(-1)), tg_size(x));
    tg_tensor *rows = tg_gather(table, indices, 0);
    return choice < 2 ? tg_reshape(tg_at(tg_swap_axes(rows, 0, -1), 1), tg_shape(a)) : rows;
}

/* In: a real, and three integers. Out: what may take the place of the first three, and more. All is exact. */
static tg_status whole_body(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    struct drawing *self = context;
    tg_tensor *x = inputs[0], *wholes[MOST_VALUES] = {inputs[1], inputs[2], inputs[3]};
    int count = 3;
    self->state = self->seed;
    for (int end = count + 1 + below(self, 8); count < end; count++) {
        tg_tensor *a = wholes[below(self, 2) ? count - 1 : below(self, count)], *b = wholes[below(self, count)];
        wholes[count] = whole_function(self, a, b, x);
        tg_tensor *term = below(self, 4) ? wholes[below(self, count + 1)] : looked_up(self, a, x);
        x = tg_add(tg_scale(x, 0.25), tg_cast(term, self->dtype));
    }
    if (tg_error()) return tg_error();
    outputs[0] = x, outputs[1] = tg_add(inputs[1], tg_cast(tg_sign(wholes[count - 1]), tg_dtype_of(inputs[1])));
    outputs[2] = inputs[2];
    outputs[3] = tg_reciprocal(tg_cast(wholes[count - 1], self->dtype)); /* which shows the sign of a zero */
    outputs[4] = below(self, 2) ? wholes[below(self, count)] : tg_less(wholes[count - 1], inputs[3]);
    return tg_error();
}

enum { WHOLE_OUTPUTS = 5, WHOLE_STEPS = 19 };

static tg_status whole_loop(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct drawing *self = context;
    tg_tensor *carry[INPUTS] = {inputs[0], inputs[1], inputs[2]}, *rows[2][WHOLE_STEPS];
    memcpy(outputs, carry, sizeof carry);
    if (self->uses_scan) return tg_scan(whole_body, context, outputs, 3, inputs + 3, 1, outputs + 3, 2, NULL);
    for (int step = 0; step < WHOLE_STEPS; step++) {
        carry[3] = tg_at(inputs[3], step);
        if (whole_body(carry, outputs, context)) return tg_error();
        memcpy(carry, outputs, sizeof carry);
        rows[0][step] = outputs[3], rows[1][step] = outputs[4];
    }
    for (int i = 0; i < 2; i++) outputs[3 + i] = tg_stack(rows[i], WHOLE_STEPS, 0);
    return tg_error();
}

/* ---- Each buffer against a page that must not be touched ---- */

enum { FENCE = 1 << 16, YARD = 1 << 20, YARDS = 96 };
static char *yards;

static void *fenced(int yard, size_t bytes, bool is_at_end)
{
    if (!yards) {
        yards =
            mmap(NULL, (size_t)YARDS * (YARD + FENCE) + FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t i = 0; i < YARDS; i++)
            ck_assert_int_eq(mprotect(yards + FENCE + i * (YARD + FENCE), YARD, PROT_READ | PROT_WRITE), 0);
    }
    return memset(yards + FENCE + (size_t)yard * (YARD + FENCE) + (is_at_end ? YARD - bytes : 0), 0, bytes);
}

static void run_fenced(const struct trace *trace, const struct step *step, bool is_at_end)
{
    const struct native *native = ((const struct plan *)routine_in(step)->plan)->native;
    struct value values[YARDS];
    const struct value *in[YARDS] = {0};
    for (int i = 0; i < step->count + step->result_count; i++) {
        const struct value *value = value_in(trace, i < step->count ? step->in[i] : step->out[i - step->count]);
        if (i == YARDS || (value && storage_of(value) > YARD)) return;
        if (value)
            values[i] = *value, values[i].data = fenced(i, storage_of(value), is_at_end), in[i] = &values[i];
    }
    struct call call = {step->op,          step->who,   tgi_thread(),
                        .in = in,          step->count, .out = values + step->count,
                        step->result_count};
    const struct loop *loop = step->attrs;
    bool is_done = false;
    ON_EXIT(restore_host) struct host_floats host = hide_exceptions();
    ASSERT_OK(is_loop(step->op) ? tgi_scan_natively(native, &call,
                                                    &(struct loop_steps){loop->length, loop->reverse}, &is_done)
                                : tgi_run_native(native, &call, &is_done));
}

/* Returns how many of the plan's steps are machine code. */
static int run_all_fenced(tg_program *program)
{
    LATEST latest = tgi_latest_of(program, __func__);
    const struct trace *trace = &tgi_plan_of(latest.script->routine, __func__)->trace;
    int count = 0;
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++) {
        if (!routine_in(step) || !((const struct plan *)routine_in(step)->plan)->native) continue;
        run_fenced(trace, step, false);
        run_fenced(trace, step, true);
        count++;
    }
    return count;
}

/* ---- The comparison ---- */

static tg_tensor *drawn_input(const struct drawing *self, tg_dims shape)
{
    static const double specials[] = {NAN, INFINITY, -INFINITY, 0, -0.0, 1};
    tg_tensor *x = drawn_tensor(TG_FLOAT64, shape, -1.5, 1.5);
    double *elements = tg_mutable_data(x);
    for (int i = 0; self->has_specials && tg_size(x) > 1 && i < 2; i++)
        elements[draw_below(tg_size(x))] = specials[draw_below(COUNT(specials))];
    return tg_cast(x, self->dtype);
}

static void draw_inputs(struct drawing *self, bool is_loop, tg_tensor **inputs)
{
    static const int64_t lengths[] = {1, 1, 2, 3, 3, 4, 5, 8, 9, 16, 17, 24, 35, 70, 131, 600};
    tg_dims frame;
    do {
        frame = (tg_dims){(int)draw_below(4)};
        for (int axis = 0; axis < frame.count; axis++)
            frame.at[axis] = draw_below(100) ? lengths[draw_below(COUNT(lengths))] : 0;
    } while (product_of(&frame, 0, frame.count) > (is_loop ? self->seed % 4 ? 12 : 100 : 5000));
    for (int i = 0; i < INPUTS; i++) {
        tg_dims shape = frame;
        for (int axis = 0; i >= 2 && axis < shape.count; axis++)
            shape.at[axis] = draw_below(2) ? 1 : shape.at[axis];
        if (is_loop && i == 3) tgi_insert_axis(&shape, 0, STEPS);
        inputs[i] = drawn_input(self, shape);
    }
    int64_t rows = frame.count ? frame.at[0] : 1;
    self->indices =
        tg_cast(drawn_tensor(TG_FLOAT64, TG_DIMS(rows), 0, (double)rows), draw_below(2) ? TG_INT32 : TG_INT64);
}

static double largest_finite(tg_tensor *x)
{
    const double *elements = elements_of(x);
    double largest = 1;
    for (int64_t i = 0, size = tg_size(x); i < size; i++)
        largest = isfinite(elements[i]) ? fmax(largest, fabs(elements[i])) : largest;
    return largest;
}

static int compare(uint64_t seed, bool is_loop)
{
    struct drawing drawing = {seed, .dtype = seed % 11 < 5 ? TG_FLOAT32 : TG_FLOAT64};
    /* A scan has a gradient of zeros where C's loop has none, and in a product those meet NaN. */
    drawing.has_specials = seed % (is_loop ? 15 : 5) == 0;
    tg_step_function *f = is_loop ? drawn_loop : drawn_program;
    tg_tensor *inputs[INPUTS], *expected[OUTPUTS], *got[OUTPUTS];
    tg_scope_begin();
    draw_from_seed(seed);
    draw_inputs(&drawing, is_loop, inputs);
    ASSERT_OK(tgi_call_step(&(struct step_function){f, &drawing, INPUTS, OUTPUTS, "eager"}, inputs, expected));
    drawing.uses_scan = true;
    tg_program *program = tg_compile(f, &drawing, INPUTS, OUTPUTS);
    ASSERT_OK(tg_run(program, inputs, got));
    for (int i = 0; i < OUTPUTS && got[i] != TG_NO_TENSOR; i++) {
        double allowed = drawing.is_exact[i]
                             ? 0
                             : (drawing.dtype == TG_FLOAT32 ? 1e-3 : 1e-11) * largest_finite(expected[i]);
        ASSERT_FOR(wrong_tensor(got[i], expected[i], 0, allowed), "seed %d, output %d", (int)seed, i);
    }
    int count = run_all_fenced(program);
    tg_program_free(program);
    tg_scope_end();
    return count;
}

/* One batch in five is of loops. */
START_TEST(machine_code_gives_what_the_kernels_do)
{
    int count = 0;
    for (int i = 0; i < BATCH; i++) count += compare((uint64_t)_i * BATCH + (uint64_t)i, _i % 5 == 4);
    ck_assert(tgi_can_make_native() ? count > BATCH : count == 0);
}
END_TEST

/* The special ones lie where reals begin to round, and where integers wrap. */
static tg_tensor *drawn_wholes(const struct drawing *self, tg_dtype dtype, tg_dims shape)
{
    static const int powers[] = {12, 24, 24, 31, 53, 62};
    tg_tensor *x = tg_cast(drawn_tensor(TG_FLOAT64, shape, -4, 7), TG_INT64);
    int64_t special = ((int64_t)1 << powers[draw_below(COUNT(powers))]) + draw_below(5) - 3;
    if (self->has_specials && draw_below(2))
        ((int64_t *)tg_mutable_data(x))[draw_below(tg_size(x))] = draw_below(2) ? special : -special;
    return tg_cast(x, dtype);
}

static int compare_wholes(uint64_t seed, bool is_loop)
{
    static const tg_dims frames[] = {{0},         DIMS_OF(1),     DIMS_OF(3),     DIMS_OF(2, 2),
                                     DIMS_OF(37), DIMS_OF(5, 16), DIMS_OF(21, 3), DIMS_OF(3, 601)};
    static const tg_dtype dtypes[] = {TG_INT32, TG_INT64, TG_UINT8};
    struct drawing drawing = {seed, .dtype = seed % 2 ? TG_FLOAT32 : TG_FLOAT64, .has_specials = seed % 3 == 0};
    tg_step_function *f = is_loop ? whole_loop : whole_body;
    tg_tensor *inputs[INPUTS], *expected[WHOLE_OUTPUTS] = {0}, *got[WHOLE_OUTPUTS];
    tg_scope_begin();
    draw_from_seed(seed);
    tg_dims frame = frames[draw_below(is_loop ? 4 : COUNT(frames))];
    drawing.table = drawn_tensor(drawing.dtype, TG_DIMS(150, 2), -9, 9);
    inputs[0] = drawn_input(&drawing, frame);
    for (int i = 1; i < INPUTS; i++) {
        tg_dims shape = frame;
        if (i == 2 && shape.count > 0) shape.at[draw_below(shape.count)] = 1;
        if (i == 3 && is_loop) tgi_insert_axis(&shape, 0, WHOLE_STEPS);
        inputs[i] = drawn_wholes(&drawing, dtypes[draw_below(i < 3 ? 2 : 3)], shape);
    }
    tg_status status = f(inputs, expected, &drawing);
    ck_assert_msg(!status || drawing.has_specials, "seed %d: %s", (int)seed, tg_error_message());
    tg_error_clear();
    drawing.uses_scan = true;
    tg_program *program = tg_compile(f, &drawing, INPUTS, WHOLE_OUTPUTS);
    ck_assert_msg(!tg_run(program, inputs, got) == !status, "seed %d: %s", (int)seed, tg_error_message());
    tg_error_clear();
    for (int i = 0; !status && i < WHOLE_OUTPUTS; i++) {
        ASSERT_FOR(wrong_copy(got[i], expected[i]), "seed %d, output %d", (int)seed, i);
        ck_assert(tg_dtype_of(got[i]) != TG_INT64 ||
                  !memcmp(tg_data(got[i]), tg_data(expected[i]), bytes_of(value_at(got[i]))));
    }
    int count = status ? 0 : run_all_fenced(program);
    tg_program_free(program);
    tg_scope_end();
    return count;
}

START_TEST(integers_give_what_the_kernels_do)
{
    int count = 0;
    for (int i = 0; i < BATCH; i++) count += compare_wholes((uint64_t)_i * BATCH + (uint64_t)i, _i % 2);
    ck_assert(tgi_can_make_native() ? count > BATCH / 2 : count == 0);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, machine_code_gives_what_the_kernels_do, 0, BATCHES);
    tcase_add_loop_test(cases, integers_give_what_the_kernels_do, 0, BATCHES);
}
