/* Running an activation forward, in every dtype. */
#include "ops/activations/activation.h"

#include "ops/elements/convert.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "runtime/memory/errands.h"
#include "runtime/platform/pool.h"

inline tg_status tgi_check_parameters(const struct activation_use *use, const char *who)
{
    const struct activation *activation = use->activation;
    for (int i = 0; i < MOST_PARAMETERS; i++)
        if (isnan(use->parameters[i]))
            return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' must not be NaN", who, activation->attrs[i].name);
    const char *objection = activation->objection ? activation->objection(use->parameters) : NULL;
    return objection ? tg_fail(TG_ERROR_ARGUMENT, "%s: %s", who, objection) : TG_OK;
}

static tg_status check_not_requantized(const struct activation_use *use, const char *who)
{
    if (isnan(use->out_scale) && isnan(use->out_offset)) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: 'out_scale' and 'out_offset' are only for a quantized x", who);
}

HOT tg_status tgi_activation_shape(struct call *call)
{
    struct activation_use *use = call->attrs;
    const char *who = call->who;
    struct value *out = call->out;
    use->activation = call->op->family;
    if (tgi_check_parameters(use, who)) return TG_ERROR_ARGUMENT;
    if (!dtype_in(out->dtype, QUANTIZED_DTYPES)) return check_not_requantized(use, who);
    return tgi_make_quantization(
        out->dtype, isnan(use->out_scale) ? (double)out->quantization.scale : use->out_scale,
        isnan(use->out_offset) ? out->quantization.offset : use->out_offset, who, &out->quantization);
}

static tg_tensor *complex_formula(const struct call *call)
{
    tg_tensor *y = activation_of(call->op)->of_complex(call->inputs[0]);
    if (!y || !call->is_in_place || value_at(y)->dtype == call->in[0]->dtype) return y;
    return tgi_fail_null(TG_ERROR_DTYPE, "%s: the result of a complex 'x' is real, and cannot take its place",
                         call->who);
}

tg_tensor *tgi_adapt_activation(struct call *call)
{
    if (check_not_requantized(call->attrs, call->who)) return NULL;
    return tgi_run_formula(call, call->in[0]->is_weak ? tgi_run_on_doubles : complex_formula);
}

const struct activation_use *tgi_activation_in(const struct op *op, const void *attrs)
{
    bool has_one = activation_of(op) || (op->attr_count > 0 && op->attrs->type == ATTR_ACTIVATION);
    return has_one && ((const struct activation_use *)attrs)->activation ? attrs : NULL;
}

struct job {
    const struct activation_use *use;
    const tg_kernel *kernel;
    const struct value *x, *y;
    const uint8_t *table;
    const struct value *slope;
    value_and_slope_loop *both;
};

static void activate_floats(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    job->kernel->forward(element_at(job->x->data, begin, job->x->dtype),
                         element_at(job->y->data, begin, job->x->dtype), (size_t)(end - begin),
                         job->use->parameters, job->kernel->context);
}

/* NULL if there is none, or another kernel has been selected. */
static inline value_and_slope_loop *both_of(const struct activation *activation, tg_dtype dtype)
{
    int target = current_target(), index = float_index(dtype);
    const struct kernel_set *set = activation->kernels;
    return selected_kernel(activation, dtype) == &set->own[target][index] ? set->both[target][index] : NULL;
}

static void activate_with_slope(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    tg_dtype dtype = job->x->dtype;
    job->both(element_at(job->x->data, begin, dtype), element_at(job->y->data, begin, dtype),
              element_at(job->slope->data, begin, dtype), end - begin, job->use->parameters);
}

/* A long tape keeps its slopes far from the core, and a short slope ends before the core has begun to fetch
 * ahead. In float32 it is found again sooner. */
static inline bool is_slope_slow_to_fetch(const struct call *call)
{
    enum { NEAR_FLOATS = 1 << 19, SHORT_FLOATS = 4096 };
    size_t length = call->thread->tape.length;
    return length > CACHED_RECORDS && call->out->dtype == TG_FLOAT32 && !call->thread->tracer &&
           call->out->size <= SHORT_FLOATS && call->out->size * (int64_t)length > NEAR_FLOATS;
}

