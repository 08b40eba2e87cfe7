/* What the ops that draw a tensor from nothing but a stream share. */
#ifndef TAPEGRAD_OPS_RANDOM_DRAWS_H
#define TAPEGRAD_OPS_RANDOM_DRAWS_H

#include "ops/attrs.h"
#include "ops/random/generator.h"
#include "ops/simd/dispatch.h"

/* Their attributes start with this. */
struct drawn {
    tg_dtype dtype;
    tg_dims shape;
};

static inline tg_status drawn_shape(struct call *call)
{
    const struct drawn *drawn = call->attrs;
    call->out->dtype = drawn->dtype;
    call->out->shape = drawn->shape;
    return TG_OK;
}

/* For an op's initializer: the struct of its attributes, and the rows for all of that but its start. */
#define DRAWN_ATTRS TYPED_ATTR(drawn, dtype, ATTR_DTYPE, .is_inner = true), INNER_ATTR(drawn, shape)
#define DRAWS(owner, ...) \
    INPUTS(STREAM_INPUT(0)), ATTR_ROWS(owner, DRAWN_ATTRS, __VA_ARGS__), .shape = drawn_shape

/* Takes one word for each element. */
static inline tg_tensor *run_draw(const struct op *op, struct drawn *attrs, tg_generator *generator,
                                  const char *who)
{
    int64_t size = 0;
    if (!generator_of(generator, who) || tgi_check_shape(&attrs->shape, who, &size)) return NULL;
    return tgi_run_drawing(op, (tg_tensor *[]){NULL}, 0, attrs, generator, size, who);
}

struct uniform {
    struct drawn drawn;
    double low, high;
    double lowest, highest; /* the dtype's numbers at the ends of that range */
};

struct normal {
    struct drawn drawn;
    double mean, deviation;
    double limit; /* what falls more deviations than this from the mean is drawn again; DBL_MAX for none */
};

struct integers {
    struct drawn drawn;
    int64_t low, high;
};

/* For up to a piece of doubles. All targets give the same bits. */
typedef void draw_loop(const void *attrs, struct generator stream, double *numbers, int64_t count);

/* Only the float64 table has any. */
struct draw_loops {
    draw_loop *uniform, *normal;
};
DECLARE_LOOPS(draw)

#endif
