/* Each sample in each setting that it can take. */
#include "tests/sweep/sweep.h"

enum { SIDE = 3 };

enum layout {
    AS_SAMPLED,
    SQUARE,       /* every length is SIDE if the op takes that, so that a wrong axis raises no error */
    WITH_WEIGHTS, /* only the first input is the step's */
};

static const struct setting {
    const char *name;
    tg_dtype dtype;
    enum layout layout;
    int length, order;
} settings[] = {
    {"float32, square", TG_FLOAT32, SQUARE, SIDE, 0},
    {"float32, with weights", TG_FLOAT32, WITH_WEIGHTS, 2, 0},
    {"float32, order 1", TG_FLOAT32, AS_SAMPLED, 5, 1},
    {"float32, square, order 2", TG_FLOAT32, SQUARE, SIDE, 2},
    {"float32, empty, order 1", TG_FLOAT32, AS_SAMPLED, 0, 1},
    {"float64, one, order 1", TG_FLOAT64, AS_SAMPLED, 1, 1},
    {"float64, order 2", TG_FLOAT64, AS_SAMPLED, 2, 2},
    {"complex128, order 2", TG_COMPLEX128, SQUARE, SIDE, 2},
    {"bfloat16, order 1", TG_BFLOAT16, SQUARE, SIDE, 1},
    {"int32", TG_INT32, SQUARE, SIDE},
    {"int64", TG_INT64, AS_SAMPLED, 2},
    {"uint8", TG_UINT8, AS_SAMPLED, 5},
    {"bool", TG_BOOL, AS_SAMPLED, 4},
    {"qint8", TG_QINT8, SQUARE, SIDE},
};

tg_tensor *case_result(tg_tensor *const *inputs, void *context)
{
    const struct sweep_case *c = context;
    tg_tensor *x[MOST_SAMPLE_INPUTS];
    for (int i = 0; i < MOST_SAMPLE_INPUTS; i++) x[i] = i < c->operand_count ? inputs[i] : c->weights[i];
    return c->sample.typed ? c->sample.typed(x, c->length) : tg_activate(*x, c->sample.op);
}

tg_tensor *direction_for(tg_tensor *x)
{
    bool is_complex = is_among(tg_dtype_of(x), COMPLEX);
    tg_tensor *places = tg_range(TG_FLOAT64, 1, (double)tg_size(x) + 1, 1), *direction = tg_cos(places);
    if (is_complex) direction = tg_complex(direction, tg_sin(tg_square(places)));
    direction = tg_cast(direction, tg_dtype_of(x));
    return direction ? tg_from_data(tg_dtype_of(x), tg_shape(x), tg_data(direction)) : NULL;
}

tg_tensor *inner_product(tg_tensor *a, tg_tensor *b)
{
    if (!is_among(tg_dtype_of(b), COMPLEX)) return tg_sum(tg_mul(a, b), TG_ALL_AXES);
    return tg_real(tg_sum(tg_mul(a, tg_conj(b)), TG_ALL_AXES));
}

/* At order 1 the backward pass is not recorded and at order 2 it is, so both kinds of rule run. */
tg_status run_case(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct sweep_case *c = context;
    int count = c->moving_count;
    for (int i = 0; i < c->order; i++) tg_tape_begin();
    *outputs = case_result(inputs, context);
    if (c->order == 0) return tg_error();

    tg_tensor *xs[MOST_CASE_INPUTS], *along = NULL;
    for (int i = 0; i < count; i++) xs[i] = inputs[c->moving[i]];
    xs[count] = inputs[c->operand_count];
    tg_backward_with(*outputs, xs[count], xs, count, outputs + 1, TG_UNCONNECTED_ZEROS);
    if (c->order == 1) return tg_error();

    for (int i = 0; i < count && !tg_error(); i++) {
        tg_tensor *term = inner_product(outputs[1 + i], direction_for(xs[i]));
        along = i ? tg_add(along, term) : term;
    }
    return tg_backward_with(along, TG_NO_TENSOR, xs, count + 1, outputs + 1 + count, TG_UNCONNECTED_ZEROS);
}

static struct sample squared(struct sample sample)
{
    for (struct operand *operand = sample.inputs; operand < sample.inputs + MOST_SAMPLE_INPUTS; operand++)
        for (int axis = 0; axis < operand->shape.count; axis++)
            if (operand->shape.at[axis] != 1) operand->shape.at[axis] = SIDE;
    return sample;
}

static struct sweep_case case_of(struct sample sample, const struct setting *setting)
{
    struct sweep_case c = {sample, setting->name, setting->dtype, setting->length, setting->order};
    tg_tensor *inputs[MOST_SAMPLE_INPUTS];
    for (int i = 0; i < MOST_SAMPLE_INPUTS && sample.inputs[i].low < sample.inputs[i].high; i++) {
        inputs[i] = fed_operand(&c, PLAIN_FEED, i);
        if (setting->layout == WITH_WEIGHTS && i > 0) {
            c.weights[i] = inputs[i];
            continue;
        }
        c.operand_count++;
        if (is_smooth(inputs[i])) c.moving[c.moving_count++] = i;
    }
    c.result = case_result(inputs, &c);
    c.input_count = c.operand_count + (c.order > 0);
    c.output_count = 1 + c.order * c.moving_count + (c.order == 2);
    return c;
}

static struct sweep_case case_in(struct sample sample, const struct setting *setting)
{
    struct sweep_case c = case_of(setting->layout == SQUARE ? squared(sample) : sample, setting);
    if (c.result || setting->layout != SQUARE) return c;
    tg_error_clear();
    return case_of(sample, setting);
}

static struct sample any_sample(int index)
{
    return index < function_sample_count ? function_samples[index] : sample_at(index - function_sample_count);
}

/* A sample that fails stays in, for the forms to report. */
static bool belongs(struct sample sample, const struct setting *setting)
{
    if (!is_among(setting->dtype, sample.dtypes)) return false;
    if ((sample.dtypes & FOR_WEIGHTS) && setting->layout != WITH_WEIGHTS) return false;
    tg_scope_begin();
    struct sweep_case c = case_in(sample, setting);
    bool has_use = !c.result || (setting->layout == WITH_WEIGHTS ? c.weights[1] != NULL
                                 : c.order == 2                  ? c.moving_count > 0 && is_smooth(c.result)
                                                                 : true);
    tg_scope_end();
    tg_error_clear();
    return has_use;
}

static struct {
    int sample, setting;
} list[MOST_CASES];

int case_count(void)
{
    static int count;
    if (count > 0) return count;
    for (int setting = 0; setting < COUNT(settings); setting++)
        for (int sample = 0, samples = function_sample_count + sample_count(); sample < samples; sample++)
            if (count < MOST_CASES && belongs(any_sample(sample), &settings[setting])) {
                list[count].sample = sample;
                list[count++].setting = setting;
            }
    return count;
}

struct sweep_case case_at(int index)
{
    case_count();
    struct setting setting = settings[list[index].setting];
    struct sweep_case c = case_in(any_sample(list[index].sample), &setting);
    if (c.result && (c.moving_count == 0 || !is_smooth(c.result))) {
        setting.order = 0;
        c = case_in(c.sample, &setting);
    }
    c.index = index;
    return c;
}
