/* The steps that change the state: assignments, generators and optimizers. */
#include <float.h>
#include <math.h>

#include "extras/export_c/exporter.h"
#include "ops/random/generator.h"
#include "runtime/platform/text.h"
#include "train/optimizers/optimizer.h"

/* NULL stands for 0. */
static inline void add_number(struct exporter *exporter, const char *name, tg_dtype dtype, void *number,
                              const char *note)
{
    tgi_add_member(exporter, name, &(struct value){number, .size = 1, .dtype = dtype}, 0, false, note);
}

static void assign(struct exporter *exporter, const struct step *step)
{
    const struct value *value = value_for(exporter, step->in[1]);
    struct phrase variable = tgi_variable_member(exporter, exporter->frame->lowered.variables[*step->in]);
    if (value->size > 0 && !same_text(ADDRESS(exporter, step->in[1]), PHRASE("state->%s", variable.text)))
        tgi_say(&exporter->parts[RUN_BODY], "/* assign %s%s */\nmemcpy(state->%s, %s, %zu);",
                tg_dtype_name(value->dtype), DIMS_TEXT(&value->shape), variable.text,
                ADDRESS(exporter, step->in[1]), bytes_of(value));
}

static void draw(struct exporter *exporter, const struct step *step)
{
    const struct drawing *drawing = step->attrs;
    struct generator *generator = generator_of(drawing->generator, EXPORTER), moved = {0};
    if (!generator) {
        exporter->status = tg_error();
        return;
    }
    bool is_new = false;
    struct phrase name = tgi_phrase(
        "generator%d", tgi_number_for(exporter, &exporter->generators, (uintptr_t)generator, &is_new));
    if (is_new)
        add_number(exporter, name.text, TG_INT64, &generator->state,
                   "as tg_generator_get_state gives it; any number is a seed");
    skip_words(&moved, drawing->words);
    tgi_say(&exporter->parts[RUN_BODY],
            "/* draw %lld words */\n*(%s) = state->%s;\nstate->%s = (int64_t)((uint64_t)state->%s + "
            "UINT64_C(%#llx));",
            (long long)drawing->words, ADDRESS(exporter, *step->out), name.text, name.text, name.text,
            (unsigned long long)moved.state);
    if (*step->in != NO_TERM)
        tgi_say(&exporter->parts[RUN_BODY], "state->%s = (int64_t)((uint64_t)state->%s + (uint64_t)*(%s));",
                name.text, name.text, ADDRESS(exporter, *step->in));
}

/* ---- Optimizers ---- */

static const char *const rule_names[RULE_COUNT] = {[SGD_RULE] = "sgd",
                                                   [ADAM_RULE] = "adam",
                                                   [ADAMAX_RULE] = "adamax",
                                                   [RMSPROP_RULE] = "rmsprop",
                                                   [ADADELTA_RULE] = "adadelta"};

static struct optimizer *optimizer_at(const struct step *step)
{
    return tgi_optimizer_of_call(&(struct call){.who = EXPORTER, .attrs = step->attrs});
}

/* A variable that no model has named goes by its place in the optimizer. */
static struct phrase member_for(struct exporter *exporter, const struct optimizer *optimizer, int index,
                                const char *what)
{
    const tg_tensor *variable = optimizer->variables[index];
    int number = tgi_look_up(&exporter->optimizers.numbers, (uintptr_t)optimizer);
    return tgi_phrase("optimizer%d_%s%s", number, what,
                      slot_at(variable)->name ? PHRASE("_of_%s", tgi_variable_member(exporter, variable).text)
                                              : PHRASE("%d", index));
}

static void add_optimizer(struct exporter *exporter, struct optimizer *optimizer, int number)
{
    bool is_fresh = exporter->options.fresh_optimizers;
    for (int i = 0; i < optimizer->count; i++) tgi_variable_member(exporter, optimizer->variables[i]);
    add_number(
        exporter, PHRASE("optimizer%d_rate", number), TG_FLOAT64, &optimizer->schedule.base_rate,
        PHRASE("the learning rate of %s before its schedule; set it at any time", optimizer->method.name));
    add_number(exporter, PHRASE("optimizer%d_steps", number), TG_INT64, is_fresh ? NULL : &optimizer->steps,
               "where the schedule stands");
    for (int i = 0; i < optimizer->count; i++) {
        struct member *member = &optimizer->members[i];
        struct phrase note = tgi_phrase("of %s", tgi_variable_member(exporter, optimizer->variables[i]).text);
        add_number(exporter, member_for(exporter, optimizer, i, "steps").text, TG_INT64,
                   is_fresh ? NULL : &member->steps, note.text);
        for (enum moment moment = 0; moment < MOMENT_COUNT; moment++) {
            if (!member->state[moment].tensor) continue;
            struct value initial = *value_at(member->state[moment].tensor);
            if (is_fresh) initial.data = NULL;
            tgi_add_member(exporter, member_for(exporter, optimizer, i, member->state[moment].name).text,
                           &initial, moment == SECOND_MOMENT ? optimizer->method.initial_second_moment : 0,
                           true, note.text);
        }
    }
}

