/* Plans for tensors that are cut into steps and joined again, held against the same calls made eagerly. */
#include <stdlib.h>

#include "program/native/native.h"
#include "program/replay/plan.h"
#include "tests/program/running.h"

enum { MOST_STEPS = 12, WIDTH = 64, WEIGHTS = 3 };

static tg_tensor *weights[WEIGHTS]; /* of the inputs, of the state, and a bias */

static void draw_weights(int64_t gates)
{
    weights[0] = drawn_tensor(TG_FLOAT64, TG_DIMS(WIDTH, gates * WIDTH), -0.2, 0.2);
    weights[1] = drawn_tensor(TG_FLOAT64, TG_DIMS(WIDTH, gates * WIDTH), -0.2, 0.2);
    weights[2] = drawn_tensor(TG_FLOAT64, TG_DIMS(gates * WIDTH), -1, 1);
}

/* Each compiled run follows other inputs, so nothing that an earlier one left in the arena can pass for a
 * result. */
static tg_program *checked_program(tg_step_function *f, void *context, tg_dims shape, int count)
{
    tg_program *program = tg_compile(f, context, 1, count);
    for (int run = 0; run < 2; run++) {
        tg_tensor *x = drawn_tensor(TG_FLOAT64, shape, -1, 1), *got[8], *expected[8];
        ASSERT_OK(f(&x, expected, context));
        ASSERT_OK(tg_run(program, &x, got));
        for (int i = 0; i < count; i++)
            ASSERT_FOR(wrong_tensor(got[i], expected[i], 1e-10, 1e-10), "output %d", i);
    }
    return program;
}

static tg_status with_gradients(tg_tensor *loss, tg_tensor *x, tg_tensor **out)
{
    *out = loss;
    return tg_backward_with(loss, TG_NO_TENSOR, (tg_tensor *[]){weights[0], weights[1], weights[2], x},
                            WEIGHTS + 1, out + 1, TG_UNCONNECTED_ZEROS);
}

static tg_status gated_cell(tg_tensor *const *in, tg_tensor **out, UNUSED void *context)
{
    tg_tensor *steps[MOST_STEPS], *gates[2], *h = tg_zeros(TG_FLOAT64, TG_DIMS(16, WIDTH));
    tg_tape_begin();
    tg_unstack(tg_dense(*in, weights[0], weights[2], "identity"), 1, steps, MOST_STEPS);
    for (int t = 0; t < MOST_STEPS; t++) {
        tg_split(tg_add(steps[t], tg_matmul(h, weights[1])), 1, gates, 2);
        steps[t] = h = tg_mul(tg_sigmoid(gates[0]), tg_tanh(gates[1]));
    }
    return with_gradients(tg_mean(tg_square(tg_stack(steps, MOST_STEPS, 1)), TG_ALL_AXES), h, out);
}

START_TEST(a_cell_copies_no_step_and_sums_its_products_at_once)
{
    draw_weights(2);
    tg_program *program = checked_program(gated_cell, NULL, TG_DIMS(16, MOST_STEPS, WIDTH), 2 + WEIGHTS);
    bool is_native = tgi_can_make_native();
    ck_assert_int_eq(count_in(printed(program), "in tg_unstack"), is_native ? 1 : MOST_STEPS + 1);
    ck_assert_int_eq(count_in(printed(program), "axis=0  in tg_unstack"), is_native);
    ck_assert_int_eq(count_in(printed(program), "add_product("), is_native ? 1 : MOST_STEPS - 1);
    tg_program_free(program);
}
END_TEST

/* The product and its bias become one step, and nothing is done for the one that is left over. */
static tg_status layer_between_loops(tg_tensor *const *in, tg_tensor **out, UNUSED void *context)
{
    tg_tensor *steps[MOST_STEPS];
    for (int t = 0; t < MOST_STEPS; t++) steps[t] = tg_cumsum(t ? tg_sin(steps[t - 1]) : *in, 0);
    tg_unstack(tg_add(tg_matmul(tg_stack(steps, MOST_STEPS, 1), weights[0]), weights[2]), 1, steps, MOST_STEPS);
    for (int t = 0; t < MOST_STEPS; t++) *out = tg_sin(t ? tg_add(*out, tg_atan(steps[t])) : tg_atan(steps[t]));
    return tg_error();
}

START_TEST(a_layer_between_two_loops_needs_no_transpose)
{
    draw_weights(1);
    tg_program *program = checked_program(layer_between_loops, NULL, TG_DIMS(8, WIDTH), 1);
    ck_assert_int_eq(count_in(printed(program), "= transpose("), 0);
    tg_program_free(program);
}
END_TEST

/* ---- Random programs. Each choice is one that ignores the order of rows, or one that does not. ---- */

