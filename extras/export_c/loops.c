/* Scans, whiles and branches, as C's own. A body is written once, in a frame of its own. */
#include "extras/export_c/nests.h"
#include "program/control/loop.h"

/* A constant that stays the same in each step is one inside too, so that what follows from it is computed now.
 */
static tg_status lower_body(struct frame *body)
{
    const struct loop *loop = body->loop->attrs;
    struct trace *trace = &body->lowered.trace;
    body->lowered.widens = tgi_needs_float64;
    if (tgi_lower_body(loop->body, tgi_is_exported, 0, &body->lowered, EXPORTER)) return tg_error();
    for (int i = 0; i < trace->input_count; i++) {
        struct term *input = &trace->terms[trace->inputs[i]];
        const struct term *operand = &body->outer->lowered.trace.terms[body->loop->in[1 + i]];
        bool stays = i >= trace->carry_count + (loop->is_call ? 0 : trace->row_count);
        input->is_steady = stays && !loop->is_call;
        if (stays && operand->origin == CONSTANT)
            input->origin = CONSTANT, input->value.data = operand->value.data, input->varies = operand->varies;
    }
    return tgi_run_passes(
        trace, SIMPLIFYING_PASSES | 1 << TRANSPOSES_PASS | (loop->is_call ? 0 : 1 << STEADY_PASS), EXPORTER);
}

/* NULL after a failure. A body that is one nest needs no more. */
static const struct frame *new_body(struct exporter *exporter, const struct step *step, struct nest *nest)
{
    struct frame *body = tgi_alloc(1, sizeof *body, EXPORTER);
    if (body) {
        *body = (struct frame){.outer = exporter->frame,
                               step,
                               exporter->bodies ? exporter->bodies->number + 1 : 0,
                               .next = exporter->bodies};
        exporter->bodies = body;
    }
    bool is_call = ((const struct loop *)step->attrs)->is_call;
    if (!body || lower_body(body) || (!is_call && tgi_find_scan_nest(exporter, &body->lowered.trace, nest)) ||
        (nest->count == 0 && tgi_prepare_frame(exporter, body)))
        exporter->status = tg_error();
    return exporter->status ? NULL : body;
}

/* No carry changes until all that is made of the old ones has been put aside. */
static void write_body(struct exporter *exporter, const struct frame *body, const char *is_first)
{
    struct text *run = &exporter->parts[RUN_BODY];
    const struct trace *trace = &body->lowered.trace;
    exporter->frame = body;
    if (trace->step_count > 0 && trace->steps->is_steady) {
        tgi_say(run, "if (%s) {", is_first);
        tgi_write_steps(exporter, true);
        tgi_say(run, "}");
    }
    tgi_write_steps(exporter, false);
    for (int i = 0; i < trace->output_count; i++)
        if (i >= trace->carry_count || !tgi_is_carried_in_place(trace, i)) tgi_hand_out(exporter, i);
    exporter->frame = body->outer;
    for (int i = 0; i < trace->carry_count; i++) {
        size_t bytes = bytes_of(value_in(trace, trace->outputs[i]));
        if (bytes && !tgi_is_carried_in_place(trace, i))
            tgi_say(run, "memcpy(%s, %s, %zu);", ADDRESS(exporter, body->loop->out[i]),
                    tgi_output_address(exporter, body, i, 0).text, bytes);
    }
}

static void write_while(struct exporter *exporter, const struct frame *body)
{
    const struct step *step = body->loop;
    struct text *run = &exporter->parts[RUN_BODY];
    struct phrase taken = tgi_phrase("*(%s)", ADDRESS(exporter, step->out[step->result_count - 1]));
    tgi_say(run, "for (%s = 0; *(%s); ++%s) {", taken.text, ADDRESS(exporter, *step->out), taken.text);
    tgi_say(run, "if (%s == %lld) return " OUT_OF_RANGE ";", taken.text,
            (long long)((const struct loop *)step->attrs)->length);
    write_body(exporter, body, PHRASE("%s == 0", taken.text));
    tgi_say(run, "}");
}

