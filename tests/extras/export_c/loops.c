/* Scans, whiles and branches, which stay loops and ifs. */
#include <stdlib.h>
#include <string.h>

#include "tests/extras/export_c/builder.h"

enum { RUNS = 3 };

static tg_tensor *weights, *history;
static tg_generator *generator;
static tg_scan_options scanning;
static int64_t limit;

static tg_tensor *total(tg_tensor *x) { return tg_sum(x, TG_ALL_AXES); }

/* The carries change places, one stays as it is, and a y is a carry of the step before. */
static tg_status mix(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    out[0] = in[1];
    out[1] = tg_tanh(tg_add(tg_matmul(in[0], tg_sin(weights)), tg_mul(in[2], in[3])));
    out[2] = in[2];
    out[3] = in[1];
    out[4] = total(out[1]);
    out[5] = tg_rows(in[3], 1, 1);
    return tg_error();
}

static tg_tensor *mixed_loss(tg_tensor *x, tg_tensor *xs)
{
    tg_tensor *carry[] = {x, tg_cos(x), tg_scale(x, 0.5)}, *ys[3];
    tg_scan(mix, NULL, carry, 3, &xs, 1, ys, 3, &scanning);
    return tg_add(total(tg_mul(tg_mul(carry[0], carry[1]), carry[2])),
                  tg_add(total(tg_mul(ys[0], xs)), total(tg_mul(ys[1], tg_sin(total(ys[2]))))));
}

static tg_tensor *is_large(tg_tensor *const *carry, void *context)
{
    (void)context;
    return tg_greater(total(tg_abs(*carry)), tg_scalar(0.3));
}

static tg_status shrink(tg_tensor *const *in, tg_tensor **out, void *factor)
{
    *out = tg_mul(tg_sin(*in), tg_scale(tg_sigmoid(factor), 0.8));
    return tg_error();
}

static tg_tensor *shrunk(tg_tensor *x, tg_tensor *factor)
{
    tg_while(is_large, shrink, factor, &x, 1, limit);
    return x;
}

static tg_tensor *while_loss(tg_tensor *x, tg_tensor *xs) { return total(tg_mul(shrunk(x, tg_at(xs, 0)), x)); }

static tg_status by_while(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    *out = tg_add(shrunk(in[0], in[1]), in[1]);
    return tg_error();
}

static tg_status add_sine(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    *out = tg_add(tg_sin(in[0]), in[1]);
    return tg_error();
}

static tg_status by_scan(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    *out = in[0];
    return tg_scan(add_sine, NULL, out, 1, in + 1, 1, NULL, 0, NULL);
}

static tg_status either(tg_tensor *const *in, tg_tensor **out, void *context)
{
    return tg_cond(tg_greater(total(in[1]), tg_scalar(0)), by_while, by_scan, context, in, 2, out, 1);
}

static tg_tensor *nested_loss(tg_tensor *x, tg_tensor *xs)
{
    tg_scan(either, NULL, &x, 1, &xs, 1, NULL, 0, &scanning);
    return total(tg_mul(x, x));
}

static const struct looping {
    tg_tensor *(*loss)(tg_tensor *x, tg_tensor *xs);
    int order;
    tg_scan_options options;
} loopings[] = {
    {mixed_loss, 2},  {mixed_loss, 1, {.reverse = true, .recompute = true}},
    {while_loss, 2},  {nested_loss, 0, {.reverse = true}},
    {nested_loss, 1},
};

/* The loss, and the gradients of the highest order by both inputs. */
static tg_status differentiate(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct looping *looping = context;
    scanning = looping->options;
    if (looping->order > 0) tg_tape_begin();
    tg_tensor *y = outputs[0] = looping->loss(inputs[0], inputs[1]);
    outputs[1] = outputs[2] = TG_NO_TENSOR;
    for (int order = 0; order < looping->order; order++, y = total(tg_sin(outputs[1])))
        if (tg_gradients(y, TG_NO_TENSOR, inputs, 2, outputs + 1)) break;
    return tg_error();
}

static tg_tensor **drawn_inputs(int64_t steps)
{
    static tg_tensor *inputs[2];
    inputs[0] = drawn_tensor(TG_FLOAT64, TG_DIMS(3), 0.5, 1.5);
    inputs[1] = drawn_tensor(TG_FLOAT64, TG_DIMS(steps, 3), -1, 1);
    return inputs;
}

static void set_up(void)
{
    weights = drawn_tensor(TG_FLOAT64, TG_DIMS(3, 3), -1, 1);
    limit = 40;
}

