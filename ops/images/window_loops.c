#include "ops/images/window.h"
#include "ops/simd/vector.h"

/* Reading writes zeros up to a vector past the run. They are either padding or overwritten by the next run. */
ALWAYS_INLINE void move_run(real *to, const real *from, int64_t count, bool is_read)
{
    int64_t i = 0;
    for (int64_t whole = count - count % LANES; i < whole; i += LANES)
        v_store(to + i, is_read ? v_load(from + i) : v_load(from + i) + v_load(to + i));
    if (i < count && is_read) v_store(to + i, v_load_part(from + i, count - i));
    if (i < count && !is_read)
        v_store_part(to + i, v_load_part(from + i, count - i) + v_load_part(to + i, count - i), count - i);
}

/* Like a read, this may write past the run. */
ALWAYS_INLINE void clear_run(real *to, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) v_store(to + i, v_splat(0));
}

/* For any one window of an image. Neighbouring taps are one run, unless they are dilated. */
ALWAYS_INLINE void move_patch(const struct window *w, struct taps down, struct taps across, real *to,
                              const real *from, bool is_read)
{
    int64_t run_taps = w->across.dilation == 1 ? across.end - across.first : 1, run = run_taps * w->channels;
    int64_t written = 0;
    for (int64_t i = down.first; i < down.end; i++) {
        for (int64_t j = across.first; j < across.end; j += run_taps) {
            int64_t in_image = ((down.origin + i * w->down.dilation) * w->across.input + across.origin +
                                j * w->across.dilation) *
                               w->channels;
            int64_t in_patch = (i * w->across.taps + j) * w->channels;
            if (is_read) clear_run(to + written, in_patch - written);
            move_run(to + (is_read ? in_patch : in_image), from + (is_read ? in_image : in_patch), run,
                     is_read);
            written = in_patch + run;
        }
    }
    if (is_read) clear_run(to + written, w->down.taps * w->across.taps * w->channels - written);
}

/* For count neighbouring windows that lie wholly inside the image and are not dilated across: most of them. */
ALWAYS_INLINE void move_inner_patches(const struct window *w, real *to, const real *from, int64_t count,
                                      bool is_read)
{
    int64_t run = w->across.taps * w->channels, patch_size = w->down.taps * run;
    int64_t next_row = w->down.dilation * w->across.input * w->channels,
            next_window = w->across.stride * w->channels;
    for (int64_t in_patch = 0, corner = 0; count > 0; count--, corner += next_window) {
        int64_t in_image = corner, end = in_patch + patch_size;
        for (; is_read && run < LANES && in_patch < end; in_patch += run, in_image += next_row)
            v_store(to + in_patch, v_load_part(from + in_image, run));
        for (; in_patch < end; in_patch += run, in_image += next_row)
            move_run(to + (is_read ? in_patch : in_image), from + (is_read ? in_image : in_patch), run,
                     is_read);
    }
}

/* Out of line, so that the loop has the registers to itself. */
NEVER_INLINE static void read_inner_patches(const struct window *w, real *to, const real *from, int64_t count)
{
    move_inner_patches(w, to, from, count, true);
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
                if (is_read)
                    read_inner_patches(window, to + patch, from + in_image, windows);
                else
                    move_inner_patches(&w, to + in_image, from + patch, windows, false);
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

DEFINE_LOOPS(window) = {read_patches, add_patches, multiply_depthwise};