/* The rows of the steps that are not taken. */
static void clear_rest(struct exporter *exporter, const struct frame *body, const char *steps)
{
    const struct trace *trace = &body->lowered.trace;
    long long length = ((const struct loop *)body->loop->attrs)->length;
    for (int i = trace->carry_count; i < trace->output_count; i++) {
        const struct value *row = value_in(trace, trace->outputs[i]);
        struct phrase rest = tgi_address_in(exporter, body->outer, body->loop->out[i], 0);
        if (row->size == 0) continue;
        if (steps)
            tgi_say(&exporter->parts[RUN_BODY], "memset(%s + %lld * %s, 0, %zu * (size_t)(%lld - %s));",
                    rest.text, (long long)row->size, steps, bytes_of(row), length, steps);
        else
            tgi_say(&exporter->parts[RUN_BODY], "memset(%s, 0, %zu);", rest.text, bytes_of(row));
    }
}

static void write_call(struct exporter *exporter, const struct frame *body)
{
    struct text *run = &exporter->parts[RUN_BODY];
    int condition = *body->loop->in;
    if (condition != NO_TERM) tgi_say(run, "if (*(%s) > 0) {", ADDRESS(exporter, condition));
    write_body(exporter, body, NULL);
    if (condition == NO_TERM) return;
    tgi_say(run, "} else {");
    clear_rest(exporter, body, NULL);
    tgi_say(run, "}");
}

static inline const char *counter_type(const struct loop *loop)
{
    return loop->length > INT32_MAX ? "int64_t" : "int";
}

/* Gives an expression for the number of steps. */
static struct phrase count_steps(struct exporter *exporter, const struct frame *body)
{
    const struct loop *loop = body->loop->attrs;
    if (*body->loop->in == NO_TERM) return tgi_phrase("%lld", (long long)loop->length);
    struct phrase steps = tgi_phrase("steps%d", body->number);
    tgi_say(&exporter->parts[RUN_BODY], "%s %s = (%s)min64(max64(*(%s), 0), %lld);", counter_type(loop),
            steps.text, counter_type(loop), ADDRESS(exporter, *body->loop->in), (long long)loop->length);
    clear_rest(exporter, body, steps.text);
    return steps;
}

static void write_scan(struct exporter *exporter, const struct frame *body)
{
    const struct loop *loop = body->loop->attrs;
    struct text *run = &exporter->parts[RUN_BODY];
    struct phrase counter = tgi_phrase("step%d", body->number), steps = count_steps(exporter, body);
    struct phrase first = loop->reverse ? tgi_phrase("%s - 1", steps.text) : tgi_phrase("0");
    tgi_say(run, "for (%s %s = %s; %s %s; %s%s) {", counter_type(loop), counter.text, first.text, counter.text,
            loop->reverse ? ">= 0" : PHRASE("< %s", steps.text), counter.text, loop->reverse ? "--" : "++");
    write_body(exporter, body, PHRASE("%s == %s", counter.text, first.text));
    tgi_say(run, "}");
}

void tgi_write_loop(struct exporter *exporter, const struct step *step)
{
    const struct loop *loop = step->attrs;
    struct text *run = &exporter->parts[RUN_BODY];
    tgi_say(run, "/* %s */", loop->is_call ? *step->in == NO_TERM ? "call" : "branch" : step->op->name);
    ON_EXIT(tgi_free_nest) struct nest nest = {0};
    const struct frame *body = loop->length > 0 || loop->is_while ? new_body(exporter, step, &nest) : NULL;
    if (body && nest.count > 0) {
        tgi_write_scan_nest(
            exporter, body, &nest,
            (struct scan_form){count_steps(exporter, body).text,
                               loop->is_while ? ADDRESS(exporter, step->out[step->result_count - 1]) : NULL,
                               loop->reverse});
        return;
    }
    for (int i = 0; i < loop->body->trace.carry_count; i++) {
        size_t bytes = bytes_of(value_for(exporter, step->out[i]));
        if (bytes)
            tgi_say(run, "memcpy(%s, %s, %zu);", ADDRESS(exporter, step->out[i]),
                    ADDRESS(exporter, step->in[1 + i]), bytes);
    }
    if (body) (loop->is_while ? write_while : loop->is_call ? write_call : write_scan)(exporter, body);
}
