/* Matrix products, and the windows of convolutions and pools. */
#include "extras/export_c/kernel.h"
#include "ops/images/convolve.h"
#include "ops/images/pooling.h"

/* Adds the bias c, if there is one, and applies the activation that the attributes start with. */
static void finish_layer(struct kernel *kernel)
{
    const struct activation_use *use = kernel->step->attrs;
    int64_t width = last_length(&kernel->y->shape);
    const char *sum = kernel->c ? "$y + $c" : "$y";
    tgi_start_again(kernel);
    if (!kernel->c && !use->activation) return;
    LOOP(kernel, kernel->y->size / width, width);
    LOOP(kernel, width, 1, [C] = kernel->c != NULL);
    tgi_code(kernel, "$y = %s;", use->activation ? PHRASE("%s.value", tgi_point_phrase(use, sum).text) : sum);
}

/* ---- Matrices ---- */

static void multiply(struct kernel *kernel, int64_t m, int64_t n, int64_t k, bool turns_a, bool turns_b)
{
    if (k == 0) {
        tgi_start_again(kernel);
        tgi_fill_result(kernel, "0");
    } else if (!turns_a && (n == 1 || (turns_b && m < 4)) && k >= 32) {
        LOOP(kernel, m, n, k);
        LOOP(kernel, n, 1, 0, k);
        tgi_code(kernel, "$y = total_of_products$_(&$a, &$b, %d);", (int)k);
    } else {
        tgi_code(kernel,
                 "multiply%s$_(&$y, &$a, &$b, (struct product$_){%d, %d, %d, %d, %d, %d, %d, %d, false});",
                 m < 4 ? "_rows" : "", (int)m, (int)n, (int)k, (int)(turns_a ? 1 : k), (int)(turns_a ? m : 1),
                 (int)(turns_b ? 1 : n), (int)(turns_b ? k : 1), (int)n);
    }
}

static void matmul(struct kernel *kernel)
{
    tg_dims a = kernel->a->shape, b = kernel->b->shape, y = kernel->y->shape;
    bool turns_a = ATTRIBUTE(kernel, bool, "transpose_a"), turns_b = ATTRIBUTE(kernel, bool, "transpose_b");
    if (b.count == 1) {
        tgi_insert_axis(&b, 1, 1);
        tgi_insert_axis(&y, y.count, 1);
    }
    if (a.count == 1) {
        tgi_insert_axis(&a, 0, 1);
        tgi_insert_axis(&y, y.count - 1, 1);
    }
    int64_t m = y.at[y.count - 2], n = last_length(&y), k = a.at[a.count - 1 - turns_a];
    if (b.count == 2 && !turns_a) m = kernel->y->size / n; /* against one b, a batch is one tall matrix */
    for (int back = y.count; m * n < kernel->y->size && back > 2; back--)
        LOOP(kernel, y.at[y.count - back], tgi_broadcast_stride(&y, back), tgi_broadcast_stride(&a, back),
             tgi_broadcast_stride(&b, back));
    multiply(kernel, m, n, k, turns_a, turns_b);
}

static void affine(struct kernel *kernel)
{
    int64_t n = last_length(&kernel->y->shape);
    multiply(kernel, kernel->y->size / n, n, kernel->b->shape.at[0], false, false);
    finish_layer(kernel);
}

/* ---- Windows. The free indices are the place in the image, along each of its axes. ---- */

/* For each operand, which role's layout it has; or none. */
enum { NO_ROLE = -1 };
struct sliding {
    const struct window *window;
    int64_t out_channels, tap_size;
    int roles[FREE_INDEX];
};

static void add_role_loop(struct kernel *kernel, const struct sliding *sliding, struct kernel_loop loop,
                          const int64_t strides[3])
{
    for (int i = Y; i <= C; i++)
        loop.strides[i] = sliding->roles[i] == NO_ROLE ? 0 : strides[sliding->roles[i]];
    tgi_add_loop(kernel, &loop);
}

