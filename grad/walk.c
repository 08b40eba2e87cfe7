#include "grad/walk.h"

#include "grad/ancestry.h"
#include "grad/chain.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/promote.h"
#include "runtime/memory/cache.h"

/* A value that is an x or depends on one. */
struct entry {
    uint64_t id;         /* 0 in an empty place of the table */
    tg_tensor *gradient; /* NULL while it is zeros; in the walk's scope */
    bool is_x;
    bool is_result; /* of a record */
    int index;      /* among the xs */
    bool reaches_y;
    bool is_handed_out, has_given_rows;
};

struct walk {
    struct thread *thread;
    const struct backward_request *request;
    const struct value *xs;
    size_t start, length;    /* of the records that can lie between an x and y */
    struct places ancestors; /* which those are, unless the tape is ending and they are all of its own */
    struct entry *table;
    int table_bits;
    bool uses_up_records;
    /* For the record at hand, one of each per input: */
    struct entry **entries;
    tg_tensor **inputs, **dx;
    bool *wanted;
};

static inline struct entry *place_of(const struct walk *walk, uint64_t id)
{
    size_t mask = ((size_t)1 << walk->table_bits) - 1;
    size_t index = hash_of(id, walk->table_bits);
    while (walk->table[index].id && walk->table[index].id != id) index = (index + 1) & mask;
    return &walk->table[index];
}

static inline struct entry *find(const struct walk *walk, uint64_t id)
{
    struct entry *entry = place_of(walk, id);
    return entry->id ? entry : NULL;
}

