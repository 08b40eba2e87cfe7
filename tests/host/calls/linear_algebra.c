#include "tests/host/calls/arguments.h"

static tg_tensor *identity(void) { return numeric(PREPARED(tg_eye(TG_FLOAT32, 2, 2))); }

/* Large enough for products on the pool, and for LAPACK. */
static tg_tensor *large_identity(int64_t side) { return handle(PREPARED(tg_eye(TG_FLOAT64, side, side))); }

void call_linear_algebra(void)
{
    CALL(tg_cholesky, identity());
    CALL(tg_cholesky, large_identity(260));
    CALL(tg_solve, identity(), matching());
    CALL(tg_triangular_solve, identity(), matching(), false);
    CALL(tg_inverse, identity());
    CALL(tg_det, matrix());
    CALL(tg_log_abs_det, identity());
    CALL(tg_qr, matrix(), RESULTS, RESULTS);
    CALL(tg_eigh, identity(), RESULTS, RESULTS);
    CALL(tg_eigenvalues, identity());
    CALL(tg_svd, matrix(), RESULTS, RESULTS, RESULTS);
    CALL(tg_svd, large_identity(40), RESULTS, RESULTS, RESULTS);
    CALL(tg_singular_values, matrix());
}