/* The slope comes almost free with the value, and the backward pass is then one multiplication. */
bool tgi_activation_memo(const struct call *call, struct value *memo)
{
    if (call->result_count == 1 && (call->out->size <= FEW_ELEMENTS || is_slope_slow_to_fetch(call)))
        return false;
    describe_like(memo, call->out);
    return dtype_in(memo->dtype, REAL_DTYPES) && both_of(call->op->family, memo->dtype);
}

void tgi_integer_parameters(const struct activation_use *use, tg_dtype dtype, double *parameters)
{
    double lowest = dtype == TG_UINT8 ? 0 : INT32_MIN, highest = dtype == TG_UINT8 ? UINT8_MAX : INT32_MAX;
    for (int i = 0; i < MOST_PARAMETERS; i++)
        parameters[i] =
            dtype == TG_INT64 ? use->parameters[i] : fmin(fmax(use->parameters[i], lowest), highest);
}

static void activate_integers(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    tg_dtype dtype = job->x->dtype;
    double parameters[MOST_PARAMETERS];
    tgi_integer_parameters(job->use, dtype, parameters);

    for (int64_t at = begin; at < end; at += PIECE_DOUBLES) {
        union piece piece;
        int64_t count = min64(end - at, PIECE_DOUBLES);
        for (int64_t i = 0; i < count; i++)
            piece.wholes[i] =
                job->use->activation->of_integer(whole_at(job->x->data, at + i, dtype), parameters);
        tgi_convert(element_at(job->y->data, at, dtype), dtype, piece.wholes, TG_INT64, count);
    }
}

static void requantize(const struct job *job, const void *from, void *to, int64_t count)
{
    union piece piece;
    tgi_dequantize(piece.floats, from, job->x->dtype, job->x->quantization, count);
    job->kernel->forward(piece.floats, piece.floats, (size_t)count, job->use->parameters, job->kernel->context);
    tgi_quantize(to, job->y->dtype, job->y->quantization, piece.floats, count);
}

static void activate_16_bit_codes(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    for (int64_t at = begin; at < end; at += PIECE_FLOATS)
        requantize(job, (const int16_t *)job->x->data + at, (int16_t *)job->y->data + at,
                   min64(end - at, PIECE_FLOATS));
}

static void look_up_codes(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    const uint8_t *x = job->x->data, *table = job->table;
    uint8_t *y = job->y->data;
    for (int64_t i = begin; i < end; i++) y[i] = table[x[i]];
}

NEVER_INLINE static void activate_wholes_or_codes(const struct call *call)
{
    const struct activation_use *use = call->attrs;
    tg_dtype dtype = call->out->dtype;
    uint8_t table[UINT8_MAX + 1];
    struct job job = {use, selected_kernel(use->activation, TG_FLOAT32), call->in[0], call->out, table};
    range_task *task = dtype == TG_QINT16 ? activate_16_bit_codes : activate_integers;
    if (dtype == TG_QUINT8 || dtype == TG_QINT8) {
        for (int code = 0; code < COUNT(table); code++) table[code] = (uint8_t)code;
        requantize(&job, table, table, COUNT(table));
        task = look_up_codes;
    }
    parallel_for(task, &job, call->out->size, PIECE_FLOATS, 2 * use->activation->work);
}

NEVER_INLINE static tg_status activate_many_floats(const struct call *call, const tg_kernel *kernel)
{
    struct job job = {call->attrs, kernel, call->in[0], call->out};
    /* A plan expects the slope, though another kernel may have been selected since. */
    if (result_data(call, 1) && (job.both = both_of(job.use->activation, job.x->dtype)))
        job.slope = &call->out[1];
    else if (result_data(call, 1) && tgi_find_slopes(job.use, job.x, result_data(call, 1)))
        return tg_error();
    parallel_for(job.slope ? activate_with_slope : activate_floats, &job, call->out->size, PIECE_FLOATS,
                 job.use->activation->work * (call->out->dtype == TG_FLOAT32 ? 1 : 2));
    return TG_OK;
}