static inline struct entry *insert(const struct walk *walk, uint64_t id)
{
    struct entry *entry = place_of(walk, id);
    entry->id = id;
    return entry;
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

/* Chooses the records, and makes the table and the arrays in one block. A tape that stays may be asked many
 * times, so a pass over it must not cost its whole length. */
static tg_status prepare(struct walk *walk, uint64_t y_id)
{
    const struct backward_request *request = walk->request;
    if (!request->ends_tape && tgi_find_ancestors(walk->thread, walk->start, y_id, walk->xs, request->count,
                                                  &walk->ancestors, request->who))
        return TG_ERROR_MEMORY;
    walk->length = request->ends_tape ? walk->thread->tape.length - walk->start : walk->ancestors.count;
    size_t widest = 0, most_entries = walk->length + (size_t)request->count;
    for (size_t step = 0; step < walk->length; step++) {
        const struct record *record = record_at(walk, step);
        if (record && (size_t)record->count > widest) widest = (size_t)record->count;
    }
    walk->table_bits = 64 - __builtin_clzll(2 * most_entries - 1);
    size_t table_bytes = sizeof(struct entry) << walk->table_bits;
    struct block *block = get_block(
        walk->thread->heap, table_bytes + widest * (3 * sizeof(void *) + sizeof(bool)), walk->request->who);
    if (!block) return TG_ERROR_MEMORY;

    walk->table = memset(payload_of(block), 0, table_bytes);
    walk->entries = (void *)(walk->table + ((size_t)1 << walk->table_bits));
    walk->inputs = (void *)(walk->entries + widest);
    walk->dx = walk->inputs + widest;
    walk->wanted = (void *)(walk->dx + widest);
    return TG_OK;
}

static void find_dependents(const struct walk *walk)
{
    for (int i = 0; i < walk->request->count; i++)
        *insert(walk, walk->xs[i].id) = (struct entry){walk->xs[i].id, .is_x = true, .index = i};
    for (size_t step = walk->length; step-- > 0;) {
        const struct record *record = record_at(walk, step);
        for (int i = 0; record && i < record->count; i++) {
            if (!find(walk, record->in[i].id)) continue;
            insert(walk, record->out.id)->is_result = true;
            break;
        }
    }
}

static inline tg_tensor *handle_if_saved(const struct walk *walk, const struct value *value)
{
    return value->buffer ? tgi_handle_to(walk->thread, value, walk->request->who) : TG_NO_TENSOR;
}

static tg_status check_gradient(const struct record *record, int input, const tg_tensor *gradient)
{
    if (!gradient) return tg_error();
    const struct value *x = &record->in[input], *dx = value_at(gradient);
    if (dx->dtype == x->dtype && same_shape(&dx->shape, &x->shape)) return TG_OK;
    return tg_fail(dx->dtype == x->dtype ? TG_ERROR_SHAPE : TG_ERROR_DTYPE,
                   "the gradient of '%s' for its input '%s' must be %s%s, but got %s%s", record->who,
                   input_at(record->op, input)->name, tg_dtype_name(x->dtype), DIMS_TEXT(&x->shape),
                   tg_dtype_name(dx->dtype), DIMS_TEXT(&dx->shape));
}

/* An infinity that the forward pass was given does not excuse one in a gradient, but a NaN does. */
COLD static enum finiteness worst_that_went_in(const struct record *record, const struct value *dy)
{
    bool has_nan = record->out.buffer && tgi_finiteness(&record->out) == HAS_NAN;
    for (int i = 0; i < record->count; i++)
        has_nan |= record->in[i].buffer && tgi_finiteness(&record->in[i]) == HAS_NAN;
    return has_nan ? HAS_NAN : tgi_finiteness(dy);
}

/* The node's handles are in the current scope. */
static tg_status make_node(const struct walk *walk, struct record *record, struct node *node)
{
    *node = node_of(record);
    node->inputs = walk->inputs;
    node->wanted = walk->wanted;
    if (!(node->output = handle_if_saved(walk, &record->out))) return tg_error();
    for (int i = 0; i < record->count; i++)
        if (!(walk->inputs[i] = handle_if_saved(walk, &record->in[i]))) return tg_error();
    return TG_OK;
}

/* Leaves the rule's results in walk->dx, each with a handle of its own. If there is a sum, the first is that.
 */
static tg_status run_rule(const struct walk *walk, struct record *record, tg_tensor *dy, tg_tensor *sum)
{
    enum { FEW_INPUTS = 8 }; /* among more, looking for a repeat would cost more than a handle */
    struct thread *thread = walk->thread;
    tg_tensor **dx = walk->dx;
    struct node node;
    if (make_node(walk, record, &node)) return tg_error();
    bool checks_numerics = thread->checks_numerics && thread->op_depth == 0;
    if (record->count > 1 && walk->wanted[1] && can_use_gradient_kernels(thread))
        node.sum = walk->entries[1]->gradient;
    enum finiteness went_in = checks_numerics ? worst_that_went_in(record, value_at(dy)) : HAS_NAN;

    const char *outer_who = thread->who;
    thread->who = record->who;
    thread->op_depth++;
    if (sum)
        dx[0] = record->op->add_gradient(&node, cast_if_other(dy, value_at(sum)->dtype), sum);
    else
        record->op->gradient(&node, dy, dx);
    thread->op_depth--;
    thread->who = outer_who;
    if (sum) return status_of(dx[0]);

    for (int i = 0; i < record->count; i++) {
        if (!walk->wanted[i]) dx[i] = TG_NO_TENSOR;
        if (dx[i] == TG_NO_TENSOR) continue;
        if (check_gradient(record, i, dx[i])) return tg_error();
        if (checks_numerics && tgi_check_numerics(value_at(dx[i]), went_in, "the gradient of ", record->who))
            return tg_error();
        if ((i > FEW_INPUTS || contains(dx, i, dx[i])) && !(dx[i] = handle_if_saved(walk, value_at(dx[i]))))
            return tg_error();
    }
    return TG_OK;
}

/* The same from the op's gradient kernel. */
static tg_status run_kernel(const struct walk *walk, struct record *record, const struct value *dy)
{
    void *elements[MOST_INPUTS] = {0};
    for (int i = 0; i < record->count; i++)
        if (walk->wanted[i] && !(walk->dx[i] = tgi_new_tensor(record->in[i].dtype, &record->in[i].shape,
                                                              &elements[i], record->who)))
            return tg_error();
    if (call_gradient_kernel(record, walk->wanted, dy, elements)) {
        tell(walk->thread, HAS_FAILED, record->who, NULL);
        return tg_error();
    }
    if (!walk->thread->watcher) return TG_OK;
    struct node node = node_of(record);
    return tgi_tell_watchers(walk->thread, &(struct event){RAN_GRADIENT_KERNEL, record->who, .node = &node,
                                                           .dy = dy, .dx = walk->dx});
}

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
    bool overwrites_new = is_writable(value_at(gradient));
    tg_tensor *sum = overwrites_new ? gradient : entry->gradient,
              *term = overwrites_new ? entry->gradient : gradient;
    entry->gradient = tgi_add_in_place(sum, term);
    tgi_dispose(thread, term);
    return status_of(entry->gradient);
}

static tg_status hand_over_rows(const struct walk *walk, const struct record *record, tg_tensor *dy)
{
    struct row_taker *taker = walk->request->row_taker;
    tg_tensor *rows = handle_if_saved(walk, &record->in[1]);
    walk->entries[0]->has_given_rows = true;
    return rows ? taker->take(taker, walk->entries[0]->index, rows, dy) : tg_error();
}

