/* The counts of memory, its limit, the cache and a host's allocator. */
#include "runtime/memory/heap.h"
#include "tests/helpers/support.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

static tg_tensor *of_bytes(size_t bytes) { return tg_zeros(TG_UINT8, TG_DIMS((int64_t)bytes)); }

START_TEST(live_and_peak_bytes_are_exact)
{
    size_t start = tg_live_bytes();
    tg_reset_peak_bytes();
    tg_tensor *large = of_bytes(MIB + 1), *view = tg_rows(large, 5, 1);
    tg_dispose(of_bytes(7));
    tg_dispose(large);
    ck_assert_uint_eq(tg_live_bytes(), start + MIB + 1); /* the view holds it all */
    tg_dispose(view);
    of_bytes(3);
    ck_assert_uint_eq(tg_live_bytes(), start + 3);
    ck_assert_uint_eq(tg_peak_bytes(), start + MIB + 8);
    tg_reset_peak_bytes();
    ck_assert_uint_eq(tg_peak_bytes(), start + 3);
}
END_TEST

START_TEST(the_limit_stops_what_would_pass_it_and_nothing_else)
{
    tg_set_memory_limit(tg_live_bytes() + 100);
    tg_tensor *x = tg_ones(TG_FLOAT32, TG_DIMS(25));
    ASSERT_NULL_WITH(of_bytes(1), TG_ERROR_MEMORY, "1 more bytes would pass the limit");
    ASSERT_NULL_WITH(tg_variable(x), TG_ERROR_MEMORY, "tg_variable");
    ck_assert_ptr_nonnull(tg_activate_in_place(x, "relu", NULL, 0));
    ASSERT_NULL_WITH(tg_activate_in_place(tg_clone(x), "tanh", NULL, 0), TG_ERROR_MEMORY, "tanh");
    tg_set_memory_limit(SIZE_MAX);
    ASSERT_EXACTLY(tg_sum(x, TG_ALL_AXES), 25);
}
END_TEST

/* Returns the bytes that the host has lent so far. Sanitized builds have no cache unless asked. */
static size_t use_host(size_t cache_limit)
{
    of_bytes(1); /* so that handles and the scope have their room already */
    tg_set_cache_limit(cache_limit);
    ASSERT_OK(tg_set_allocator(&metering_allocator));
    return metered.bytes;
}

START_TEST(a_block_goes_back_to_the_allocator_that_gave_it)
{
    const char *usual = tg_allocator();
    tg_tensor *earlier = of_bytes(KIB);
    size_t start = use_host(0);
    ck_assert_str_eq(tg_allocator(), "custom");
    tg_tensor *x = of_bytes(KIB);
    tg_dispose(earlier);
    ck_assert_uint_ge(metered.bytes, start + KIB);
    ASSERT_OK(tg_set_allocator(NULL));
    ck_assert_str_eq(tg_allocator(), usual);
    tg_dispose(x);
    ck_assert_uint_eq(metered.bytes, start);
}
END_TEST

START_TEST(an_allocator_needs_both_functions)
{
    tg_allocator_definition allocator = {metering_allocator.allocate};
    ASSERT_FAILS_WITH(tg_set_allocator(&allocator), TG_ERROR_ARGUMENT, "needs both");
    allocator.release = metering_allocator.release;
    ASSERT_OK(tg_set_allocator(&allocator));
    ASSERT_OK(tg_set_allocator(NULL));
}
END_TEST

static tg_tensor *layer(tg_tensor *weights)
{
    return tg_mean(tg_dense(tg_ones(TG_FLOAT32, TG_DIMS(300, 40)), weights, TG_NO_TENSOR, "elu"), TG_ALL_AXES);
}

START_TEST(a_steady_step_is_served_from_the_cache)
{
    use_host(64 * MIB);
    tg_tensor *weights = tg_ones(TG_FLOAT32, TG_DIMS(40, 300));
    size_t warm = 0;
    for (int step = 0; step < 5; step++) {
        tg_dispose(tg_grad(layer, weights, TG_NO_TENSOR));
        if (step == 1) warm = metered.allocations;
    }
    ck_assert(warm > 0 && metered.allocations == warm);
    ASSERT_OK(tg_set_allocator(NULL));
}
END_TEST

