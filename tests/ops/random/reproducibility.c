/* A seed's bits are a promise. The digests come from a separate implementation in Python. */
#include "ops/random/distributions.h"
#include "tests/ops/random/seeded.h"

enum { SIZE = 50001 }; /* odd, and enough for several threads */

START_TEST(words_are_splitmix64s)
{
    struct generator stream = {1234567};
    const uint64_t published[] = {6457827717110365317U, 3203168211198807973U, 9817491932198370423U,
                                  4593380528125082431U, 16408922859458223821U};
    for (int i = 0; i < COUNT(published); i++) ck_assert_uint_eq(word_at(stream, i), published[i]);
    for (int i = 0; i < COUNT(published); i++) ck_assert_uint_eq(next_word(&stream), published[i]);
}
END_TEST

static tg_tensor *uniform(tg_generator *g, tg_dtype dtype)
{
    return tg_random_uniform(g, dtype, TG_DIMS(SIZE), -1, 3);
}
static tg_tensor *normal(tg_generator *g, tg_dtype dtype)
{
    return tg_random_normal(g, dtype, TG_DIMS(SIZE), 1, 2);
}
static tg_tensor *truncated(tg_generator *g, tg_dtype dtype)
{
    return tg_random_truncated_normal(g, dtype, TG_DIMS(SIZE), 1, 2);
}
static tg_tensor *integers(tg_generator *g, tg_dtype dtype)
{
    return tg_random_integers(g, dtype, TG_DIMS(SIZE), -5, 1000);
}
static tg_tensor *permutation(tg_generator *g, tg_dtype dtype)
{
    return tg_cast(tg_random_permutation(g, TG_INT32, SIZE), dtype);
}
static tg_tensor *dropout(tg_generator *g, tg_dtype dtype)
{
    return tg_dropout(g, tg_ones(dtype, TG_DIMS(SIZE)), 0.25);
}
static tg_tensor *categorical(tg_generator *g, tg_dtype dtype)
{
    return tg_random_categorical(g, LIST_OF(dtype, 0, 2, -1, 1), SIZE);
}

static const struct stream {
    tg_tensor *(*draw)(tg_generator *generator, tg_dtype dtype);
    tg_dtype dtype;
    uint64_t digest;
    int64_t words;
} streams[] = {
    {uniform, TG_FLOAT64, 0xc83f9201f2162fcd, SIZE},
    {normal, TG_FLOAT64, 0xaeb51c00c121d1b8, SIZE},
    {normal, TG_FLOAT32, 0x38c6ed343a4a28ab, SIZE},
    {normal, TG_FLOAT16, 0x4a4624c091913026, SIZE},
    {truncated, TG_FLOAT64, 0x22ec57fccfec9a2f, SIZE},
    {integers, TG_INT32, 0x563f7b9c621ab7db, SIZE},
    {permutation, TG_INT64, 0x9260d189d048c5f8, SIZE},
    {dropout, TG_FLOAT32, 0xe5fa79eef1337cb5, SIZE / 2 + 1},
    {categorical, TG_BFLOAT16, 0x4dffe8546ce788e5, SIZE},
};

/* FNV-1a. */
static uint64_t digest_of(tg_tensor *x)
{
    ck_assert_ptr_nonnull(x);
    const uint8_t *bytes = tg_data(x);
    uint64_t digest = 0xcbf29ce484222325;
    for (size_t i = 0; i < SIZE * tg_dtype_size(tg_dtype_of(x)); i++)
        digest = (digest ^ bytes[i]) * 0x100000001b3;
    return digest;
}

START_TEST(every_target_and_thread_count_gives_the_same_bits)
{
    const struct stream *stream = &streams[_i];
    for (int target = 0; tg_target_name(target); target++) {
        for (int threads = 1; threads <= 3; threads++) {
            ASSERT_OK(tg_set_target(tg_target_name(target)));
            ASSERT_OK(tg_set_threads(threads));
            tg_generator *generator = SEEDED(7);
            ck_assert_uint_eq(digest_of(stream->draw(generator, stream->dtype)), stream->digest);
            ck_assert_uint_eq(state_of(generator), 7 + (uint64_t)stream->words * STREAM_STEP);
        }
    }
}
END_TEST

START_TEST(a_restored_state_goes_on_with_the_same_bits)
{
    tg_generator *generator = tg_generator_new(3);
    uint64_t state = 0;
    tg_tensor *before = normal(generator, TG_FLOAT32);
    ASSERT_OK(tg_generator_get_state(generator, &state));
    tg_tensor *after = normal(generator, TG_FLOAT32);
    ck_assert_uint_ne(digest_of(before), digest_of(after));
    ASSERT_OK(tg_generator_set_state(generator, state));
    ASSERT_COPY(normal(generator, TG_FLOAT32), after);
    ASSERT_COPY(normal(SEEDED(state), TG_FLOAT32), after);

    ASSERT_FAILS_WITH(tg_generator_get_state(generator, NULL), TG_ERROR_ARGUMENT, "'state'");
    ASSERT_FAILS_WITH(tg_generator_get_state(NULL, &state), TG_ERROR_ARGUMENT, "'generator'");
    ASSERT_FAILS_WITH(tg_generator_set_state(NULL, 0), TG_ERROR_ARGUMENT, "'generator'");
    tg_generator_free(generator);
    tg_generator_free(NULL);
}
END_TEST

START_TEST(the_exponential_keeps_its_bound)
{
    for (int i = 0; i < 20000; i++) {
        double x = -draw_between(0, i % 2 ? 2 : 700);
        ck_assert(fabsl(reproducible_exp(x) - expl(x)) <= 2e-16L * (1 - x) * expl(x));
    }
    ck_assert_double_eq(reproducible_exp(0), 1);
    ck_assert_double_eq(reproducible_exp(-INFINITY), 0);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, words_are_splitmix64s);
    ADD_FOR_ROWS(every_target_and_thread_count_gives_the_same_bits, streams);
    tcase_add_test(cases, a_restored_state_goes_on_with_the_same_bits);
    tcase_add_test(cases, the_exponential_keeps_its_bound);
}
