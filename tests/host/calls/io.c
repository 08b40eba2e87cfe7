#include "extras/files/dlpack/versioned.h"
#include "tests/host/calls/arguments.h"

DEFINE_FREE(tg_safetensors_close)
DEFINE_FREE(tg_optimizer_free)
DEFINE_FREE(tg_batcher_free)

static const char file[] = SCRATCH "/probed";

static const char *new_path(void)
{
    return is_spoiled("NULL") ? NULL : EITHER(file, SCRATCH "/no_such/file", "no_such");
}

/* The path of the file that the call saves. */
#define SAVED(call) ((void)PREPARED((call) == TG_OK ? TG_NO_TENSOR : NULL), new_path())

#define TEXTS(a, b) GIVEN(((const char *[]){GIVEN(a), EITHER(b, a, a)}))
#define NAMED_TENSORS TEXTS("weights", "bias"), PAIR(matrix(), quantized()), two()
#define METADATA TEXTS("author", "title"), GIVEN(((const char *[]){"a", GIVEN("b")})), two()
#define LIMITS (&(tg_file_limits){0})

static const char *npy_path(void) { return SAVED(tg_save(file, matrix())); }

/* "1,2\n", as gzip -n wrote it. */
static const char *gzipped_path(void)
{
    static const char bytes[] =
        "\x1F\x8B\x08\x00\x00\x00\x00\x00\x00\x03\x33\xD4\x31\xE2\x02\x00\x33\x42\x21\x55\x04\x00\x00\x00";
    FILE *stream = fopen(file, "w");
    ck_assert(stream && fwrite(bytes, sizeof bytes - 1, 1, stream) == 1 && fclose(stream) == 0);
    return new_path();
}

static const char *safetensors_path(void) { return SAVED(tg_save_named_with(file, NAMED_TENSORS, METADATA)); }

static const char *csv_path(void)
{
    FILE *table = fopen(file, "w");
    ck_assert(table && fputs("x,y,kind\n1,2,cat\n3,4,dog\n", table) >= 0 && fclose(table) == 0);
    return new_path();
}

static tg_safetensors *open_file(void)
{
    return NEW_OBJECT(tg_safetensors, tg_safetensors_close, tg_safetensors_open(safetensors_path()));
}

void call_files(void)
{
    CALL(tg_save, new_path(), EITHER(anything(), quantized(), "qint8"));
    CALL(tg_load, npy_path());
    CALL(tg_load, gzipped_path());
    CALL(tg_load_with, npy_path(), LIMITS);
    CALL(tg_save_named, new_path(), NAMED_TENSORS);
    CALL(tg_save_named_with, new_path(), NAMED_TENSORS, METADATA);
    CALL(tg_load_named, safetensors_path(), name("bias"));
    CALL_AND_FREE(tg_safetensors, tg_safetensors_close, tg_safetensors_open, safetensors_path());
    CALL_AND_FREE(tg_safetensors, tg_safetensors_close, tg_safetensors_open_with, safetensors_path(), LIMITS);
    tg_save_named(file, NULL, NULL, 0);
    FREES(tg_safetensors_close, tg_safetensors_open(file));
    CALL(tg_safetensors_count, open_file());
    CALL(tg_safetensors_name, open_file(), (int)amount(1));
    CALL(tg_safetensors_has, open_file(), GIVEN("bias"));
    CALL(tg_safetensors_dtype, open_file(), name("bias"));
    CALL(tg_safetensors_shape, open_file(), name("bias"));
    CALL(tg_safetensors_load, open_file(), name("bias"));
    CALL(tg_safetensors_metadata_count, open_file());
    CALL(tg_safetensors_metadata_key, open_file(), (int)amount(1));
    CALL(tg_safetensors_metadata, open_file(), GIVEN("title"));
    CALL(tg_load_csv, csv_path(), &(tg_csv_options){.label_column = EITHER("kind", "no_such", "no_such")},
         STRUCT(tg_table, .values = NULL));
}

