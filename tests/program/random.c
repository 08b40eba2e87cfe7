/* Random programs from the whole registry, with gradients, draws and optimizers: compiled against eager, and
 * mapped against a loop. */
#include <math.h>

#include "program/program.h"
#include "tests/ops/samples.h"
#include "tests/program/running.h"

enum { PROGRAMS = 30, TRIALS = 5, VARIABLES = 3, WIDTH = 70, MOST_VALUES = 64, OUTPUTS = 3 };

/* All that a program's function reads. Every value is a matrix of the input's shape. */
struct recipe {
    uint64_t seed;
    struct trial trials[TRIALS];
    tg_tensor *variables[VARIABLES]; /* a square matrix, a row, and a running value */
    tg_optimizer *optimizer;         /* or NULL for a function that changes nothing */
    tg_generator *generator;
};

struct cook {
    const struct recipe *recipe;
    uint64_t state;
    tg_tensor *values[MOST_VALUES];
    int count;
};

static int choose(struct cook *cook, int limit)
{
    cook->state = cook->state * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (int)((cook->state >> 33) % (uint64_t)limit);
}

static tg_tensor *any_value(struct cook *cook)
{
    return cook->values[choose(cook, 2) ? cook->count - 1 : choose(cook, cook->count)];
}

/* Real elements of any tensor, cut or repeated to fill a shape. */
static tg_tensor *poured(tg_tensor *x, tg_dims shape)
{
    int64_t size = 1;
    for (int i = 0; i < shape.count; i++) size *= shape.at[i];
    if (is_among(tg_dtype_of(x), CODES)) x = tg_dequantize(x);
    if (is_among(tg_dtype_of(x), COMPLEX)) x = tg_add(tg_real(x), tg_imag(x));
    x = tg_cast(tg_reshape(x, TG_DIMS(-1)), TG_FLOAT64);
    return tg_reshape(tg_rows(tg_size(x) < size ? tg_tile(x, TG_DIMS(size / tg_size(x) + 1)) : x, 0, size),
                      shape);
}

/* The sample's inputs move a little with the values, and so stay in its domain. */
static tg_tensor *through_registry(struct cook *cook, struct trial trial)
{
    for (int i = 0; i < trial.count; i++)
        if (tg_dtype_of(trial.inputs[i]) == TG_FLOAT64)
            trial.inputs[i] = tg_add(
                trial.inputs[i], tg_scale(tg_sin(poured(any_value(cook), tg_shape(trial.inputs[i]))), 1e-4));
    tg_tensor *y = run_trial(&trial);
    if (tg_dtype_of(y) != TG_FLOAT64) y = tg_stop_gradient(y);
    return tg_sin(poured(is_among(tg_dtype_of(y), CODES) ? tg_detach(y) : y, tg_shape(*cook->values)));
}

static tg_tensor *next_value(struct cook *cook)
{
    static const char *const activations[] = {"tanh", "gelu", "sigmoid", "elu", "relu", "softplus"};
    const struct recipe *recipe = cook->recipe;
    tg_tensor *a = any_value(cook), *b = any_value(cook), *matrix = recipe->variables[0],
              *row = recipe->variables[1], *slope = NULL;
    const char *activation = activations[choose(cook, COUNT(activations))];
    switch (choose(cook, 14)) {
    case 0: return tg_add(a, b);
    case 1: return tg_mul(tg_sin(a), tg_cos(b));
    case 2: return tg_activate(tg_add(tg_matmul(a, matrix), row), activation);
    case 3: return tg_dense(a, tg_swap_axes(matrix, 0, 1), row, activation);
    case 4: return tg_matmul(a, tg_swap_axes(matrix, 0, 1));
    case 5: return tg_where(tg_greater(a, tg_scalar(0.1234)), tg_mul(b, row), tg_activate(a, activation));
    case 6: return tg_activate_in_place(tg_clone(a), activation, NULL, 0);
    case 7: return tg_sub(a, tg_rows(b, 1, 1));
    case 8: return tg_add(tg_sin(tg_fill(TG_FLOAT64, tg_shape(a), 0.5)), tg_softmax(a, choose(cook, 2)));
    case 9: return recipe->optimizer ? tg_dropout(recipe->generator, a, 0.25) : tg_neg(a);
    case 10:
        tg_tape_begin();
        tg_backward(tg_mul(tg_activate(a, activation), tg_sin(a)), tg_clone(b), &a, 1, &slope);
        return tg_tanh(slope);
    default: return tg_add(a, through_registry(cook, recipe->trials[choose(cook, TRIALS)]));
    }
}

static tg_status follow(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct recipe *recipe = context;
    struct cook cook = {recipe, recipe->seed, {inputs[0], inputs[1], recipe->variables[2]}, 3};
    tg_tape_begin();
    for (int steps = 4 + choose(&cook, 16); steps > 0; steps--) {
        tg_tensor *value = next_value(&cook);
        cook.values[cook.count++] = value;
    }
    outputs[0] = any_value(&cook);
    outputs[1] =
        tg_mean(tg_mul(tg_sin(cook.values[cook.count - 1]), tg_add(any_value(&cook), inputs[0])), TG_ALL_AXES);
    if (!recipe->optimizer)
        return tg_backward_with(outputs[1], TG_NO_TENSOR, recipe->variables, 1, &outputs[2],
                                TG_UNCONNECTED_ZEROS);
    outputs[2] = tg_clone(recipe->variables[choose(&cook, VARIABLES)]);
    return tg_minimize(recipe->optimizer, outputs[1])
               ? tg_error()
               : tg_assign(recipe->variables[2], tg_tanh(any_value(&cook)));
}