void tgi_add_optimizers(struct exporter *exporter)
{
    const struct trace *trace = current_trace(exporter);
    for (const struct step *step = trace->steps; step < end_of_steps(trace) && !exporter->status; step++) {
        if (step->op != &tgi_update_op) continue;
        struct optimizer *optimizer = optimizer_at(step);
        if (!optimizer)
            exporter->status = tg_error();
        else if (optimizer->accumulations)
            exporter->status =
                tg_fail(TG_ERROR_ARGUMENT,
                        EXPORTER ": an optimizer holds accumulated gradients; apply or discard them first");
        bool is_new = false;
        int number = tgi_number_for(exporter, &exporter->optimizers, (uintptr_t)optimizer, &is_new);
        if (optimizer && is_new) add_optimizer(exporter, optimizer, number);
    }
}

static void begin_update(struct text *run, const struct optimizer *optimizer, int number)
{
    const struct method *method = &optimizer->method;
    const struct coefficients *c = &method->coefficients;
    const struct schedule *schedule = &optimizer->schedule;
    tgi_say(run,
            "struct schedule schedule = {\n.base_rate = state->optimizer%d_rate, .warmup_steps = %lld,\n"
            ".cosine_steps = %lld, .final_factor = %s, .decay_steps = %lld, .decay_factor = %s,\n};",
            number, (long long)schedule->warmup_steps, (long long)schedule->cosine_steps,
            NUMBER(schedule->final_factor), (long long)schedule->decay_steps, NUMBER(schedule->decay_factor));
    tgi_say(run, "struct adjuster adjuster = {");
    if (method->adjust) tgi_say(run, ".adjust = adjust_%s,", method->rule == ADAM_RULE ? "adam" : method->name);
    tgi_say(run,
            ".common = {\n.prescale = 1, .scale = 1, .limit = %s, .shrinkage = 1,\n"
            ".rate = scheduled_rate(&schedule, state->optimizer%d_steps),\n"
            ".first = {%s, %s}, .second = {%s, %s},\n"
            ".epsilon = %s, .momentum = %s, .rate_decay = %s, .decouples_decay = %d,\n},\n};",
            NUMBER(optimizer->clip_value), number, NUMBER(c->first.keep), NUMBER(c->first.take),
            NUMBER(c->second.keep), NUMBER(c->second.take), NUMBER(c->epsilon), NUMBER(c->momentum),
            NUMBER(c->rate_decay), c->decouples_decay);
}

/* Clipping finds what is not finite by itself. */
static void guard_and_clip(struct exporter *exporter, const struct step *step,
                           const struct optimizer *optimizer)
{
    struct text *run = &exporter->parts[RUN_BODY];
    bool clips = isfinite(optimizer->clip_norm);
    struct phrase limit = tgi_number_phrase(optimizer->clip_norm);
    if (clips) tgi_say(run, "double factor = 1, sum;\ndo {\nsum = 0;");
    for (int i = 0; i < optimizer->count && (clips || optimizer->requires_finite); i++) {
        const struct value *gradient = value_for(exporter, step->in[optimizer->count + i]);
        if (gradient)
            tgi_say(run,
                    clips ? "sum += wide_squares%s(%s, %lld, factor);"
                          : "if (!are_finite%s(%s, %lld)) return " BAD_NUMBERS ";",
                    suffix_for(gradient->dtype), ADDRESS(exporter, step->in[optimizer->count + i]),
                    (long long)gradient->size);
    }
    if (clips)
        tgi_say(run,
                "} while (must_sum_again(&factor, sum, %s));\n"
                "if (!clip_by_norm(&adjuster.common, factor, sum, %s)) return " BAD_NUMBERS ";",
                limit.text, limit.text);
}

/* What decides the branches of the rule is said again, so that a compiler sees a loop with none and vectorizes
 * it. Gradients that are clipped by their norm are finite, so a limit at the largest number changes nothing
 * else. */
