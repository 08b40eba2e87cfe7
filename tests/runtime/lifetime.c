/* Handles, scopes, variables and copy-on-write. */
#include "tests/helpers/support.h"

static bool is_alive(tg_tensor *x)
{
    bool alive = tg_size(x) >= 0;
    if (!alive) ASSERT_ERROR(TG_ERROR_ARGUMENT, "the Tensor is disposed");
    return alive;
}

START_TEST(a_stale_handle_never_means_a_later_tensor)
{
    tg_tensor *stale = TG_VECTOR(1);
    tg_dispose(stale);
    for (int i = 0; i < 70000; i++) tg_dispose(TG_VECTOR(2)); /* past a 16-bit generation */
    tg_tensor *later = TG_VECTOR(3);
    tg_dispose(stale);
    ck_assert(!is_alive(stale) && is_alive(later));
}
END_TEST

START_TEST(what_never_was_a_tensor_is_not_followed)
{
    tg_tensor *x = TG_VECTOR(1);
    const uintptr_t numbers[] = {2, 4096, UINTPTR_MAX, (uintptr_t)tg_data(x),
                                 (uintptr_t)x + UINTPTR_MAX / 16 + 1};
    for (int i = 0; i < COUNT(numbers); i++) {
        ASSERT_NULL_WITH(tg_data((tg_tensor *)numbers[i]), TG_ERROR_ARGUMENT, "never was one");
        tg_dispose((tg_tensor *)numbers[i]);
        ASSERT_ERROR(TG_ERROR_ARGUMENT, "never was one");
    }
    tg_dispose(NULL);
    tg_dispose(TG_NO_TENSOR);
    ck_assert(is_alive(x));
}
END_TEST

START_TEST(many_tensors_stay_apart_as_others_come_and_go)
{
    enum { MANY = 5000 };
    static tg_tensor *tensors[MANY];
    for (int i = 0; i < 2 * MANY; i++) {
        int at = i < MANY ? i : (int)draw_below(MANY);
        if (i >= MANY) tg_dispose(tensors[at]);
        tensors[at] = tg_scalar(at);
    }
    ASSERT_COPY(tg_stack(tensors, MANY, 0), tg_range(TG_FLOAT32, 0, MANY, 1));
}
END_TEST

START_TEST(a_result_moves_out_one_scope_at_a_time)
{
    tg_tensor *outer = TG_VECTOR(0);
    tg_scope_begin();
    tg_tensor *middle = TG_VECTOR(1);
    tg_scope_begin();
    tg_tensor *before = TG_VECTOR(2), *result = TG_VECTOR(3), *after = TG_VECTOR(4);
    ck_assert_ptr_eq(tg_scope_return(result), result);
    ck_assert(is_alive(result) && is_alive(middle) && !is_alive(before) && !is_alive(after));
    ck_assert_ptr_eq(tg_scope_return(outer), outer); /* which it does not own */
    ck_assert(is_alive(outer) && !is_alive(result) && !is_alive(middle));
}
END_TEST

START_TEST(returning_a_failure_still_ends_the_scope)
{
    tg_scope_begin();
    tg_tensor *x = TG_VECTOR(1);
    ASSERT_NULL_WITH(tg_scope_return(tg_reshape(x, TG_DIMS(2))), TG_ERROR_SHAPE, "reshape");
    ck_assert(!is_alive(x));
}
END_TEST

START_TEST(several_results_move_out_together_or_not_at_all)
{
    tg_scope_begin();
    tg_tensor *first = TG_VECTOR(1), *other = TG_VECTOR(2), *results[] = {first, TG_VECTOR(3), first};
    ASSERT_OK(tg_scope_return_all(results, COUNT(results)));
    ck_assert(is_alive(results[0]) && is_alive(results[1]) && !is_alive(other));

    tg_scope_begin();
    results[0] = other = TG_VECTOR(4);
    results[1] = tg_reshape(other, TG_DIMS(2));
    ASSERT_FAILS_WITH(tg_scope_return_all(results, COUNT(results)), TG_ERROR_SHAPE, "reshape");
    ck_assert(!results[0] && !results[2] && !is_alive(other) && is_alive(first));
}
END_TEST

START_TEST(with_no_scope_a_tensor_is_the_callers)
{
    tg_tensor *returned = tg_scope_return(TG_VECTOR(1)); /* out of the scope that every case starts in */
    tg_tensor *made = TG_VECTOR(2);
    tg_scope_end();
    ASSERT_ERROR(TG_ERROR_ARGUMENT, "no scope is open");
    ASSERT_NULL_WITH(tg_scope_return(made), TG_ERROR_ARGUMENT, "no scope is open");
    tg_scope_begin();
    tg_scope_end();
    ck_assert(is_alive(returned) && is_alive(made));
    tg_dispose(returned);
    tg_dispose(made);
    tg_scope_begin();
}
END_TEST

