/* Linear algebra where it is hard. The sweep has the plain cases. */
#include <math.h>

#include "tests/extras/export_c/builder.h"

static tg_tensor *square(tg_tensor *elements) { return tg_reshape(elements, TG_DIMS(3, 3)); }
#define SQUARE(...) (&(tg_tensor *){square(LIST_OF(TG_FLOAT64, __VA_ARGS__))})

/* The determinant and its derivatives, as many as there are further outputs. */
static tg_status derivatives_of_det(tg_tensor *const *a, tg_tensor **outputs, void *count)
{
    tg_tape_begin();
    outputs[0] = tg_det(*a);
    for (int i = 1; i < *(int *)count; i++)
        tg_gradients(tg_mul(outputs[i - 1], i > 1 ? tg_cos(*a) : tg_scalar(1)), TG_NO_TENSOR, a, 1,
                     &outputs[i]);
    return tg_error();
}

static tg_status solutions(tg_tensor *const *a, tg_tensor **outputs, void *context)
{
    (void)context;
    tg_tape_begin();
    outputs[0] = tg_solve(*a, tg_reshape(tg_range(TG_FLOAT64, 1, 13, 1), TG_DIMS(2, 3, 2)));
    return tg_backward(tg_sin(outputs[0]), TG_NO_TENSOR, a, 1, &outputs[1]);
}

static tg_status logarithm(tg_tensor *const *a, tg_tensor **y, void *context)
{
    (void)context;
    *y = tg_log_abs_det(*a);
    return tg_error();
}

static tg_status factor(tg_tensor *const *a, tg_tensor **y, void *context)
{
    (void)context;
    *y = tg_cholesky(*a);
    return tg_error();
}

static tg_status substitution(tg_tensor *const *a, tg_tensor **y, void *context)
{
    (void)context;
    *y = tg_triangular_solve(*a, tg_exp(*a), false);
    return tg_error();
}

START_TEST(hard_matrices_give_what_the_library_does)
{
    tg_tensor **regular = SQUARE(4, 1, 2, 1, 5, -1, 2, -1, 6), **pivoted = SQUARE(0, 2, 1, 1, 0, 3, 4, -1, 0),
              **singular = SQUARE(1, 2, 3, 2, 4, 6, 1, 0, 5), **of_rank_one = SQUARE(1, 2, 0, 2, 4, 0, 3, 6, 0),
              **rounded = SQUARE(0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
              **indefinite = SQUARE(1, 2, 0, 2, 1, 0, 0, 0, 1),
              **lopsided = SQUARE(4, 1, 2, 0, 5, -1, 2, -1, 6);
    tg_step_function *const functions[] = {derivatives_of_det, solutions, factor, substitution};
    int counts[] = {4, 2, 1, 1};
    begin_exports("matrices");
    for (int i = 0; i < COUNT(functions); i++) {
        export_step(functions[i], counts, regular, 1, counts[i]);
        tg_tensor **const matrices[] = {regular, pivoted, singular, of_rank_one, rounded, indefinite, lopsided};
        for (int j = 0; j < COUNT(matrices); j++) expect_run(matrices[j], 1e-5, 1e-5, NULL);
    }
    export_step(logarithm, NULL, regular, 1, 1);
    expect_run(SQUARE(1e200, 1, 0, 0, 1e200, 1, 1, 0, 1e200), 1e-6, 0, NULL);
    expect_run(SQUARE(2, 1e30, 1e30, 1, 1, 2, 1, 3, 1), 1e-6, 0, NULL);
    expect_run(singular, 0, 0, NULL);
    tg_tensor *large = tg_linear(tg_eye(TG_FLOAT64, 4, 4), 2e100, 1e99);
    export_step(derivatives_of_det, &counts[2], &large, 1, 1);
    large = tg_slice_update(large, tg_fill(TG_FLOAT64, TG_DIMS(1, 1), INFINITY), TG_DIMS(3, 3));
    expect_run(&large, 0, 0, NULL);
    build_and_compare();
}
END_TEST

START_TEST(large_matrices_give_what_the_library_does)
{
    int count = 3;
    tg_tensor *a = tg_add(tg_eye(TG_FLOAT64, 40, 40), drawn_tensor(TG_FLOAT64, TG_DIMS(2, 40, 40), -0.1, 0.1));
    begin_exports("large_matrices");
    export_step(derivatives_of_det, &count, &a, 1, count);
    expect_run(&a, 1e-5, 1e-5, NULL);
    a = tg_matmul_with(a, a, true, false);
    export_step(factor, NULL, &a, 1, 1);
    expect_run(&a, 1e-5, 1e-5, NULL);
    build_and_compare();
}
END_TEST

START_TEST(high_derivatives_of_determinants_are_refused)
{
    int count = 5;
    tg_tensor *a = tg_eye(TG_FLOAT32, 4, 4), *outputs[5];
    tg_program *program = tg_compile(derivatives_of_det, &count, 1, count);
    ASSERT_OK(tg_run(program, &a, outputs));
    ASSERT_FAILS_WITH(tg_export_c(program, begin_exports("determinants"), "net"), TG_ERROR_ARGUMENT,
                      "up to their third derivatives");
    tg_program_free(program);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, hard_matrices_give_what_the_library_does);
    tcase_add_test(cases, large_matrices_give_what_the_library_does);
    tcase_add_test(cases, high_derivatives_of_determinants_are_refused);
}
