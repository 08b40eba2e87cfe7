/* What is saved is run and must give what the function gives, also on inputs that it was not compiled on. */
#include <math.h>

#include "extras/onnx/file/messages.h"
#include "tests/extras/files/scratch.h"
#include "tests/extras/onnx/runtime.h"
#include "tests/extras/onnx/steps.h"
#include "tests/helpers/allocator.h"

#define FUNCTION(name) static tg_tensor *name(tg_tensor *x, UNUSED const char *op)

static tg_tensor *drawn_input(const struct step *step) { return drawn_tensor(TG_FLOAT32, step->shape, -4, 4); }

static tg_status save_on(const struct step *step, tg_tensor *x)
{
    tg_tensor *y = NULL;
    tg_program *program = tg_compile(run_step, (void *)step, 1, 1);
    ASSERT_OK(tg_run(program, &x, &y));
    tg_status status = tg_onnx_save(program, scratch_path("saved.onnx"));
    tg_program_free(program);
    return status;
}

static tg_status save(const struct step *step) { return save_on(step, drawn_input(step)); }

/* NULL if the run fails. */
static tg_tensor *output_of_saved(tg_tensor *x)
{
    tg_tensor *y = NULL;
    ASSERT_OK(open_saved(scratch_path("saved.onnx")));
    run_saved(&x, 1, &y, 1);
    close_saved();
    return y;
}

static tg_tensor *as_saved(named_function *f, const char *name, tg_tensor *x)
{
    ck_assert_msg(save_on(&(struct step){name, f}, tg_ones_like(x)) == TG_OK, "%s: %s", name,
                  tg_error_message());
    return output_of_saved(x);
}

static void assert_saved_rightly(const struct step *step, tg_tensor *x)
{
    tg_tensor *y = as_saved(step->f, step->name, x), *expected = step->f(x, step->name);
    ck_assert_msg(y, "%s: %s", step->name, tg_error_message());
    tg_dtype dtype = tg_dtype_of(expected);
    double tolerance = dtype == TG_FLOAT64 ? 1e-12 : dtype == TG_FLOAT32 ? 1e-4 : tolerance_in(dtype);
    ASSERT_FOR(wrong_tensor(y, expected, tolerance, tolerance / 5), "%s", step->name);
    ck_assert_int_eq(tg_dtype_of(y), dtype);
}

static int count_nodes(const char *op)
{
    Onnx__ModelProto *model = tgi_onnx_read_model(scratch_path("saved.onnx"));
    int count = 0;
    for (size_t i = 0; i < model->graph->n_node; i++) count += same_text(model->graph->node[i]->op_type, op);
    onnx__model_proto__free_unpacked(model, NULL);
    return count;
}

START_TEST(each_step_comes_back)
{
    const struct step *step = &steps[_i];
    assert_saved_rightly(step, drawn_input(step));
    if (step->needs) ck_assert_int_gt(count_nodes(step->needs), 0);
}
END_TEST

START_TEST(each_activation_comes_back_with_its_slope_at_the_kinks)
{
    ASSERT_OK(tg_register_activation(
        &(tg_activation_definition){"by_formula", .formula = "x > 0 ? x^3 : a * sin(x)",
                                    .attrs = &(tg_attr)WITH_NUMBER("a", 0.3), .attr_count = 1}));
    tg_tensor *x = TG_VECTOR(-7, -3, -2.5F, -1, -0.5F, -0.25F, 0, 0.25F, 0.5F, 1, 2.5F, 3, 4, 6, 7);
    for (int i = 0; i < tg_op_count(); i++)
        if (tg_is_activation(tg_op_name(i)))
            assert_saved_rightly(&(struct step){tg_op_name(i), activation_and_slopes, tg_shape(x)}, x);
}
END_TEST

/* ---- Where ONNX's operators, or ONNX Runtime's, mean something else than their namesakes here ---- */

