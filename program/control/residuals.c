/* What a scan keeps for its gradient. On a tape it runs a recorded body, whose further outputs are those
 * residuals. */
#include "ops/reductions/reduce.h"
#include "program/control/loop.h"
#include "program/loops/walk.h"
#include "program/trace/interpreter.h"

enum thrift { KEEPS_ALL, KEEPS_COSTLY, KEEPS_CARRIES };

/* A sum is not, since fusing may add in another order, and the rule of a maximum must find the same bits again.
 */
static bool is_cheap(const struct op *op)
{
    if (op->attrs == tgi_reduction_attrs || (op->traits & WORKS_PER_SAMPLE)) return false;
    if (op->kernel == tgi_elementwise_kernel || activation_of(op)) return is_cheap_function(op);
    return (op->traits & IS_LINEAR) && !(op->traits & MAY_FAIL);
}

static bool has_steady_inputs(const struct step *step, const bool *is_steady)
{
    for (int i = 0; i < step->count; i++)
        if (step->in[i] != NO_TERM && !is_steady[step->in[i]]) return false;
    return true;
}

static bool is_made_again(const struct trace *body, const struct step *step, enum thrift thrift,
                          const bool *is_steady)
{
    const struct value *out = value_in(body, *step->out);
    if (has_steady_inputs(step, is_steady) || thrift == KEEPS_CARRIES || (out && out->is_weak)) return true;
    if (out && is_view(step))
        return step->count == 1 && (thrift == KEEPS_COSTLY || out->size == value_in(body, *step->in)->size);
    return thrift == KEEPS_COSTLY && is_cheap(step->op);
}

static void choose_for_step(const struct trace *body, struct step *step, enum thrift thrift,
                            const bool *is_steady, bool *reaches, bool *is_kept)
{
    bool has_rule = false, is_needed = false;
    for (int i = 0; step->record >= 0 && i < step->result_count; i++)
        has_rule |= step->out[i] != NO_TERM && reaches[step->out[i]];
    for (int i = 0; i < step->result_count; i++)
        if (step->out[i] != NO_TERM)
            is_needed |= is_kept[step->out[i]] |= has_rule && saves_result(step->op, i);
    step->is_recomputed = is_needed && is_made_again(body, step, thrift, is_steady);
    for (int i = 0; step->is_recomputed && i < step->result_count; i++)
        if (step->out[i] != NO_TERM) is_kept[step->out[i]] = false;
    for (int i = 0; i < step->count; i++) {
        if (step->in[i] == NO_TERM) continue;
        reaches[step->in[i]] |= has_rule;
        is_kept[step->in[i]] |= step->is_recomputed || (has_rule && saves_input(step->op, i));
    }
}

/* Marks the terms that the rules read and the steps that find them again. Returns the bytes of the others, for
 * which `is_kept` stays set. */
static size_t choose(const struct trace *body, enum thrift thrift, const bool *is_steady, bool *reaches,
                     bool *is_kept)
{
    memset(reaches, 0, (size_t)body->term_count);
    memset(is_kept, 0, (size_t)body->term_count);
    for (int i = 0; i < body->output_count; i++) reaches[body->outputs[i]] = true;
    for (struct step *step = end_of_steps(body); step && step-- > body->steps;)
        choose_for_step(body, step, thrift, is_steady, reaches, is_kept);
    size_t bytes = 0;
    for (int i = body->carry_count; i < body->input_count; i++) is_kept[body->inputs[i]] = false;
    for (int i = 0; i < body->term_count; i++)
        if ((is_kept[i] &= body->terms[i].origin != CONSTANT)) bytes += bytes_of(value_in(body, i));
    return bytes;
}

/* Keeps what a tape would, unless finding the cheap values again from costly ones and the carries takes less.
 */
static tg_status add_residuals(struct trace *body, const struct subject *subject)
{
    const char *who = subject->function.who;
    size_t terms = (size_t)body->term_count;
    SCOPED bool *is_steady = tgi_alloc(terms, 3, who);
    if (!is_steady) return TG_ERROR_MEMORY;
    bool *reaches = is_steady + terms, *is_kept = reaches + terms;
    for (size_t i = 0; i < terms; i++)
        is_steady[i] = body->terms[i].is_steady || body->terms[i].origin == CONSTANT;
    for (const struct step *step = body->steps; step < end_of_steps(body); step++)
        for (int i = 0; i < step->result_count; i++)
            if (step->out[i] != NO_TERM) is_steady[step->out[i]] = has_steady_inputs(step, is_steady);
    size_t thrifty = choose(body, KEEPS_COSTLY, is_steady, reaches, is_kept);
    enum thrift thrift = subject->variant                                                 ? KEEPS_CARRIES
                         : thrifty < choose(body, KEEPS_ALL, is_steady, reaches, is_kept) ? KEEPS_COSTLY
                                                                                          : KEEPS_ALL;
    choose(body, thrift, is_steady, reaches, is_kept);

    int *outputs = store_array(&body->storage, body->output_count + body->term_count, sizeof(int), NULL, who);
    if (!outputs) return TG_ERROR_MEMORY;
    body->outputs = memcpy(outputs, body->outputs, (size_t)body->output_count * sizeof(int));
    for (int i = 0; i < body->term_count; i++)
        if (is_kept[i]) outputs[body->output_count++] = i, body->residual_count++;
    body->is_recorded = true;
    return TG_OK;
}

