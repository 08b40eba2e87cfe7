/* A program's own ops go before the built-in ones. */
#include <math.h>
#include <string.h>

#include "tests/helpers/support.h"

static tg_tensor *negated(tg_frame *frame) { return tg_neg(frame->inputs[0]); }
static double tripled(double x) { return 3 * x; }

static tg_status register_op(const char *name)
{
    return tg_register_op(&(tg_op_definition){name, (const char *[]){"x"}, 1, .forward = negated});
}

static tg_status register_activation(const char *name)
{
    return tg_register_activation(&(tg_activation_definition){name, tripled});
}

static int times_listed(const char *name)
{
    int times = 0;
    for (int i = 0; i < tg_op_count(); i++) times += strcmp(tg_op_name(i), name) == 0;
    return times;
}

static const char *const newer_names[] = {"lstm", "einsum", "erfc", "digamma", "affine", "chain_mul"};

START_TEST(a_newer_name_can_be_registered_once_and_is_then_the_programs)
{
    const char *name = newer_names[_i];
    tg_tensor *x = TG_VECTOR(1, 2);
    ASSERT_OK(register_op(name));
    ASSERT_EXACTLY(tg_call(name, &x, 1, NULL, 0), -1, -2);
    ck_assert_int_eq(times_listed(name), 1);
    ASSERT_FAILS_WITH(register_op(name), TG_ERROR_ARGUMENT, "is taken");
}
END_TEST

START_TEST(typed_functions_and_gradient_rules_keep_reaching_ours)
{
    ASSERT_OK(register_activation("erfc"));
    ASSERT_OK(register_op("digamma"));
    ASSERT_OK(register_op("einsum"));
    tg_tensor *x = TG_VECTOR(1);
    ASSERT_EXACTLY(tg_activate(x, "erfc"), 3);
    ASSERT_EXACTLY(tg_call("erfc", &x, 1, NULL, 0), 3);
    ASSERT_EXACTLY(tg_dense(x, TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 1), 2), TG_NO_TENSOR, "erfc"), 6);
    ASSERT_NEAR(tg_erfc(x), erfc(1));
    ASSERT_NEAR(tg_grad(tg_lgamma, x, TG_NO_TENSOR), -0.57721566490153286); /* Euler's constant */
    ASSERT_EXACTLY(tg_einsum("i,i->", (tg_tensor *[]){TG_VECTOR(1, 2), TG_VECTOR(3, 4)}, 2), 11);
}
END_TEST

START_TEST(a_name_is_registered_once)
{
    ASSERT_OK(register_op("matmul"));
    ASSERT_FAILS_WITH(register_op("matmul"), TG_ERROR_ARGUMENT, "the name 'matmul' is taken");
    ASSERT_FAILS_WITH(register_activation("matmul"), TG_ERROR_ARGUMENT, "is taken");
    ASSERT_EXACTLY(tg_matmul(TG_VECTOR(2, 3), TG_VECTOR(4, 5)), 23);
}
END_TEST

/* Sixteen equal letters cancel in a name's key. */
START_TEST(names_that_fold_alike_are_told_apart)
{
    ck_assert(tg_is_activation("relu") && tg_is_activation("hard_sigmoid"));
    ck_assert(!tg_is_activation("aaaaaaaaaaaaaaaarelu"));
    ck_assert(!tg_is_activation("aaaaaaaaaaaaaaaahard_sigmoid"));
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, names_that_fold_alike_are_told_apart);
    ADD_FOR_ROWS(a_newer_name_can_be_registered_once_and_is_then_the_programs, newer_names);
    tcase_add_test(cases, typed_functions_and_gradient_rules_keep_reaching_ours);
    tcase_add_test(cases, a_name_is_registered_once);
}
