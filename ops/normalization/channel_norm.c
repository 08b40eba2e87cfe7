/* The ops under batch_norm and group_norm. The moments are an op of their own, since training keeps them. */
#include "ops/attrs.h"
#include "ops/elements/convert.h"
#include "ops/elements/reals.h"
#include "ops/fused.h"
#include "ops/normalization/norm.h"
#include "ops/promote.h"

/* x as the loops see it, with their tables and totals. */
struct channels {
    struct norm_work work;
    int64_t slabs, groups, group_size;
    tg_dtype dtype;
    const struct norm_loops *loops;
    double *totals; /* owns the tables too; NULL on failure */
    const char *who;
};

static struct channels begin_channels(const struct value *x, struct channel_sets sets, const char *who)
{
    int64_t columns = last_length(&x->shape), count = sets.slabs * columns;
    size_t bytes = 2 * sizeof(double) + TABLE_ROWS * dtype_size(x->dtype);
    struct channels c = {{x->data, .rows = x->size / count, .columns = columns},
                         sets.slabs,
                         sets.groups,
                         columns / sets.groups,
                         x->dtype,
                         norm_loops(x->dtype),
                         tgi_alloc((size_t)count, bytes, who),
                         who};
    if (c.totals) c.work.table = memset(c.totals + 2 * count, 0, (size_t)count * (bytes - 2 * sizeof(double)));
    return c;
}

static tg_status end_channels(const struct channels *c, tg_status status)
{
    tgi_free(c->totals);
    return status;
}

static tg_status run_loop(const struct channels *c, norm_loop *loop, bool sums)
{
    return tgi_run_norm_loop(loop, &c->work, c->slabs, c->dtype, sums ? c->totals : NULL, c->who);
}

static void *table_row(const struct channels *c, int64_t slab, int row)
{
    return element_at(c->work.table, (slab * TABLE_ROWS + row) * c->work.columns, c->dtype);
}

/* Sets a row of each table to a parameter, or if that is NULL to a number. */
static void set_columns(const struct channels *c, int row, const void *parameter, double number)
{
    for (int64_t slab = 0; slab < c->slabs; slab++) {
        if (parameter)
            memcpy(table_row(c, slab, row), parameter, (size_t)c->work.columns * dtype_size(c->dtype));
        else
            tgi_fill(table_row(c, slab, row), c->dtype, c->work.columns, number);
    }
}

struct set {
    int64_t slab, group;
};

static struct set next_set(const struct channels *c, struct set set)
{
    return set.group + 1 < c->groups ? (struct set){set.slab, set.group + 1} : (struct set){set.slab + 1, 0};
}

static void set_group(const struct channels *c, struct set set, int row, double number)
{
    for (int64_t i = 0; i < c->group_size; i++)
        set_real_at(table_row(c, set.slab, row), set.group * c->group_size + i, c->dtype, number);
}

/* The mean of a set's first or second terms, each times its channel's scale. */
static double mean_of_set(const struct channels *c, struct set set, int which)
{
    const double *totals = c->totals + (2 * set.slab + which) * c->work.columns;
    double sum = 0;
    for (int64_t i = set.group * c->group_size; i < (set.group + 1) * c->group_size; i++)
        if (totals[i] != 0) sum += totals[i] * real_at(table_row(c, set.slab, SCALE), i, c->dtype);
    return sum / (double)(c->work.rows * c->group_size);
}

static void *moment_at(const struct channels *c, const struct value *moments, struct set set, int which)
{
    return element_at(moments->data, (which * c->slabs + set.slab) * c->groups + set.group, c->dtype);
}

static struct moments read_moments(const struct channels *c, const struct value *moments, struct set set)
{
    double of[NORM_MOMENTS];
    for (int i = 0; i < NORM_MOMENTS; i++) of[i] = real_at(moment_at(c, moments, set, i), 0, c->dtype);
    return (struct moments){of[UNIT], of[CENTER], of[REST], of[VARIANCE]};
}

static void write_moments(const struct channels *c, const struct value *moments, struct set set,
                          struct moments m)
{
    double of[NORM_MOMENTS] = {m.unit, m.center, m.rest, m.variance};
    for (int i = 0; i < NORM_MOMENTS; i++) set_real_at(moment_at(c, moments, set, i), 0, c->dtype, of[i]);
    set_group(c, set, UNIT, m.unit);
    set_group(c, set, CENTER, m.center);
}

/* ---- The moments ---- */

static struct channel_sets sets_of(const struct value *moments)
{
    return (struct channel_sets){moments->shape.at[1], moments->shape.at[3]};
}

