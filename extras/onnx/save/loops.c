/* Scans and whiles as ONNX's Loop, and branches as its If. After the carry, each gives the number of its steps,
 * which is a while's last result, and is there even if no other is. */
#include <stdlib.h>

#include "extras/onnx/save/writer.h"

enum { COUNT_INPUT, FIRST_OPERAND };

struct open_loop {
    struct open_loop *outer;
    struct subgraph body;
    enum { SCAN, WHILE, IF } kind;
    int carries;
    int64_t length;
    bool is_reverse, has_count;
    int count, step, goes_on; /* ids: how many steps run, and the body's first two inputs */
    int first_result;
    int operands[]; /* ids: the count, the condition, the carry, and 0 steps */
};

static int whole_id(struct writer *writer, int64_t number) { return constant_id(writer, whole(number)); }

static int argument(struct writer *writer, tg_dtype dtype, tg_dims shape)
{
    return tgi_onnx_declare(writer, (struct symbol){tgi_onnx_new_id(writer), dtype, shape}, INPUT_PORT);
}

static void give(struct writer *writer, struct symbol x)
{
    x = (struct symbol){plain_id(writer, x), x.dtype, x.shape};
    struct new_node copy = tgi_onnx_copy_of(writer, x);
    x.id = tgi_onnx_emit(writer, &copy);
    tgi_onnx_declare(writer, x, OUTPUT_PORT);
}

static int count_of(struct writer *writer, const struct open_loop *loop)
{
    /* One step too many, which fails. */
    if (loop->kind == WHILE) return whole_id(writer, min64(loop->length, INT64_MAX - 1) + 1);
    if (!loop->has_count) return whole_id(writer, loop->length);
    struct symbol count =
        tgi_onnx_reshaped(writer, tgi_onnx_cast(writer, input_of(writer, COUNT_INPUT), TG_INT64), TG_NO_DIMS);
    return EVALUATE(writer, "Clip(a, 0, b)", TG_INT64,
                    {plain_id(writer, count), whole_id(writer, loop->length)});
}

struct symbol tgi_onnx_begin_loop(struct writer *writer)
{
    const char *op = writer->entry->op;
    int carries = (int)number_of(writer, "carries");
    struct open_loop *loop = tgi_onnx_alloc(1, sizeof *loop + (size_t)(carries + 3) * sizeof(int));
    if (!loop) return tgi_onnx_constant(writer, NULL);
    *loop = (struct open_loop){writer->loop,
                               .kind = same_text(op, "scan")    ? SCAN
                                       : same_text(op, "while") ? WHILE
                                                                : IF,
                               carries,
                               (int64_t)fmin(number_of(writer, "length"), 0x1p62),
                               number_of(writer, "reverse") != 0,
                               input_of(writer, COUNT_INPUT).id != 0};
    writer->loop = loop;
    loop->operands[0] = loop->count = count_of(writer, loop);
    for (int i = 0; i < carries; i++) loop->operands[2 + i] = plain_input(writer, FIRST_OPERAND + i);
    loop->operands[1] =
        loop->kind == WHILE ? loop->operands[2] : constant_id(writer, tg_ones(TG_BOOL, TG_NO_DIMS));
    loop->operands[2 + carries] = whole_id(writer, 0);
    tgi_onnx_begin_subgraph(writer, &loop->body);
    loop->step = loop->kind == IF ? loop->operands[2 + carries] : argument(writer, TG_INT64, TG_NO_DIMS);
    if (loop->kind != IF) loop->goes_on = argument(writer, TG_BOOL, TG_NO_DIMS);
    return (struct symbol){0};
}

struct symbol tgi_onnx_loop_input(struct writer *writer)
{
    const struct open_loop *loop = writer->loop;
    const tg_program_entry *entry = writer->entry;
    if (entry->position < loop->carries)
        return plain_result(writer, argument(writer, entry->dtype, entry->shape));
    if (size_of(input_of(writer, 0).shape) == 0)
        return tgi_onnx_cast(writer, filled_with(writer, 0), entry->dtype);
    int index =
        EVALUATE(writer, loop->is_reverse ? "Sub(Sub(b, 1), a)" : "a", TG_INT64, {loop->step, loop->count});
    return plain_result(writer, EMIT(writer, "Gather", {plain_input(writer, 0), index}));
}

