/* Which steps can be exported, and who writes each. */
#include "extras/export_c/kernel.h"
#include "extras/export_c/nests.h"
#include "ops/registry.h"
#include "program/control/loop.h"
#include "program/loops/walk.h"

/* A registered activation is a callback, also as a part of a layer or in its slope. */
static const struct activation *users_activation(const struct step *step)
{
    const struct activation_use *use = tgi_activation_in(step->op, step->attrs);
    return use && use->activation->index < 0 ? use->activation : NULL;
}

static const struct writer *writer_of(const struct step *step)
{
    static const struct writer *const lists[] = {tgi_map_writers,     tgi_move_writers, tgi_line_writers,
                                                 tgi_product_writers, tgi_draw_writers, tgi_matrix_writers};
    if (users_activation(step)) return NULL;
    if (activation_of(step->op)) return &tgi_activation_writer;
    const struct writer *writer = NULL;
    for (int i = 0; !writer && i < COUNT(lists); i++) writer = writer_among(lists[i], step->op);
    return writer;
}

bool tgi_is_exported(UNUSED const struct trace *trace, const struct step *step)
{
    return is_loop(step->op) || writer_of(step);
}

/* The most terms that come to one element of its result, for a step that keeps its sums there. */
static int64_t running_terms(const struct trace *trace, const struct step *step)
{
    const char *name = step->op->name;
    const struct value *a = value_in(trace, step->in[0]), *b = value_in(trace, step->in[1]);
    if (same_text(name, "matmul")) return a->shape.at[a->shape.count - 1 - flag_of(step, "transpose_a")];
    if (same_text(name, "affine")) return *b->shape.at;
    if (same_text(name, "convolve_for_filter")) return product_of(&b->shape, 0, b->shape.count - 1);
    if (same_text(name, "scatter_add")) return b->shape.at[axis_in(step)];
    if (same_text(name, "add_to_segments")) return value_in(trace, step->in[2])->size;
    return same_text(name, "segment_sum") ? b->size : 0;
}

/* A float32 sum of a million like terms is wrong in its third digit. */
bool tgi_needs_float64(const struct trace *trace, const struct step *step)
{
    enum { MOST_RUNNING_TERMS = 1 << 16 };
    return step->count >= 2 && step->result_count == 1 && *step->out != NO_TERM &&
           value_in(trace, *step->out)->dtype == TG_FLOAT32 && running_terms(trace, step) > MOST_RUNNING_TERMS;
}

static tg_status check_term(const struct trace *trace, int term, const char *user)
{
    const struct value *value = value_in(trace, term);
    if (value && !tgi_c_type(value->dtype))
        return tg_fail(TG_ERROR_DTYPE, EXPORTER ": '%s' has a tensor of %s, which cannot be exported", user,
                       tg_dtype_name(value->dtype));
    if (value && value->size > INT32_MAX)
        return tg_fail(TG_ERROR_SHAPE,
                       EXPORTER ": '%s' has a tensor of shape %s, but 2^31 - 1 elements are the most", user,
                       DIMS_TEXT(&value->shape));
    return TG_OK;
}

static tg_status check_step(const struct trace *trace, const struct step *step)
{
    if (changes_state(step->op) && !tgi_is_exported_action(step->op))
        return tg_fail(TG_ERROR_ARGUMENT, EXPORTER ": '%s' cannot be exported", step->who);
    if (users_activation(step))
        return tg_fail(TG_ERROR_ARGUMENT, EXPORTER ": '%s' cannot be exported, because it calls back",
                       users_activation(step)->op.name);
    if (!is_view(step) && !changes_state(step->op) && !tgi_is_exported(trace, step))
        return tg_fail(TG_ERROR_ARGUMENT, EXPORTER ": '%s' cannot be exported%s", step->who,
                       same_text(step->who, step->op->name) ? ""
                                                            : PHRASE(", because it runs '%s'", step->op->name));
    for (int i = 0; i < step->count + step->result_count; i++)
        if (check_term(trace, i < step->count ? step->in[i] : step->out[i - step->count], step->who))
            return tg_error();
    return TG_OK;
}

tg_status tgi_prepare_frame(struct exporter *exporter, struct frame *frame)
{
    const struct lowered *lowered = &frame->lowered;
    const struct trace *trace = &lowered->trace;
    for (int i = 0; i < trace->step_count; i++)
        if (check_step(trace, &trace->steps[i])) return tg_error();
    for (int i = 0; i < lowered->argument_count; i++)
        if (check_term(trace, lowered->arguments[i], "inputs")) return tg_error();
    for (int i = 0; i < trace->output_count; i++)
        if (check_term(trace, trace->outputs[i], "outputs")) return tg_error();
    if (tgi_merge_twin_scans(&frame->lowered.trace) || tgi_fuse_frame(exporter, frame)) return tg_error();
    return tgi_plan_storage(exporter, frame);
}

void tgi_write_steps(struct exporter *exporter, bool steady)
{
    const struct trace *trace = current_trace(exporter);
    for (const struct step *step = trace->steps; step < end_of_steps(trace) && !exporter->status; step++) {
        if (step->is_steady != steady || is_view(step)) continue;
        if (changes_state(step->op))
            tgi_write_action(exporter, step);
        else if (step->op == &tgi_nest_op)
            tgi_write_nest(exporter, step);
        else if (is_loop(step->op))
            tgi_write_loop(exporter, step);
        else
            tgi_write_kernel(exporter, step, writer_of(step));
    }
}
