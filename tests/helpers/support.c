#include "tests/helpers/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/os/allocators.h"

static _Thread_local char complaint[2048];

#define COMPLAIN(...) (snprintf(complaint, sizeof complaint, __VA_ARGS__), complaint)

static bool is_close(double got, double expected, double relative, double absolute)
{
    if (!isfinite(expected)) return isnan(expected) ? isnan(got) : got == expected;
    return fabs(got - expected) <= absolute + relative * fabs(expected);
}

static int parts_in(tg_dtype dtype) { return dtype == TG_COMPLEX64 || dtype == TG_COMPLEX128 ? 2 : 1; }

static tg_dtype widest_like(tg_dtype dtype) { return parts_in(dtype) == 2 ? TG_COMPLEX128 : TG_FLOAT64; }

const char *wrong_values(tg_tensor *x, const double *expected, int64_t count, double relative, double absolute)
{
    tg_dtype dtype = tg_dtype_of(x);
    double *got = calloc((size_t)count + 1, sizeof *got);
    const char *wrong = NULL;
    if (tg_read(x, widest_like(dtype), got, count / parts_in(dtype)))
        wrong = COMPLAIN("%s", tg_error_message());
    for (int64_t i = 0; i < count && !wrong; i++)
        if (!is_close(got[i], expected[i], relative, absolute))
            wrong = COMPLAIN("element %lld is %.17g, not %.17g", (long long)i, got[i], expected[i]);
    free(got);
    return wrong;
}

const char *wrong_shape(tg_tensor *x, tg_dtype dtype, tg_dims shape)
{
    tg_dims got = tg_shape(x);
    if (got.count < 0) return COMPLAIN("%s", tg_error_message());
    if (tg_dtype_of(x) != dtype)
        return COMPLAIN("the dtype is %s, not %s", tg_dtype_name(tg_dtype_of(x)), tg_dtype_name(dtype));
    if (got.count != shape.count) return COMPLAIN("the rank is %d, not %d", got.count, shape.count);
    for (int i = 0; i < got.count; i++)
        if (got.at[i] != shape.at[i])
            return COMPLAIN("axis %d has length %lld, not %lld", i, (long long)got.at[i],
                            (long long)shape.at[i]);
    return NULL;
}

const char *wrong_error(tg_status status, const char *text)
{
    if (tg_error() != status || !strstr(tg_error_message(), text))
        return COMPLAIN("expected error %d with \"%s\", but got %d: \"%s\"", status, text, tg_error(),
                        tg_error_message());
    tg_error_clear();
    return NULL;
}

const char *wrong_tensor(tg_tensor *x, tg_tensor *expected, double relative, double absolute)
{
    if (!x || !expected) return COMPLAIN("%s", tg_error_message());
    const char *wrong = wrong_shape(x, tg_dtype_of(x), tg_shape(expected));
    int64_t count = tg_size(expected) * parts_in(tg_dtype_of(expected));
    return wrong ? wrong : wrong_values(x, elements_of(expected), count, relative, absolute);
}

const char *wrong_copy(tg_tensor *x, tg_tensor *expected)
{
    const char *wrong = wrong_shape(x, tg_dtype_of(expected), tg_shape(expected));
    return wrong ? wrong : wrong_tensor(x, expected, 0, 0);
}

int count_named(const tg_attr *attrs, int capacity)
{
    int count = 0;
    while (count < capacity && attrs[count].name) count++;
    return count;
}

const tg_dtype every_float_dtype[4] = {TG_FLOAT32, TG_FLOAT64, TG_FLOAT16, TG_BFLOAT16};

double tolerance_in(tg_dtype dtype)
{
    switch (dtype) {
    case TG_FLOAT16: return 0x1p-10;
    case TG_BFLOAT16: return 0x1p-7;
    case TG_FLOAT32:
    case TG_COMPLEX64: return 2e-6;
    default: return 1e-12;
    }
}

tg_tensor *tensor_from(tg_dtype dtype, tg_dims shape, const double *values)
{
    tg_scope_begin();
    return tg_scope_return(tg_cast(tg_from_data(widest_like(dtype), shape, values), dtype));
}

tg_tensor *list_from(tg_dtype dtype, const double *values, int64_t count)
{
    return tensor_from(dtype, TG_DIMS(count / parts_in(dtype)), values);
}

double *zeroed_doubles(int64_t count)
{
    double *doubles = tg_mutable_data(tg_zeros(TG_FLOAT64, TG_DIMS(count)));
    ck_assert_msg(doubles, "%s", tg_error_message());
    return doubles;
}

const double *elements_of(tg_tensor *x)
{
    ck_assert_msg(x, "%s", tg_error_message());
    double *elements = zeroed_doubles(tg_size(x) * parts_in(tg_dtype_of(x)));
    ASSERT_OK(tg_read(x, widest_like(tg_dtype_of(x)), elements, tg_size(x)));
    return elements;
}

tg_tensor *gradient_by(tg_tensor *y, tg_tensor *x)
{
    tg_tensor *gradient = NULL;
    tg_gradients(y, TG_NO_TENSOR, &x, 1, &gradient);
    return gradient;
}

tg_tensor *backward_by(tg_tensor *y, tg_tensor *x)
{
    tg_tensor *gradient = NULL;
    tg_backward(y, TG_NO_TENSOR, &x, 1, &gradient);
    return gradient;
}

struct metered metered;

static void *allocate_metered(size_t size, size_t alignment, void *context)
{
    void *block = tgi_system_allocator.allocate(size, alignment, context);
    if (!block) return NULL;
    metered.allocations++;
    metered.bytes += size;
    if (metered.bytes > metered.peak) metered.peak = metered.bytes;
    return block;
}

static void release_metered(void *block, size_t size, void *context)
{
    metered.bytes -= size;
    tgi_system_allocator.release(block, size, context);
}

const tg_allocator_definition metering_allocator = {allocate_metered, release_metered};

static uint64_t draws;

void draw_from_seed(uint64_t seed) { draws = seed << 32; }

/* Hashes a counter, so that neighbouring seeds give unrelated numbers. */
double draw_between(double low, double high)
{
    uint64_t bits = ++draws;
    for (int round = 0; round < 3; round++) bits = (bits ^ bits >> 32) * UINT64_C(0x9E3779B97F4A7C15);
    return low + (high - low) * (double)(bits >> 11) * 0x1p-53;
}

int64_t draw_below(int64_t limit) { return (int64_t)draw_between(0, (double)limit); }

tg_tensor *drawn_tensor(tg_dtype dtype, tg_dims shape, double low, double high)
{
    tg_scope_begin();
    tg_tensor *wide = tg_zeros(widest_like(dtype), shape);
    double *values = tg_mutable_data(wide);
    for (int64_t i = 0, count = tg_size(wide) * parts_in(dtype); i < count; i++)
        values[i] = draw_between(low, high);
    return tg_scope_return(tg_cast(wide, dtype));
}
