/* Custom gradients and registered ops. */
#include <string.h>

#include "tests/helpers/support.h"

struct log {
    int backward_calls;
    bool wanted[2];
};

static tg_tensor *product_forward(tg_frame *frame) { return tg_mul(frame->inputs[0], frame->inputs[1]); }

static void product_backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    struct log *log = frame->context;
    log->backward_calls++;
    for (int i = 0; i < frame->input_count; i++) {
        log->wanted[i] = frame->wanted[i];
        if (frame->wanted[i]) gradients[i] = tg_mul(dy, frame->inputs[1 - i]);
    }
}

static tg_tensor *product(tg_tensor *const *xs, void *context)
{
    return tg_custom_gradient(product_forward, product_backward, context, xs, 2);
}

START_TEST(backward_is_asked_only_for_what_is_wanted)
{
    struct log log = {0};
    tg_tensor *xs[] = {TG_VECTOR(2), TG_VECTOR(5)}, *other = TG_VECTOR(1);
    tg_tape_begin();
    tg_tensor *y = tg_add(product(xs, &log), other);
    ASSERT_EXACTLY(gradient_by(y, other), 1);
    ck_assert_int_eq(log.backward_calls, 0);
    ASSERT_EXACTLY(gradient_by(y, xs[1]), 2);
    ck_assert(log.backward_calls == 1 && !log.wanted[0] && log.wanted[1]);
    ASSERT_OK(tg_check_gradients(product, &log, xs, 2, 2, 1e-6, NULL));
}
END_TEST

/* e^x, with a rule that reads what the context says to save. */
enum saving { SAVES_INPUT, SAVES_OUTPUT, SAVES_ANOTHER };

static tg_tensor *exp_forward(tg_frame *frame)
{
    tg_tensor *x = frame->inputs[0], *y = tg_exp(x), *choices[] = {x, y, tg_exp(x)};
    return tg_frame_save(frame, choices[*(enum saving *)frame->context]) ? NULL : y;
}

static void exp_backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    ck_assert_int_eq(frame->saved_count, 1);
    gradients[0] =
        tg_mul(dy, *(enum saving *)frame->context == SAVES_INPUT ? tg_exp(frame->saved[0]) : frame->saved[0]);
}

START_TEST(a_higher_order_is_right_or_an_error)
{
    enum saving saving = (enum saving)_i;
    tg_tensor *x = TG_VECTOR(0, 1);
    tg_tape_begin();
    tg_tensor *slope = gradient_by(tg_custom_gradient(exp_forward, exp_backward, &saving, &x, 1), x);
    ASSERT_COPY(slope, tg_exp(x));
    if (saving == SAVES_ANOTHER)
        ASSERT_NULL_WITH(backward_by(slope, x), TG_ERROR_GRADIENT,
                         "'tg_frame_save'; for a higher order, let 'backward' compute it");
    else
        ASSERT_COPY(backward_by(gradient_by(slope, x), x), tg_exp(x));
}
END_TEST

/* Saves 0, 1, 2, ... from one tensor that it overwrites, and returns its input. */
enum { SAVES = 50 };

static tg_tensor *counting_forward(tg_frame *frame)
{
    tg_tensor *counter = TG_VECTOR(0);
    for (int i = 0; i < SAVES; i++) {
        ASSERT_OK(tg_frame_save(frame, counter));
        ++*(float *)tg_mutable_data(counter);
    }
    tg_tape_resume();
    ASSERT_ERROR(TG_ERROR_GRADIENT, "a callback cannot end a pause");
    return frame->inputs[0];
}

static void counting_backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    tg_frame copy = *frame;
    ASSERT_FAILS_WITH(tg_frame_save(&copy, dy), TG_ERROR_ARGUMENT, "only a forward function");
    gradients[0] = tg_add_n(frame->saved, frame->saved_count);
    tg_dispose(dy);
    tg_dispose(frame->output);
}

START_TEST(saving_keeps_the_value_of_that_moment)
{
    tg_tensor *x = TG_VECTOR(4);
    tg_tape_begin();
    tg_tensor *y = tg_custom_gradient(counting_forward, counting_backward, NULL, &x, 1);
    ck_assert_ptr_ne(y, x);
    ASSERT_EXACTLY(backward_by(y, x), SAVES * (SAVES - 1) / 2.0);
    ASSERT_EXACTLY(y, 4);
}
END_TEST

static tg_tensor *rounding_forward(tg_frame *frame) { return tg_round(frame->inputs[0]); }

static void straight_through(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    for (int i = 0; i < frame->input_count; i++) gradients[i] = i < 2 ? dy : TG_NO_TENSOR;
}

START_TEST(backward_may_give_dy_itself_or_zeros)
{
    tg_tensor *xs[] = {TG_VECTOR(1.25), TG_VECTOR(2), TG_VECTOR(3)}, *gradients[3];
    tg_tape_begin();
    tg_tensor *y = tg_add(xs[0], tg_custom_gradient(rounding_forward, straight_through, NULL, xs, 3));
    ASSERT_OK(tg_backward(y, TG_VECTOR(7), xs, 3, gradients));
    ASSERT_EXACTLY(tg_concat(gradients, 3, 0), 14, 7, 0);
}
END_TEST

