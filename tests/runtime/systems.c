/* What must hold alike on every system, whatever the size of its pointers. */
#include <locale.h>
#include <math.h>

#include "runtime/platform/text.h"
#include "runtime/tensors/slots.h"
#include "tests/helpers/support.h"

static tg_tensor *wave(tg_dims shape, double step, double height)
{
    double values[24];
    for (int i = 0; i < COUNT(values); i++) values[i] = height * sin(i * step + 1);
    return tg_variable(tensor_from(TG_FLOAT32, shape, values));
}

struct network {
    tg_tensor *weights[4];
    tg_optimizer *adam;
};

static tg_status take_step(tg_tensor *const *in, tg_tensor **loss, void *context)
{
    struct network *network = context;
    tg_tensor **w = network->weights;
    tg_tape_begin();
    *loss = tg_mean_squared_error(tg_dense(tg_dense(in[0], w[0], w[1], "tanh"), w[2], w[3], "identity"), in[1]);
    return tg_minimize(network->adam, *loss);
}

/* The loss is PyTorch's, in float64. */
START_TEST(a_network_trains_to_the_same_loss)
{
    struct network network = {{wave(TG_DIMS(1, 24), 1.7, 1), wave(TG_DIMS(24), 2.3, 1),
                               wave(TG_DIMS(24, 1), 2.9, 0.25), wave(TG_DIMS(1), 0, 0)}};
    network.adam = tg_adam(network.weights, COUNT(network.weights), 0.01);
    tg_tensor *x = tg_reshape(tg_linspace(TG_FLOAT32, -2, 2, 96), TG_DIMS(96, 1));
    tg_tensor *data[] = {x, tg_sin(tg_scale(x, 2))}, *loss = NULL;
    tg_program *program = tg_compile(take_step, &network, 2, 1);
    for (int step = 0; step < 150; step++)
        ASSERT_OK(_i ? tg_run(program, data, &loss) : take_step(data, &loss, &network));
    ASSERT_CLOSE(loss, 1e-4, 0, 0.00807037381393073);
    tg_program_free(program);
    tg_optimizer_free(network.adam);
    for (int i = 0; i < COUNT(network.weights); i++) tg_dispose(network.weights[i]);
}
END_TEST

/* Gives the slot that comes next its last generation. */
static void wear_out_next_slot(void)
{
    tg_dispose(tg_scalar(0));
    tgi_thread()->free_slots->handle |= UINTPTR_MAX << INDEX_BITS;
}

START_TEST(a_worn_out_slot_rests_before_it_serves_again)
{
    wear_out_next_slot();
    tg_tensor *first = tg_scalar(1);
    const struct slot *slot = slot_at(first);
    tg_dispose(first);
    for (int i = 0; i < RESTING_SLOTS; i++) {
        wear_out_next_slot();
        tg_tensor *x = tg_scalar(2);
        ck_assert_ptr_ne(slot_at(x), slot);
        tg_dispose(x);
    }
    tg_tensor *again = NULL;
    for (int i = 0; i < RESTING_SLOTS && (!again || slot_at(again) != slot); i++) again = tg_scalar(3);
    ck_assert_ptr_eq(slot_at(again), slot);
    ASSERT_EXACTLY(again, 3);
    ASSERT_NULL_WITH(tg_neg(first), TG_ERROR_ARGUMENT, "must be a Tensor");
}
END_TEST

START_TEST(stale_handles_are_caught_past_a_short_generation)
{
    static tg_tensor *stale[3 << 11];
    for (int i = 0; i < COUNT(stale); i++) tg_dispose(stale[i] = tg_scalar(i));
    for (int i = 0; i < 8; i++) tg_scalar(i);
    for (int i = 0; i < COUNT(stale); i++) ASSERT_NULL_WITH(tg_neg(stale[i]), TG_ERROR_ARGUMENT, "disposed");
}
END_TEST

/* With 32 bits, the bytes of each would wrap around to a few. */
START_TEST(sizes_do_not_wrap_around)
{
    tg_set_memory_limit(1 << 30);
    tg_tensor *column = tg_ones(TG_FLOAT32, TG_DIMS(1 << 15, 1)),
              *row = tg_ones(TG_FLOAT32, TG_DIMS(1, 1 << 15));
    ck_assert_ptr_null(tg_zeros(TG_FLOAT32, TG_DIMS((1 << 30) + 1)));
    ck_assert_ptr_null(tg_zeros(TG_UINT8, TG_DIMS((INT64_C(1) << 32) + 1)));
    ck_assert_ptr_null(tg_add(column, row));
    ck_assert_ptr_null(tg_matmul(column, row));
    ASSERT_ERROR(HAS_WIDE_POINTERS ? TG_ERROR_MEMORY : TG_ERROR_SHAPE,
                 HAS_WIDE_POINTERS ? "limit" : "too many");
    tg_set_memory_limit(SIZE_MAX);
}
END_TEST

/* The locale is Windows's name for one. tests/host has the same for glibc. */
START_TEST(numbers_have_a_point_in_any_locale)
{
    char text[64], *end = NULL;
    bool has_comma = setlocale(LC_ALL, "German") && *localeconv()->decimal_point == ',';
    tgi_format(text, sizeof text, "%s, %.*f, %d%%, %g", "a,b", 2, 1.5, 7, 2.5e-7);
    double number = tgi_parse_double("3.25,5", &end), whole = tgi_parse_double("3,5", NULL);
    setlocale(LC_ALL, "C");
    ck_assert_str_eq(text, "a,b, 1.50, 7%, 2.5e-07");
    ck_assert_msg(number == 3.25 && *end == ',' && whole == 3, "with%s a comma", has_comma ? "" : "out");
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, a_network_trains_to_the_same_loss, 0, 2);
    tcase_add_test(cases, stale_handles_are_caught_past_a_short_generation);
    tcase_add_test(cases, a_worn_out_slot_rests_before_it_serves_again);
    tcase_add_test(cases, sizes_do_not_wrap_around);
    tcase_add_test(cases, numbers_have_a_point_in_any_locale);
}