static tg_tensor *whole_step(tg_tensor *x, tg_tensor *other)
{
    int64_t batch = tg_dim(x, 0), time = tg_dim(x, 1);
    switch (draw_below(3) ? draw_below(5) : draw_below(14)) {
    case 0: return tg_dense(x, weights[0], weights[2], "tanh");
    case 1: return tg_matmul_with(x, weights[1], false, true);
    case 2: return tg_mul(x, other);
    case 3: return tg_add(x, weights[2]);
    case 4: return tg_where(tg_greater(other, tg_scalar(0.1)), x, tg_scalar(0.5));
    case 5: return tg_roll(x, 1, 1);
    case 6: return tg_add(x, tg_mean_with(other, TG_DIMS(draw_below(3)), true));
    case 7: return tg_sub(x, tg_mean(other, TG_DIMS(0, 1)));
    case 8: return tg_add(x, tg_at(other, batch - 1));
    case 9: return tg_reshape(tg_sin(tg_reshape(x, TG_DIMS(time, batch, WIDTH))), TG_DIMS(batch, time, WIDTH));
    case 10: return tg_add(x, tg_slice(other, TG_DIMS(0, draw_below(time)), TG_DIMS(-1, 1)));
    case 11:
        return tg_reshape(
            tg_mul(tg_reshape(x, TG_DIMS(WIDTH, -1)), tg_range(TG_FLOAT64, 0, 1, 1 / (double)(batch * time))),
            tg_shape(x));
    case 12: return tg_scale(tg_matmul(tg_matmul_with(x, other, false, true), x), 0.02);
    default: return tg_sin(x);
    }
}

static tg_tensor *cut_and_joined(tg_tensor *x)
{
    int axis = draw_below(8) > 0, count = (int)tg_dim(x, axis);
    tg_tensor *steps[MOST_STEPS], *first = NULL;
    tg_unstack(x, axis, steps, count);
    for (int t = 0, way = (int)draw_below(4); t < count; t++) {
        if (way == 1 && t > 0) steps[t] = tg_tanh(tg_add(steps[t], tg_matmul(steps[t - 1], weights[1])));
        if (way == 2) steps[t] = t == count - 1 && first ? first : tg_cos(steps[t]);
        if (way == 3 && t % 2) steps[t] = tg_neg(steps[t]);
        if (t == 0) first = steps[t];
    }
    if (draw_below(2)) return tg_stack(steps, count, axis);
    for (int t = 0; t < count; t++) steps[t] = tg_expand_dims(steps[t], axis);
    return tg_concat(steps, count, axis);
}

static tg_status random_sequence(tg_tensor *const *in, tg_tensor **out, void *seed)
{
    tg_tensor *made[10] = {*in};
    draw_from_seed(*(uint64_t *)seed);
    tg_tape_begin();
    for (int i = 1; i < COUNT(made); i++)
        made[i] = draw_below(2) ? whole_step(made[i - 1], made[draw_below(i)]) : cut_and_joined(made[i - 1]);
    out[2 + WEIGHTS] = draw_below(3) ? *in : made[draw_below(COUNT(made))];
    return with_gradients(tg_mean(tg_mul(made[COUNT(made) - 1], *in), TG_ALL_AXES), *in, out);
}

START_TEST(random_sequences_give_what_eager_calls_do)
{
    int turned = 0;
    for (uint64_t seed = 40 * (uint64_t)_i, end = seed + 40; seed < end; seed++) {
        tg_scope_begin();
        draw_from_seed(seed);
        draw_weights(1);
        tg_program *program = checked_program(
            random_sequence, &seed, TG_DIMS(8 + seed % 2 * 4, 8 + (int64_t)seed % 5, WIDTH), 3 + WEIGHTS);
        turned += count_in(printed(program), "perm=[1, 0, 2]") > 0;
        tg_program_free(program);
        tg_scope_end();
    }
    ck_assert(tgi_can_make_native() ? turned >= 8 : turned == 0);
}
END_TEST

/* ---- Parts in their places ---- */

static tg_status overlapping_joins(tg_tensor *const *in, tg_tensor **out, UNUSED void *context)
{
    tg_tensor *parts[] = {tg_sin(*in), tg_cos(*in), tg_exp(*in), tg_tanh(*in)}, *all = tg_concat(parts, 4, 0);
    out[0] = tg_cumsum(tg_concat(parts + 1, 2, 0), 0);
    out[1] = tg_cumsum(tg_concat((tg_tensor *[]){parts[2], parts[1]}, 2, 0), 0);
    out[2] = tg_cumsum(tg_neg(all), 0); /* which must not overwrite the parts */
    out[3] = tg_cumsum(tg_sqrt(parts[2]), 0);
    out[4] = tg_cumsum(tg_concat((tg_tensor *[]){all, *in, parts[3], parts[3]}, 4, 0), 0);
    return tg_error();
}

