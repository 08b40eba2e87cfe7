/* A convolution is a matrix product in which one of the three matrices is the patches of the images. */
#include "ops/elements/transpose.h"
#include "ops/images/convolve.h"
#include "ops/images/patches.h"
#include "ops/matmul/packing.h"
#include "ops/reductions/reduce.h"
#include "runtime/platform/pool.h"

enum {
    BOX_BYTES = 64 << 10,
    FEWEST_PIXELS = 288,
    MOST_PIXELS = 1152,
    LONGEST_FOLD = 2048,
    FEWEST_FOLDED_ROWS = 36
};

struct job {
    const struct convolution *convolution;
    enum role result;
    tg_dtype dtype;
    void *data[3]; /* by role */
    const void *bias;
    const struct activation_use *use;
    bool filter_is_packed;
    const char *who;

    /* A depthwise convolution is one group of lanewise products, with one channel in each tap. If its channels
     * would leave lanes empty, a whole row of pixels is folded into one. */
    bool is_depthwise;
    int64_t fold;
    int64_t groups, group_in, group_out;
    int64_t patch_size, width; /* the filter, as a matrix */

    struct boxes boxes;
    int64_t *pixel_offsets, *patch_offsets;
    int workers;
    bool shares_products; /* the boxes are on one thread, and each product has the pool */
    tg_status status;     /* of those products */
    char *scratch;
    size_t copy_bytes, worker_bytes;
};

static bool is_depthwise(const struct convolution *c)
{
    return c->groups == c->window.channels && c->groups == c->out_channels;
}

/* For one group, and so many pixels. */
static struct product product_for(const struct job *job, void *patches, void *filter, void *outputs,
                                  int64_t pixels)
{
    struct product p = {job->dtype, .c_stride = job->width, .is_lanewise = job->is_depthwise};
    p.n = job->group_out;
    p.a.data = patches;
    if (job->result == OUTPUTS) {
        p.m = pixels;
        p.k = job->patch_size;
        p.a_rows = job->pixel_offsets;
        p.a_columns = job->patch_offsets;
        p.b = row_major(filter, job->width, false);
        p.c = outputs;
        p.use = job->use;
        if (job->filter_is_packed) mark_packed(&p);
    } else if (job->result == FILTER) {
        p.m = job->patch_size;
        p.k = pixels;
        p.a.row_stride = !job->is_depthwise; /* most rows are neighbours, as if it were transposed */
        p.a_rows = job->patch_offsets;
        p.a_columns = job->pixel_offsets;
        p.b = row_major(outputs, job->width, false);
        p.c = filter;
    } else {
        /* For each run of a patch whose elements are neighbours. */
        const struct box_axis *across = &job->boxes.axes[BOX_AXES - 1];
        bool joins_taps = across->tap_step == job->group_in && !job->is_depthwise && !job->shares_products;
        p.m = pixels;
        p.n = job->is_depthwise ? job->width : job->group_in * (joins_taps ? across->window.taps : 1);
        p.k = job->is_depthwise ? 1 : job->group_out;
        p.a = row_major(outputs, job->width, false);
        p.b = row_major(filter, job->width, !job->is_depthwise);
        p.c = patches;
        p.c_rows = job->pixel_offsets;
        p.accumulates = true;
    }
    return p;
}

static void multiply(struct job *job, const struct product *product, void *scratch)
{
    if (!job->shares_products)
        gemm_loops(job->dtype)->multiply(product, scratch);
    else if (job->status == TG_OK)
        job->status = tgi_multiply(product, job->who);
}

static void add_to_patches(struct job *job, const struct product *first, void *scratch)
{
    struct product p = *first;
    for (int64_t i = 0; i < job->patch_size; i += job->is_depthwise ? 1 : p.n) {
        p.b.data = const_element_at(first->b.data, i * job->width, p.dtype);
        p.c = element_at(first->c, job->patch_offsets[i], p.dtype);
        multiply(job, &p, scratch);
    }
}

