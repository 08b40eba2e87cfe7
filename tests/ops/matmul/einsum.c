/* einsum against one loop over every value of every letter, and the sums in matmul's gradients. */
#include <string.h>

#include "tests/ops/naive.h"

enum { LETTERS = 5, MOST_TERMS = 4 };

static tg_dims picked(tg_dims from, const char *letters)
{
    tg_dims dims = {0};
    for (; *letters; letters++) dims.at[dims.count++] = from.at[*letters - 'a'];
    return dims;
}

struct equation {
    tg_dims lengths;
    int count;
    char terms[MOST_TERMS + 1][LETTERS + 1]; /* the result's comes after the inputs' */
    tg_tensor *xs[MOST_TERMS];
    char text[64];
};

/* Letters repeat within a term, and some terms broadcast along one. */
static struct equation drawn_equation(void)
{
    struct equation e = {{LETTERS}, 1 + (int)draw_below(MOST_TERMS)};
    tg_dims longest = TG_DIMS(1, 1, 1, 1, 1);
    for (int i = 0; i < LETTERS; i++) e.lengths.at[i] = draw_below(30) ? 1 + draw_below(4) : 0;
    char *text = e.text;
    for (int term = 0; term < e.count; term++) {
        tg_dims own = e.lengths;
        if (draw_below(4) == 0) own.at[draw_below(LETTERS)] = 1;
        for (int64_t axis = 0, rank = draw_below(LETTERS); axis < rank; axis++) {
            int64_t letter = draw_below(LETTERS);
            *text++ = e.terms[term][axis] = (char)('a' + letter);
            if (own.at[letter] != 1) longest.at[letter] = own.at[letter];
        }
        *text++ = term < e.count - 1 ? ',' : '-';
        e.xs[term] = drawn_wholes(TG_FLOAT64, picked(own, e.terms[term]));
    }
    *text++ = '>';
    for (int tries = 0, rank = 0; tries < LETTERS; tries++) {
        char letter = (char)('a' + draw_below(LETTERS));
        if (strchr(e.text, letter) && !strchr(e.terms[e.count], letter))
            *text++ = e.terms[e.count][rank++] = letter;
    }
    e.lengths = longest;
    return e;
}

static const char *wrong_random_equation(void)
{
    struct equation e = drawn_equation();
    tg_dims shape = picked(e.lengths, e.terms[e.count]);
    const double *xs[MOST_TERMS];
    for (int term = 0; term < e.count; term++) xs[term] = elements_of(e.xs[term]);
    double *y = zeroed_doubles(size_of(shape));
    for (int64_t i = 0; i < size_of(e.lengths); i++) {
        tg_dims at = position_of(i, e.lengths);
        double product = 1;
        for (int term = 0; term < e.count; term++)
            product *= xs[term][index_of(picked(at, e.terms[term]), tg_shape(e.xs[term]))];
        y[index_of(picked(at, e.terms[e.count]), shape)] += product;
    }
    return wrong_tensor(tg_einsum(e.text, e.xs, e.count), tg_from_doubles(shape, y), 0, 0);
}

START_TEST(random_equations_hold) { run_seeds(_i, 200, wrong_random_equation); }
END_TEST

START_TEST(an_ellipsis_broadcasts_and_the_result_may_be_implied)
{
    tg_tensor *a = drawn_wholes(TG_COMPLEX64, TG_DIMS(5, 1, 2, 3)),
              *b = drawn_wholes(TG_COMPLEX64, TG_DIMS(6, 3, 4));
    tg_tensor *xs[] = {a, b}, *product = tg_matmul(a, b);
    ASSERT_COPY(tg_einsum("...ij, ...jk -> ...ik", xs, 2), product);
    ASSERT_COPY(tg_einsum("...ij,...jk", xs, 2), product);
    ASSERT_COPY(tg_einsum("...aj,...jZ", xs, 2), tg_transpose(product, TG_DIMS(0, 1, 3, 2)));
    ASSERT_COPY(tg_einsum("...ij,...jk->ik", xs, 2), tg_sum(product, TG_DIMS(0, 1)));
    ASSERT_COPY(tg_einsum("i...j->j...i", &b, 1), tg_transpose(b, TG_DIMS(2, 1, 0)));
}
END_TEST