START_TEST(loops_and_their_gradients_agree)
{
    set_up();
    begin_exports("loops");
    for (int i = 0; i < COUNT(loopings); i++) {
        export_step(differentiate, (void *)&loopings[i], drawn_inputs(7), 2, 3);
        for (int run = 0; run < RUNS; run++) expect_run(drawn_inputs(7), 1e-5, 1e-5, NULL);
    }
    export_step(differentiate, (void *)loopings, drawn_inputs(0), 2, 3);
    expect_run(drawn_inputs(0), 1e-5, 1e-5, NULL);
    build_and_compare();
}
END_TEST

static int lines_for(const struct looping *looping, int64_t steps)
{
    limit = steps;
    begin_exports("lengths");
    export_step(differentiate, (void *)looping, drawn_inputs(steps), 2, 3);
    end_step();
    int count = 0;
    for (const char *line = exported_text("step0.c"); (line = strchr(line, '\n')); line++) count++;
    return count;
}

/* Sums of other lengths may be written in other ways. */
START_TEST(files_do_not_grow_with_the_steps)
{
    set_up();
    int few = lines_for(&loopings[_i], 36);
    ck_assert_int_lt(lines_for(&loopings[_i], 400), few + few / 20);
}
END_TEST

static tg_status halve(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    *out = tg_scale(*in, 0.5);
    return tg_error();
}

static tg_status halve_until_small(tg_tensor *const *in, tg_tensor **out, void *context)
{
    *out = *in;
    return tg_while(is_large, halve, context, out, 1, 3);
}

START_TEST(a_while_fails_only_past_its_limit)
{
    tg_tensor *x = LIST_OF(TG_FLOAT32, 0);
    const char *folder = begin_exports("limit");
    tg_program *program = tg_compile(halve_until_small, NULL, 1, 1);
    ASSERT_OK(tg_run(program, &x, &x));
    ASSERT_OK(tg_export_c(program, folder, "net"));
    build_and_run(
        "#include \"net.h\"\nint main(void)\n{\nstatic net_state state;\nfloat y = 0;\nnet_init(&state);\n"
        "REQUIRE(net_run(&state, &(float){2}, &y) == 0 && y == 0.25F);\n"
        "REQUIRE(net_run(&state, &(float){4}, &y) == 1);\n"
        "REQUIRE(net_run(&state, &(float){0.125F}, &y) == 0 && y == 0.125F);\n}\n");
    tg_program_free(program);
}
END_TEST

/* ---- State ---- */

static tg_status note(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    *out = tg_random_uniform(generator, TG_FLOAT64, TG_DIMS(2, 1), 0, 1);
    return tg_assign(history, tg_slice_update_at(history, *out, *in, 1));
}

static tg_status pass(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)in, (void)context;
    *out = tg_zeros(TG_FLOAT64, TG_DIMS(2, 1));
    return tg_error();
}

static tg_status note_unless_negative(tg_tensor *const *in, tg_tensor **out, void *context)
{
    return tg_cond(tg_greater_equal(*in, tg_zeros(TG_INT32, TG_NO_DIMS)), note, pass, context, in, 1, out, 1);
}

static tg_status note_all(tg_tensor *const *in, tg_tensor **out, void *context)
{
    tg_scan(note_unless_negative, context, NULL, 0, in, 1, out, 1, NULL);
    out[1] = history;
    return tg_error();
}

START_TEST(only_the_chosen_branch_draws_assigns_or_fails)
{
    history = tg_variable(tg_zeros(TG_FLOAT64, TG_DIMS(2, 5)));
    generator = tg_generator_new(11);
    begin_exports("branches");
    export_step(note_all, NULL, &(tg_tensor *){LIST_OF(TG_INT32, 0, -1, 2)}, 1, 2);
    expect_run(&(tg_tensor *){LIST_OF(TG_INT32, -7, 4, 1)}, 0, 0, NULL);
    expect_run(&(tg_tensor *){LIST_OF(TG_INT32, 3, -1, 3)}, 0, 0, NULL);
    expect_run(&(tg_tensor *){LIST_OF(TG_INT32, 0, 5, 1)}, 0, 0, NULL);
    build_and_compare();
    tg_generator_free(generator);
    tg_dispose(history);
}
END_TEST

static tg_status write_row(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    tg_assign(history, tg_slice_update_at(history, in[0], in[1], 0));
    *out = tg_rows(history, 998, 2);
    return tg_error();
}

static tg_status write_in_carry(tg_tensor *const *in, tg_tensor **out, void *row)
{
    *out = tg_slice_update_at(in[0], row, in[1], 0);
    return tg_error();
}

static tg_status write_rows(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    *out = in[2];
    return tg_scan(write_in_carry, in[0], out, 1, &(tg_tensor *){tg_stack((tg_tensor *[]){in[1], in[1]}, 2, 0)},
                   1, NULL, 0, NULL);
}

