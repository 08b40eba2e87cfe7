/* A C++ exception leaves each call of each kind of callback. The thread must then be as it was, nothing may
 * leak, and the same call must give what it gave before. */
#include <math.h>

#include "runtime/tensors/thread.h"
#include "tests/cpp/throwing.h"
#include "tests/helpers/allocator.h"
#include "tests/helpers/support.h"

static int calls_until_throw = -1;

static void may_throw(void)
{
    if (calls_until_throw >= 0 && calls_until_throw-- == 0) throw_exception();
}

/* The same for a callback that may use the library, and is in the midst of that. */
static void may_throw_untidily(void)
{
    if (calls_until_throw == 0) {
        tg_scope_begin();
        tg_tape_begin();
        tg_exp(TG_VECTOR(1, 2));
        tg_tape_pause();
    }
    may_throw();
}

/* ---- Callbacks ---- */

static tg_tensor *plain(tg_tensor *x)
{
    tg_tensor *y = tg_mul(x, tg_sin(x));
    may_throw_untidily();
    return y;
}

static tg_tensor *unary(tg_tensor *x, UNUSED void *context) { return plain(x); }
static tg_tensor *scalar(tg_tensor *x, UNUSED void *context) { return tg_sum(plain(x), TG_ALL_AXES); }
static tg_tensor *of_list(tg_tensor *const *xs, UNUSED void *context) { return scalar(*xs, NULL); }

static tg_status step(tg_tensor *const *inputs, tg_tensor **outputs, UNUSED void *context)
{
    return (*outputs = plain(*inputs)) ? TG_OK : tg_error();
}

static tg_status reading_step(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    tg_item(*inputs);
    return step(inputs, outputs, context);
}

static tg_tensor *is_large(tg_tensor *const *xs, UNUSED void *context)
{
    may_throw_untidily();
    return tg_greater(tg_max(*xs, TG_ALL_AXES), tg_scalar(0.1));
}

static tg_tensor *forward(tg_frame *frame)
{
    tg_frame_save(frame, *frame->inputs);
    may_throw_untidily();
    return tg_sin(*frame->inputs);
}

static void backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    *gradients = tg_mul(dy, tg_cos(*frame->inputs));
    may_throw_untidily();
}

static double sine(double x) { return may_throw(), sin(x); }
static double cosine(double x) { return may_throw(), cos(x); }
static double minus_sine(double x) { return -sine(x); }

static void copy_floats(const void *x, void *y, size_t count, UNUSED const double *parameters,
                        UNUSED void *context)
{
    may_throw();
    memmove(y, x, count * sizeof(float));
}

static tg_status visit(UNUSED const tg_program_entry *entry, UNUSED void *context)
{
    return may_throw(), TG_OK;
}

static void handle(UNUSED tg_status status, UNUSED const char *message, UNUSED void *context) { may_throw(); }

/* ---- Calls, each a function of x ---- */

static tg_program *program;
static tg_model *model;
static tg_optimizer *optimizer;
static tg_tensor *variable;

static tg_tensor *by_grad(tg_tensor *x) { return tg_grad(plain, x, TG_NO_TENSOR); }
static tg_tensor *by_value_and_grad(tg_tensor *x) { return tg_value_and_grad(unary, NULL, x, x, &x); }
static tg_tensor *by_grads(tg_tensor *x)
{
    return tg_grads(of_list, NULL, (tg_tensor *[]){x}, 1, TG_NO_TENSOR, &x), x;
}

static tg_tensor *by_value_and_grads(tg_tensor *x)
{
    tg_tensor *y = NULL, *dx = NULL;
    tg_value_and_grads(of_list, NULL, &x, 1, TG_NO_TENSOR, &y, &dx);
    return tg_add(y, dx);
}

static tg_tensor *by_tangent(tg_tensor *x) { return tg_value_and_tangent(of_list, NULL, &x, 1, &x, NULL); }
static tg_tensor *by_jacobian(tg_tensor *x) { return tg_jacobian(unary, NULL, x); }
static tg_tensor *by_jacobians(tg_tensor *x)
{
    return tg_jacobians(of_list, NULL, (tg_tensor *[]){x}, 1, NULL, &x), x;
}
static tg_tensor *by_hessian(tg_tensor *x) { return tg_hessian(scalar, NULL, x); }
static tg_tensor *by_jacobian_product(tg_tensor *x) { return tg_jacobian_vector_product(unary, NULL, x, x); }
static tg_tensor *by_hessian_product(tg_tensor *x) { return tg_hessian_vector_product(scalar, NULL, x, x); }
static tg_tensor *by_recompute(tg_tensor *x) { return tg_recompute(of_list, NULL, &x, 1); }
static tg_tensor *by_vmap(tg_tensor *x) { return tg_vmap(step, NULL, (tg_tensor *[]){x}, NULL, 1, &x, 1), x; }
static tg_tensor *by_example(tg_tensor *x)
{
    return tg_vmap(reading_step, NULL, (tg_tensor *[]){x}, NULL, 1, &x, 1), x;
}
static tg_tensor *by_run(tg_tensor *x) { return tg_run(program, &x, &x), x; }
static tg_tensor *by_while(tg_tensor *x) { return tg_while(is_large, step, NULL, &x, 1, 50), x; }

