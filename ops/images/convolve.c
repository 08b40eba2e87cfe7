/* Patches are laid out a few at a time, in scratch space that stays in cache, and meet the filter in a matrix
 * product. */
#include "ops/images/convolve.h"

#include "ops/matmul/gemm.h"
#include "ops/reductions/reduce.h"
#include "ops/registry.h"
#include "ops/unbroadcast.h"
#include "runtime/platform/pool.h"

enum role { IMAGES, FILTER, OUTPUTS };

enum { PATCH_BYTES = 96 << 10, FEWEST_PIXELS = 48, MOST_PIXELS = 768 };

/* Which role an op computes, and which its two inputs have. */
struct roles {
    enum role result, inputs[2];
};

struct job {
    const struct convolution *convolution;
    enum role result;
    tg_dtype dtype;
    void *data[3]; /* by role */
    const void *bias;
    int64_t patch_size, image_pixels, pixels;
    int64_t step; /* pixels whose patches are laid out at once */
    int parts;    /* of the pixels, each of which sums a filter of its own */
    char *scratch;
    size_t patch_bytes, worker_bytes;
};

static struct product product_for(const struct job *job, void *patches, int64_t pixel, int64_t count,
                                  void *filter)
{
    int64_t k = job->patch_size, n = job->convolution->out_channels;
    void *outputs = element_at(job->data[OUTPUTS], pixel * n, job->dtype);
    const struct activation_use *use = &job->convolution->use;
    switch (job->result) {
    case OUTPUTS:
        return (struct product){job->dtype,
                                count,
                                n,
                                k,
                                row_major(patches, k, false),
                                row_major(filter, n, false),
                                outputs,
                                n,
                                .bias = job->bias,
                                .use = use->activation ? use : NULL};
    case IMAGES:
        return (struct product){
            job->dtype, count, k, n, row_major(outputs, n, false), row_major(filter, n, true), patches, k};
    default:
        return (struct product){job->dtype,
                                k,
                                n,
                                count,
                                row_major(patches, k, true),
                                row_major(outputs, n, false),
                                filter,
                                n,
                                .accumulates = true};
    }
}

static void multiply_depthwise(const struct job *job, const struct product *p, int64_t count)
{
    int64_t channels = job->convolution->out_channels, k = job->patch_size;
    const int64_t strides[3][3][2] = {[OUTPUTS] = {{channels, 0}, {k, channels}, {0, channels}},
                                      [IMAGES] = {{k, channels}, {channels, 0}, {0, channels}},
                                      [FILTER] = {{0, channels}, {k, channels}, {channels, 0}}};
    if (!p->accumulates) memset(p->c, 0, (size_t)(p->m * p->n) * dtype_size(p->dtype));
    window_loops(p->dtype)->multiply_depthwise(p->c, p->a.data, p->b.data, strides[job->result], count,
                                               k / channels, channels);
}

static void convolve_pixels(const struct job *job, int64_t begin, int64_t end, void *filter, int worker)
{
    const struct window *window = &job->convolution->window;
    const struct window_loops *loops = window_loops(job->dtype);
    char *patches = job->scratch + (size_t)worker * job->worker_bytes;
    for (int64_t pixel = begin; pixel < end; pixel += job->step) {
        int64_t count = min64(job->step, end - pixel);
        struct product product = product_for(job, patches, pixel, count, filter);
        if (job->result != IMAGES) loops->read_patches(window, job->data[IMAGES], patches, pixel, count);
        if (job->convolution->is_depthwise)
            multiply_depthwise(job, &product, count);
        else
            gemm_loops(job->dtype)->multiply(&product, patches + job->patch_bytes);
        if (job->result == IMAGES) loops->add_patches(window, job->data[IMAGES], patches, pixel, count);
    }
}

static void compute_outputs(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    convolve_pixels(job, begin, end, job->data[FILTER], worker);
}

/* Patches overlap, so one thread takes a whole image. */
static void compute_images(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    const struct window *window = &job->convolution->window;
    int64_t image_size = window->down.input * window->across.input * window->channels;
    for (int64_t image = begin, count = max64(job->step / job->image_pixels, 1); image < end; image += count) {
        count = min64(count, end - image);
        memset(element_at(job->data[IMAGES], image * image_size, job->dtype), 0,
               (size_t)(count * image_size) * dtype_size(job->dtype));
        convolve_pixels(job, image * job->image_pixels, (image + count) * job->image_pixels, job->data[FILTER],
                        worker);
    }
}

static int64_t filter_size(const struct job *job)
{
    return job->patch_size * (job->convolution->is_depthwise ? 1 : job->convolution->out_channels);
}

static void compute_filters(void *context, int64_t begin, int64_t end, int worker)
{
    const struct job *job = context;
    for (int64_t part = begin; part < end; part++) {
        void *filter = element_at(job->data[FILTER], part * filter_size(job), job->dtype);
        memset(filter, 0, (size_t)filter_size(job) * dtype_size(job->dtype));
        convolve_pixels(job, job->pixels * part / job->parts, job->pixels * (part + 1) / job->parts, filter,
                        worker);
    }
}

static tg_status sum_filters(struct job *job, const struct value *out, const char *who)
{
    struct value parts = {
        .size = job->parts * out->size, .dtype = out->dtype, .shape = TG_DIMS(job->parts, out->size)};
    parts.data = job->data[FILTER] = tgi_alloc((size_t)job->parts, bytes_of(out), who);
    if (!parts.data) return TG_ERROR_MEMORY;
    tgi_run_on_workers(compute_filters, job, job->parts, 1, job->parts);
    tg_status status = tgi_reduce(COMBINE_SUM, &parts, 1, out, who);
    tgi_free(parts.data);
    return status;
}

