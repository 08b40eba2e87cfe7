/* Each allocation of each reader and writer fails in turn. */
#include <dlpack/dlpack.h>
#include <errno.h>
#include <stdlib.h>

#include "tests/extras/files/scratch.h"

static int countdown = -1, live_blocks;

static void *allocate(size_t size, size_t alignment, void *context)
{
    (void)context;
    void *block = NULL;
    if (countdown-- != 0 && posix_memalign(&block, alignment, size)) block = NULL;
    errno = ENOMEM; /* which malloc may leave after a success too */
    live_blocks += block != NULL;
    return block;
}

static void release(void *block, size_t size, void *context)
{
    (void)size;
    (void)context;
    live_blocks -= block != NULL;
    free(block);
}

/* Each gives [1, 2], or NULL. */

static tg_tensor *through_npy(void)
{
    const char *path = scratch_path("saved"), *texts[] = {"a", "b"};
    if (tg_save(path, tg_from_data(TG_STRING, TG_DIMS(2), texts)) || !tg_load(path)) return NULL;
    return tg_load(
        npy_file(1, "{'descr':'|u1','fortran_order':True,'shape':(2,)}", (struct bytes)BYTES("\1\2")));
}

static tg_tensor *through_gzip(void)
{
    static char content[1 << 16];
    snprintf(content, sizeof content, "%*s", (int)sizeof content - 1, "1,2");
    return tg_load(gzipped_file_of((struct bytes){content, sizeof content - 1}));
}

static tg_tensor *through_csv(void)
{
    tg_table table = {0};
    tg_csv_options options = {.label_column = "c", .encoding = "UTF-8"};
    tg_load_csv(text_file("a,b,c\n1,2,x\n"), &options, &table);
    return table.values;
}

static tg_tensor *through_safetensors(void)
{
    const char *path = scratch_path("saved"), *name = "model.layers.0.attention.weight_that_has_a_long_name";
    tg_tensor *x = tg_quantize(TG_VECTOR(1, 2), TG_QINT8, 0.5, 1);
    return tg_save_named_with(path, &name, &x, 1, &name, &name, 1) ? NULL : tg_load_named(path, name);
}

static tg_tensor *through_npz(void)
{
    const char *path = scratch_path("saved.npz"), *names[] = {"x", "words"};
    tg_tensor *xs[] = {TG_VECTOR(1, 2), NULL};
    xs[1] = xs[0] ? tg_from_data(TG_STRING, TG_DIMS(2), names) : NULL;
    return tg_save_named(path, names, xs, 2) ? NULL : tg_load_named(path, "x");
}

static tg_tensor *through_torch(void) { return tg_load_named(SEEDS "torch/views.pt", "column"); }
static tg_tensor *through_old_torch(void) { return tg_load_named(SEEDS "torch/views_unzipped.pth", "column"); }

static tg_tensor *through_dlpack(void)
{
    DLManagedTensor *managed = tg_to_dlpack(TG_VECTOR(1, 2));
    tg_tensor *x = tg_from_dlpack_shared(managed);
    if (managed && !x) managed->deleter(managed);
    return x;
}

static tg_tensor *(*const journeys[])(void) = {through_npy,         through_gzip,  through_csv,
                                               through_safetensors, through_npz,   through_torch,
                                               through_old_torch,   through_dlpack};

START_TEST(each_failure_is_reported_and_leaks_nothing)
{
    ASSERT_EXACTLY(journeys[_i](), 1, 2); /* makes what the thread keeps */
    tg_set_cache_limit(0);
    ASSERT_OK(tg_set_allocator(&(tg_allocator_definition){allocate, release}));
    int failures = 0, files = count_scratch_files();
    for (bool has_failed = true; has_failed; failures += has_failed) {
        tg_scope_begin();
        countdown = failures;
        tg_tensor *x = journeys[_i]();
        has_failed = countdown < 0;
        countdown = -1;
        if (has_failed)
            ASSERT_NULL_WITH(x, TG_ERROR_MEMORY, "out of memory");
        else
            ASSERT_EXACTLY(x, 1, 2);
        tg_scope_end();
        ck_assert_int_eq(live_blocks, 0);
        ck_assert_int_eq(count_scratch_files(), files);
    }
    ck_assert_int_ge(failures, 4);
    ASSERT_OK(tg_set_allocator(NULL));
}
END_TEST

void add_tests(TCase *cases) { ADD_FOR_ROWS(each_failure_is_reported_and_leaks_nothing, journeys); }
