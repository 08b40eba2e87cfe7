/* Fourier transforms and their windows. A last axis of 2 holds complex numbers, and one of 1 real ones. */
#include "extras/onnx/operators/operator.h"

static tg_tensor *unpacked(struct use *use, tg_tensor *x)
{
    int last = rank_of(x) - 1;
    if (last < 1 || tg_dim(x, -1) < 1 || tg_dim(x, -1) > 2)
        return tgi_onnx_refuse(use, TG_ERROR_SHAPE, "the signal must have a last axis of 1 or 2 after its own");
    return tg_squeeze(tg_dim(x, -1) == 1 ? x : tg_complex(part_along(x, last, 0, 1), part_along(x, last, 1, 1)),
                      TG_DIMS(last));
}

static tg_tensor *packed(const struct use *use, tg_tensor *z)
{
    return like_first(use, tg_stack((tg_tensor *[]){tg_real(z), tg_imag(z)}, 2, -1));
}

/* -1 if the input is left out. */
static int64_t length_from(struct use *use, int input)
{
    double length = tgi_onnx_number(use, input, -1);
    if (!is_present(use->in[input]) || (length >= 1 && length <= INT32_MAX)) return (int64_t)length;
    tgi_onnx_refuse(use, TG_ERROR_SHAPE, "input %d must be a length from 1 to %d, but is %g", input, INT32_MAX,
                    length);
    return 1;
}

static tg_tensor *run_dft(struct use *use)
{
    tg_dims given = tgi_onnx_dims(use, "axis", 2);
    int axis = tgi_onnx_axis(use, given.count ? *given.at : use->opset < 20 ? 1 : -2, rank_of(use->in[0]));
    int64_t length = length_from(use, 1);
    bool is_inverse = int_of(use, "inverse", 0), is_half = int_of(use, "onesided", 0);
    tg_tensor *x = unpacked(use, use->in[0]);
    if (!x || tg_dim(x, axis) < 0) return NULL;
    if (is_inverse && is_half) return like_first(use, tg_expand_dims(tg_irfft(x, axis, length), -1));
    if (length > 0)
        x = part_along(padded_along(x, axis, 0, max64(length - tg_dim(x, axis), 0), 0), axis, 0, length);
    return packed(use, (is_inverse ? tg_ifft : is_half ? tg_rfft : tg_fft)(x, axis));
}

static tg_tensor *run_stft(struct use *use)
{
    /* PyTorch's exporters leave the last axis out. */
    tg_tensor *x = rank_of(use->in[0]) == 2 ? use->in[0] : unpacked(use, use->in[0]), *window = use->in[2];
    int64_t step = length_from(use, 1), length = is_present(window) ? tg_size(window) : length_from(use, 3);
    if (!x) return NULL;
    if (length < 1 || length > tg_dim(x, -1))
        return tgi_onnx_refuse(use, TG_ERROR_SHAPE,
                               "it needs a window or a frame length, no longer than the signal");
    tg_tensor *starts = tg_mul(laid_along(counting((tg_dim(x, -1) - length) / step + 1), 0, 2), whole(step));
    tg_tensor *frames = tg_gather(x, tg_add(starts, counting(length)), -1);
    if (is_present(window)) frames = tg_mul(frames, window);
    return packed(use, (int_of(use, "onesided", 1) ? tg_rfft : tg_fft)(frames, -1));
}

static tg_tensor *cosine_window(struct use *use, double mean, double second)
{
    double length = (double)length_from(use, 0),
           period = int_of(use, "periodic", 1) ? length : fmax(length - 1, 1);
    tg_tensor *angles = tg_scale(tg_range(TG_FLOAT64, 0, length, 1), 2 * M_PI / period);
    tg_tensor *y = tg_add(tg_linear(tg_cos(angles), mean + second - 1, mean),
                          tg_scale(tg_cos(tg_scale(angles, 2)), second));
    return tg_cast(
        y, tgi_onnx_dtype_of_type(int_of(use, "output_datatype", ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT)));
}

static tg_tensor *run_hann(struct use *use) { return cosine_window(use, 0.5, 0); }
static tg_tensor *run_hamming(struct use *use) { return cosine_window(use, 25.0 / 46, 0); }
static tg_tensor *run_blackman(struct use *use) { return cosine_window(use, 0.42, 0.08); }

const struct operator_row tgi_onnx_signals[] = {
    {"DFT", 17, 1, 3, "axis:i inverse:i onesided:i", run_dft, .reads = 3 << 1},
    {"STFT", 17, 2, 4, "onesided:i", run_stft, .reads = 5 << 1, .statistics = 1 << 2},
    {"HannWindow", 17, 1, 1, "periodic:i output_datatype:e", run_hann, .reads = 1},
    {"HammingWindow", 17, 1, 1, "periodic:i output_datatype:e", run_hamming, .reads = 1},
    {"BlackmanWindow", 17, 1, 1, "periodic:i output_datatype:e", run_blackman, .reads = 1},
    {NULL},
};
