/* A pass over a tape that stays visits only what y was made from. */
#include "grad/ancestry.h"
#include "tests/helpers/support.h"

static size_t count_ancestors(tg_tensor *y, tg_tensor *x)
{
    struct places found = {0};
    ASSERT_OK(tgi_find_ancestors(tgi_thread(), 0,
                                 &(struct backward_request){"test", &y, .y_count = 1, .count = 1}, value_at(x),
                                 &found));
    for (size_t i = 1; i < found.count; i++) ck_assert_uint_lt(found.at[i], found.at[i - 1]);
    tgi_free(found.at);
    return found.count;
}

START_TEST(earlier_passes_are_not_visited_again)
{
    tg_tensor *x = TG_VECTOR(3);
    tg_tape_begin();
    tg_tensor *shared = tg_square(x);
    for (int i = 0; i < 300; i++) {
        tg_tensor *y = tg_mul(shared, tg_add(shared, x));
        ck_assert_uint_eq(count_ancestors(y, x), 3);
        ASSERT_EXACTLY(gradient_by(y, x), 4 * 27 + 3 * 9);
    }
}
END_TEST

START_TEST(nor_is_what_came_before_x)
{
    tg_tensor *h = TG_VECTOR(1);
    tg_tape_begin();
    for (int i = 0; i < 300; i++) {
        tg_tensor *next = tg_neg(tg_neg(h));
        ck_assert_uint_eq(count_ancestors(next, h), 2);
        h = next;
    }
}
END_TEST

START_TEST(many_paths_meet_in_the_right_order)
{
    enum { TERMS = 40 };
    tg_tensor *x = TG_VECTOR(1), *terms[TERMS] = {x};
    tg_tape_begin();
    double slopes[TERMS] = {1};
    for (int i = 1; i < TERMS; i++) {
        int64_t a = draw_below(i), b = draw_below(i);
        terms[i] = tg_add(terms[a], terms[b]);
        slopes[i] = slopes[a] + slopes[b];
    }
    for (int i = 1; i < TERMS; i++) ASSERT_EXACTLY(gradient_by(terms[i], x), slopes[i]);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, earlier_passes_are_not_visited_again);
    tcase_add_test(cases, nor_is_what_came_before_x);
    tcase_add_test(cases, many_paths_meet_in_the_right_order);
}
