#include "program/loops/builder.h"

enum { MOST_EXPRESSIONS = 1 << 18, KEY_WORDS = 9 };

/* All that tells an expression from another. */
struct key {
    uint64_t words[KEY_WORDS];
};

static inline uint64_t pair_of(int high, int low) { return (uint64_t)(unsigned)high << 32 | (unsigned)low; }

static struct key key_of(const struct expression *x)
{
    const struct access *at = &x->access;
    struct key key = {{0, pair_of((int)x->opcode << 2 | x->is_truth << 1 | at->is_picked, x->operands[0]),
                       pair_of(x->operands[1], x->operands[2]), pair_of(at->buffer, x->callee + at->indices),
                       (uint64_t)at->offset, (uint64_t)at->row_stride, (uint64_t)at->column_stride,
                       (uint64_t)at->row_shift, (uint64_t)at->column_shift}};
    memcpy(key.words, &x->number, sizeof x->number);
    return key;
}

static int fail_building(struct builder *builder)
{
    builder->status = TG_ERROR_MEMORY;
    return stop_building(builder);
}

static int append(struct builder *builder, const struct expression *expression)
{
    struct nest *nest = builder->nest;
    if (builder->has_stopped || nest->count == MOST_EXPRESSIONS) return stop_building(builder);
    if ((size_t)nest->count == nest->capacity) {
        size_t wanted = (size_t)max64(nest->count, builder->trace->step_count) + 1;
        struct expression *more =
            tgi_grow(nest->expressions, &nest->capacity, wanted, sizeof *more, builder->who);
        if (!more) return fail_building(builder);
        nest->expressions = more;
    }
    struct expression *x = &nest->expressions[nest->count];
    *x = *expression;
    x->is_gradient = x->opcode == DO_CARRY && builder->trace->carries_gradients;
    for (int k = 0; k < COUNT(x->operands) && x->operands[k] != NO_OPERAND; k++)
        x->is_gradient |= nest->expressions[x->operands[k]].is_gradient;
    return nest->count++;
}

int tgi_add_expression(struct builder *builder, struct expression expression)
{
    struct key key = key_of(&expression);
    uint64_t hash = 0;
    for (int i = 0; i < KEY_WORDS; i++) hash = mixed(hash, key.words[i]);
    int index = tgi_look_up(&builder->seen, hash);
    if (index >= 0 && memcmp(key.words, key_of(&builder->nest->expressions[index]).words, sizeof key) == 0)
        return index;
    index = append(builder, &expression);
    return builder->has_stopped || tgi_map(&builder->seen, hash, index, builder->who) == TG_OK
               ? index
               : fail_building(builder);
}

/* Arithmetic is most of a large nest, and repeats only nearby, so a small table that forgets serves it. */
static int add_arithmetic(struct builder *builder, enum opcode opcode, int a, int b, int c)
{
    int *recent = &builder->recent[hash_of(mixed(pair_of((int)opcode, a), pair_of(b, c)), RECENT_BITS)];
    const struct expression *old = &builder->nest->expressions[*recent];
    if (old->opcode == opcode && old->operands[0] == a && old->operands[1] == b && old->operands[2] == c)
        return *recent;
    bool is_truth = (opcode >= DO_EQUAL && opcode <= DO_NOT) || is_effect(opcode);
    return *recent = append(builder, &(struct expression){opcode, {a, b, c}, is_truth});
}

int tgi_number(struct builder *builder, double number)
{
    return tgi_add_expression(
        builder,
        (struct expression){DO_CONSTANT,
                            {NO_OPERAND, NO_OPERAND, NO_OPERAND},
                            .number = builder->nest->dtype == TG_FLOAT32 ? (double)(float)number : number});
}

/* What it is the negation of; or NO_OPERAND. */
static int negated_in(const struct builder *builder, int x)
{
    return x != NO_OPERAND && builder->nest->expressions[x].opcode == DO_NEG
               ? *builder->nest->expressions[x].operands
               : NO_OPERAND;
}

/* Signs move outwards until a constant or a sum takes them in, which changes no bit of a number. Gives
 * NO_OPERAND if there is none to move. */
static int with_sign_moved(struct builder *builder, enum opcode opcode, int a, int b)
{
    int minus_a = negated_in(builder, a), minus_b = negated_in(builder, b);
    if (opcode == DO_NEG)
        return isnan(known_number(builder, a)) ? minus_a : tgi_number(builder, -known_number(builder, a));
    if (opcode < DO_ADD || opcode > DO_DIV) return NO_OPERAND;
    if (opcode <= DO_SUB) {
        if (minus_b != NO_OPERAND) return of_two(builder, opcode == DO_ADD ? DO_SUB : DO_ADD, a, minus_b);
        return minus_a != NO_OPERAND && opcode == DO_ADD ? of_two(builder, DO_SUB, b, minus_a) : NO_OPERAND;
    }
    if (minus_a == NO_OPERAND && minus_b == NO_OPERAND) return NO_OPERAND;
    int other = minus_a == NO_OPERAND ? a : b;
    bool is_absorbed = !isnan(known_number(builder, other));
    if (is_absorbed) other = of_one(builder, DO_NEG, other);
    int result = minus_a == NO_OPERAND ? of_two(builder, opcode, other, minus_b)
                                       : of_two(builder, opcode, minus_a, other);
    return is_absorbed ? result : of_one(builder, DO_NEG, result);
}

