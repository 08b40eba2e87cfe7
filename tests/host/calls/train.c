#include "tests/host/calls/arguments.h"

DEFINE_FREE(tg_dispose)
DEFINE_FREE(tg_generator_free)
DEFINE_FREE(tg_batcher_free)
DEFINE_FREE(tg_optimizer_free)
DEFINE_FREE(tg_progress_free)
DEFINE_FREE(tg_plot_free)

#define NEW_TENSOR(element) generator(), dtype(element), shape(TG_DIMS(2, 2))

void call_random(void)
{
    uint64_t state[1];
    CALL_AND_FREE(tg_generator, tg_generator_free, tg_generator_new, 1);
    FREES(tg_generator_free, tg_generator_new(1));
    CALL(tg_generator_get_state, generator(), GIVEN(state));
    CALL(tg_generator_set_state, generator(), 0);
    CALL(tg_random_uniform, NEW_TENSOR(TG_FLOAT32), 0, positive(1));
    CALL(tg_random_normal, NEW_TENSOR(TG_FLOAT32), 0, positive(1));
    CALL(tg_random_truncated_normal, NEW_TENSOR(TG_FLOAT32), 0, positive(1));
    CALL(tg_random_integers, NEW_TENSOR(TG_INT32), 0, amount(4));
    CALL(tg_random_permutation, generator(), dtype(TG_INT32), amount(4));
    CALL(tg_random_categorical, generator(), matrix(), amount(4));
    CALL(tg_dropout, generator(), matrix(), positive(0.5));
    CALL(tg_glorot_uniform, NEW_TENSOR(TG_FLOAT32));
    CALL(tg_glorot_normal, NEW_TENSOR(TG_FLOAT32));
    CALL(tg_he_uniform, NEW_TENSOR(TG_FLOAT32));
    CALL(tg_he_normal, NEW_TENSOR(TG_FLOAT32));
    CALL(tg_glorot_uniform_with, NEW_TENSOR(TG_FLOAT32), amount(4), amount(4));
    CALL(tg_glorot_normal_with, NEW_TENSOR(TG_FLOAT32), amount(4), amount(4));
    CALL(tg_he_uniform_with, NEW_TENSOR(TG_FLOAT32), amount(4));
    CALL(tg_he_normal_with, NEW_TENSOR(TG_FLOAT32), amount(4));
}

/* For a call in no scope. */
static tg_tensor *lone_variable(void)
{
    tg_scope_begin();
    tg_tensor *variable = tg_variable(TG_VECTOR(1, 2));
    tg_scope_end();
    return variable;
}

#define DATA_SET PAIR(anything(), handle(ones(TG_INT32, EITHER(TG_DIMS(2), TG_DIMS(3), "3")))), two()

static tg_batcher *batcher(void)
{
    return NEW_OBJECT(tg_batcher, tg_batcher_free, tg_batcher_shuffled(generator(), DATA_SET, 1));
}

static tg_tensor *channel_parameter(void)
{
    tg_dtype element = EITHER(TG_FLOAT32, TG_INT32, "int32");
    return optional(ones(element, EITHER(TG_DIMS(2), TG_DIMS(3), "[3]")));
}

void call_data(void)
{
    CALL_AND_FREE(tg_batcher, tg_batcher_free, tg_batcher_shuffled, generator(), DATA_SET, amount(1));
    CALL_AND_FREE(tg_batcher, tg_batcher_free, tg_batcher_in_order, DATA_SET, amount(1));
    tg_tensor *x = lone_variable();
    FREES(tg_batcher_free, tg_batcher_in_order(&x, 1, 1));
    tg_dispose(x);
    CALL(tg_batcher_length, batcher());
    CALL(tg_batcher_next, batcher(), RESULTS, two());
    CALL(tg_batcher_get_state, batcher(), STRUCT(tg_batcher_state, .rows = 0));
    CALL(tg_batcher_set_state, batcher(),
         STRUCT(tg_batcher_state, .rows = amount(2), .batch_size = amount(1), .position = amount(3)));
    CALL(tg_train_test_split, generator(), DATA_SET, positive(0.5), RESULTS, RESULTS);
    CALL(tg_standardize, matrix(), matching(), axes());
    CALL(tg_standardization, matrix(), axes(), RESULTS, RESULTS);
    CALL(tg_batch_norm_training, matrix(), handle(new_variable(TG_DIMS(2))), handle(new_variable(TG_DIMS(2))),
         channel_parameter(), channel_parameter(), positive(1e-5), positive(0.1));
    CALL(tg_accuracy, matrix(), indices());
}

static tg_tensor *trainable(tg_dims shape)
{
    if (is_spoiled("int32")) return PREPARED(OWNED(tg_tensor, tg_dispose, tg_variable(ones(TG_INT32, shape))));
    return handle(EITHER(new_variable(shape), ones(TG_FLOAT32, shape), "variable"));
}

#define VARIABLES PAIR(trainable(TG_DIMS(2, 2)), trainable(TG_DIMS(2))), two()
#define CALL_OPTIMIZER(function, ...) \
    CALL_AND_FREE(tg_optimizer, tg_optimizer_free, function, VARIABLES, __VA_ARGS__)

static tg_tensor *both_squared(tg_tensor *const *xs, void *context)
{
    return tg_add(sum_of_squares(&xs[0], context), sum_of_squares(&xs[1], context));
}

