/* Reads its input as a program of API calls, sensible or not, over a few registers that hold tensors, and
 * the objects that it has made.
 * Besides what the sanitizers see, it checks that a call fails exactly when it sets an error, that every
 * result can be read whole, and that nothing is left alive. */
#include <math.h>
#include <stdlib.h>

#include "ops/attrs.h"
#include "ops/registry.h"

enum { REGISTERS = 8, MOST_STEPS = 64, MOST_DEPTH = 2, MOST_HANDLES = 1024, MEMORY_LIMIT = 1 << 18 };

enum kind { GENERATOR, BATCHER, OPTIMIZER, PROGRAM, KINDS };

static struct machine {
    const uint8_t *next, *end;
    tg_tensor *registers[REGISTERS], *handles[MOST_HANDLES];
    int newest, handle_count, steps, depth;
    void *objects[KINDS][MOST_STEPS + 1]; /* all that were made, freed or not */
    int object_counts[KINDS];
    int allocations_until_failure;
    bool reads_results;
} machine;

static void require(bool condition, const char *problem)
{
    if (condition) return;
    fprintf(stderr, "%s; the pending error is \"%s\"\n", problem, tg_error_message());
    abort();
}

/* ---- Arguments. Small bytes, and the zeros past the input's end, give the ordinary ones. ---- */

static int below(int bound) { return machine.next < machine.end ? *machine.next++ % bound : 0; }

#define ONE_OF(type, ...) (((type[]){__VA_ARGS__})[below(COUNT(((type[]){__VA_ARGS__})))])

static int64_t any_integer(void)
{
    if (below(8) < 7) return ONE_OF(int64_t, 2, 1, 0, 3, -1, 4, 2, 1);
    return ONE_OF(int64_t, -2, -3, 5, 8, 9, 17, 33, 100, 65536, INT32_MAX, INT32_MIN, 1LL << 32, 1LL << 53,
                  1LL << 62, INT64_MAX, INT64_MIN);
}

static int any_int(void) { return (int)any_integer(); }

static double any_number(void)
{
    if (below(2) == 0) return (double)any_integer();
    return ONE_OF(double, 0.5, -0.25, 1e-5, -0.0, 1e-40, 88, -104, 3e38, 1e300, INFINITY, -INFINITY, NAN);
}

static tg_dtype any_dtype(void) { return below(2) ? (tg_dtype)below(TG_QINT16 + 2) : TG_FLOAT32; }

static tg_dims any_dims(void)
{
    tg_dims dims = {.count = ONE_OF(int, 2, 1, 0, 4, 3, -1, 2, 4, 1, -3, 5, 8, 9, -2)};
    for (int i = 0; i < dims.count && i < TG_MAX_RANK; i++) dims.at[i] = any_integer();
    return dims;
}

static const char *any_op_name(void) { return tg_op_name(below(tg_op_count())); }

static const char *any_text(void)
{
    switch (below(4)) {
    case 0: return tg_dtype_name(any_dtype());
    case 1: return any_op_name();
    default: return ONE_OF(const char *, "same", "valid", "mean", "sum", "none", "elu", "", NULL);
    }
}

static tg_tensor *any_tensor(void)
{
    int age = below(2 * REGISTERS + 1);
    if (age == 2 * REGISTERS) return ONE_OF(tg_tensor *, TG_NO_TENSOR, NULL, (tg_tensor *)&machine);
    return machine.registers[(machine.newest + REGISTERS - age % REGISTERS) % REGISTERS];
}

static int any_tensors(tg_tensor **xs)
{
    int count = ONE_OF(int, 1, 2, 3, 0);
    for (int i = 0; i < count; i++) xs[i] = any_tensor();
    return count;
}

/* Mostly one of that kind, which may have been freed. */
static void *any_object(enum kind kind)
{
    if (below(8) == 7) kind = (enum kind)below(KINDS);
    int count = machine.object_counts[kind];
    if (count == 0 || below(16) == 15) return ONE_OF(void *, NULL, &machine, machine.registers[0]);
    return machine.objects[kind][count - 1 - below(count)];
}

static int any_attrs(const struct op *op, tg_attr *attrs)
{
    int count = 0;
    for (int i = 0; i < op->attr_count; i++) {
        const struct attr *attr = &op->attrs[i];
        if (!attr->name || (!attr->is_required && below(2) == 0)) continue;
        switch (below(8) < 7 ? (int)attr->kind : below(3)) {
        case TG_ATTR_NUMBER: attrs[count++] = tg_number_attr(attr->name, any_number()); break;
        case TG_ATTR_DIMS: attrs[count++] = tg_dims_attr(attr->name, any_dims()); break;
        default: attrs[count++] = tg_text_attr(attr->name, any_text());
        }
    }
    return count;
}

