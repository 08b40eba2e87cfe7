#include "ops/images/patches.h"

#include "ops/matmul/gemm.h"

static void lay_out_copy(struct boxes *boxes)
{
    boxes->copy_size = boxes->channels;
    for (int i = BOX_AXES - 1; i >= 0; i--) {
        struct box_axis *axis = &boxes->axes[i];
        const struct window_axis *w = &axis->window;
        int64_t with_gaps = (axis->outputs - 1) * w->stride + span_of(w);
        axis->is_unrolled = axis->outputs * w->taps < with_gaps;
        axis->length = min64(axis->outputs * w->taps, with_gaps);
        axis->copy_stride = boxes->copy_size;
        axis->output_step = axis->copy_stride * (axis->is_unrolled ? w->taps : min64(w->stride, axis->length));
        axis->tap_step = axis->copy_stride * (axis->is_unrolled ? 1 : min64(w->dilation, axis->length));
        boxes->copy_size *= axis->length;
    }
}

void tgi_plan_boxes(struct boxes *boxes, const struct window *window, int64_t most_pixels)
{
    *boxes = (struct boxes){.count = 1, .channels = window->channels, .most_pixels = 1};
    bool is_padded = false;
    int64_t stride = window->channels;
    for (int i = BOX_AXES - 1; i >= 0; i--) {
        struct window_axis w =
            i ? window->axes[i - 1] : (struct window_axis){window->images, window->images, 1, 1, 1};
        int64_t outputs = boxes->count > 1 ? 1 : even_part(w.output, most_pixels / boxes->most_pixels, 1);
        boxes->axes[i] = (struct box_axis){w, outputs, .image_stride = stride,
                                           .output_step = min64(w.stride, w.input) * stride,
                                           .tap_step = min64(w.dilation, w.input) * stride};
        if (boxes->count == 1) boxes->cut = i;
        boxes->count *= divide_up(w.output, outputs);
        boxes->most_pixels *= outputs;
        is_padded |= reaches_padding(&w);
        stride *= w.input;
    }
    if (is_padded) lay_out_copy(boxes);
}

struct box tgi_box_at(const struct boxes *boxes, int64_t index)
{
    struct box box = {0};
    int64_t inner_pixels = boxes->most_pixels / boxes->axes[boxes->cut].outputs;
    for (int64_t i = boxes->cut, stride = inner_pixels; i >= 0; i--) {
        const struct box_axis *axis = &boxes->axes[i];
        int64_t count = divide_up(axis->window.output, axis->outputs);
        box.first[i] = index % count * axis->outputs;
        box.pixel += box.first[i] * stride;
        box.corner += box.first[i] * axis->output_step;
        if (i == boxes->cut)
            box.pixels = min64(axis->outputs, axis->window.output - box.first[i]) * inner_pixels;
        index /= count;
        stride *= axis->window.output;
    }
    return box;
}

/* Makes a list so many times as long, by adding each multiple of the step to it. Returns the new length. */
static int64_t repeat(int64_t *offsets, int64_t length, int64_t times, int64_t step)
{
    for (int64_t i = length; i < length * times; i++) offsets[i] = offsets[i - length] + step;
    return length * times;
}

void tgi_list_pixels(const struct boxes *boxes, bool lists_rows, int64_t *offsets)
{
    offsets[0] = 0;
    for (int64_t i = BOX_AXES - 1 - lists_rows, length = 1; i >= 0; i--)
        length = repeat(offsets, length, boxes->axes[i].outputs, boxes->axes[i].output_step);
}

void tgi_list_patch(const struct boxes *boxes, int64_t channels, int64_t *offsets)
{
    for (int64_t i = 0; i < channels; i++) offsets[i] = i;
    for (int64_t i = BOX_AXES - 1, length = channels; i > 0; i--)
        length = repeat(offsets, length, boxes->axes[i].window.taps, boxes->axes[i].tap_step);
}
