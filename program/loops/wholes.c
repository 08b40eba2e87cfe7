/* Integers ride in a quick nest's reals. Each is expected to be so small that it is exact there and has not
 * wrapped round. A zero among them may have either sign. */
#include "ops/elementwise/elementwise.h"
#include "program/loops/builder.h"

int tgi_expect_whole(struct builder *builder, int x, tg_dtype dtype)
{
    double limit = whole_limit(builder->nest->dtype, dtype), known = known_number(builder, x);
    if (!isnan(known)) return fabs(known) < limit ? x : stop_building(builder);
    int size = of_one(builder, DO_ABS, x);
    of_one(builder, DO_EXPECT, of_two(builder, DO_LESS, size, tgi_number(builder, limit)));
    return x;
}

int tgi_take_whole(struct builder *builder, int x, tg_dtype dtype)
{
    bool is_load = builder->nest->expressions[x].opcode == DO_LOAD;
    return is_load && dtype_size(dtype) >= dtype_size(builder->nest->dtype)
               ? tgi_expect_whole(builder, x, dtype)
               : x;
}

/* Below the limit no quotient rounds up to a whole number. A divisor of 0 gives what nobody expects. */
int tgi_lower_whole_function(struct builder *builder, const struct op *op, const int *in)
{
    enum real_loop loop = ((const struct elementwise *)op->family)->real;
    if (loop != LOOP_FLOOR_DIV && loop != LOOP_MOD) return tgi_lower_function(builder, op, in);
    int quotient = of_one(builder, DO_FLOOR, of_two(builder, DO_DIV, in[0], in[1]));
    return loop == LOOP_MOD ? tgi_operate(builder, DO_FMA, quotient, of_one(builder, DO_NEG, in[1]), in[0])
                            : quotient;
}

/* A load has been rounded just as a cast would round it. */
int tgi_lower_cast(struct builder *builder, int x, tg_dtype from, tg_dtype to)
{
    int zero = tgi_number(builder, 0);
    if (from == TG_BOOL) return either(builder, x, tgi_number(builder, 1), zero);
    if (to == TG_BOOL) return of_one(builder, DO_NOT, of_two(builder, DO_EQUAL, x, zero));
    if (is_integer(from) == is_integer(to) ||
        (is_integer(from) && builder->nest->expressions[x].opcode == DO_LOAD))
        return x;
    if (is_integer(from)) return of_two(builder, DO_ADD, x, zero);
    int size = of_one(builder, DO_FLOOR, of_one(builder, DO_ABS, x)), negative = of_one(builder, DO_NEG, size);
    return either(builder, of_two(builder, DO_LESS, x, zero), negative, size);
}
