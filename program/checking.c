/* Finding what a plan has frozen, by comparing a fresh trace with the one that it was made from. */
#include "grad/custom.h"
#include "ops/activations/activation.h"
#include "ops/elements/convert.h"
#include "program/program.h"
#include "runtime/platform/float_mode.h"
#include "runtime/platform/text.h"

/* Says how the first step that differs does so. */
struct difference {
    char text[600];
};

static bool are_equal_attrs(const tg_attr *a, const tg_attr *b)
{
    if (a->kind == TG_ATTR_DIMS) return same_shape(&a->as.dims, &b->as.dims);
    if (a->kind == TG_ATTR_TEXT) return a->as.text == b->as.text || same_text(a->as.text, b->as.text);
    return a->as.number == b->as.number || (isnan(a->as.number) && isnan(b->as.number));
}

static bool attr_differs(const tg_attr *now, const tg_attr *then, struct difference *difference)
{
    if (!now->name || are_equal_attrs(now, then)) return false;
    tgi_format(difference->text, sizeof difference->text, "its attribute '%s' is %s, but was %s", now->name,
               tgi_attr_text(now).text, tgi_attr_text(then).text);
    return true;
}

static bool table_differs(const struct op *op, const void *now, const void *then, struct difference *difference)
{
    for (int i = 0; i < op->attr_count; i++) {
        tg_attr a = tgi_read_attr(&op->attrs[i], now), b = tgi_read_attr(&op->attrs[i], then);
        if (attr_differs(&a, &b, difference)) return true;
    }
    return false;
}

static bool activation_differs(const struct activation_use *now, const struct activation_use *then,
                               struct difference *difference)
{
    tg_attr a = tg_text_attr("activation", now->activation ? now->activation->op.name : "identity"),
            b = tg_text_attr("activation", then->activation ? then->activation->op.name : "identity");
    return attr_differs(&a, &b, difference) ||
           (now->activation && table_differs(&now->activation->op, now, then, difference));
}

static bool named_attr_differs(const struct step *now, const struct step *then, struct difference *difference)
{
    if (now->op)
        return table_differs(now->op, now->attrs, then->attrs, difference) ||
               ((now->op->traits & TAKES_ACTIVATION) &&
                activation_differs(now->attrs, then->attrs, difference));
    const struct custom *a = now->attrs, *b = then->attrs;
    for (int i = 0; now->action->calls_user && a->forward == b->forward && i < a->attr_count; i++)
        if (attr_differs(&a->attrs[i], &b->attrs[i], difference)) return true;
    return false;
}

/* A view is all in its shape and start, and a gradient has its op's attributes. */
static bool unnamed_attr_differs(const struct step *now, const struct step *then)
{
    if (now->kind == VIEW_STEP) return now->view_start != then->view_start;
    size_t size =
        now->action && now->action->calls_user ? offsetof(struct custom, input_count) : now->attrs_size;
    return now->kind != GRADIENT_STEP && memcmp(now->attrs, then->attrs, size) != 0;
}

static inline bool runs_the_same(const struct step *a, const struct step *b)
{
    return a->kind == b->kind && a->op == b->op && a->action == b->action && a->count == b->count &&
           result_count(a) == result_count(b);
}

static inline bool are_alike(const struct value *a, const struct value *b)
{
    return a && b ? is_described_alike(a, b) : a == b;
}

tg_status tgi_reconcile_attrs(struct trace *trace, const struct trace *expected, const struct call *call)
{
    int index = trace->step_count - 1;
    const struct step *now = &trace->steps[index],
                      *then = index < expected->step_count ? &expected->steps[index] : NULL;
    bool is_candidate = then && now->kind == KERNEL_STEP && runs_the_same(now, then) &&
                        unnamed_attr_differs(now, then) &&
                        !named_attr_differs(now, then, &(struct difference){""}) &&
                        are_alike(call->out, value_in(expected, *then->out));
    for (int i = 0; is_candidate && i < call->count; i++)
        is_candidate = are_alike(call->in[i], value_in(expected, then->in[i]));
    if (!is_candidate) return TG_OK;

    struct value out = *call->out;
    struct memo *memo = NULL;
    struct call again = *call;
    again.attrs = then->attrs, again.out = &out, again.memo = call->memo ? &memo : NULL;
    if (allocate_value(call->thread, &out, call->who)) return TG_ERROR_MEMORY;
    struct host_floats host = hide_exceptions();
    tg_status status = (call->op->check && call->op->check(&again)) || (out.size && call->op->kernel(&again))
                           ? tg_error()
                           : TG_OK;
    restore_floats(host);
    if (status == TG_OK && have_same_elements(&out, call->out))
        memcpy(now->attrs, then->attrs, now->attrs_size);
    release_value(call->thread, &out);
    free_memo(call->thread, memo);
    return status;
}