/* ---- Results ---- */

static void check_status(tg_status status) { require(status == tg_error(), "the status is not the error"); }

static void store(tg_tensor *x)
{
    require((x == NULL) == (tg_error() != TG_OK), "the result and the error disagree");
    if (!x || x == TG_NO_TENSOR) return;
    require(tg_size(x) >= 0, "the result is not a tensor");
    const volatile uint8_t *bytes = machine.reads_results ? tg_data(x) : NULL;
    tg_error_clear();
    size_t size = (size_t)tg_size(x) * tg_dtype_size(tg_dtype_of(x));
    if (bytes && size > 0) (void)(bytes[0] + bytes[size - 1]);
    require(machine.handle_count < MOST_HANDLES, "more results than the steps can make");
    machine.handles[machine.handle_count++] = x;
    machine.newest = (machine.newest + 1) % REGISTERS;
    machine.registers[machine.newest] = x;
}

static void store_all(tg_status status, tg_tensor **results, int count)
{
    check_status(status);
    for (int i = 0; i < count; i++) store(results[i]);
}

static void store_status_and(tg_status status, tg_tensor **result)
{
    require((status == TG_OK) == (*result != NULL), "the status and the result disagree");
    store_all(status, result, 1);
}

static void store_object(enum kind kind, void *object)
{
    require((object == NULL) == (tg_error() != TG_OK), "the object and the error disagree");
    if (object) machine.objects[kind][machine.object_counts[kind]++] = object;
}

/* ---- Instructions ---- */

static void step(void);

static void make_tensor(void)
{
    enum { MOST_GIVEN = 256 };
    tg_dtype dtype = any_dtype();
    tg_dims shape = any_dims();
    double size = 1, values[MOST_GIVEN];
    for (int i = 0; i < shape.count && i < TG_MAX_RANK; i++) size *= (double)shape.at[i];
    if (size > MOST_GIVEN || size <= 0) {
        store(tg_fill(dtype, shape, any_number()));
        return;
    }
    const char *texts[MOST_GIVEN];
    double first = any_number(), stride = any_number();
    for (int i = 0; i < MOST_GIVEN; i++) {
        values[i] = first + stride * (i % 3);
        texts[i] = i % 2 ? "text" : "";
    }
    if (dtype == TG_STRING)
        store(tg_from_data(dtype, shape, texts));
    else if (dtype >= TG_QUINT8)
        store(tg_from_codes(dtype, shape, values, any_number(), any_int()));
    else
        store(tg_cast(machine.handles[machine.handle_count++] = tg_from_doubles(shape, values), dtype));
}

static void make_from_rule(void)
{
    switch (below(5)) {
    case 0: store(tg_scalar(any_number())); break;
    case 1: store(tg_range(any_dtype(), any_number(), any_number(), any_number())); break;
    case 2: store(tg_linspace(any_dtype(), any_number(), any_number(), any_integer())); break;
    case 3: store(tg_eye(any_dtype(), any_integer(), any_integer())); break;
    default: store(tg_variable(any_tensor()));
    }
}

static void call_op(void)
{
    const struct op *op = tgi_find_op(any_op_name());
    tg_tensor *inputs[8];
    tg_attr attrs[16];
    int count = op->input_count;
    if (op->inputs[0].flags & INPUT_REPEATS)
        count = any_tensors(inputs);
    else
        for (int i = 0; i < count; i++) inputs[i] = any_tensor();
    int attr_count = any_attrs(op, attrs);
    store(tg_call(op->name, inputs, count, attrs, attr_count));
}

/* What tg_call cannot reach: several results, and integers too wide for an attribute. */
static void call_typed_function(void)
{
    tg_tensor *x = any_tensor(), *results[4];
    int count = 1 + below(COUNT(results));
    switch (below(11)) {
    case 0: store_all(tg_split(x, any_int(), results, count), results, count); break;
    case 1: store_all(tg_unstack(x, any_int(), results, count), results, count); break;
    case 2: store_all(tg_top_k(x, any_integer(), &results[0], &results[1]), results, 2); break;
    case 3: store_all(tg_moments(x, any_dims(), below(2), &results[0], &results[1]), results, 2); break;
    case 4: store(tg_rows(x, any_integer(), any_integer())); break;
    case 5: store(tg_one_hot(x, any_integer(), any_dtype())); break;
    case 6: store(tg_band_part(x, any_integer(), any_integer())); break;
    case 7: store(tg_segment_sum(x, any_tensor(), any_integer())); break;
    case 8: store(tg_conv1d(x, any_tensor(), any_integer(), any_integer(), any_dims())); break;
    case 9: store(tg_activation_gradient(x, any_tensor(), any_text(), NULL, 0)); break;
    default: store(tg_activation_gradient_from_output(x, any_tensor(), any_text(), NULL, 0));
    }
}

