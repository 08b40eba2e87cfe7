/* What the solvers get from the library. */
#include "tests/helpers/allocator.h"
#include "tests/solvers/problems.h"

#define ERROR 2e-6
#define STRIDE 40

static tg_tensor *value_of_way(tg_tensor *const *a, void *way)
{
    return ((const struct way *)way)->reciprocal(*a);
}
static tg_status step_of_way(tg_tensor *const *a, tg_tensor **y, void *way)
{
    return (*y = value_of_way(a, way)) ? TG_OK : tg_error();
}
static tg_tensor *tangent_of_way(tg_tensor *const *a, void *way)
{
    return tg_value_and_tangent(value_of_way, way, a, 1, (tg_tensor *[]){number(1)}, NULL);
}

/* A solver differentiates its function all the same. */
START_TEST(they_need_no_tape) { ASSERT_CLOSE(ways[_i].reciprocal(number(2)), ERROR, 0, 0.5); }
END_TEST

START_TEST(they_have_tangents_and_second_derivatives)
{
    struct way way = ways[_i];
    tg_tensor *a = number(2);
    tg_tape_begin();
    tg_tensor *tangent = tangent_of_way(&a, &way);
    ASSERT_CLOSE(tangent, ERROR, 0, -0.25);
    ASSERT_CLOSE(backward_by(tangent, a), ERROR, 0, 0.25);
    tg_tape_begin();
    ASSERT_CLOSE(backward_by(gradient_by(way.reciprocal(a), a), a), ERROR, 0, 0.25);
}
END_TEST

START_TEST(they_map_inside_and_outside_a_gradient)
{
    struct way way = ways[_i];
    tg_tensor *as = DOUBLES(2, 1, 0.5), *ys[2];
    ASSERT_OK(tg_vmap(value_and_slope, &way, &as, NULL, 1, ys, 2));
    ASSERT_CLOSE(ys[0], ERROR, 0, 0.5, 1, 2);
    ASSERT_CLOSE(ys[1], ERROR, 0, -0.25, -1, -4);
    tg_tape_begin();
    ASSERT_OK(tg_vmap(step_of_way, &way, &as, NULL, 1, ys, 1));
    ASSERT_CLOSE(backward_by(*ys, as), ERROR, 0, -0.25, -1, -4);
    as = DOUBLES(2, NAN, 0.5);
    ASSERT_FAILS_WITH(tg_vmap(step_of_way, &way, &as, NULL, 1, ys, 1), TG_ERROR_NUMERIC, "a NaN");
}
END_TEST

START_TEST(they_compile_and_still_fail_when_they_should)
{
    struct way way = ways[_i];
    tg_program *program = tg_compile(value_and_slope, &way, 1, 2);
    tg_tensor *ys[2];
    for (int i = 0; i < 3; i++) {
        double a = 1 + 0.4 * i;
        ASSERT_OK(tg_run(program, (tg_tensor *[]){number(a)}, ys));
        ASSERT_CLOSE(STACK(ys[0], ys[1]), ERROR, 0, 1.0 / a, -1.0 / (a * a));
        ASSERT_FAILS_WITH(tg_run(program, (tg_tensor *[]){number(NAN)}, ys), TG_ERROR_NUMERIC, "a NaN");
    }
    tg_program_free(program);
}
END_TEST

static tg_tensor *less_number(tg_tensor *z, void *context)
{
    return tg_shift(tg_scale(z, *(double *)context), -1);
}

START_TEST(a_number_in_the_context_may_change)
{
    for (int i = 2; i < 6; i++) ASSERT_NEAR(tg_find_root(less_number, &(double){i}, number(0), NULL), 1.0 / i);
}
END_TEST

static tg_tensor *layer(tg_tensor *const *at, void *model)
{
    return tg_nn_dense(model, "field", at[1], 1, "identity");
}

/* y' = w y + b, from 0. */
START_TEST(gradients_reach_a_model_that_is_made_inside)
{
    tg_model *model = tg_model_new_with(1, TG_FLOAT64);
    tg_tape_begin();
    tg_tensor *ys = tg_solve_ode(layer, model, DOUBLES(0), DOUBLES(0, 1), NULL);
    ck_assert_msg(ys, "%s", tg_error_message());
    tg_tensor *bias = tg_model_get(model, "field.bias");
    double w = tg_item(tg_model_get(model, "field.weight"));
    ASSERT_CLOSE(ys, ERROR, 0, 0, tg_item(bias) * expm1(w) / w);
    ASSERT_CLOSE(backward_by(ys, bias), ERROR, 0, expm1(w) / w);
    tg_model_free(model);
}
END_TEST

/* A first call makes thousands of allocations, so ever fewer of them are refused. */
START_TEST(a_refused_allocation_is_an_error)
{
    use_counting_allocator();
    struct way way = ways[_i];
    tg_tensor *a = number(2), *ys[2];
    for (long allocations = 0, has_succeeded = false; !has_succeeded; allocations += 1 + allocations / STRIDE) {
        tg_release_cache();
        tg_scope_begin();
        refuse_allocation_after(allocations);
        has_succeeded = value_and_slope(&a, ys, &way) == TG_OK;
        bool has_refused = stop_refusing();
        if (has_succeeded)
            ASSERT_CLOSE(ys[1], ERROR, 0, -0.25);
        else
            ASSERT_FOR(wrong_error(TG_ERROR_MEMORY, ""), "after %ld", allocations);
        has_succeeded &= !has_refused;
        tg_scope_end();
    }
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, a_refused_allocation_is_an_error, 0, PLAIN_WAYS);
    ADD_FOR_ROWS(they_need_no_tape, ways);
    ADD_FOR_ROWS(they_have_tangents_and_second_derivatives, ways);
    ADD_FOR_ROWS(they_map_inside_and_outside_a_gradient, ways);
    ADD_FOR_ROWS(they_compile_and_still_fail_when_they_should, ways);
    tcase_add_test(cases, a_number_in_the_context_may_change);
    tcase_add_test(cases, gradients_reach_a_model_that_is_made_inside);
}
