#include "tests/host/calls/arguments.h"

DEFINE_FREE(tg_dispose)
DEFINE_FREE(tg_generator_free)
DEFINE_FREE(tg_plot_free)

tg_tensor *ones(tg_dtype dtype, tg_dims shape) { return PREPARED(tg_ones(dtype, shape)); }

bool is_alive(tg_tensor *x)
{
    tg_mute_error_handler(true);
    bool has_size = tg_size(x) >= 0;
    tg_mute_error_handler(false);
    tg_error_clear();
    return has_size;
}

tg_tensor *optional(tg_tensor *x)
{
    static double foreign;
    if (is_spoiled("NULL")) return NULL;
    if (is_spoiled("never was")) return (tg_tensor *)&foreign;
    if (!is_spoiled("disposed")) return x;
    tg_tensor *stale = ones(TG_FLOAT32, TG_NO_DIMS);
    tg_dispose(stale);
    return stale;
}

tg_tensor *handle(tg_tensor *x)
{
    x = optional(x);
    return EITHER(x, TG_NO_TENSOR, "TG_NO_TENSOR");
}

tg_tensor *numeric(tg_tensor *x)
{
    const char *texts[32];
    for (int i = 0; i < COUNT(texts); i++) texts[i] = "text";
    if (is_spoiled("string")) x = PREPARED(tg_from_data(TG_STRING, tg_shape(x), texts));
    return handle(x);
}

tg_tensor *matching(void) { return floats(EITHER(TG_DIMS(2, 2), TG_DIMS(3, 3), "3")); }

tg_tensor *new_variable(tg_dims shape)
{
    return PREPARED(OWNED(tg_tensor, tg_dispose, tg_variable(ones(TG_FLOAT32, shape))));
}

tg_tensor *quantized(void) { return numeric(PREPARED(tg_quantize(matrix(), TG_QINT8, 0.5, 0))); }

void *object(void *good, void (*free)(void *object))
{
    static double foreign;
    if (is_spoiled("a stale handle")) free(good);
    if (is_spoiled("never was")) return &foreign;
    if (is_spoiled("never was")) return ones(TG_FLOAT32, TG_NO_DIMS);
    bool is_generator = free == tg_generator_free_any;
    if (!is_spoiled(is_generator ? "got a tg_plot" : "got a tg_generator")) return GIVEN(good);
    return is_generator ? PREPARED(OWNED(tg_plot, tg_plot_free, tg_plot_new("")))
                        : PREPARED(OWNED(tg_generator, tg_generator_free, tg_generator_new(1)));
}

tg_generator *generator(void) { return NEW_OBJECT(tg_generator, tg_generator_free, tg_generator_new(1)); }

tg_dims dims(tg_dims good, const char *cause)
{
    if (is_spoiled(cause)) good.count = TG_MAX_RANK + 1;
    return good;
}

tg_dims shape(tg_dims good)
{
    if (is_spoiled("-7")) good.at[0] = -7;
    if (is_spoiled("4611686018427387903")) good.at[0] = good.at[1] = INT64_MAX / 2;
    return dims(good, "9");
}

int axis(void) { return is_spoiled("-9") ? -9 : EITHER(1, 9, "9"); }

tg_dims axes(void)
{
    int64_t first = axis();
    return dims(EITHER(TG_DIMS(first), TG_DIMS(1, 1), "1"), "9");
}

tg_dtype dtype(tg_dtype good)
{
    return is_spoiled("dtype") ? TG_NO_DTYPE : EITHER(good, (tg_dtype)99, "dtype");
}

const char *known(const char *good) { return EITHER(good, "no_such", "no_such"); }

const char *name(const char *good) { return is_spoiled("NULL") ? NULL : known(good); }

const char *attr_name(const char *good) { return is_spoiled("no name") ? NULL : known(good); }

FILE *stream(void)
{
    static FILE *nowhere;
    if (!nowhere) nowhere = fopen("/dev/null", "w");
    return GIVEN(nowhere);
}

tg_tensor *sum_of_squares(tg_tensor *const *xs, void *context)
{
    (void)context;
    return tg_sum(tg_square(xs[0]), TG_ALL_AXES);
}
