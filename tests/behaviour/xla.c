/* XLA's complex division at infinities, NaNs and zeros, which is that of C99's Annex G. */
#include <math.h>

#include "tests/helpers/support.h"

#define INF INFINITY

static const struct quotient {
    double numerator[2], denominator[2], result[2];
} quotients[] = {
    /* By zero. */
    {{1, 1}, {0, 0}, {INF, INF}},
    {{1, INF}, {0, 0}, {INF, INF}},
    {{1, NAN}, {0, 0}, {INF, NAN}},
    {{INF, 1}, {0, 0}, {INF, INF}},
    {{INF, INF}, {0, 0}, {INF, INF}},
    {{INF, NAN}, {0, 0}, {INF, NAN}},
    {{NAN, 1}, {0, 0}, {NAN, INF}},
    {{NAN, INF}, {0, 0}, {NAN, INF}},
    {{NAN, NAN}, {0, 0}, {NAN, NAN}},
    {{-INF, NAN}, {0, 0}, {-INF, NAN}},
    /* By what is not finite. One infinite part makes an infinity, even beside a NaN. */
    {{1, 1}, {1, INF}, {0, 0}},
    {{1, 1}, {1, NAN}, {NAN, NAN}},
    {{1, 1}, {INF, 1}, {0, 0}},
    {{1, 1}, {INF, INF}, {0, 0}},
    {{1, 1}, {INF, NAN}, {0, 0}},
    {{1, 1}, {NAN, 1}, {NAN, NAN}},
    {{1, 1}, {NAN, INF}, {0, 0}},
    {{1, 1}, {NAN, -INF}, {0, 0}},
    {{1, 1}, {NAN, NAN}, {NAN, NAN}},
    /* Of what is not finite. */
    {{1, INF}, {1, 1}, {INF, INF}},
    {{1, NAN}, {1, 1}, {NAN, NAN}},
    {{INF, 1}, {1, 1}, {INF, -INF}},
    {{INF, INF}, {1, 1}, {INF, NAN}},
    {{INF, NAN}, {1, 1}, {INF, -INF}},
    {{NAN, 1}, {1, 1}, {NAN, NAN}},
    {{NAN, INF}, {1, 1}, {INF, INF}},
    {{NAN, NAN}, {1, 1}, {NAN, NAN}},
    {{NAN, -INF}, {-1, -1}, {INF, INF}},
};

static const struct quotient ordinary = {{1, 2}, {3, 4}, {0.44, 0.08}};

static const struct {
    tg_dtype dtype;
    double huge; /* its square overflows, and that of its reciprocal underflows */
} precisions[] = {{TG_COMPLEX64, 1e30}, {TG_COMPLEX128, 1e300}};

enum { LONGEST = 37 }; /* two of the widest vectors, and a tail */

static const char *wrong_quotients(tg_dtype dtype, const struct quotient *rows, int count)
{
    double a[2 * LONGEST], b[2 * LONGEST], expected[2 * LONGEST];
    for (int i = 0; i < 2 * count; i++) {
        a[i] = rows[i / 2].numerator[i % 2];
        b[i] = rows[i / 2].denominator[i % 2];
        expected[i] = rows[i / 2].result[i % 2];
    }
    tg_tensor *y = tg_div(tensor_from(dtype, TG_DIMS(count), a), tensor_from(dtype, TG_DIMS(count), b));
    const char *wrong = wrong_shape(y, dtype, TG_DIMS(count));
    return wrong ? wrong : wrong_values(y, expected, tg_size(y) * 2, 1e-3, 1e-6);
}

START_TEST(the_three_vectors_divide)
{
    ASSERT_NOTHING_WRONG(wrong_quotients(precisions[_i].dtype, quotients, 10));
    ASSERT_NOTHING_WRONG(wrong_quotients(precisions[_i].dtype, quotients + 10, 9));
    ASSERT_NOTHING_WRONG(wrong_quotients(precisions[_i].dtype, quotients + 19, 9));
}
END_TEST

/* Among ordinary quotients, which it must not disturb. */
static void check_at_every_place(tg_dtype dtype, struct quotient row)
{
    for (int place = 0; place < LONGEST; place++) {
        struct quotient rows[LONGEST];
        for (int i = 0; i < LONGEST; i++) rows[i] = i == place ? row : ordinary;
        ASSERT_FOR(wrong_quotients(dtype, rows, LONGEST), "(%g, %g) / (%g, %g)", row.numerator[0],
                   row.numerator[1], row.denominator[0], row.denominator[1]);
    }
}

START_TEST(each_row_holds_in_the_vector_body_and_in_the_tail)
{
    for (int i = 0; i < COUNT(quotients); i++) check_at_every_place(precisions[_i].dtype, quotients[i]);
}
END_TEST

START_TEST(huge_and_tiny_operands_do_not_overflow)
{
    double huge = precisions[_i].huge, tiny = 1 / huge;
    check_at_every_place(precisions[_i].dtype, (struct quotient){{huge, huge}, {huge, huge}, {1, 0}});
    check_at_every_place(precisions[_i].dtype, (struct quotient){{tiny, tiny}, {tiny, tiny}, {1, 0}});
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(the_three_vectors_divide, precisions);
    ADD_FOR_ROWS(each_row_holds_in_the_vector_body_and_in_the_tail, precisions);
    ADD_FOR_ROWS(huge_and_tiny_operands_do_not_overflow, precisions);
}