/* 0 unless a derivative passes through the step, and each of its inputs has a twin. */
static uint64_t hash_by_twins(const struct step *step, const int *twins)
{
    if (step->is_paused || step->result_count != 1 || *step->out == NO_TERM) return 0;
    uint64_t hash = mixed_bytes((uintptr_t)step->op, step->attrs, step->op->attrs_size);
    for (int i = 0; i < step->count; i++) {
        int term = step->in[i];
        if (twins && term != NO_TERM && (term = twins[term]) == NO_TERM) return 0;
        hash = mixed(hash, (uint64_t)term);
    }
    return hash;
}

static bool are_twins(const struct step *step, const struct step *original, const int *twins)
{
    bool are_equal =
        step->op == original->op && step->count == original->count && tgi_have_same_attrs(step, original);
    for (int i = 0; are_equal && i < step->count; i++)
        are_equal = original->in[i] == (step->in[i] == NO_TERM ? NO_TERM : twins[step->in[i]]);
    return are_equal;
}

tg_status tgi_reuse_residuals(struct trace *reversed, const struct trace *body, const char *who)
{
    size_t count = (size_t)reversed->term_count + (size_t)body->term_count;
    SCOPED int *twins = tgi_alloc(count, sizeof(int), who); /* the body's term for each of the other's */
    struct id_map originals = {0};
    if (!twins || tgi_reserve_keys(&originals, (size_t)body->step_count, who)) return TG_ERROR_MEMORY;
    int *inputs = (int *)memset(twins, NO_TERM, count * sizeof(int)) + reversed->term_count; /* and back */
    for (int i = 0; i < body->residual_count; i++) {
        int kept = body->outputs[body->output_count - body->residual_count + i];
        twins[inputs[kept] = reversed->inputs[reversed->carry_count + i]] = kept;
    }
    const int *given = reversed->inputs + reversed->carry_count + reversed->row_count - body->row_count;
    for (int i = body->carry_count; i < body->input_count; i++) twins[*given++] = body->inputs[i];
    for (const struct step *step = body->steps; step < end_of_steps(body); step++) {
        uint64_t hash = step->record >= 0 ? hash_by_twins(step, NULL) : 0;
        if (hash) adds_key(&originals, hash, (int)(step - body->steps));
    }
    for (const struct step *step = reversed->steps; step < end_of_steps(reversed); step++) {
        for (int *in = step->in; in < step->in + step->count; in++)
            if (*in != NO_TERM && twins[*in] != NO_TERM && inputs[twins[*in]] != NO_TERM)
                *in = inputs[twins[*in]];
        uint64_t hash = hash_by_twins(step, twins);
        int index = hash ? tgi_look_up(&originals, hash) : NO_STEP;
        if (index != NO_STEP && are_twins(step, &body->steps[index], twins))
            twins[*step->out] = *body->steps[index].out;
    }
    tgi_free(originals.places);
    return TG_OK;
}

static tg_status recorded_body(tg_tensor *const *inputs, tg_tensor **outputs, void *call)
{
    const struct loop *loop = ((const struct call *)call)->attrs;
    tg_tape_begin();
    return tgi_evaluate_trace(&(struct interpreter){&loop->body->trace, tgi_run_step}, inputs, outputs,
                              ((const struct call *)call)->who);
}

tg_tensor *tgi_run_scan(struct call *call)
{
    const struct loop *loop = call->attrs;
    const struct trace *body = &loop->body->trace;
    bool has_floats = false;
    for (int i = 0; i < body->output_count; i++)
        has_floats |= dtype_in(value_in(body, body->outputs[i])->dtype, DIFFERENTIABLE_DTYPES);
    if (body->is_recorded || !call->thread->tape.is_recording || !has_floats) return tgi_run_unadapted(call);

    tg_tensor *first = NULL, **results = call->results ? call->results : &first;
    struct subject subject = {{recorded_body, call, body->input_count, body->output_count, call->who},
                              .carry_count = body->carry_count,
                              .row_count = body->row_count,
                              .parent = loop->body,
                              .variant = loop->recomputes,
                              .finish = add_residuals};
    GUARDED formula = tgi_begin_formula(call->who);
    return tgi_run_derived(&subject, *loop, call->inputs, results) ||
                   tgi_end_formula(formula, results, call->result_count)
               ? NULL
               : *results;
}