FUNCTION(norm) { return tg_norm(x, TG_ALL_AXES); }
FUNCTION(to_bytes) { return tg_cast(x, TG_UINT8); }
FUNCTION(to_int32) { return tg_cast(x, TG_INT32); }
FUNCTION(padded_scalar) { return tg_pad(tg_sum(x, TG_ALL_AXES), TG_NO_DIMS, TG_NO_DIMS, 7); }
FUNCTION(log_of_sigmoid) { return tg_log(tg_sigmoid(x)); }
FUNCTION(flat_line) { return tg_add(tg_linear(x, 0, 2), tg_leaky_relu(x, 0)); }
FUNCTION(activated) { return tg_activate(x, op); }
FUNCTION(standardized) { return tg_layer_norm(x, TG_NO_TENSOR, TG_NO_TENSOR, 0); }
FUNCTION(order) { return tg_argsort(x, 0, false); }
FUNCTION(nudged) { return tg_neg(tg_shift(tg_scale(tg_neg(x), 1 + 0x1p-40), -1e-60)); }
FUNCTION(clipped_twice) { return tg_relu6(tg_relu(x)); }
FUNCTION(clipped_bytes) { return tg_clip(x, 300, 400); }
FUNCTION(rounded_on_the_way) { return tg_cast(tg_tile(tg_cast(x, TG_FLOAT16), TG_DIMS(2)), TG_FLOAT32); }
FUNCTION(cubed) { return tg_pow(x, LIST_OF(TG_INT32, 3)); }
FUNCTION(over_minus_one)
{
    return tg_add(tg_floor_div(x, LIST_OF(TG_INT32, -1)), tg_mod(x, LIST_OF(TG_INT32, -1)));
}
FUNCTION(largest_of_many) { return tg_max(tg_tile(x, TG_DIMS(16)), TG_ALL_AXES); }
FUNCTION(clipped_and_signed) { return tg_mul(tg_sign(x), tg_maximum(x, LIST_OF(TG_INT64, 5))); }
FUNCTION(long_sum) { return tg_sum(tg_broadcast_to(x, TG_DIMS(100000, 2)), TG_DIMS(0)); }
FUNCTION(picked) { return tg_gather(TG_VECTOR(5, 6, 7), x, 0); }
FUNCTION(divided) { return tg_floor_div(LIST_OF(TG_INT32, 7), x); }

FUNCTION(counted)
{
    return tg_segment_sum(tg_broadcast_to(x, TG_DIMS(100000)), tg_zeros(TG_INT32, TG_DIMS(100000)), 1);
}

FUNCTION(masked_slope)
{
    tg_tape_begin();
    return backward_by(tg_where(tg_greater(x, tg_scalar(0)), tg_sqrt(x), tg_scalar(0)), x);
}

/* Of charges on a line. Their distances from themselves are masked. */
FUNCTION(forces)
{
    tg_tape_begin();
    tg_tensor *squares = tg_square(tg_sub(tg_expand_dims(x, 1), x));
    tg_tensor *energies = tg_where(tg_greater(squares, tg_scalar(0)), tg_rsqrt(squares), tg_scalar(0));
    return backward_by(tg_scale(energies, -0.5), x);
}

FUNCTION(blind_attention)
{
    tg_tensor *zeros = tg_zeros(TG_FLOAT32, TG_DIMS(2, 1)),
              *mask = TENSOR_OF(TG_BOOL, TG_DIMS(2, 2), 0, 0, 1, 1);
    return tg_attention_with(zeros, zeros, tg_expand_dims(x, 1), mask, NULL);
}

FUNCTION(enlarged)
{
    return tg_resize_with(tg_reshape(x, TG_DIMS(1, 1, 4, 1)), TG_DIMS(1, 8), TG_RESIZE_NEAREST, false);
}

FUNCTION(pooled) { return tg_max_pool(tg_reshape(x, TG_DIMS(1, 1, 4, 1)), TG_DIMS(1, 2)); }

