#include "grad/walk.h"

#include "grad/entries.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "runtime/memory/errands.h"

/* ---- One record's rule ---- */

static inline tg_tensor *handle_if(const struct walk *walk, bool is_saved, const struct value *value)
{
    return is_saved && is_there(value) ? tgi_handle_to(walk->thread, value, walk->request->who) : TG_NO_TENSOR;
}

static tg_status check_gradient(const struct node *node, int input, const tg_tensor *gradient)
{
    if (!gradient) return tg_error();
    const struct value *x = &node->in[input], *dx = value_at(gradient);
    if (dx->dtype == x->dtype && same_shape(&dx->shape, &x->shape)) return TG_OK;
    return tg_fail(dx->dtype == x->dtype ? TG_ERROR_SHAPE : TG_ERROR_DTYPE,
                   "the gradient of '%s' for its input '%s' must be %s%s, but got %s%s", node->who,
                   input_at(node->op, input)->name, tg_dtype_name(x->dtype), DIMS_TEXT(&x->shape),
                   tg_dtype_name(dx->dtype), DIMS_TEXT(&dx->shape));
}

/* An infinity that the forward pass was given does not excuse one in a gradient, but a NaN does. */
COLD static enum finiteness worst_that_went_in(const struct record *record, tg_tensor *const *dys)
{
    enum finiteness worst = ALL_FINITE;
    for (int i = 0; i < record->result_count + record->count; i++)
        if (record->out[i].buffer && tgi_finiteness(&record->out[i]) == HAS_NAN) return HAS_NAN;
    for (int i = 0; i < record->result_count; i++)
        if (dys[i] != TG_NO_TENSOR) worst = (enum finiteness)max64(worst, tgi_finiteness(value_at(dys[i])));
    return worst;
}

/* Leaves the rule's results in walk->dx, each with a handle of its own. */
static tg_status run_rule(const struct walk *walk, struct record *record)
{
    enum { FEW_INPUTS = 8 }; /* among more, looking for a repeat would cost more than a handle */
    struct thread *thread = walk->thread;
    const struct op *op = record->op;
    tg_tensor **dx = walk->dx;
    for (int i = 0; i < record->result_count; i++)
        if (!(walk->outputs[i] = handle_if(walk, saves_result(op, i), &record->out[i]))) return tg_error();
    for (int i = 0; i < record->count; i++)
        if (!(walk->inputs[i] = handle_if(walk, saves_input(op, i), &inputs_of(record)[i]))) return tg_error();
    tg_tensor *found = NULL;
    if (record->reminder && tgi_find_reminder(thread, record, &found)) return tg_error();
    tg_tensor *reminder = found;
    struct node node = {op,
                        record->who,
                        attrs_of(record),
                        record->count,
                        record->result_count,
                        inputs_of(record),
                        record->out,
                        walk->inputs,
                        *walk->outputs,
                        walk->outputs,
                        walk->dys,
                        walk->wanted,
                        walk->sums,
                        &reminder};
    bool checks = checks_numerics(thread);
    enum finiteness went_in = checks ? worst_that_went_in(record, walk->dys) : HAS_NAN;

    const char *outer_who = thread->who;
    thread->who = record->who;
    thread->op_depth++;
    op->gradient(&node, *walk->dys, dx);
    thread->op_depth--;
    thread->who = outer_who;

    for (int i = 0; i < record->count; i++) {
        if (!walk->wanted[i]) dx[i] = TG_NO_TENSOR;
        if (dx[i] == TG_NO_TENSOR) continue;
        if (check_gradient(&node, i, dx[i]) ||
            (checks && tgi_check_numerics(value_at(dx[i]), went_in, "the gradient of ", record->who)))
            return tg_error();
        if ((i > FEW_INPUTS || contains(dx, i, dx[i])) && !(dx[i] = handle_if(walk, true, value_at(dx[i]))))
            return tg_error();
    }
    return reminder == found ? TG_OK : tgi_keep_reminder(thread, record, reminder);
}

/* ---- Sums ---- */

/* 16-bit gradients are summed in float32, and rounded once when they are read. */
static inline tg_status widen_sum(struct thread *thread, struct entry *entry)
{
    return dtype_in(value_at(entry->gradient)->dtype, HALF_DTYPES) ? convert_gradient(thread, entry, TG_FLOAT32)
                                                                   : TG_OK;
}

