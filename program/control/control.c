/* tg_scan, tg_while, tg_cond and tg_recompute. */
#include <math.h>

#include "grad/function.h"
#include "program/control/loop.h"

/* ---- Tracing a body ---- */

/* The first step that reads a term; else the last. */
static const char *reader_of(const struct trace *trace, int term)
{
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++)
        for (int i = 0; i < step->count; i++)
            if (step->in[i] == term) return step->who;
    return "an output";
}

static const char *step_at(const struct trace *trace, int index)
{
    return index < trace->step_count ? trace->steps[index].who : "its end";
}

/* The op in which two tracings of one function differ; or NULL. */
static const char *difference_of(const struct tracing *first, const struct tracing *second)
{
    const struct trace *a = trace_of(first), *b = trace_of(second);
    int place = a == b ? NO_STEP : tgi_first_difference(a, b);
    if (place != NO_STEP) return step_at(place < b->step_count ? b : a, place);
    for (int i = 0; a != b && i < a->step_count; i++)
        if (!tgi_have_same_attrs(&a->steps[i], &b->steps[i])) return step_at(b, i);
    for (int i = 0; i < first->source_count; i++) {
        const struct source *x = &first->sources[i], *y = &second->sources[i];
        if (x->is_argument || (a == b && a->terms[x->term].origin == CONSTANT) || x->value.dtype == TG_STRING)
            continue;
        if (x->is_local != y->is_local ||
            (x->is_local ? !have_same_elements(&x->value, &y->value) : x->value.id != y->value.id))
            return reader_of(b, x->term);
    }
    return NULL;
}

/* The outermost body's second tracing checks the inner ones too. */
struct tracing *tgi_trace_twice(const struct subject *subject)
{
    enum { MOST_TRIES = 8 };
    struct cache *cache = tgi_cache_of_loops();
    const struct tracing *outer = (const struct tracing *)tgi_thread()->tracer;
    if (outer && outer->subject->reading == READS_NOTHING && !outer->subject->is_derived)
        return tgi_trace(cache, subject);
    const char *op = NULL;
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        unsigned novelties = cache->novelties;
        TRACING *first = tgi_trace(cache, subject);
        struct tracing *second = first ? tgi_trace(cache, subject) : NULL;
        if (!second || !(op = difference_of(first, second))) return second;
        tgi_end_tracing(second);
        if (cache->novelties == novelties) break;
    }
    return tgi_fail_null(TG_ERROR_ARGUMENT,
                         "%s: the body does something else when it is traced again, at '%s'. It is not called "
                         "each time that it runs, so pass what changes as a tensor: a carry, an x or an input",
                         subject->function.who, op);
}

static tg_status check_carry(const struct value *given, const struct value *made, int index, const char *who)
{
    if (!made) return tg_fail(TG_ERROR_ARGUMENT, "%s: the body must give a tensor for carry %d", who, index);
    bool fits = made->dtype == given->dtype || (made->is_weak && dtype_in(given->dtype, FLOAT_DTYPES));
    if (fits && same_shape(&made->shape, &given->shape)) return TG_OK;
    return tg_fail(fits ? TG_ERROR_SHAPE : TG_ERROR_DTYPE,
                   "%s: carry %d must keep its dtype and shape, but is %s%s and becomes %s%s%s", who, index,
                   tg_dtype_name(given->dtype), DIMS_TEXT(&given->shape), tg_dtype_name(made->dtype),
                   DIMS_TEXT(&made->shape),
                   !fits && dtype_in(given->dtype, INTEGER_DTYPES)
                       ? "; a tg_scalar is a float, so count with TG_MATH(i + 1, i)"
                       : "");
}

/* `given` has the carry and the xs. A weak scalar in it takes the dtype that the body gives it. The first
 * `hidden` carries are not the user's. */
