/* Each new row goes by way of one old row, which blends the two that it lies between. */
#include "ops/images/resize.h"
#include "ops/simd/vector.h"

ALWAYS_INLINE void add_to(real *to, vreal x, int64_t lanes)
{
    v_store_up_to(to, v_load_up_to(to, lanes) + x, lanes);
}

/* Where the weight is 0, before and after are one pixel, which may be infinite. */
ALWAYS_INLINE void blend(real *to, const real *old, struct source source, int64_t count)
{
    real weight = (real)source.weight;
    if (count == 1) {
        *to = weight == 0 ? old[source.before] : old[source.before] * (1 - weight) + old[source.after] * weight;
        return;
    }
    for (int64_t i = 0; i < count; i += LANES) {
        vreal x = v_load_up_to(old + source.before + i, count - i);
        if (weight != 0) x = x * (1 - weight) + v_load_up_to(old + source.after + i, count - i) * weight;
        v_store_up_to(to + i, x, count - i);
    }
}

ALWAYS_INLINE void spread(const real *from, real *old, struct source source, int64_t count)
{
    real weight = (real)source.weight;
    if (count == 1) {
        old[source.before] += *from * (1 - weight);
        if (weight != 0) old[source.after] += *from * weight;
        return;
    }
    for (int64_t i = 0; i < count; i += LANES) {
        vreal x = v_load_up_to(from + i, count - i);
        add_to(old + source.before + i, x * (1 - weight), count - i);
        if (weight != 0) add_to(old + source.after + i, x * weight, count - i);
    }
}

static void read_row(const struct resizing *job, real *row, const real *old)
{
    const struct source *source = job->across, *end = source + job->columns;
    for (int64_t channels = job->channels; source < end; source++, row += channels)
        blend(row, old, *source, channels);
}

static void read_rows(const struct resizing *job, int64_t begin, int64_t end, void *scratch)
{
    int64_t length = job->columns * job->channels;
    for (int64_t index = begin; index < end; index++) {
        const real *image = (const real *)job->old_images + index / job->rows * job->old_image_size;
        real *row = (real *)job->new_images + index * length;
        const struct source *down = &job->down[index % job->rows];
        if (index > begin && down > job->down && down->before == down[-1].before &&
            down->weight == down[-1].weight) {
            memcpy(row, row - length, (size_t)length * sizeof(real));
            continue;
        }
        if (down->weight != 0) blend(scratch, image, *down, job->old_row_size);
        read_row(job, row, down->weight != 0 ? scratch : image + down->before);
    }
}

/* Neighbours add to the same pixels and would wait for each other, so each pass takes every few. */
static void spread_row(const struct resizing *job, const real *row, real *old)
{
    int64_t channels = job->channels, step = channels == 1 || channels % LANES == 0 ? 1 : 2 * LANES;
    for (int64_t first = 0; first < step; first++)
        for (int64_t i = first; i < job->columns; i += step)
            spread(row + i * channels, old, job->across[i], channels);
}

static void spread_rows(const struct resizing *job, int64_t begin, int64_t end, void *scratch)
{
    for (int64_t index = begin; index < end; index++) {
        real *image = (real *)job->old_images + index / job->rows * job->old_image_size;
        struct source down = job->down[index % job->rows];
        if (index % job->rows == 0) memset(image, 0, (size_t)job->old_image_size * sizeof(real));
        if (down.weight != 0) memset(scratch, 0, (size_t)job->old_row_size * sizeof(real));
        spread_row(job, (const real *)job->new_images + index * job->columns * job->channels,
                   down.weight != 0 ? scratch : image + down.before);
        if (down.weight != 0) spread(scratch, image, down, job->old_row_size);
    }
}

DEFINE_LOOPS(resize) = {read_rows, spread_rows};
