/* A loop that runs for long must not grow. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/ops/random/seeded.h"

/* Resident memory that is not a file's: the kernel maps code in and drops it as it pleases. A sanitizer's heap
 * grows by design, so there it counts as none. */
static long resident_kib(void)
{
    if (IS_SANITIZED) return 0;
    char text[4096] = "";
    int file = open("/proc/self/smaps_rollup", O_RDONLY); /* not stdio, which would allocate */
    ck_assert_int_gt(read(file, text, sizeof text - 1), 0);
    close(file);
    const char *line = strstr(text, "Anonymous:");
    ck_assert_ptr_nonnull(line);
    return strtol(line + strlen("Anonymous:"), NULL, 10);
}

/* The loop of examples/xor.c. Returns the last loss. */
static double train(tg_tensor *const *v, tg_optimizer *adam, int steps)
{
    double error = 1;
    for (int step = 0; step < steps; step++) {
        tg_scope_begin();
        tg_tensor *x = tg_from_floats(TG_DIMS(4, 2), (float[]){0, 0, 0, 1, 1, 0, 1, 1});
        tg_tape_begin();
        tg_tensor *guess = tg_dense(tg_dense(x, v[0], v[1], "tanh"), v[2], TG_NO_TENSOR, "sigmoid");
        tg_tensor *loss = tg_mean_squared_error(guess, tg_expand_dims(TG_VECTOR(0, 1, 1, 0), 1));
        tg_minimize(adam, loss);
        error = tg_item(loss);
        tg_scope_end();
    }
    return error;
}

START_TEST(step_100000_has_the_memory_of_step_1000)
{
    tg_generator *g = SEEDED(1);
    tg_tensor *v[] = {tg_variable(tg_glorot_uniform(g, TG_FLOAT32, TG_DIMS(2, 8))),
                      tg_variable(tg_zeros(TG_FLOAT32, TG_DIMS(8))),
                      tg_variable(tg_glorot_uniform(g, TG_FLOAT32, TG_DIMS(8, 1)))};
    tg_optimizer *adam = tg_adam(v, COUNT(v), 0.05);
    resident_kib(); /* so that measuring has touched its own pages */

    train(v, adam, 1000);
    size_t bytes = tg_live_bytes(), tensors = tg_live_tensors();
    long resident = resident_kib();
    double error = train(v, adam, 99000);
    long resident_at_end = resident_kib();

    ck_assert_int_le(resident_at_end, resident);
    ck_assert_uint_eq(tg_live_bytes(), bytes);
    ck_assert_uint_eq(tg_live_tensors(), tensors);
    ck_assert_int_eq(tg_optimizer_steps(adam), 100000);
    ck_assert_double_lt(error, 1e-3);
    tg_optimizer_free(adam);
    for (int i = 0; i < COUNT(v); i++) tg_dispose(v[i]);
}
END_TEST

void add_tests(TCase *cases) { tcase_add_test(cases, step_100000_has_the_memory_of_step_1000); }
