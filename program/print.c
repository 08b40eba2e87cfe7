/* A plan, for people. */
#include "ops/activations/activation.h"
#include "program/control/loop.h"
#include "program/program.h"
#include "runtime/platform/text.h"

/* A view goes under its root's name. */
static void print_terms(FILE *stream, const struct trace *trace, const int *terms, int count, bool with_shapes)
{
    const char *separator = "";
    for (int i = 0; i < count; i++) {
        const struct term *root = terms[i] == NO_TERM ? NULL : root_of(trace, terms[i]);
        if (!root) continue;
        const struct value *value = value_in(trace, terms[i]);
        fprintf(stream, "%s%c%d", separator,
                root->origin == COMPUTED   ? 't'
                : root->origin == CONSTANT ? 'c'
                                           : 'x',
                root->root);
        if (with_shapes) fprintf(stream, " %s%s", tg_dtype_name(value->dtype), DIMS_TEXT(&value->shape));
        separator = ", ";
    }
}

static void print_attr(FILE *stream, tg_attr attr)
{
    char number[32] = "";
    if (!attr.name || (attr.kind == TG_ATTR_NUMBER && isnan(attr.as.number))) return;
    if (attr.kind == TG_ATTR_NUMBER) tgi_format(number, sizeof number, "%.9g", attr.as.number);
    fprintf(stream, " %s=%s", attr.name,
            attr.kind == TG_ATTR_NUMBER ? number
            : attr.kind == TG_ATTR_TEXT ? attr.as.text
            : attr.as.dims.count < 0    ? "all"
                                        : DIMS_TEXT(&attr.as.dims));
}

static void print_attrs(FILE *stream, const struct step *step)
{
    const struct activation_use *use =
        activation_of(step->op) ? NULL : tgi_activation_in(step->op, step->attrs);
    if (step->has_live_attrs) fputs(" with live attributes", stream);
    for (int i = 0; !step->has_live_attrs && i < step->op->attr_count; i++)
        if (!step->op->attrs[i].is_inner) print_attr(stream, tgi_read_attr(&step->op->attrs[i], step->attrs));
    if (use && !step->has_live_attrs) fprintf(stream, " activation=%s", use->activation->op.name);
}

static void print_loops(FILE *stream, const struct routine *routine)
{
    if (routine->trace.nest_rows)
        fprintf(stream, " rows=%lld columns=%lld", (long long)routine->trace.nest_rows,
                (long long)routine->trace.nest_columns);
    if (((const struct plan *)routine->plan)->native) fputs(" as machine code", stream);
}

/* seconds may be NULL. */
static void print_plan(FILE *stream, const struct plan *plan, const double *seconds, int indent)
{
    const struct trace *trace = &plan->trace;
    double total = 0;
    for (int i = 0; seconds && i < trace->step_count; i++) total += seconds[i];
    for (int index = 0; index < trace->step_count; index++) {
        const struct step *step = &trace->steps[index];
        if (is_view(step)) continue;
        char share[16] = "";
        if (seconds && total > 0) tgi_format(share, sizeof share, "%.1f%%", 100 * seconds[index] / total);
        fprintf(stream, "%6s %-6s %*s", share, step->is_steady ? "steady" : "", indent, "");
        print_terms(stream, trace, step->out, step->result_count, true);
        fprintf(stream, "%s%s(", step->result_count ? " = " : "", step->op->name);
        print_terms(stream, trace, step->in + written_count(step), step->count - written_count(step), false);
        fputc(')', stream);
        print_attrs(stream, step);
        if (routine_in(step)) print_loops(stream, routine_in(step));
        if (!same_text(step->who, step->op->name)) fprintf(stream, "  in %s", step->who);
        fputc('\n', stream);
        if (routine_in(step)) print_plan(stream, (const struct plan *)routine_in(step)->plan, NULL, indent + 4);
    }
    fprintf(stream, "%*sreturn ", 14 + indent, "");
    print_terms(stream, trace, trace->outputs, trace->output_count, true);
    fputc('\n', stream);
}

tg_status tg_program_print(FILE *stream, tg_program *program)
{
    LATEST latest = tgi_latest_of(program, __func__);
    if (!latest.script || !is_given(stream, __func__, "stream")) return tg_error();
    if (latest.script->obstacle.who) {
        fprintf(stream, "Every run simply calls the function, because '%s' %s.\n", latest.script->obstacle.who,
                latest.script->obstacle.does);
        return tgi_finish_stream(stream, __func__);
    }
    const struct plan *plan = tgi_plan_of(latest.script->routine, __func__);
    const struct replay *replay = (const struct replay *)latest.script->replay;
    if (!plan) return tg_error();
    fprintf(stream, "An arena of %zu bytes; x is an input or a tensor from outside, and c a constant.\n",
            plan->arena_bytes);
    print_plan(stream, plan, replay ? replay->seconds : NULL, 0);
    return tgi_finish_stream(stream, __func__);
}