static tg_tensor *failing_forward(tg_frame *frame)
{
    tg_frame_save(frame, tg_exp(frame->inputs[0]));
    if (!frame->context) return NULL;
    tg_frame_save(frame, TG_NO_TENSOR); /* and takes no notice */
    return frame->inputs[0];
}

static void failing_backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    if (frame->context) *(float *)tg_mutable_data(frame->context) = 0;
    gradients[0] = frame->context ? dy : tg_reshape(dy, TG_DIMS(9));
}

START_TEST(a_failing_callback_leaves_nothing_behind)
{
    tg_tensor *x = TG_VECTOR(4);
    tg_tape_begin();
    tg_tensor *y = tg_custom_gradient(rounding_forward, failing_backward, NULL, &x, 1);
    tg_tensor *meddling = tg_custom_gradient(rounding_forward, failing_backward, x, &x, 1);
    size_t tensors = tg_live_tensors(), bytes = tg_live_bytes();
    ASSERT_NULL_WITH(tg_custom_gradient(failing_forward, straight_through, NULL, &x, 1), TG_ERROR_ARGUMENT,
                     "'forward' must return a Tensor");
    ASSERT_NULL_WITH(tg_custom_gradient(failing_forward, straight_through, x, &x, 1), TG_ERROR_ARGUMENT,
                     "tg_frame_save");
    ASSERT_NULL_WITH(tg_custom_gradient(rounding_forward, NULL, NULL, &x, 1), TG_ERROR_ARGUMENT, "'backward'");
    ASSERT_NULL_WITH(gradient_by(y, x), TG_ERROR_SHAPE, "cannot become [9]");
    ck_assert(tg_live_tensors() == tensors && tg_live_bytes() == bytes);
    ASSERT_EXACTLY(gradient_by(meddling, x), 1); /* x means its value when the pass began */
}
END_TEST

/* ---- A registered op: gain activation(x), reshaped ---- */

static tg_tensor *gained_forward(tg_frame *frame)
{
    tg_tensor *y = tg_activate(frame->inputs[0], frame->attrs[1].as.text);
    return tg_reshape(tg_scale(y, frame->attrs[0].as.number), frame->attrs[2].as.dims);
}

static void gained_backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    tg_tensor *weights = tg_scale(tg_reshape(dy, tg_shape(frame->inputs[0])), frame->attrs[0].as.number);
    gradients[0] = tg_activation_gradient(frame->inputs[0], weights, frame->attrs[1].as.text, NULL, 0);
}

static tg_op_definition gained(const char *name)
{
    static const char *const inputs[] = {"signal"};
    static const tg_attr attrs[] = {WITH_NUMBER("gain", 10), WITH_TEXT("activation", "relu"),
                                    WITH_DIMS("shape", -1)};
    return (tg_op_definition){name,           inputs,         1, TG_DTYPE_BIT(TG_FLOAT32), attrs, COUNT(attrs),
                              gained_forward, gained_backward};
}

START_TEST(a_registered_op_is_called_and_checked_like_any_other)
{
    char name[] = "gained", activation[] = "square";
    tg_op_definition definition = gained(name);
    ASSERT_OK(tg_register_op(&definition));
    ASSERT_FAILS_WITH(tg_register_op(&definition), TG_ERROR_ARGUMENT, "is taken");
    memset(name, 0, sizeof name);
    ck_assert_str_eq(tg_op_name(tg_op_count() - 1), "gained");
    ck_assert(!tg_is_activation("gained"));

    tg_tensor *x = TG_VECTOR(-1, 3), *wholes = LIST_OF(TG_INT32, 1);
    ASSERT_COPY(tg_call("gained", &x, 1, NULL, 0), TG_VECTOR(0, 30));
    tg_attr attrs[] = {tg_dims_attr("shape", TG_DIMS(2, 1)), tg_text_attr("activation", activation)};
    tg_tape_begin();
    tg_tensor *y = tg_call("gained", &x, 1, attrs, 2);
    memset(activation, 0, sizeof activation); /* the tape has its own copy */
    ASSERT_COPY(y, TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 1), 10, 90));
    ASSERT_EXACTLY(gradient_by(y, x), -20, 60);
    ASSERT_EXACTLY(gradient_by(gradient_by(y, x), x), 20, 20);

    ASSERT_NULL_WITH(tg_call("gained", &wholes, 1, NULL, 0), TG_ERROR_DTYPE,
                     "'signal' passed to 'gained' must be float32");
    ASSERT_NULL_WITH(tg_call("gained", &x, 1, &(tg_attr)WITH_TEXT("gain", "2"), 1), TG_ERROR_ARGUMENT,
                     "must be a number");
    ASSERT_NULL_WITH(tg_call("gained", &x, 1, &(tg_attr)WITH_NUMBER("loss", 2), 1), TG_ERROR_ARGUMENT,
                     "takes gain, activation, shape");
}
END_TEST

