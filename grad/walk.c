#include "grad/walk.h"

#include "grad/ancestry.h"
#include "grad/chain.h"
#include "grad/rows.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "ops/shapes/window.h"
#include "runtime/memory/errands.h"
#include "runtime/memory/id_map.h"

/* A value that is an x or depends on one. */
struct entry {
    tg_tensor *gradient; /* NULL while it is zeros; in the walk's scope */
    int x;               /* its place among the xs, or -1 */
    bool is_result;      /* of a record */
    bool reaches_y, is_handed_out, has_given_rows;
};

struct walk {
    struct thread *thread;
    const struct backward_request *request;
    const struct value *xs;
    size_t start, length;    /* of the records that can lie between an x and a y */
    struct places ancestors; /* which those are, unless the tape is ending and they are all of its own */
    bool uses_up_records;
    /* The records' own ids are mostly close together, and index an array. The map has the others. */
    uint64_t first_id, span;
    int *by_offset, entry_count;
    struct id_map by_id;
    struct entry *entries;
    struct entry **results; /* past those of each record that is still to come; NULL for one with no entry */
    struct taken_rows taken;
    /* For the record at hand, one of each for each input, or result: */
    struct entry **entries_in;
    tg_tensor **inputs, **sums, **dx, **outputs, **dys;
    bool *wanted;
};

static inline struct entry *find(const struct walk *walk, const struct value *value)
{
    uint64_t offset = value->id - walk->first_id;
    int index = !is_there(value)      ? -1
                : offset < walk->span ? walk->by_offset[offset]
                                      : place_in_map(&walk->by_id, value->id)->index;
    return index < 0 ? NULL : &walk->entries[index];
}

static inline struct entry *insert(struct walk *walk, const struct value *value)
{
    uint64_t offset = value->id - walk->first_id;
    if (offset < walk->span && walk->by_offset[offset] < 0) walk->by_offset[offset] = walk->entry_count;
    int index = offset < walk->span ? walk->by_offset[offset]
                                    : index_or_new(&walk->by_id, value->id, walk->entry_count);
    if (index == walk->entry_count) walk->entries[walk->entry_count++] = (struct entry){.x = -1};
    return &walk->entries[index];
}

/* Steps count back from the latest record. */
static inline size_t place_at(const struct walk *walk, size_t step)
{
    return walk->request->ends_tape ? walk->start + walk->length - 1 - step : walk->ancestors.at[step];
}

/* A rule may record, which can move the array. */
static inline struct record *record_at(const struct walk *walk, size_t step)
{
    return walk->thread->tape.records->records[place_at(walk, step)];
}

enum { RECORDS_AHEAD = 8 };

/* With its block's header, if the tape is long. GCC would drop a call that only fetches. */
ALWAYS_INLINE void fetch_record(const struct walk *walk, size_t step)
{
    enum { USUAL_LINES = 6 };
    const char *record =
        walk->length > CACHED_RECORDS && step < walk->length ? (const char *)record_at(walk, step) : NULL;
    for (ptrdiff_t i = -1; record && i < USUAL_LINES; i++) __builtin_prefetch(record + i * BLOCK_ALIGNMENT);
}

/* Chooses the records, and makes room. A tape that stays may be asked many times, so a pass over it must not
 * cost its whole length. */
static tg_status prepare(struct walk *walk)
{
    const struct backward_request *request = walk->request;
    if (!request->ends_tape &&
        tgi_find_ancestors(walk->thread, walk->start, request, walk->xs, &walk->ancestors))
        return TG_ERROR_MEMORY;
    walk->length = request->ends_tape ? walk->thread->tape.length - walk->start : walk->ancestors.count;
    size_t widest = 0, entries = (size_t)request->count;
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (size_t step = 0; step < walk->length; step++) {
        const struct record *record = record_at(walk, step);
        fetch_record(walk, step + RECORDS_AHEAD);
        if (!record) continue;
        widest = (size_t)max64((int64_t)widest, max64(record->count, record->result_count));
        entries += (size_t)record->result_count;
        for (int i = 0; i < record->result_count; i++) {
            uint64_t id = record->out[i].id;
            lowest = id < lowest ? id : lowest, highest = id > highest ? id : highest;
        }
    }
    if (highest >= lowest && highest - lowest < 8 * (uint64_t)entries)
        walk->first_id = lowest, walk->span = highest - lowest + 1;
    size_t offset_bytes = (size_t)walk->span * sizeof(int);
    if (tgi_reserve_keys(&walk->by_id, walk->span ? (size_t)request->count : entries, request->who) ||
        !(walk->entries = tgi_alloc(1,
                                    entries * (sizeof *walk->entries + sizeof(void *)) +
                                        widest * (6 * sizeof(void *) + 2 * sizeof(bool)) + offset_bytes,
                                    request->who)))
        return TG_ERROR_MEMORY;
    walk->results = (void *)(walk->entries + entries);
    walk->entries_in = walk->results + entries;
    walk->inputs = (void *)(walk->entries_in + widest);
    walk->sums = walk->inputs + widest, walk->dx = walk->sums + widest;
    walk->outputs = walk->dx + widest, walk->dys = walk->outputs + widest;
    walk->by_offset = memset(walk->dys + widest, -1, offset_bytes);
    walk->wanted = (void *)(walk->by_offset + walk->span);
    return TG_OK;
}

