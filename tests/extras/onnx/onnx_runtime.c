/* Asks tools/onnx/agreement.py, which gives the test a socket as its standard input. A request is a line. An
 * answer starts with a line that is empty, or says what failed. A tensor is a header and its elements. */
#include <sys/socket.h>
#include <unistd.h>

#include "extras/onnx/file/tensors.h"
#include "tests/extras/onnx/runtime.h"
#include "tests/helpers/support.h"

struct header {
    int64_t type, rank, lengths[TG_MAX_RANK];
};

static void put(const void *bytes, size_t size)
{
    ck_assert_msg(send(STDIN_FILENO, bytes, size, 0) == (ssize_t)size, "this is for ./dev interop to run");
}

static void put_tensor(tg_tensor *x)
{
    tg_dims shape = tg_shape(x);
    struct header header = {tgi_onnx_type_of_dtype(tg_dtype_of(x)), shape.count};
    memcpy(header.lengths, shape.at, (size_t)shape.count * sizeof(int64_t));
    put(&header, sizeof header);
    put(tg_data(x), bytes_in(x));
}

static tg_tensor *take_tensor(void)
{
    struct header header;
    ck_assert_uint_eq(fread(&header, sizeof header, 1, stdin), 1);
    tg_dims shape = {(int)header.rank};
    memcpy(shape.at, header.lengths, sizeof header.lengths);
    tg_tensor *x = tg_zeros(tgi_onnx_dtype_of_type(header.type), shape);
    ck_assert_uint_eq(fread(tg_mutable_data(x), 1, bytes_in(x), stdin), bytes_in(x));
    return x;
}

static tg_status take_status(void)
{
    char line[512];
    ck_assert_ptr_nonnull(fgets(line, sizeof line, stdin));
    return *line == '\n' ? TG_OK : tg_fail(TG_ERROR_ARGUMENT, "%.*s", (int)strcspn(line, "\n"), line);
}

tg_status open_saved(const char *path)
{
    ck_assert_int_gt(dprintf(STDIN_FILENO, "open %s\n", path), 0);
    return take_status();
}

tg_status run_saved(tg_tensor *const *inputs, int input_count, tg_tensor **outputs, int output_count)
{
    ck_assert_int_gt(dprintf(STDIN_FILENO, "run %d %d\n", input_count, output_count), 0);
    for (int i = 0; i < input_count; i++) put_tensor(inputs[i]);
    if (take_status()) return tg_error();
    for (int i = 0; i < output_count; i++) outputs[i] = take_tensor();
    return TG_OK;
}

void close_saved(void) {}
