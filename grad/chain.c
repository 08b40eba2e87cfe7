#include "grad/chain.h"

#include "grad/request.h"
#include "ops/elementwise/arithmetic.h"

static inline struct value *point_of(struct record *record)
{
    return saves_input(record->op, 0) ? inputs_of(record) : record->out;
}

/* Does what the op's rule would. dx may be dy; if it has no buffer, it gets one before a user's kernel can
 * throw. */
ALWAYS_INLINE tg_status step_back(struct thread *thread, struct record *record, const struct value *dy,
                                  struct value *dx)
{
    const struct op *op = record->op;
    struct value *slope = record->result_count > 1 ? &record->out[1] : NULL;
    const struct value *in[] = {dy, slope                                       ? slope
                                    : saves_input(op, 0) || saves_result(op, 0) ? point_of(record)
                                                                                : dy};
    if (!dx->buffer && slope && is_writable(slope))
        dx->buffer = slope->buffer, dx->data = slope->data, slope->buffer = NULL;
    else if (!dx->buffer && allocate_value(thread, dx, record->who))
        return TG_ERROR_MEMORY;
    struct call call = {slope ? &tgi_chain_mul_op : op->backward,
                        record->who,
                        thread,
                        NULL,
                        in,
                        COUNT(in),
                        attrs_of(record),
                        dx,
                        1};
    if (dx->size > 0 && run_kernel(&call)) return tg_error();
    commit_write(thread, dx);
    return TG_OK;
}

tg_status tgi_step_back(struct thread *thread, struct record *record, struct value *dy)
{
    const struct value *old = dy;
    if (!is_writable(dy)) {
        /* The record holds the old buffer, in the place that the rule does not read. */
        struct value *spare = point_of(record) == record->out ? inputs_of(record) : record->out;
        release_value(thread, spare);
        *spare = *dy, dy->buffer = NULL, old = spare;
    }
    return step_back(thread, record, old, dy);
}

static inline struct record *last_record(const struct thread *thread)
{
    return thread->tape.records->records[thread->tape.length - 1];
}

/* A cast could share its elements. */
NEVER_INLINE static tg_tensor *copy_of_weak(tg_tensor *x, tg_dtype dtype)
{
    return tg_fill(dtype, value_at(x)->shape, unrounded_of(value_at(x)));
}

/* With no elements yet. */
static inline tg_tensor *tensor_like(struct thread *thread, const struct value *like, const char *who)
{
    struct slot *slot = reserve_slot(thread, who);
    if (!slot) return NULL;
    describe_like(&slot->value, like);
    return publish_slot(thread, slot);
}

HOT tg_tensor *tgi_walk_chain(struct thread *thread, size_t start, tg_tensor *dy, const char *who)
{
    ON_EXIT(drop_left_records) struct left_records left = {thread, start};
    const struct value *y = last_record(thread)->out;
    if (check_dy(y, dy, who)) return NULL;
    tg_tensor *dx = is_seed(dy)          ? tensor_like(thread, y, who)
                    : dy == TG_NO_TENSOR ? tg_ones(y->dtype, y->shape)
                                         : copy_of_weak(dy, y->dtype);
    if (!dx) return NULL;
    struct value *to = value_at(dx);
    for (const struct value *from = is_seed(dy) ? value_at(dy) : to; thread->tape.length > start; from = to) {
        if (step_back(thread, last_record(thread), from, to)) return tgi_dispose(thread, dx), NULL;
        tgi_free_record(thread, --thread->tape.length);
    }
    return dx;
}