static tg_tensor *by_scan(tg_tensor *x)
{
    return tg_scan(step, NULL, &x, 1, NULL, 0, NULL, 0,
                   TG_OPTIONS(tg_scan_options, .length = 5, .recompute = true)),
           x;
}

static tg_tensor *by_cond(tg_tensor *x)
{
    return tg_cond(tg_ones(TG_BOOL, TG_NO_DIMS), step, step, NULL, (tg_tensor *[]){x}, 1, &x, 1), x;
}

static tg_tensor *decay(tg_tensor *const *ty, UNUSED void *context) { return tg_neg(plain(ty[1])); }
static tg_tensor *from_target(tg_tensor *z, void *target)
{
    return may_throw_untidily(), tg_sub(tg_sinh(z), target);
}
static tg_tensor *stretched(tg_tensor *z, void *factors) { return may_throw_untidily(), tg_mul(z, factors); }
static tg_tensor *by_ode(tg_tensor *x) { return tg_solve_ode(decay, NULL, x, TG_VECTOR(0, 1), NULL); }
static tg_tensor *by_root(tg_tensor *x) { return tg_find_root(from_target, x, x, NULL); }
static tg_tensor *by_squares(tg_tensor *x) { return tg_least_squares(from_target, x, x, NULL); }
static tg_tensor *by_conjugates(tg_tensor *x) { return tg_conjugate_gradient(stretched, tg_exp(x), x, NULL); }
static tg_tensor *by_formula(tg_tensor *x) { return TG_MATH(own_op(2 * x) * own(x), x); }

static tg_tensor *by_custom_gradient(tg_tensor *x)
{
    return tg_custom_gradient(forward, backward, NULL, &x, 1);
}
static tg_tensor *by_own_op(tg_tensor *x) { return tg_call("own_op", &x, 1, NULL, 0); }
static tg_tensor *by_own_activation(tg_tensor *x) { return tg_activate(tg_activate(x, "own"), "own"); }
static tg_tensor *by_activation_in_place(tg_tensor *x)
{
    return tg_activate_in_place(tg_neg(x), "own", NULL, 0);
}
static tg_tensor *by_dense(tg_tensor *x)
{
    return tg_dense(x, tg_ones(TG_FLOAT32, TG_DIMS(2, 2)), TG_NO_TENSOR, "own");
}
static tg_tensor *by_layer(tg_tensor *x) { return tg_nn_dense(model, "dense", x, 2, "own"); }

static tg_tensor *by_convolution(tg_tensor *x)
{
    return tg_nn_conv_with(model, "conv", tg_reshape(x, TG_DIMS(1, 2, 1)), 1, TG_DIMS(1),
                           TG_OPTIONS(tg_nn_conv_options, .activation = "own"));
}

static tg_tensor *by_own_kernel(tg_tensor *x) { return tg_activate(x, "replaced"); }
static tg_tensor *by_check(tg_tensor *x)
{
    return tg_check_gradients(of_list, NULL, &x, 1, 2, 1e-5, NULL) ? NULL : x;
}
static tg_tensor *by_visit(tg_tensor *x)
{
    return by_run(x) && tg_program_visit(program, visit, NULL) == TG_OK ? x : NULL;
}

static tg_tensor *by_minimizing(tg_tensor *x, tg_optimizer *(*make)(tg_tensor *const *, int, double))
{
    if (!optimizer) optimizer = make(&variable, 1, 0);
    double loss = 0;
    return tg_assign(variable, x) || tg_minimize_function(optimizer, of_list, NULL, &loss) ? NULL
                                                                                           : tg_scalar(loss);
}

static tg_optimizer *new_adam(tg_tensor *const *xs, int count, UNUSED double rate)
{
    return tg_adam(xs, count, 0.1);
}
static tg_optimizer *new_lbfgs(tg_tensor *const *xs, int count, UNUSED double rate)
{
    return tg_lbfgs(xs, count, 1);
}
static tg_tensor *by_adam(tg_tensor *x) { return by_minimizing(x, new_adam); }
static tg_tensor *by_lbfgs(tg_tensor *x) { return by_minimizing(x, new_lbfgs); }