static bool have_same_texts(const struct value *a, const struct value *b)
{
    for (int64_t i = 0; i < a->size; i++)
        if (!same_text(((const char *const *)a->data)[i], ((const char *const *)b->data)[i])) return false;
    return true;
}

static double first_element(const struct value *value)
{
    double number = value->unrounded;
    if (!value->is_weak) tgi_convert(&number, TG_FLOAT64, value->data, value->dtype, 1);
    return number;
}

/* Terms are numbered in the order of their first use, so equal traces have equal numbers. */
static bool term_differs(const struct trace *trace, int index, const struct trace *expected, int expected_index,
                         const char *name, struct difference *difference)
{
    const struct term *now = index == NO_TERM ? NULL : &trace->terms[index],
                      *then = expected_index == NO_TERM ? NULL : &expected->terms[expected_index];
    char *text = difference->text;
    if (!now && !then) return false;
    if (!now || !then || index != expected_index || now->origin != then->origin ||
        (now->origin == OUTSIDE && now->tensor != then->tensor))
        return tgi_format(text, sizeof difference->text, "its '%s' is another tensor", name);
    const struct value *a = &now->value, *b = &then->value;
    if (!is_described_alike(a, b))
        return tgi_format(text, sizeof difference->text, "its '%s' is %s%s, but was %s%s", name,
                          tg_dtype_name(a->dtype), DIMS_TEXT(&a->shape), tg_dtype_name(b->dtype),
                          DIMS_TEXT(&b->shape));
    if (now->origin != CONSTANT || (a->dtype == TG_STRING ? have_same_texts(a, b) : have_same_elements(a, b)))
        return false;
    if (a->size == 1 && dtype_in(a->dtype, ORDERED_DTYPES))
        return tgi_format(text, sizeof difference->text, "its constant '%s' is %.9g, but was %.9g", name,
                          first_element(a), first_element(b));
    return tgi_format(text, sizeof difference->text, "its constant '%s' has other elements", name);
}

static bool step_differs(const struct trace *trace, const struct trace *expected, int index,
                         struct difference *difference)
{
    const struct step *now = &trace->steps[index], *then = &expected->steps[index];
    if (!runs_the_same(now, then))
        return tgi_format(difference->text, sizeof difference->text, "the plan has '%s' there", then->who);
    if (named_attr_differs(now, then, difference)) return true;
    for (int i = 0; i < now->count + result_count(now); i++) {
        const char *name = i >= now->count                         ? "result"
                           : now->op && now->kind != GRADIENT_STEP ? input_at(now->op, i)->name
                                                                   : "input";
        if (term_differs(trace, now->in[i], expected, then->in[i], name, difference)) return true;
    }
    return unnamed_attr_differs(now, then) && tgi_format(difference->text, sizeof difference->text,
                                                         "an argument of '%s' has changed", step_name(now));
}

tg_status tgi_compare_traces(const struct trace *trace, const struct trace *expected, const char *who)
{
    static const char remedy[] = "C's numbers and branches are frozen, so pass what changes as a tensor";
    struct difference difference;
    int shared = (int)min64(trace->step_count, expected->step_count);
    for (int i = 0; i < shared; i++)
        if (step_differs(trace, expected, i, &difference))
            return tg_fail(TG_ERROR_ARGUMENT, "%s: 'f' differs from its plan at step %d, '%s': %s. %s", who, i,
                           trace->steps[i].who, difference.text, remedy);
    if (trace->step_count != expected->step_count)
        return tg_fail(TG_ERROR_ARGUMENT,
                       "%s: 'f' differs from its plan at step %d, '%s', which only one of them has. %s", who,
                       shared, (trace->step_count > shared ? trace : expected)->steps[shared].who, remedy);
    return TG_OK;
}
