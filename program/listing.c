/* A plan as calls that users could make themselves. Where a kernel is the inside of a layer, it is shown as the
 * layer; any other that has a formula is shown as that. */
#include "ops/images/convolve.h"
#include "ops/images/pooling.h"
#include "ops/indexing/indexing.h"
#include "ops/linear_algebra/triangles.h"
#include "ops/normalization/norm.h"
#include "ops/registry.h"
#include "program/control/loop.h"
#include "program/lowering.h"

static const char who[] = "tg_program_visit";

struct listing {
    const struct trace *trace;
    tg_program_visitor *visit;
    void *context;
    int *numbers; /* of each term's entry; -1 until it has one */
    int *count;   /* of the entries so far, those of bodies too */

    /* Of the op at hand: */
    const char *op;
    int *inputs;
    int input_count, attr_count;
    tg_attr attrs[MOST_ATTRS];
};

static tg_status show(struct listing *listing, tg_program_entry entry, int term)
{
    const struct value *value = value_in(listing->trace, term);
    if (value) entry.dtype = value->dtype, entry.shape = value->shape;
    if (value && entry.kind != TG_ENTRY_OUTPUT) listing->numbers[term] = *listing->count;
    ++*listing->count;
    return listing->visit(&entry, listing->context);
}

static tg_status show_if_constant(struct listing *listing, int term, const char *user)
{
    if (term == NO_TERM || listing->numbers[term] >= 0) return TG_OK;
    const struct value *value = value_in(listing->trace, term);
    if (listing->trace->terms[term].origin != CONSTANT)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: a tensor for '%s' cannot be said in built-in ops", who, user);
    if (!dtype_in(value->dtype, NUMERIC_DTYPES))
        return tg_fail(TG_ERROR_DTYPE, "%s: a constant of %s cannot be shown", who,
                       tg_dtype_name(value->dtype));
    return show(listing, (tg_program_entry){.kind = TG_ENTRY_CONSTANT, .elements = value->data}, term);
}

static tg_status show_call(struct listing *listing, tg_entry_kind kind, int term)
{
    return show(listing,
                (tg_program_entry){.kind = kind,
                                   .op = listing->op,
                                   .inputs = listing->inputs,
                                   .input_count = listing->input_count,
                                   .attrs = listing->attrs,
                                   .attr_count = listing->attr_count},
                term);
}

static void add_attr(struct listing *listing, tg_attr attr) { listing->attrs[listing->attr_count++] = attr; }

/* ---- Each says which op a step is, and returns whether it can be said. ---- */

static void add_parameters(struct listing *listing, const struct activation_use *use)
{
    for (int i = 0; i < parameter_count(use->activation); i++)
        add_attr(listing, tgi_read_attr(&use->activation->attrs[i], use));
}

static bool as_activation(struct listing *listing, const struct activation_use *use)
{
    listing->op = use->activation->op.name;
    add_parameters(listing, use);
    return use->activation->index >= 0;
}

static bool as_itself(struct listing *listing, const struct step *step)
{
    if (activation_of(step->op)) return as_activation(listing, step->attrs);
    for (int i = 0; i < step->op->attr_count; i++) {
        if (step->op->attrs[i].is_inner) continue;
        add_attr(listing, tgi_read_attr(&step->op->attrs[i], step->attrs));
        if (!listing->attrs[listing->attr_count - 1].name || step->op->attrs[i].parse) return false;
    }
    return !is_internal(step->op);
}

static bool as_slope(struct listing *listing, const struct step *step)
{
    const struct activation_use *use = step->attrs;
    listing->op = "activation_gradient";
    int *inputs = listing->inputs, x = inputs[step->count - 1];
    inputs[step->count - 1] = inputs[0], inputs[0] = x; /* the kernel has dy first */
    add_attr(listing, tg_text_attr("activation", use->activation->op.name));
    add_parameters(listing, use);
    return use->activation->index >= 0;
}

static bool as_dense(struct listing *listing, UNUSED const struct step *step)
{
    listing->op = "dense";
    return true;
}

/* Also gives what is left of the images after the last window. */
static tg_dims add_window(struct listing *listing, const struct window *window, bool is_pool)
{
    tg_dims taps = {window->rank}, strides = taps, dilations = taps, rest = taps, padding = {0};
    for (int i = 0; i < window->rank; i++) {
        const struct window_axis *axis = &window->axes[WINDOW_AXES - window->rank + i];
        int64_t after = (axis->output - 1) * axis->stride + span_of(axis) - axis->padding - axis->input;
        taps.at[i] = axis->taps, strides.at[i] = axis->stride, dilations.at[i] = axis->dilation,
        rest.at[i] = max64(-after, 0);
        padding.at[padding.count++] = axis->padding;
        padding.at[padding.count++] = max64(after, 0);
    }
    add_attr(listing, is_pool ? tg_dims_attr("window", taps) : tg_dims_attr("dilations", dilations));
    add_attr(listing, tg_dims_attr("strides", strides));
    add_attr(listing, tg_dims_attr("padding", padding));
    return rest;
}

