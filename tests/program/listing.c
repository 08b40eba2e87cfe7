/* tg_program_visit: making the calls that it shows must give what the function gives. */
#include <string.h>

#include "tests/ops/samples.h"

enum { MOST_ENTRIES = 4096, MOST_OPERANDS = 64 };

struct replay {
    tg_tensor *const *inputs;
    tg_tensor *outputs[TRIAL_OUTPUTS], *entries[MOST_ENTRIES];
    int count;
    char ops[256]; /* the first few */
};

static tg_tensor *added_to_slice(const tg_program_entry *entry, tg_tensor *x, tg_tensor *part)
{
    tg_dims shape = tg_shape(x), begin = entry->attrs[0].as.dims, strides = entry->attrs[1].as.dims;
    tg_tensor *places = tg_reshape(tg_range(TG_INT64, 0, (double)tg_size(x), 1), shape);
    tg_dims end = begin;
    for (int axis = 0; axis < strides.count; axis++)
        end.at[axis] = strides.at[axis] < 0 ? INT64_MIN : INT64_MAX;
    if (strides.count) places = tg_strided_slice(places, begin, end, strides);
    places = tg_slice(places, strides.count ? TG_NO_DIMS : begin, tg_shape(part));
    return tg_reshape(tg_scatter_add(tg_reshape(x, TG_DIMS(-1)), tg_reshape(places, TG_DIMS(-1)),
                                     tg_reshape(part, TG_DIMS(-1)), 0),
                      shape);
}

static tg_tensor *call_op(const tg_program_entry *entry, tg_tensor *const *xs)
{
    if (strcmp(entry->op, "add_to_slice") == 0) return added_to_slice(entry, xs[0], xs[1]);
    if (strcmp(entry->op, "activation_gradient") != 0)
        return tg_call(entry->op, xs, entry->input_count, entry->attrs, entry->attr_count);
    return tg_activation_gradient(xs[0], entry->input_count > 1 ? xs[1] : tg_ones_like(xs[0]),
                                  entry->attrs->as.text, entry->attrs + 1, entry->attr_count - 1);
}

static tg_status replay_entry(const tg_program_entry *entry, void *context)
{
    struct replay *replay = context;
    tg_tensor *xs[MOST_OPERANDS] = {NULL}, *y = NULL;
    if (entry->input_count > MOST_OPERANDS || replay->count == MOST_ENTRIES) ck_abort();
    for (int i = 0; i < entry->input_count; i++)
        xs[i] = entry->inputs[i] < 0 ? TG_NO_TENSOR : replay->entries[entry->inputs[i]];
    switch (entry->kind) {
    case TG_ENTRY_INPUT: y = replay->inputs[entry->position]; break;
    case TG_ENTRY_CONSTANT: y = tg_from_data(entry->dtype, entry->shape, entry->elements); break;
    case TG_ENTRY_OUTPUT: y = replay->outputs[entry->position] = *xs; break;
    case TG_ENTRY_LOOP:
    case TG_ENTRY_END:
    case TG_ENTRY_RESULT: return tg_fail(TG_ERROR_FILE, "a loop, which the tests of saved files replay");
    case TG_ENTRY_OP:
        y = call_op(entry, xs);
        snprintf(replay->ops + strlen(replay->ops), sizeof replay->ops - strlen(replay->ops), "%s ", entry->op);
    }
    if (!y || wrong_shape(y, entry->dtype, entry->shape))
        ck_abort_msg("%s: %s", replay->ops, tg_error_message());
    replay->entries[replay->count++] = y;
    return TG_OK;
}

static tg_status visit(tg_step_function *f, void *context, int input_count, tg_tensor *const *inputs,
                       int output_count, struct replay *replay)
{
    tg_tensor *outputs[TRIAL_OUTPUTS];
    tg_program *program = tg_compile(f, context, input_count, output_count);
    ASSERT_OK(tg_run(program, inputs, outputs));
    tg_status status = tg_program_visit(program, replay_entry, replay);
    tg_program_free(program);
    return status;
}

START_TEST(each_op_and_its_gradients_are_shown_rightly_or_refused)
{
    struct trial trial = trial_of(_i, dtype_for(_i, TG_FLOAT64), 3),
                 fresh = trial_of(_i, dtype_for(_i, TG_FLOAT64), 3);
    struct replay replay = {fresh.inputs};
    tg_tensor *expected[TRIAL_OUTPUTS];
    if (visit(with_gradients, &trial, trial.count, trial.inputs, TRIAL_OUTPUTS, &replay)) {
        if (strcmp(trial.op, "lstm") == 0 || strcmp(trial.op, "gru") == 0)
            ASSERT_ERROR(TG_ERROR_FILE, "a loop");
        else
            ASSERT_ERROR(TG_ERROR_ARGUMENT, "cannot be said in built-in ops");
        return;
    }
    ASSERT_OK(with_gradients(fresh.inputs, expected, &fresh));
    for (int i = 0; i < TRIAL_OUTPUTS; i++)
        if (expected[i] != TG_NO_TENSOR)
            ASSERT_FOR(wrong_tensor(replay.outputs[i], expected[i], 1e-6, 1e-6), "output %d of %s", i,
                       trial.op);
}
END_TEST

static tg_status layers(tg_tensor *const *x, tg_tensor **y, void *weights)
{
    tg_tensor *hidden = tg_dense(*x, tg_transpose(weights, TG_ALL_AXES), TG_NO_TENSOR, "relu");
    tg_exp(hidden);
    *y = tg_layer_norm(hidden, TG_NO_TENSOR, TG_NO_TENSOR, 0);
    return tg_error();
}

START_TEST(layers_stay_whole_and_weights_are_constants_as_they_are_now)
{
    tg_tensor *weights = tg_variable(tg_eye(TG_FLOAT32, 2, 2)), *x = TENSOR_OF(TG_FLOAT32, TG_DIMS(1, 2), 1, 2),
              *y = NULL;
    tg_program *program = tg_compile(layers, weights, 1, 1);
    ASSERT_OK(tg_run(program, &x, &y));
    ASSERT_OK(tg_assign(weights, TENSOR_OF(TG_FLOAT32, TG_DIMS(2, 2), 0, 1, 1, 0)));
    struct replay replay = {&x};
    ASSERT_OK(tg_program_visit(program, replay_entry, &replay));
    ck_assert_str_eq(replay.ops, "dense relu layer_norm ");
    ASSERT_NEAR(*replay.outputs, 1, -1);
    tg_program_free(program);
    tg_dispose(weights);
}
END_TEST

static tg_status assigning(tg_tensor *const *x, tg_tensor **y, void *variable)
{
    *y = *x;
    return tg_assign(variable, *x);
}

START_TEST(a_step_that_changes_state_is_refused)
{
    tg_tensor *x = TG_VECTOR(1), *variable = tg_variable(x);
    ASSERT_FAILS_WITH(visit(assigning, variable, 1, &x, 1, &(struct replay){&x}), TG_ERROR_ARGUMENT,
                      "but runs 'tg_assign'");
    tg_dispose(variable);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, each_op_and_its_gradients_are_shown_rightly_or_refused, 0, sample_count());
    tcase_add_test(cases, layers_stay_whole_and_weights_are_constants_as_they_are_now);
    tcase_add_test(cases, a_step_that_changes_state_is_refused);
}