static tg_status run_body(struct step_function body, int carry_count, int hidden, struct loop loop,
                          tg_tensor **given, tg_tensor **outputs, struct assignments *later)
{
    int x_count = body.input_count - carry_count;
    SCOPED const struct value **arguments =
        tgi_describe_operands(given, body.input_count, carry_count, x_count, body.who);
    struct subject subject = {body, arguments, NULL, READS_NOTHING, carry_count, x_count, .is_body = true};
    TRACING *tracing = arguments ? tgi_trace_twice(&subject) : NULL;
    if (!tracing) return tg_error();
    const struct trace *trace = trace_of(tracing);
    bool has_changed = false;
    for (int i = 0; i < carry_count; i++) {
        const struct value *made = value_in(trace, trace->outputs[i]);
        if (!made || !arguments[i]->is_weak || made->is_weak || !dtype_in(made->dtype, DIFFERENTIABLE_DTYPES))
            continue;
        if (!(given[i] = tg_cast(given[i], made->dtype))) return tg_error();
        has_changed = true;
    }
    if (has_changed) return run_body(body, carry_count, hidden, loop, given, outputs, later);
    for (int i = hidden; i < carry_count; i++)
        if (check_carry(arguments[i], value_in(trace, trace->outputs[i]), i - hidden, body.who))
            return tg_error();
    return tgi_run_deferring(tracing, loop, TG_NO_TENSOR, given, outputs, later);
}

/* The same with its assignments. */
static tg_status run_whole(struct step_function body, int carry_count, int hidden, struct loop loop,
                           tg_tensor **given, tg_tensor **outputs)
{
    ASSIGNMENTS later = {0};
    return run_body(body, carry_count, hidden, loop, given, outputs, &later) ? tg_error()
                                                                             : tgi_assign_all(&later, body.who);
}

static bool are_operands(tg_tensor *const *xs, int count, const char *who, const char *argument)
{
    bool are_good = tgi_is_array(xs, count, who, argument);
    for (int i = 0; are_good && i < count; i++)
        are_good =
            value_of(xs[i], who, argument) &&
            !tgi_check_tensor_dtype(value_at(xs[i])->dtype, NUMERIC_DTYPES | QUANTIZED_DTYPES, who, argument);
    return are_good;
}

/* ---- tg_scan ---- */

struct scanning {
    struct step_function body;
    int carry_count;
    struct loop loop;
};

static tg_status scan_part(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct scanning *self = context;
    SCOPED tg_tensor **given = tgi_alloc((size_t)self->body.input_count, sizeof(void *), self->body.who);
    if (!given) return TG_ERROR_MEMORY;
    GUARDED formula = tgi_begin_formula(self->body.who);
    memcpy(given, inputs, (size_t)self->body.input_count * sizeof(void *));
    if (run_whole(self->body, self->carry_count, 0, self->loop, given, outputs)) return tg_error();
    return tgi_end_formula(formula, outputs, self->body.output_count);
}

/* Joins the first two axes, or splits the first. */
static tg_tensor *regrouped(tg_tensor *x, int64_t parts, int64_t length, bool joins)
{
    if (!x || x == TG_NO_TENSOR) return x;
    tg_dims shape = value_at(x)->shape;
    if (joins)
        tgi_remove_axis(&shape, 0);
    else if (shape.count == TG_MAX_RANK)
        return tgi_fail_null(TG_ERROR_SHAPE, "tg_scan: 'recompute' needs a further axis, but an x has %d",
                             TG_MAX_RANK);
    else
        tgi_insert_axis(&shape, 0, parts);
    shape.at[!joins] = joins ? parts * length : length;
    return tg_reshape(x, shape);
}

static tg_tensor *joined(tg_tensor *most, tg_tensor *rest, struct loop of_rest)
{
    if (most == TG_NO_TENSOR || of_rest.length == 0) return most;
    return tg_concat(of_rest.reverse ? (tg_tensor *[]){rest, most} : (tg_tensor *[]){most, rest}, 2, 0);
}

/* A scan of parts, which keeps only their carries, and then the few steps that are left over. `lists` has room.
 */
static tg_status scan_in_parts(struct scanning self, tg_tensor **given, tg_tensor **outputs, tg_tensor **lists)
{
    int carries = self.carry_count, count = self.body.input_count;
    int64_t length = self.loop.length, part = (int64_t)sqrt((double)length), parts = length / part,
            rest = length - parts * part;
    bool reverse = self.loop.reverse;
    tg_tensor **results = lists + count;
    for (int i = 0; i < count; i++)
        if (!(lists[i] = i < carries ? given[i]
                                     : regrouped(tg_rows(given[i], reverse ? rest : 0, parts * part), parts,
                                                 part, false)))
            return tg_error();
    ASSIGNMENTS later = {0};
    self.loop.length = part;
    struct step_function outer = {scan_part, &self, count, self.body.output_count, self.body.who};
    if (run_body(outer, carries, 0, (struct loop){.length = parts, .reverse = reverse, .recomputes = true},
                 lists, results, &later))
        return tg_error();

    for (int i = 0; i < count; i++)
        if (!(lists[i] = i < carries ? results[i] : tg_rows(given[i], reverse ? 0 : parts * part, rest)))
            return tg_error();
    self.loop.length = rest;
    if (run_body(self.body, carries, 0, self.loop, lists, outputs, &later)) return tg_error();
    for (int i = carries; i < self.body.output_count; i++)
        outputs[i] = joined(regrouped(results[i], parts, part, true), outputs[i], self.loop);
    return contains(outputs, self.body.output_count, NULL) ? tg_error() : tgi_assign_all(&later, self.body.who);
}

