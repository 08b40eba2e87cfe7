#include "tests/host/calls/arguments.h"

void call_reductions(void)
{
    CALL(tg_sum, matrix(), axes());
    CALL(tg_sum_with, matrix(), axes(), true);
    CALL(tg_mean, matrix(), axes());
    CALL(tg_mean_with, matrix(), axes(), true);
    CALL(tg_prod, matrix(), axes());
    CALL(tg_prod_with, matrix(), axes(), true);
    CALL(tg_max, matrix(), axes());
    CALL(tg_max_with, matrix(), axes(), true);
    CALL(tg_min, matrix(), axes());
    CALL(tg_min_with, matrix(), axes(), true);
    CALL(tg_logsumexp, matrix(), axes());
    CALL(tg_logsumexp_with, matrix(), axes(), true);
    CALL(tg_variance, matrix(), axes());
    CALL(tg_variance_with, matrix(), axes(), true);
    CALL(tg_all, flags(), axes());
    CALL(tg_all_with, flags(), axes(), true);
    CALL(tg_any, flags(), axes());
    CALL(tg_any_with, flags(), axes(), true);
    CALL(tg_argmax, matrix(), axis());
    CALL(tg_argmin, matrix(), axis());
    CALL(tg_cumsum, matrix(), axis());
    CALL(tg_cumprod, matrix(), axis());
    CALL(tg_cumsum_with, matrix(), axis(), true, true);
    CALL(tg_cumprod_with, matrix(), axis(), true, true);
    CALL(tg_argsort, matrix(), axis(), true);
    CALL(tg_sort, matrix(), axis(), true);
    CALL(tg_deviation, matrix(), axes());
    CALL(tg_deviation_with, matrix(), axes(), true, positive(1));
    CALL(tg_norm, matrix(), axes());
    CALL(tg_norm_with, matrix(), axes(), true, is_spoiled("NaN") ? NAN : 3);
    CALL(tg_moments, matrix(), axes(), true, RESULTS, RESULTS);
    CALL(tg_top_k, matrix(), amount(1), RESULTS, RESULTS);
}