/* With no weights, each step halves the state. */
FUNCTION(last_state)
{
    tg_tensor *zeros = tg_zeros(TG_FLOAT32, TG_DIMS(1, 3)), *h = NULL;
    tg_gru_with(tg_ones(TG_FLOAT32, TG_DIMS(2, 3, 1)), zeros, zeros, TG_NO_TENSOR, TG_NO_TENSOR,
                TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1), 8, 8), x, false, &h);
    return h;
}

FUNCTION(turned_times_vector)
{
    return tg_matmul_with(tg_reshape(x, TG_DIMS(2, 2)), TG_VECTOR(1, 10), true, false);
}

FUNCTION(spread)
{
    tg_conv_options options = {TG_DIMS(3), .padding = TG_PADDING_SAME, .output_padding = TG_DIMS(2)};
    return tg_conv_transpose(tg_reshape(x, TG_DIMS(1, 2, 1)), TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 1, 1), 10),
                             TG_VECTOR(1), &options);
}

#define LIST(...)                                       \
    {                                                   \
        {__VA_ARGS__}, COUNT(((double[]){__VA_ARGS__})) \
    }
#define NO_NUMBER ((double)NAN)

static const struct edge {
    named_function *f;
    tg_dtype dtype;
    struct {
        double at[8];
        int count;
    } x, y; /* with no y, the run must fail */
    double tolerance;
    const char *op;
} edges[] = {
    {norm, TG_FLOAT32, LIST(-3, -4), LIST(5), 1e-6},
    {norm, TG_FLOAT32, LIST(-100, 1e-18), LIST(100), 1e-6},
    {masked_slope, TG_FLOAT32, LIST(-9, 0, 4), LIST(0, 0, 0.25)},
    {forces, TG_FLOAT32, LIST(0, 2), LIST(-0.25, 0.25), 1e-6},
    {blind_attention, TG_FLOAT32, LIST(2, 6), LIST(0, 4)},
    {enlarged, TG_FLOAT32, LIST(4, 8, 0, NO_NUMBER), LIST(4, 4, 8, 8, 0, 0, NO_NUMBER, NO_NUMBER)},
    {pooled, TG_FLOAT32, LIST(NO_NUMBER, 1, -HUGE_VAL, -HUGE_VAL), LIST(NO_NUMBER, -HUGE_VAL)},
    {to_bytes, TG_FLOAT32, LIST(-3, 258, 7.9, NO_NUMBER), LIST(0, 255, 7, 0)},
    {to_int32, TG_FLOAT64, LIST(-3e9, 0x1p31, 0x1p31 - 1.5), LIST(-0x1p31, 0x1p31 - 1, 0x1p31 - 2)},
    {last_state, TG_INT32, LIST(0, 2), LIST(8, 2), 1e-6},
    {last_state, TG_INT32, LIST(0, 4)},
    {turned_times_vector, TG_FLOAT32, LIST(1, 2, 3, 4), LIST(31, 42)},
    {spread, TG_FLOAT32, LIST(2, 3), LIST(21, 1, 1, 31, 1, 1, 1, 1)},
    {padded_scalar, TG_FLOAT32, LIST(2, 3), LIST(5)},
    {activated, TG_BFLOAT16, LIST(2, -HUGE_VAL), LIST(2, -1), .op = "elu"},
    {activated, TG_FLOAT32, LIST(-1e-10), LIST(-1e-10), 1e-6, "elu"},
    {log_of_sigmoid, TG_FLOAT32, LIST(-17, -60), LIST(-17, -60), 1e-6},
    {flat_line, TG_FLOAT32, LIST(-HUGE_VAL, 3), LIST(2, 5)},
    {standardized, TG_FLOAT32, LIST(30000, 30001), LIST(-1, 1), 1e-6},
    {order, TG_FLOAT32, LIST(NO_NUMBER, HUGE_VAL, 1, NO_NUMBER, HUGE_VAL), LIST(2, 1, 4, 0, 3)},
    {nudged, TG_FLOAT64, LIST(1, 0), LIST(1 + 0x1p-40, 1e-60)},
    {clipped_twice, TG_FLOAT64, LIST(-1, 0.1, 7), LIST(0, 0.1, 6)},
    {clipped_bytes, TG_UINT8, LIST(9), LIST(255)},
    {rounded_on_the_way, TG_FLOAT32, LIST(2049), LIST(2048, 2048)},
    {cubed, TG_INT32, LIST(-2, 2049), LIST(-8, 3 * 0x1p22 + 3 * 0x1p11 + 1)},
    {over_minus_one, TG_INT32, LIST(-0x1p31, 5), LIST(-0x1p31, -5)},
    {largest_of_many, TG_INT64, LIST(1, 3e9, 2), LIST(3e9)},
    {clipped_and_signed, TG_INT64, LIST(3e9, 1, 3e9, -2), LIST(3e9, 5, 3e9, -5)},
    {long_sum, TG_FLOAT32, LIST(0.1, 0.7), LIST(1e4, 7e4), 1e-6},
    {counted, TG_FLOAT32, LIST(1), LIST(1e5)},
    {picked, TG_INT32, LIST(2, 0), LIST(7, 5)},
    {picked, TG_INT32, LIST(-1)},
    {divided, TG_INT32, LIST(0)},
};

