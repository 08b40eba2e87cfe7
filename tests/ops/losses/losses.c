/* Cross-entropy, whose rows go in parts of 4096 logits, and the small gradients of losses. */
#include "ops/losses/losses.h"

#include "tests/ops/reference.h"

#define NONE_IGNORED ((double)NAN)

static const struct size {
    int64_t rows, classes;
    double ignore_label, smoothing;
    bool has_shares; /* in place of classes */
} sizes[] = {
    {5, 3, NONE_IGNORED},
    {1700, 10, 2},
    {3, 4100, NONE_IGNORED, 0.25},
    {450, 37, -100, 0.125},
    {4, 6, 0, 1},
    {7, 19, NONE_IGNORED, 0.5, true},
    {33, 2, NONE_IGNORED},
    {41, FEW_CLASSES, NONE_IGNORED},
    {90, FEW_CLASSES + 1, 5},
    {4200, 1, NONE_IGNORED},
    {410, 10, NONE_IGNORED},
};

struct setting {
    struct size size;
    tg_reduction reduction;
};

static tg_tensor *cross_entropy(tg_tensor *const *x, const void *row)
{
    const struct setting *s = row;
    bool ignores = !isnan(s->size.ignore_label);
    return tg_softmax_cross_entropy_with_options(
        x[0], x[1],
        &(tg_cross_entropy_options){s->size.smoothing, ignores ? (int64_t)s->size.ignore_label : 0,
                                    s->reduction, ignores});
}

static tg_tensor *naive_cross_entropy(tg_tensor *const *x, const void *given)
{
    const struct setting *setting = given;
    struct size s = setting->size;
    const double *logits = elements_of(x[0]), *labels = elements_of(x[1]);
    double *losses = zeroed_doubles(s.rows), sum = 0, counted = 0;
    for (int64_t row = 0; row < s.rows; row++, logits += s.classes) {
        if (!s.has_shares && labels[row] == s.ignore_label) continue;
        double total = 0;
        for (int64_t i = 0; i < s.classes; i++) total += exp(logits[i]);
        for (int64_t i = 0; i < s.classes; i++) {
            double share = s.has_shares ? labels[row * s.classes + i] : labels[row] == (double)i;
            losses[row] +=
                (share * (1 - s.smoothing) + s.smoothing / (double)s.classes) * (log(total) - logits[i]);
        }
        sum += losses[row];
        counted++;
    }
    if (setting->reduction == TG_REDUCE_NONE) return tensor_from(TG_FLOAT64, TG_DIMS(s.rows), losses);
    return tg_fill(TG_FLOAT64, TG_NO_DIMS, setting->reduction == TG_REDUCE_SUM ? sum : sum / counted);
}

static tg_tensor *labels_for(struct size s)
{
    if (s.has_shares) return drawn(TG_DIMS(s.rows, s.classes), 1);
    double *labels = zeroed_doubles(s.rows);
    for (int64_t i = 0; i < s.rows; i++)
        labels[i] = i % 3 == 1 && !isnan(s.ignore_label) ? s.ignore_label : (double)draw_below(s.classes);
    return list_from(TG_INT32, labels, s.rows);
}

START_TEST(cross_entropy_matches_naive_loops)
{
    struct size size = sizes[_i];
    choose_threads(_i);
    for (tg_reduction reduction = TG_REDUCE_MEAN; reduction <= TG_REDUCE_NONE; reduction++) {
        struct setting setting = {size, reduction};
        struct layer layer = {cross_entropy, naive_cross_entropy, &setting, 2};
        layer.x[0] = drawn(TG_DIMS(size.rows, size.classes), 12); /* so wide that some rows are sure */
        layer.x[1] = labels_for(size);
        check_layer(layer);
        struct loss attrs = {reduction, 0, size.ignore_label, size.smoothing};
        if (!size.has_shares)
            ASSERT_NOTHING_WRONG(wrong_overall(by_formula(&tgi_class_cross_entropy_op, layer.x, &attrs),
                                               naive_cross_entropy(layer.x, &setting), 1e-12));
    }
}
END_TEST

