/* What counts as the same result, and the count of what has been compared. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "tests/sweep/sweep.h"

/* There are more. Fewer means that samples have gone missing. */
enum { FEWEST_CASES = 2350 };

static char complaint[512];

#define COMPLAIN(...) (snprintf(complaint, sizeof complaint, __VA_ARGS__), complaint)

static double tolerance_of(tg_dtype dtype)
{
    if (dtype == TG_BFLOAT16) return 0x1p-6;
    return dtype == TG_FLOAT64 || dtype == TG_COMPLEX128 ? 1e-11 : 2e-5;
}

static const char *wrong_integers(tg_tensor *got, tg_tensor *expected)
{
    const int64_t *a = tg_data(tg_cast(got, TG_INT64)), *b = tg_data(tg_cast(expected, TG_INT64));
    for (int64_t i = 0; i < tg_size(got); i++)
        if (a[i] != b[i])
            return COMPLAIN("element %lld is %lld, not %lld", (long long)i, (long long)a[i], (long long)b[i]);
    return NULL;
}

static const double *doubles_of(tg_tensor *x)
{
    if (is_among(tg_dtype_of(x), CODES)) x = tg_dequantize(x);
    return tg_data(tg_cast(x, is_among(tg_dtype_of(x), COMPLEX) ? TG_COMPLEX128 : TG_FLOAT64));
}

static bool has_word(const char *words, const char *word)
{
    for (const char *at = words; (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (at[strlen(word)] == ' ' || !at[strlen(word)])) return true;
    return false;
}

enum rigour {
    SAME_ELEMENTS,
    SAME_FINITENESS, /* a NaN may stand for an infinity */
    SAME_WHERE_FINITE,
    SAME_SHAPE,
};

#define ON(feed) (1U << (feed##_FEED))
#define NOT_FINITE (ON(NAN) | ON(LAST_NAN) | ON(INFINITY) | ON(MINUS_INFINITY))

/* Where mathematics, in floats, leaves two ways of computing a thing free to differ. */
static const struct latitude {
    const char *ops;
    unsigned feeds;
    int from_order;
    enum rigour rigour;
} latitudes[] = {
    /* A weight of 0 times a NaN may be left out or computed. */
    {"attention attention_with lstm gru", NOT_FINITE, 1, SAME_WHERE_FINITE},
    {"attention", ON(LAST_NAN), 0, SAME_WHERE_FINITE}, /* a value that a later query sees */
    /* There is no derivative at these. */
    {"pow", ON(NEGATIVE) | ON(ZERO), 2, SAME_WHERE_FINITE},
    /* Rounding, times a large input, is all that there is to these. */
    {"attention attention_with", ON(UNEVEN) | ON(HUGE) | ON(LARGEST), 1, SAME_SHAPE},
    {"qr det", ON(UNEVEN), 2, SAME_SHAPE},
};

/* On the way to a second derivative an extreme number overflows, or meets a 0, in one order and not in another.
 */
static enum rigour rigour_of(const struct sweep_case *c, int feed, int order)
{
    for (const struct latitude *row = latitudes; row < latitudes + COUNT(latitudes); row++)
        if ((row->feeds >> feed & 1) && order >= row->from_order && has_word(row->ops, c->sample.op))
            return row->rigour;
    /* Weights have both signs, so a sum may overflow in one order and not in another. */
    if (feed == LARGEST_FEED && c->weights[1]) return SAME_WHERE_FINITE;
    return order == 0 ? SAME_ELEMENTS : order == 1 || feed < UNEVEN_FEED ? SAME_FINITENESS : SAME_WHERE_FINITE;
}

static bool agree(double got, double expected, double bound, enum rigour rigour)
{
    if (isfinite(got) && isfinite(expected)) return fabs(got - expected) <= bound;
    if (rigour == SAME_ELEMENTS) return isnan(expected) ? isnan(got) : got == expected;
    return rigour == SAME_WHERE_FINITE || !isfinite(got) == !isfinite(expected);
}

/* Errors count against the tensor's largest element, or against 1, where terms of that size may have cancelled.
 * But the result of tiny inputs must not vanish. */
const char *wrong_output(const struct sweep_case *c, int feed, int order, tg_tensor *got, tg_tensor *expected)
{
    tg_dtype dtype = tg_dtype_of(expected);
    enum rigour rigour = rigour_of(c, feed, order);
    const char *wrong = wrong_shape(got, dtype, tg_shape(expected));
    if (wrong || rigour == SAME_SHAPE) return wrong;
    if (is_among(dtype, INTEGERS | BOOLS)) return wrong_integers(got, expected);

    const double *a = doubles_of(got), *b = doubles_of(expected);
    int64_t count = tg_size(got) * (is_among(dtype, COMPLEX) ? 2 : 1);
    double tolerance = tolerance_of(is_among(c->dtype, FLOATS) && dtype == TG_FLOAT64 ? c->dtype : dtype);
    double scale =
        feed == TINY_FEED && order == 0 ? (tolerance > 1e-9 ? (double)FLT_MIN : DBL_MIN) / tolerance : 1;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(b[i])) scale = fmax(scale, fabs(b[i]));
    for (int64_t i = 0; i < count; i++)
        if (!agree(a[i], b[i], tolerance * scale, rigour))
            return COMPLAIN("element %lld is %.9g, not %.9g", (long long)i, a[i], b[i]);
    return NULL;
}