/* -1, with the error set, if the xs and the options do not agree on one. */
static int64_t length_of(tg_tensor *const *xs, int count, int64_t given, const char *who)
{
    if (given < 0 || given > MAX_ELEMENTS)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'length' must be from 0 to 2^56, but got %lld", who,
                       (long long)given),
               -1;
    int64_t length = given;
    for (int i = 0; i < count; i++) {
        const tg_dims *shape = &value_at(xs[i])->shape;
        if (i == 0 && !given && shape->count) length = *shape->at;
        if (shape->count == 0)
            return tg_fail(TG_ERROR_SHAPE,
                           "%s: each of 'xs' needs a first axis to scan, but number %d is a scalar", who, i),
                   -1;
        if (*shape->at != length)
            return tg_fail(TG_ERROR_SHAPE,
                           "%s: the lengths must be equal, but %s %lld and number %d of 'xs' has shape %s", who,
                           given ? "'length' is" : "the first of 'xs' has length", (long long)length, i,
                           DIMS_TEXT(shape)),
                   -1;
    }
    return length;
}

static tg_status fail_with_results(tg_tensor **carry, int carry_count, tg_tensor **ys, int y_count)
{
    tgi_clear_results(carry, carry_count);
    return tgi_clear_results(ys, y_count);
}

tg_status tg_scan(tg_step_function *body, void *context, tg_tensor **carry, int carry_count,
                  tg_tensor *const *xs, int x_count, tg_tensor **ys, int y_count,
                  const tg_scan_options *options)
{
    tg_scan_options known = options ? *options : (tg_scan_options){0};
    if (!are_operands(carry, carry_count, __func__, "carry") || !are_operands(xs, x_count, __func__, "xs") ||
        !tgi_is_array(ys, y_count, __func__, "ys") || (!body && tgi_fail_missing(__func__, "body")) ||
        (!options && x_count == 0 &&
         tg_fail(TG_ERROR_ARGUMENT, "%s: with no xs, 'options' must give the length", __func__)) ||
        (known.length = length_of(xs, x_count, known.length, __func__)) < 0)
        return fail_with_results(carry, carry_count, ys, y_count);
    struct scanning self = {{body, context, carry_count + x_count, carry_count + y_count, __func__, "body"},
                            carry_count,
                            {.length = known.length, .reverse = known.reverse}};
    SCOPED tg_tensor **given =
        tgi_alloc((size_t)self.body.input_count + (size_t)self.body.output_count, 2 * sizeof(void *), __func__);
    if (!given) return fail_with_results(carry, carry_count, ys, y_count);
    tg_tensor **outputs = given + self.body.input_count;
    for (int i = 0; i < self.body.input_count; i++) given[i] = i < carry_count ? carry[i] : xs[i - carry_count];

    GUARDED formula = tgi_begin_formula(__func__);
    bool is_in_parts = known.recompute && known.length > 3 && keeps_derivatives(formula.thread);
    if ((is_in_parts ? scan_in_parts(self, given, outputs, outputs + self.body.output_count)
                     : run_whole(self.body, carry_count, 0, self.loop, given, outputs)) ||
        tgi_end_formula(formula, outputs, self.body.output_count))
        return fail_with_results(carry, carry_count, ys, y_count);
    for (int i = 0; i < self.body.output_count; i++)
        *(i < carry_count ? &carry[i] : &ys[i - carry_count]) = outputs[i];
    return TG_OK;
}

/* ---- tg_while. Its first carry is whether it goes on. ---- */

struct repeating {
    struct step_function body;
    tg_function *goes_on;
};

