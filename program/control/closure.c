#include "program/control/closure.h"

#include "grad/backward.h"
#include "ops/attrs.h"
#include "program/control/loop.h"
#include "program/trace/interpreter.h"

/* Some tensors and then those that the closure takes. For tgi_free. */
static tg_tensor **before_taken(tg_tensor *const *first, int count, const struct closure *f)
{
    int taken = f->routine->trace.input_count - f->argument_count;
    tg_tensor **list = tgi_alloc((size_t)count + (size_t)taken, sizeof(void *), f->who);
    for (int i = 0; list && i < count + taken; i++) list[i] = i < count ? first[i] : f->taken[i - count];
    return list;
}

tg_tensor *tgi_apply(tg_tensor *const *xs, void *context)
{
    const struct closure *f = context;
    if (contains(xs, f->argument_count, NULL)) return NULL;
    SCOPED tg_tensor **inputs = before_taken(xs, f->argument_count, f);
    tg_tensor *y = NULL;
    if (inputs) tgi_evaluate_trace(&(struct interpreter){&f->routine->trace, tgi_run_step}, inputs, &y, f->who);
    return y;
}

/* ---- Algorithms ---- */

struct application {
    struct algorithm algorithm;
    struct closure f;
};

static tg_status run_application(tg_tensor *const *inputs, tg_tensor **output, void *context)
{
    struct application *self = context;
    self->f.taken = inputs + self->algorithm.input_count;
    GUARDED formula = tgi_begin_formula(self->f.who);
    *output = self->algorithm.run(&self->f, inputs, self->algorithm.settings);
    return *output ? tgi_end_formula(formula, output, 1) : tg_error();
}

static tg_status ignore(UNUSED struct watcher *watcher, UNUSED const struct event *event) { return TG_OK; }

/* An algorithm may differentiate the routine, even where nothing outside will. */
static struct tracing *trace_for_derivatives(const struct subject *function)
{
    struct watcher watcher = {ignore, NEEDS_DERIVATIVES};
    GUARDED guard = begin_guard(tgi_thread());
    begin_watching(guard.thread, &watcher);
    return tgi_trace_twice(function);
}

tg_tensor *tgi_run_algorithm(struct algorithm algorithm, struct step_function f, tg_tensor *const *like)
{
    if (contains(like, f.input_count, NULL)) return NULL;
    SCOPED const struct value **arguments = tgi_describe_operands(like, f.input_count, 0, 0, f.who);
    struct subject function = {f, arguments, NULL, READS_NOTHING};
    TRACING *tracing = arguments ? trace_for_derivatives(&function) : NULL;
    if (!tracing) return NULL;
    const struct trace *trace = trace_of(tracing);
    if (trace->changes_state)
        return tgi_fail_null(TG_ERROR_ARGUMENT,
                             "%s: the function must always give the same, so it may not draw or assign", f.who);

    int count = algorithm.input_count + trace->input_count - f.input_count;
    SCOPED tg_tensor **operands = tgi_alloc(1 + (size_t)count, sizeof(void *), f.who);
    if (!operands || tgi_source_tensors(tracing, f.input_count, operands + 1 + algorithm.input_count))
        return NULL;
    *operands = TG_NO_TENSOR;
    memcpy(operands + 1, algorithm.inputs, (size_t)algorithm.input_count * sizeof(void *));
    struct application self = {algorithm, {routine_of(tracing), f.input_count, .who = f.who}};
    struct subject call = {
        {run_application, &self, count, 1, f.who},
        .row_count = count,
        .parent = self.f.routine,
        .variant = mixed_bytes((uintptr_t)algorithm.run, algorithm.settings, algorithm.settings_size)};
    tg_tensor *y = NULL;
    return tgi_run_derived(&call, (struct loop){.length = 1, .is_call = true}, operands, &y) ? NULL : y;
}

/* ---- Implicit gradients. The op's inputs are z, what is given, and what the closure takes. ---- */

enum { SOLUTION, GIVEN, TAKEN };

struct implicit {
    struct routine *routine;
    const struct equation *equation;
    tg_solver_options options;
};

static tg_status copy_solution(const struct call *call)
{
    memmove(call->out->data, call->in[SOLUTION]->data, bytes_of(call->out));
    return TG_OK;
}

static tg_tensor *share_solution(const struct call *call) { return tg_clone(call->inputs[SOLUTION]); }

/* Its z is the op's result, so a higher order comes back to this rule. */
static void implicit_gradient(const struct node *node, tg_tensor *dz, tg_tensor **dx)
{
    const struct implicit *self = node->attrs;
    struct closure f = {self->routine, 1, node->inputs + TAKEN, node->who};
    tg_tensor *u = self->equation->adjoint(&f, node->output, dz, &self->options);
    SCOPED tg_tensor **inputs = u ? tgi_alloc((size_t)node->count, 3 * sizeof(void *), node->who) : NULL;
    if (!inputs) {
        tgi_clear_results(dx, node->count);
        return;
    }
    tg_tensor **xs = inputs + node->count, **gradients = xs + node->count;
    int count = 0;
    for (int i = GIVEN; i < node->count; i++)
        inputs[i] = node->wanted[i] ? (xs[count++] = tg_clone(node->inputs[i])) : node->inputs[i];
    f.taken = inputs + TAKEN;
    tg_tape_begin();
    tg_tensor *value =
        contains(xs, count, NULL) ? NULL : self->equation->value(&f, node->output, inputs[GIVEN]);
    tgi_backward(tgi_thread(),
                 &(struct backward_request){node->who, &value, &u, 1, xs, count, gradients,
                                            TG_UNCONNECTED_NO_TENSOR, .ends_tape = true, .is_in_rule = true});
    for (int i = GIVEN; i < node->count; i++)
        if (node->wanted[i]) dx[i] = *gradients++;
}

static const struct op implicit_op = {"implicit",
                                      INPUTS({"z", REAL_DTYPES, 0}, {"parameters", ALL_DTYPES, INPUT_SAVED}),
                                      ATTR_ROWS(implicit, INNER_ATTR(implicit, routine),
                                                INNER_ATTR(implicit, equation), INNER_ATTR(implicit, options)),
                                      .flags = OP_SAVES_OUTPUT | OP_HOLDS_SHARED,
                                      .kernel = copy_solution,
                                      .gradient = implicit_gradient,
                                      .formula = share_solution};

tg_tensor *tgi_implicit(const struct equation *equation, struct closure *f, tg_tensor *z, tg_tensor *given,
                        const tg_solver_options *options)
{
    SCOPED tg_tensor **inputs = z ? before_taken((tg_tensor *[]){z, given}, TAKEN, f) : NULL;
    int count = TAKEN + f->routine->trace.input_count - f->argument_count;
    return inputs ? tgi_run(&implicit_op, inputs, count, &(struct implicit){f->routine, equation, *options})
                  : NULL;
}
