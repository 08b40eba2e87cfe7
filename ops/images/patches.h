/* A patch is what one window covers, as [taps..., channels]. Patches are never laid out: the offset of a pixel
 * plus an offset within the patch finds each element. Only padding takes a copy, of a box of the images at a
 * time, which stays in cache. */
#ifndef TAPEGRAD_OPS_IMAGES_PATCHES_H
#define TAPEGRAD_OPS_IMAGES_PATCHES_H

#include "ops/images/window.h"
#include "ops/simd/dispatch.h"

enum { BOX_AXES = 1 + WINDOW_AXES }; /* the images first */

struct box_axis {
    struct window_axis window;
    int64_t outputs;  /* of one box */
    int64_t length;   /* of its copy */
    bool is_unrolled; /* the copy has each output's taps in turn, since it would be longer with the gaps */
    int64_t image_stride, copy_stride; /* these and the next count elements */
    int64_t output_step, tap_step;
};

/* Each box has a run of the output pixels: whole along the axes after `cut`, and one before it. */
struct boxes {
    struct box_axis axes[BOX_AXES];
    int cut;
    int64_t count, channels;
    int64_t most_pixels;
    int64_t copy_size; /* 0 if the images are used where they lie */
};

struct box {
    int64_t first[BOX_AXES]; /* output */
    int64_t pixel, pixels;
    int64_t corner; /* its offset in the images, if it is used there */
};

void tgi_plan_boxes(struct boxes *boxes, const struct window *window, int64_t most_pixels);

struct box tgi_box_at(const struct boxes *boxes, int64_t index);

/* The offsets of a box's pixels, or only of the first of each row. */
void tgi_list_pixels(const struct boxes *boxes, bool lists_rows, int64_t *offsets);

/* The offsets of the first few channels of each tap. */
void tgi_list_patch(const struct boxes *boxes, int64_t channels, int64_t *offsets);

struct patches_loops {
    void (*read)(const struct boxes *boxes, const struct box *box, void *images,
                 void *copy);                                                                /* into the copy */
    void (*add)(const struct boxes *boxes, const struct box *box, void *images, void *copy); /* from it */
    int64_t lanes;
};
DECLARE_LOOPS(patches)

#endif