static void begin_rule(struct text *body, const struct optimizer *optimizer, const struct member *member,
                       const struct value *gradient)
{
    const struct method *method = &optimizer->method;
    bool clips = isfinite(optimizer->clip_norm);
    double limit = clips
                       ? fmin(optimizer->clip_value, gradient->dtype == TG_FLOAT64 ? DBL_MAX : (double)FLT_MAX)
                       : optimizer->clip_value;
    tgi_say(body,
            "struct coefficients c = *given;\n%sc.limit = %s, c.weight_decay = %s, "
            "c.momentum = %s;",
            clips ? "" : "c.prescale = c.scale = 1, ", NUMBER(limit),
            NUMBER(method->coefficients.decouples_decay ? 0 : member->group.weight_decay),
            NUMBER(method->coefficients.momentum));
}

/* Where there are rows, the gradient has only those. */
static void update_variable(struct exporter *exporter, const struct step *step,
                            const struct optimizer *optimizer, int index)
{
    static const char *const moment_names[MOMENT_COUNT] = {"first", "second", "extra"};
    const struct member *member = &optimizer->members[index];
    int rows_term = step->in[2 * optimizer->count + index];
    const struct value *gradient = value_for(exporter, step->in[optimizer->count + index]),
                       *rows = value_for(exporter, rows_term);
    const char *suffix = suffix_for(gradient->dtype), *rule = rule_names[optimizer->method.rule],
               *at = rows ? " + at" : "";
    long long width = rows ? gradient->size / max64(rows->size, 1) : gradient->size;

    char moments[LONGEST_PIECE] = "";
    tgi_pass(exporter, "const struct coefficients *given",
             PHRASE("coefficients_for(&adjuster, ++state->%s, %s, %s)",
                    member_for(exporter, optimizer, index, "steps").text, NUMBER(member->group.rate_factor),
                    NUMBER(member->group.weight_decay)));
    tgi_pass_array(exporter, gradient->dtype, true, "weights",
                   PHRASE("state->%s", tgi_variable_member(exporter, optimizer->variables[index]).text));
    tgi_pass_array(exporter, gradient->dtype, false, "gradient",
                   ADDRESS(exporter, step->in[optimizer->count + index]));
    for (enum moment moment = 0; moment < MOMENT_COUNT; moment++) {
        bool is_kept = member->state[moment].tensor;
        tgi_append(moments, sizeof moments, "%s%s%s", moment ? ", " : "",
                   is_kept ? moment_names[moment] : "NULL", is_kept ? at : "");
        if (is_kept)
            tgi_pass_array(
                exporter, gradient->dtype, true, moment_names[moment],
                PHRASE("state->%s", member_for(exporter, optimizer, index, member->state[moment].name).text));
    }
    struct text *body = &exporter->parts[FUNCTION_BODY];
    begin_rule(body, optimizer, member, gradient);
    if (rows) {
        tgi_pass_array(exporter, TG_INT64, false, "rows", ADDRESS(exporter, rows_term));
        tgi_say(body,
                "for (int i = 0; i < %lld; i++, gradient += %lld) {\nif (rows[i] < 0) continue;\nint at = %lld "
                "* (int)rows[i];",
                (long long)rows->size, width, width);
    }
    tgi_say(body, "update%s(%s%s, &c, &(struct update_arrays){weights%s, gradient, {%s}}, %lld);%s", suffix,
            rule, suffix, at, moments, width, rows ? "\n}" : "");
    tgi_call_body(exporter, PHRASE("%s_update", rule));
}

static void update(struct exporter *exporter, const struct step *step)
{
    struct text *run = &exporter->parts[RUN_BODY];
    const struct optimizer *optimizer = optimizer_at(step);
    int number = tgi_look_up(&exporter->optimizers.numbers, (uintptr_t)optimizer);
    tgi_say(run, "/* a step of %s */\n{", optimizer->method.name);
    size_t start = run->length;
    begin_update(run, optimizer, number);
    guard_and_clip(exporter, step, optimizer);
    for (int i = 0; i < optimizer->count; i++)
        if (step->in[optimizer->count + i] != NO_TERM) update_variable(exporter, step, optimizer, i);
    tgi_say(run, "%sstate->optimizer%d_steps++;\n}",
            strstr(text_of(run) + start, "&adjuster") ? "" : "(void)adjuster;\n", number);
    tgi_embed_for(exporter, text_of(run) + start);
}

bool tgi_is_exported_action(const struct op *op)
{
    return op == &tgi_assign_op || op == &tgi_replace_op || op == &tgi_draw_op || op == &tgi_update_op;
}

void tgi_write_action(struct exporter *exporter, const struct step *step)
{
    (step->op == &tgi_update_op ? update : step->op == &tgi_draw_op ? draw : assign)(exporter, step);
    for (int i = 0; i < written_count(step); i++) tgi_keep_if_needed(exporter, step->out[i]);
}
