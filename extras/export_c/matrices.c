/* Solves, Cholesky factors and determinants, a matrix at a time. */
#include "extras/export_c/kernel.h"
#include "ops/linear_algebra/lanes.h"
#include "ops/linear_algebra/pivoting.h"

static inline int side_of(const struct kernel *kernel) { return (int)last_length(&kernel->a->shape); }

static void lu(struct kernel *kernel)
{
    int n = side_of(kernel);
    LOOP(kernel, matrices_in(&kernel->y->shape), factors_size(n), (int64_t)n * n);
    tgi_code(kernel, "for (int at = 0; at < %d; at++) (&$y)[at] = (&$a)[at];\nfactor_lu$_(&$y, %d, ($T)%s);",
             n * n, n, NUMBER(least_pivot_share(kernel->dtype)));
}

static void check_regular(struct kernel *kernel)
{
    int64_t size = factors_size(side_of(kernel));
    if (ATTRIBUTE(kernel, bool, "allows_singular") || kernel->c->size == 0) return;
    kernel->starts[C] = size - 1;
    LOOP(kernel, kernel->c->size / size, [C] = size);
    tgi_code(kernel, "if ($c == 0) return " BAD_NUMBERS ";");
}

/* In the rows at x, by a triangle of the matrix at t. */
static void substitute(struct kernel *kernel, const char *t, bool is_transposed, bool is_lower,
                       bool has_unit_diagonal)
{
    int n = side_of(kernel), columns = (int)last_length(&kernel->y->shape), way = is_lower ? 1 : -1;
    tgi_code(kernel, "substitute_rows$_(x + %d, %d, %d, %s + %d, %d, %d, %d, %d);",
             is_lower ? 0 : (n - 1) * columns, way * columns, columns, t, is_lower ? 0 : n * n - 1,
             way * (is_transposed ? 1 : n), way * (is_transposed ? n : 1), n, has_unit_diagonal);
}

static void copy_rows(struct kernel *kernel, const char *to, const char *to_row, const char *from,
                      const char *from_row)
{
    int columns = (int)last_length(&kernel->y->shape);
    tgi_code(kernel, "for (int row = 0; row < %d; row++) memcpy(%s + %d * %s, %s + %d * %s, %d * sizeof *x);",
             side_of(kernel), to, columns, to_row, from, columns, from_row, columns);
}

static void lu_solve(struct kernel *kernel)
{
    bool is_transposed = ATTRIBUTE(kernel, bool, "is_transposed");
    int n = side_of(kernel);
    struct phrase ordered = tgi_phrase("(int)(&$c)[%d + row]", n * n);
    if (is_transposed) kernel->scratch[kernel->dtype] = n * last_length(&kernel->y->shape);
    tgi_add_batch_loops(kernel);
    tgi_code(kernel, "$T *x = %s;", is_transposed ? PHRASE("%ss", tg_dtype_name(kernel->dtype)) : "&$y");
    copy_rows(kernel, "x", "row", "&$b", is_transposed ? "row" : ordered.text);
    substitute(kernel, "&$c", is_transposed, true, !is_transposed);
    substitute(kernel, "&$c", is_transposed, false, is_transposed);
    if (is_transposed) copy_rows(kernel, "&$y", ordered.text, "x", "row");
}

static void check_diagonals(struct kernel *kernel)
{
    int64_t n = side_of(kernel);
    if (kernel->a->size == 0) return;
    LOOP(kernel, matrices_in(&kernel->a->shape), [A] = n * n);
    LOOP(kernel, n, [A] = n + 1);
    tgi_code(kernel, "if ($a == 0) return " BAD_NUMBERS ";");
}

static void triangular_solve(struct kernel *kernel)
{
    bool is_transposed = ATTRIBUTE(kernel, bool, "is_transposed");
    tgi_add_batch_loops(kernel);
    tgi_code(kernel, "$T *x = &$y;");
    copy_rows(kernel, "x", "row", "&$b", "row");
    substitute(kernel, "&$a", is_transposed, ATTRIBUTE(kernel, bool, "lower") != is_transposed, false);
}

static void cholesky(struct kernel *kernel)
{
    tgi_add_batch_loops(kernel);
    tgi_code(kernel, "if (!factor_cholesky$_(&$y, &$a, %d)) return " BAD_NUMBERS ";", side_of(kernel));
}

/* The writer's code is for one matrix m. */
static void for_each_square(struct kernel *kernel, int directions)
{
    int n = side_of(kernel);
    kernel->scratch[TG_FLOAT64] = max64(scratch_doubles(n, directions), 1);
    kernel->scratch[TG_INT64] = max64(scratch_integers(n), 1);
    tgi_code(kernel, "struct square m = {&$a, %d, %d, float64s, int64s};\n%s", n, kernel->dtype == TG_FLOAT64,
             kernel->writer->code);
}

static void determinant(struct kernel *kernel)
{
    int64_t n = side_of(kernel);
    LOOP(kernel, kernel->y->size, 1, n * n, factors_size(n));
    for_each_square(kernel, 0);
}

static void cofactors(struct kernel *kernel)
{
    tgi_add_batch_loops(kernel);
    for_each_square(kernel, 0);
}

/* A kernel has three inputs at most. */
static void cofactor_slopes(struct kernel *kernel)
{
    int directions = kernel->step->count - 1;
    if (directions > 2 && !kernel->exporter->status)
        kernel->exporter->status =
            tg_fail(TG_ERROR_ARGUMENT,
                    EXPORTER ": '%s' cannot be exported: determinants are, up to their third derivatives",
                    kernel->step->who);
    tgi_add_batch_loops(kernel);
    tgi_code(kernel, "const void *directions[] = {&$b%s};", kernel->c ? ", &$c" : "");
    for_each_square(kernel, directions);
}

const struct writer tgi_matrix_writers[] = {
    {"lu", lu},
    {"lu_solve", lu_solve, .check = check_regular},
    {"triangular_solve", triangular_solve, .check = check_diagonals},
    {"cholesky", cholesky},
    {"lu_det", determinant, "$y = ($T)determinant_of(&m, &$b, false);"},
    {"lu_log_abs_det", determinant, "$y = ($T)determinant_of(&m, &$b, true);"},
    {"cofactors", cofactors, "find_cofactors(&m, &$y, &$b, &$c);"},
    {"cofactor_slopes", cofactor_slopes, "find_cofactor_slopes(&m, &$y, directions, COUNT(directions));"},
    {NULL},
};