static long scratch_of(const char *header)
{
    return strtol(strstr(exported_text(header), "of which") + strlen("of which"), NULL, 10);
}

START_TEST(a_row_is_written_in_place)
{
    history = tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(1000, 4)));
    tg_tensor *inputs[] = {drawn_tensor(TG_FLOAT32, TG_DIMS(1, 4), -1, 1), tg_fill(TG_INT64, TG_NO_DIMS, 3),
                           tg_ones(TG_FLOAT32, TG_DIMS(1000, 4))};
    begin_exports("rows");
    for (int i = 0; i < 2; i++) {
        inputs[1] = tg_fill(TG_INT64, TG_NO_DIMS, 3);
        export_step(i ? write_rows : write_row, NULL, inputs, 3, 1);
        for (int place = 1000; place > 997; place--) {
            inputs[1] = tg_fill(TG_INT64, TG_NO_DIMS, place);
            expect_run(inputs, 0, 0, NULL);
        }
    }
    build_and_compare();
    ck_assert(scratch_of("step0.h") < 1000 && scratch_of("step1.h") < 1000);
    ck_assert_ptr_null(strstr(strstr(exported_text("step0.c"), "step0_run"), "16000"));
    tg_dispose(history);
}
END_TEST

/* The first result lies in the variable, and is needed after the next has begun to replace it. */
static tg_status assign_twice(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    tg_tensor *first = tg_add(history, *in);
    tg_assign(history, first);
    tg_assign(history, tg_add(tg_neg(history), first));
    *out = history;
    return tg_error();
}

START_TEST(work_in_place_overwrites_nothing_that_is_needed)
{
    history = tg_variable(LIST_OF(TG_FLOAT32, 1, 2));
    tg_tensor *x = LIST_OF(TG_FLOAT32, 3, 5);
    begin_exports("twice_in_place");
    export_step(assign_twice, NULL, &x, 1, 1);
    expect_run(&x, 0, 0, NULL);
    add_statement("REQUIRE(state->variable0[0] == 0 && state->variable0[1] == 0);");
    build_and_compare();
    tg_dispose(history);
}
END_TEST

/* ---- A weak scalar keeps all of its digits, from one loop into the next ---- */

static tg_status add_time(tg_tensor *const *in, tg_tensor **out, void *time)
{
    *out = tg_add(*in, time);
    return tg_error();
}

static tg_status tick(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    out[0] = in[0];
    out[1] = tg_add(in[1], tg_scalar(0.1));
    return tg_scan(add_time, out[1], out, 1, NULL, 0, NULL, 0, &(tg_scan_options){2});
}

static tg_status run_clock(tg_tensor *const *in, tg_tensor **out, void *context)
{
    tg_tensor *carry[] = {*in, tg_scalar(0.7)};
    tg_scan(tick, context, carry, 2, NULL, 0, NULL, 0, &(tg_scan_options){3});
    *out = *carry;
    return tg_error();
}

START_TEST(weak_scalars_keep_their_digits)
{
    tg_tensor *x = LIST_OF(TG_FLOAT64, 1);
    begin_exports("weak");
    export_step(run_clock, NULL, &x, 1, 1);
    expect_run(&x, 1e-7, 0, NULL);
    build_and_compare();
}
END_TEST

static tg_status transform(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    *out = tg_cast(tg_cast(*in, TG_FLOAT16), TG_FLOAT32);
    return tg_error();
}

static tg_status repeat_transform(tg_tensor *const *in, tg_tensor **out, void *context)
{
    *out = *in;
    return tg_scan(transform, context, out, 1, NULL, 0, NULL, 0, &(tg_scan_options){3});
}

START_TEST(a_body_is_refused_as_a_step_is)
{
    tg_tensor *x = LIST_OF(TG_FLOAT32, 1);
    tg_program *program = tg_compile(repeat_transform, NULL, 1, 1);
    ASSERT_OK(tg_run(program, &x, &x));
    ASSERT_FAILS_WITH(tg_export_c(program, begin_exports("refused_body"), "net"), TG_ERROR_DTYPE,
                      "has a tensor of float16");
    tg_program_free(program);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, loops_and_their_gradients_agree);
    ADD_FOR_ROWS(files_do_not_grow_with_the_steps, loopings);
    tcase_add_test(cases, a_while_fails_only_past_its_limit);
    tcase_add_test(cases, only_the_chosen_branch_draws_assigns_or_fails);
    tcase_add_test(cases, a_row_is_written_in_place);
    tcase_add_test(cases, work_in_place_overwrites_nothing_that_is_needed);
    tcase_add_test(cases, weak_scalars_keep_their_digits);
    tcase_add_test(cases, a_body_is_refused_as_a_step_is);
}
