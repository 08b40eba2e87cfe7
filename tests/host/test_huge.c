/* Tensors of more than 2^31 elements. They take 8 GiB, so these run only with TAPEGRAD_TEST_HUGE set. */
#include <stdlib.h>

#include "tests/helpers/support.h"

static const int64_t size = (INT64_C(1) << 31) + 5;

/* The first element, those around 2^31 and the last. */
static tg_tensor *far_elements(tg_tensor *x)
{
    const int64_t places[] = {0, INT32_MAX, INT64_C(1) << 31, size - 1};
    return tg_gather(x, tg_from_data(TG_INT64, TG_DIMS(COUNT(places)), places), 0);
}

START_TEST(bytes_are_added_reduced_and_gathered)
{
    tg_tensor *x = tg_zeros(TG_UINT8, TG_DIMS(size));
    uint8_t *bytes = tg_mutable_data(x);
    ck_assert_msg(bytes, "%s", tg_error_message());
    bytes[0] = 1;
    bytes[INT32_MAX] = 2;
    bytes[INT64_C(1) << 31] = 3;
    bytes[size - 1] = 4;
    ASSERT_EXACTLY(far_elements(x), 1, 2, 3, 4);
    ASSERT_EXACTLY(tg_max(x, TG_ALL_AXES), 4);
    ASSERT_EXACTLY(far_elements(tg_add(x, x)), 2, 4, 6, 8);
}
END_TEST

START_TEST(floats_are_activated_reduced_and_gathered)
{
    tg_tensor *x = tg_fill(TG_FLOAT32, TG_DIMS(size), -1);
    float *values = tg_mutable_data(x);
    ck_assert_msg(values, "%s", tg_error_message());
    values[0] = 1;
    values[INT32_MAX] = 2;
    values[size - 1] = 4;
    ck_assert_ptr_nonnull(tg_activate_in_place(x, "relu", NULL, 0));
    ASSERT_EXACTLY(far_elements(x), 1, 2, 0, 4);
    ASSERT_EXACTLY(tg_sum(x, TG_ALL_AXES), 7);
}
END_TEST

void add_tests(TCase *cases)
{
    if (!getenv("TAPEGRAD_TEST_HUGE")) return;
    tcase_add_test(cases, bytes_are_added_reduced_and_gathered);
    tcase_add_test(cases, floats_are_activated_reduced_and_gathered);
}
