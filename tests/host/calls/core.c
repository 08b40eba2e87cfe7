#include "tests/helpers/allocator.h"
#include "tests/host/calls/arguments.h"

DEFINE_FREE(tg_dispose)

void call_runtime(void)
{
    SUCCEEDS(tg_version, ());
    SUCCEEDS(tg_allocator, ());
    SUCCEEDS(tg_target_name, (-1));
    SUCCEEDS(tg_target, ());
    SUCCEEDS(tg_threads, ());
    CALL(tg_set_target, name(tg_target()));
    CALL(tg_set_threads, (int)amount(1));

    SUCCEEDS(tg_error, ());
    SUCCEEDS(tg_error_message, ());
    SUCCEEDS(tg_error_clear, ());
    SUCCEEDS(tg_set_error_handler, (NULL, NULL));
    SUCCEEDS(tg_mute_error_handler, (false));
    SUCCEEDS(tg_set_debug_numerics, (false));
    FAILS(tg_fail, (TG_ERROR_SHAPE, NULL), "NULL");

    SUCCEEDS(tg_live_tensors, ());
    SUCCEEDS(tg_live_bytes, ());
    SUCCEEDS(tg_peak_bytes, ());
    SUCCEEDS(tg_reset_peak_bytes, ());
    SUCCEEDS(tg_set_memory_limit, (SIZE_MAX));
    SUCCEEDS(tg_set_cache_limit, (0));
    SUCCEEDS(tg_release_cache, ());
    CALL(tg_set_allocator,
         &(tg_allocator_definition){counting_allocator.allocate,
                                    EITHER(counting_allocator.release, NULL, "release"), NULL});

    SUCCEEDS(tg_scope_begin, ());
    SUCCEEDS(tg_scope_end, ());
    FAILS(tg_scope_end, (), "no scope");
    FAILS(tg_scope_return, (TG_NO_TENSOR), "no scope");
    CALL(tg_scope_return, (tg_scope_begin(), anything()));
    FAILS(tg_scope_return_all, (NULL, 0), "no scope");
    CALL(tg_scope_return_all, (tg_scope_begin(), PAIR(anything(), anything())), two());
    CALL_AND_FREE(tg_tensor, tg_dispose, tg_keep, anything());
    SUCCEEDS(tg_dispose, (NULL));
    FAILS(tg_dispose, ((tg_tensor *)&(double){0}), "never was");

    SUCCEEDS(tg_tape_begin, ());
    SUCCEEDS(tg_tape_pause, ());
    SUCCEEDS(tg_tape_resume, ());
    FAILS(tg_tape_resume, (), "pause");
    SUCCEEDS(tg_tape_end, ());
    FAILS(tg_tape_end, (), "no tape");
}

static tg_dims square(void) { return shape(TG_DIMS(2, 2)); }

