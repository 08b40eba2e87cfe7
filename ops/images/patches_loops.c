#include "ops/images/patches.h"
#include "ops/simd/vector.h"

struct move {
    const struct boxes *boxes;
    const struct box *box;
    bool is_read; /* from the images to the copy; or else added the other way */
};

static inline void move_run(real *image, real *copy, int64_t count, bool is_read)
{
    for (int64_t i = 0; is_read && i < count; i += LANES)
        v_store_up_to(copy + i, v_load_up_to(image + i, count - i), count - i);
    for (int64_t i = 0; !is_read && i < count; i += LANES)
        v_store_up_to(image + i, v_load_up_to(image + i, count - i) + v_load_up_to(copy + i, count - i),
                      count - i);
}

static inline void clear_run(real *copy, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) v_store_up_to(copy + i, v_splat(0), count - i);
}

/* Moves the elements of an axis from `origin` on, some of which may be padding. */
static void move_span(const struct move *move, int index, real *image, real *copy, int64_t origin,
                      int64_t length);

static void move_axis(const struct move *move, int index, real *image, real *copy)
{
    const struct box_axis *axis = &move->boxes->axes[index];
    const struct window_axis *w = &axis->window;
    int64_t origin = move->box->first[index] * w->stride - w->padding;
    if (!axis->is_unrolled) move_span(move, index, image, copy, origin, axis->length);
    for (int64_t i = 0; axis->is_unrolled && i < axis->outputs; i++)
        for (int64_t tap = 0; tap < w->taps; tap++, copy += axis->copy_stride)
            move_span(move, index, image, copy, origin + i * w->stride + tap * w->dilation, 1);
}

static void move_span(const struct move *move, int index, real *image, real *copy, int64_t origin,
                      int64_t length)
{
    const struct box_axis *axis = &move->boxes->axes[index];
    int64_t stride = axis->copy_stride, first = min64(max64(-origin, 0), length),
            end = max64(min64(axis->window.input - origin, length), first);
    if (move->is_read) clear_run(copy, first * stride);
    if (index == BOX_AXES - 1 && first < end)
        move_run(image + (origin + first) * stride, copy + first * stride, (end - first) * stride,
                 move->is_read);
    for (int64_t i = first; index < BOX_AXES - 1 && i < end; i++)
        move_axis(move, index + 1, image + (origin + i) * axis->image_stride, copy + i * stride);
    if (move->is_read) clear_run(copy + end * stride, (length - end) * stride);
}

static void read_box(const struct boxes *boxes, const struct box *box, void *images, void *copy)
{
    move_axis(&(struct move){boxes, box, true}, 0, images, copy);
}

static void add_box(const struct boxes *boxes, const struct box *box, void *images, void *copy)
{
    move_axis(&(struct move){boxes, box, false}, 0, images, copy);
}

DEFINE_LOOPS(patches) = {read_box, add_box, LANES};