static void convolve_box(struct job *job, int64_t index, void *filter, bool adds_to_filter, int worker)
{
    const struct boxes *boxes = &job->boxes;
    struct box box = tgi_box_at(boxes, index);
    tg_dtype dtype = job->dtype;
    char *copy = job->scratch + (size_t)worker * job->worker_bytes, *scratch = copy + job->copy_bytes;
    void *patches = boxes->copy_size ? copy : element_at(job->data[IMAGES], box.corner, dtype);
    void *outputs = element_at(job->data[OUTPUTS], box.pixel * job->convolution->out_channels, dtype);
    if (job->result == IMAGES)
        memset(copy, 0, job->copy_bytes);
    else if (boxes->copy_size)
        patches_loops(dtype)->read(boxes, &box, job->data[IMAGES], copy);

    for (int64_t group = 0; group < job->groups; group++) {
        int64_t column = group * job->group_out;
        struct product p = product_for(job, element_at(patches, group * job->group_in, dtype),
                                       element_at(filter, column, dtype), element_at(outputs, column, dtype),
                                       box.pixels / job->fold);
        if (job->result == OUTPUTS && job->bias) p.bias = const_element_at(job->bias, column, dtype);
        p.accumulates |= adds_to_filter;
        if (job->result == IMAGES)
            add_to_patches(job, &p, scratch);
        else
            multiply(job, &p, scratch);
    }
    if (job->result == IMAGES && boxes->copy_size)
        patches_loops(dtype)->add(boxes, &box, job->data[IMAGES], copy);
}

static void compute_outputs(void *context, int64_t begin, int64_t end, int worker)
{
    struct job *job = context;
    for (int64_t i = begin; i < end; i++) convolve_box(job, i, job->data[FILTER], false, worker);
}

static int64_t sets_of_images(const struct job *job)
{
    return divide_up(job->convolution->window.images, job->boxes.axes[0].outputs);
}

/* Patches overlap, so one thread takes all the boxes of an image. */
static void compute_images(void *context, int64_t begin, int64_t end, int worker)
{
    struct job *job = context;
    const struct box_axis *axis = &job->boxes.axes[0];
    int64_t boxes = job->boxes.count / sets_of_images(job), channels = job->boxes.channels;
    for (int64_t set = begin; set < end; set++) {
        int64_t first = set * axis->outputs,
                size = min64(axis->outputs, axis->window.input - first) * axis->image_stride;
        void *images = element_at(job->data[IMAGES], first * axis->image_stride, job->dtype);
        struct product start = {job->dtype, size / channels, channels,         0, {images}, {images},
                                images,     channels,        .bias = job->bias};
        gemm_loops(job->dtype)->multiply(&start, NULL);
        compute_outputs(context, set * boxes, (set + 1) * boxes, worker);
        start.use = job->use;
        if (job->use) tgi_activate_block(&start, 0, start.m, 0, channels);
    }
}

/* Each part of the boxes sums a filter of its own. */
static void compute_filters(void *context, int64_t begin, int64_t end, int worker)
{
    struct job *job = context;
    int64_t size = job->patch_size * job->width, count = job->boxes.count;
    for (int64_t part = begin; part < end; part++) {
        void *filter = element_at(job->data[FILTER], part * size, job->dtype);
        for (int64_t first = count * part / job->workers, i = first; i < count * (part + 1) / job->workers; i++)
            convolve_box(job, i, filter, i > first, worker);
    }
}

static tg_status sum_filters(struct job *job)
{
    int64_t columns = job->convolution->out_channels;
    struct value sum = {.data = job->data[FILTER],
                        .size = job->patch_size * columns,
                        .dtype = job->dtype,
                        .shape = TG_DIMS(job->patch_size, columns)};
    if (job->workers * job->fold == 1) {
        compute_filters(job, 0, 1, 0);
        return TG_OK;
    }
    struct value parts = {.size = job->workers * job->fold * sum.size,
                          .dtype = job->dtype,
                          .shape = TG_DIMS(job->workers, job->patch_size, job->fold, columns)};
    if (!(parts.data = job->data[FILTER] = tgi_alloc(1, bytes_of(&parts), job->who))) return TG_ERROR_MEMORY;
    tgi_run_on_workers(compute_filters, job, job->workers, 1, job->workers);
    tg_status status = tgi_reduce(&tgi_by_sum, &parts, 1 << 0 | 1 << 2, &sum, job->who);
    tgi_free(parts.data);
    return status;
}