static void write_tensor(void)
{
    tg_tensor *x = any_tensor();
    switch (below(4)) {
    case 0: store(tg_activate_in_place(x, any_op_name(), NULL, 0)); break;
    case 1: store(tg_softmax_in_place(x, any_int(), any_number())); break;
    case 2: check_status(tg_assign(x, any_tensor())); break;
    default: store(tg_mutable_data(x) ? x : NULL);
    }
}

static void read_tensor(void)
{
    static FILE *nowhere;
    if (!nowhere) nowhere = fopen("/dev/null", "w");
    double values[2 * 16];
    switch (below(3)) {
    case 0: check_status(tg_print_to(nowhere, any_tensor())); break;
    case 1: check_status(tg_tape_write_dot(nowhere)); break;
    default: check_status(tg_read(any_tensor(), any_dtype(), values, below(COUNT(values) / 2 + 1)));
    }
}

static void change_state(void)
{
    switch (below(12)) {
    case 0: tg_tape_begin(); break;
    case 1: tg_tape_end(); break;
    case 2: tg_tape_pause(); break;
    case 3: tg_tape_resume(); break;
    case 4: tg_scope_begin(); break;
    case 5: tg_scope_end(); break;
    case 6: store(tg_scope_return(any_tensor())); break;
    case 7: store(tg_keep(any_tensor())); break;
    case 8: tg_dispose(any_tensor()); break;
    case 9: tg_set_debug_numerics(below(2)); break;
    case 10: check_status(tg_set_target(tg_target_name(below(3)))); break;
    default: machine.allocations_until_failure = below(32);
    }
}

/* The next few instructions are the body of a callback. */
static tg_tensor *run_body(tg_tensor *const *xs, void *context)
{
    (void)context;
    machine.registers[machine.newest] = xs[0];
    machine.depth++;
    for (int left = 1 + below(4); left > 0; left--) step();
    machine.depth--;
    tg_error_clear();
    return any_tensor();
}

static tg_tensor *run_body_on(tg_tensor *x, void *context) { return run_body(&x, context); }

static tg_tensor *run_forward(tg_frame *frame)
{
    return tg_frame_save(frame, any_tensor()) ? NULL : run_body(frame->inputs, NULL);
}

static void run_backward(const tg_frame *frame, tg_tensor *dy, tg_tensor **gradients)
{
    machine.registers[(machine.newest + REGISTERS - 1) % REGISTERS] = frame->saved[0];
    tg_tensor *gradient = run_body_on(dy, NULL);
    for (int i = 0; i < frame->input_count; i++) gradients[i] = gradient;
}

static void differentiate(void)
{
    if (machine.depth >= MOST_DEPTH) return;
    tg_tensor *y = any_tensor(), *dy = below(2) ? any_tensor() : TG_NO_TENSOR, *xs[3], *gradients[3];
    int count = any_tensors(xs);
    switch (below(8)) {
    case 0: store_all(tg_gradients(y, dy, xs, count, gradients), gradients, count); break;
    case 1: store_all(tg_backward_with(y, dy, xs, count, gradients, below(4)), gradients, count); break;
    case 2: store_all(tg_grads(run_body, NULL, xs, count, dy, gradients), gradients, count); break;
    case 3: store(tg_jacobian_vector_product(run_body_on, NULL, y, dy)); break;
    case 4: store(tg_hessian_vector_product(run_body_on, NULL, y, dy)); break;
    case 5: store(tg_size(y) <= 16 ? tg_hessian(run_body_on, NULL, y) : y); break;
    default:
        if (count > 0) store(tg_custom_gradient(run_forward, run_backward, NULL, xs, count));
    }
}

static tg_status run_step_body(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    *outputs = run_body(inputs, context);
    return TG_OK;
}

/* A solver traces its function twice, and both must do the same to get any further. */
static tg_tensor *run_body_again(tg_tensor *x, void *start)
{
    machine.next = *(const uint8_t **)start;
    return run_body_on(x, NULL);
}