/* The elements from one place to the next along an axis, where -1 is that of the images. */
static void find_strides(const struct sliding *sliding, int axis, int64_t strides[3])
{
    strides[IMAGES] = sliding->window->channels;
    strides[FILTER] = sliding->tap_size;
    strides[OUTPUTS] = sliding->out_channels;
    for (const struct window_axis *later = sliding->window->axes + (axis + 1);
         later < sliding->window->axes + WINDOW_AXES; later++) {
        strides[IMAGES] *= later->input;
        strides[FILTER] *= later->taps;
        strides[OUTPUTS] *= later->output;
    }
}

static void add_image_loop(struct kernel *kernel, const struct sliding *sliding)
{
    int64_t strides[3];
    find_strides(sliding, -1, strides);
    strides[FILTER] = 0;
    add_role_loop(kernel, sliding, (struct kernel_loop){sliding->window->images}, strides);
}

/* The loop stays at its first output if `is_fixed`. */
static void add_output_loop(struct kernel *kernel, const struct sliding *sliding, int axis, bool is_fixed)
{
    const struct window_axis *along = &sliding->window->axes[axis];
    struct kernel_loop loop = {is_fixed ? 1 : along->output};
    int64_t strides[3];
    find_strides(sliding, axis, strides);
    for (int i = Y; i <= C; i++)
        if (sliding->roles[i] == IMAGES) kernel->starts[i] -= along->padding * strides[IMAGES];
    kernel->starts[FREE_INDEX + axis] = -along->padding;
    loop.strides[FREE_INDEX + axis] = along->stride;
    add_role_loop(kernel, sliding, loop,
                  (int64_t[]){[IMAGES] = along->stride * strides[IMAGES], [OUTPUTS] = strides[OUTPUTS]});
}

static void add_output_loops(struct kernel *kernel, const struct sliding *sliding)
{
    add_image_loop(kernel, sliding);
    for (int axis = 0; axis < WINDOW_AXES; axis++) add_output_loop(kernel, sliding, axis, false);
}

static void add_tap_loops(struct kernel *kernel, const struct sliding *sliding, bool skips_padding)
{
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        const struct window_axis *along = &sliding->window->axes[axis];
        int64_t strides[3];
        struct kernel_loop loop = {along->taps};
        find_strides(sliding, axis, strides);
        loop.strides[FREE_INDEX + axis] = along->dilation;
        add_role_loop(kernel, sliding, loop,
                      (int64_t[3]){[IMAGES] = along->dilation * strides[IMAGES], [FILTER] = strides[FILTER]});
        if (skips_padding && reaches_padding(along))
            tgi_skip_if_outside(kernel, FREE_INDEX + axis, along->input);
    }
}

/* All of a convolution's loops but that over a group's channels out, which is returned. */
static struct kernel_loop add_convolution_loops(struct kernel *kernel, const struct sliding *sliding,
                                                bool skips_padding)
{
    int64_t groups = ((const struct convolution *)kernel->step->attrs)->groups;
    int64_t in = sliding->window->channels / groups, out = sliding->out_channels / groups;
    add_output_loops(kernel, sliding);
    add_tap_loops(kernel, sliding, skips_padding);
    add_role_loop(kernel, sliding, (struct kernel_loop){groups},
                  (int64_t[]){[IMAGES] = in, [FILTER] = out, [OUTPUTS] = out});
    add_role_loop(kernel, sliding, (struct kernel_loop){in},
                  (int64_t[3]){[IMAGES] = 1, [FILTER] = sliding->out_channels});
    return (struct kernel_loop){out};
}

static const int64_t across_channels_out[] = {[FILTER] = 1, [OUTPUTS] = 1};