static tg_tensor *in_sets(const struct call *call, struct channel_sets sets)
{
    const tg_dims *shape = &call->in[0]->shape;
    int64_t rows = product_of(shape, 0, shape->count - 1) / max64(sets.slabs, 1);
    return tg_reshape(call->inputs[0],
                      TG_DIMS(sets.slabs, rows, sets.groups, last_length(shape) / max64(sets.groups, 1)));
}

static tg_status channel_moments_shape(struct call *call)
{
    const struct channel_sets *sets = call->attrs;
    call->out->shape = TG_DIMS(NORM_MOMENTS, sets->slabs, 1, sets->groups, 1);
    return TG_OK;
}

/* A set that has settled gets the same sums from another pass, so none changes another's bits. */
static tg_status channel_moments_kernel(const struct call *call)
{
    const struct value *out = call->out;
    if (call->in[0]->size == 0) {
        memset(out->data, 0, bytes_of(out));
        return TG_OK;
    }
    struct channels c = begin_channels(call->in[0], sets_of(out), call->who);
    if (!c.totals) return TG_ERROR_MEMORY;
    set_columns(&c, FACTOR, NULL, 1);
    set_columns(&c, SCALE, NULL, 1);
    for (struct set set = {0}; set.slab < c.slabs; set = next_set(&c, set))
        write_moments(&c, out, set, (struct moments){1});
    bool goes_on = true;
    for (int pass = 0; goes_on && pass < MOST_PASSES; pass++) {
        if (run_loop(&c, c.loops->column_sums, true)) return end_channels(&c, TG_ERROR_MEMORY);
        goes_on = false;
        for (struct set set = {0}; set.slab < c.slabs; set = next_set(&c, set)) {
            struct moments m = read_moments(&c, out, set);
            goes_on |= refine_moments(&m, mean_of_set(&c, set, 0), mean_of_set(&c, set, 1), c.dtype);
            write_moments(&c, out, set, m);
        }
    }
    return end_channels(&c, TG_OK);
}

static tg_tensor *channel_moments_formula(const struct call *call)
{
    tg_tensor *moments[NORM_MOMENTS];
    tgi_moments_in_ops(in_sets(call, sets_of(call->out)), TG_DIMS(1, 3), true, moments);
    return tg_stack(moments, NORM_MOMENTS, 0);
}

const struct op tgi_channel_moments_op = {
    "channel_moments",
    INPUTS({"x", REAL_DTYPES, 0}),
    ATTR_ROWS(channel_sets, INNER_ATTR(channel_sets, slabs), INNER_ATTR(channel_sets, groups)),
    .shape = channel_moments_shape,
    .kernel = channel_moments_kernel,
    .formula = channel_moments_formula};

tg_tensor *tgi_channel_moments(tg_tensor *x, struct channel_sets sets)
{
    tg_tape_pause();
    tg_tensor *moments = tgi_run(&tgi_channel_moments_op, &x, 1, &sets);
    tg_tape_resume();
    return moments;
}

/* ---- Normalizing by them, and scaling about a given center ---- */

struct channel_norm {
    double epsilon;
};

/* `given` is the moments or, with no attributes, the center. */
static struct channels begin_tables(const struct value *x, const void *scale, const struct value *given,
                                    const struct channel_norm *attrs, const char *who)
{
    struct channels c = begin_channels(x, attrs ? sets_of(given) : (struct channel_sets){1, 1}, who);
    if (!c.totals) return c;
    set_columns(&c, SCALE, scale, 1);
    if (!attrs) {
        set_columns(&c, UNIT, NULL, 1);
        set_columns(&c, CENTER, given->data, 0);
        set_columns(&c, FACTOR, NULL, 1);
        return c;
    }
    for (struct set set = {0}; set.slab < c.slabs; set = next_set(&c, set)) {
        struct moments m = read_moments(&c, given, set);
        double of[NORM_MOMENTS] = {m.unit, m.center, m.rest, factor_of(&m, attrs->epsilon)};
        for (int i = 0; i < NORM_MOMENTS; i++) set_group(&c, set, i, of[i]);
    }
    return c;
}

static tg_status find_y(const struct call *call, const struct channel_norm *attrs)
{
    struct channels c = begin_tables(call->in[0], data_if_given(call->in[1]), call->in[3], attrs, call->who);
    if (!c.totals) return TG_ERROR_MEMORY;
    set_columns(&c, OFFSET, data_if_given(call->in[2]), 0);
    c.work.result = call->out->data;
    return end_channels(&c, run_loop(&c, c.loops->columns, false));
}

