/* A sequence of [batch, time, features] is cut into steps, and joined again, by copying. Most other steps do
 * not care in which order its rows lie. So a group of those keeps its tensors turned, with time first, if that
 * saves more than the transposes at its border cost. A cut is then a view, and a join has its parts side by
 * side. */
#include "ops/matmul/joined.h"
#include "ops/reductions/reduce.h"
#include "ops/registry.h"
#include "ops/shapes/joining.h"
#include "ops/shapes/window.h"
#include "program/passes/passes.h"

enum { LEAST_GAIN = 32 << 10 };

struct node_of_group {
    enum { CARES, IGNORES_ORDER, CUTS, JOINS } kind;
    unsigned ties;     /* the inputs whose rows lie in the group's order */
    bool ties_results; /* likewise */
    int64_t rows;      /* that it takes those for */
    int leader;
    /* Of a cut, a join, or a leader: */
    int64_t batch, time, gain;
    bool is_spoiled;
};

struct turner {
    struct trace *trace;
    struct node_of_group *nodes; /* for each step */
    int *charged_by;             /* for each term: the latest group that pays for its transpose */
};

/* ---- What each step does ---- */

static void note_axis(struct node_of_group *node, const struct value *whole, int axis)
{
    node->batch = product_of(&whole->shape, 0, axis), node->time = whole->shape.at[axis];
    node->rows = node->batch * node->time;
    if (node->batch == 1 || node->time == 1 || node->rows == whole->size) node->kind = CARES;
}

static struct node_of_group note_cut(const struct step *step, const struct value *whole,
                                     const struct value *part)
{
    struct node_of_group node = {CUTS, 1, .gain = (int64_t)bytes_of(part)};
    int axis = 0;
    while (axis < whole->shape.count && whole->shape.at[axis] == part->shape.at[axis]) axis++;
    if (axis == whole->shape.count || part->size * whole->shape.at[axis] != whole->size ||
        part->shape.at[axis] != 1 || ((const struct slice_window *)step->attrs)->strides.count)
        return (struct node_of_group){CARES};
    note_axis(&node, whole, axis);
    return node;
}

static struct node_of_group note_join(const struct trace *trace, const struct step *step,
                                      const struct value *whole)
{
    struct node_of_group node = {JOINS, 0, true, .gain = (int64_t)bytes_of(whole)};
    note_axis(&node, whole, axis_in(step));
    for (int i = 0; i < step->count; i++)
        if (value_in(trace, step->in[i])->size * node.time != whole->size) node.kind = CARES;
    return node;
}

static struct node_of_group note_pointwise(const struct trace *trace, const struct step *step,
                                           const struct value *out)
{
    struct node_of_group node = {IGNORES_ORDER, 0, true, out->size / last_length(&out->shape)};
    for (int i = 0; i < step->count; i++) {
        const struct value *in = value_in(trace, step->in[i]);
        if (!in || !dtype_in(in->dtype, REAL_DTYPES | WHOLE_DTYPES)) return (struct node_of_group){CARES};
        if (in->size == out->size)
            node.ties |= 1U << i;
        else if (in->size > 1 && in->size != last_length(&in->shape))
            node.kind = CARES;
    }
    return node;
}

static struct node_of_group note_product(const struct product *p)
{
    if (!p->accumulates && p->a.column_stride == 1 && p->a.row_stride == p->k)
        return (struct node_of_group){IGNORES_ORDER, 1, true, p->m};
    bool sums_rows = p->a.row_stride == 1 && p->b.column_stride == 1 && !p->b_is_packed;
    return (struct node_of_group){sums_rows ? IGNORES_ORDER : CARES, 3U << p->accumulates, false, p->k};
}

static struct node_of_group note_step(const struct trace *trace, const struct step *step)
{
    const struct value *out =
        is_fixed_kernel(step) && step->result_count && !has_effects(step) ? value_in(trace, *step->out) : NULL;
    struct product product;
    if (!out || out->size == 0 || !dtype_in(out->dtype, REAL_DTYPES | BOOL_DTYPE))
        return (struct node_of_group){CARES};
    if (is_join(step->op)) return note_join(trace, step, out);
    if (tgi_product_in(trace, step, &product)) return note_product(&product);
    const struct value *first = value_in(trace, *step->in);
    if (step->op->attrs == tgi_reduction_attrs && step->count + step->result_count == 2) {
        axis_set reduced = ((const struct reduction *)step->attrs)->reduced;
        return (struct node_of_group){reduced & (reduced + 1) ? CARES : IGNORES_ORDER, 1, false,
                                      first->size / out->size};
    }
    if (out->size == 1) return (struct node_of_group){CARES};
    if (is_pointwise(step->op)) return note_pointwise(trace, step, out);
    return step->op == tgi_builtin_op("slice") ? note_cut(step, first, out) : (struct node_of_group){CARES};
}

/* ---- Groups ---- */

static struct node_of_group *group_of(const struct turner *self, int step)
{
    struct node_of_group *nodes = self->nodes;
    while (nodes[step].leader != step) step = nodes[step].leader = nodes[nodes[step].leader].leader;
    return &nodes[step];
}

static inline bool is_tied(const struct node_of_group *node, int input)
{
    return node->kind != CARES && input < MOST_INPUTS && (node->ties >> input & 1);
}

/* The group in whose order a term's rows lie; or NULL. */
static struct node_of_group *owner_of(const struct turner *self, int term)
{
    int maker = term == NO_TERM ? NO_STEP : root_of(self->trace, term)->step;
    return maker != NO_STEP && self->nodes[maker].kind != CARES && self->nodes[maker].ties_results
               ? group_of(self, maker)
               : NULL;
}

