/* The CSV reader, with the options that the input's last byte chooses. */
#include "tests/fuzz/input_file.h"

static void load(const char *path, const tg_csv_options *options)
{
    tg_table table = {0};
    if (!worked(tg_load_csv(path, options, &table) == TG_OK)) return;
    int64_t rows = tg_dim(table.values, 0);
    require(rows > 0 && tg_dim(table.values, 1) == tg_size(table.column_names));
    if (!options->label_position) return;
    require(tg_size(table.labels) == rows);
    const int32_t *labels = tg_data(table.labels);
    for (int64_t i = 0; i < rows; i++) require(labels[i] >= 0 && labels[i] < tg_size(table.class_names));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) return 0;
    int choice = data[size - 1];
    tg_csv_options options = {.limits = &small_limits,
                              .label_position = choice % 3 - 1,
                              .header = (tg_csv_header)(choice / 3 % 3),
                              .separator = "\0, "[choice / 9 % 3],
                              .decimal_mark = "\0,"[choice / 27 % 2],
                              .empty_is_nan = choice / 54 % 2,
                              .similar_labels = (tg_csv_similar)(size % 3),
                              .skip_lines = choice / 108};
    load(begin_input(data, size - 1), &options);
    return end_input();
}