static void find_parameter_gradients(const struct channels *c, void *const *dx)
{
    int64_t columns = c->work.columns;
    for (int64_t i = 0; i < columns; i++) {
        double of_offset = 0, of_scale = 0, scale = real_at(table_row(c, 0, SCALE), i, c->dtype);
        for (int64_t slab = 0; slab < c->slabs; slab++) {
            of_offset += c->totals[2 * slab * columns + i];
            of_scale += c->totals[(2 * slab + 1) * columns + i];
        }
        if (dx[1]) set_real_at(dx[1], i, c->dtype, of_scale);
        if (dx[2]) set_real_at(dx[2], i, c->dtype, of_offset);
        if (dx[3]) set_real_at(dx[3], i, c->dtype, of_offset == 0 ? 0 : -of_offset * scale);
    }
}

static tg_status backward_kernel(const struct call *call)
{
    const struct channel_norm *attrs = call->op->attrs_size ? call->attrs : NULL;
    const struct value *dy = call->in[DY], *const *in = call->in + FORWARD_INPUTS;
    void *dx[MOST_INPUTS];
    find_gradient_data(call, dx);
    struct channels c = begin_tables(in[0], data_if_given(in[1]), in[3], attrs, call->who);
    if (!c.totals) return TG_ERROR_MEMORY;
    c.work.dy = dy->data;
    c.work.result = dx[0];
    if (attrs || dx[1] || dx[2] || dx[3]) {
        if (run_loop(&c, c.loops->column_gradient_sums, true)) return end_channels(&c, TG_ERROR_MEMORY);
        find_parameter_gradients(&c, dx);
    }
    for (struct set set = {0}; attrs && set.slab < c.slabs; set = next_set(&c, set)) {
        set_group(&c, set, MEAN_SLOPE, mean_of_set(&c, set, 0));
        set_group(&c, set, MEAN_PRODUCT, mean_of_set(&c, set, 1));
    }
    return end_channels(&c, dx[0] ? run_loop(&c, c.loops->columns_gradient, false) : TG_OK);
}

static tg_status normalize_channels_kernel(const struct call *call) { return find_y(call, call->attrs); }
static tg_status scale_channels_kernel(const struct call *call) { return find_y(call, NULL); }

static tg_tensor *normalize_channels_formula(const struct call *call)
{
    tg_tensor *moments[NORM_MOMENTS];
    if (tg_unstack(call->inputs[3], 0, moments, NORM_MOMENTS)) return NULL;
    tg_tensor *z = tgi_standardized_in_ops(in_sets(call, sets_of(call->in[3])), TG_DIMS(1, 3), true, moments,
                                           ((const struct channel_norm *)call->attrs)->epsilon);
    return scaled_and_offset(tg_reshape(z, call->in[0]->shape), call->inputs[1], call->inputs[2]);
}

static tg_tensor *scale_channels_formula(const struct call *call)
{
    return scaled_and_offset(tg_sub(call->inputs[0], call->inputs[3]), call->inputs[1], call->inputs[2]);
}

static const struct attr channel_norm_attrs[] = {INNER_ATTR(channel_norm, epsilon)};

static const struct op normalize_backward_op = {"normalize_channels_backward",
                                                ATTRS(channel_norm, channel_norm_attrs),
                                                BACKWARD(tgi_normalize_channels_op, backward_kernel)};
const struct op tgi_normalize_channels_op = {"normalize_channels",
                                             NORM_INPUTS({"moments", REAL_DTYPES, INPUT_SAVED}),
                                             ATTRS(channel_norm, channel_norm_attrs), COMPUTES_IN(REAL_DTYPES),
                                             FUSED(normalize_channels, normalize_backward_op)};

static const struct op scale_backward_op = {"scale_channels_backward",
                                            BACKWARD(tgi_scale_channels_op, backward_kernel)};
const struct op tgi_scale_channels_op = {"scale_channels", NORM_INPUTS({"center", FLOAT_DTYPES, INPUT_SAVED}),
                                         COMPUTES_IN(REAL_DTYPES), FUSED(scale_channels, scale_backward_op)};

tg_tensor *tgi_normalize_channels(tg_tensor *x, tg_tensor *scale, tg_tensor *offset, tg_tensor *moments,
                                  double epsilon)
{
    return tgi_run_norm(&tgi_normalize_channels_op, (tg_tensor *[]){x, scale, offset, moments},
                        &(struct channel_norm){epsilon});
}

tg_tensor *tgi_scale_channels(tg_tensor *x, tg_tensor *scale, tg_tensor *offset, tg_tensor *center)
{
    if (!tgi_is_per_channel(center, x)) return scaled_and_offset(tg_sub(x, center), scale, offset);
    return tgi_run_norm(&tgi_scale_channels_op, (tg_tensor *[]){x, scale, offset, center}, NULL);
}