static const struct {
    size_t limit, smallest, most_kept;
    const char *why;
} caches[] = {
    {4 * MIB, 300 * KIB, 4 * MIB, "large blocks"},
    {MIB, 50 * KIB, 2 * MIB, "small blocks, in the thread's cache and then in the process's"},
    {MIB, 2 * MIB, 0, "blocks larger than the limit"},
    {0, KIB, 0, "no cache"},
};

START_TEST(the_cache_keeps_to_its_limit_and_can_be_released)
{
    enum { BLOCKS = 60 };
    tg_tensor *tensors[BLOCKS];
    for (int i = 0; i < 2 * BLOCKS; i++) tg_scalar(0); /* grows the scope before the host counts */
    tg_scope_end();
    tg_scope_begin();
    size_t start = use_host(caches[_i].limit), smallest = caches[_i].smallest;
    for (size_t i = 0; i < BLOCKS; i++) tensors[i] = of_bytes(smallest + smallest * i / BLOCKS);
    for (int i = 0; i < BLOCKS; i++) tg_dispose(tensors[i]);

    size_t kept = metered.bytes - start;
    ck_assert_msg(kept <= caches[_i].most_kept && kept >= caches[_i].most_kept / 2, "%s: %zu bytes",
                  caches[_i].why, kept);
    tg_release_cache();
    ck_assert_uint_eq(metered.bytes, start);
    ASSERT_OK(tg_set_allocator(NULL));
}
END_TEST

/* As on a long tape, of one size and then of another. */
START_TEST(small_blocks_that_a_thread_has_no_room_for_are_cached_by_the_process)
{
    size_t start = use_host(64 * MIB), warm = 0;
    for (int step = 0; step < 6; step++) {
        tg_scope_begin();
        for (int i = 0; i < 1000; i++) of_bytes((step % 2 ? 16 : 24) * KIB >> i % 2);
        tg_scope_end();
        ck_assert_uint_le(tgi_heap()->cache.bytes, 8 * MIB);
        if (step == 1) warm = metered.allocations;
    }
    ck_assert_uint_eq(metered.allocations, warm);
    tg_release_cache();
    ck_assert_uint_le(metered.bytes, start + 64 * KIB); /* the scope has grown */
    ASSERT_OK(tg_set_allocator(NULL));
}
END_TEST

/* The sanitizers run without the cache, so they would not see a size class that is too small. */
START_TEST(a_cached_block_holds_its_tensor_with_at_most_a_quarter_to_spare)
{
    const size_t line = 64; /* a block's header, and its least step in size */
    of_bytes(1);            /* so that handles and the scope have their room already */
    size_t start = use_host(16 * MIB);
    for (size_t bytes = 1; bytes < 8 * MIB; bytes += 1 + bytes / 23) {
        tg_tensor *x = of_bytes(bytes);
        size_t capacity = metered.bytes - start - line;
        ck_assert_msg(capacity >= bytes && capacity < bytes + bytes / 4 + line, "%zu for %zu", capacity, bytes);
        tg_dispose(x);
        tg_release_cache();
    }
    ASSERT_OK(tg_set_allocator(NULL));
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, live_and_peak_bytes_are_exact);
    tcase_add_test(cases, the_limit_stops_what_would_pass_it_and_nothing_else);
    tcase_add_test(cases, a_block_goes_back_to_the_allocator_that_gave_it);
    tcase_add_test(cases, an_allocator_needs_both_functions);
    tcase_add_test(cases, a_steady_step_is_served_from_the_cache);
    ADD_FOR_ROWS(the_cache_keeps_to_its_limit_and_can_be_released, caches);
    tcase_add_test(cases, small_blocks_that_a_thread_has_no_room_for_are_cached_by_the_process);
    tcase_add_test(cases, a_cached_block_holds_its_tensor_with_at_most_a_quarter_to_spare);
}