static tg_tensor *run_slope(tg_tensor *const *t_and_y, void *start)
{
    return run_body_again(t_and_y[1], start);
}

static tg_tensor *solve(tg_tensor *x, tg_tensor *times)
{
    tg_solver_options options = {below(2) ? any_number() : 0, 1 + below(4)};
    tg_ode_options ode = {(tg_ode_method)below(4), options.tolerance, .step = any_number(), options.limit};
    int solver = below(4);
    const uint8_t *start = machine.next;
    switch (solver) {
    case 0: return tg_solve_ode(run_slope, &start, x, times, &ode);
    case 1: return tg_find_root(run_body_again, &start, x, &options);
    case 2: return tg_least_squares(run_body_again, &start, x, &options);
    default: return tg_conjugate_gradient(run_body_again, &start, x, &options);
    }
}

/* A body that reads its results, as store does, is refused, so a program's leaves them alone. */
static void transform(void)
{
    if (machine.depth >= MOST_DEPTH) return;
    tg_program *program = any_object(PROGRAM);
    tg_tensor *x = any_tensor(), *tangent = any_tensor(), *y = NULL;
    bool was_reading = machine.reads_results;
    machine.reads_results = below(8) == 7;
    switch (below(10)) {
    case 0: store_object(PROGRAM, tg_compile(run_step_body, NULL, 1, 1)); break;
    case 1: store(tg_value_and_tangent(run_body, NULL, &x, 1, &tangent, NULL)); break;
    case 2: store(tg_recompute(run_body, NULL, &x, 1)); break;
    case 3:
        if (tg_size(x) <= 16) store_status_and(tg_vmap(run_step_body, NULL, &x, NULL, 1, &y, 1), &y);
        break;
    case 4: check_status(tg_program_set_checking(program, below(2))); break;
    case 5: tg_program_free(program); break;
    case 9:
        if (tg_size(x) <= 16) store(solve(x, tangent));
        break;
    default:
        tg_tape_pause();
        for (int run = 0; run < 2 && tg_error() == TG_OK; run++) {
            y = NULL; /* a program that its own run has freed no longer knows how many outputs to clear */
            store_status_and(tg_run(program, &x, &y), &y);
        }
        tg_tape_resume();
    }
    machine.reads_results = was_reading;
}

static void use_generator(void)
{
    tg_generator *generator = any_object(GENERATOR);
    switch (below(9)) {
    case 0: store_object(GENERATOR, tg_generator_new((uint64_t)any_integer())); break;
    case 1: tg_generator_free(generator); break;
    case 2: store(tg_random_uniform(generator, any_dtype(), any_dims(), any_number(), any_number())); break;
    case 3: store(tg_random_normal(generator, any_dtype(), any_dims(), any_number(), any_number())); break;
    case 4: store(tg_random_integers(generator, any_dtype(), any_dims(), any_integer(), any_integer())); break;
    case 5: store(tg_random_permutation(generator, any_dtype(), any_integer())); break;
    case 6: store(tg_random_categorical(generator, any_tensor(), any_integer())); break;
    case 7: store(tg_he_normal(generator, any_dtype(), any_dims())); break;
    default: store(tg_dropout(generator, any_tensor(), any_number()));
    }
}

static void use_batcher(void)
{
    tg_batcher *batcher = any_object(BATCHER);
    tg_batcher_state state = {0};
    tg_tensor *xs[3];
    int count = any_tensors(xs);
    switch (below(5)) {
    case 0: store_object(BATCHER, tg_batcher_in_order(xs, count, any_integer())); break;
    case 1: store_object(BATCHER, tg_batcher_shuffled(any_object(GENERATOR), xs, count, any_integer())); break;
    case 2: store_all(tg_batcher_next(batcher, xs, count), xs, count); break;
    case 3: tg_batcher_free(batcher); break;
    default:
        check_status(tg_batcher_get_state(batcher, &state));
        state.position = any_integer();
        check_status(tg_batcher_set_state(batcher, &state));
    }
}

static tg_optimizer *short_lbfgs(tg_tensor *const *variables, int count, double learning_rate)
{
    return tg_lbfgs_with(variables, count, learning_rate, 2, 3, 0, 0, 2);
}