START_TEST(joins_share_their_parts_and_none_is_overwritten)
{
    tgi_passes = _i ? ALL_PASSES : 1 << ARENA_PASS;
    tg_program_free(checked_program(overlapping_joins, NULL, TG_DIMS(37, 5), 5));
    tgi_passes = ALL_PASSES;
}
END_TEST

static tg_status stacked_sums(tg_tensor *const *in, tg_tensor **out, UNUSED void *context)
{
    tg_tensor *parts[8];
    for (int i = 0; i < COUNT(parts); i++) parts[i] = tg_cumsum(i ? parts[i - 1] : *in, 0);
    return status_of(*out = tg_max(tg_stack(parts, COUNT(parts), 0), TG_ALL_AXES));
}

static size_t arena_of(tg_program *program)
{
    return strtoul(strstr(printed(program), "An arena of ") + strlen("An arena of "), NULL, 10);
}

START_TEST(a_join_takes_no_more_room_than_its_parts)
{
    tg_program *program = checked_program(stacked_sums, NULL, TG_DIMS(8, 125), 1);
    ck_assert_uint_eq(arena_of(program), 64000);
    tg_program_free(program);
}
END_TEST

enum { WINDOW = 256, SLIDES = 60 };

/* Each new row lives to the end, or else from the start; each window only for a step. */
static tg_status sliding_window(tg_tensor *const *in, tg_tensor **out, void *are_rows_early)
{
    tg_tensor *window = *in, *rows[SLIDES];
    bool is_early = *(bool *)are_rows_early;
    for (int t = 0; is_early && t < SLIDES; t++) rows[t] = tg_cumsum(t ? rows[t - 1] : tg_rows(*in, 0, 1), 1);
    for (int t = 0; t < SLIDES; t++) {
        if (!is_early) rows[t] = tg_cumsum(tg_mean_with(window, TG_DIMS(0), true), 1);
        window = tg_concat((tg_tensor *[]){tg_rows(window, 1, -1), rows[t]}, 2, 0);
    }
    return status_of(*out = is_early ? window : tg_concat(rows, SLIDES, 0));
}

START_TEST(a_small_part_holds_no_large_join)
{
    tg_program *program = checked_program(sliding_window, &(bool){_i}, TG_DIMS(WINDOW, 3), 1);
    ck_assert_uint_le(arena_of(program), 6 * sizeof(double[WINDOW][3]));
    tg_program_free(program);
}
END_TEST

static tg_status repeated_rows(tg_tensor *const *in, tg_tensor **out, UNUSED void *context)
{
    tg_tensor *rows[SLIDES], *copies[WINDOW], *mean = *in;
    for (int t = 0; t < SLIDES; t++) {
        rows[t] = tg_cumsum(mean, 1);
        for (int i = 0; i < WINDOW; i++) copies[i] = rows[t];
        mean = tg_mean_with(tg_concat(copies, WINDOW, 0), TG_DIMS(0), true);
    }
    return status_of(*out = tg_add(mean, tg_concat(rows, SLIDES, 0)));
}

START_TEST(nor_does_one_that_is_repeated)
{
    tg_program *program = checked_program(repeated_rows, NULL, TG_DIMS(1, 3), 1);
    ck_assert_uint_le(arena_of(program), 6 * sizeof(double[WINDOW][3]));
    tg_program_free(program);
}
END_TEST

/* ---- Values that are found again ---- */

static tg_status with_late_reader(tg_tensor *const *in, tg_tensor **out, UNUSED void *context)
{
    tg_tensor *y = tg_tanh(*in), *cheap = tg_scale(tg_square(y), 3),
              *late = tg_matmul(tg_add(y, cheap), weights[0]);
    return status_of(*out = tg_add(tg_mul(late, cheap), y));
}

START_TEST(a_cheap_value_is_found_again_after_a_product)
{
    draw_weights(1);
    tg_program *program = checked_program(with_late_reader, NULL, TG_DIMS(32, WIDTH), 1);
    ck_assert_int_eq(count_in(printed(program), "square("), tgi_can_make_native() ? 2 : 1);
    ck_assert_int_eq(count_in(printed(program), "  in mul"), 0);
    tg_program_free(program);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, a_cell_copies_no_step_and_sums_its_products_at_once);
    tcase_add_test(cases, a_layer_between_two_loops_needs_no_transpose);
    tcase_add_loop_test(cases, random_sequences_give_what_eager_calls_do, 0, 4);
    tcase_add_loop_test(cases, joins_share_their_parts_and_none_is_overwritten, 0, 2);
    tcase_add_test(cases, a_join_takes_no_more_room_than_its_parts);
    tcase_add_loop_test(cases, a_small_part_holds_no_large_join, 0, 2);
    tcase_add_test(cases, nor_does_one_that_is_repeated);
    tcase_add_test(cases, a_cheap_value_is_found_again_after_a_product);
}