int tgi_operate(struct builder *builder, enum opcode opcode, int a, int b, int c)
{
    if ((opcode == DO_ADD || opcode == DO_MUL) && a > b) return tgi_operate(builder, opcode, b, a, c);
    if ((opcode == DO_MUL || opcode == DO_DIV) && known_number(builder, b) == 1) return a;
    if (opcode == DO_MUL && known_number(builder, a) == 1) return b;
    int simpler = with_sign_moved(builder, opcode, a, b);
    if (simpler != NO_OPERAND) return simpler;
    const struct expression *first = &builder->nest->expressions[a];
    if (opcode == DO_SELECT && first->opcode == DO_NOT) return either(builder, *first->operands, c, b);
    return add_arithmetic(builder, opcode, a, b, c);
}

static bool are_callees_equal(const struct callee *a, const struct callee *b)
{
    for (int i = 0; i < MOST_PARAMETERS; i++)
        if (a->parameters[i] != b->parameters[i] || signbit(a->parameters[i]) != signbit(b->parameters[i]))
            return false;
    return a->op == b->op;
}

int tgi_add_call(struct builder *builder, enum opcode opcode, struct callee callee, int a, int b)
{
    struct nest *nest = builder->nest;
    int index = 0;
    while (index < nest->callee_count && !are_callees_equal(&nest->callees[index], &callee)) index++;
    if ((size_t)index == nest->callee_capacity) {
        struct callee *more =
            tgi_grow(nest->callees, &nest->callee_capacity, (size_t)index + 1, sizeof *more, builder->who);
        if (!more) return fail_building(builder);
        nest->callees = more;
    }
    if (index == nest->callee_count) nest->callees[nest->callee_count++] = callee;
    return tgi_add_expression(builder, (struct expression){opcode, {a, b, NO_OPERAND}, .callee = index});
}

tg_status tgi_begin_nest(struct builder *builder)
{
    tgi_number(builder, 0);
    return builder->status;
}

static inline bool keeps_nan(enum opcode opcode)
{
    return (opcode >= DO_ADD && opcode <= DO_SQRT) || is_reduction(opcode);
}

enum marks { IS_NEEDED = 1, IS_WATCHED = 2 /* a NaN in it would reach what expects a number */ };

static void mark_needed(struct nest *nest, int *marks)
{
    for (int i = nest->count - 1; i >= 0; i--) {
        struct expression *x = &nest->expressions[i];
        if (marks[i] & IS_WATCHED) x->expects_number = false;
        if (is_effect(x->opcode) || x->access.is_picked) marks[i] |= IS_NEEDED;
        if (x->expects_number) marks[i] |= IS_NEEDED | IS_WATCHED;
        for (int k = 0; k < COUNT(x->operands) && x->operands[k] != NO_OPERAND; k++)
            marks[x->operands[k]] |= marks[i] & (keeps_nan(x->opcode) ? IS_NEEDED | IS_WATCHED : IS_NEEDED);
    }
}

/* An expectation moves on to where a NaN would go, since several meet there. */
tg_status tgi_end_nest(struct builder *builder)
{
    struct nest *nest = builder->nest;
    tgi_free(builder->seen.places);
    SCOPED int *places =
        builder->has_stopped ? NULL : tgi_alloc((size_t)nest->count, sizeof(int), builder->who);
    if (!places) {
        nest->count = 0;
        return builder->has_stopped ? builder->status : TG_ERROR_MEMORY;
    }
    mark_needed(nest, memset(places, 0, (size_t)nest->count * sizeof(int)));
    int count = 0;
    for (int i = 0; i < nest->count; i++) {
        if (!places[i]) continue;
        struct expression *x = &nest->expressions[places[i] = count++];
        *x = nest->expressions[i];
        for (int k = 0; k < COUNT(x->operands) && x->operands[k] != NO_OPERAND; k++) {
            struct expression *operand = &nest->expressions[x->operands[k] = places[x->operands[k]]];
            if (keeps_nan(x->opcode) && operand->expects_number)
                x->expects_number = true, operand->expects_number = false;
        }
    }
    nest->count = count;
    return TG_OK;
}

void tgi_free_nest(struct nest *nest)
{
    tgi_free(nest->expressions);
    tgi_free(nest->callees);
    *nest = (struct nest){0};
}