static void use_optimizer(void)
{
    typedef tg_optimizer *constructor(tg_tensor *const *variables, int count, double learning_rate);
    tg_optimizer *optimizer = any_object(OPTIMIZER);
    tg_tensor *xs[3];
    int count = any_tensors(xs);
    switch (below(11)) {
    case 0:
        store_object(OPTIMIZER, ONE_OF(constructor *, tg_adam, tg_sgd, tg_adamax, tg_rmsprop, tg_adadelta,
                                       short_lbfgs)(xs, count, any_number()));
        break;
    case 1: check_status(tg_minimize(optimizer, any_tensor())); break;
    case 2: check_status(tg_apply_gradients(optimizer, xs, count)); break;
    case 3: check_status(tg_accumulate(optimizer, any_tensor(), any_number())); break;
    case 4: check_status(tg_apply_accumulated(optimizer)); break;
    case 5: store_all(tg_take_accumulated(optimizer, xs, count), xs, count); break;
    case 6: check_status(tg_optimizer_set_clip_norm(optimizer, any_number())); break;
    case 7: check_status(tg_optimizer_set_skip_unconnected(optimizer, below(2))); break;
    case 8: check_status(tg_optimizer_set_warmup(optimizer, any_integer())); break;
    case 9: tg_optimizer_free(optimizer); break;
    default:
        if (machine.depth < MOST_DEPTH) check_status(tg_minimize_function(optimizer, run_body, NULL, NULL));
    }
}

/* A kernel trusts its buffers to fit the shape, so that is never too large. */
static void use_kernel(void)
{
    enum { MOST_ELEMENTS = 40 };
    const tg_kernel *kernel = NULL;
    double x[MOST_ELEMENTS] = {any_number()}, y[MOST_ELEMENTS] = {0},
           parameters[] = {any_number(), any_number(), 1};
    tg_dims shape = TG_DIMS(below(MOST_ELEMENTS + 2) - 1);
    tg_find_kernels(any_op_name(), tg_target_name(below(3)), any_dtype(), NULL, NULL, &kernel, 1);
    switch (below(3)) {
    case 0: check_status(tg_kernel_run(kernel, shape, x, y, parameters, below(4))); break;
    case 1: check_status(tg_kernel_run_gradient(kernel, shape, x, y, y, parameters, below(4))); break;
    default: check_status(tg_select_kernel(kernel));
    }
}

static void step(void)
{
    static void (*const instructions[])(void) = {
        call_op,      make_tensor,   differentiate,       change_state,   call_op,
        write_tensor, read_tensor,   call_typed_function, make_from_rule, use_generator,
        use_batcher,  use_optimizer, use_kernel,          transform,
    };
    if (machine.steps++ >= MOST_STEPS) return;
    tg_error_clear();
    instructions[below(COUNT(instructions))]();
}

/* ---- One run ---- */

/* The limit on tensors does not cover a kernel's scratch memory, so this has one too. */
static void *allocate(size_t size, size_t alignment, void *context)
{
    (void)context;
    void *block = NULL;
    if (machine.allocations_until_failure-- == 0 || size > 16 * (size_t)MEMORY_LIMIT) return NULL;
    return posix_memalign(&block, alignment, size) == 0 ? block : NULL;
}

static void release(void *block, size_t size, void *context)
{
    (void)size;
    (void)context;
    free(block);
}

static void repeat_until_error(void (*end)(void))
{
    for (tg_error_clear(); tg_error() == TG_OK;) end();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    machine = (struct machine){
        .next = data, .end = data + size, .allocations_until_failure = -1, .reads_results = true};
    tg_error_clear();
    tg_set_allocator(&(tg_allocator_definition){allocate, release, NULL});
    tg_set_memory_limit(MEMORY_LIMIT);
    tg_set_debug_numerics(false);
    tg_set_target("portable");
    tg_tape_begin();
    store_object(PROGRAM, tg_compile(run_step_body, NULL, 1, 1));
    for (int i = 0; i < REGISTERS; i++) store(tg_ones(TG_FLOAT32, i < 4 ? TG_DIMS(2, 2, 2, 2) : TG_DIMS(2, 2)));

    while (machine.next < machine.end && machine.steps < MOST_STEPS) step();

    repeat_until_error(tg_scope_end);
    repeat_until_error(tg_tape_end);
    repeat_until_error(tg_tape_resume);
    for (int i = 0; i <= MOST_STEPS; i++) {
        tg_program_free(machine.objects[PROGRAM][i]);
        tg_generator_free(machine.objects[GENERATOR][i]);
        tg_batcher_free(machine.objects[BATCHER][i]);
        tg_optimizer_free(machine.objects[OPTIMIZER][i]);
    }
    for (int i = 0; i < machine.handle_count; i++) tg_dispose(machine.handles[i]);
    require(tg_live_tensors() == 0 && tg_live_bytes() == 0, "something was left alive");
    return 0;
}
