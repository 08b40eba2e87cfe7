/* Lets a product read a matrix where it lies, in place of its transpose. */
#include "ops/attrs.h"
#include "ops/registry.h"
#include "program/passes/passes.h"

static bool swaps_last_two(const tg_dims *perm)
{
    for (int axis = 0; axis < perm->count - 2; axis++)
        if (perm->at[axis] != axis) return false;
    return perm->count >= 2 && perm->at[perm->count - 1] == perm->count - 2;
}

tg_status tgi_fold_transposes(struct trace *trace, const char *who)
{
    (void)who;
    const struct op *matmul = tgi_builtin_op("matmul"), *transpose = tgi_builtin_op("transpose");
    for (int index = 0; index < trace->step_count; index++) {
        struct step *step = &trace->steps[index];
        for (int i = 0; is_fixed_kernel(step) && step->op == matmul && i < 2; i++) {
            const struct step *swap = tgi_producer(trace, step->in[i], transpose);
            if (!swap || !swaps_last_two(tgi_attr_field(transpose, swap->attrs, "perm"))) continue;
            bool *is_transposed = tgi_attr_field(matmul, step->attrs, i == 0 ? "transpose_a" : "transpose_b");
            *is_transposed = !*is_transposed;
            step->in[i] = *swap->in;
        }
    }
    return TG_OK;
}
