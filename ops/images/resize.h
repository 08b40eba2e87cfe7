/* The attributes and the loops of resizing. */
#ifndef TAPEGRAD_OPS_IMAGES_RESIZE_H
#define TAPEGRAD_OPS_IMAGES_RESIZE_H

#include "ops/simd/dispatch.h"

struct resize {
    tg_dims size;
    tg_resize_method method;
    bool align_corners;
    int64_t old_size[2]; /* set by the shape rule */
};

/* The offsets of the old rows, or columns, on each side of a new one. */
struct source {
    int64_t before, after;
    double weight; /* of the second */
};

struct resizing {
    tg_dtype dtype;
    bool is_back, is_nearest;
    void *old_images, *new_images;
    const struct source *down, *across;
    int64_t rows, columns, channels; /* of the new images */
    int64_t old_image_size;
};

/* For a range of new rows, counted over all images. */
struct resize_loops {
    void (*read)(const struct resizing *job, int64_t begin, int64_t end);
    void (*spread)(const struct resizing *job, int64_t begin, int64_t end); /* of whole images */
};
DECLARE_LOOPS(resize)

#endif
