#include "ops/images/window.h"
#include "ops/simd/vector.h"

/* ---- Patches ---- */

/* Reading writes zeros up to a vector past the run. They are either padding or overwritten by the next run. */
ALWAYS_INLINE void move_run(real *to, const real *from, int64_t count, bool is_read)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        v_store(to + i, is_read ? v_load(from + i) : v_load(from + i) + v_load(to + i));
    if (i < count && is_read) v_store(to + i, v_load_part(from + i, count - i));
    if (i < count && !is_read)
        v_store_part(to + i, v_load_part(from + i, count - i) + v_load_part(to + i, count - i), count - i);
}

/* For any one window of an image. Neighbouring taps are one run, unless they are dilated. */
ALWAYS_INLINE void move_patch(const struct window *w, struct taps down, struct taps across, real *to,
                              const real *from, bool is_read)
{
    int64_t run_taps = w->across.dilation == 1 ? across.end - across.first : 1;
    if (is_read) memset(to, 0, (size_t)(w->down.taps * w->across.taps * w->channels) * sizeof(real));
    for (int64_t i = down.first; i < down.end; i++) {
        for (int64_t j = across.first; j < across.end; j += run_taps) {
            int64_t in_image = ((down.origin + i * w->down.dilation) * w->across.input + across.origin +
                                j * w->across.dilation) *
                               w->channels;
            int64_t in_patch = (i * w->across.taps + j) * w->channels;
            move_run(to + (is_read ? in_patch : in_image), from + (is_read ? in_image : in_patch),
                     run_taps * w->channels, is_read);
        }
    }
}

/* For count neighbouring windows that lie wholly inside the image and are not dilated across: most of them. */
ALWAYS_INLINE void move_inner_patches(const struct window *w, real *to, const real *from, int64_t count,
                                      bool is_read)
{
    int64_t run = w->across.taps * w->channels, rows = w->down.taps;
    int64_t next_row = w->down.dilation * w->across.input * w->channels,
            next_window = w->across.stride * w->channels - rows * next_row;
    for (int64_t in_patch = 0, in_image = 0; count > 0; count--, in_image += next_window) {
        for (int64_t i = 0; i < rows; i++, in_patch += run, in_image += next_row) {
            if (is_read && run < LANES)
                v_store(to + in_patch, v_load_part(from + in_image, run));
            else
                move_run(to + (is_read ? in_patch : in_image), from + (is_read ? in_image : in_patch), run,
                         is_read);
        }
    }
}

ALWAYS_INLINE void move_patches(const struct window *window, real *to, const real *from, int64_t pixel,
                                int64_t count, bool is_read)
{
    const struct window w = *window;
    int64_t channels = w.channels, patch_size = w.down.taps * w.across.taps * channels;
    int64_t image_row = w.across.input * channels, column = pixel % w.across.output,
            row = pixel / w.across.output;

    for (int64_t patch = 0, end = count * patch_size; patch < end; row++, column = 0) {
        struct taps down = taps_at(&w.down, row % w.down.output);
        int64_t top = row / w.down.output * w.down.input * image_row;
        for (; column < w.across.output && patch < end; column++, patch += patch_size) {
            struct taps across = taps_at(&w.across, column);
            bool is_inside =
                (down.end - down.first) * (across.end - across.first) == w.down.taps * w.across.taps;
            if (is_inside && w.across.dilation == 1) {
                int64_t inside = (w.across.input - w.across.taps - across.origin) / w.across.stride + 1;
                int64_t windows = min64(min64(inside, w.across.output - column), (end - patch) / patch_size);
                int64_t in_image = top + down.origin * image_row + across.origin * channels;
                move_inner_patches(&w, to + (is_read ? patch : in_image), from + (is_read ? in_image : patch),
                                   windows, is_read);
                column += windows - 1;
                patch += (windows - 1) * patch_size;
                continue;
            }
            move_patch(&w, down, across, to + (is_read ? patch : top), from + (is_read ? top : patch), is_read);
        }
    }
}

static void read_patches(const struct window *window, const void *images, void *patches, int64_t pixel,
                         int64_t count)
{
    move_patches(window, patches, images, pixel, count, true);
}

static void add_patches(const struct window *window, void *images, const void *patches, int64_t pixel,
                        int64_t count)
{
    move_patches(window, images, patches, pixel, count, false);
}

