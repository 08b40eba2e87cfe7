/* The kernels that move and measure elements, against the formulas that may stand in for them. */
#include <string.h>

#include "grad/tape.h"
#include "ops/attrs.h"
#include "tests/ops/naive.h"

static tg_tensor *rolled(tg_tensor *x) { return tg_roll(x, -4, 1); }
static tg_tensor *measured(tg_tensor *x) { return tg_norm(x, TG_DIMS(0, 2)); }

static tg_tensor *mirrored(tg_tensor *x)
{
    return tg_mirror_pad(x, TG_DIMS(0, 9, 1), TG_DIMS(3, 2, 0), TG_PAD_SYMMETRIC);
}

static tg_tensor *(*const calls[])(tg_tensor *x) = {rolled, measured, mirrored};

/* Each call's result is that of the first op which it records. */
START_TEST(the_formula_gives_what_the_kernel_does)
{
    tg_tensor *x = drawn_wholes(TG_FLOAT32, TG_DIMS(2, 7, 19));
    tg_tape_begin();
    tg_tensor *y = calls[_i](x);
    struct record *record = tgi_thread()->tape.records->records[0];
    ck_assert(record->op->formula);

    union any_attrs attrs;
    memcpy(&attrs, attrs_of(record), record->op->attrs_size);
    const struct value *in = inputs_of(record);
    struct value out = *record->out;
    struct call call = {record->op, record->who, tgi_thread(), &x, &in, 1, &attrs, &out, 1};
    ASSERT_NOTHING_WRONG(wrong_tensor(tgi_run_formula(&call, record->op->formula), y, 1e-6, 0));
    tg_tape_end();
}
END_TEST

void add_tests(TCase *cases) { ADD_FOR_ROWS(the_formula_gives_what_the_kernel_does, calls); }