static tg_tensor *one_truth(tg_tensor *x, const char *who, const char *what)
{
    if (!x) return NULL;
    const struct value *value = value_at(x);
    if (value->dtype == TG_BOOL && value->size == 1) return tg_reshape(x, TG_NO_DIMS);
    return tgi_fail_null(value->dtype == TG_BOOL ? TG_ERROR_SHAPE : TG_ERROR_DTYPE,
                         "%s: %s must be one bool, but is %s%s", who, what, tg_dtype_name(value->dtype),
                         DIMS_TEXT(&value->shape));
}

static tg_tensor *ask(const struct repeating *self, tg_tensor *const *carry)
{
    return one_truth(tgi_call_function(tgi_thread(), self->goes_on, self->body.context, carry, self->body.who),
                     self->body.who, "what 'goes_on' gives");
}

static tg_status repeat(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct repeating *self = context;
    if (tgi_call_step(&self->body, inputs + 1, outputs + 1)) return tg_error();
    for (int i = 1; i <= self->body.input_count; i++) {
        const struct value *given = live_slot(inputs[i]) ? value_at(inputs[i]) : NULL,
                           *made = outputs[i] == TG_NO_TENSOR ? NULL : value_at(outputs[i]);
        if (given && !(given->is_weak && made) && check_carry(given, made, i - 1, self->body.who))
            return tg_error();
    }
    return status_of(*outputs = ask(self, outputs + 1));
}

tg_status tg_while(tg_function *goes_on, tg_step_function *body, void *context, tg_tensor **carry, int count,
                   int64_t limit)
{
    if (!are_operands(carry, count, __func__, "carry") ||
        ((!goes_on || !body) && tgi_fail_missing(__func__, goes_on ? "body" : "goes_on")) ||
        (limit < 0 && tg_fail(TG_ERROR_ARGUMENT, "%s: 'limit' must not be negative, but got %lld", __func__,
                              (long long)limit)))
        return tgi_clear_results(carry, count);
    SCOPED tg_tensor **given = tgi_alloc(1 + (size_t)count, 2 * sizeof(void *), __func__);
    if (!given) return tgi_clear_results(carry, count);
    tg_tensor **outputs = given + 1 + count;
    for (int i = 0; i < count; i++) given[1 + i] = carry[i];

    struct repeating self = {{body, context, count, count, __func__, "body"}, goes_on};
    GUARDED formula = tgi_begin_formula(__func__);
    if (!(*given = ask(&self, carry)) ||
        run_whole((struct step_function){repeat, &self, 1 + count, 1 + count, __func__}, 1 + count, 1,
                  (struct loop){.length = limit, .is_while = true}, given, outputs) ||
        tgi_end_formula(formula, outputs + 1, count))
        return tgi_clear_results(carry, count);
    for (int i = 0; i < count; i++) carry[i] = outputs[1 + i];
    return TG_OK;
}

/* ---- tg_cond: each branch is a call that runs once or not at all ---- */

static tg_status check_branches(const struct trace *a, const struct trace *b, const char *who)
{
    for (int i = 0; i < a->output_count; i++) {
        const struct value *x = value_in(a, a->outputs[i]), *y = value_in(b, b->outputs[i]);
        if (!x != !y)
            return tg_fail(TG_ERROR_ARGUMENT, "%s: only one branch gives a tensor for output %d", who, i);
        bool fits = !x || x->dtype == y->dtype || (x->is_weak && dtype_in(y->dtype, FLOAT_DTYPES)) ||
                    (y->is_weak && dtype_in(x->dtype, FLOAT_DTYPES));
        if (x && (!fits || !same_shape(&x->shape, &y->shape)))
            return tg_fail(fits ? TG_ERROR_SHAPE : TG_ERROR_DTYPE,
                           "%s: the branches must give the same dtypes and shapes, but output %d is %s%s if "
                           "true and %s%s if false",
                           who, i, tg_dtype_name(x->dtype), DIMS_TEXT(&x->shape), tg_dtype_name(y->dtype),
                           DIMS_TEXT(&y->shape));
    }
    return TG_OK;
}

static const struct value **values_of(tg_tensor *const *inputs, int count, const char *who)
{
    const struct value **values = tgi_alloc((size_t)count, sizeof(void *), who);
    for (int i = 0; values && i < count; i++)
        values[i] = inputs[i] == TG_NO_TENSOR ? NULL : value_at(inputs[i]);
    return values;
}

