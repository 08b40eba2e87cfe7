/* If, Loop and Scan, as tg_cond, tg_scan and tg_while. ONNX also lets shapes differ between branches and
 * rounds, so a condition that can be read is followed on the host. */
#include <stdlib.h>

#include "extras/onnx/graph/run.h"
#include "extras/onnx/graph/support.h"

/* Work is counted in nodes, of which one that is planned costs far less than one that is interpreted. */
enum { MOST_WORK = 1 << 19, PLANNED_PER_INTERPRETED = 256 };

/* A Loop's inputs, and its body's. Its body's results start at the condition. */
enum { ROUND, CONDITION, CARRIED };

struct control {
    struct run *run;
    const struct node *node;
    struct operand *state, *results; /* the inputs and the results of a block */
    tg_tensor **carry, **ys;
    tg_tensor *limit; /* of a Loop; or TG_NO_TENSOR */
};

static bool can_read(const struct control *self, struct operand x)
{
    return x.is_known || !self->run->is_traced;
}

static tg_status check_work(const struct run *run, double more)
{
    if (run->work + more <= MOST_WORK) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "the loops of one run may go over %d nodes in all", MOST_WORK);
}

/* ---- Blocks ---- */

static int result_count(const struct control *self)
{
    return self->run->graph->nodes[self->node->blocks->end]->count;
}

/* From the state to the results, which are handles of their own. */
static tg_status run_block(const struct control *self, const struct block *block)
{
    struct run *run = self->run;
    const struct node *end = run->graph->nodes[block->end];
    run->work += 1 + block->end - block->first;
    tg_scope_begin();
    bool has_failed = check_work(run, 0);
    for (int i = 0; !has_failed && i < (int)block->proto->n_input; i++) {
        struct operand x = self->state[i];
        x.is_ours = false;
        has_failed = tgi_onnx_set_operand(run, block->first_input + i, x);
    }
    has_failed = has_failed || tgi_onnx_run_nodes(run, block->first, block->end);
    int count = 0;
    for (int i = 0; !has_failed && i < end->count; i++) {
        struct operand *y = &self->results[i];
        *y = tgi_onnx_operand_at(run, end->in[i]);
        y->is_ours = true;
        run->out[count++] = y->tensor = tg_clone(y->tensor);
        if (y->table) run->out[count++] = y->table = tg_clone(y->table);
    }
    return tg_scope_return_all(run->out, count) || has_failed ? tg_error() : TG_OK;
}

/* The same between plain tensors, for a block that is traced. */
static tg_status trace_block(const struct control *self, const struct block *block, tg_tensor *const *inputs,
                             tg_tensor **outputs)
{
    for (size_t i = 0; i < block->proto->n_input; i++) self->state[i] = (struct operand){inputs[i]};
    if (run_block(self, block)) return tg_error();
    for (int i = 0; i < result_count(self); i++)
        if (!(outputs[i] = tgi_onnx_tensor_of(self->results[i]))) return tg_error();
    return TG_OK;
}

static tg_status set_outputs(const struct control *self, int first, tg_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++) {
        if (!tensors[i]) return tg_error();
        self->run->operands[self->node->out[first + i]] = (struct operand){tensors[i]};
    }
    return TG_OK;
}

static tg_status pass_on(const struct control *self, const struct operand *operands, int count)
{
    for (int i = 0; i < count; i++)
        if (tgi_onnx_set_operand(self->run, self->node->out[i], operands[i])) return tg_error();
    return TG_OK;
}

static tg_status scan(struct control *self, tg_step_function *body, int carries, tg_tensor *const *xs,
                      int x_count, int y_count, int64_t length)
{
    struct run *run = self->run;
    const struct block *block = self->node->blocks;
    double outer = run->steps, steps = outer * (double)length;
    double work = steps * (1 + block->end - block->first) / PLANNED_PER_INTERPRETED;
    if (check_work(run, work)) return tg_error();
    bool was_traced = run->is_traced;
    run->steps = steps, run->is_traced = true;
    tg_status status =
        tg_scan(body, self, self->carry, carries, xs, x_count, self->ys, y_count, &(tg_scan_options){length});
    run->steps = outer, run->is_traced = was_traced;
    if (status == TG_OK) run->work += work;
    return status;
}