static void find_groups(const struct turner *self)
{
    const struct trace *trace = self->trace;
    for (int index = 0; index < trace->step_count; index++) {
        const struct step *step = &trace->steps[index];
        self->nodes[index] = note_step(trace, step), self->nodes[index].leader = index;
        for (int i = 0; i < step->count; i++) {
            struct node_of_group *owner = owner_of(self, step->in[i]);
            if (owner && is_tied(&self->nodes[index], i)) owner->leader = index;
        }
    }
}

static void charge(const struct turner *self, struct node_of_group *group, int term)
{
    const struct term *root = root_of(self->trace, term);
    if (self->charged_by[root->root] != group->leader)
        group->gain -= (int64_t)bytes_of(value_in(self->trace, term));
    self->charged_by[root->root] = group->leader;
}

static void weigh_groups(const struct turner *self)
{
    const struct trace *trace = self->trace;
    for (int index = 0; index < trace->step_count; index++) {
        struct node_of_group *node = &self->nodes[index], *group = group_of(self, index);
        if (node->kind < CUTS || node == group) continue;
        group->is_spoiled |= group->time && (group->batch != node->batch || group->time != node->time);
        group->batch = node->batch, group->time = node->time, group->gain += node->gain;
    }
    for (int index = 0; index < trace->step_count; index++) {
        const struct step *step = &trace->steps[index];
        struct node_of_group *node = &self->nodes[index], *group = group_of(self, index);
        group->is_spoiled |=
            node->kind == CARES || !group->time || node->rows % (group->batch * group->time) != 0;
        for (int i = 0; step->op && i < step->count; i++) {
            struct node_of_group *owner = owner_of(self, step->in[i]);
            if (owner && is_view(step))
                owner->is_spoiled |= value_in(trace, *step->out)->size != value_in(trace, *step->in)->size;
            else if (!owner == is_tied(node, i))
                charge(self, owner ? owner : group, step->in[i]);
        }
    }
    for (int i = 0; i < trace->output_count; i++)
        if (owner_of(self, trace->outputs[i])) owner_of(self, trace->outputs[i])->is_spoiled = true;
}

/* ---- Turning them ---- */

static inline bool turns(const struct node_of_group *group)
{
    return group && !group->is_spoiled && group->gain >= LEAST_GAIN;
}

/* The term with its two first axes, of those lengths, exchanged; but described as it was. */
static int transposed(struct trace *trace, int index, int term, int64_t first, int64_t second)
{
    struct value like = *value_in(trace, term);
    int64_t rest = like.size / (first * second);
    if (root_of(trace, term)->value.size == like.size)
        term = trace->terms[term].root; /* so that repeats are found */
    term = tgi_insert_view(trace, index, term, TG_DIMS(first, second, rest));
    term = tgi_insert_step(trace, index,
                           (struct step){tgi_builtin_op("transpose"), .attrs = &TG_DIMS(1, 0, 2), &term,
                                         .count = 1, .view_start = NOT_A_VIEW},
                           TG_DIMS(second, first, rest));
    return tgi_insert_view(trace, index, term, like.shape);
}

static tg_status turn_step(const struct turner *self, int index)
{
    struct trace *trace = self->trace;
    const struct node_of_group *node = &self->nodes[index], *group = group_of(self, index);
    struct step step = trace->steps[index];
    for (int i = 0; step.op && !is_view(&step) && i < step.count; i++) {
        const struct node_of_group *owner = owner_of(self, step.in[i]);
        if (!owner != is_tied(node, i) || !turns(owner ? owner : group)) continue;
        step.in[i] = owner ? transposed(trace, index, step.in[i], owner->time, owner->batch)
                           : transposed(trace, index, step.in[i], group->batch, group->time);
        if (step.in[i] == NO_TERM) return TG_ERROR_MEMORY;
    }
    if (node->kind < CUTS || !turns(group)) return TG_OK;
    if (node->kind == JOINS) {
        if ((*step.in = tgi_insert_join(trace, index, step.in, step.count)) == NO_TERM) return TG_ERROR_MEMORY;
        step.view_start = 0;
    } else {
        struct strided window;
        view_window(&window, value_in(trace, *step.in), step.attrs, &value_in(trace, *step.out)->shape);
        step.view_start = window.start * group->batch;
    }
    step.count = 1;
    trace->steps[index] = step;
    return TG_OK;
}

tg_status tgi_turn_sequences(struct trace *trace, const char *who)
{
    int count = trace->step_count;
    bool has_sequence = false;
    for (int i = 0; i < trace->term_count; i++)
        has_sequence |= value_in(trace, i)->shape.count > 2 && bytes_of(value_in(trace, i)) >= LEAST_GAIN / 2;
    if (!has_sequence) return TG_OK;
    SCOPED struct node_of_group *nodes =
        tgi_alloc(1, (size_t)count * sizeof *nodes + (size_t)trace->term_count * sizeof(int), who);
    if (!nodes) return TG_ERROR_MEMORY;
    struct turner self = {trace, nodes,
                          memset(nodes + count, NO_STEP, (size_t)trace->term_count * sizeof(int))};
    find_groups(&self);
    weigh_groups(&self);
    for (int index = 0; index < count; index++)
        if (turn_step(&self, index)) return TG_ERROR_MEMORY;
    return tgi_order_steps(trace, count, who);
}