static tg_status choose(tg_tensor *condition, struct step_function branch, tg_step_function *if_false,
                        tg_tensor *const *inputs, tg_tensor **results)
{
    int count = branch.output_count;
    SCOPED const struct value **values = values_of(inputs, branch.input_count, branch.who);
    struct subject subjects[2] = {{branch, values, inputs, READS_NOTHING},
                                  {branch, values, inputs, READS_NOTHING}};
    subjects[1].function.f = if_false, subjects[1].function.name = "if_false";
    struct loop call = {.length = 1, .is_call = true};
    tg_tensor *otherwise = values ? tg_logical_not(condition) : NULL;
    TRACING *when_true = otherwise ? tgi_trace_twice(&subjects[0]) : NULL;
    TRACING *when_false = when_true ? tgi_trace_twice(&subjects[1]) : NULL;
    ASSIGNMENTS later = {0};
    if (!when_false || check_branches(trace_of(when_true), trace_of(when_false), branch.who) ||
        tgi_run_deferring(when_true, call, condition, NULL, results, &later) ||
        tgi_run_deferring(when_false, call, otherwise, NULL, results + count, &later))
        return tg_error();
    for (int i = 0; i < count; i++)
        if (results[i] != TG_NO_TENSOR && !(results[i] = tg_where(condition, results[i], results[count + i])))
            return tg_error();
    return tgi_assign_all(&later, branch.who);
}

tg_status tg_cond(tg_tensor *condition, tg_step_function *if_true, tg_step_function *if_false, void *context,
                  tg_tensor *const *inputs, int input_count, tg_tensor **outputs, int output_count)
{
    struct step_function branch = {if_true, context, input_count, output_count, __func__, "if_true"};
    if (!value_of(condition, __func__, "condition") || tgi_check_step_inputs(&branch, inputs, outputs) ||
        ((!if_true || !if_false) && tgi_fail_missing(__func__, if_true ? "if_false" : "if_true")))
        return tgi_clear_results(outputs, output_count);
    SCOPED tg_tensor **results = tgi_alloc((size_t)output_count, 2 * sizeof(void *), __func__);
    GUARDED formula = tgi_begin_formula(__func__);
    tg_tensor *truth = results ? one_truth(condition, __func__, "'condition'") : NULL;
    if (!truth || choose(truth, branch, if_false, inputs, results) ||
        tgi_end_formula(formula, results, output_count))
        return tgi_clear_results(outputs, output_count);
    for (int i = 0; i < output_count; i++) outputs[i] = results[i];
    return TG_OK;
}

/* ---- tg_recompute: a call that keeps nothing ---- */

tg_tensor *tg_recompute(tg_function *f, void *context, tg_tensor *const *xs, int count)
{
    struct thread *thread = tgi_thread();
    if (!f) tgi_fail_missing(__func__, "f");
    if (!f || !tgi_is_array(xs, count, __func__, "xs")) return NULL;
    for (int i = 0; i < count; i++)
        if (xs[i] != TG_NO_TENSOR && !value_of(xs[i], __func__, "xs")) return NULL;
    if (!thread->tape.is_recording || thread->checks_numerics)
        return tgi_call_function(thread, f, context, xs, __func__);

    SCOPED const struct value **values = values_of(xs, count, __func__);
    struct subject subject = {
        {tgi_call_for_one, &(struct one_output){f, context, __func__}, count, 1, __func__},
        values,
        xs,
        READS_ANYTHING,
        .variant = (uintptr_t)f};
    TRACING *tracing = values ? tgi_trace(tgi_cache_of_loops(), &subject) : NULL;
    if (!tracing) return NULL;
    if (must_call(tracing)) return tgi_call_function(thread, f, context, xs, __func__);
    const struct trace *trace = trace_of(tracing);
    bool is_one_op = tracing->script && !tgi_lasting_change(trace) &&
                     !(trace->calls_user && thread->watcher != (struct watcher *)thread->tracer);
    tg_tensor *y = NULL;
    tg_status status =
        is_one_op ? tgi_run_traced(tracing, (struct loop){.length = 1, .is_call = true, .recomputes = true},
                                   TG_NO_TENSOR, NULL, &y)
                  : tgi_interpret_traced(tracing, &y);
    return status ? NULL : y;
}