START_TEST(each_edge_holds)
{
    const struct edge *edge = &edges[_i];
    tg_tensor *y = as_saved(edge->f, edge->op, list_from(edge->dtype, edge->x.at, edge->x.count));
    if (edge->y.count > 0)
        ASSERT_NOTHING_WRONG(wrong_values(y, edge->y.at, edge->y.count, edge->tolerance, 0));
    else
        ASSERT_NULL_WITH(y, tg_error(), "Gather");
}
END_TEST

/* ---- Drawn shapes ---- */

static struct {
    tg_tensor *weights, *bias;
    tg_conv_options options;
    bool transposes[2];
    tg_dims links;
} drawn;

FUNCTION(drawn_convolution)
{
    return (drawn.transposes[0] ? tg_conv_transpose : tg_conv)(x, drawn.weights, drawn.bias, &drawn.options);
}

START_TEST(drawn_convolutions_come_back)
{
    for (int count = 0; count < 150;) {
        int64_t lengths = 1 + draw_below(3), groups = 1 + draw_below(2);
        tg_dims shape = TG_DIMS(2), filter = {0};
        tg_conv_options *options = &drawn.options;
        *options = (tg_conv_options){.groups = groups};
        bool is_transposed = drawn.transposes[0] = draw_below(3);
        for (int i = 0; i < lengths; i++) {
            shape.at[shape.count++] = 1 + draw_below(4);
            filter.at[filter.count++] = 1 + draw_below(3);
            options->strides.at[options->strides.count++] = 1 + draw_below(3);
            options->dilations.at[options->dilations.count++] = 1 + draw_below(2);
            for (int side = 0; side < 2; side++) options->padding.at[options->padding.count++] = draw_below(3);
            if (is_transposed) options->output_padding.at[options->output_padding.count++] = draw_below(3);
        }
        if (draw_below(2)) options->padding = TG_PADDING_SAME;
        shape.at[shape.count++] = 2 * groups;
        filter.at[filter.count++] = 2, filter.at[filter.count++] = 2 * groups;
        tg_dtype dtype = count % 5 ? TG_FLOAT32 : count % 2 ? TG_FLOAT16 : TG_BFLOAT16;
        drawn.weights = drawn_tensor(dtype, filter, -1, 1);
        drawn.bias = drawn_tensor(dtype, TG_DIMS(2 * groups), -1, 1);
        tg_tensor *x = drawn_tensor(dtype, shape, -1, 1);
        if (drawn_convolution(x, NULL)) {
            assert_saved_rightly(&(struct step){"a convolution", drawn_convolution}, x);
            count++;
        }
        tg_error_clear();
    }
}
END_TEST

/* Both factors depend on x, and the product is scaled, since ONNX Runtime fuses those. */
FUNCTION(drawn_product)
{
    tg_tensor *other = tg_mul(drawn.weights, tg_mean(x, TG_ALL_AXES));
    return tg_scale(tg_matmul_with(x, other, drawn.transposes[0], drawn.transposes[1]), 0.1);
}