/* Repeats each row of the filter, and the bias, for every pixel that is folded. */
static tg_status convolve_folded(struct job *job)
{
    size_t row_bytes = (size_t)job->convolution->out_channels * dtype_size(job->dtype);
    SCOPED char *rows = tgi_alloc(as_size((job->patch_size + 1) * job->fold), row_bytes, job->who);
    if (!rows) return TG_ERROR_MEMORY;
    char *to = rows;
    size_t bytes = row_bytes * (size_t)job->fold;
    for (int64_t i = 0; i < job->patch_size + (job->bias != NULL); i++, to += bytes) {
        memcpy(to, i < job->patch_size ? (char *)job->data[FILTER] + (size_t)i * row_bytes : job->bias,
               row_bytes);
        for (size_t done = row_bytes; done < bytes; done *= 2)
            memcpy(to + done, to, done < bytes - done ? done : bytes - done);
    }
    job->data[FILTER] = rows;
    if (job->bias) job->bias = to - bytes;
    tgi_run_on_workers(compute_outputs, job, job->boxes.count, 1, job->workers);
    return TG_OK;
}

static void plan(struct job *job)
{
    const struct convolution *c = job->convolution;
    const struct window *w = &c->window;
    const struct window_axis *across = &w->axes[ACROSS];
    job->is_depthwise = is_depthwise(c);
    bool folds = job->is_depthwise && job->result != IMAGES &&
                 w->channels % patches_loops(job->dtype)->lanes != 0 && across->stride == 1 &&
                 across->dilation <= across->output && across->output * w->channels <= LONGEST_FOLD;
    job->fold = folds ? across->output : 1;
    job->groups = job->is_depthwise ? 1 : c->groups;
    job->group_in = w->channels / c->groups;
    job->width = c->out_channels * job->fold;
    job->group_out = job->width / job->groups;
    job->patch_size = taps_of(w) * job->group_in;

    int64_t pixels = output_pixels(w);
    double work = (double)job->patch_size * (double)c->out_channels / (job->is_depthwise ? 16 : 40) + 2;
    int workers = tgi_workers_for(divide_up(pixels, 32), (double)pixels * work);
    /* With few pixels each, threads would spend their time on all reading, or summing, a whole filter. */
    int64_t panels = min64(w->channels, c->out_channels) / gemm_loops(job->dtype)->tile_columns;
    job->shares_products = c->groups == 1 && tg_threads() > 1 && pixels < workers * (int64_t)FEWEST_PIXELS &&
                           panels >= max64(workers, 2);
    if (job->shares_products) workers = 1;
    int64_t most = BOX_BYTES / (w->channels * (int64_t)dtype_size(job->dtype));
    most = folds ? max64(most, FEWEST_FOLDED_ROWS * job->fold) : min64(max64(most, FEWEST_PIXELS), MOST_PIXELS);
    tgi_plan_boxes(&job->boxes, w, max64(min64(most, divide_up(pixels, workers)), job->fold));
    job->workers = (int)min64(workers, job->result == IMAGES ? sets_of_images(job) : job->boxes.count);
}