/* ---- If ---- */

static tg_status trace_first(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct control *self = context;
    return trace_block(self, &self->node->blocks[0], inputs, outputs);
}

static tg_status trace_second(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct control *self = context;
    return trace_block(self, &self->node->blocks[1], inputs, outputs);
}

static tg_status run_if(struct control *self)
{
    struct operand test = tgi_onnx_operand_at(self->run, *self->node->in);
    int count = self->node->out_count;
    bool is_true = false;
    if (!can_read(self, test))
        return tg_cond(tgi_onnx_tensor_of(test), trace_first, trace_second, self, NULL, 0, self->ys, count)
                   ? tg_fail(tg_error(),
                             "%s; both branches are traced, unless the input that decides is pinned",
                             tg_error_message())
                   : set_outputs(self, 0, self->ys, count);
    if (tg_read(tgi_onnx_tensor_of(test), TG_BOOL, &is_true, 1) ||
        run_block(self, &self->node->blocks[!is_true]))
        return tg_error();
    return pass_on(self, self->results, count);
}

/* ---- Scan ---- */

static int64_t listed(const struct node *node, const char *name, int index)
{
    const Onnx__AttributeProto *list = find_attribute(node->attributes, node->attribute_count, name);
    return list && (size_t)index < list->n_ints ? list->ints[index] : 0;
}

/* Takes an x's axis to the front, or a y's first axis to its place. */
static tg_tensor *turned(const struct node *node, tg_tensor *x, int index, bool is_input)
{
    int64_t axis = listed(node, is_input ? "scan_input_axes" : "scan_output_axes", index), rank = rank_of(x);
    if (!x) return NULL;
    if (axis < -rank || axis >= rank) {
        tg_fail(TG_ERROR_SHAPE, "axis %lld is out of range for a rank of %d", (long long)axis, (int)rank);
        return NULL;
    }
    int place = (int)(axis < 0 ? axis + rank : axis);
    if (listed(node, is_input ? "scan_input_directions" : "scan_output_directions", index))
        x = tg_reverse(x, TG_DIMS(is_input ? place : 0));
    return is_input ? tgi_onnx_move_axis(x, place, 0) : tgi_onnx_move_axis(x, 0, place);
}

static tg_status run_scan(struct control *self)
{
    const struct node *node = self->node;
    int x_count = (int)find_attribute(node->attributes, node->attribute_count, "num_scan_inputs")->i;
    int carries = node->count - x_count, y_count = node->out_count - carries;
    for (int i = 0; i < node->count; i++) {
        tg_tensor *x = tgi_onnx_tensor_of(tgi_onnx_operand_at(self->run, node->in[i]));
        if (!(self->carry[i] = i < carries ? x : turned(node, x, i - carries, true))) return tg_error();
    }
    tg_tensor **xs = self->carry + carries;
    if (scan(self, trace_first, carries, xs, x_count, y_count, tg_dim(*xs, 0))) return tg_error();
    for (int i = 0; i < y_count; i++) self->ys[i] = turned(node, self->ys[i], i, false);
    return set_outputs(self, 0, self->carry, carries) ? tg_error()
                                                      : set_outputs(self, carries, self->ys, y_count);
}

/* ---- Loop, while it keeps its shapes. The carry is the body's inputs. ---- */

static bool has_condition(const struct node *node) { return node->in[CONDITION] != NO_SLOT; }
static int y_count_of(const struct node *node) { return CARRIED + node->out_count - node->count; }

