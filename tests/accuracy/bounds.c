/* Every activation in every float dtype: all 16-bit inputs, and a strided sample of the wider ones. */
#include "ops/registry.h"
#include "tests/accuracy/measure.h"
#include "tests/helpers/support.h"

START_TEST(activation_holds_its_bounds)
{
    enum { STRIDE = 20011 };
    const struct activation *activation = activation_of(tgi_activation_ops[_i / FLOAT_DTYPE_COUNT]);
    tg_dtype dtype = (tg_dtype)(TG_FLOAT32 + _i % FLOAT_DTYPE_COUNT);
    struct errors worst = dtype_in(dtype, HALF_DTYPES)
                              ? measure(activation, dtype, 0, 1 << 16, 1)
                              : measure(activation, dtype, 0, UINT64_C(1) << 32, STRIDE);
    ck_assert_msg(is_within(worst, bounds_for(dtype)),
                  "%s in %s: value %.2f ULP at %.9g, slope %.2f ULP at %.9g", activation->op.name,
                  tg_dtype_name(dtype), worst.value.error, worst.value.at, worst.slope.error, worst.slope.at);
}
END_TEST

static double rough_tanh(double x) { return tanh(x) * (1 + 1e-6); }

static double cancelling_slope(double x) { return (double)(1 - tanhf((float)x) * tanhf((float)x)); }

START_TEST(errors_are_noticed)
{
    ASSERT_OK(tg_register_activation(&(tg_activation_definition){"rough", rough_tanh, cancelling_slope}));
    struct activation disguised = *activation_of(tgi_find_op("rough"));
    disguised.op.name = "tanh";
    struct errors worst = measure(&disguised, TG_FLOAT32, 0, UINT64_C(1) << 32, 1000003);
    ck_assert_double_gt(worst.value.error, 8);
    ck_assert_double_gt(worst.slope.error, 1e6);
}
END_TEST

START_TEST(the_fast_sweep_agrees_with_the_plain_one)
{
    static const uint64_t starts[] = {0x20000000, 0x3F7FF000, 0x40BFF000, 0x7F000000, 0xBF400000, 0xC1400000};
    const struct activation *activation = activation_of(tgi_activation_ops[_i]);
    for (int i = 0; i < COUNT(starts); i++) {
        struct errors fast = measure_every_float32(activation, starts[i], starts[i] + 0x2000);
        struct errors plain = measure(activation, TG_FLOAT32, starts[i], starts[i] + 0x2000, 1);
        ck_assert_double_eq_tol(fast.value.error, plain.value.error, 0.01);
        ck_assert_double_eq_tol(fast.slope.error, plain.slope.error, 0.01);
    }
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, activation_holds_its_bounds, 0, ACTIVATION_COUNT * FLOAT_DTYPE_COUNT);
    tcase_add_loop_test(cases, the_fast_sweep_agrees_with_the_plain_one, 0, ACTIVATION_COUNT);
    tcase_add_test(cases, errors_are_noticed);
}