static tg_tensor *misshapen(tg_tensor *x) { return tg_add(x, TG_VECTOR(1, 2, 3)); }

static tg_tensor *by_error_handler(tg_tensor *x)
{
    tg_set_error_handler(handle, NULL);
    tg_tensor *y = NULL;
    ck_assert(!misshapen(x) && !tg_grad(misshapen, x, x) && !tg_grad(tg_exp, x, tg_at(x, 0)) && !tg_at(x, 2));
    ck_assert(!tg_nn_dense(model, "dense", x, 2, "none") && !tg_dense(x, x, x, "relu") &&
              tg_run(program, &y, &y));
    tg_error_clear();
    return x;
}

enum { NESTS, STANDS_ALONE };

static const struct way {
    const char *name;
    tg_tensor *(*call)(tg_tensor *x);
    int nesting;
} ways[] = {
#define WAY(name, nesting)        \
    {                             \
#name, by_##name, nesting \
    }
    WAY(ode, STANDS_ALONE),
    WAY(root, STANDS_ALONE),
    WAY(squares, STANDS_ALONE),
    WAY(conjugates, STANDS_ALONE),
    WAY(formula, NESTS),
    WAY(grad, NESTS),
    WAY(value_and_grad, NESTS),
    WAY(grads, NESTS),
    WAY(value_and_grads, NESTS),
    WAY(tangent, NESTS),
    WAY(jacobian, NESTS),
    WAY(jacobians, NESTS),
    WAY(hessian, NESTS),
    WAY(jacobian_product, NESTS),
    WAY(hessian_product, NESTS),
    WAY(recompute, NESTS),
    WAY(vmap, NESTS),
    WAY(run, NESTS),
    WAY(while, NESTS),
    WAY(scan, NESTS),
    WAY(cond, NESTS),
    WAY(custom_gradient, NESTS),
    WAY(own_op, NESTS),
    WAY(own_activation, NESTS),
    WAY(activation_in_place, NESTS),
    WAY(dense, NESTS),
    WAY(layer, NESTS),
    WAY(convolution, NESTS),
    WAY(own_kernel, NESTS),
    WAY(example, STANDS_ALONE),
    WAY(check, STANDS_ALONE),
    WAY(visit, STANDS_ALONE),
    WAY(adam, STANDS_ALONE),
    WAY(lbfgs, STANDS_ALONE),
    WAY(error_handler, STANDS_ALONE)};

/* ---- Catching ---- */

struct attempt {
    tg_tensor *(*call)(tg_tensor *x);
    tg_tensor *x, *y;
};

static void make_attempt(void *context)
{
    struct attempt *attempt = context;
    attempt->y = attempt->call(attempt->x);
}

static const struct way *way;
static int catches;