static bool as_convolution(struct listing *listing, const struct step *step)
{
    const struct convolution *convolution = step->attrs;
    listing->op = step->op == &tgi_convolve_op ? "conv" : "conv_transpose";
    tg_dims rest = add_window(listing, &convolution->window, false);
    if (step->op != &tgi_convolve_op) add_attr(listing, tg_dims_attr("output_padding", rest));
    add_attr(listing, tg_number_attr("groups", (double)convolution->groups));
    return true;
}

static bool as_pool(struct listing *listing, const struct step *step)
{
    add_window(listing, &((const struct pool *)step->attrs)->made, true);
    return true;
}

static bool as_row_norm(struct listing *listing, const struct step *step)
{
    const struct row_norm *attrs = step->attrs;
    listing->op = attrs->centers ? "layer_norm" : "rms_norm";
    listing->input_count = attrs->centers ? 3 : 2;
    add_attr(listing, tg_number_attr("epsilon", attrs->epsilon));
    return true;
}

/* It can do more for a gradient than its attributes say. */
static bool as_triangular_solve(struct listing *listing, const struct step *step)
{
    return !((const struct triangular *)step->attrs)->is_transposed && as_itself(listing, step);
}

static bool as_cast(struct listing *listing, UNUSED const struct step *step)
{
    listing->op = "cast";
    add_attr(listing, tg_text_attr("dtype", "float32"));
    return true;
}

static bool as_addition(struct listing *listing, const struct step *step)
{
    as_itself(listing, step);
    return true;
}

typedef bool describer(struct listing *listing, const struct step *step);

static describer *describer_of(const struct op *op)
{
    static const struct {
        const char *name;
        describer *describe;
    } special[] = {{"activation_slope", as_slope},
                   {"times_activation_slope", as_slope},
                   {"affine", as_dense},
                   {"weaken", as_cast},
                   {"convolve", as_convolution},
                   {"convolve_back", as_convolution},
                   {"max_pool", as_pool},
                   {"avg_pool", as_pool},
                   {"normalize_rows", as_row_norm},
                   {"lstm", as_itself},
                   {"gru", as_itself},
                   {"slice_update_at", as_itself},
                   {"add_to_slice", as_addition},

                   {"triangular_solve", as_triangular_solve}};
    for (int i = 0; i < COUNT(special) && !activation_of(op); i++)
        if (same_text(special[i].name, op->name))
            return special[i].describe; /* no other op of a user has a kernel */
    return NULL;
}

static bool stays_whole(UNUSED const struct trace *trace, const struct step *step)
{
    if (step->op == &tgi_segment_sum_op) return ((const struct segment_sum *)step->attrs)->axis == 0;
    if (!is_loop(step->op)) return describer_of(step->op);
    return !((const struct loop *)step->attrs)->is_call || *step->in != NO_TERM;
}

/* ---- The walk ---- */

static bool describe(struct listing *listing, const struct step *step)
{
    const struct value *out = value_in(listing->trace, *step->out);
    if (step->result_count != 1) return false;
    if (is_view(step) && out->size == value_in(listing->trace, *step->in)->size) {
        listing->op = "reshape";
        add_attr(listing, tg_dims_attr("shape", out->shape));
        return true;
    }
    return (describer_of(step->op) ? describer_of(step->op) : as_itself)(listing, step);
}

static tg_status fail_to_show(const struct step *step, const char *op)
{
    if (same_text(step->who, op))
        return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' cannot be said in built-in ops", who, op);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' runs '%s', which cannot be said in built-in ops", who,
                   step->who, op);
}

static tg_status show_loop(struct listing *listing, const struct step *step);

static tg_status show_step(struct listing *listing, const struct step *step)
{
    for (int i = 0; i < step->count; i++) {
        if (show_if_constant(listing, step->in[i], step->who)) return tg_error();
        listing->inputs[i] = step->in[i] == NO_TERM ? -1 : listing->numbers[step->in[i]];
    }
    listing->op = step->op->name, listing->input_count = step->count, listing->attr_count = 0;
    if (is_loop(step->op)) return show_loop(listing, step);
    if (!describe(listing, step)) return fail_to_show(step, listing->op);
    if (show_call(listing, TG_ENTRY_OP, *step->out)) return tg_error();
    if (!(step->op->traits & TAKES_ACTIVATION) || !tgi_activation_in(step->op, step->attrs)) return TG_OK;

    listing->inputs[0] = listing->numbers[*step->out], listing->input_count = 1, listing->attr_count = 0;
    return as_activation(listing, step->attrs) ? show_call(listing, TG_ENTRY_OP, *step->out)
                                               : fail_to_show(step, listing->op);
}

