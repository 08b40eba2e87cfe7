/* Adding expressions to a nest. Each function gives the number of one, even after the builder has stopped. */
#ifndef TAPEGRAD_PROGRAM_LOOPS_BUILDER_H
#define TAPEGRAD_PROGRAM_LOOPS_BUILDER_H

#include "program/loops/walk.h"
#include "runtime/memory/id_map.h"

enum { RECENT_BITS = 10 };

struct builder {
    const struct trace *trace;
    struct nest *nest;
    enum nest_kind kind;
    bool expects_numbers; /* a product of the chain rule is a plain one, which is right unless it is NaN */
    bool has_stopped;     /* the trace has no nest, or memory has run out */
    tg_status status;
    struct id_map seen;
    int recent[1 << RECENT_BITS];
    const char *who;
};

/* Expression 0 is the constant 0. */
tg_status tgi_begin_nest(struct builder *builder);

/* Drops what is not needed, or all of it if the builder has stopped. */
tg_status tgi_end_nest(struct builder *builder);

/* An equal one, if there is one. */
int tgi_add_expression(struct builder *builder, struct expression expression);

int tgi_add_call(struct builder *builder, enum opcode opcode, struct callee callee, int a, int b);
int tgi_operate(struct builder *builder, enum opcode opcode, int a, int b, int c);
int tgi_number(struct builder *builder, double number);

static inline int stop_building(struct builder *builder)
{
    builder->has_stopped = true;
    return 0;
}

static inline int of_one(struct builder *builder, enum opcode opcode, int a)
{
    return tgi_operate(builder, opcode, a, NO_OPERAND, NO_OPERAND);
}

static inline int of_two(struct builder *builder, enum opcode opcode, int a, int b)
{
    return tgi_operate(builder, opcode, a, b, NO_OPERAND);
}

static inline int either(struct builder *builder, int condition, int a, int b)
{
    return tgi_operate(builder, DO_SELECT, condition, a, b);
}

static inline int equals(struct builder *builder, int a, double number)
{
    return of_two(builder, DO_EQUAL, a, tgi_number(builder, number));
}

/* The next step of a scan waits for such a value, and its bits matter to nothing. So it may be rounded in a
 * quicker way than the kernels' is. */
static inline bool is_awaited_gradient(const struct builder *builder, int a)
{
    return builder->expects_numbers && builder->nest->expressions[a].is_gradient;
}

/* NaN unless it is a constant. */
static inline double known_number(const struct builder *builder, int a)
{
    const struct expression *expression = &builder->nest->expressions[a];
    return expression->opcode == DO_CONSTANT ? expression->number : (double)NAN;
}

/* One element of a step's result, from those of its inputs. */
int tgi_lower_function(struct builder *builder, const struct op *op, const int *in);
int tgi_lower_activation(struct builder *builder, const struct activation_use *use, int x);
int tgi_lower_slope(struct builder *builder, const struct activation_use *use, int x);
int tgi_lower_chain_product(struct builder *builder, int dy, int factor);
int tgi_lower_cast(struct builder *builder, int x, tg_dtype from, tg_dtype to);
int tgi_lower_whole_function(struct builder *builder, const struct op *op, const int *in);

/* These give x, an integer of the dtype. The first is for a result. The second is for an operand, which has
 * been checked unless it is a load. */
int tgi_expect_whole(struct builder *builder, int x, tg_dtype dtype);
int tgi_take_whole(struct builder *builder, int x, tg_dtype dtype);

/* All the elements of the result of a rule from BY_LU on, from all those of its inputs. */
void tgi_lower_matrix_step(struct builder *builder, const struct step *step, enum rule rule, int *const *in,
                           int *out);

#endif