static tg_status find_dependents(struct walk *walk)
{
    for (int i = 0; i < walk->request->count; i++) insert(walk, &walk->xs[i])->x = i;
    for (size_t step = walk->length; step-- > 0;) {
        struct record *record = record_at(walk, step);
        fetch_record(walk, step - RECORDS_AHEAD);
        if (!record) continue;
        const struct op *op = record->op;
        bool depends = false, *reached = walk->wanted + record->count;
        for (int i = 0; (!depends || op->reaches) && i < record->count; i++)
            depends |= walk->wanted[i] = find(walk, &inputs_of(record)[i]) != NULL;
        if (depends && op->reaches && op->reaches(attrs_of(record), walk->wanted, reached, record->who))
            return tg_error();
        for (int i = 0; i < record->result_count; i++) {
            const struct value *out = &record->out[i];
            bool moves = depends && (!op->reaches || reached[i]) &&
                         dtype_in(out->dtype, DIFFERENTIABLE_DTYPES | QUANTIZED_DTYPES);
            struct entry *entry = *walk->results++ = moves ? insert(walk, out) : NULL;
            if (entry) entry->is_result = true;
        }
    }
    return TG_OK;
}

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

static inline tg_status convert(struct thread *thread, struct entry *entry, tg_dtype dtype)
{
    tg_tensor *old = entry->gradient;
    if (!old || value_at(old)->dtype == dtype) return TG_OK;
    entry->gradient = tg_cast(old, dtype);
    tgi_dispose(thread, old);
    return status_of(entry->gradient);
}

/* 16-bit gradients are summed in float32, and rounded once when they are read. */
static inline tg_status widen_sum(struct thread *thread, struct entry *entry)
{
    return dtype_in(value_at(entry->gradient)->dtype, HALF_DTYPES) ? convert(thread, entry, TG_FLOAT32) : TG_OK;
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
        struct entry *in = walk->entries_in[i] = find(walk, &inputs_of(record)[i]);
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
        if (convert(walk->thread, out, record->out[i].dtype) ||
            !(walk->dys[i] = out->x < 0 ? out->gradient : handle_if(walk, true, value_at(out->gradient))))
            return tg_error();
    }
    return pass_back(walk, record);
}

/* ---- Parts ---- */

/* How many records, from a step back, cut the whole along the axis into parts with gradients; or 0. */
static int count_parts(const struct walk *walk, size_t step, const struct value *whole, int axis)
{
    const struct op *op = record_at(walk, step)->op;
    int64_t end = whole->shape.at[axis], across = whole->size / end;
    int count = 0;
    for (; end > 0 && step < walk->length; step++, count++) {
        struct record *record = record_at(walk, step);
        if (!record || record->op != op || inputs_of(record)->id != whole->id) return 0;
        const struct entry *part = walk->results[-1 - count];
        int64_t length = record->out->shape.at[axis];
        end -= length;
        if (!part || !part->gradient || part->x >= 0 || length == 0 || record->out->size != length * across ||
            ((const struct slice_window *)attrs_of(record))->begin.at[axis] != end)
            return 0;
    }
    return end == 0 ? count : 0;
}

/* The gradient of what was cut into parts is theirs side by side, which takes no zeros and no sums. The parts
 * are left with none. */
NEVER_INLINE static tg_status join_parts(const struct walk *walk, size_t step)
{
    struct thread *thread = walk->thread;
    struct record *last = record_at(walk, step);
    const struct value *whole = inputs_of(last);
    struct entry *entry = find(walk, whole);
    int axis = 0;
    while (axis < whole->shape.count && last->out->shape.at[axis] == whole->shape.at[axis]) axis++;
    if (!entry || entry->gradient || axis == whole->shape.count || whole->size == 0 ||
        thread->checks_numerics || !dtype_in(whole->dtype, DIFFERENTIABLE_DTYPES))
        return TG_OK;
    int count = count_parts(walk, step, whole, axis);
    if (count == 0) return TG_OK;
    SCOPED tg_tensor **dys = tgi_alloc((size_t)count, sizeof(void *), last->who);
    if (!dys) return TG_ERROR_MEMORY;
    for (int i = 0; i < count; i++) {
        struct entry *part = walk->results[i - count];
        if (convert(thread, part, whole->dtype)) return tg_error();
        dys[i] = part->gradient, part->gradient = NULL;
    }
    const char *outer_who = thread->who;
    thread->who = last->who;
    entry->gradient = tgi_run(last->op->joined_by, dys, count, &axis);
    thread->who = outer_who;
    for (int i = 0; i < count; i++) tgi_dispose(thread, dys[i]);
    return status_of(entry->gradient);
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
    struct entry *entry = find(walk, x);
    if (!entry->reaches_y && request->unconnected == TG_UNCONNECTED_NO_TENSOR) return TG_NO_TENSOR;
    if (!entry->gradient && entry->has_given_rows) return TG_NO_TENSOR;
    if (!entry->reaches_y && request->unconnected == TG_UNCONNECTED_ERROR)
        return tgi_fail_null(
            TG_ERROR_GRADIENT,
            "%s: Cannot compute gradient of y=f(x) with respect to x number %d, of shape %s: no "
            "recorded op leads from its current value to y",
            request->who, index, DIMS_TEXT(&x->shape));

    if (convert(walk->thread, entry, x->dtype)) return NULL;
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
    if (find_dependents(walk)) return tg_error();
    for (int i = 0; i < request->y_count; i++) {
        struct entry *y = find(walk, value_at(request->ys[i]));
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
        if (record && ((record->op->joined_by && join_parts(walk, step)) || differentiate(walk, record)))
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
    if (prepare(&walk) || walk_back(&walk)) return tg_error();
    return tgi_end_formula(guard, request->gradients, results_of(request));
}
