/* Taking rows from a data set: mini-batches, and the train and test split. */
#include "train/data/batcher.h"

#include <math.h>

#include "ops/random/generator.h"
#include "runtime/tensors/scope.h"
#include "runtime/tensors/tensor.h"

static struct batcher *batcher_of(const tg_batcher *batcher, const char *who)
{
    return check_not_captured(who) ? NULL : tgi_object_of(batcher, BATCHER_OBJECT, who, "batcher");
}

/* The length that the tensors' first axes share; 0, with the error set, unless there is one. */
static int64_t count_rows(tg_tensor *const *xs, int count, const char *who)
{
    if (count < 1) {
        tg_fail(TG_ERROR_ARGUMENT, "%s: the count of 'xs' must be at least 1, but got %d", who, count);
        return 0;
    }
    if (!is_given(xs, who, "xs")) return 0;
    for (int i = 0; i < count; i++) {
        const struct value *x = value_of(xs[i], who, "xs");
        if (!x) return 0;
        const tg_dims *first = &value_at(xs[0])->shape;
        if (x->shape.count == 0 || x->shape.at[0] == 0) {
            tg_fail(TG_ERROR_SHAPE, "%s: there must be rows, but xs[%d] has shape %s", who, i,
                    DIMS_TEXT(&x->shape));
            return 0;
        }
        if (x->shape.at[0] != first->at[0]) {
            tg_fail(TG_ERROR_SHAPE,
                    "%s: the first axes must have one length, but xs[0] has shape %s and xs[%d] has shape %s",
                    who, DIMS_TEXT(first), i, DIMS_TEXT(&x->shape));
            return 0;
        }
    }
    return value_at(xs[0])->shape.at[0];
}

/* Stops at the first result that fails, and leaves the rest as they were. */
static bool gather_rows(tg_tensor *const *xs, int count, const int64_t *order, int64_t rows,
                        tg_tensor **results)
{
    tg_tensor *indices = tg_from_data(TG_INT64, TG_DIMS(rows), order);
    bool is_sound = indices;
    for (int i = 0; is_sound && i < count; i++) {
        results[i] = tg_gather(xs[i], indices, 0);
        is_sound = results[i];
    }
    tg_dispose(indices);
    return is_sound;
}

/* If a result failed, undoes the others, and the tape since it had that length. */
static tg_status keep_all_or_none(tg_tensor **results, int count, size_t tape_length)
{
    if (!contains(results, count, NULL)) return TG_OK;
    forget_records_since(tgi_thread(), tape_length);
    for (int i = 0; i < count; i++) tg_dispose(results[i]);
    return tgi_clear_results(results, count);
}

static void free_batcher(struct batcher *self)
{
    if (!self) return;
    for (int i = 0; i < self->count; i++) tg_dispose(self->xs[i]);
    tgi_free(self->order);
    tgi_free(self);
}

static tg_status fill_batcher(struct batcher *self, tg_tensor *const *xs, int count, bool shuffles,
                              const char *who)
{
    for (int i = 0; i < count; i++) {
        /* The same value as the caller's, so a batch's gradient reaches the caller's tensor. */
        tg_tensor *x = check_not_captured(who) ? NULL : tgi_handle_to(tgi_thread(), value_at(xs[i]), who);
        if (!x) return tg_error();
        self->xs[self->count++] = x;
        if (!tg_keep(x)) return tg_error();
    }
    if (!shuffles) return TG_OK;
    self->order = tgi_alloc((size_t)self->state.rows, sizeof *self->order, who);
    return status_of(self->order);
}

/* Without a stream, the rows keep their order. */
static tg_batcher *new_batcher(struct generator *stream, tg_tensor *const *xs, int count, int64_t batch_size,
                               const char *who)
{
    int64_t rows = count_rows(xs, count, who);
    if (!rows) return NULL;
    if (batch_size < 1)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'batch_size' must be at least 1, but got %lld", who,
                             (long long)batch_size);
    struct batcher *self = tgi_alloc(1, sizeof *self + (size_t)count * sizeof(tg_tensor *), who);
    if (!self) return NULL;
    *self = (struct batcher){.state = {rows, batch_size, 0, 0}, .order_epoch = -1};
    tg_batcher *batcher = fill_batcher(self, xs, count, stream != NULL, who)
                              ? NULL
                              : tgi_publish_object(self, BATCHER_OBJECT, who);
    if (!batcher)
        free_batcher(self);
    else if (stream)
        self->state.seed = next_word(stream);
    return batcher;
}

tg_batcher *tg_batcher_in_order(tg_tensor *const *xs, int count, int64_t batch_size)
{
    return new_batcher(NULL, xs, count, batch_size, __func__);
}

tg_batcher *tg_batcher_shuffled(tg_generator *generator, tg_tensor *const *xs, int count, int64_t batch_size)
{
    struct generator *stream = generator_of(generator, __func__);
    return stream ? new_batcher(stream, xs, count, batch_size, __func__) : NULL;
}

void tg_batcher_free(tg_batcher *batcher)
{
    free_batcher(tgi_retire_object(batcher, BATCHER_OBJECT, __func__, "batcher"));
}

tg_status tg_batcher_drop_last(tg_batcher *batcher)
{
    struct batcher *self = batcher_of(batcher, __func__);
    if (!self) return tg_error();
    if (self->state.position > 0)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'batcher' has given batches; call this before the first",
                       __func__);
    if (self->state.rows < self->state.batch_size)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: the %lld rows of 'batcher' do not fill a batch of %lld",
                       __func__, (long long)self->state.rows, (long long)self->state.batch_size);
    self->drops_last = true;
    return TG_OK;
}