void call_tensors(void)
{
    float singles[4] = {0};
    double doubles[4] = {0};
    int32_t integers[4] = {0};
    CALL(tg_from_data, dtype(TG_FLOAT32), square(), GIVEN(singles));
    CALL(tg_from_floats, square(), GIVEN(singles));
    CALL(tg_from_doubles, square(), GIVEN(doubles));
    CALL(tg_from_int32s, square(), GIVEN(integers));
    CALL(tg_from_codes, dtype(TG_QINT8), square(), GIVEN(integers), positive(1), EITHER(0, 999, "999"));
    CALL(tg_scalar, 1);
    CALL(tg_wrap, dtype(TG_FLOAT32), square(), GIVEN(singles), NULL, NULL);
    CALL(tg_wrap_mutable, dtype(TG_FLOAT32), square(), GIVEN(singles), NULL, NULL);
    CALL(tg_zeros, dtype(TG_FLOAT32), square());
    CALL(tg_ones, dtype(TG_FLOAT32), square());
    CALL(tg_fill, dtype(TG_FLOAT32), square(), 2);
    CALL(tg_range, dtype(TG_FLOAT32), 0, EITHER(4, INFINITY, "inf"), EITHER(1, 0, "step"));
    CALL(tg_linspace, dtype(TG_FLOAT32), 0, 1, amount(4));
    CALL(tg_eye, dtype(TG_FLOAT32), amount(2), amount(2));

    CALL(tg_dtype_of, anything());
    CALL(tg_shape, anything());
    CALL(tg_dim, anything(), axis());
    CALL(tg_size, anything());
    CALL(tg_quantization_of, quantized(), NULL, NULL);
    CALL(tg_data, anything());
    CALL(tg_mutable_data, numeric(PREPARED(tg_clone(matrix()))));
    CALL(tg_item, floats(EITHER(TG_DIMS(1), TG_DIMS(3), "3")));
    CALL(tg_read, matrix(), dtype(TG_FLOAT64), GIVEN(doubles), amount(4));
    CALL(tg_read_floats, matrix(), GIVEN(singles), amount(4));
    CALL(tg_read_doubles, matrix(), GIVEN(doubles), amount(4));
    CALL(tg_read_int32s, matrix(), GIVEN(integers), amount(4));
    FAILS(tg_print, (NULL), "NULL");
    CALL(tg_print_to, stream(), anything());
    SUCCEEDS(tg_dtype_name, ((tg_dtype)99));
    SUCCEEDS(tg_dtype_size, ((tg_dtype)99));

    CALL_AND_FREE(tg_tensor, tg_dispose, tg_variable, anything());
    CALL(tg_assign, handle(EITHER(new_variable(TG_DIMS(2, 2)), ones(TG_FLOAT32, TG_DIMS(2, 2)), "variable")),
         matching());
}

static tg_tensor *square_with_context(tg_tensor *x, void *context) { return sum_of_squares(&x, context); }

static tg_tensor *product(tg_tensor *const *xs, void *context)
{
    (void)context;
    return tg_mul(xs[0], xs[1]);
}

static tg_tensor *weights(void)
{
    return optional(ones(TG_FLOAT32, EITHER(TG_DIMS(2, 2), TG_DIMS(3, 3), "shape")));
}

/* Arguments are evaluated in no fixed order, so the one that comes first records y from xs. */
static struct recording {
    tg_tensor *y, *xs[2];
} * recorded(void)
{
    static struct recording recording;
    if (is_alive(recording.y)) return &recording;
    for (int i = 0; i < 2; i++) recording.xs[i] = ones(TG_FLOAT32, TG_DIMS(2, 2));
    recording.y = PREPARED(product(recording.xs, NULL));
    return &recording;
}

#define RECORDED handle(recorded()->y), weights(), PAIR(handle(recorded()->xs[0]), recorded()->xs[1]), two()

static tg_tensor *forward(tg_frame *frame)
{
    return tg_frame_save(frame, frame->inputs[0]) ? NULL : tg_neg(frame->inputs[0]);
}

static void backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    (void)frame;
    gradients[0] = tg_neg(dy);
}

void call_gradients(void)
{
    tg_tensor *value = NULL;
    CALL(tg_grad, GIVEN(tg_exp), matrix(), weights());
    CALL(tg_grad, GIVEN(tg_elu), matrix(), weights()); /* a chain, which has a walk of its own */
    CALL(tg_value_and_grad, GIVEN(square_with_context), NULL, matrix(), TG_NO_TENSOR, &value);
    CALL(tg_grads, GIVEN(product), NULL, PAIR(matrix(), matrix()), two(), weights(), RESULTS);
    CALL(tg_value_and_grads, GIVEN(product), NULL, PAIR(matrix(), matrix()), two(), weights(), &value, RESULTS);
    CALL(tg_jacobian, GIVEN(square_with_context), NULL, matrix());
    CALL(tg_hessian, GIVEN(square_with_context), NULL, matrix());
    CALL(tg_jacobian_vector_product, GIVEN(square_with_context), NULL, matrix(), matching());
    CALL(tg_hessian_vector_product, GIVEN(square_with_context), NULL, matrix(), matching());
    CALL(tg_gradients, RECORDED, RESULTS);
    CALL(tg_backward, RECORDED, RESULTS);
    CALL(tg_backward_with, RECORDED, RESULTS, EITHER(TG_UNCONNECTED_ZEROS, (tg_unconnected)9, "unconnected"));
    CALL(tg_tape_write_dot, (recorded(), stream()));
    CALL(tg_check_gradients, GIVEN(product), NULL, PAIR(anything(), anything()), two(), two(), positive(1e-6),
         NULL);
    CALL(tg_custom_gradient, GIVEN(forward), GIVEN(backward), NULL, PAIR(anything(), anything()), two());
    FAILS(tg_frame_save, (NULL, TG_NO_TENSOR), "NULL");
}