START_TEST(an_ignored_row_may_hold_anything)
{
    struct setting setting = {{2, 2, -100}};
    struct layer layer = {
        cross_entropy,
        NULL,
        &setting,
        2,
        {TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 2), NAN, INFINITY, 5, 5), LIST_OF(TG_INT64, -100, 1)}};
    struct pass pass = pass_through(layer, tg_ones(TG_FLOAT32, TG_NO_DIMS), _i);
    ASSERT_NEAR(pass.y, M_LN2);
    ASSERT_NEAR(pass.dx[0], 0, 0, 0.5, -0.5);

    layer.x[1] = LIST_OF(TG_INT64, -100, -100); /* the mean of nothing */
    pass = pass_through(layer, tg_ones(TG_FLOAT32, TG_NO_DIMS), _i);
    ASSERT_EXACTLY(pass.y, NAN);
    ASSERT_EXACTLY(pass.dx[0], 0, 0, 0, 0);
}
END_TEST

/* The rows are padded with classes that cannot be. */
START_TEST(infinite_and_sure_logits_take_their_limits)
{
    enum { ROWS = 5 };
    const double far = exp(-30),
                 logits[ROWS][3] = {{HUGE_VAL, 1, HUGE_VAL},
                                    {0, HUGE_VAL, 0},
                                    {-HUGE_VAL, -HUGE_VAL, -HUGE_VAL},
                                    {30, 0, 0},
                                    {7, 7, -HUGE_VAL}},
                 starts[ROWS][3] = {
                     {-0.5, 0, 0.5}, {-1, 1, 0}, {-1, 0, 0}, {-2 * far, far, far}, {-0.5, 0.5, 0}};
    int64_t classes = _i ? FEW_CLASSES + 1 : 3;
    double *rows = zeroed_doubles(ROWS * classes), *slopes = zeroed_doubles(ROWS * classes);
    for (int64_t i = 0; i < ROWS * classes; i++) {
        rows[i] = i % classes < 3 ? logits[i / classes][i % classes] : -HUGE_VAL;
        slopes[i] = i % classes < 3 ? starts[i / classes][i % classes] : 0;
    }
    tg_tensor *x = tensor_from(TG_FLOAT32, TG_DIMS(ROWS, classes), rows),
              *labels = tg_zeros(TG_INT32, TG_DIMS(ROWS));
    tg_tape_begin();
    tg_tensor *losses = tg_softmax_cross_entropy_with(x, labels, TG_REDUCE_NONE);
    ASSERT_NOTHING_WRONG(wrong_values(backward_by(losses, x), slopes, ROWS * classes, 1e-5, 0));
    ASSERT_CLOSE(losses, 1e-5, 0, M_LN2, HUGE_VAL, HUGE_VAL, 2 * far, M_LN2);
}
END_TEST

START_TEST(bad_labels_to_ignore_are_refused)
{
    tg_tensor *x = drawn(TG_DIMS(2, 2), 1), *pair[] = {x, LIST_OF(TG_INT32, -1, 0)};
    ASSERT_NULL_WITH(cross_entropy(pair, &(struct setting){{2, 2, -100}}), TG_ERROR_SHAPE, "'labels' is -1");
    ASSERT_NULL_WITH(cross_entropy((tg_tensor *[]){x, x}, &(struct setting){{0}}), TG_ERROR_DTYPE,
                     "needs integer 'labels'");
    ASSERT_NULL_WITH(tg_call("softmax_cross_entropy", pair, 2, &(tg_attr)WITH_NUMBER("ignore_label", 0.5), 1),
                     TG_ERROR_ARGUMENT, "must be a whole number");
}
END_TEST

static tg_tensor *(*const differentiators[])(tg_tensor *y, tg_tensor *x) = {backward_by, gradient_by};

