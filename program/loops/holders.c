/* Where the elements of a term are while a nest is built. */
#include "program/loops/holders.h"
#include "ops/elements/convert.h"
#include "ops/elements/reals.h"

int *tgi_new_list(struct lowering *self, int64_t count)
{
    int *list = store_array(&self->storage, (int)count, sizeof(int), NULL, self->builder.who);
    if (!list) self->builder.status = TG_ERROR_MEMORY, stop_building(&self->builder);
    return list ? memset(list, NO_ELEMENT, (size_t)count * sizeof(int)) : NULL;
}

int *tgi_new_elements(struct lowering *self, int term)
{
    return self->holders[term].elements =
               tgi_new_list(self, unrolled_count(self, value_in(self->builder.trace, term)->size));
}

int tgi_add_access(struct lowering *self, enum opcode opcode, int a, int b, const struct value *value,
                   struct access access)
{
    dtype_set integers = self->builder.kind != QUICK_NEST ? 0
                         : opcode == DO_LOAD              ? INTEGER_DTYPES
                                                          : INDEX_DTYPES;
    if (!dtype_in(value->dtype, BOOL_DTYPE | integers) && value->dtype != self->builder.nest->dtype)
        return stop_building(&self->builder);
    access.dtype = value->dtype;
    return tgi_add_expression(
        &self->builder,
        (struct expression){opcode, {a, b, NO_OPERAND}, value->dtype == TG_BOOL, .access = access});
}

static int constant_at(struct builder *builder, const struct value *value, int64_t index)
{
    if (value->dtype == builder->nest->dtype)
        return tgi_number(builder, real_at(value->data, index, value->dtype));
    if (is_integer(value->dtype)) {
        int x = tgi_number(builder, (double)whole_at(value->data, index, value->dtype));
        return tgi_expect_whole(builder, x, value->dtype);
    }
    if (value->dtype != TG_BOOL) return stop_building(builder);
    return tgi_add_expression(builder,
                              (struct expression){DO_CONSTANT,
                                                  {NO_OPERAND, NO_OPERAND, NO_OPERAND},
                                                  true,
                                                  .number = whole_at(value->data, index, TG_BOOL) != 0});
}

/* The same arithmetic on shifted loads. */
static int shifted(struct builder *builder, int index, const struct access *by)
{
    struct expression x = builder->nest->expressions[index];
    if (x.opcode == DO_LOAD) {
        x.access.row_shift = x.access.row_stride ? by->row_shift : 0;
        x.access.column_shift = x.access.column_stride ? by->column_shift : 0;
    }
    for (int k = 0; k < COUNT(x.operands) && x.operands[k] != NO_OPERAND; k++)
        x.operands[k] = shifted(builder, x.operands[k], by);
    x.expects_number = false; /* the unshifted one sees every element */
    return tgi_add_expression(builder, x);
}

int tgi_element_of(struct lowering *self, int term, struct access at)
{
    const struct trace *trace = self->builder.trace;
    const struct holder *root = &self->holders[self->holders[term].root];
    const struct value *value = value_in(trace, root->root);
    at.offset += self->holders[term].start;
    if (root->elements && !at.is_picked && is_own_access(self->domain, value->size, &at))
        return at.row_shift || at.column_shift ? shifted(&self->builder, root->elements[at.offset], &at)
                                               : root->elements[at.offset];
    if (trace->terms[root->root].origin == CONSTANT && !at.row_stride && !at.column_stride)
        return constant_at(&self->builder, value, at.offset);
    if (trace->terms[root->root].origin != INPUT) return stop_building(&self->builder);
    at.buffer = root->buffer;
    if (trace->is_body && at.buffer < trace->carry_count + trace->row_count) at.column_stride = value->size;
    return tgi_add_access(self, DO_LOAD, NO_OPERAND, NO_OPERAND, value, at);
}
