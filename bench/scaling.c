/* The sizes at which an op starts to use the pool, where a second thread is most likely to cost more than it
 * gives. */
#include "bench/op_case.h"

void bench_scaling(void)
{
    static const struct scaling {
        const char *op;
        int input_count;
        int64_t smallest; /* side of the square inputs */
    } ops[] = {{"add", 2, 256},     {"elu", 1, 128},       {"sum", 1, 256},
               {"softmax", 1, 128}, {"transpose", 1, 181}, {"matmul", 2, 64}};
    for (int i = 0; tg_threads() > 1 && i < COUNT(ops); i++) {
        for (int64_t side = ops[i].smallest; side < 3 * ops[i].smallest; side = side * 7 / 5) {
            char label[NAME_SIZE];
            snprintf(label, sizeof label, "%lldx%lld", (long long)side, (long long)side);
            struct op_case op_case = {ops[i].op, label};
            for (int j = 0; j < ops[i].input_count; j++) op_case.inputs[j] = (struct operand)ANY(side, side);
            measure_op(&(struct op_group){"scaling"}, &op_case);
        }
    }
}
