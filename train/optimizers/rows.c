#include "train/optimizers/rows.h"

#include <stdlib.h>

#include "ops/elements/convert.h"
#include "ops/indexing/indexing.h"
#include "ops/promote.h"

struct part_of_rows {
    int variable;
    size_t order;
    tg_tensor *rows, *dy; /* outside any scope */
};

static bool can_skip_rows(const struct optimizer *optimizer)
{
    bool rests = optimizer->method.rests_at_zero;
    for (int i = 0; rests && i < optimizer->count; i++) rests = optimizer->members[i].group.weight_decay == 0;
    return rests || optimizer->is_lazy;
}

static bool still_skips_alike(const void *handle, int64_t skipped)
{
    const struct optimizer *optimizer = tgi_live_object(handle, OPTIMIZER_OBJECT);
    return optimizer && can_skip_rows(optimizer) == skipped;
}

bool tgi_can_skip_rows(const struct optimizer *optimizer, const char *who)
{
    bool skips = can_skip_rows(optimizer);
    assume(tgi_thread(), (struct assumption){still_skips_alike, optimizer->handle, skips}, who);
    return skips;
}

static tg_status take_rows(struct row_taker *taker, int index, tg_tensor *rows, tg_tensor *dy)
{
    struct taken_rows *taken = (struct taken_rows *)taker;
    if (taken->count == taken->capacity) {
        struct part_of_rows *parts = tgi_grow(taken->parts, &taken->capacity, 1, sizeof *parts, taken->who);
        if (!parts) return TG_ERROR_MEMORY;
        taken->parts = parts;
    }
    take_out_of_scope(slot_at(rows));
    take_out_of_scope(slot_at(dy));
    taken->parts[taken->count] = (struct part_of_rows){index, taken->count, rows, dy};
    taken->count++;
    return TG_OK;
}

struct taken_rows tgi_start_taking_rows(const char *who) { return (struct taken_rows){{take_rows}, who}; }

/* ---- Rows that are named more than once ---- */

static tg_status first_places_kernel(const struct call *call)
{
    const int64_t *rows = call->in[0]->data, count = call->out->size;
    int64_t *firsts = call->out->data;
    int bits = 64 - __builtin_clzll(2 * (uint64_t)count - 1);
    size_t size = (size_t)1 << bits;
    int64_t *table = tgi_alloc(size, sizeof *table, call->who);
    if (!table) return TG_ERROR_MEMORY;
    memset(table, -1, size * sizeof *table);
    for (int64_t i = 0; i < count; i++) {
        size_t at = hash_of((uint64_t)rows[i], bits);
        while (table[at] >= 0 && rows[table[at]] != rows[i]) at = (at + 1) % size;
        if (table[at] < 0) table[at] = i;
        firsts[i] = table[at];
    }
    tgi_free(table);
    return TG_OK;
}

/* For each element of a list, the place of the first that equals it. */
static const struct op first_places_op = {"first_places", INPUTS({"x", TG_DTYPE_BIT(TG_INT64), 0}),
                                          .kernel = first_places_kernel};

static tg_tensor *joined(tg_tensor **list, size_t count)
{
    return count == 1 ? *list : tg_concat(list, (int)count, 0);
}

/* `list` has room for two handles for each part. */
static tg_status join_parts(struct optimizer *optimizer, const struct part_of_rows *parts, size_t count,
                            tg_tensor **list)
{
    int index = parts->variable;
    const struct value *variable = value_at(optimizer->variables[index]);
    tg_dtype dtype = state_dtype(variable->dtype);
    tg_dims shape = variable->shape;
    for (size_t i = 0; i < count; i++) {
        shape.at[0] = value_at(parts[i].rows)->size;
        list[i] = cast_if_other(tg_reshape(parts[i].rows, TG_DIMS(shape.at[0])), TG_INT64);
        list[count + i] = cast_if_other(tg_reshape(parts[i].dy, shape), dtype);
    }
    tg_tensor *rows = joined(list, count), *dy = joined(list + count, count),
              **gradient = &optimizer->gradients[index];
    if (!rows || !dy) return tg_error();
    if (*gradient != TG_NO_TENSOR)
        return status_of(*gradient = tgi_add_to_segments(cast_if_other(*gradient, dtype), dy, rows, 0));

    int64_t length = value_at(rows)->size;
    tg_tensor *firsts = tgi_run(&first_places_op, &rows, 1, NULL);
    tg_tensor *is_first = tg_equal(firsts, tg_range(TG_INT64, 0, (double)length, 1));
    *gradient = tg_segment_sum(dy, firsts, length);
    optimizer->rows[index] = tg_where(is_first, rows, tg_fill(TG_INT64, TG_NO_DIMS, -1));
    return *gradient && optimizer->rows[index] ? TG_OK : tg_error();
}

static int compare_parts(const void *a, const void *b)
{
    const struct part_of_rows *first = a, *second = b;
    return first->variable != second->variable ? first->variable - second->variable
           : first->order < second->order      ? -1
                                               : 1;
}

static tg_status join_all_parts(const struct taken_rows *taken, struct optimizer *optimizer)
{
    struct part_of_rows *parts = taken->parts;
    tg_tensor **list = tgi_alloc(taken->count, 2 * sizeof(void *), taken->who);
    tg_status status = status_of(list);
    qsort(parts, taken->count, sizeof *parts, compare_parts);
    for (size_t first = 0, end = 0; status == TG_OK && first < taken->count; first = end) {
        while (end < taken->count && parts[end].variable == parts[first].variable) end++;
        status = join_parts(optimizer, parts + first, end - first, list);
    }
    tgi_free(list);
    return status;
}

tg_status tgi_finish_taking_rows(struct taken_rows *taken, struct optimizer *optimizer, tg_status status)
{
    if (!taken->parts) return status;
    struct thread *thread = tgi_thread();
    const char *outer_who = thread->who;
    thread->who = taken->who;
    if (status == TG_OK) status = join_all_parts(taken, optimizer);
    thread->who = outer_who;
    for (size_t i = 0; i < taken->count; i++) {
        tgi_dispose(thread, taken->parts[i].rows);
        tgi_dispose(thread, taken->parts[i].dy);
    }
    tgi_free(taken->parts);
    return status;
}
