/* Files that torch.save wrote, and pickles that no one should. */
#include <pthread.h>
#include <unistd.h>

#include "extras/files/streams/archive.h"
#include "tests/extras/files/scratch.h"

/* Each of views of m = [[0, 1, 4], [3, 2, 5]]. */
static const char *const files[] = {SEEDS "torch/views.pt", SEEDS "torch/views_unzipped.pth",
                                    SEEDS "torch/views_protocol_4.pth"};

START_TEST(views_and_nested_names_come_out_right)
{
    tg_safetensors *file = tg_safetensors_open(files[_i]);
    ASSERT_EXACTLY(tg_safetensors_load(file, "model.w"), 0, 1, 4, 3, 2, 5);
    ASSERT_EXACTLY(tg_safetensors_load(file, "model.tied"), 0, 1, 4, 3, 2, 5);
    tg_tensor *transposed = tg_safetensors_load(file, "model.t");
    ASSERT_SHAPE(transposed, TG_FLOAT32, TG_DIMS(3, 2));
    ASSERT_EXACTLY(transposed, 0, 3, 1, 2, 4, 5);
    ASSERT_EXACTLY(tg_safetensors_load(file, "column"), 1, 2);
    ASSERT_EXACTLY(tg_safetensors_load(file, "row"), 3, 2, 5);
    ASSERT_EXACTLY(tg_safetensors_load(file, "wide"), 1, 1, 1);
    ASSERT_SHAPE(tg_safetensors_load(file, "empty"), TG_FLOAT32, TG_DIMS(0, 3));
    ASSERT_EXACTLY(tg_safetensors_load(file, "state.7.0"), -3);
    ASSERT_EXACTLY(tg_safetensors_load(file, "state.7.1.0"), 1.5);
    ck_assert_int_eq(tg_safetensors_dtype(file, "state.7.1.0"), TG_BFLOAT16);
    ASSERT_NULL_WITH(tg_safetensors_load(file, "args"), TG_ERROR_FORMAT, "is argparse.Namespace");

    const char *notes[][2] = {
        {"epoch", "-5"}, {"steps", "1099511627776"}, {"loss", "0.25"}, {"done", "True"}, {"name", "caf\u00E9"}};
    ck_assert_int_eq(tg_safetensors_metadata_count(file), COUNT(notes));
    for (int i = 0; i < COUNT(notes); i++)
        ck_assert_str_eq(tg_safetensors_metadata(file, notes[i][0]), notes[i][1]);
    tg_safetensors_close(file);
}
END_TEST

START_TEST(what_cannot_be_held_is_named)
{
    ASSERT_EXACTLY(tg_load_named(files[0], "u16"), 65535);
    ASSERT_NULL_WITH(tg_load_named(files[0], "f8"), TG_ERROR_FORMAT, "torch.float8_e4m3fn");
    ASSERT_NULL_WITH(tg_load_named(files[0], "conj"), TG_ERROR_FORMAT, "conjugate");
    ASSERT_NULL_WITH(tg_load_named(SEEDS "torch/module.pt", "x"), TG_ERROR_FORMAT, "ReLU, which only Python");
}
END_TEST

/* record_pt.py made these. */
static const char *const odd_files[] = {SEEDS "torch/odd_protocol_1.pth", SEEDS "torch/odd_protocol_5.pt",
                                        SEEDS "torch/odd_unzipped.pth", SEEDS "torch/odd_without_sums.pt"};

START_TEST(every_plain_tensor_loads_and_the_rest_is_listed)
{
    const char *plain[] = {"by.-7",   "by.200", "by.(2, 'b')", "by.(3,)", "by.#4",
                           "by.None", "buffer", "layers.0",    "pair.0"};
    const char *rest[][2] = {{"quantized", "qtensor"}, {"wide_codes", "qtensor"}, {"array", "numpy"}};
    const char *notes[][2] = {{"counts.a", "4"},
                              {"merges.('.', '..')", "0"},
                              {"merges.('..', '.')", "1"},
                              {"best", "0.75"},
                              {"rate", "0.1"},
                              {"done", "True"},
                              {"steps", "1099511627776"}};
    tg_safetensors *file = tg_safetensors_open(odd_files[_i]);
    ck_assert_msg(file, "%s", tg_error_message());
    ck_assert_int_eq(tg_safetensors_count(file), COUNT(plain) + COUNT(rest));
    for (int i = 0; i < COUNT(plain); i++) ASSERT_EXACTLY(tg_safetensors_load(file, plain[i]), i + 1);
    for (int i = 0; i < COUNT(rest); i++)
        ASSERT_NULL_WITH(tg_safetensors_load(file, rest[i][0]), TG_ERROR_FORMAT, rest[i][1]);
    for (int i = 0; i < COUNT(notes); i++)
        ck_assert_pstr_eq(tg_safetensors_metadata(file, notes[i][0]), notes[i][1]);
    tg_safetensors_close(file);
}
END_TEST

static void *load_often(void *file)
{
    tg_scope_begin();
    for (int i = 0; i < 100; i++) {
        ASSERT_EXACTLY(tg_safetensors_load(file, "far"), 1098, 1099);
        ASSERT_EXACTLY(tg_safetensors_load(file, "column"), 1, 2);
    }
    tg_scope_end();
    return NULL;
}

START_TEST(threads_share_an_archive)
{
    tg_safetensors *file = tg_safetensors_open(files[0]);
    ck_assert_ptr_nonnull(file);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, load_often, file), 0);
    load_often(file);
    pthread_join(thread, NULL);
    tg_safetensors_close(file);
}
END_TEST