/* The end's inputs, as the results of a body or, if it is not taken, of the branch that leaves all as it is. */
static void give_results(struct writer *writer, const struct open_loop *loop, bool is_taken)
{
    for (int i = 0; i < loop->carries; i++) {
        struct symbol x = input_of(writer, i);
        give(writer, is_taken ? x : (struct symbol){loop->operands[2 + i], x.dtype, x.shape});
    }
    const char *steps = !is_taken             ? "a"
                        : loop->kind == WHILE ? "unless(Add(a, 1), GreaterOrEqual(a, b))"
                                              : "Add(a, 1)";
    give(writer,
         (struct symbol){EVALUATE(writer, steps, TG_INT64, {loop->step, whole_id(writer, loop->length)}),
                         TG_INT64});
    for (int i = loop->carries; i < writer->entry->input_count; i++) {
        struct symbol y = input_of(writer, i);
        give(writer, is_taken ? y : tgi_onnx_cast(writer, filled(writer, y.dtype, y.shape, 0), y.dtype));
    }
}

static int emit_if(struct writer *writer, struct open_loop *loop)
{
    struct subgraph other = {0};
    give_results(writer, loop, true);
    struct setting taken = tgi_onnx_end_subgraph(writer, &loop->body, "then_branch");
    tgi_onnx_begin_subgraph(writer, &other);
    give_results(writer, loop, false);
    struct setting not_taken = tgi_onnx_end_subgraph(writer, &other, "else_branch");
    int first = EMIT(writer, "If", {EVALUATE(writer, "Greater(a, 0)", TG_INT64, {loop->count})},
                     {taken, not_taken}, writer->entry->input_count);
    tgi_onnx_free_subgraph(&other);
    return first;
}

static int emit_loop(struct writer *writer, struct open_loop *loop)
{
    argument(writer, TG_INT64, TG_NO_DIMS);
    give(writer, loop->kind == WHILE ? input_of(writer, 0) : (struct symbol){loop->goes_on, TG_BOOL});
    give_results(writer, loop, true);
    return EMIT(writer, "Loop", .settings = {tgi_onnx_end_subgraph(writer, &loop->body, "body")},
                .more_outputs = writer->entry->input_count, .list = loop->operands,
                .list_count = loop->carries + 3);
}

struct symbol tgi_onnx_end_loop(struct writer *writer)
{
    struct open_loop *loop = writer->loop;
    loop->first_result = (loop->kind == IF ? emit_if : emit_loop)(writer, loop);
    tgi_onnx_free_subgraph(&loop->body);
    free(writer->ended);
    writer->ended = loop, writer->loop = loop->outer;
    return (struct symbol){0};
}

static int rows_between(struct writer *writer, int id, int64_t first, int64_t end, int64_t stride)
{
    return EMIT(writer, "Slice",
                {id, dims_id(writer, TG_DIMS(first)), dims_id(writer, TG_DIMS(end)),
                 dims_id(writer, TG_DIMS(0)), dims_id(writer, TG_DIMS(stride))});
}

struct symbol tgi_onnx_loop_result(struct writer *writer)
{
    const struct open_loop *loop = writer->ended;
    const tg_program_entry *entry = writer->entry;
    if (size_of(entry->shape) == 0) return tgi_onnx_constant(writer, tg_zeros(entry->dtype, entry->shape));
    bool is_y = loop->kind != WHILE && entry->position >= loop->carries;
    int id = loop->first_result + entry->position + is_y;
    if (is_y && loop->kind == SCAN && loop->is_reverse) id = rows_between(writer, id, -1, INT64_MIN, -1);
    if (is_y && loop->kind == SCAN && loop->has_count) {
        int zeros = plain_id(writer, tgi_onnx_cast(writer, filled_with(writer, 0), entry->dtype));
        id = rows_between(writer, EMIT(writer, "Concat", {id, zeros}, {int_setting("axis", 0)}), 0,
                          loop->length, 1);
    }
    return plain_result(writer, id);
}

void tgi_onnx_free_loops(struct writer *writer)
{
    free(writer->ended);
    for (struct open_loop *loop = NULL; (loop = writer->loop); free(loop)) {
        writer->loop = loop->outer;
        tgi_onnx_free_subgraph(&loop->body);
    }
}