START_TEST(scopes_nest_deeply)
{
    enum { DEPTH = 10000 };
    size_t tensors = tg_live_tensors();
    tg_tensor *count = TG_VECTOR(0);
    for (int i = 0; i < DEPTH; i++) {
        tg_scope_begin();
        count = tg_shift(count, 1);
    }
    for (int i = 0; i < DEPTH; i++) count = tg_scope_return(count);
    ASSERT_EXACTLY(count, DEPTH);
    ck_assert_uint_eq(tg_live_tensors(), tensors + 2);
}
END_TEST

static void dispose_and_compute(void *context)
{
    tg_dispose(context);
    ASSERT_EXACTLY(tg_neg(TG_VECTOR(1)), -1);
}

START_TEST(a_release_callback_may_use_the_library_while_a_scope_ends)
{
    static const float value = 1;
    size_t tensors = tg_live_tensors();
    tg_scope_begin();
    tg_wrap(TG_FLOAT32, TG_NO_DIMS, &value, dispose_and_compute, TG_VECTOR(2));
    tg_scope_end();
    ck_assert_uint_eq(tg_live_tensors(), tensors);
}
END_TEST

START_TEST(a_write_copies_only_what_is_shared)
{
    tg_tensor *x = TG_VECTOR(1, 2), *view = tg_rows(x, 1, 1);
    const void *original = tg_data(x);
    *(float *)tg_mutable_data(view) = 20;
    ASSERT_EXACTLY(x, 1, 2);
    ASSERT_EXACTLY(view, 20);
    ck_assert_ptr_eq(tg_mutable_data(x), original);

    tg_tensor *scalar = tg_scalar(0.1);
    *(float *)tg_mutable_data(scalar) = 5;
    ASSERT_EXACTLY(tg_cast(scalar, TG_FLOAT64), 5); /* it forgets the unrounded value */
    ASSERT_NULL_WITH(tg_mutable_data(tg_from_data(TG_STRING, TG_DIMS(0), NULL)), TG_ERROR_DTYPE,
                     "but got string");
}
END_TEST

START_TEST(an_assignment_changes_the_variable_alone)
{
    tg_tensor *initial = TG_VECTOR(1, 2), *value = TG_VECTOR(3, 4), *variable = tg_variable(initial);
    const void *own = tg_data(variable);
    ASSERT_OK(tg_assign(variable, value));
    ck_assert_ptr_eq(tg_data(variable), own);
    *(float *)tg_mutable_data(value) = 5;

    tg_tensor *clone = tg_clone(variable);
    ASSERT_OK(tg_assign(variable, value));
    ASSERT_OK(tg_assign(variable, variable));
    ASSERT_EXACTLY(tg_concat((tg_tensor *[]){initial, clone, variable}, 3, 0), 1, 2, 3, 4, 5, 4);

    ASSERT_FAILS_WITH(tg_assign(clone, value), TG_ERROR_ARGUMENT, "must be a variable");
    ASSERT_FAILS_WITH(tg_assign(variable, TG_VECTOR(1)), TG_ERROR_SHAPE,
                      "shape [1], but the variable has shape [2]");
    ASSERT_FAILS_WITH(tg_assign(variable, LIST_OF(TG_FLOAT64, 1, 2)), TG_ERROR_DTYPE, "but got float64");
    ASSERT_EXACTLY(variable, 5, 4);
    tg_dispose(variable);
}
END_TEST

START_TEST(a_variable_of_strings_owns_its_text)
{
    tg_tensor *variable = tg_variable(tg_from_data(TG_STRING, TG_NO_DIMS, (const char *[]){"a"}));
    tg_scope_begin();
    ASSERT_OK(tg_assign(variable, tg_from_data(TG_STRING, TG_NO_DIMS, (const char *[]){"something longer"})));
    tg_scope_end();
    ck_assert_str_eq(*(const char *const *)tg_data(variable), "something longer");
    tg_dispose(variable);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_stale_handle_never_means_a_later_tensor);
    tcase_add_test(cases, what_never_was_a_tensor_is_not_followed);
    tcase_add_test(cases, many_tensors_stay_apart_as_others_come_and_go);
    tcase_add_test(cases, a_result_moves_out_one_scope_at_a_time);
    tcase_add_test(cases, returning_a_failure_still_ends_the_scope);
    tcase_add_test(cases, several_results_move_out_together_or_not_at_all);
    tcase_add_test(cases, with_no_scope_a_tensor_is_the_callers);
    tcase_add_test(cases, scopes_nest_deeply);
    tcase_add_test(cases, a_release_callback_may_use_the_library_while_a_scope_ends);
    tcase_add_test(cases, a_write_copies_only_what_is_shared);
    tcase_add_test(cases, an_assignment_changes_the_variable_alone);
    tcase_add_test(cases, a_variable_of_strings_owns_its_text);
}