/* Arguments are evaluated in no fixed order, so the one that comes first makes both. */
static struct training {
    tg_optimizer *optimizer;
    tg_tensor *loss;
} * training(void)
{
    static struct training training;
    if (is_alive(training.loss)) return &training;
    int count = 0;
    training.optimizer = PREPARED(OWNED(tg_optimizer, tg_optimizer_free, tg_adam(VARIABLES, 0.1)));
    training.loss = PREPARED(both_squared(tg_optimizer_variables(training.optimizer, &count), NULL));
    return &training;
}

static tg_optimizer *optimizer(void) { return object(training()->optimizer, tg_optimizer_free_any); }

static tg_tensor *loss(void) { return numeric(training()->loss); }

static tg_optimizer *optimizer_with_sums(void)
{
    return object(PREPARED(tg_accumulate(optimizer(), loss(), 1) ? NULL : optimizer()), tg_optimizer_free_any);
}

static double small(void) { return positive(0.1); }

void call_optimizers(void)
{
    int count[1];
    CALL_OPTIMIZER(tg_sgd, small());
    CALL_OPTIMIZER(tg_sgd_with, small(), small(), small(), small(), false);
    CALL_OPTIMIZER(tg_adam, small());
    CALL_OPTIMIZER(tg_adam_with, small(), small(), small(), small(), small(), true);
    CALL_OPTIMIZER(tg_adamw, small());
    CALL_OPTIMIZER(tg_adamw_with, small(), small(), small(), small(), small(), true);
    CALL_OPTIMIZER(tg_adamax, small());
    CALL_OPTIMIZER(tg_adamax_with, small(), small(), small(), small(), small());
    CALL_OPTIMIZER(tg_rmsprop, small());
    CALL_OPTIMIZER(tg_rmsprop_with, small(), small(), small(), small(), small(), true);
    CALL_OPTIMIZER(tg_adagrad, small());
    CALL_OPTIMIZER(tg_adagrad_with, small(), small(), small(), small(), small());
    CALL_OPTIMIZER(tg_adadelta, small());
    CALL_OPTIMIZER(tg_adadelta_with, small(), small(), small(), small());
    CALL_OPTIMIZER(tg_lbfgs, small());
    CALL_OPTIMIZER(tg_lbfgs_with, small(), two(), two(), small(), small(), two());
    tg_tensor *x = lone_variable();
    FREES(tg_optimizer_free, tg_adam(&x, 1, 1));
    tg_dispose(x);
    CALL(tg_optimizer_variables, optimizer(), GIVEN(count));

    CALL(tg_minimize, optimizer(), loss());
    CALL(tg_minimize_function, optimizer(), GIVEN(both_squared), NULL, NULL);
    CALL(tg_minimize_function, PREPARED(OWNED(tg_optimizer, tg_optimizer_free, tg_lbfgs(VARIABLES, 1))),
         GIVEN(both_squared), NULL, NULL);
    CALL(tg_apply_gradients, optimizer(),
         PAIR(optional(ones(TG_FLOAT32, TG_DIMS(2, 2))), ones(TG_FLOAT32, EITHER(TG_DIMS(2), TG_DIMS(3), "3"))),
         two());
    CALL(tg_accumulate, optimizer(), loss(), EITHER(1, NAN, "nan"));
    CALL(tg_optimizer_accumulations, optimizer_with_sums());
    CALL(tg_apply_accumulated, optimizer_with_sums());
    CALL(tg_take_accumulated, optimizer_with_sums(), RESULTS, two());
    CALL(tg_discard_accumulated, optimizer_with_sums());

    CALL(tg_optimizer_set_clip_norm, optimizer(), small());
    CALL(tg_optimizer_set_clip_value, optimizer(), small());
    CALL(tg_optimizer_set_lazy, optimizer(), true);
    CALL(tg_optimizer_set_skip_unconnected, optimizer(), true);
    CALL(tg_optimizer_set_require_finite, optimizer(), true);
    CALL(tg_optimizer_set_learning_rate, optimizer(), small());
    CALL(tg_optimizer_set_warmup, optimizer(), amount(4));
    CALL(tg_optimizer_set_cosine_decay, optimizer(), amount(4), small());
    CALL(tg_optimizer_set_step_decay, optimizer(), amount(4), small());
    CALL(tg_optimizer_learning_rate, optimizer());
    CALL(tg_optimizer_steps, optimizer());
}

static tg_plot *plot(void) { return NEW_OBJECT(tg_plot, tg_plot_free, tg_plot_new("title")); }

void call_progress(void)
{
    CALL_AND_FREE(tg_progress, tg_progress_free, tg_progress_new, stream(), GIVEN("label"), amount(1));
    CALL(tg_progress_step, NEW_OBJECT(tg_progress, tg_progress_free, tg_progress_new(stream(), "label", 1)), 1);
    FREES(tg_progress_free, tg_progress_new(stdout, "label", 1));
    CALL_AND_FREE(tg_plot, tg_plot_free, tg_plot_new, GIVEN("title"));
    CALL(tg_plot_add, plot(), GIVEN("label"), amount(1), 1);
    CALL(tg_plot_write_svg, stream(), plot());
    FREES(tg_plot_free, tg_plot_new("title"));
}