static tg_tensor *slope_of(const char *loss, tg_tensor *a, tg_tensor *b, int input, int differentiator)
{
    tg_tensor *pair[] = {a, b};
    tg_tape_begin();
    return differentiators[differentiator](tg_call(loss, pair, 2, &(tg_attr)WITH_TEXT("reduction", "sum"), 1),
                                           pair[input]);
}

START_TEST(small_gradients_do_not_cancel)
{
    tg_tensor *small = TG_VECTOR(1e-22, -1e-22), *zeros = TG_VECTOR(0, 0);
    ASSERT_CLOSE(slope_of("sigmoid_cross_entropy", small, TG_VECTOR(0.5, 1), 1, _i), 1e-6, 0, -1e-22, 1e-22);
    ASSERT_CLOSE(slope_of("sigmoid_cross_entropy", TG_VECTOR(30, -30), TG_VECTOR(1, 0), 0, _i), 1e-6, 0,
                 -exp(-30), exp(-30));
    ASSERT_CLOSE(slope_of("mean_squared_error", small, zeros, 1, _i), 1e-6, 0, -2e-22, 2e-22);
    ASSERT_CLOSE(slope_of("huber_loss", small, zeros, 1, _i), 1e-6, 0, -1e-22, 1e-22);
    ASSERT_EXACTLY(slope_of("mean_absolute_error", small, zeros, 1, _i), -1, 1);
}
END_TEST

START_TEST(a_sure_row_keeps_its_small_loss_and_gradient)
{
    enum { CLASSES = 1100, LABEL = 70 };
    double row[CLASSES] = {[LABEL] = 30}, slopes[CLASSES], others = (CLASSES - 1) * exp(-30);
    for (int i = 0; i < CLASSES; i++) slopes[i] = i == LABEL ? -others : exp(-30);
    tg_tensor *logits = list_from(TG_FLOAT32, row, CLASSES), *label = tg_fill(TG_INT32, TG_NO_DIMS, LABEL);
    ASSERT_CLOSE(tg_softmax_cross_entropy(logits, label), 1e-5, 0, others);
    ASSERT_NOTHING_WRONG(
        wrong_values(slope_of("softmax_cross_entropy", logits, label, 0, 0), slopes, CLASSES, 1e-5, 0));
}
END_TEST

START_TEST(huber_loss_has_its_two_pieces_in_every_lane)
{
    enum { LENGTH = 2100 };
    tg_tensor *errors = drawn(TG_DIMS(LENGTH), 3);
    const double *e = elements_of(errors);
    double *terms = zeroed_doubles(LENGTH);
    for (int i = 0; i < LENGTH; i++) terms[i] = fabs(e[i]) <= 1.5 ? e[i] * e[i] / 2 : 1.5 * fabs(e[i]) - 1.125;
    ASSERT_NOTHING_WRONG(wrong_values(tg_huber_loss_with(errors, tg_zeros_like(errors), 1.5, TG_REDUCE_NONE),
                                      terms, LENGTH, 1e-15, 0));
    ASSERT_NOTHING_WRONG(wrong_values(by_formula(&tgi_huber_terms_op, &errors, &(struct loss){.delta = 1.5}),
                                      terms, LENGTH, 1e-15, 0));
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(cross_entropy_matches_naive_loops, sizes);
    tcase_add_loop_test(cases, an_ignored_row_may_hold_anything, 0, 2);
    tcase_add_loop_test(cases, infinite_and_sure_logits_take_their_limits, 0, 2);
    tcase_add_test(cases, bad_labels_to_ignore_are_refused);
    ADD_FOR_ROWS(small_gradients_do_not_cancel, differentiators);
    tcase_add_test(cases, a_sure_row_keeps_its_small_loss_and_gradient);
    tcase_add_test(cases, huber_loss_has_its_two_pieces_in_every_lane);
}