START_TEST(drawn_products_come_back)
{
    for (int count = 0; count < 150;) {
        tg_dims shapes[2] = {{1 + (int)draw_below(4)}, {1 + (int)draw_below(4)}};
        for (int i = 0; i < 2; i++) {
            for (int axis = 0; axis < shapes[i].count; axis++) shapes[i].at[axis] = draw_below(3) ? 3 : 1;
            drawn.transposes[i] = draw_below(2);
        }
        tg_dtype dtype = count % 2 ? TG_FLOAT32 : TG_FLOAT64;
        drawn.weights = drawn_tensor(dtype, shapes[1], -1, 1);
        tg_tensor *x = drawn_tensor(dtype, shapes[0], 0, 2);
        if (drawn_product(x, NULL)) {
            assert_saved_rightly(&(struct step){"a product", drawn_product}, x);
            count++;
        }
        tg_error_clear();
    }
}
END_TEST

/* ONNX Runtime's optimizer rewrites neighbouring nodes. Each link keeps the shape [2, 4, 4, 8]. */
enum { LINK_COUNT = 22, LINKS_IN_FLOAT64 = 18 };

static tg_tensor *linked(tg_tensor *x, int64_t link)
{
    tg_tensor *matrix = drawn.weights, *filter = tg_reshape(matrix, TG_DIMS(1, 1, 8, 8));
    tg_dims before = TG_DIMS(0, 1, 1, 0), after = TG_DIMS(0, 0, 0, 0), window = TG_DIMS(2, 2),
            by_one = TG_DIMS(1, 1);
    switch (link) {
    case 0: return tg_relu(x);
    case 1: return tg_clip(x, -0.7, 0.3);
    case 2: return tg_leaky_relu(x, 0.3);
    case 3: return tg_scale(x, -0.3);
    case 4: return tg_add(x, drawn.bias);
    case 5: return tg_mul(x, drawn.bias);
    case 6: return tg_div(x, tg_scalar(0.7));
    case 7: return tg_swap_axes(x, 1, 2);
    case 8: return tg_reshape(tg_swap_axes(x, 2, 3), tg_shape(x));
    case 9: return tg_matmul(x, matrix);
    case 10:
        return tg_reshape(tg_dense(tg_reshape(x, TG_DIMS(-1, 8)), matrix, drawn.bias, "relu"), tg_shape(x));
    case 11: return tg_softmax(x, 1);
    case 12: return tg_layer_norm(x, drawn.bias, TG_NO_TENSOR, 0.1);
    case 13: return tg_rms_norm(x, drawn.bias, 0.1);
    case 14: return tg_sub(x, tg_mean_with(x, TG_DIMS(1, 2), true));
    case 15: return tg_mul(tg_reciprocal(tg_shift(tg_square(x), 1)), tg_gelu(x));
    case 16: return tg_add(tg_swish(x), tg_max_with(x, TG_DIMS(3), true));
    case 17: return tg_max_pool_with(tg_pad(x, before, after, 0), window, by_one, TG_PADDING_VALID);
    case 18: return tg_avg_pool_with(tg_pad(x, before, after, 0), window, by_one, TG_PADDING_VALID);
    case 19: return tg_max_pool_with(x, window, by_one, TG_PADDING_SAME);
    case 20: return tg_gelu_erf(x);
    default: return tg_conv(x, filter, drawn.bias, NULL);
    }
}

FUNCTION(drawn_chain)
{
    for (int i = 0; i < drawn.links.count; i++) x = linked(x, drawn.links.at[i]);
    return x;
}