static tg_status carry_state(const struct control *self)
{
    for (int i = 0; i < self->node->count; i++)
        if (!(self->carry[i] = tgi_onnx_tensor_of(self->state[i]))) return tg_error();
    self->carry[CONDITION] = tg_reshape(self->carry[CONDITION], TG_NO_DIMS);
    return TG_OK;
}

/* A round runs only if its condition is true, so the body may know that. */
static tg_status trace_round(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct control *self = context;
    for (int i = 0; i < self->node->count; i++) self->state[i] = (struct operand){inputs[i]};
    self->state[CONDITION] = (struct operand){tg_ones(TG_BOOL, TG_NO_DIMS), .is_known = true};
    if (run_block(self, self->node->blocks)) return tg_error();
    outputs[ROUND] = tg_add(inputs[ROUND], whole(1));
    for (int i = 0; i < result_count(self); i++)
        if (!(outputs[CONDITION + i] = tgi_onnx_tensor_of(self->results[i]))) return tg_error();
    outputs[CONDITION] =
        has_condition(self->node) ? tg_reshape(outputs[CONDITION], TG_NO_DIMS) : inputs[CONDITION];
    return TG_OK;
}

static tg_status trace_counted_round(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct control *self = context;
    if (trace_round(inputs, outputs, context)) return tg_error();
    if (!has_condition(self->node) || (self->results->is_known && tg_item(self->results->tensor) == 1))
        return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "it may end early");
}

static tg_tensor *goes_on(tg_tensor *const *carry, void *context)
{
    const struct control *self = context;
    if (!is_present(self->limit)) return carry[CONDITION];
    return tg_logical_and(carry[CONDITION], tg_less(carry[ROUND], self->limit));
}

static tg_status set_planned_outputs(const struct control *self)
{
    int carries = self->node->count - CARRIED;
    return set_outputs(self, 0, self->carry + CARRIED, carries)
               ? tg_error()
               : set_outputs(self, carries, self->ys, y_count_of(self->node));
}

static tg_status run_while(struct control *self, int64_t rounds)
{
    if (y_count_of(self->node) > 0)
        return tg_fail(TG_ERROR_ARGUMENT,
                       "it cannot be traced, since the length of its scan outputs depends on "
                       "elements that may change from run to run");
    return carry_state(self) || tg_while(goes_on, trace_round, self, self->carry, self->node->count,
                                         min64(rounds, MOST_WORK))
               ? tg_error()
               : set_planned_outputs(self);
}

/* Whether one scan has done it, or memory has run out. Any other failure is for the host's rounds to find. */
static bool try_scan(struct control *self, int64_t rounds, tg_status *status)
{
    const struct node *node = self->node;
    for (int i = 0; i < node->out_count; i++)
        if (self->run->graph->slots[node->out[i]].is_read) return false;
    char message[1024];
    tg_status pending = tg_error();
    tgi_format(message, sizeof message, "%s", tg_error_message());
    *status = carry_state(self)
                  ? tg_error()
                  : scan(self, trace_counted_round, node->count, NULL, 0, y_count_of(node), rounds);
    if (*status == TG_OK) *status = set_planned_outputs(self);
    if (*status == TG_OK || *status == TG_ERROR_MEMORY) return true;
    pending ? (void)tg_fail(pending, "%s", message) : tg_error_clear();
    return false;
}

/* ---- Loop, round by round ---- */

static void start_state(const struct control *self)
{
    for (int i = CONDITION; i < self->node->count; i++) {
        self->state[i] = tgi_onnx_operand_at(self->run, self->node->in[i]);
        self->state[i].is_ours = false;
    }
    self->state[ROUND] = (struct operand){whole(0), .is_known = true};
    if (!has_condition(self->node)) self->state[CONDITION].tensor = tg_ones(TG_BOOL, TG_NO_DIMS);
}