START_TEST(a_file_that_is_cut_short_is_refused)
{
    struct bytes whole = content_of(files[1]);
    for (size_t size = 0; size < whole.size; size += 3)
        ASSERT_NULL_WITH(tg_safetensors_open(file_of((struct bytes){whole.at, size})), TG_ERROR_FORMAT,
                         "input");
}
END_TEST

/* With the storages "0", of the bytes 1 to 3, and "6", of 1 to 6. */
static const char *file_with(struct bytes pickle)
{
    const char *path = scratch_path("input");
    struct new_member members[] = {{"a/data.pkl", {{pickle.at, pickle.size}}},
                                   {"a/data/0", {{"\1\2\3", 3}}},
                                   {"a/data/6", {{"\1\2\3\4\5\6", 6}}}};
    ASSERT_OK(tgi_write_archive(path, members, COUNT(members), "test"));
    return path;
}

#define TENSOR(key, offset, length, stride)                                                          \
    "ctorch._utils\n_rebuild_tensor_v2\n((U\7storagectorch\nByteStorage\nU\1" key "tQ" offset length \
    "\x85" stride "\x85tR"
#define TEN_OF_LAST "q\0(h\0h\0h\0h\0h\0h\0h\0h\0h\0h\0t\x86"

START_TEST(reads_an_ordered_dict_of_python_2)
{
    struct bytes pickle =
        BYTES("\x80\2ccollections\nOrderedDict\n]](U\1x" TENSOR("0", "K\0", "K\2", "K\2") "ea\x85R.");
    ASSERT_EXACTLY(tg_load_named(file_with(pickle), "x"), 1, 3);
}
END_TEST

#define COLUMN(index) TENSOR("6", "K" index, "K\2", "K\3")

/* Emptying the file shows which loads go back to it. */
START_TEST(the_columns_of_a_storage_share_one_reading)
{
    const char *path = file_with((struct bytes)BYTES("(" COLUMN("\0") COLUMN("\1") COLUMN("\2") "t."));
    tg_safetensors *file = tg_safetensors_open(path);
    ASSERT_EXACTLY(tg_safetensors_load(file, "1"), 2, 5);
    ck_assert_int_eq(truncate(path, 0), 0);
    ASSERT_EXACTLY(tg_safetensors_load(file, "2"), 3, 6);
    ASSERT_EXACTLY(tg_safetensors_load(file, "0"), 1, 4);
    ASSERT_NULL_WITH(tg_safetensors_load(file, "0"), TG_ERROR_FORMAT, "cut short");
    tg_safetensors_close(file);
}
END_TEST

START_TEST(a_large_numpy_array_does_not_count_as_a_header)
{
    enum { ELEMENTS = 0x1100000 };
    static const char start[] = "(" TENSOR("0", "K\0", "K\1", "K\1") "B\0\0\x10\1";
    static char pickle[sizeof start - 1 + ELEMENTS + sizeof "t."];
    memcpy(pickle, start, sizeof start);
    memcpy(pickle + sizeof pickle - sizeof "t.", "t.", sizeof "t.");
    const char *path = file_with((struct bytes){pickle, sizeof pickle - 1});
    ASSERT_EXACTLY(tg_load_named(path, "0"), 1);
    ASSERT_NULL_WITH(tg_safetensors_open_with(path, &(tg_file_limits){.max_header_bytes = ELEMENTS}),
                     TG_ERROR_FORMAT, "max_header_bytes");
}
END_TEST

static const struct {
    struct bytes pickle;
    const char *cause;
} hostile[] = {
    {BYTES("cos\nsystem\nU\4true\x85R."), "a whole os.system"},
    {BYTES("]q\0h\0a."), "max_nesting"},
    {BYTES("]" TEN_OF_LAST TEN_OF_LAST TEN_OF_LAST TEN_OF_LAST TEN_OF_LAST TEN_OF_LAST TEN_OF_LAST "."),
     "more names"},
    {BYTES("Nr\xFF\xFF\xFF\x7F."), "damaged at its byte 6"},
    {BYTES("h\0."), "damaged"},
    {BYTES("Nt."), "damaged"},
    {BYTES("X\xFF\xFF\xFF\xFF."), "damaged"},
    {BYTES("F1\n."), "damaged"},
    {BYTES("}(U\1xK\1U\1xK\2u."), "duplicate"},
    {BYTES(TENSOR("1", "K\0", "K\1", "K\1") "."), "has no storage"},
    {BYTES(TENSOR("0", "K\1", "K\3", "K\1") "."), "does not fit"},
    {BYTES(TENSOR("0", "K\0", "K\2", "K\3") "."), "does not fit"},
    {BYTES(TENSOR("0", "K\2", "K\2", "J\xFF\xFF\xFF\xFF") "."), "does not fit"},
    {BYTES(TENSOR("0", "K\0", "J\xFF\xFF\xFF\x7F", "K\0") "."), "does not fit"},
};

START_TEST(refuses_hostile_pickles)
{
    ASSERT_NULL_WITH(tg_safetensors_open(file_with(hostile[_i].pickle)), TG_ERROR_FORMAT, hostile[_i].cause);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(views_and_nested_names_come_out_right, files);
    tcase_add_test(cases, what_cannot_be_held_is_named);
    ADD_FOR_ROWS(every_plain_tensor_loads_and_the_rest_is_listed, odd_files);
    tcase_add_test(cases, the_columns_of_a_storage_share_one_reading);
    tcase_add_test(cases, a_large_numpy_array_does_not_count_as_a_header);
    tcase_add_test(cases, threads_share_an_archive);
    tcase_add_test(cases, a_file_that_is_cut_short_is_refused);
    tcase_add_test(cases, reads_an_ordered_dict_of_python_2);
    ADD_FOR_ROWS(refuses_hostile_pickles, hostile);
}
