#include "ops/images/resize.h"
#include "ops/simd/vector.h"

/* One vector of channels, of one new pixel. */
struct place {
    real *top, *bottom; /* old rows */
    int64_t left, right;
    real down, across; /* the weights of bottom and right */
    int64_t lanes;
};

/* Where the weight is 0, a and b are one pixel, which may be infinite. */
ALWAYS_INLINE vreal blend(vreal a, vreal b, real weight)
{
    return weight == 0 ? a : v_fma(b, v_broadcast(weight), a * (1 - weight));
}

ALWAYS_INLINE vreal read_row(const real *row, struct place at)
{
    return blend(v_load_up_to(row + at.left, at.lanes), v_load_up_to(row + at.right, at.lanes), at.across);
}

ALWAYS_INLINE void add_to(real *to, vreal x, int64_t lanes)
{
    v_store_up_to(to, v_load_up_to(to, lanes) + x, lanes);
}

ALWAYS_INLINE void spread_in_row(real *row, vreal x, struct place at)
{
    add_to(row + at.left, x * (1 - at.across), at.lanes);
    if (at.across != 0) add_to(row + at.right, x * at.across, at.lanes);
}

ALWAYS_INLINE void resize_place(real *pixel, struct place at, bool is_back)
{
    if (is_back) {
        vreal x = v_load_up_to(pixel, at.lanes);
        spread_in_row(at.top, x * (1 - at.down), at);
        if (at.down != 0) spread_in_row(at.bottom, x * at.down, at);
    } else {
        v_store_up_to(pixel, blend(read_row(at.top, at), read_row(at.bottom, at), at.down), at.lanes);
    }
}

ALWAYS_INLINE void resize_rows(const struct resizing job, int64_t begin, int64_t end, bool is_back,
                               bool is_nearest)
{
    real *pixel = (real *)job.new_images + begin * job.columns * job.channels;
    for (int64_t row = begin; row < end; row++) {
        real *image = (real *)job.old_images + row / job.rows * job.old_image_size;
        if (is_back && row % job.rows == 0) memset(image, 0, (size_t)job.old_image_size * sizeof(real));
        struct source down = job.down[row % job.rows];
        for (int64_t column = 0; column < job.columns; column++, pixel += job.channels) {
            struct source across = job.across[column];
            for (int64_t c = 0; c < job.channels; c += LANES)
                resize_place(pixel + c,
                             (struct place){image + down.before + c, image + down.after + c, across.before,
                                            across.after, is_nearest ? 0 : (real)down.weight,
                                            is_nearest ? 0 : (real)across.weight, job.channels - c},
                             is_back);
        }
    }
}

static void read_rows(const struct resizing *job, int64_t begin, int64_t end)
{
    if (job->is_nearest)
        resize_rows(*job, begin, end, false, true);
    else
        resize_rows(*job, begin, end, false, false);
}

static void spread_rows(const struct resizing *job, int64_t begin, int64_t end)
{
    resize_rows(*job, begin, end, true, job->is_nearest);
}

DEFINE_LOOPS(resize) = {read_rows, spread_rows};
