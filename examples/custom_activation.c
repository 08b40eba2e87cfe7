/* Two ways to add an activation, each checked against finite differences and then trained with. Both are the
 * snake function, x + sin(a x)^2 / a: first registered by name, and then with an a that each unit learns. */
#include <tapegrad.h>

enum { WIDTH = 16, POINTS = 256, STEPS = 2000 };
enum { WEIGHTS1, BIAS1, WEIGHTS2, BIAS2, FREQUENCIES, VARIABLES };

/* A registered name works wherever a built-in one does. */
static tg_tensor *fixed_model(tg_tensor *const *v, void *x)
{
    return tg_dense(tg_dense(x, v[WEIGHTS1], v[BIAS1], "snake"), v[WEIGHTS2], v[BIAS2], "identity");
}

/* A parameter to learn is one more operand of a formula. */
static tg_tensor *learnable_model(tg_tensor *const *v, void *x)
{
    tg_tensor *h = tg_dense(x, v[WEIGHTS1], v[BIAS1], "identity"), *a = v[FREQUENCIES];
    return tg_dense(TG_MATH(h + sin(a * h)^2 / a, h, a), v[WEIGHTS2], v[BIAS2], "identity");
}

struct training {
    tg_function *model;
    tg_tensor **variables;
    tg_optimizer *adam;
};

static tg_status train_step(tg_tensor *const *xy, tg_tensor **loss, void *context)
{
    const struct training *training = context;
    tg_tape_begin();
    *loss = tg_mean_squared_error(training->model(training->variables, xy[0]), xy[1]);
    return tg_minimize(training->adam, *loss);
}

/* Fits x + sin(3 x) with the first count variables, and returns whether that went well. */
static bool check_and_fit(const char *name, tg_function *model, int count)
{
    tg_scope_begin();
    tg_tensor *x = tg_expand_dims(tg_linspace(TG_FLOAT32, -2, 2, POINTS), 1);
    tg_tensor *y = TG_MATH(x + sin(3 * x), x);
    tg_generator *generator = tg_generator_new(1);
    tg_tensor *v[VARIABLES];
    v[WEIGHTS1] = tg_variable(tg_he_uniform(generator, TG_FLOAT32, TG_DIMS(1, WIDTH)));
    v[BIAS1] = tg_variable(tg_random_uniform(generator, TG_FLOAT32, TG_DIMS(WIDTH), -1, 1));
    v[WEIGHTS2] = tg_variable(tg_glorot_uniform(generator, TG_FLOAT32, TG_DIMS(WIDTH, 1)));
    v[BIAS2] = tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(1)));
    v[FREQUENCIES] = tg_variable(tg_ones(TG_FLOAT32, TG_DIMS(WIDTH)));

    tg_gradient_report report = {0};
    tg_check_gradients(model, tg_cast(x, TG_FLOAT64), v, count, 2, 1e-6, &report);
    printf("%s: first and second derivatives are within %.0e of finite differences\n", name, report.error);

    tg_optimizer *adam = tg_adam(v, count, 0.02);
    tg_optimizer_set_cosine_decay(adam, STEPS, 0);
    tg_program *program = tg_compile(train_step, &(struct training){model, v, adam}, 2, 1);
    for (int step = 0; step < STEPS; step++) {
        tg_scope_begin();
        tg_tensor *loss;
        tg_run(program, (tg_tensor *[]){x, y}, &loss);
        tg_scope_end();
    }
    double error = tg_item(tg_mean_squared_error(model(v, x), y));
    printf("%s: mean squared error %.1e, with a from %.2f to %.2f\n", name, error,
           tg_item(tg_min(v[FREQUENCIES], TG_ALL_AXES)), tg_item(tg_max(v[FREQUENCIES], TG_ALL_AXES)));

    tg_program_free(program);
    tg_optimizer_free(adam);
    for (int i = 0; i < VARIABLES; i++) tg_dispose(v[i]);
    tg_generator_free(generator);
    tg_scope_end();
    return error < 1e-3;
}

int main(void)
{
    tg_set_error_handler(tg_abort_on_error, NULL); /* so a failed gradient check ends the program */
    tg_attr a = tg_number_attr("a", 1);
    tg_register_activation(&(tg_activation_definition){
        .name = "snake", .formula = "x + sin(a * x)^2 / a", .attrs = &a, .attr_count = 1});
    bool fixed_fits = check_and_fit("registered", fixed_model, FREQUENCIES);
    bool learnable_fits = check_and_fit("learnable", learnable_model, VARIABLES);
    return fixed_fits && learnable_fits ? 0 : 1;
}