/* Each tap is a product for each row of outputs, whose channels are taken some at a time. */
static void convolve_by_products(struct kernel *kernel, const struct sliding *sliding, int64_t groups)
{
    const struct window_axis *axes = sliding->window->axes, *row = &axes[ACROSS];
    enum role role = (enum role)sliding->roles[Y];
    int out_step = (int)sliding->out_channels, in_step = (int)(row->stride * sliding->window->channels);
    int64_t all_in = sliding->window->channels / groups, all_out = out_step / groups,
            width = 64 / (int64_t)dtype_size(kernel->dtype);
    int in = (int)(role == FILTER ? all_in : divisor_of(all_in, role == IMAGES ? width : 32)),
        out = (int)divisor_of(all_out, role == IMAGES ? 32 : width);
    add_image_loop(kernel, sliding);
    add_tap_loops(kernel, sliding, false);
    add_role_loop(kernel, sliding, (struct kernel_loop){groups},
                  (int64_t[]){[IMAGES] = all_in, [FILTER] = all_out, [OUTPUTS] = all_out});
    add_role_loop(kernel, sliding, (struct kernel_loop){all_in / in},
                  (int64_t[3]){[IMAGES] = in, [FILTER] = (int64_t)in * out_step});
    add_role_loop(kernel, sliding, (struct kernel_loop){all_out / out},
                  (int64_t[]){[FILTER] = out, [OUTPUTS] = out});
    int depth = role == IMAGES ? out : in, columns = role == IMAGES ? in : out;
    if (role != FILTER)
        tgi_code(kernel, "$T panel[%d] ALIGNED;\nfill_panel$_(panel, %d, &$b, %d, %d, %d, %d);",
                 depth * columns, columns, depth, columns, role == IMAGES ? 1 : out_step,
                 role == IMAGES ? out_step : 1);
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        add_output_loop(kernel, sliding, axis, axis == ACROSS);
        if (axis != ACROSS && reaches_padding(&axes[axis]))
            tgi_skip_if_outside(kernel, FREE_INDEX + axis, axes[axis].input);
    }
    if (reaches_padding(row))
        tgi_code(
            kernel,
            "int first = outputs_before$_(0, @6, %d, %d), count = outputs_before$_(%d, @6, %d, %d) - first;",
            (int)row->stride, (int)row->output, (int)row->input, (int)row->stride, (int)row->output);
    else
        tgi_code(kernel, "int first = 0, count = %d;", (int)row->output);
    int y_step = role == IMAGES ? in_step : out_step, a_step = role == IMAGES ? out_step : in_step;
    if (role == FILTER)
        tgi_code(kernel,
                 "if (count > 0) multiply_narrow$_(&$y, &a[@1 + %d * first], &b[@2 + %d * first], (struct "
                 "product$_){%d, %d, count, 1, %d, %d, 1, %d, true}, %d);",
                 in_step, out_step, in, out, in_step, out_step, out_step, out);
    else
        tgi_code(kernel,
                 "if (count > 0) multiply_narrow$_(&y[@0 + %d * first], &a[@1 + %d * first], panel, (struct "
                 "product$_){count, %d, %d, %d, 1, %d, 1, %d, true}, %d);",
                 y_step, a_step, columns, depth, a_step, columns, y_step, columns);
}

/* The zeros of the padding count only against what is not finite. */
static void multiply_padding(struct kernel *kernel, const struct sliding *sliding)
{
    const struct window_axis *axes = sliding->window->axes;
    if (!reaches_padding(&axes[0]) && !reaches_padding(&axes[1]) && !reaches_padding(&axes[2])) return;
    tgi_start_again(kernel);
    tgi_code(kernel, "if (!are_finite$_(b, %d)) {", (int)kernel->b->size);
    add_role_loop(kernel, sliding, add_convolution_loops(kernel, sliding, false), across_channels_out);
    tgi_code(kernel, "if ((unsigned)(@4) >= %d || (unsigned)(@5) >= %d || (unsigned)(@6) >= %d) $y += 0 * $b;",
             (int)axes[0].input, (int)axes[1].input, (int)axes[2].input);
    tgi_start_again(kernel);
    tgi_code(kernel, "}");
}

