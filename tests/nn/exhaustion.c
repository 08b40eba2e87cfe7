/* Out of memory at each allocation in turn: the error says so, and the model is as it was. */
#include "tests/helpers/allocator.h"
#include "tests/nn/models.h"

static tg_model *model, *cache;
static tg_tensor *x, *ids;

static bool part(void) { return tg_model_part(model, "new"); }
static bool tie(void) { return tg_model_tie(model, "tied", "out.weight") == TG_OK; }
static bool dense(void) { return tg_nn_dense(model, "new", x, 2, "relu"); }
static bool conv(void) { return tg_nn_conv(model, "new", x, 2, 2, 1, 1); }
static bool new_batch_norm(void) { return tg_nn_batch_norm(model, "new", x); }
static bool old_batch_norm(void) { return tg_nn_batch_norm(model, "norm", x); }
static bool cross_attention(void) { return tg_nn_cross_attention(model, "new", x, x, 3); }

static bool embedding(void)
{
    return tg_nn_embedding_with(model, "new", ids, 2, 2,
                                TG_OPTIONS(tg_nn_embedding_options, .has_padding_id = true));
}

static bool cached_attention(void)
{
    return tg_nn_self_attention_with(
        model, "new", x, 3, true, TG_NO_TENSOR,
        TG_OPTIONS(tg_nn_attention_options, .cache = cache, .cache_steps = 4, .positions = ids));
}

static bool lstm(void)
{
    tg_tensor *h = NULL, *c = NULL;
    return tg_nn_lstm_with(model, "new", x, 2, TG_NO_TENSOR, TG_NO_TENSOR, ids, &h, &c,
                           TG_OPTIONS(tg_nn_recurrent_options, .layers = 2, .bidirectional = true));
}

static bool (*const calls[])(void) = {part,           tie,       dense,           conv, new_batch_norm,
                                      old_batch_norm, embedding, cross_attention, lstm, cached_attention};

START_TEST(a_call_without_memory_changes_nothing)
{
    use_counting_allocator();
    x = drawn(TG_DIMS(2, 2, 3));
    ids = LIST_OF(TG_INT32, 1, 0);
    long allocations = 0;
    for (bool has_succeeded = false; !has_succeeded; allocations++) {
        tg_scope_begin();
        model = new_network(1);
        cache = tg_model_new(0);
        tg_tensor *before = elements_in(model);
        size_t tensors = tg_live_tensors();
        refuse_allocation_after(allocations);
        has_succeeded = calls[_i]();
        ck_assert(stop_refusing() != has_succeeded);
        if (!has_succeeded) {
            ASSERT_ERROR(TG_ERROR_MEMORY, "");
            ck_assert_uint_eq(tg_live_tensors(), tensors);
            ASSERT_COPY(elements_in(model), before);
            ck_assert_msg(calls[_i](), "%s", tg_error_message());
        }
        tg_model_free(model);
        tg_model_free(cache);
        tg_scope_end();
    }
    ck_assert_int_gt(allocations, 1);
}
END_TEST

void add_tests(TCase *cases) { ADD_FOR_ROWS(a_call_without_memory_changes_nothing, calls); }
