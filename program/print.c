/* A plan, for people. */
#include "ops/activations/activation.h"
#include "program/program.h"
#include "runtime/platform/text.h"

struct attr_text tgi_attr_text(const tg_attr *attr)
{
    struct attr_text text;
    if (attr->kind == TG_ATTR_NUMBER)
        tgi_format(text.text, sizeof text.text, "%.9g", attr->as.number);
    else
        tgi_format(text.text, sizeof text.text, "%s",
                   attr->kind == TG_ATTR_TEXT ? attr->as.text
                   : attr->as.dims.count < 0  ? "all"
                                              : DIMS_TEXT(&attr->as.dims));
    return text;
}

/* A view goes under its root's name. */
static void print_terms(FILE *stream, const struct trace *trace, const int *terms, int count, bool with_shapes)
{
    static const char letters[] = {[COMPUTED] = 't', [INPUT] = 'x', [OUTSIDE] = 'v', [CONSTANT] = 'c'};
    const char *separator = "";
    for (int i = 0; i < count; i++) {
        const struct term *root = terms[i] == NO_TERM ? NULL : root_of(trace, terms[i]);
        if (!root || root->origin == UNKNOWN) continue;
        const struct value *value = value_in(trace, terms[i]);
        fprintf(stream, "%s%c%d", separator, letters[root->origin], root->root);
        if (with_shapes) fprintf(stream, " %s%s", tg_dtype_name(value->dtype), DIMS_TEXT(&value->shape));
        separator = ", ";
    }
}

static void print_attrs(FILE *stream, const struct step *step)
{
    for (int i = 0; step->kind == KERNEL_STEP && i < step->op->attr_count; i++) {
        tg_attr attr = tgi_read_attr(&step->op->attrs[i], step->attrs);
        if (attr.name && !(attr.kind == TG_ATTR_NUMBER && isnan(attr.as.number)))
            fprintf(stream, " %s=%s", attr.name, tgi_attr_text(&attr).text);
    }
    const struct activation_use *use =
        step->kind == KERNEL_STEP && (step->op->traits & TAKES_ACTIVATION) ? step->attrs : NULL;
    if (use && use->activation) fprintf(stream, " activation=%s", use->activation->op.name);
}

static void print_step(FILE *stream, const struct plan *plan, int index, double total_seconds)
{
    const struct trace *trace = &plan->trace;
    const struct step *step = &trace->steps[index];
    bool follows_in_chain = step->chain_end && index > 0 && step[-1].chain_end == step->chain_end;
    char share[16] = "";
    if (total_seconds > 0 && !follows_in_chain)
        tgi_format(share, sizeof share, "%.1f%%", 100 * plan->seconds[index] / total_seconds);
    fprintf(stream, "%6s %-6s ", share,
            step->is_steady    ? "steady"
            : follows_in_chain ? "  |"
            : step->chain_end  ? "chain"
                               : "");
    print_terms(stream, trace, step->out, step->out_count, true);
    fprintf(stream, "%s%s%s(", step->out_count ? " = " : "", step->kind == GRADIENT_STEP ? "gradient of " : "",
            step_name(step));
    print_terms(stream, trace, step->in, step->count, false);
    fputc(')', stream);
    print_attrs(stream, step);
    if (!same_text(step->who, step_name(step))) fprintf(stream, "  in %s", step->who);
    fputc('\n', stream);
}

tg_status tg_program_print(FILE *stream, tg_program *program)
{
    const struct plan *plan = tgi_latest_plan(program, __func__);
    if (!plan || !is_given(stream, __func__, "stream")) return tg_error();
    if (plan->obstacle) {
        fprintf(stream, "Every run calls the function, because %s.\n", plan->obstacle);
        return tgi_finish_stream(stream, __func__);
    }
    const struct trace *trace = &plan->trace;
    double total_seconds = 0;
    for (int i = 0; i < trace->step_count; i++) total_seconds += plan->seconds[i];
    fprintf(stream, "An arena of %lld bytes; x is an input, v a tensor from outside, and c a constant.\n",
            (long long)plan->arena.size);
    for (int i = 0; i < trace->step_count; i++)
        if (trace->steps[i].kind != VIEW_STEP) print_step(stream, plan, i, total_seconds);
    fprintf(stream, "%14sreturn ", "");
    print_terms(stream, trace, trace->outputs, trace->output_count, true);
    fputc('\n', stream);
    return tgi_finish_stream(stream, __func__);
}