START_TEST(an_op_with_no_backward_function_stops_a_gradient_loudly)
{
    tg_op_definition definition = gained("one_way");
    definition.backward = NULL;
    definition.dtypes = 0;
    ASSERT_OK(tg_register_op(&definition));
    tg_tensor *x = LIST_OF(TG_FLOAT64, 1), *other = LIST_OF(TG_FLOAT64, 2);
    tg_tape_begin();
    tg_tensor *y = tg_mul(tg_call("one_way", &x, 1, NULL, 0), other);
    ASSERT_EXACTLY(gradient_by(y, other), 10);
    ASSERT_NULL_WITH(gradient_by(y, x), TG_ERROR_GRADIENT, "gradient function not found for 'one_way'");
}
END_TEST

#define ASSERT_REFUSED(field, value, status, text)                    \
    do {                                                              \
        tg_op_definition definition = gained("refused");              \
        definition.field = value;                                     \
        ASSERT_FAILS_WITH(tg_register_op(&definition), status, text); \
    } while (0)

START_TEST(a_bad_definition_registers_nothing)
{
    int count = tg_op_count();
    ASSERT_REFUSED(name, "identity", TG_ERROR_ARGUMENT, "is taken");
    ASSERT_REFUSED(name, "a\"b", TG_ERROR_ARGUMENT, "letters, digits and underscores");
    ASSERT_REFUSED(forward, NULL, TG_ERROR_ARGUMENT, "'forward'");
    ASSERT_REFUSED(input_count, 0, TG_ERROR_ARGUMENT, "1 to 8 inputs");
    ASSERT_REFUSED(attr_count, 9, TG_ERROR_ARGUMENT, "at most 8 attributes");
    ASSERT_REFUSED(input_names, NULL, TG_ERROR_ARGUMENT, "'input_names'");
    ASSERT_REFUSED(dtypes, TG_DTYPE_BIT(20), TG_ERROR_DTYPE, "no dtype");
    ck_assert_int_eq(tg_op_count(), count);
}
END_TEST

static tg_tensor *doubling_forward(tg_frame *frame)
{
    return frame->context && tg_frame_save(frame, frame->context) ? NULL : tg_scale(frame->inputs[0], 2);
}

static void handwritten_backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    (void)frame;
    float gradient = (float)(2 * tg_item(dy));
    gradients[0] = tg_from_floats(TG_DIMS(1), &gradient);
}

static tg_tensor *doubled(tg_tensor *x, void *context)
{
    return tg_custom_gradient(doubling_forward, handwritten_backward, context, &x, 1);
}

START_TEST(what_the_tape_did_not_see_is_an_error_and_not_zeros)
{
    tg_tensor *x = TG_VECTOR(3), *captured = TG_VECTOR(5);
    ASSERT_EXACTLY(tg_jacobian(doubled, NULL, x), 2);
    ASSERT_NULL_WITH(tg_jacobian_vector_product(doubled, NULL, x, x), TG_ERROR_GRADIENT,
                     "elements that a backward function reads");
    tg_tape_begin();
    ASSERT_NULL_WITH(backward_by(doubled(x, captured), captured), TG_ERROR_GRADIENT, "Cannot compute gradient");
}
END_TEST

static tg_tensor *dequantizing_forward(tg_frame *frame) { return tg_dequantize(frame->inputs[0]); }

static void quantized_backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    (void)dy;
    gradients[0] = frame->inputs[0];
}

START_TEST(a_quantized_gradient_is_refused)
{
    tg_tensor *x = TG_VECTOR(3);
    tg_tape_begin();
    tg_tensor *codes = tg_relu(tg_quantize(x, TG_QINT8, 1, 0));
    ASSERT_NULL_WITH(
        backward_by(tg_custom_gradient(dequantizing_forward, quantized_backward, NULL, &codes, 1), x),
        TG_ERROR_GRADIENT, "not found for 'relu'");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, backward_is_asked_only_for_what_is_wanted);
    tcase_add_loop_test(cases, a_higher_order_is_right_or_an_error, 0, SAVES_ANOTHER + 1);
    tcase_add_test(cases, saving_keeps_the_value_of_that_moment);
    tcase_add_test(cases, backward_may_give_dy_itself_or_zeros);
    tcase_add_test(cases, a_failing_callback_leaves_nothing_behind);
    tcase_add_test(cases, a_registered_op_is_called_and_checked_like_any_other);
    tcase_add_test(cases, an_op_with_no_backward_function_stops_a_gradient_loudly);
    tcase_add_test(cases, what_the_tape_did_not_see_is_an_error_and_not_zeros);
    tcase_add_test(cases, a_quantized_gradient_is_refused);
    tcase_add_test(cases, a_bad_definition_registers_nothing);
}
