/* Making tensors and reading them. A constructor returns NULL on failure. */
#ifndef TAPEGRAD_TENSOR_H
#define TAPEGRAD_TENSOR_H

#include <stdio.h>

#include "base.h"

TG_BEGIN_DECLARATIONS

/* ---- From the caller's data ---- */

/* Copies row-major values of any dtype but a quantized one. */
TG_API tg_tensor *tg_from_data(tg_dtype dtype, tg_dims shape, const void *values);

/* tg_from_data with a pointer that the compiler checks. */
TG_API tg_tensor *tg_from_floats(tg_dims shape, const float *values);
TG_API tg_tensor *tg_from_doubles(tg_dims shape, const double *values);
TG_API tg_tensor *tg_from_int32s(tg_dims shape, const int32_t *values);

/* Copies quantized codes. A code q stands for (q - offset) * scale. */
TG_API tg_tensor *tg_from_codes(tg_dtype dtype, tg_dims shape, const void *codes, double scale, int offset);

/* TG_VECTOR(1, -1, 0) is a float32 tensor of shape [3]. */
#ifdef __cplusplus
extern "C++" template <typename... Numbers> tg_tensor *tg_vector_of(Numbers... numbers)
{
    const float values[] = {static_cast<float>(numbers)...};
    return tg_from_floats(TG_DIMS(sizeof...(numbers)), values);
}
#define TG_VECTOR(...) tg_vector_of(__VA_ARGS__)
#else
#define TG_VECTOR(...) \
    tg_from_floats(TG_DIMS((int64_t)(sizeof((float[]){__VA_ARGS__}) / sizeof(float))), (float[]){__VA_ARGS__})
#endif

/* float32 on its own. In an element-wise op with a float or complex tensor, and in tg_cast, it is taken from
 * the unrounded value: it neither spoils float64 nor widens float16. An element-wise op on such scalars alone
 * gives another. */
TG_API tg_tensor *tg_scalar(double value);

/* Called once, on any thread, when the last tensor or tape lets go of a wrapped buffer. */
typedef void tg_release_callback(void *context);

/* A tensor over the caller's buffer, with no copy. The library never writes to it, and the caller must not
 * while an op or a tape still needs the values. It must be aligned for its elements. Strings and quantized
 * dtypes cannot be wrapped. release may be NULL, and is not called on failure. */
TG_API tg_tensor *tg_wrap(tg_dtype dtype, tg_dims shape, const void *values, tg_release_callback *release,
                          void *context);

/* The same, but lends the buffer for writing: an in-place op writes to it while nothing else shares it. */
TG_API tg_tensor *tg_wrap_mutable(tg_dtype dtype, tg_dims shape, void *values, tg_release_callback *release,
                                  void *context);

/* ---- From a rule. These take float, complex, integer and bool dtypes. ---- */

/* Every element is 0, 1 or value. */
TG_API tg_tensor *tg_zeros(tg_dtype dtype, tg_dims shape);
TG_API tg_tensor *tg_ones(tg_dtype dtype, tg_dims shape);
TG_API tg_tensor *tg_fill(tg_dtype dtype, tg_dims shape, double value);

/* start, start + step, ... up to but without stop. */
TG_API tg_tensor *tg_range(tg_dtype dtype, double start, double stop, double step);

/* count evenly spaced values from start to stop, both included. */
TG_API tg_tensor *tg_linspace(tg_dtype dtype, double start, double stop, int64_t count);

/* Ones on the diagonal, zeros elsewhere. */
TG_API tg_tensor *tg_eye(tg_dtype dtype, int64_t rows, int64_t columns);

/* ---- Reading ---- */

/* TG_NO_DTYPE on failure. */
TG_API tg_dtype tg_dtype_of(tg_tensor *x);

/* On failure the count is -2, which every call refuses. */
TG_API tg_dims tg_shape(tg_tensor *x);

/* The length of one axis, or -1 on failure. A negative axis counts from the last. */
TG_API int64_t tg_dim(tg_tensor *x, int axis);

/* The number of elements; -1 on failure. */
TG_API int64_t tg_size(tg_tensor *x);

/* The scale and offset of a quantized tensor. Either pointer may be NULL. */
TG_API tg_status tg_quantization_of(tg_tensor *x, double *scale, int *offset);

/* The elements, valid until x is disposed or written. NULL on failure. */
TG_API const void *tg_data(tg_tensor *x);

/* The elements, for the caller to write before x is next used. Copies them first if they are shared, so
 * clones and the tape keep the old value. The write is not recorded. Not for strings. */
TG_API void *tg_mutable_data(tg_tensor *x);

/* The only element of x; NaN on failure. Complex and quantized elements are read as by tg_read. */
TG_API double tg_item(tg_tensor *x);

/* Converts the elements to dtype, as tg_cast would, into an array of exactly count elements. Quantized
 * elements are read as the numbers they stand for. */
TG_API tg_status tg_read(tg_tensor *x, tg_dtype dtype, void *values, int64_t count);

/* tg_read with a pointer that the compiler checks. */
TG_API tg_status tg_read_floats(tg_tensor *x, float *values, int64_t count);
TG_API tg_status tg_read_doubles(tg_tensor *x, double *values, int64_t count);
TG_API tg_status tg_read_int32s(tg_tensor *x, int32_t *values, int64_t count);

/* Prints dtype, shape and elements in NumPy's layout, to stdout or to stream. Each number has the fewest
 * digits that tell it from its neighbours. Above 1000 elements, only three at each end of an axis show. */
TG_API tg_status tg_print(tg_tensor *x);
TG_API tg_status tg_print_to(FILE *stream, tg_tensor *x);

/* "float32" and so on; "unknown" for what is no dtype. */
TG_API const char *tg_dtype_name(tg_dtype dtype);

/* Bytes in one element; 0 for what is no dtype. */
TG_API size_t tg_dtype_size(tg_dtype dtype);

/* ---- Copies and conversions ---- */

/* A new handle on x's buffer, of any dtype. It passes gradients through, as tg_detach does not. */
TG_API tg_tensor *tg_clone(tg_tensor *x);

/* Zeros or ones with x's dtype and shape. */
TG_API tg_tensor *tg_zeros_like(tg_tensor *x);
TG_API tg_tensor *tg_ones_like(tg_tensor *x);

/* A float cast to an integer truncates and saturates, and NaN becomes 0. A narrowed integer wraps. A complex
 * number keeps its real part. Anything but 0 is true. */
TG_API tg_tensor *tg_cast(tg_tensor *x, tg_dtype dtype);

/* Divides by scale in float32, rounds ties away from zero, adds offset and saturates. NaN becomes offset.
 * dtype is TG_QUINT8, TG_QINT8 or TG_QINT16, whose offset must be 0. It has no gradient. */
TG_API tg_tensor *tg_quantize(tg_tensor *x, tg_dtype dtype, double scale, int offset);

/* (code - offset) scale, as float32. It has no gradient. */
TG_API tg_tensor *tg_dequantize(tg_tensor *x);

/* ---- Variables ---- */

/* A copy of initial that can be assigned to and optimized. It belongs to the caller, never to a scope. */
TG_API tg_tensor *tg_variable(tg_tensor *initial);

/* Gives variable a new value of the same dtype and shape. Clones and the tape keep the old one. A gradient that
 * would have to pass through the assignment is TG_ERROR_GRADIENT; to stop it there, assign a tg_detach. */
TG_API tg_status tg_assign(tg_tensor *variable, tg_tensor *value);

TG_END_DECLARATIONS

#endif
