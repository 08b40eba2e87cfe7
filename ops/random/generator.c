#include "ops/random/generator.h"

#include "ops/attrs.h"

tg_generator *tg_generator_new(uint64_t seed)
{
    if (check_not_captured(__func__)) return NULL;
    struct generator *self = tgi_alloc(1, sizeof *self, __func__);
    if (self) self->state = seed;
    tg_generator *generator = tgi_publish_object(self, GENERATOR_OBJECT, __func__);
    if (!generator) tgi_free(self);
    return generator;
}

void tg_generator_free(tg_generator *generator)
{
    tgi_free(tgi_retire_object(generator, GENERATOR_OBJECT, __func__, "generator"));
}

tg_status tg_generator_get_state(const tg_generator *generator, uint64_t *state)
{
    const struct generator *self = generator_of(generator, __func__);
    if (!self || check_not_captured(__func__) || !is_given(state, __func__, "state")) return tg_error();
    *state = self->state;
    return TG_OK;
}

tg_status tg_generator_set_state(tg_generator *generator, uint64_t state)
{
    struct generator *self = generator_of(generator, __func__);
    if (!self || check_not_captured(__func__)) return tg_error();
    self->state = state;
    return TG_OK;
}

static tg_status draw_shape(struct call *call)
{
    call->out->dtype = TG_INT64;
    return TG_OK;
}

static tg_status draw_kernel(const struct call *call)
{
    const struct drawing *drawing = call->attrs;
    struct generator *self = generator_of(drawing->generator, call->who);
    if (!self) return tg_error();
    *(struct generator *)call->out->data = *self;
    skip_words(self, drawing->words);
    if (call->in[0]) self->state += stream_in(call->in[0]).state;
    return TG_OK;
}

const struct op tgi_draw_op = {"draw",
                               INPUTS({"distance", TG_DTYPE_BIT(TG_INT64), INPUT_OPTIONAL}),
                               ATTR_ROWS(drawing, INNER_ATTR(drawing, generator), INNER_ATTR(drawing, words)),
                               .flags = OP_CHANGES_STATE,
                               .shape = draw_shape,
                               .kernel = draw_kernel};

tg_tensor *tgi_position_after(tg_tensor *position, int64_t words)
{
    struct generator distance = {0};
    skip_words(&distance, words);
    return words ? tg_add(position, tg_from_data(TG_INT64, TG_NO_DIMS, &distance)) : position;
}

tg_tensor *tgi_run_drawing(const struct op *op, tg_tensor **inputs, int place, void *attrs,
                           tg_generator *generator, int64_t words, const char *who)
{
    struct generator *self = generator_of(generator, who);
    if (!self) return NULL;
    struct generator before = *self;
    GUARDED formula = tgi_begin_formula(who);
    inputs[place] = take_words(generator, words, TG_NO_TENSOR);
    tg_tensor *y = inputs[place] ? tgi_run(op, inputs, op->input_count, attrs) : NULL;
    if (tgi_end_formula(formula, &y, 1)) *self = before;
    return y;
}

void tgi_permute(struct generator stream, int64_t *order, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t other = shuffled_place(next_word(&stream), i);
        if (other != i) order[i] = order[other];
        order[other] = i;
    }
}