START_TEST(a_chain_is_multiplied_in_a_cheap_order)
{
    enum { LONG = 3000 };
    tg_tensor *tall = tg_ones(TG_FLOAT32, TG_DIMS(LONG, 2));
    ASSERT_OK(tg_set_allocator(&metering_allocator));
    tg_tensor *y = tg_einsum("ij,kj,kl->il", (tg_tensor *[]){tall, tall, tall}, 3);
    ASSERT_OK(tg_set_allocator(NULL));
    ck_assert_uint_lt(metered.peak, LONG * LONG / 8);
    ASSERT_COPY(y, tg_fill(TG_FLOAT32, TG_DIMS(LONG, 2), 2 * LONG));
}
END_TEST

START_TEST(the_gradient_of_a_shared_matrix_is_summed_within_the_product)
{
    enum { SIDE = 128, BATCH = 100 };
    tg_tensor *weights = tg_ones(TG_FLOAT32, TG_DIMS(SIDE, SIDE)),
              *x = tg_ones(TG_FLOAT32, TG_DIMS(BATCH, SIDE, 2));
    ASSERT_OK(tg_set_allocator(&metering_allocator));
    tg_tape_begin();
    tg_tensor *gradient =
        backward_by(_i ? tg_matmul_with(x, weights, true, false) : tg_matmul(weights, x), weights);
    ASSERT_OK(tg_set_allocator(NULL));
    ck_assert_uint_lt(metered.peak, (size_t)BATCH * SIDE * SIDE);
    ASSERT_COPY(gradient, tg_fill(TG_FLOAT32, TG_DIMS(SIDE, SIDE), 2 * BATCH));
}
END_TEST

static const struct {
    const char *equation;
    tg_status status;
    const char *cause;
} refusals[] = {
    {"i1,jk", TG_ERROR_ARGUMENT, "must have letters"},
    {"...i...,jk", TG_ERROR_ARGUMENT, "at most one '...'"},
    {"abcdefghi,jk", TG_ERROR_ARGUMENT, "more letters"},
    {"ij", TG_ERROR_ARGUMENT, "a term for each of the 2 inputs"},
    {"ij,jk,kl", TG_ERROR_ARGUMENT, "a term for each of the 2 inputs"},
    {"ij,jk->iz", TG_ERROR_ARGUMENT, "with letters of the inputs"},
    {"ij,jk->ii", TG_ERROR_ARGUMENT, "none of them twice"},
    {"ij,jk->i,k", TG_ERROR_ARGUMENT, "one result"},
    {"i,jk", TG_ERROR_SHAPE, "names 1 axes of input 0, but that has shape [2, 3]"},
    {"ij,kj", TG_ERROR_SHAPE,
     "axis 1 of input 1, which has shape [3, 4], does not fit input 0, which has shape [2, 3]"},
    {"ii,jk", TG_ERROR_SHAPE, "axis 1 of input 0, which has shape [2, 3], does not fit input 0"},
};

START_TEST(refusals_name_the_cause)
{
    tg_tensor *xs[] = {tg_ones(TG_FLOAT32, TG_DIMS(2, 3)), tg_ones(TG_FLOAT32, TG_DIMS(3, 4))};
    ASSERT_NULL_WITH(tg_einsum(refusals[_i].equation, xs, 2), refusals[_i].status, refusals[_i].cause);
}
END_TEST

START_TEST(too_many_axes_or_inputs_are_refused)
{
    tg_tensor *xs[65];
    for (int i = 0; i < COUNT(xs); i++) xs[i] = tg_ones(TG_FLOAT32, TG_DIMS(2, 2, 2, 2, 2));
    ASSERT_NULL_WITH(tg_einsum("abcde,fghij", xs, 2), TG_ERROR_SHAPE, "more than 8 axes");
    ASSERT_NULL_WITH(tg_einsum("...,abcde", xs, 2), TG_ERROR_SHAPE, "more than 8 axes");
    ASSERT_NULL_WITH(tg_einsum("...", xs, COUNT(xs)), TG_ERROR_ARGUMENT, "at most 64 inputs");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, random_equations_hold, 0, 2);
    tcase_add_test(cases, an_ellipsis_broadcasts_and_the_result_may_be_implied);
    tcase_add_test(cases, a_chain_is_multiplied_in_a_cheap_order);
    tcase_add_loop_test(cases, the_gradient_of_a_shared_matrix_is_summed_within_the_product, 0, 2);
    ADD_FOR_ROWS(refusals_name_the_cause, refusals);
    tcase_add_test(cases, too_many_axes_or_inputs_are_refused);
}