START_TEST(drawn_chains_come_back)
{
    for (int count = 0; count < 200; count++) {
        tg_scope_begin();
        tg_dtype dtype = count % 3 ? TG_FLOAT32 : TG_FLOAT64;
        tg_dims *links = &drawn.links;
        for (links->count = 0; links->count < 4; links->count++)
            links->at[links->count] = draw_below(dtype == TG_FLOAT64 ? LINKS_IN_FLOAT64 : LINK_COUNT);
        drawn.weights = drawn_tensor(dtype, TG_DIMS(8, 8), -0.5, 0.5);
        drawn.bias = drawn_tensor(dtype, TG_DIMS(8), -1, 1);
        tg_tensor *x = drawn_tensor(dtype, TG_DIMS(2, 4, 4, 8), -2, 2);
        if (count % 2) x = tg_slice_update(x, tg_fill(dtype, TG_DIMS(1, 1, 1, 1), NO_NUMBER), TG_DIMS(1, 2));
        char name[64];
        snprintf(name, sizeof name, "links %d %d %d %d in %s", (int)links->at[0], (int)links->at[1],
                 (int)links->at[2], (int)links->at[3], tg_dtype_name(dtype));
        assert_saved_rightly(&(struct step){name, drawn_chain}, x);
        tg_scope_end();
    }
}
END_TEST

/* ---- The file, and what is refused ---- */

START_TEST(images_are_transposed_only_at_the_ends)
{
    ASSERT_OK(save(&(struct step){"", convolutions, DIMS_OF(2, 7, 6, 4)}));
    ck_assert_int_eq(count_nodes("Transpose"), 2);
}
END_TEST

START_TEST(any_allocation_of_a_tensor_may_fail)
{
    struct step step = {"", convolutions, DIMS_OF(1, 7, 6, 4)};
    tg_tensor *x = drawn_input(&step), *y = NULL;
    tg_program *program = tg_compile(run_step, &step, 1, 1);
    ASSERT_OK(tg_run(program, &x, &y));
    use_counting_allocator();
    for (long requests = 0;; requests++) {
        refuse_allocation_after(requests);
        tg_status status = tg_onnx_save(program, scratch_path("saved.onnx"));
        if (!stop_refusing()) break;
        if (status) ASSERT_ERROR(TG_ERROR_MEMORY, "tg_onnx_save: ");
    }
    ASSERT_NOTHING_WRONG(wrong_tensor(output_of_saved(x), y, 1e-4, 2e-5));
    tg_program_free(program);
}
END_TEST

static tg_tensor *gamma_function(tg_tensor *x, UNUSED const char *name) { return tg_lgamma(x); }
static tg_tensor *spectrum(tg_tensor *x, UNUSED const char *name) { return tg_abs(tg_complex(x, x)); }

static tg_tensor *variable;
static tg_tensor *assigning(tg_tensor *x, UNUSED const char *name) { return tg_assign(variable, x) ? NULL : x; }

static tg_tensor *pool_slope(tg_tensor *x, UNUSED const char *name)
{
    tg_tape_begin();
    return backward_by(tg_max_pool(x, TG_DIMS(2, 2)), x);
}

FUNCTION(in_float64)
{
    return tg_conv(tg_cast(x, TG_FLOAT64), tg_ones(TG_FLOAT64, TG_DIMS(1, 1, 1)), TG_NO_TENSOR, NULL);
}
FUNCTION(pool_of_padding) { return tg_max_pool_with(x, TG_DIMS(1, 1), TG_DIMS(1, 1), TG_DIMS(1, 0, 0, 0)); }

