/* Neighbouring cases that should cost about the same for each element. */
#include "bench/bench.h"

struct cliff {
    const char *name, *op;
    tg_dtype dtype;
    tg_dims shapes[2]; /* of the inputs; a count of 0 is none */
    tg_attr attr;
    double limit;
    tg_tensor *inputs[2];
};

static void call(void *context)
{
    const struct cliff *cliff = context;
    tg_call(cliff->op, cliff->inputs, 1 + (cliff->shapes[1].count > 0), &cliff->attr, cliff->attr.name != NULL);
}

void bench_cliffs(void)
{
    const tg_dims square = TG_DIMS(256, 256), thin = TG_DIMS(21845, 3);
    const struct cliff cliffs[] = {
        {"float32", "add", TG_FLOAT32, {square, square}},
        {"odd", "add", TG_FLOAT32, {TG_DIMS(255, 257), TG_DIMS(255, 257)}},
        {"row", "add", TG_FLOAT32, {square, TG_DIMS(256)}},
        {"column", "add", TG_FLOAT32, {square, TG_DIMS(256, 1)}},
        {"short_row", "add", TG_FLOAT32, {thin, TG_DIMS(3)}},
        {"short_column", "add", TG_FLOAT32, {thin, TG_DIMS(21845, 1)}},
        {"float64", "add", TG_FLOAT64, {square, square}},
        {"float16", "add", TG_FLOAT16, {square, square}},
        {"int32", "add", TG_INT32, {square, square}},
        {"subnormal", "mul", TG_FLOAT32, {square, square}, .limit = 1e-20},
        {"float32", "elu", TG_FLOAT32, {square}},
        {"float64", "elu", TG_FLOAT64, {square}},
        {"float16", "elu", TG_FLOAT16, {square}},
        {"bfloat16", "elu", TG_BFLOAT16, {square}},
        {"subnormal", "elu", TG_FLOAT32, {square}, .limit = 1e-39},
        {"all", "sum", TG_FLOAT32, {square}},
        {"rows", "sum", TG_FLOAT32, {square}, tg_dims_attr("axes", TG_DIMS(1))},
        {"columns", "sum", TG_FLOAT32, {square}, tg_dims_attr("axes", TG_DIMS(0))},
        {"short_rows", "sum", TG_FLOAT32, {thin}, tg_dims_attr("axes", TG_DIMS(1))},
        {"few_columns", "sum", TG_FLOAT32, {thin}, tg_dims_attr("axes", TG_DIMS(0))},
        {"int32", "sum", TG_INT32, {square}},
        {"float16", "sum", TG_FLOAT16, {square}},
        {"rows", "max", TG_FLOAT32, {square}, tg_dims_attr("axes", TG_DIMS(1))},
        {"rows", "argmax", TG_FLOAT32, {square}, tg_number_attr("axis", 1)},
        {"short_rows", "argmax", TG_FLOAT32, {TG_DIMS(6553, 10)}, tg_number_attr("axis", 1)},
        {"rows", "softmax", TG_FLOAT32, {square}},
        {"columns", "softmax", TG_FLOAT32, {square}, tg_number_attr("axis", 0)},
        {"short_rows", "softmax", TG_FLOAT32, {TG_DIMS(6553, 10)}},
        {"even", "transpose", TG_FLOAT32, {square}},
        {"thin", "transpose", TG_FLOAT32, {thin}},
        {"float64", "transpose", TG_FLOAT64, {square}},
        {"odd", "transpose", TG_FLOAT32, {TG_DIMS(255, 257)}},
    };
    for (int i = 0; i < COUNT(cliffs); i++) {
        struct cliff cliff = cliffs[i];
        char name[96];
        snprintf(name, sizeof name, "cliff/%s/%s", cliff.op, cliff.name);
        if (!is_wanted(name)) continue;
        for (int j = 0; j < 2; j++)
            cliff.inputs[j] = random_tensor(cliff.dtype, cliff.shapes[j], cliff.limit > 0 ? cliff.limit : 6);
        double seconds = seconds_per_call(call, &cliff);
        print_row(name, seconds, "%.2f ns an element", seconds * 1e9 / (double)tg_size(cliff.inputs[0]));
    }
}