/* Sends dy, which it uses up, to the record's wanted inputs. */
static tg_status pass_back(const struct walk *walk, struct record *record, tg_tensor *dy)
{
    struct thread *thread = walk->thread;
    const struct op *op = record->op;
    struct entry *first = walk->entries[0];
    /* A program fuses pointwise ops by itself. */
    bool uses_kernel =
        op->gradient_kernel && can_use_gradient_kernels(thread) && !(thread->watcher && is_pointwise(op));
    if (uses_kernel && (op->flags & OP_REUSES_DY) && !thread->watcher)
        return tgi_run_gradient_kernel(thread, record, value_at(dy), walk->uses_up_records)
                   ? tg_error()
                   : accumulate(thread, first, dy);
    if (op->picks_rows && walk->request->row_taker && !first->is_result && op->picks_rows(attrs_of(record)))
        return hand_over_rows(walk, record, dy);
    bool adds_in_place = op->add_gradient && first->gradient && !thread->checks_numerics;
    if (adds_in_place && widen_sum(thread, first)) return tg_error();

    for (int i = 0; i < record->count; i++) walk->dx[i] = TG_NO_TENSOR;
    begin_scope(thread);
    tg_status status = uses_kernel && record->out.size > 0
                           ? run_kernel(walk, record, value_at(dy))
                           : run_rule(walk, record, dy, adds_in_place ? first->gradient : NULL);
    tgi_end_scope(thread, walk->dx, status ? 0 : record->count);
    if (status) return status;
    if (!contains(walk->dx, record->count, dy)) tgi_dispose(thread, dy);

    for (int i = 0; !adds_in_place && i < record->count; i++)
        if (walk->dx[i] != TG_NO_TENSOR && accumulate(thread, walk->entries[i], walk->dx[i])) return tg_error();
    return TG_OK;
}

static tg_status differentiate(const struct walk *walk, struct record *record)
{
    struct thread *thread = walk->thread;
    struct entry *out = record ? find(walk, record->out.id) : NULL;
    if (!out || !out->reaches_y) return TG_OK;

    bool is_any_wanted = false;
    for (int i = 0; i < record->count; i++) {
        walk->entries[i] = find(walk, record->in[i].id);
        walk->wanted[i] = walk->entries[i] != NULL;
        if (walk->wanted[i]) walk->entries[i]->reaches_y = is_any_wanted = true;
    }
    if (!is_any_wanted || !out->gradient) return TG_OK;
    if (!record->op->gradient || !dtype_in(record->out.dtype, DIFFERENTIABLE_DTYPES))
        return tg_fail(TG_ERROR_GRADIENT, "%s: gradient function not found for '%s'", walk->request->who,
                       record->who);

    if (convert(thread, out, record->out.dtype)) return tg_error();
    tg_tensor *dy = out->is_x ? handle_if_saved(walk, value_at(out->gradient)) : out->gradient;
    return dy ? pass_back(walk, record, dy) : tg_error();
}

/* The first input under a new id, which counts as depending on the others but sends them nothing. */
static const struct op gradient_op = {
    "gradient",
    INPUTS({"gradient", ALL_DTYPES, 0}, {"y", ALL_DTYPES, 0}, {"dy", ALL_DTYPES, INPUT_OPTIONAL}),
    .shape = tgi_share_first_input,
    .gradient = tgi_pass_gradient,
};

static tg_tensor *gradient_for(const struct walk *walk, int index)
{
    const struct backward_request *request = walk->request;
    const struct value *x = &walk->xs[index];
    struct entry *entry = find(walk, x->id);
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
    if (keeps_derivatives(walk->thread))
        return tgi_run(&gradient_op, (tg_tensor *[]){gradient, request->y, request->dy}, 3, NULL);
    if (gradient && entry->is_handed_out) gradient = handle_if_saved(walk, value_at(gradient));
    entry->is_handed_out = true;
    return gradient && rename_tensor(walk->thread, gradient) == TG_OK ? gradient : NULL;
}

static tg_status walk_back(struct walk *walk, uint64_t y_id)
{
    struct thread *thread = walk->thread;
    const struct backward_request *request = walk->request;
    find_dependents(walk);
    struct entry *y = find(walk, y_id);
    if (y) y->reaches_y = true;
    if (y && !(y->gradient = take_dy(thread, request))) return tg_error();

    for (size_t step = 0; step < walk->length; step++) {
        if (differentiate(walk, record_at(walk, step))) return tg_error();
        if (walk->uses_up_records) tgi_free_record(thread, place_at(walk, step));
    }
    for (int i = 0; i < request->count; i++)
        if (!(request->gradients[i] = gradient_for(walk, i))) return tg_error();
    return TG_OK;
}

tg_status tgi_walk_graph(struct thread *thread, const struct backward_request *request, const struct value *xs,
                         size_t start)
{
    struct walk walk = {thread, request, xs, start, .uses_up_records = uses_up_records(thread, request)};
    uint64_t y_id = value_at(request->y)->id;
    size_t length = thread->tape.length;
    tg_status status = prepare(&walk, y_id);
    begin_scope(thread);
    if (status == TG_OK) status = walk_back(&walk, y_id);
    tgi_end_scope(thread, request->gradients, status ? 0 : request->count);
    if (walk.table) put_block(thread->heap, block_of(walk.table));
    tgi_free(walk.ancestors.at);
    if (status) forget_records_since(thread, length);
    return status;
}