#define ASSERT_AS_BEFORE(field) \
    ck_assert_msg(now->field == before.field, "%s: %s has changed", way->name, #field)

/* Calls again after an exception. */
static tg_tensor *caught(tg_tensor *(*call)(tg_tensor *x), tg_tensor *x)
{
    struct attempt attempt = {call, x};
    const struct thread *now = tgi_thread();
    struct thread before;
    memcpy(&before, now, sizeof before);
    if (!is_left_by_exception(make_attempt, &attempt)) return attempt.y;
    catches++;
    ASSERT_AS_BEFORE(watcher);
    ASSERT_AS_BEFORE(tracer);
    ASSERT_AS_BEFORE(op_depth);
    ASSERT_AS_BEFORE(who);
    ASSERT_AS_BEFORE(scopes.depth);
    ASSERT_AS_BEFORE(scopes.floor);
    ASSERT_AS_BEFORE(scopes.reserved);
    ASSERT_AS_BEFORE(tape.is_recording);
    ASSERT_AS_BEFORE(tape.depth);
    ASSERT_AS_BEFORE(tape.floor);
    ASSERT_AS_BEFORE(tape.pauses);
    ASSERT_AS_BEFORE(tape.pause_floor);
    ASSERT_AS_BEFORE(tape.start);
    ck_assert_msg(now->tape.depth > 0 || now->tape.length == 0, "%s: records are left", way->name);
    ck_assert_msg(!now->heap->stash && !tg_mute_error_handler(false), "%s: a setting is left", way->name);
    if (way->call == by_error_handler) tg_error_clear();
    return call(x);
}

/* ---- Surroundings, inside or outside of which it is caught ---- */

static bool catches_inside;
static tg_program *surrounding_program;

static tg_tensor *inner(tg_tensor *x) { return catches_inside ? caught(way->call, x) : way->call(x); }
static tg_tensor *inner_of_list(tg_tensor *const *xs, UNUSED void *context) { return inner(*xs); }

static tg_status inner_step(tg_tensor *const *inputs, tg_tensor **outputs, UNUSED void *context)
{
    return (*outputs = inner(*inputs)) ? TG_OK : tg_error();
}

static tg_status inner_gradient(tg_tensor *const *inputs, tg_tensor **outputs, UNUSED void *context)
{
    return (*outputs = tg_grad(inner, *inputs, TG_NO_TENSOR)) ? TG_OK : tg_error();
}

static tg_tensor *in_gradient(tg_tensor *x) { return tg_grad(inner, x, TG_NO_TENSOR); }
static tg_tensor *in_tangent(tg_tensor *x)
{
    return tg_value_and_tangent(inner_of_list, NULL, &x, 1, &x, NULL);
}
static tg_tensor *in_map(tg_tensor *x)
{
    return tg_vmap(inner_step, NULL, (tg_tensor *[]){tg_expand_dims(x, 0)}, NULL, 1, &x, 1), x;
}

static tg_tensor *in_program(tg_tensor *x)
{
    tg_run(surrounding_program, &x, &x);
    return tg_run(surrounding_program, (tg_tensor *[]){tg_sigmoid(x)}, &x), x;
}

static tg_tensor *(*const surroundings[])(tg_tensor *x) = {inner, in_gradient, in_tangent, in_map, in_program};

/* With objects of its own, so that each call of theirs is reached. */
static double total_after(int calls, tg_tensor *(*surround)(tg_tensor *x))
{
    tg_scope_begin();
    tg_tensor *x = TG_VECTOR(0.5, 0.75);
    program = tg_compile(step, NULL, 1, 1), surrounding_program = tg_compile(inner_gradient, NULL, 1, 1);
    model = tg_model_new(1), variable = tg_variable(x), optimizer = NULL;
    calls_until_throw = calls;
    tg_tensor *y = caught(surround, x);
    calls_until_throw = -1;
    ck_assert_msg(y, "%s, call %d: %s", way->name, calls, tg_error_message());
    double total = tg_item(tg_sum(y, TG_ALL_AXES));
    tg_optimizer_free(optimizer);
    tg_dispose(variable);
    tg_model_free(model);
    tg_program_free(program);
    tg_program_free(surrounding_program);
    tg_set_error_handler(NULL, NULL);
    tg_scope_end();
    tg_release_cache();
    return total;
}

static void register_all(void)
{
    if (tg_is_activation("own")) return;
    ASSERT_OK(tg_register_activation(&(tg_activation_definition){"own", sine, cosine, minus_sine}));
    ASSERT_OK(tg_register_activation(&(tg_activation_definition){"replaced", sin, cos, sin}));
    ASSERT_OK(tg_register_op(
        &(tg_op_definition){"own_op", (const char *[]){"x"}, 1, .forward = forward, .backward = backward}));
    tg_kernel kernel = {"replaced", tg_target(), TG_FLOAT32, "any", "own", copy_floats};
    ASSERT_OK(tg_register_kernel(&kernel));
    ASSERT_OK(tg_select_kernel(&kernel));
}

START_TEST(an_exception_from_a_callback_leaves_all_as_it_was)
{
    way = &ways[_i];
    register_all();
    use_counting_allocator();
    by_grad(TG_VECTOR(1)); /* makes the thread's tables */
    int most_calls = 0;
    for (int i = 0; i < (way->nesting == NESTS ? 2 * COUNT(surroundings) : 1); i++) {
        catches_inside = i % 2;
        double expected = total_after(-1, surroundings[i / 2]);
        long blocks = blocks_alive();
        int calls = 0;
        for (catches = 1; catches > 0; calls++) {
            catches = 0;
            double total = total_after(calls, surroundings[i / 2]);
            ck_assert_msg(fabs(total - expected) < 1e-5, "%s in %d, call %d: %g, not %g", way->name, i, calls,
                          total, expected);
            ck_assert_msg(blocks_alive() <= blocks, "%s in %d, call %d: %ld blocks leak", way->name, i, calls,
                          blocks_alive() - blocks);
        }
        most_calls = (int)max64(most_calls, calls);
    }
    ck_assert_int_gt(most_calls, 1);
}
END_TEST

void add_tests(TCase *cases) { ADD_FOR_ROWS(an_exception_from_a_callback_leaves_all_as_it_was, ways); }
