/* Variables with their own rate and weight decay in one optimizer. */
#include "tests/nn/models.h"

typedef tg_optimizer *maker(tg_tensor *const *w, int count, double rate, double decay);

static tg_optimizer *sgd(tg_tensor *const *w, int count, double rate, double decay)
{
    return tg_sgd_with(w, count, rate, 0, 0, decay, false);
}

static tg_optimizer *adam(tg_tensor *const *w, int count, double rate, double decay)
{
    return tg_adam_with(w, count, rate, 0.9, 0.99, 1e-8, decay, false);
}

static tg_optimizer *adamw(tg_tensor *const *w, int count, double rate, double decay)
{
    return tg_adamw_with(w, count, rate, 0.9, 0.99, 1e-8, decay, false);
}

static tg_optimizer *rmsprop(tg_tensor *const *w, int count, double rate, double decay)
{
    return tg_rmsprop_with(w, count, rate, 0.9, 1e-8, decay, 0.5, false);
}

static maker *const makers[] = {sgd, adam, adamw, rmsprop};

/* Reads one row, so that only weight decay moves the other. */
static tg_tensor *loss_of(tg_tensor *table)
{
    return tg_sum(tg_sin(tg_gather(table, LIST_OF(TG_INT32, 1), 0)), TG_ALL_AXES);
}

START_TEST(a_group_steps_as_an_optimizer_of_its_own_does)
{
    enum { TABLES = 3 };
    const double factors[TABLES] = {1, 0.25, 1}, decays[TABLES] = {0, 0.5, 0};
    tg_tensor *together[TABLES], *apart[TABLES];
    tg_optimizer *own[TABLES];
    for (int i = 0; i < TABLES; i++) {
        together[i] = tg_variable(drawn(TG_DIMS(2, 3)));
        apart[i] = tg_variable(together[i]);
        own[i] = makers[_i](&apart[i], 1, 0.1 * factors[i], decays[i]);
        tg_optimizer_set_warmup(own[i], 2);
    }
    tg_optimizer *shared = makers[_i](together, TABLES, 0.1, 0);
    tg_optimizer_set_warmup(shared, 2);
    ASSERT_OK(tg_optimizer_set_group(shared, &together[1], 1, factors[1], decays[1]));
    for (int step = 0; step < 3; step++) {
        tg_tape_begin();
        ASSERT_OK(tg_minimize(
            shared, tg_add(loss_of(together[0]), tg_add(loss_of(together[1]), loss_of(together[2])))));
        for (int i = 0; i < TABLES; i++) {
            tg_tape_begin();
            ASSERT_OK(tg_minimize(own[i], loss_of(apart[i])));
            ASSERT_ALIKE(together[i], apart[i]);
        }
    }
    tg_optimizer_free(shared);
    for (int i = 0; i < TABLES; i++) {
        tg_optimizer_free(own[i]);
        tg_dispose(together[i]);
        tg_dispose(apart[i]);
    }
}
END_TEST

/* Under a steady gradient, Adam's corrected moments are that and its square at every step, early and late. */
START_TEST(many_unlike_variables_each_take_their_own_steps)
{
    enum { VARIABLES = 45, STEPS = 100 };
    tg_tensor *w[VARIABLES], *gradients[VARIABLES];
    for (int i = 0; i < VARIABLES; i++) {
        tg_dtype dtype = i > 20 && i % 4 == 0 ? TG_FLOAT64 : TG_FLOAT32;
        w[i] = tg_variable(tg_zeros(dtype, TG_DIMS(i == 30 ? 30000 : i)));
        gradients[i] = tg_fill(dtype, tg_shape(w[i]), i);
    }
    tg_optimizer *optimizer = tg_adam_with(w, VARIABLES, 0.01, 0.25, 0.5, 1, 0, false);
    ASSERT_OK(tg_optimizer_set_group(optimizer, &w[38], 1, 2, 0));
    for (int step = 0; step < STEPS; step++) ASSERT_OK(tg_apply_gradients(optimizer, gradients, VARIABLES));
    tg_optimizer_free(optimizer);
    for (int i = 0; i < VARIABLES; i++) {
        double moved = (i == 38 ? 0.02 : 0.01) * STEPS * i / (i + 1);
        ASSERT_NOTHING_WRONG(wrong_tensor(w[i], tg_fill(tg_dtype_of(w[i]), tg_shape(w[i]), -moved), 1e-5, 0));
        tg_dispose(w[i]);
    }
}
END_TEST

START_TEST(groups_share_one_clip)
{
    tg_model *model = tg_model_new(1);
    tg_nn_parameter(model, "weight", TG_DIMS(1), 10, 0);
    tg_nn_parameter(model, "bias", TG_DIMS(1), 10, 0);
    tg_optimizer *optimizer = sgd(tg_model_trainable(model), 2, 1, 0.5);
    tg_optimizer_set_clip_norm(optimizer, 5);
    ASSERT_OK(tg_optimizer_set_group_by_name(optimizer, model, "*bias", 2, 0));
    ASSERT_OK(tg_apply_gradients(optimizer, (tg_tensor *[]){TG_VECTOR(30), TG_VECTOR(40)}, 2));
    ASSERT_NEAR(elements_in(model), 10 - (3 + 5), 10 - 2 * 4);
    tg_optimizer_free(optimizer);
    tg_model_free(model);
}
END_TEST

START_TEST(a_group_must_be_among_the_variables)
{
    tg_model *model = new_network(1);
    tg_optimizer *optimizer = adam_for(tg_model_part(model, "out")),
                 *lbfgs = tg_lbfgs(tg_model_trainable(model), 6, 1);
    ASSERT_OK(tg_optimizer_set_group_by_name(optimizer, model, "*.bias", 2, 0));
    ASSERT_FAILS_WITH(tg_optimizer_set_group_by_name(optimizer, model, "hidden.*", 2, 0), TG_ERROR_ARGUMENT,
                      "none of");
    ASSERT_FAILS_WITH(tg_optimizer_set_group(optimizer, tg_model_trainable(model), 6, 2, 0), TG_ERROR_ARGUMENT,
                      "number 0 of 'variables' is not");
    ASSERT_FAILS_WITH(tg_optimizer_set_group_by_name(lbfgs, model, "*", 2, 0), TG_ERROR_ARGUMENT,
                      "cannot have groups");
    tg_optimizer_free(optimizer);
    tg_optimizer_free(lbfgs);
    tg_model_free(model);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(a_group_steps_as_an_optimizer_of_its_own_does, makers);
    tcase_add_test(cases, many_unlike_variables_each_take_their_own_steps);
    tcase_add_test(cases, groups_share_one_clip);
    tcase_add_test(cases, a_group_must_be_among_the_variables);
}