static tg_status convolution_kernel(const struct call *call)
{
    const struct roles *roles = call->op->family;
    const struct convolution *convolution = call->attrs;
    const struct window *w = &convolution->window;
    const struct value *out = call->out;
    struct job job = {convolution,
                      roles->result,
                      out->dtype,
                      .bias = call->count > 2 && call->in[2] ? call->in[2]->data : NULL,
                      .patch_size = w->down.taps * w->across.taps * w->channels,
                      .image_pixels = w->down.output * w->across.output};
    job.data[roles->result] = out->data;
    for (int i = 0; i < 2; i++) job.data[roles->inputs[i]] = call->in[i]->data;
    job.pixels = w->images * job.image_pixels;
    if (job.result != OUTPUTS && job.pixels * convolution->out_channels == 0) {
        memset(out->data, 0, bytes_of(out));
        return TG_OK;
    }

    int64_t pixel_bytes = job.patch_size * (int64_t)dtype_size(job.dtype);
    job.step = min64(max64(PATCH_BYTES / max64(pixel_bytes, 1) / FEWEST_PIXELS, 1) * FEWEST_PIXELS,
                     min64(MOST_PIXELS, job.pixels));
    struct product largest = product_for(&job, NULL, 0, job.step, NULL);
    job.patch_bytes = (size_t)round_up(job.step * pixel_bytes + BLOCK_ALIGNMENT, BLOCK_ALIGNMENT);
    job.worker_bytes =
        job.patch_bytes +
        (size_t)round_up((int64_t)gemm_loops(job.dtype)->scratch_bytes(&largest), BLOCK_ALIGNMENT);
    job.parts = tgi_workers_for(divide_up(job.pixels, job.step),
                                (double)job.pixels * ((double)filter_size(&job) / 32 + 4));
    if (!(job.scratch = tgi_alloc((size_t)job.parts, job.worker_bytes, call->who))) return TG_ERROR_MEMORY;

    tg_status status = TG_OK;
    if (job.result == OUTPUTS) tgi_run_on_workers(compute_outputs, &job, job.pixels, job.step, job.parts);
    if (job.result == IMAGES)
        tgi_run_on_workers(compute_images, &job, w->images, max64(job.step / job.image_pixels, 1), job.parts);
    if (job.result == FILTER) status = sum_filters(&job, out, call->who);
    tgi_free(job.scratch);
    return status;
}

static tg_status convolution_shape(struct call *call)
{
    const struct convolution *convolution = call->attrs;
    const struct window *w = &convolution->window;
    switch (((const struct roles *)call->op->family)->result) {
    case IMAGES: call->out->shape = input_shape(w); break;
    case OUTPUTS: call->out->shape = output_shape(w, convolution->out_channels); break;
    case FILTER:
        call->out->shape = TG_DIMS(w->down.taps, w->across.taps, w->channels,
                                   convolution->is_depthwise ? 1 : convolution->out_channels);
    }
    return TG_OK;
}

static gradient_rule convolution_gradient;

#define COMPUTES(...)                                                                                   \
    .attrs_size = sizeof(struct convolution), .shape = convolution_shape, .kernel = convolution_kernel, \
    .gradient = convolution_gradient, .family = &(const struct roles)                                   \
    {                                                                                                   \
        __VA_ARGS__                                                                                     \
    }

const struct op tgi_convolve_op = {"convolve",
                                   INPUTS({"x", REAL_DTYPES, INPUT_SAVED}, {"filter", REAL_DTYPES, INPUT_SAVED},
                                          {"bias", REAL_DTYPES, INPUT_OPTIONAL}),
                                   COMPUTES(OUTPUTS, {IMAGES, FILTER})};
const struct op tgi_convolve_back_op = {
    "convolve_back", INPUTS({"x", REAL_DTYPES, INPUT_SAVED}, {"filter", REAL_DTYPES, INPUT_SAVED}),
    COMPUTES(IMAGES, {OUTPUTS, FILTER})};
static const struct op filter_op = {"convolve_for_filter",
                                    INPUTS({"x", REAL_DTYPES, INPUT_SAVED}, {"dy", REAL_DTYPES, INPUT_SAVED}),
                                    COMPUTES(FILTER, {IMAGES, OUTPUTS})};

/* With dy in the result's role, an input's gradient is the op that computes that input's role. */
static void convolution_gradient(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    static const struct op *const ops[] = {
        [IMAGES] = &tgi_convolve_back_op, [FILTER] = &filter_op, [OUTPUTS] = &tgi_convolve_op};
    const struct roles *roles = node->op->family;
    struct convolution convolution = *(const struct convolution *)node->attrs;
    tg_tensor *by_role[3];
    by_role[roles->result] = dy;
    for (int i = 0; i < 2; i++) by_role[roles->inputs[i]] = node->inputs[i];

    if (node->count > 2 && node->wanted[2]) dx[2] = sum_to_input(node, 2, dy);
    for (int i = 0; i < 2; i++) {
        const struct op *op = ops[roles->inputs[i]];
        const enum role *needs = ((const struct roles *)op->family)->inputs;
        if (node->wanted[i])
            dx[i] = tgi_run(op, (tg_tensor *[]){by_role[needs[0]], by_role[needs[1]], TG_NO_TENSOR},
                            op->input_count, &convolution);
    }
}

const struct op *const tgi_convolve_ops[] = {&tgi_convolve_op, &tgi_convolve_back_op, &filter_op, NULL};
