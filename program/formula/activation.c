/* Activations that users register as formulas. Such an op has no kernel: it runs its formula. */
#include "ops/activations/activation.h"

#include "grad/walk.h"
#include "ops/promote.h"
#include "ops/registry.h"
#include "program/formula/formula.h"
#include "runtime/platform/text.h"

#define WHO "tg_register_activation"

struct formula_activation {
    struct activation activation; /* its context is the formula */
    char names[];                 /* its own, and its attributes' */
};

static tg_tensor *evaluate(const struct formula *formula, tg_tensor *x, const double *parameters, int *column)
{
    if (!x) return NULL;
    tg_operand operands[1 + MOST_PARAMETERS] = {{.tensor = x}};
    for (int i = 0; i < MOST_PARAMETERS; i++)
        operands[1 + i] = (tg_operand){.is_number = true, .number = parameters[i]};
    tg_tensor *y = cast_if_other(tgi_evaluate_formula(formula, operands, column), value_at(x)->dtype);
    /* The tie gives a formula such as "x > 0 ? 1 : 0" a slope of 0. */
    return keeps_derivatives(tgi_thread()) ? tgi_run(&tgi_tie_op, (tg_tensor *[]){y, x}, 2, NULL) : y;
}

/* As in a built-in one, 16-bit floats and codes are computed in float32 and rounded once. */
static tg_tensor *compose(const struct call *call)
{
    const struct activation_use *use = call->attrs;
    const struct value *out = call->out;
    bool is_quantized = dtype_in(out->dtype, QUANTIZED_DTYPES);
    int column = 0;
    tg_tensor *y =
        evaluate(use->activation->context, is_quantized ? tg_dequantize(*call->inputs) : widened(*call->inputs),
                 use->parameters, &column);
    return is_quantized ? tg_quantize(y, out->dtype, (double)out->quantization.scale, out->quantization.offset)
                        : cast_if_other(y, out->dtype);
}

static tg_tensor *activate(tg_tensor *x, void *use)
{
    return tgi_run(&((struct activation_use *)use)->activation->op, &x, 1, use);
}

static tg_tensor *times_slope(tg_tensor *x, tg_tensor *dy, struct activation_use use)
{
    return tg_value_and_grad(activate, &use, x, dy, NULL);
}

static tg_status check_attrs(const tg_activation_definition *given)
{
    if (tgi_check_attrs(given->attrs, given->attr_count, WHO)) return tg_error();
    if (given->attr_count > MOST_PARAMETERS)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: an activation has at most %d attributes, but got %d", WHO,
                       MOST_PARAMETERS, given->attr_count);
    for (const tg_attr *attr = given->attrs; attr && attr < given->attrs + given->attr_count; attr++) {
        if (tgi_check_new_name(attr->name, WHO)) return tg_error();
        if (attr->kind != TG_ATTR_NUMBER || isnan(attr->as.number))
            return tg_fail(TG_ERROR_ARGUMENT, "%s: attribute '%s' must have a number as its default", WHO,
                           attr->name);
        if (same_text(attr->name, "out_scale") || same_text(attr->name, "out_offset"))
            return tg_fail(TG_ERROR_ARGUMENT, "%s: every activation has an attribute '%s' already", WHO,
                           attr->name);
    }
    return TG_OK;
}

/* Each op must be pointwise, and a run on no elements finds those that the dtypes do not suit. */
static tg_status check_formula(struct activation *activation, int *column)
{
    const struct formula *formula = activation->context;
    for (int i = 0; i < formula->syntax.count; i++) {
        const struct meaning *meaning = &formula->meanings[i];
        const struct op *op = meaning->op;
        if (meaning->role <= IS_OPERAND || (op && meaning->can_fuse)) continue;
        activation->op.traits = 0;
        if (op && (is_pointwise(op) || any_activation_of(op))) continue;
        *column = formula->syntax.parts[i].column;
        return tg_fail(TG_ERROR_ARGUMENT, "an activation acts on each element alone, but '%s' does not",
                       op ? op->name : "[]");
    }
    GUARDED unseen = tgi_begin_unseen(tgi_thread());
    return status_of(
        evaluate(formula, tg_zeros(TG_FLOAT32, TG_DIMS(0)), with_defaults(activation).parameters, column));
}

static tg_status define(struct formula_activation *self, const tg_activation_definition *given, char *operands)
{
    static const struct input input = {"x", FLOAT_DTYPES | QUANTIZED_DTYPES, 0};
    struct activation *activation = &self->activation;
    char *room = self->names;
    *activation = (struct activation){ACTIVATION_OP(activation, keep_text(&room, given->name), "", &input, 0),
                                      .index = -1, .times_slope = times_slope};
    struct op *op = &activation->op;
    op->kernel = NULL, op->gradient = NULL, op->formula = NULL, op->memo = NULL, op->backward = NULL;
    op->compose = compose, op->flags = OP_IS_OPEN;
    char *end = operands;
    keep_text(&end, "x");
    for (int i = 0; i < given->attr_count; i++) {
        activation->attrs[i] = (struct attr)PARAMETER_ATTR(i, keep_text(&room, given->attrs[i].name),
                                                           given->attrs[i].as.number, false);
        end[-1] = ',';
        keep_text(&end, given->attrs[i].name);
    }
    int column = 0;
    bool was_muted = tg_mute_error_handler(true);
    if (!(activation->context = tgi_new_formula(given->formula, operands, &column)) ||
        check_formula(activation, &column))
        return tgi_fail_in_formula(given->formula, column, was_muted, WHO);
    tg_mute_error_handler(was_muted);
    return tgi_register(op, WHO);
}

tg_status tg_register_activation(const tg_activation_definition *definition)
{
    if (!definition) return tgi_fail_missing(__func__, "definition");
    tg_activation_definition given = *definition;
    if (tgi_check_new_name(given.name, __func__)) return tg_error();
    bool has_functions = given.value || given.derivative || given.second_derivative || given.values ||
                         given.derivatives || given.second_derivatives;
    if (given.formula ? has_functions : given.attr_count != 0)
        return tg_fail(TG_ERROR_ARGUMENT,
                       "%s: '%s' may have functions, or a formula with attributes, but not both", __func__,
                       given.name);
    if (!given.formula) return tgi_register_functions(&given, __func__);
    if (check_attrs(&given)) return tg_error();

    size_t length = strlen(given.name) + sizeof "x";
    for (int i = 0; i < given.attr_count; i++) length += strlen(given.attrs[i].name) + 1;
    struct formula_activation *self = tgi_alloc(1, sizeof *self + 2 * length, __func__);
    if (!self) return TG_ERROR_MEMORY;
    if (define(self, &given, self->names + length) == TG_OK) return TG_OK;
    release_shared(self->activation.context);
    tgi_free(self);
    return tg_error();
}
