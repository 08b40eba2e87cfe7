#include "tests/host/calls/arguments.h"

DEFINE_FREE(tg_program_free)

static tg_tensor *product(tg_tensor *const *xs, void *context)
{
    (void)context;
    return tg_mul(tg_tanh(xs[0]), xs[1]);
}

static tg_status slopes(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    return tg_grads(product, context, inputs, 2, TG_NO_TENSOR, outputs);
}

static tg_program *after_a_run(tg_program *program)
{
    tg_tensor *xs[] = {ones(TG_FLOAT32, TG_DIMS(2, 2)), ones(TG_FLOAT32, TG_DIMS(2, 2))};
    tg_tape_pause();
    tg_run(program, xs, xs);
    tg_tape_resume();
    return program;
}

static tg_program *program(void)
{
    return NEW_OBJECT(tg_program, tg_program_free, after_a_run(tg_compile(slopes, NULL, 2, 2)));
}

static tg_tensor *operand(void) { return optional(ones(TG_FLOAT32, TG_DIMS(2, 2))); }

static tg_status pass_over(const tg_program_entry *entry, void *context)
{
    (void)entry;
    (void)context;
    return TG_OK;
}

static tg_tensor *is_small(tg_tensor *const *xs, void *context)
{
    (void)context;
    return tg_greater(tg_max(*xs, TG_ALL_AXES), tg_scalar(0.5));
}

static tg_status halved(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    (void)context;
    outputs[0] = tg_scale(inputs[0], 0.5);
    outputs[1] = tg_sin(inputs[1]);
    return outputs[0] && outputs[1] ? TG_OK : tg_error();
}

static int one(void) { return EITHER(1, -7, "-7"); }

static void call_loops(void)
{
    CALL(tg_scan, GIVEN(halved), NULL, PAIR(matrix(), NULL), one(), PAIR(matrix(), NULL), one(), RESULTS, one(),
         &(tg_scan_options){amount(2)});
    CALL(tg_while, GIVEN(is_small), GIVEN(halved), NULL, PAIR(matrix(), matrix()), two(), amount(5));
    CALL(tg_cond, handle(ones(TG_BOOL, TG_NO_DIMS)), GIVEN(halved), GIVEN(slopes), NULL,
         PAIR(operand(), operand()), two(), RESULTS, two());
}

void call_programs(void)
{
    tg_tensor *value = NULL;
    CALL_AND_FREE(tg_program, tg_program_free, tg_compile, GIVEN(slopes), NULL, two(), two());
    CALL(tg_run, program(), PAIR(operand(), operand()), RESULTS);
    CALL(tg_program_set_checking, program(), true);
    CALL(tg_program_set_profiling, program(), true);
    CALL(tg_program_print, stream(), program());
#ifdef HAS_IO
    CALL(tg_export_c, program(), EITHER(SCRATCH, SCRATCH "/no_such", "no_such"),
         GIVEN(EITHER("probed", "no name", "no name")));
    CALL(tg_export_c_with, GIVEN((&(tg_export_step){program(), "step"})), EITHER(1, -1, "count"),
         EITHER(SCRATCH, SCRATCH "/no_such", "no_such"), GIVEN(EITHER("probed", "no name", "no name")),
         &(tg_export_options){.weights_file = true});
#endif
    CALL(tg_program_visit, program(), GIVEN(pass_over), NULL);
    FREES(tg_program_free, tg_compile(slopes, NULL, 2, 2));
    CALL(tg_vmap, GIVEN(slopes), NULL, PAIR(operand(), operand()), NULL, two(), RESULTS, two());
    CALL(tg_value_and_tangent, GIVEN(product), NULL, PAIR(matrix(), matrix()), two(),
         PAIR(operand(), operand()), &value);
    CALL(tg_jacobians, GIVEN(product), NULL, PAIR(matrix(), matrix()), two(), &value, RESULTS);
    call_loops();
    CALL(tg_recompute, GIVEN(product), NULL, PAIR(operand(), operand()), two());
}