static tg_status show_steps(struct listing *listing)
{
    const struct trace *trace = listing->trace;
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++)
        if (show_step(listing, step)) return tg_error();
    return TG_OK;
}

/* Returns the lists, for tgi_free. */
static int *begin_listing(struct listing *listing)
{
    const struct trace *trace = listing->trace;
    size_t terms = (size_t)trace->term_count;
    if (!(listing->numbers =
              tgi_alloc(terms + (size_t)max64(tgi_widest_step(trace), trace->output_count), sizeof(int), who)))
        return NULL;
    listing->inputs = listing->numbers + terms;
    return memset(listing->numbers, -1, terms * sizeof(int));
}

static tg_status show_body(const struct listing *outer, const struct loop *loop)
{
    ON_EXIT(tgi_free_lowered) struct lowered lowered = {0};
    const struct trace *body = &lowered.trace;
    struct listing listing = {body, outer->visit, outer->context, .count = outer->count};
    SCOPED int *lists = tgi_lower_body(loop->body, stays_whole, SIMPLIFYING_PASSES, &lowered, who)
                            ? NULL
                            : begin_listing(&listing);
    if (!lists) return tg_error();
    for (int i = 0; i < body->input_count; i++) {
        const int *operand = &outer->inputs[1 + i];
        listing.numbers[body->inputs[i]] = *operand;
        if (!loop->is_call && i < body->carry_count + body->row_count &&
            show(&listing,
                 (tg_program_entry){.kind = TG_ENTRY_INPUT, .inputs = operand, .input_count = 1, .position = i},
                 body->inputs[i]))
            return tg_error();
    }
    if (show_steps(&listing)) return tg_error();
    for (int i = 0; i < body->output_count; i++) {
        if (show_if_constant(&listing, body->outputs[i], outer->op)) return tg_error();
        listing.inputs[i] = listing.numbers[body->outputs[i]];
    }
    return show(
        &listing,
        (tg_program_entry){.kind = TG_ENTRY_END, .inputs = listing.inputs, .input_count = body->output_count},
        NO_TERM);
}

static tg_status show_loop(struct listing *listing, const struct step *step)
{
    const struct loop *loop = step->attrs;
    if (loop->is_call) listing->op = "if";
    add_attr(listing, tg_number_attr("carries", loop->body->trace.carry_count));
    add_attr(listing, tg_number_attr("length", (double)loop->length));
    add_attr(listing, tg_number_attr("reverse", loop->reverse));
    if (show_call(listing, TG_ENTRY_LOOP, NO_TERM) || show_body(listing, loop)) return tg_error();
    for (int i = 0; i < step->result_count; i++)
        if (step->out[i] != NO_TERM &&
            show(listing, (tg_program_entry){.kind = TG_ENTRY_RESULT, .position = i}, step->out[i]))
            return tg_error();
    return TG_OK;
}

static tg_status show_program(const struct lowered *lowered, struct listing *listing)
{
    const struct trace *trace = listing->trace;
    const int *arguments = lowered->arguments;
    SCOPED int *lists = begin_listing(listing);
    if (!lists) return TG_ERROR_MEMORY;
    for (int i = 0; i < lowered->argument_count; i++)
        if (arguments[i] != NO_TERM &&
            show(listing, (tg_program_entry){.kind = TG_ENTRY_INPUT, .position = i}, arguments[i]))
            return tg_error();
    if (show_steps(listing)) return tg_error();
    for (int i = 0; i < trace->output_count; i++) {
        int term = trace->outputs[i];
        if (term != NO_TERM && (show_if_constant(listing, term, "outputs") ||
                                show(listing,
                                     (tg_program_entry){.kind = TG_ENTRY_OUTPUT,
                                                        .position = i,
                                                        .inputs = &listing->numbers[term],
                                                        .input_count = 1},
                                     term)))
            return tg_error();
    }
    return TG_OK;
}

static tg_status check_pure(const struct trace *trace)
{
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++)
        if (changes_state(step->op))
            return tg_fail(TG_ERROR_ARGUMENT, "%s: the step must change no state, but runs '%s'", who,
                           step->who);
    return TG_OK;
}

tg_status tg_program_visit(tg_program *program, tg_program_visitor *visit, void *context)
{
    LATEST latest = tgi_latest_of(program, who);
    if (!latest.script) return tg_error();
    if (!visit) return tgi_fail_missing(who, "visit");
    ON_EXIT(tgi_free_lowered) struct lowered lowered = {0};
    if ((latest.script->routine && check_pure(&latest.script->routine->trace)) ||
        tgi_lower(latest.script, stays_whole, SIMPLIFYING_PASSES, &lowered, who))
        return tg_error();
    return show_program(&lowered, &(struct listing){&lowered.trace, visit, context, .count = &(int){0}});
}