/* Each scan output has a list of its rows. */
static tg_status run_round(const struct control *self, int round, tg_tensor ***rows)
{
    const struct node *node = self->node;
    if (run_block(self, node->blocks)) return tg_error();
    for (int i = 0; i < node->count; i++) {
        if (i == CONDITION && !has_condition(node)) continue;
        let_go(&self->state[i]);
        self->state[i] = i == ROUND ? (struct operand){whole(round + 1), .is_known = true, .is_ours = true}
                                    : self->results[i - CONDITION];
    }
    for (int i = 0; i < y_count_of(node); i++)
        if (tgi_onnx_grow(&rows[i], round, sizeof(void *)) ||
            !(rows[i][round] = tgi_onnx_tensor_of(self->results[node->count - CONDITION + i])))
            return tg_error();
    return TG_OK;
}

/* After no round, only the body's declaration says what a scan output is like. */
static tg_tensor *no_rows(const Onnx__ValueInfoProto *info)
{
    struct port declared = tgi_onnx_check_port(&(struct gaps){0}, OUTPUTS, info);
    tg_dims shape = {1};
    for (; shape.count <= declared.shape.count && shape.count < TG_MAX_RANK; shape.count++)
        shape.at[shape.count] = max64(declared.shape.at[shape.count - 1], 0);
    if (declared.dtype) return tg_zeros(declared.dtype, shape);
    tg_fail(TG_ERROR_DTYPE, "it ran no round, and its body does not declare a scan output's type");
    return NULL;
}

static tg_status run_rounds(struct control *self, int64_t rounds, tg_tensor ***rows)
{
    const struct node *node = self->node;
    int round = 0, carries = node->count - CARRIED;
    for (bool is_on = true; round < rounds; round++) {
        if (!can_read(self, self->state[CONDITION])) return run_while(self, rounds);
        if (tg_read(tgi_onnx_tensor_of(self->state[CONDITION]), TG_BOOL, &is_on, 1)) return tg_error();
        if (!is_on) break;
        tg_status status = TG_OK;
        if (round == 0 && is_present(self->limit)) {
            if (try_scan(self, rounds, &status)) return status;
            start_state(self);
        }
        if (run_round(self, round, rows)) return tg_error();
    }
    for (int i = 0; i < y_count_of(node); i++)
        self->ys[i] =
            round > 0 ? tg_stack(rows[i], round, 0) : no_rows(node->blocks->proto->output[1 + carries + i]);
    return pass_on(self, self->state + CARRIED, carries)
               ? tg_error()
               : set_outputs(self, carries, self->ys, y_count_of(node));
}

static tg_status run_loop(struct control *self)
{
    struct operand limit = tgi_onnx_operand_at(self->run, self->node->in[ROUND]);
    int64_t rounds = INT64_MAX;
    if (!(self->limit = tgi_onnx_tensor_of(limit))) return tg_error();
    start_state(self);
    if (!can_read(self, limit)) return run_while(self, rounds);
    if (is_present(self->limit) && tg_read(self->limit, TG_INT64, &rounds, 1)) return tg_error();
    tg_tensor ***rows = tgi_onnx_alloc((size_t)y_count_of(self->node), sizeof(void *));
    tg_status status = rows ? run_rounds(self, rounds, rows) : TG_ERROR_MEMORY;
    for (int i = 0; rows && i < y_count_of(self->node); i++) free((void *)rows[i]);
    free((void *)rows);
    return status;
}

tg_status tgi_onnx_run_control(struct run *run, const struct node *node)
{
    size_t room = (size_t)max64(node->count, node->out_count + 1);
    struct control self = {run, node, tgi_onnx_alloc(2 * room, sizeof(struct operand) + sizeof(void *))};
    if (!self.state) return TG_ERROR_MEMORY;
    self.results = self.state + room, self.carry = (void *)(self.results + room), self.ys = self.carry + room;
    const char *name = node->row->name;
    tg_status status = same_text(name, "If")     ? run_if(&self)
                       : same_text(name, "Loop") ? run_loop(&self)
                                                 : run_scan(&self);
    free(self.state);
    return status;
}
