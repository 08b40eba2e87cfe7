#include "bench/op_case.h"

#include <math.h>
#include <string.h>

struct use {
    const struct op_case *op_case;
    int input_count, attr_count;
    tg_tensor *dy;
};

static tg_status forward(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct use *use = context;
    const struct op_case *op_case = use->op_case;
    *outputs = op_case->function
                   ? op_case->function(*inputs)
                   : tg_call(op_case->op, inputs, use->input_count, op_case->attrs, use->attr_count);
    return *outputs ? TG_OK : tg_error();
}

/* Finds the gradient of every input but indices, and gives the first. */
static tg_status with_gradients(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    const struct use *use = context;
    tg_tensor *y = NULL, *xs[MOST_OPERANDS], *gradients[MOST_OPERANDS];
    int count = 0;
    for (int i = 0; i < use->input_count; i++)
        if (use->op_case->inputs[i].dtype != TG_INT64) xs[count++] = inputs[i];
    tg_tape_begin();
    forward(inputs, &y, context);
    tg_status status = tg_backward(y, use->dy, xs, count, gradients);
    *outputs = gradients[0];
    return status;
}

static tg_tensor *draw(const struct operand *operand)
{
    tg_scope_begin();
    tg_tensor *x = random_tensor(operand->dtype, operand->shape, operand->low, operand->high);
    if (strcmp(operand->role, "definite") == 0) {
        int64_t n = tg_dim(x, -1);
        x = tg_scale(tg_add(x, tg_swap_axes(x, -2, -1)), 0.5 / sqrt((double)n));
        x = tg_add(x, tg_scale(tg_eye(operand->dtype, n, n), 2));
    }
    return tg_scope_return(x);
}

void measure_op(const struct op_group *group, const struct op_case *op_case)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s/%s/%s", group->name, op_case->op, op_case->label);
    if (!is_wanted(name)) return;

    tg_scope_begin();
    struct tensors tensors = {0};
    struct use use = {op_case};
    for (const struct operand *x = op_case->inputs; use.input_count < MOST_OPERANDS && x->role;
         x++, use.input_count++)
        add_tensor(&tensors, x->role, draw(x));
    while (use.attr_count < MOST_ATTRS && op_case->attrs[use.attr_count].name) use.attr_count++;
    struct row row = {name,           NULL,           group->has_twins ? op_case->op : NULL,
                      op_case->attrs, use.attr_count, &tensors,
                      forward,        &use,           group->print_note};
    measure(&row);
    if (group->has_gradients) {
        forward(tensors.at, &use.dy, &use); /* a dy that the peers have too, each in its own layout */
        row.variant = "with gradients";
        row.step = with_gradients;
        measure(&row);
    }
    tg_scope_end();
}
