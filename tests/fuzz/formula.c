/* tg_math of any text, over those of a few operands that it names. What it gives must not depend on whether it
 * runs fused, and a failure must show the formula. */
#include <string.h>

#include "program/formula/blocks.h"
#include "tests/fuzz/input_file.h"

/* Debug mode runs nothing fused, but also refuses what makes a NaN or an infinity. */
static void compare_with_plain(const char *text, const tg_operand *operands, int count, tg_tensor *y)
{
    tg_set_debug_numerics(true);
    tg_tensor *plain = tg_math(text, operands, count);
    tg_set_debug_numerics(false);
    if (!plain) return;
    tg_dims shape = tg_shape(y), plain_shape = tg_shape(plain);
    require(tg_dtype_of(y) == tg_dtype_of(plain) && same_shape(&shape, &plain_shape));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    tg_set_memory_limit(4 << 20);
    tg_scope_begin();
    const tg_operand all[] = {{"X", .tensor = tg_linspace(TG_FLOAT32, 1, 2, WORTH_BLOCKS + 1)},
                              {"M", .tensor = tg_eye(TG_FLOAT64, 2, 2)},
                              {"I", .tensor = tg_ones(TG_INT32, TG_DIMS(2, 1))},
                              {"p->S", .tensor = tg_scalar(0.5)},
                              {"N", .is_number = true, .number = 1}};
    tg_operand operands[COUNT(all)];
    int count = 0;
    for (int i = 0; i < COUNT(all); i++)
        if (strstr(text, all[i].name)) operands[count++] = all[i];
    tg_tape_begin();
    tg_tensor *y = tg_math(text, operands, count), *gradient = NULL;
    require(y ? tg_error() == TG_OK
              : strncmp(tg_error_message(), "tg_math: ", 9) == 0 && strrchr(tg_error_message(), '"'));
    if (y) tg_backward(y, TG_NO_TENSOR, &all->tensor, 1, &gradient);
    if (y) compare_with_plain(text, operands, count, y);
    tg_error_clear();
    free(text);
    return end_input();
}