static int64_t length_of(const struct batcher *self)
{
    if (self->drops_last) return self->state.rows / self->state.batch_size;
    return divide_up(self->state.rows, self->state.batch_size);
}

int64_t tg_batcher_length(const tg_batcher *batcher)
{
    const struct batcher *self = batcher_of(batcher, __func__);
    return self ? length_of(self) : -1;
}

/* An epoch's order follows from the seed and its number, so resuming needs no history. */
static const int64_t *order_of(struct batcher *self, int64_t epoch)
{
    if (self->order_epoch != epoch) {
        struct generator stream = {word_at((struct generator){self->state.seed}, epoch)};
        tgi_permute(stream, self->order, self->state.rows);
        self->order_epoch = epoch;
    }
    return self->order;
}

tg_status tg_batcher_next(tg_batcher *batcher, tg_tensor **batch, int count)
{
    struct batcher *self = batcher_of(batcher, __func__);
    tgi_clear_results(batch, count);
    if (!self || !is_given(batch, __func__, "batch")) return tg_error();
    if (count != self->count)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: the count of 'batch' must be the batcher's, %d, but got %d",
                       __func__, self->count, count);
    tg_batcher_state *state = &self->state;
    int64_t length = length_of(self), first = state->position % length * state->batch_size;
    int64_t rows = min64(state->batch_size, state->rows - first);
    size_t tape_length = tgi_thread()->tape.length;
    if (self->order)
        gather_rows(self->xs, count, order_of(self, state->position / length) + first, rows, batch);
    else
        for (int i = 0; i < count && (i == 0 || batch[i - 1]); i++)
            batch[i] = tg_rows(self->xs[i], first, rows);
    if (keep_all_or_none(batch, count, tape_length)) return tg_error();
    state->position = state->position < INT64_MAX ? state->position + 1 : 0;
    return TG_OK;
}

tg_status tg_batcher_get_state(const tg_batcher *batcher, tg_batcher_state *state)
{
    const struct batcher *self = batcher_of(batcher, __func__);
    if (!self || !is_given(state, __func__, "state")) return tg_error();
    *state = self->state;
    return TG_OK;
}

tg_status tg_batcher_set_state(tg_batcher *batcher, const tg_batcher_state *state)
{
    struct batcher *self = batcher_of(batcher, __func__);
    if (!self) return tg_error();
    if (!state) return tgi_fail_missing(__func__, "state");
    tg_batcher_state next = *state;
    if (next.rows != self->state.rows || next.batch_size != self->state.batch_size)
        return tg_fail(TG_ERROR_ARGUMENT,
                       "%s: 'state' is for %lld rows in batches of %lld, but the batcher has %lld in batches "
                       "of %lld",
                       __func__, (long long)next.rows, (long long)next.batch_size, (long long)self->state.rows,
                       (long long)self->state.batch_size);
    if (next.position < 0)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: the position in 'state' must not be negative, but got %lld",
                       __func__, (long long)next.position);
    self->state = next;
    self->order_epoch = -1;
    return TG_OK;
}

/* Leaves the results in parts, those for training first, so that train or test may be xs itself. */
static tg_status split(struct generator *generator, tg_tensor *const *xs, int count, int64_t rows,
                       double test_fraction, tg_tensor **parts, const char *who)
{
    double nearest = round(test_fraction * (double)rows);
    if (!(nearest >= 1 && nearest < (double)rows))
        return tg_fail(TG_ERROR_ARGUMENT,
                       "%s: 'test_fraction' must leave some of the %lld rows on each side, but got %g", who,
                       (long long)rows, test_fraction);
    int64_t test_rows = (int64_t)nearest, *order = tgi_alloc((size_t)rows, sizeof *order, who);
    if (!order) return TG_ERROR_MEMORY;
    tgi_permute(*generator, order, rows);
    size_t tape_length = tgi_thread()->tape.length;
    tgi_clear_results(parts, 2 * count);
    if (gather_rows(xs, count, order + test_rows, rows - test_rows, parts))
        gather_rows(xs, count, order, test_rows, parts + count);
    tgi_free(order);
    if (keep_all_or_none(parts, 2 * count, tape_length)) return tg_error();
    skip_words(generator, rows);
    return TG_OK;
}

tg_status tg_train_test_split(tg_generator *generator, tg_tensor *const *xs, int count, double test_fraction,
                              tg_tensor **train, tg_tensor **test)
{
    struct generator *stream = generator_of(generator, __func__);
    bool has_pointers = stream && is_given(train, __func__, "train") && is_given(test, __func__, "test");
    int64_t rows = has_pointers ? count_rows(xs, count, __func__) : 0;
    tg_tensor **parts = rows ? tgi_alloc((size_t)count, 2 * sizeof(tg_tensor *), __func__) : NULL;
    if (!parts || split(stream, xs, count, rows, test_fraction, parts, __func__)) {
        tgi_free(parts);
        tgi_clear_results(train, count);
        return tgi_clear_results(test, count);
    }
    memcpy(train, parts, (size_t)count * sizeof(tg_tensor *));
    memcpy(test, parts + count, (size_t)count * sizeof(tg_tensor *));
    tgi_free(parts);
    return TG_OK;
}
