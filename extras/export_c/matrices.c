/* Solves, Cholesky factors and determinants, a matrix at a time. */
#include "extras/export_c/kernel.h"
#include "ops/linear_algebra/solving.h"

/* A determinant may need a matrix of doubles on the stack. */
enum { LONGEST_SIDE = 32 };

static inline int side_of(const struct kernel *kernel) { return (int)last_length(&kernel->a->shape); }

static void lu(struct kernel *kernel)
{
    int n = side_of(kernel);
    LOOP(kernel, matrices_in(&kernel->y->shape), factors_size(n), (int64_t)n * n);
    tgi_code(kernel, "factor_lu$_(&$y, &$a, %d);", n);
}

static void check_regular(struct kernel *kernel)
{
    int64_t size = factors_size(side_of(kernel));
    if (ATTRIBUTE(kernel, bool, "allows_singular") || kernel->c->size == 0) return;
    kernel->starts[C] = size - 1;
    LOOP(kernel, kernel->c->size / size, [C] = size);
    tgi_code(kernel, "if ($c == 0) return " BAD_NUMBERS ";");
}

static void lu_solve(struct kernel *kernel)
{
    tgi_add_batch_loops(kernel);
    tgi_code(kernel, "solve_by_lu$_(&$y, &$b, &$c, %d, %d, %d);", side_of(kernel),
             (int)last_length(&kernel->y->shape), ATTRIBUTE(kernel, bool, "is_transposed"));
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
    int n = side_of(kernel), columns = (int)last_length(&kernel->y->shape);
    tgi_add_batch_loops(kernel);
    tgi_code(kernel,
             "memcpy(&$y, &$b, %d * sizeof *y);\nsubstitute$_(&$y, %d, NULL, &$a, (struct triangle){%d, %d, "
             "%d, false});",
             n * columns, columns, n, is_transposed, ATTRIBUTE(kernel, bool, "lower") != is_transposed);
}

static void cholesky(struct kernel *kernel)
{
    tgi_add_batch_loops(kernel);
    tgi_code(kernel, "if (!factor_cholesky$_(&$y, &$a, %d)) return " BAD_NUMBERS ";", side_of(kernel));
}

static void add_room(struct kernel *kernel)
{
    int n = side_of(kernel);
    if ((n > LONGEST_SIDE || kernel->step->count > 3) && !kernel->exporter->status)
        kernel->exporter->status = tg_fail(TG_ERROR_ARGUMENT,
                                           EXPORTER ": '%s' cannot be exported: determinants are, with %d rows "
                                                    "at most and up to their third derivatives",
                                           kernel->step->who, LONGEST_SIDE);
    tgi_code(kernel, "double room[%d];", n ? n * n : 1);
}

static void determinant(struct kernel *kernel)
{
    int n = side_of(kernel);
    add_room(kernel);
    LOOP(kernel, kernel->y->size, 1, (int64_t)n * n, factors_size(n));
    tgi_code(kernel, "struct scaled found = determinant$_(&$a, &$b, %d, room);\n$y = ($T)(%s);", n,
             kernel->writer->code);
}

static void cofactors(struct kernel *kernel)
{
    add_room(kernel);
    tgi_add_batch_loops(kernel);
    tgi_code(kernel, "find_cofactors$_(&$y, &$a, &$b, &$c, %d, room);", side_of(kernel));
}

static void cofactor_slopes(struct kernel *kernel)
{
    int n = side_of(kernel);
    add_room(kernel);
    tgi_add_batch_loops(kernel);
    tgi_code(
        kernel,
        "for (int place = 0; place < %d; place++) (&$y)[place] = cofactor$_(&$a, &$b, %s, %d, place, room);",
        n * n, kernel->c ? "&$c" : "NULL", n);
}

const struct writer tgi_matrix_writers[] = {
    {"lu", lu},
    {"lu_solve", lu_solve, .check = check_regular},
    {"triangular_solve", triangular_solve, .check = check_diagonals},
    {"cholesky", cholesky},
    {"lu_det", determinant, "ldexp(found.number, found.exponent)"},
    {"lu_log_abs_det", determinant, "log(fabs(found.number)) + found.exponent * 0.6931471805599453"},
    {"cofactors", cofactors},
    {"cofactor_slopes", cofactor_slopes},
    {NULL},
};
