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
    bool is_back;
    void *old_images, *new_images;
    const struct source *down, *across;
    int64_t rows, columns, channels; /* of the new images */
    int64_t old_row_size, old_image_size;
    void *scratch; /* an old row for each worker */
};

/* For a range of new rows, counted over all images. */
struct resize_loops {
    void (*read)(const struct resizing *job, int64_t begin, int64_t end, void *scratch);
    void (*spread)(const struct resizing *job, int64_t begin, int64_t end, void *scratch); /* of whole images */
};
DECLARE_LOOPS(resize)

#endif
