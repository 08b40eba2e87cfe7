/* What an activation is. All of them share one shape rule, and all but those that users register as formulas
 * share one kernel and gradient rule. */
#ifndef TAPEGRAD_OPS_ACTIVATIONS_ACTIVATION_H
#define TAPEGRAD_OPS_ACTIVATIONS_ACTIVATION_H

#include <math.h>

#include "ops/attrs.h"
#include "ops/simd/dispatch.h"

enum { MOST_PARAMETERS = 4, FLOAT_DTYPE_COUNT = 4 };

/* So few repay neither a memo nor a thought of threads. */
enum { FEW_ELEMENTS = 255 };

/* An activation with its attributes. */
struct activation_use {
    const struct activation *activation;
    double parameters[MOST_PARAMETERS];
    double out_scale, out_offset; /* for a quantized x; NaN means x's own */
};

/* The loops for one target and precision. */
struct loop_set {
    tg_forward_loop *forward;
    tg_gradient_loop *gradient;
    value_and_slope_loop *both; /* where they share costly work; or NULL */
};

/* The second derivative, in ordinary ops so that every further order follows; TG_NO_TENSOR for zeros. */
typedef tg_tensor *curvature_formula(tg_tensor *x, tg_tensor *slope, const struct activation_use *use);

/* An activation's kernels, which are made on first use. Indexed by target and by float dtype. */
struct kernel_set {
    tg_kernel own[TARGET_COUNT][FLOAT_DTYPE_COUNT];
    value_and_slope_loop *both[TARGET_COUNT][FLOAT_DTYPE_COUNT]; /* of those; or NULL */
    const tg_kernel *_Atomic selected[TARGET_COUNT][FLOAT_DTYPE_COUNT];
};

struct activation {
    struct op op; /* its family is the activation, and its summary the formula */
    struct attr attrs[MOST_PARAMETERS + 3];
    struct kernel_set *kernels;
    struct loop_set (*loops)(const struct activation *activation, int target, tg_dtype dtype);
    void *context; /* for those loops */
    int index;     /* among the built-in ones, or -1 */
    double work;   /* rough nanoseconds for each float32 */

    curvature_formula *curvature;                                            /* NULL if it is not known */
    tg_tensor *(*slope_from_output)(tg_tensor *y, const double *parameters); /* NULL if y does not decide it */
    const char *(*objection)(const double *parameters);                      /* to them, or NULL */
    int64_t (*of_integer)(int64_t x, const double *parameters);
    tg_tensor *(*of_complex)(tg_tensor *x);

    /* dy times the slope at x, for one that has no kernel. */
    tg_tensor *(*times_slope)(tg_tensor *x, tg_tensor *dy, struct activation_use use);

    const char *slope; /* as a formula, for a built-in one */
    const char *kinks; /* for the reference */
};

tg_status tgi_activation_shape(struct call *call);
tg_status tgi_activation_kernel(const struct call *call);
tg_tensor *tgi_adapt_activation(struct call *call);
tg_tensor *tgi_value_and_slope(const struct call *call);
bool tgi_activation_memo(const struct call *call, struct value *memo);
gradient_rule tgi_activation_gradient;

/* The slope at x, and dy times it. Their attributes are the activation's use. */
extern const struct op tgi_slope_op, tgi_times_slope_op;

/* The parts of an activation's initializer that all share. The op reads x, or y if `saves` is OP_SAVES_OUTPUT.
 */
#define ACTIVATION_OP(self, op_name, meaning, op_inputs, saves)                         \
    .op = {.name = (op_name),                                                           \
           .summary = (meaning),                                                        \
           .inputs = (op_inputs),                                                       \
           .input_count = 1,                                                            \
           .attrs = (self)->attrs,                                                      \
           .attr_count = MOST_PARAMETERS + 3,                                           \
           .attrs_size = sizeof(struct activation_use),                                 \
           .flags = (saves) | OP_REUSES_DY | OP_SKIPS_RESULTS,                          \
           .traits = IS_POINTWISE,                                                      \
           .native_dtypes = ALL_DTYPES & ~COMPLEX_DTYPES,                               \
           .adapt = tgi_adapt_activation,                                               \
           .shape = tgi_activation_shape,                                               \
           .kernel = tgi_activation_kernel,                                             \
           .gradient = tgi_activation_gradient,                                         \
           .formula = tgi_value_and_slope,                                              \
           .memo = tgi_activation_memo,                                                 \
           .backward = &tgi_times_slope_op,                                             \
           .family = (self)},                                                           \
    .attrs[MOST_PARAMETERS] = NUMBER_ATTR(activation_use, out_scale, (double)NAN),      \
    .attrs[MOST_PARAMETERS + 1] = NUMBER_ATTR(activation_use, out_offset, (double)NAN), \
    .attrs[MOST_PARAMETERS + 2] = INNER_ATTR(activation_use, activation)

