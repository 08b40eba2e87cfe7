/* Neighbouring cases that should cost about the same for each element. */
#include "bench/op_case.h"

static void print_cost(const struct row *row, double seconds)
{
    printf("%.2f ns an element", seconds * 1e9 / (double)tg_size(row->tensors->at[0]));
}

void bench_cliffs(void)
{
    const struct operand square = ANY(256, 256), thin = ANY(21845, 3), odd = ANY(255, 257),
                         tens = ANY(6553, 10);
    const struct operand doubles = OF(TG_FLOAT64, 256, 256), halves = OF(TG_FLOAT16, 256, 256);
    const struct operand integers = OF(TG_INT32, 256, 256), tiny = BETWEEN(-1e-20, 1e-20, 256, 256);
    const tg_attr rows = tg_dims_attr("axes", TG_DIMS(1)), columns = tg_dims_attr("axes", TG_DIMS(0));
    const struct op_case cases[] = {
        {"add", "float32", {square, square}},
        {"add", "odd", {odd, odd}},
        {"add", "row", {square, ANY(256)}},
        {"add", "column", {square, ANY(256, 1)}},
        {"add", "short_row", {thin, ANY(3)}},
        {"add", "short_column", {thin, ANY(21845, 1)}},
        {"add", "float64", {doubles, doubles}},
        {"add", "float16", {halves, halves}},
        {"add", "int32", {integers, integers}},
        {"mul", "subnormal", {tiny, tiny}},
        {"elu", "float32", {square}},
        {"elu", "float64", {doubles}},
        {"elu", "float16", {halves}},
        {"elu", "bfloat16", {OF(TG_BFLOAT16, 256, 256)}},
        {"elu", "subnormal", {BETWEEN(-1e-39, 1e-39, 256, 256)}},
        {"sum", "all", {square}},
        {"sum", "rows", {square}, {rows}},
        {"sum", "columns", {square}, {columns}},
        {"sum", "short_rows", {thin}, {rows}},
        {"sum", "few_columns", {thin}, {columns}},
        {"sum", "int32", {integers}},
        {"sum", "float16", {halves}},
        {"max", "rows", {square}, {rows}},
        {"argmax", "rows", {square}, {tg_number_attr("axis", 1)}},
        {"argmax", "short_rows", {tens}, {tg_number_attr("axis", 1)}},
        {"softmax", "rows", {square}},
        {"softmax", "columns", {square}, {tg_number_attr("axis", 0)}},
        {"softmax", "short_rows", {tens}},
        {"transpose", "even", {square}},
        {"transpose", "thin", {thin}},
        {"transpose", "float64", {doubles}},
        {"transpose", "odd", {odd}},
    };
    for (int i = 0; i < COUNT(cases); i++)
        measure_op(&(struct op_group){"cliffs", .print_note = print_cost}, &cases[i]);
}