static void multiply_depthwise(void *to, const void *a, const void *b, const int64_t strides[3][2],
                               int64_t count, int64_t taps, int64_t channels)
{
    for (int64_t i = 0; i < count; i++) {
        for (int64_t tap = 0; tap < taps; tap++) {
            real *sums = (real *)to + i * strides[0][0] + tap * strides[0][1];
            const real *as = (const real *)a + i * strides[1][0] + tap * strides[1][1];
            const real *bs = (const real *)b + i * strides[2][0] + tap * strides[2][1];
            for (int64_t c = 0, left = channels; left > 0; c += LANES, left -= LANES)
                v_store_up_to(
                    sums + c,
                    v_fma(v_load_up_to(as + c, left), v_load_up_to(bs + c, left), v_load_up_to(sums + c, left)),
                    left);
        }
    }
}

/* ---- Pooling ---- */

/* One vector of channels, in one window. */
struct place {
    int64_t input, output; /* offsets of the first tap, and of the result */
    int64_t rows, columns, row_stride, column_stride;
    int64_t lanes;
};

/* Keeps a sum of count terms from overflowing. Being a power of two, it changes no digit. */
static inline real shrinking_factor(int64_t count)
{
    return 1 / (real)(UINT64_C(1) << (64 - __builtin_clzll((uint64_t)count | 1)));
}

ALWAYS_INLINE void pool_place(enum pooling_loop loop, bool has_maxima, struct pooling job, struct place at)
{
    const real *from = job.from, *x = job.x;
    real *to = job.to;
    real taps = (real)(at.rows * at.columns);
    vreal result = v_splat(loop == POOL_MAXIMA ? -HUGE_VAL : 0), maxima = result, weight = result;
    bool is_mean = loop == POOL_GATHER && !has_maxima;
    real shrink = is_mean ? shrinking_factor(at.rows * at.columns) : 1;
    vmask is_found = {0};
    if (has_maxima) maxima = v_load_up_to((const real *)job.maxima + at.output, at.lanes);
    if (loop == POOL_SCATTER) weight = v_load_up_to(from + at.output, at.lanes);
    if (loop == POOL_SCATTER && !has_maxima) weight /= taps;

    for (int64_t i = 0; i < at.rows; i++) {
        for (int64_t j = 0, tap = at.input + i * at.row_stride; j < at.columns; j++, tap += at.column_stride) {
            vmask counts = ~is_found;
            if (has_maxima) {
                vreal element = v_load_up_to(x + tap, at.lanes);
                counts &= (element == maxima) | v_is_nan(element);
                is_found |= counts;
            }
            if (loop == POOL_MAXIMA) result = v_maximum(v_load_up_to(from + tap, at.lanes), result);
            if (loop == POOL_GATHER) result += v_if(counts, v_load_up_to(from + tap, at.lanes)) * shrink;
            if (loop == POOL_SCATTER)
                v_store_up_to(to + tap, v_load_up_to(to + tap, at.lanes) + v_if(counts, weight), at.lanes);
        }
    }
    if (loop != POOL_SCATTER)
        v_store_up_to(to + at.output, is_mean ? result / (taps * shrink) : result, at.lanes);
}

ALWAYS_INLINE void pool_image(enum pooling_loop loop, bool has_maxima, struct pooling job)
{
    const struct window w = *job.window;
    struct place at = {.row_stride = w.across.input * w.channels, .column_stride = w.channels};
    if (loop == POOL_SCATTER) memset(job.to, 0, (size_t)(w.down.input * at.row_stride) * sizeof(real));
    for (int64_t row = 0, output = 0; row < w.down.output; row++) {
        struct taps down = taps_at(&w.down, row);
        at.rows = down.end - down.first;
        for (int64_t column = 0; column < w.across.output; column++, output += w.channels) {
            struct taps across = taps_at(&w.across, column);
            at.columns = across.end - across.first;
            at.input = (down.origin + down.first) * at.row_stride + (across.origin + across.first) * w.channels;
            at.output = output;
            for (at.lanes = w.channels; at.lanes >= LANES;
                 at.lanes -= LANES, at.input += LANES, at.output += LANES)
                pool_place(loop, has_maxima, job, at);
            if (at.lanes > 0) pool_place(loop, has_maxima, job, at);
        }
    }
}

static void pool_maxima(const struct pooling *job) { pool_image(POOL_MAXIMA, false, *job); }

static void pool_gather(const struct pooling *job) { pool_image(POOL_GATHER, job->maxima != NULL, *job); }

static void pool_scatter(const struct pooling *job)
{
    if (job->maxima)
        pool_image(POOL_SCATTER, true, *job);
    else
        pool_image(POOL_SCATTER, false, *job);
}

DEFINE_LOOPS(window) = {
    read_patches, add_patches, multiply_depthwise, {pool_maxima, pool_gather, pool_scatter}};