START_TEST(what_cannot_be_saved_is_named_and_leaves_no_file)
{
    variable = tg_variable(TG_VECTOR(1, 2));
    ASSERT_FAILS_WITH(save(&(struct step){"", gamma_function, DIMS_OF(2)}), TG_ERROR_ARGUMENT,
                      "tg_onnx_save: 'lgamma' cannot be said in ONNX");
    ASSERT_FAILS_WITH(save(&(struct step){"", spectrum, DIMS_OF(2)}), TG_ERROR_DTYPE,
                      "the result of 'complex' is complex64");
    ASSERT_FAILS_WITH(save(&(struct step){"", assigning, DIMS_OF(2)}), TG_ERROR_ARGUMENT,
                      "tg_onnx_save: the step must change no state");
    ASSERT_FAILS_WITH(save(&(struct step){"", pool_slope, DIMS_OF(1, 2, 2, 1)}), TG_ERROR_ARGUMENT, "max_pool");
    ASSERT_FAILS_WITH(save(&(struct step){"", in_float64, DIMS_OF(1, 2, 1)}), TG_ERROR_DTYPE,
                      "'conv' cannot be saved in float64");
    ASSERT_FAILS_WITH(save(&(struct step){"", pool_of_padding, DIMS_OF(1, 2, 2, 1)}), TG_ERROR_ARGUMENT,
                      "'max_pool' cannot be saved with a window");
    tg_dispose(variable);

    tg_program *program = tg_compile(run_step, NULL, 1, 1);
    ASSERT_FAILS_WITH(tg_onnx_save(program, scratch_path("saved.onnx")), TG_ERROR_ARGUMENT,
                      "tg_onnx_save: 'program' has no plan");
    ASSERT_FAILS_WITH(tg_onnx_save(program, NULL), TG_ERROR_ARGUMENT, "'path'");
    ASSERT_FAILS_WITH(tg_onnx_save(NULL, ""), TG_ERROR_ARGUMENT, "'program'");
    tg_program_free(program);
    ASSERT_FAILS_WITH(tg_onnx_save(program, ""), TG_ERROR_ARGUMENT,
                      "passed to 'tg_onnx_save' must be a tg_program");
    ck_assert_int_eq(count_scratch_files(), 0);
}
END_TEST

/* ---- Namesakes ---- */

static tg_tensor *less_seven(tg_frame *frame) { return tg_shift(frame->inputs[0], -7); }
static double doubled(double x) { return 2 * x; }

FUNCTION(called) { return tg_call(op, &x, 1, NULL, 0); }
FUNCTION(layered) { return tg_dense(x, tg_ones(TG_FLOAT32, TG_DIMS(1, 1)), TG_NO_TENSOR, op); }

/* The names are those that the saver translates, and that the loader's functions have. */
START_TEST(a_users_op_is_not_taken_for_the_built_in_of_its_name)
{
    static const char *const names[] = {
        "lstm",        "gru",           "conv",         "conv_transpose",     "take_along_axis",
        "scatter_add", "strided_slice", "slice_update", "activation_gradient"};
    for (int i = 0; i < COUNT(names); i++) {
        if (i % 2 == _i) {
            ASSERT_OK(
                tg_register_op(&(tg_op_definition){names[i], (const char *[]){"x"}, 1, .forward = less_seven}));
            ASSERT_EXACTLY(as_saved(called, names[i], TG_VECTOR(9)), 2);
        } else {
            ASSERT_OK(tg_register_activation(&(tg_activation_definition){names[i], doubled}));
            ASSERT_FAILS_WITH(save(&(struct step){names[i], called, DIMS_OF(1)}), TG_ERROR_ARGUMENT, names[i]);
            ASSERT_FAILS_WITH(save(&(struct step){names[i], layered, DIMS_OF(1, 1)}), TG_ERROR_ARGUMENT,
                              names[i]);
        }
    }
    for (int i = 0; i < step_count; i++) assert_saved_rightly(&steps[i], drawn_input(&steps[i]));
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, each_step_comes_back, 0, step_count);
    tcase_add_test(cases, each_activation_comes_back_with_its_slope_at_the_kinks);
    ADD_FOR_ROWS(each_edge_holds, edges);
    tcase_add_test(cases, drawn_convolutions_come_back);
    tcase_add_test(cases, drawn_products_come_back);
    tcase_add_test(cases, drawn_chains_come_back);
    tcase_add_test(cases, images_are_transposed_only_at_the_ends);
    tcase_add_test(cases, any_allocation_of_a_tensor_may_fail);
    tcase_add_test(cases, what_cannot_be_saved_is_named_and_leaves_no_file);
    tcase_add_loop_test(cases, a_users_op_is_not_taken_for_the_built_in_of_its_name, 0, 2);
}