static tg_status accumulate(struct thread *thread, struct entry *entry, tg_tensor *gradient)
{
    if (!entry->gradient) {
        entry->gradient = gradient;
        return TG_OK;
    }
    if (widen_sum(thread, entry)) return tg_error();
    bool overwrites_new =
        is_writable(value_at(gradient)) && value_at(gradient)->dtype == value_at(entry->gradient)->dtype;
    tg_tensor *sum = overwrites_new ? gradient : entry->gradient,
              *term = overwrites_new ? entry->gradient : gradient;
    entry->gradient = tgi_add_in_place(sum, term);
    tgi_dispose(thread, term);
    return status_of(entry->gradient);
}

/* Sends the dys, which it uses up, to the record's wanted inputs. */
static tg_status pass_back(struct walk *walk, struct record *record)
{
    struct thread *thread = walk->thread;
    const struct op *op = record->op;
    struct entry **in = walk->entries_in;
    if (op->picks_rows && walk->request->takes_rows && !in[0]->is_result && op->picks_rows(attrs_of(record))) {
        tg_tensor *rows = handle_if(walk, true, &inputs_of(record)[1]);
        in[0]->has_given_rows = true;
        return rows ? tgi_take_rows(&walk->taken, in[0]->x, rows, *walk->dys, walk->request->who) : tg_error();
    }
    if ((op->flags & OP_REUSES_DY) && walk->uses_up_records && !thread->watcher && !thread->checks_numerics &&
        (record->result_count == 1 || walk->dys[1] == TG_NO_TENSOR))
        return tgi_step_back(thread, record, value_at(*walk->dys)) ? tg_error()
                                                                   : accumulate(thread, *in, *walk->dys);
    for (int i = 0; i < record->count; i++) {
        if (in[i] && in[i]->gradient && widen_sum(thread, in[i])) return tg_error();
        walk->sums[i] = in[i] && !thread->checks_numerics ? in[i]->gradient : NULL;
        walk->dx[i] = TG_NO_TENSOR;
    }
    begin_scope(thread);
    if (run_rule(walk, record)) return tg_error();
    tgi_end_scope(thread, walk->dx, record->count);
    for (int i = 0; i < record->result_count; i++)
        if (!contains(walk->dx, record->count, walk->dys[i])) tgi_dispose(thread, walk->dys[i]);

    for (int i = 0; i < record->count; i++) {
        if (walk->dx[i] == TG_NO_TENSOR) continue;
        in[i]->reaches_y = true;
        if (accumulate(thread, in[i], walk->dx[i])) return tg_error();
    }
    return TG_OK;
}

static tg_status differentiate(struct walk *walk, struct record *record)
{
    struct entry *const *results = walk->results -= record->result_count;
    bool reaches_y = false, has_dy = false, has_rule = record->op->gradient;
    for (int i = 0; i < record->result_count; i++) {
        const struct entry *out = results[i];
        reaches_y |= out && out->reaches_y;
        has_dy |= out && out->gradient;
        has_rule &= !(out && out->gradient) || dtype_in(record->out[i].dtype, DIFFERENTIABLE_DTYPES);
    }
    if (!reaches_y) return TG_OK;

    bool is_any_wanted = false;
    for (int i = 0; i < record->count; i++) {
        struct entry *in = walk->entries_in[i] = entry_of(walk, &inputs_of(record)[i]);
        is_any_wanted |= walk->wanted[i] = in != NULL;
        if (in && !(has_dy && (record->op->flags & OP_TELLS_PATHS))) in->reaches_y = true;
    }
    if (!is_any_wanted || !has_dy) return TG_OK;
    if (!has_rule)
        return tg_fail(
            TG_ERROR_GRADIENT, "%s: gradient function not found for '%s'%s", walk->request->who, record->who,
            changes_state(record->op) ? ", which changes variables; end the tape before it, or use tg_detach"
                                      : "");

    for (int i = 0; i < record->result_count; i++) {
        struct entry *out = results[i];
        walk->dys[i] = TG_NO_TENSOR;
        if (!out || !out->gradient) continue;
        if (convert_gradient(walk->thread, out, record->out[i].dtype) ||
            !(walk->dys[i] = out->x < 0 ? out->gradient : handle_if(walk, true, value_at(out->gradient))))
            return tg_error();
    }
    return pass_back(walk, record);
}

/* ---- The whole pass ---- */

const struct op tgi_tie_op = {
    "tie",
    INPUTS({"x", ALL_DTYPES, 0}, {"others", ALL_DTYPES, INPUT_OPTIONAL}),
    .shape = tgi_share_first_input,
    .gradient = tgi_pass_gradient,
};