static const char *unused(const char *taken)
{
    static char text[32];
    static int count;
    snprintf(text, sizeof text, "name_%d", count++);
    return EITHER(text, taken, taken);
}

static const tg_kernel *elu_kernel(void)
{
    const tg_kernel *kernel = NULL;
    tg_find_kernels("elu", tg_target(), TG_FLOAT32, NULL, "def", &kernel, 1);
    return kernel;
}

void call_registry(void)
{
    SUCCEEDS(tg_number_attr, (NULL, NAN));
    SUCCEEDS(tg_dims_attr, (NULL, TG_ALL_AXES));
    SUCCEEDS(tg_text_attr, (NULL, NULL));
    SUCCEEDS(tg_op_count, ());
    SUCCEEDS(tg_is_activation, (NULL));
    CALL(tg_op_name, (int)amount(0));
    CALL_AS("concat", tg_call, name("concat"), PAIR(matrix(), matching()), two(),
            GIVEN(((tg_attr[]){tg_number_attr(attr_name("axis"), axis())})), (int)amount(1));

    CALL(tg_register_activation, STRUCT(tg_activation_definition, .name = GIVEN(unused("elu")),
                                        .value = EITHER(sin, NULL, "value"), .derivative = cos));
    CALL(tg_register_activation,
         STRUCT(tg_activation_definition, .name = GIVEN(unused("elu")),
                .formula = EITHER("x * alpha", "x * alpha +", "column"),
                .attrs = GIVEN(((tg_attr[]){tg_number_attr("alpha", 2)})), .attr_count = (int)amount(1)));
    CALL(tg_math, GIVEN(EITHER("sum(x, axes = n)^2", "x n", "column 3")),
         GIVEN(((tg_operand[]){{"x", .tensor = anything()}, {"n", true, .number = 1}})), two());
    CALL(tg_math_with, GIVEN("x * n"), GIVEN("x, n"),
         GIVEN(((tg_operand[]){{.tensor = anything()}, {.is_number = true}})), two());
    SUCCEEDS(tg_retain, (NULL, TG_CLAIM_ALWAYS));
    SUCCEEDS(tg_release, (TG_NO_TENSOR));
    CALL(tg_register_op,
         STRUCT(tg_op_definition, .name = GIVEN(unused("elu")), .input_count = EITHER(1, -7, "1 to 8 inputs"),
                .input_names = GIVEN(((const char *[]){"x"})), .forward = GIVEN(forward),
                .attrs = GIVEN(((tg_attr[]){tg_text_attr("mode", "fast")})), .attr_count = 1));

    float x[4] = {0}, y[4] = {0};
    const double alpha[] = {2};
    const tg_kernel *found[1];
    CALL(tg_find_kernels, NULL, NULL, TG_NO_DTYPE, NULL, NULL, GIVEN(found), (int)amount(1));
    CALL(tg_kernel_run, GIVEN(elu_kernel()), square(), GIVEN(x), GIVEN(y), GIVEN(alpha), (int)amount(1));
    CALL(tg_kernel_run_gradient, GIVEN(elu_kernel()), square(), GIVEN(x), GIVEN(y), GIVEN(y), GIVEN(alpha),
         (int)amount(1));
    CALL(tg_register_kernel, STRUCT(tg_kernel, .op = is_spoiled("an op") ? NULL : known("elu"),
                                    .target = is_spoiled("a target") ? NULL : known(tg_target()),
                                    .dtype = dtype(TG_FLOAT32), .layout = EITHER("any", NULL, "a layout"),
                                    .alias = is_spoiled("an alias") ? NULL : unused("def"),
                                    .forward = EITHER(elu_kernel()->forward, NULL, "a forward loop")));
    CALL(tg_select_kernel, is_spoiled("kernel") ? &(tg_kernel){0} : GIVEN(elu_kernel()));
}
