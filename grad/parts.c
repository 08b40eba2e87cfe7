/* The gradient of a tensor that has been cut into slices. */
#include "grad/entries.h"
#include "ops/shapes/window.h"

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

tg_status tgi_join_parts(const struct walk *walk, size_t step)
{
    struct thread *thread = walk->thread;
    struct record *last = record_at(walk, step);
    const struct value *whole = inputs_of(last);
    struct entry *entry = entry_of(walk, whole);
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
        if (convert_gradient(thread, part, whole->dtype)) return tg_error();
        dys[i] = part->gradient, part->gradient = NULL;
    }
    const char *outer_who = thread->who;
    thread->who = last->who;
    entry->gradient = tgi_run(last->op->joined_by, dys, count, &axis);
    thread->who = outer_who;
    for (int i = 0; i < count; i++) tgi_dispose(thread, dys[i]);
    return status_of(entry->gradient);
}