/* The row of the table for a parameter. */
#define PARAMETER_ATTR(index, name, fallback, is_required)                                              \
    {                                                                                                   \
        name, {.number = (fallback)}, TG_ATTR_NUMBER, ATTR_DOUBLE,                                      \
            (uint16_t)(offsetof(struct activation_use, parameters) + (size_t)(index) * sizeof(double)), \
            sizeof(double), is_required                                                                 \
    }

/* For a definition whose name has been checked. */
tg_status tgi_register_functions(const tg_activation_definition *definition, const char *who);

static inline const struct activation *any_activation_of(const struct op *op)
{
    return op && op->shape == tgi_activation_shape ? op->family : NULL;
}

/* The same if it has a kernel, as any in a trace does. */
static inline const struct activation *activation_of(const struct op *op)
{
    return op && op->kernel == tgi_activation_kernel ? op->family : NULL;
}

static inline int parameter_count(const struct activation *activation)
{
    int count = 0;
    while (count < MOST_PARAMETERS && activation->attrs[count].name) count++;
    return count;
}

static inline struct activation_use with_defaults(const struct activation *activation)
{
    const struct attr *attrs = activation->attrs;
    _Static_assert(MOST_PARAMETERS == 4, "a loop would stall the copy of its result");
    return (struct activation_use){activation,
                                   {attrs[0].fallback.number, attrs[1].fallback.number,
                                    attrs[2].fallback.number, attrs[3].fallback.number},
                                   (double)NAN,
                                   (double)NAN};
}

/* Runs an op whose attributes start at `use`, once that is filled from an activation's name and attributes. */
tg_tensor *tgi_run_with_activation(const struct op *op, tg_tensor *const *inputs, const char *name,
                                   const tg_attr *attrs, int attr_count, struct activation_use *use);

/* For a layer's "activation" attribute, into a struct activation_use. Takes the activation's attributes too. */
attr_parser tgi_parse_activation;
#define ACTIVATION_ATTR(owner)                                                                        \
    TYPED_ATTR(owner, activation, ATTR_ACTIVATION, .kind = TG_ATTR_TEXT, .fallback.text = "identity", \
               .parse = tgi_parse_activation)
#define INNER_ACTIVATION_ATTR(owner, field) TYPED_ATTR(owner, field, ATTR_ACTIVATION, .is_inner = true)

tg_status tgi_find_slopes(const struct activation_use *use, const struct value *x, void *slopes);

/* For of_integer. Its parameters are bounds, which must saturate where results wrap. */
void tgi_integer_parameters(const struct activation_use *use, tg_dtype dtype, double *parameters);

tg_status tgi_check_parameters(const struct activation_use *use, const char *who);

_Static_assert(TG_BFLOAT16 - TG_FLOAT32 == FLOAT_DTYPE_COUNT - 1, "the float dtypes are neighbours");
static inline int float_index(tg_dtype dtype) { return (int)dtype - TG_FLOAT32; }

/* The use in the attributes of a layer, a slope or an activation itself; NULL if they have none. */
const struct activation_use *tgi_activation_in(const struct op *op, const void *attrs);

/* The kernel that the activation came with, for a float dtype. Makes the target's kernels on first use. */
const tg_kernel *tgi_own_kernel(const struct activation *activation, int target, tg_dtype dtype);

/* Until tg_select_kernel sets this, every activation uses its own. */
INTERNAL _Atomic bool tgi_has_selected_kernel;

/* The kernel that ops use, and the one that their gradients use. */
static inline const tg_kernel *selected_kernel(const struct activation *activation, tg_dtype dtype)
{
    int target = current_target();
    const tg_kernel *kernel = activation->kernels->selected[target][float_index(dtype)];
    return kernel ? kernel : tgi_own_kernel(activation, target, dtype);
}

static inline const tg_kernel *selected_gradient_kernel(const struct activation *activation, tg_dtype dtype)
{
    const tg_kernel *kernel = selected_kernel(activation, dtype);
    return kernel->gradient ? kernel : tgi_own_kernel(activation, current_target(), dtype);
}

/* Runs a layer whose attributes start with its activation. `linear` applies that too while its result is in
 * cache, unless it is NULL. On a tape the two are recorded apart, so that every order of gradient follows. */
tg_tensor *tgi_run_fused(const struct op *linear, const struct call *call);

/* The built-in activations, in the order of the public header. */
#include "ops/activations/activation_list.h"
#define ACTIVATION_INDEX(name) name##_index,
enum { FOR_EACH_ACTIVATION(ACTIVATION_INDEX) ACTIVATION_COUNT };

/* Whether it is the op under tg_scale and tg_shift. */
static inline bool is_line(const struct op *op)
{
    return activation_of(op) && activation_of(op)->index == linear_index;
}

#endif