static tg_tensor *gradient_for(const struct walk *walk, int index)
{
    const struct backward_request *request = walk->request;
    const struct value *x = &walk->xs[index];
    struct entry *entry = entry_of(walk, x);
    if (!entry->reaches_y && request->unconnected == TG_UNCONNECTED_NO_TENSOR) return TG_NO_TENSOR;
    if (!entry->gradient && entry->has_given_rows) return TG_NO_TENSOR;
    if (!entry->reaches_y && request->unconnected == TG_UNCONNECTED_ERROR)
        return tgi_fail_null(
            TG_ERROR_GRADIENT,
            "%s: Cannot compute gradient of y=f(x) with respect to x number %d, of shape %s: no "
            "recorded op leads from its current value to y",
            request->who, index, DIMS_TEXT(&x->shape));

    if (convert_gradient(walk->thread, entry, x->dtype)) return NULL;
    tg_tensor *gradient = entry->gradient ? entry->gradient : tg_zeros(x->dtype, x->shape);
    if (keeps_derivatives(walk->thread) && !request->is_in_rule)
        return tgi_run(&tgi_tie_op, (tg_tensor *[]){gradient, *request->ys, *request->dys}, 3, NULL);
    if (gradient && entry->is_handed_out) gradient = handle_if(walk, true, value_at(gradient));
    entry->is_handed_out = true;
    return gradient && (request->is_in_rule || rename_tensor(walk->thread, gradient) == TG_OK) ? gradient
                                                                                               : NULL;
}

/* What a long tape has saved is no longer in the near caches, and a small tensor ends before a core would have
 * begun to fetch ahead. */
enum { VALUES_AHEAD = 2, ERRANDS_AHEAD = 20, BYTES_AHEAD = 4096 };

/* At once, or as errands. */
static inline void fetch_saved(const struct walk *walk, size_t step, struct errands *errands)
{
    const struct record *record = step < walk->length ? record_at(walk, step) : NULL;
    for (int i = 0; record && i < record->result_count + record->count && i < MOST_INPUTS; i++) {
        const struct value *saved = &record->out[i];
        if (!saved->buffer) continue;
        __builtin_prefetch(saved->buffer);
        if (i > 1 && record->result_count > 1 && (record->op->flags & OP_REUSES_DY))
            break; /* the memo will do */
        size_t bytes = bytes_of(saved);
        if (errands && bytes <= LONGEST_ERRAND) add_errand(errands, errand_for(saved->data, bytes));
        for (size_t at = 0; !errands && at < bytes && at < BYTES_AHEAD; at += BLOCK_ALIGNMENT)
            __builtin_prefetch((const char *)saved->data + at, 0, 2);
    }
}

static tg_status walk_back(struct walk *walk)
{
    struct thread *thread = walk->thread;
    const struct backward_request *request = walk->request;
    if (tgi_find_dependents(walk)) return tg_error();
    for (int i = 0; i < request->y_count; i++) {
        struct entry *y = entry_of(walk, value_at(request->ys[i]));
        if (!y) continue;
        y->reaches_y = true;
        tg_tensor *dy = take_dy(thread, request, i);
        if (!dy || accumulate(thread, y, dy)) return tg_error();
    }
    for (size_t step = 0; step < walk->length; step++) {
        struct record *record = record_at(walk, step);
        if (step > CACHED_RECORDS) {
            fetch_record(walk, step + ERRANDS_AHEAD + RECORDS_AHEAD);
            fetch_saved(walk, step + ERRANDS_AHEAD, &thread->heap->errands);
            fetch_saved(walk, step + VALUES_AHEAD, NULL);
        }
        if (record && ((record->op->joined_by && tgi_join_parts(walk, step)) || differentiate(walk, record)))
            return tg_error();
        if (walk->uses_up_records) tgi_free_record(thread, place_at(walk, step));
    }
    for (int i = 0; i < results_of(request); i++)
        if (!(request->gradients[i] = i < request->count ? gradient_for(walk, i) : TG_NO_TENSOR))
            return tg_error();
    if (walk->taken.count == 0) return TG_OK;
    thread->who = request->who;
    return tgi_join_rows(&walk->taken, request, walk->xs);
}

static void free_walk(const struct walk *walk)
{
    tgi_free(walk->by_id.places);
    tgi_free(walk->entries);
    tgi_free(walk->ancestors.at);
    tgi_free(walk->taken.parts);
}

tg_status tgi_walk_graph(struct thread *thread, const struct backward_request *request, const struct value *xs,
                         size_t start)
{
    ON_EXIT(free_walk)
    struct walk walk = {thread, request, xs, start, .uses_up_records = uses_up_records(thread, request)};
    HIDING hiding = begin_hiding(thread);
    GUARDED guard = begin_guard(thread);
    if (tgi_prepare_walk(&walk) || walk_back(&walk)) return tg_error();
    return tgi_end_formula(guard, request->gradients, results_of(request));
}