static inline tg_dims shape_for(int seed) { return TG_DIMS(seed % 4 ? 5 : 61, WIDTH); }

static struct recipe new_recipe(int seed, bool trains)
{
    draw_from_seed((uint64_t)seed);
    struct recipe recipe = {(uint64_t)seed};
    for (int i = 0; i < TRIALS; i++) {
        int sample = (int)draw_below(sample_count());
        recipe.trials[i] = trial_of(sample, dtype_for(sample, TG_FLOAT64), 3);
    }
    tg_dims shapes[] = {TG_DIMS(WIDTH, WIDTH), TG_DIMS(WIDTH), shape_for(seed)};
    for (int i = 0; i < VARIABLES; i++)
        recipe.variables[i] = tg_variable(drawn_tensor(TG_FLOAT64, shapes[i], -0.15, 0.15));
    if (!trains) return recipe;
    recipe.generator = tg_generator_new(1);
    recipe.optimizer = seed % 2 ? tg_sgd_with(recipe.variables, 2, 0.1, 0.9, 0, 0.01, false)
                                : tg_adam_with(recipe.variables, 2, 0.01, 0.9, 0.99, 1e-3, 0, false);
    ASSERT_OK(tg_optimizer_set_skip_unconnected(recipe.optimizer, true));
    return recipe;
}

static void free_recipe(const struct recipe *recipe)
{
    tg_optimizer_free(recipe->optimizer);
    tg_generator_free(recipe->generator);
    for (int i = 0; i < VARIABLES; i++) tg_dispose(recipe->variables[i]);
}

static void assert_same(tg_tensor *const *got, tg_tensor *const *expected, int count, const char *what,
                        int variant)
{
    for (int i = 0; i < count; i++)
        ASSERT_FOR(wrong_tensor(got[i], expected[i], 1e-9, 1e-11), "%s %d, variant %d", what, i, variant);
}

/* The last two variants have all passes, without and with checking. */
START_TEST(compiled_is_eager_with_each_pass_and_with_all)
{
    for (int variant = 0; variant < PASS_COUNT + 2; variant++) {
        tg_scope_begin();
        struct recipe eager = new_recipe(_i, _i % 3), compiled = new_recipe(_i, _i % 3);
        tg_program *program = tg_compile(follow, &compiled, 2, OUTPUTS);
        tgi_passes = variant < PASS_COUNT ? 1U << variant : ALL_PASSES;
        ASSERT_OK(tg_program_set_checking(program, variant != PASS_COUNT));
        for (int run = 0; run < 3; run++) {
            tg_tensor *inputs[] = {drawn_tensor(TG_FLOAT64, shape_for(_i), -1, 1),
                                   drawn_tensor(TG_FLOAT64, shape_for(_i), -1, 1)},
                      *got[OUTPUTS], *expected[OUTPUTS];
            ASSERT_OK(
                tgi_call_step(&(struct step_function){follow, &eager, 2, OUTPUTS, "eager"}, inputs, expected));
            ASSERT_OK(tg_run(program, inputs, got));
            assert_same(got, expected, OUTPUTS, "output", variant);
            assert_same(compiled.variables, eager.variables, VARIABLES, "variable", variant);
            for (int i = 0; run == 1 && i < 2; i++)
                ASSERT_OK(tg_assign((i ? &eager : &compiled)->variables[0],
                                    tg_neg((i ? &eager : &compiled)->variables[0])));
        }
        ck_assert_ptr_null(strstr(printed(program), "simply calls"));
        tg_program_free(program);
        free_recipe(&eager);
        free_recipe(&compiled);
        tg_scope_end();
    }
}
END_TEST

START_TEST(mapped_is_a_loop)
{
    enum { EXAMPLES = 3 };
    struct recipe looped = new_recipe(_i, _i % 5 == 0), mapped = new_recipe(_i, _i % 5 == 0);
    tg_dims shape = shape_for(_i);
    bool is_mapped[] = {true, _i % 2};
    tg_tensor *inputs[2], *got[OUTPUTS];
    for (int i = 0; i < 2; i++)
        inputs[i] =
            drawn_tensor(TG_FLOAT64, is_mapped[i] ? TG_DIMS(EXAMPLES, shape.at[0], WIDTH) : shape, -1, 1);
    ASSERT_OK(tg_vmap(follow, &mapped, inputs, is_mapped, 2, got, OUTPUTS));
    for (int index = 0; index < EXAMPLES; index++) {
        tg_tensor *example[2], *expected[OUTPUTS], *part[OUTPUTS];
        for (int i = 0; i < 2; i++)
            example[i] = is_mapped[i] ? tg_reshape(tg_rows(inputs[i], index, 1), shape) : inputs[i];
        ASSERT_OK(
            tgi_call_step(&(struct step_function){follow, &looped, 2, OUTPUTS, "loop"}, example, expected));
        for (int i = 0; i < OUTPUTS; i++) part[i] = tg_squeeze(tg_rows(got[i], index, 1), TG_DIMS(0));
        assert_same(part, expected, OUTPUTS, "output", index);
    }
    free_recipe(&looped);
    free_recipe(&mapped);
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_loop_test(cases, compiled_is_eager_with_each_pass_and_with_all, 0, PROGRAMS);
    tcase_add_loop_test(cases, mapped_is_a_loop, 0, PROGRAMS);
}