#define ITEMS                                                                                      \
    GIVEN(((tg_checkpoint_item[]){                                                                 \
        tg_checkpoint_variable(EITHER("weights", NULL, "name"), handle(new_variable(TG_DIMS(2)))), \
        tg_checkpoint_generator("generator", generator())})),                                      \
        two()

static const char *checkpoint_path(void) { return SAVED(tg_save_checkpoint(file, ITEMS)); }

/* An optimizer's variable must be an item too. */
static const tg_checkpoint_item *training_items(void)
{
    static tg_checkpoint_item items[3];
    tg_tensor *w = new_variable(TG_DIMS(2));
    items[0] = tg_checkpoint_variable("w", w);
    items[1] = tg_checkpoint_optimizer("adam", NEW_OBJECT(tg_optimizer, tg_optimizer_free, tg_adam(&w, 1, 1)));
    items[2] =
        tg_checkpoint_batcher("rows", NEW_OBJECT(tg_batcher, tg_batcher_free, tg_batcher_in_order(&w, 1, 1)));
    return items;
}

static tg_batcher *new_batcher(void)
{
    tg_tensor *x = new_variable(TG_DIMS(3));
    return NEW_OBJECT(tg_batcher, tg_batcher_free, tg_batcher_in_order(&x, 1, 2));
}

static void delete_managed(DLManagedTensor *managed)
{
    if (managed) managed->deleter(managed);
}
DEFINE_FREE(delete_managed)

static DLManagedTensor *foreign_tensor(void)
{
    static float values[2];
    static int64_t length;
    static DLManagedTensor managed;
    length = amount(2);
    managed.dl_tensor = (DLTensor){GIVEN(values),
                                   {EITHER(kDLCPU, kDLCUDA, "CPU"), 0},
                                   (int)amount(1),
                                   {kDLFloat, EITHER(32, 24, "24"), 1},
                                   GIVEN(&length)};
    return GIVEN(&managed);
}

typedef struct DLManagedTensorVersioned versioned_tensor;

static void delete_versioned(versioned_tensor *managed)
{
    if (managed) managed->deleter(managed);
}
DEFINE_FREE(delete_versioned)

static versioned_tensor *foreign_versioned(void)
{
    static versioned_tensor versioned;
    const DLManagedTensor *managed = foreign_tensor();
    if (!managed) return NULL;
    versioned = (versioned_tensor){{EITHER(1, 2, "version"), 0}, .dl_tensor = managed->dl_tensor};
    return &versioned;
}

void call_exchange(void)
{
    CALL_AND_FREE(versioned_tensor, delete_versioned, tg_to_dlpack_versioned, matrix(), false);
    CALL(tg_from_dlpack_versioned, foreign_versioned(), true);
    CALL_AND_FREE(DLManagedTensor, delete_managed, tg_to_dlpack, matrix());
    CALL_AND_FREE(DLManagedTensor, delete_managed, tg_to_dlpack_shared, matrix());
    CALL(tg_from_dlpack, foreign_tensor());
    CALL(tg_from_dlpack_shared, foreign_tensor());

    CALL(tg_batcher_drop_last, new_batcher());
    SUCCEEDS(tg_checkpoint_variable, (NULL, NULL));
    SUCCEEDS(tg_checkpoint_optimizer, (NULL, NULL));
    SUCCEEDS(tg_checkpoint_generator, (NULL, NULL));
    SUCCEEDS(tg_checkpoint_batcher, (NULL, NULL));
    SUCCEEDS(tg_checkpoint_number, (NULL, NULL));
    SUCCEEDS(tg_checkpoint_integer, (NULL, NULL));
    CALL(tg_save_checkpoint, new_path(), ITEMS);
    CALL(tg_save_checkpoint, file, training_items(), 3);
    /* The file is the one that the last valid attempt saved. */
    CALL(tg_load_checkpoint, file, training_items(), 3);
    CALL(tg_load_checkpoint, checkpoint_path(), ITEMS);
    CALL(tg_load_checkpoint_with, checkpoint_path(), ITEMS, true, LIMITS);
}
