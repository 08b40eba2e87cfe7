/* Every registered activation: its value, and its value with its gradient. */
#include <string.h>

#include "bench/op_case.h"

static void measure_activation(const char *op, int64_t size)
{
    char label[NAME_SIZE];
    snprintf(label, sizeof label, "%lld", (long long)size);
    struct op_case op_case = {op, label, {ANY(size)}};
    if (strcmp(op, "sqrt") == 0) op_case.inputs[0].low = 0.1;
    if (strcmp(op, "clip") == 0) {
        op_case.attrs[0] = tg_number_attr("min", -1);
        op_case.attrs[1] = tg_number_attr("max", 1);
    }
    measure_op(&(struct op_group){"activations", .has_twins = true, .has_gradients = true}, &op_case);
}

void bench_activations(void)
{
    measure_activation("elu", 4);
    for (int i = 0; i < tg_op_count(); i++)
        if (tg_is_activation(tg_op_name(i))) measure_activation(tg_op_name(i), 1 << 16);
    measure_activation("elu", 1 << 22);
    measure_activation("gelu", 1 << 22);
}