static void convolve_for(struct kernel *kernel, enum role y, enum role a, enum role b)
{
    const struct convolution *convolution = kernel->step->attrs;
    int64_t out_channels = convolution->out_channels, in = convolution->window.channels / convolution->groups;
    struct sliding sliding = {
        &convolution->window, out_channels, in * out_channels, {(int)y, (int)a, (int)b, NO_ROLE}};
    tgi_fill_result(kernel, "0");
    bool has_terms = kernel->a->size > 0 && kernel->b->size > 0;
    if (has_terms && in >= 4 && out_channels / convolution->groups >= 4) {
        convolve_by_products(kernel, &sliding, convolution->groups);
    } else if (has_terms) {
        struct kernel_loop last = add_convolution_loops(kernel, &sliding, true);
        if (y == IMAGES && last.length >= 16) {
            tgi_code(kernel, "$y += total_of_products$_(&$a, &$b, %d);", (int)last.length);
        } else {
            add_role_loop(kernel, &sliding, last, across_channels_out);
            tgi_code(kernel, "$y = v_fma$_($a, $b, $y);");
        }
    }
    if (has_terms && y != IMAGES) multiply_padding(kernel, &sliding);
    finish_layer(kernel);
}

static void convolve(struct kernel *kernel) { convolve_for(kernel, OUTPUTS, IMAGES, FILTER); }
static void convolve_back(struct kernel *kernel) { convolve_for(kernel, IMAGES, OUTPUTS, FILTER); }
static void convolve_for_filter(struct kernel *kernel) { convolve_for(kernel, FILTER, IMAGES, OUTPUTS); }

/* With b and c, which are the images and their maxima, a window's weight is all on its first maximum. */
static void pool_for(struct kernel *kernel, enum role y, enum role a)
{
    const struct window *window = &((const struct pool *)kernel->step->attrs)->made;
    struct sliding sliding = {window, window->channels, 0, {(int)y, (int)a, IMAGES, OUTPUTS}};
    const int64_t across_channels[] = {[IMAGES] = 1, [OUTPUTS] = 1};
    bool finds_maxima = kernel->writer->code;
    tgi_fill_result(kernel, finds_maxima ? "-INFINITY" : "0");
    add_output_loops(kernel, &sliding);
    if (kernel->c) {
        int64_t lanes = divisor_of(window->channels, 32);
        add_role_loop(kernel, &sliding, (struct kernel_loop){window->channels / lanes},
                      (int64_t[]){[IMAGES] = lanes, [OUTPUTS] = lanes});
        tgi_code(kernel, "int are_found[%d] = {0};", (int)lanes);
        add_tap_loops(kernel, &sliding, true);
        tgi_code(kernel,
                 "for (int lane = 0; lane < %d; lane++) {\n$T element = b[@2 + lane];\n"
                 "int is_first = ((element == c[@3 + lane]) | (element != element)) > are_found[lane];\n"
                 "y[@0 + lane] += v_if$_(is_first, a[@1 + lane]);\nare_found[lane] |= is_first;\n}",
                 (int)lanes);
        return;
    }
    if (!finds_maxima)
        tgi_code(kernel, "$T taps = ($T)(taps_inside$_(@5, %d, %d) * taps_inside$_(@6, %d, %d));",
                 (int)window->axes[DOWN].taps, (int)window->axes[DOWN].input, (int)window->axes[ACROSS].taps,
                 (int)window->axes[ACROSS].input);
    add_tap_loops(kernel, &sliding, true);
    add_role_loop(kernel, &sliding, (struct kernel_loop){window->channels}, across_channels);
    tgi_code(kernel, "%s", finds_maxima ? kernel->writer->code : "$y += $a / taps;");
}

static void pool(struct kernel *kernel) { pool_for(kernel, OUTPUTS, IMAGES); }
static void pool_back(struct kernel *kernel) { pool_for(kernel, IMAGES, OUTPUTS); }

const struct writer tgi_product_writers[] = {
    {"matmul", matmul},
    {"affine", affine},
    {"convolve", convolve},
    {"convolve_back", convolve_back},
    {"convolve_for_filter", convolve_for_filter},
    {"max_pool", pool, "$y = v_maximum$_($a, $y);"},
    {"avg_pool pool_gather", pool},
    {"pool_scatter", pool_back},
    {NULL},
};