HOT tg_status tgi_activation_kernel(const struct call *call)
{
    enum { UNSHARED_ELEMENTS = 4096 }; /* repay no second thread */
    const struct activation_use *use = call->attrs;
    const struct value *y = call->out;
    if (!dtype_in(y->dtype, FLOAT_DTYPES)) {
        activate_wholes_or_codes(call);
        return TG_OK;
    }
    value_and_slope_loop *both =
        result_data(call, 1) && y->size <= UNSHARED_ELEMENTS ? both_of(use->activation, y->dtype) : NULL;
    if (both) {
        both(call->in[0]->data, y->data, y[1].data, y->size, use->parameters);
        return TG_OK;
    }
    const tg_kernel *kernel = selected_kernel(use->activation, y->dtype);
    if (y->size > FEW_ELEMENTS || call->result_count > 1) return activate_many_floats(call, kernel);
    kernel->forward(call->in[0]->data, y->data, (size_t)y->size, use->parameters, kernel->context);
    return TG_OK;
}

static const struct activation *find_activation(const char *name, const char *who)
{
    if (!is_given(name, who, "activation")) return NULL;
    const struct activation *activation = any_activation_of(tgi_find_op(name));
    return activation ? activation : tgi_fail_null(TG_ERROR_ARGUMENT, "%s: unknown activation '%s'", who, name);
}

bool tg_is_activation(const char *name) { return name && any_activation_of(tgi_find_op(name)); }

static tg_status use_activation(const char *name, const tg_attr *attrs, int count, const char *who,
                                struct activation_use *use)
{
    const struct activation *activation = find_activation(name, who);
    if (!activation) return TG_ERROR_ARGUMENT;
    *use = with_defaults(activation);
    if (count == 0 && !activation->attrs[0].is_required) return TG_OK;
    return tgi_parse_attrs(&activation->op, attrs, count, who, use) ? tg_error()
                                                                    : tgi_check_parameters(use, who);
}

HOT tg_tensor *tgi_run_with_activation(const struct op *op, tg_tensor *const *inputs, const char *name,
                                       const tg_attr *attrs, int attr_count, struct activation_use *use)
{
    const struct activation *plain =
        LIKELY(name && attr_count == 0) ? any_activation_of(tgi_find_op(name)) : NULL;
    if (LIKELY(plain && !plain->attrs[0].is_required))
        *use = with_defaults(plain);
    else if (!contains(inputs, op->input_count, NULL) && /* which has the first say */
             use_activation(name, attrs, attr_count, op->name, use))
        return NULL;
    return tgi_run(op, inputs, op->input_count, use);
}

tg_status tgi_parse_activation(const struct attr *attr, const tg_attr *value, void *field,
                               struct given_attrs *given)
{
    if (tgi_check_attr_kind(attr, value, given->who)) return TG_ERROR_ARGUMENT;
    const struct activation *activation = find_activation(value->as.text, given->who);
    if (!activation) return TG_ERROR_ARGUMENT;
    *(struct activation_use *)field = with_defaults(activation);
    return tgi_take_attrs(&activation->op, given, field) ? tg_error() : tgi_check_parameters(field, given->who);
}

tg_tensor *tgi_run_fused(const struct op *linear, const struct call *call)
{
    struct activation_use *layers = call->attrs, use = *layers;
    if (check_not_requantized(&use, call->who)) return NULL;
    bool is_identity = use.activation->index == identity_index;
    if (is_identity || !use.activation->op.kernel || keeps_derivatives(call->thread)) layers->activation = NULL;
    tg_tensor *y = tgi_run(linear, call->inputs, call->count, call->attrs);
    return is_identity || layers->activation ? y : tgi_run_in_place(&use.activation->op, &y, 1, &use);
}

typedef tg_tensor *runner(const struct op *op, tg_tensor *const *inputs, int count, void *attrs);

static tg_tensor *activate(runner *run, tg_tensor *x, const char *name, const tg_attr *attrs, int count,
                           const char *who)
{
    struct activation_use use;
    if (!value_of(x, who, "x") || use_activation(name, attrs, count, who, &use)) return NULL;
    return run(&use.activation->op, &x, 1, &use);
}

tg_tensor *tg_activate(tg_tensor *x, const char *activation)
{
    return activate(tgi_run, x, activation, NULL, 0, __func__);
}

tg_tensor *tg_activate_with(tg_tensor *x, const char *activation, const tg_attr *attrs, int attr_count)
{
    return activate(tgi_run, x, activation, attrs, attr_count, __func__);
}

tg_tensor *tg_activate_in_place(tg_tensor *x, const char *activation, const tg_attr *attrs, int attr_count)
{
    return activate(tgi_run_in_place, x, activation, attrs, attr_count, __func__);
}