static tg_status run_job(struct job *job)
{
    plan(job);
    int64_t pixels = job->boxes.most_pixels / job->fold;
    struct product largest = product_for(job, NULL, NULL, NULL, pixels);
    job->copy_bytes = (size_t)round_up(job->boxes.copy_size * (int64_t)dtype_size(job->dtype), BLOCK_ALIGNMENT);
    job->worker_bytes = job->copy_bytes + gemm_loops(job->dtype)->scratch_bytes(&largest);
    size_t bytes = (size_t)job->workers * job->worker_bytes;
    SCOPED char *scratch = job->scratch =
        tgi_alloc(1, bytes + (size_t)(pixels + job->patch_size) * sizeof(int64_t), job->who);
    if (!scratch) return TG_ERROR_MEMORY;
    job->pixel_offsets = (int64_t *)(void *)(job->scratch + bytes);
    job->patch_offsets = job->pixel_offsets + pixels;
    tgi_list_pixels(&job->boxes, job->fold > 1, job->pixel_offsets);
    tgi_list_patch(&job->boxes, job->group_in, job->patch_offsets);

    tg_status status = TG_OK;
    if (job->result == FILTER)
        status = sum_filters(job);
    else if (job->result == IMAGES)
        tgi_run_on_workers(compute_images, job, sets_of_images(job), 1, job->workers);
    else if (job->fold > 1)
        status = convolve_folded(job);
    else
        tgi_run_on_workers(compute_outputs, job, job->boxes.count, 1, job->workers);
    return status ? status : job->status;
}

/* Without strides, the images are a convolution of the outputs with the filter turned round. That stores each
 * sum once, but it has a lane for each channel only, and few pixels do not repay turning a large filter. */
static bool suits_turning(const struct convolution *c, tg_dtype dtype)
{
    const struct window_axis *axes = c->window.axes;
    int64_t channels = c->window.channels;
    bool fills_lanes = channels >= min64(c->out_channels, 2 * patches_loops(dtype)->lanes * c->groups);
    return axes[DEEP].stride == 1 && axes[DOWN].stride == 1 && axes[ACROSS].stride == 1 &&
           (fills_lanes || axes[ACROSS].taps == 1) && output_pixels(&c->window) >= channels / c->groups;
}

static tg_status run_turned(const struct job *job)
{
    const struct convolution *c = job->convolution;
    struct convolution turned = *c;
    turned.window.channels = c->out_channels;
    turned.out_channels = c->window.channels;
    for (int i = 0; i < WINDOW_AXES; i++) {
        const struct window_axis *axis = &c->window.axes[i];
        turned.window.axes[i] = (struct window_axis){
            axis->output, axis->input, axis->taps, 1, axis->dilation, span_of(axis) - 1 - axis->padding};
    }
    tg_dtype dtype = job->dtype;
    int64_t taps = taps_of(&c->window), in = c->window.channels / c->groups, out = c->out_channels / c->groups;
    int64_t tap_size = in * c->out_channels;
    SCOPED void *filter = tgi_alloc(as_size(taps * tap_size), dtype_size(dtype), job->who);
    if (!filter) return TG_ERROR_MEMORY;
    for (int64_t tap = 0; tap < taps; tap++) {
        void *to = element_at(filter, tap * tap_size, dtype),
             *from = element_at(job->data[FILTER], (taps - 1 - tap) * tap_size, dtype);
        if (is_depthwise(c)) memcpy(to, from, (size_t)tap_size * dtype_size(dtype));
        for (int64_t group = 0; !is_depthwise(c) && group < c->groups; group++)
            transpose_loops(dtype)->copy(element_at(to, group * in, dtype), c->window.channels,
                                         element_at(from, group * out, dtype), c->out_channels, in, out);
    }
    struct job forward = {&turned,   OUTPUTS,  dtype,          {job->data[OUTPUTS], filter, job->data[IMAGES]},
                          job->bias, job->use, .who = job->who};
    return run_job(&forward);
}

tg_status tgi_convolve(const struct convolution *convolution, enum role result,
                       const struct convolution_operands *operands, const char *who)
{
    struct job job = {convolution,
                      result,
                      operands->dtype,
                      .bias = operands->bias,
                      .use = convolution->use.activation ? &convolution->use : NULL,
                      .filter_is_packed = operands->filter_is_packed,
                      .who = who};
    memcpy(job.data, operands->data, sizeof job.data);
    return result == IMAGES && suits_turning(convolution, job.dtype) ? run_turned(&job) : run_job(&job);
}