void tally_fault(struct tally *tally, const struct sweep_case *c, int feed, const char *what, const char *wrong)
{
    if (!wrong) return;
    fprintf(stderr, "%s: %s (%s) on %s: %s: %s\n", tally->form, c->sample.op, c->setting, feed_name(feed), what,
            wrong);
    tally->wrong++;
}

void tally_run(struct tally *tally, const struct sweep_case *c, const struct run *eager, tg_status status,
               tg_tensor *const *outputs)
{
    static const char *const kinds[] = {"the result", "a gradient", "a second derivative"};
    tally_feed(tally, c, eager->feed);
    if (eager->status && (!status || eager->feed == PLAIN_FEED))
        tally_fault(tally, c, eager->feed, "the status", "the eager call fails");
    if (status && !eager->status) tally_fault(tally, c, eager->feed, "it fails", tg_error_message());
    tg_error_clear();
    for (int i = 0; !status && !eager->status && i < c->output_count; i++) {
        int order = (i > 0) + (i > c->moving_count);
        char what[64];
        snprintf(what, sizeof what, "output %d, %s", i, kinds[order]);
        tg_scope_begin();
        tally_fault(tally, c, eager->feed, what,
                    wrong_output(c, eager->feed, order, outputs[i], eager->outputs[i]));
        tg_scope_end();
    }
}

static inline bool is_last(const struct refusal *row) { return !row || !(row->ops || row->dtypes); }

/* The first row that covers the case, or -1. */
static int refusal_of(const struct tally *tally, const struct sweep_case *c)
{
    for (const struct refusal *row = tally->refusals; !is_last(row); row++)
        if ((!row->ops || has_word(row->ops, c->sample.op)) &&
            (!row->dtypes || is_among(c->dtype, row->dtypes)) && c->order >= row->from_order)
            return (int)(row - tally->refusals);
    return -1;
}

bool may_refuse(const struct tally *tally, const struct sweep_case *c) { return refusal_of(tally, c) >= 0; }

/* A dtype that the form lacks may be met first in a cast, or in an input. */
void tally_refusal(struct tally *tally, const struct sweep_case *c)
{
    int row = refusal_of(tally, c);
    const char *message = tg_error_message();
    bool names_dtype = tg_error() == TG_ERROR_DTYPE && strstr(message, tg_dtype_name(c->dtype));
    if (row < 0)
        tally_fault(tally, c, PLAIN_FEED, "a refusal that is not listed", message);
    else if (!strstr(message, c->sample.op) && !(tally->refusals[row].dtypes && names_dtype))
        tally_fault(tally, c, PLAIN_FEED, "a refusal that does not name the op", message);
    if (row >= 0) tally->needed |= UINT64_C(1) << row;
    for (int feed = 0; feed < FEED_COUNT; feed++) tally_feed(tally, c, feed);
    tg_error_clear();
}

const char *wrong_tally(const struct tally *tally)
{
    if (tally->wrong) return COMPLAIN("%s: %d faults, which stderr lists", tally->form, tally->wrong);
    if (case_count() < FEWEST_CASES || case_count() == MOST_CASES)
        return COMPLAIN("there are %d cases, which are too few or too many to list", case_count());
    for (int i = 0; i < case_count(); i++) {
        if (tally->feeds_run[i] == (1 << FEED_COUNT) - 1) continue;
        tg_scope_begin();
        struct sweep_case c = case_at(i);
        tg_scope_end();
        if (c.order >= tally->from_order)
            return COMPLAIN("%s: %s (%s) has not run on every feed", tally->form, c.sample.op, c.setting);
    }
    for (int row = 0; tally->refusals && !is_last(&tally->refusals[row]); row++)
        if (!(tally->needed >> row & 1)) return COMPLAIN("%s: refusal %d is never made", tally->form, row);
    return NULL;
}
