/* Steps that share their loops, and loops that are one function. */
#include <math.h>
#include <string.h>

#include "tests/extras/export_c/builder.h"

/* A formula that broadcasts, with a reduction along that of its axes. */
struct reducing {
    int64_t rows, columns;
    tg_tensor *(*reduce)(tg_tensor *x, tg_dims axes);
    tg_dims axes;
    tg_dtype dtype;
};

static tg_status reduce_formula(tg_tensor *const *in, tg_tensor **out, void *context)
{
    const struct reducing *self = context;
    tg_tensor *is_large = out[1] = tg_greater(*in, in[1]);
    *out = self->reduce(tg_where(is_large, tg_logaddexp(in[0], in[1]), tg_softplus(tg_mul(in[0], in[2]))),
                        self->axes);
    return tg_error();
}

START_TEST(reductions_join_their_terms_loops)
{
    static const struct reducing cases[] = {
        {9, 150, tg_sum, DIMS_OF(1), TG_FLOAT32},    {150, 20, tg_sum, DIMS_OF(0), TG_FLOAT64},
        {40, 70, tg_sum, DIMS_OF(0, 1), TG_FLOAT32}, {30000, 8, tg_sum, DIMS_OF(0), TG_FLOAT32},
        {2, 30001, tg_sum, DIMS_OF(1), TG_FLOAT32},  {17, 130, tg_max, DIMS_OF(1), TG_FLOAT32},
        {130, 17, tg_min, DIMS_OF(0), TG_FLOAT64},   {2, 3, tg_max, DIMS_OF(0), TG_FLOAT32},
    };
    begin_exports("reductions");
    for (const struct reducing *self = cases; self < cases + COUNT(cases); self++) {
        tg_tensor *in[] = {drawn_tensor(self->dtype, TG_DIMS(self->rows, self->columns), -1, 2),
                           drawn_tensor(self->dtype, TG_DIMS(self->columns), -1, 1),
                           drawn_tensor(self->dtype, TG_DIMS(self->rows, 1), -1, 1)};
        export_step(reduce_formula, (void *)self, in, 3, 2);
        expect_run(in, 1e-6, 0, NULL);
        in[2] = tg_log(in[2]);
        expect_run(in, 1e-6, 0, NULL);
        char file[16];
        snprintf(file, sizeof file, "step%d.c", (int)(self - cases));
        const char *run = strstr(exported_text(file), "_run(");
        ck_assert_msg(strstr(run, "fused_") && !strstr(run, "state->arena"),
                      "%s keeps nothing between its steps", file);
    }
    build_and_compare();
}
END_TEST

/* A covariance that shrinks with each observation, and the likelihood of those. */
static tg_status observe(tg_tensor *const *in, tg_tensor **out, void *noise)
{
    tg_tensor *spread = tg_add(in[0], noise);
    out[0] = tg_sub(in[0], tg_matmul(in[0], tg_solve(spread, in[0])));
    tg_tensor *whitened = out[2] = tg_triangular_solve(tg_cholesky(spread), in[2], true);
    out[1] = tg_add(in[1], tg_add(tg_sum(tg_square(whitened), TG_ALL_AXES), tg_log_abs_det(spread)));
    return tg_error();
}

static tg_status filter(tg_tensor *const *in, tg_tensor **out, void *context)
{
    (void)context;
    tg_tape_begin();
    tg_tensor *carry[] = {tg_eye(TG_FLOAT64, 2, 2), tg_zeros(TG_FLOAT64, TG_NO_DIMS)};
    tg_scan(observe, tg_diagonal_matrix(in[0]), carry, 2, in + 1, 1, out + 1, 1, NULL);
    return tg_backward(*out = carry[1], TG_NO_TENSOR, in, 1, out + 2);
}

START_TEST(a_loop_of_tiny_tensors_is_one_function)
{
    tg_tensor *in[] = {LIST_OF(TG_FLOAT64, 0.5, 2), drawn_tensor(TG_FLOAT64, TG_DIMS(20, 2, 1), -1, 1)};
    begin_exports("filter");
    export_step(filter, NULL, in, 2, 3);
    expect_run(in, 1e-6, 1e-6, NULL);
    for (int i = 0; i < 2; i++) {
        in[0] = LIST_OF(TG_FLOAT64, i ? -1 : -3, 2); /* not definite, and singular */
        expect_run(in, 0, 0, NULL);
    }
    build_and_compare();
    const char *run = strstr(exported_text("step0.c"), "step0_run(");
    ck_assert(strstr(run, "loop_") && !strstr(run, "for ("));
}
END_TEST

void add_tests(TCase *cases)
{
    tcase_add_test(cases, reductions_join_their_terms_loops);
    tcase_add_test(cases, a_loop_of_tiny_tensors_is_one_function);
}
