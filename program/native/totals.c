#include "program/native/totals.h"

#include "ops/elements/convert.h"
#include "ops/elements/reals.h"

static inline double start_of(enum opcode opcode)
{
    return opcode == DO_SUM ? -0.0 : opcode == DO_LARGEST ? -HUGE_VAL : HUGE_VAL;
}

ALWAYS_INLINE double combined(enum opcode opcode, double a, double b)
{
    if (opcode == DO_SUM) return a + b;
    return isnan(a) || (opcode == DO_LARGEST ? a > b : a < b) ? a : b;
}

/* Knuth's sum, which finds what rounding has lost. */
ALWAYS_INLINE void add_exactly(double *total, double *lost, double term)
{
    double sum = *total + term, taken = sum - *total;
    *lost += (*total - (sum - taken)) + (term - taken);
    *total = sum;
}

/* Each case has a loop of its own, for the compiler to vectorize. */
static void add_to_totals(const struct native *native, enum opcode opcode, double *restrict totals,
                          const void *restrict terms, tg_dtype dtype, int64_t count)
{
    double *restrict lost = totals + native->total_count;
    if (opcode != DO_SUM) {
        for (int64_t i = 0; i < count; i++) totals[i] = combined(opcode, totals[i], real_at(terms, i, dtype));
    } else if (dtype == TG_FLOAT32) {
        for (int64_t i = 0; i < count; i++) totals[i] += (double)((const float *)terms)[i];
    } else {
        for (int64_t i = 0; i < count; i++) add_exactly(&totals[i], &lost[i], ((const double *)terms)[i]);
    }
}

static void clear(enum opcode opcode, void *sums, tg_dtype dtype, int64_t count)
{
    double start = start_of(opcode);
    if (dtype == TG_FLOAT32)
        for (int64_t i = 0; i < count; i++) ((float *)sums)[i] = (float)start;
    else
        for (int64_t i = 0; i < count; i++) ((double *)sums)[i] = start;
}

/* The sum of a vector's lanes, which it clears. */
static inline double take_lanes(void *vector, tg_dtype dtype, int lanes)
{
    typedef float floats __attribute__((vector_size(16), may_alias));
    typedef double doubles __attribute__((vector_size(16), may_alias));
    if (dtype == TG_FLOAT32) {
        floats sum = -(floats){0};
        for (floats *group = vector; lanes > 0; lanes -= 4) sum += *group, *group++ = -(floats){0};
        return (double)(sum[0] + sum[2]) + (double)(sum[1] + sum[3]);
    }
    doubles sum = -(doubles){0};
    for (doubles *group = vector; lanes > 0; lanes -= 2) sum += *group, *group++ = -(doubles){0};
    return sum[0] + sum[1];
}

void tgi_begin_totals(const struct native *native, double *totals)
{
    clear(DO_SUM, totals + native->total_count, TG_FLOAT64, native->total_count);
    for (enum duty_kind kind = WHOLE_SUMS; kind < DUTY_KINDS; kind++)
        for (const struct duty *duty = native->duties[kind].first; duty < native->duties[kind].end; duty++)
            clear(duty->expression.opcode, totals + duty->first_total, TG_FLOAT64,
                  totals_in(native, kind) * copies_of_totals(native, kind));
}

void tgi_begin_partial_sums(struct partial_sums *sums)
{
    const struct native *native = sums->native;
    for (enum duty_kind kind = WHOLE_SUMS; kind < DUTY_KINDS; kind++)
        for (const struct duty *duty = native->duties[kind].first; duty < native->duties[kind].end; duty++)
            clear(duty->expression.opcode, (char *)sums->frame + duty->home, native->dtype,
                  reals_at_home(native, kind));
}

void tgi_add_partial_sums(struct partial_sums *sums, enum duty_kind kind)
{
    const struct native *native = sums->native;
    const struct frame *frame = sums->frame;
    int64_t first = kind == ROW_SUMS ? frame->row : kind == COLUMN_SUMS ? frame->column : 0;
    if (copies_of_totals(native, kind) > 1) first += sums->part * totals_in(native, kind);
    for (const struct duty *duty = native->duties[kind].first; duty < native->duties[kind].end; duty++) {
        enum opcode opcode = duty->expression.opcode;
        double *totals = sums->totals + duty->first_total + first, all = start_of(opcode);
        void *partials = (char *)sums->frame + duty->home;
        if (kind != COLUMN_SUMS && opcode == DO_SUM) {
            add_exactly(totals, totals + native->total_count,
                        take_lanes(partials, native->dtype, native->lanes));
            continue;
        }
        int64_t count = kind == COLUMN_SUMS ? frame->column_end - frame->column : native->lanes;
        if (kind == COLUMN_SUMS) {
            add_to_totals(native, opcode, totals, partials, native->dtype, count);
        } else {
            for (int lane = 0; lane < count; lane++)
                all = combined(opcode, all, real_at(partials, lane, native->dtype));
            add_to_totals(native, opcode, totals, &all, TG_FLOAT64, 1);
        }
        clear(opcode, partials, native->dtype, count);
    }
    if (kind == WHOLE_SUMS) sums->terms = 0;
}

static bool write_totals(const struct native *native, enum duty_kind kind, const struct expression *x,
                         double *totals, void *results)
{
    int64_t count = totals_in(native, kind), stride = x->access.row_stride + x->access.column_stride;
    double *lost = totals + native->total_count;
    for (int part = 1; part < copies_of_totals(native, kind); part++) {
        add_to_totals(native, x->opcode, totals, totals + part * count, TG_FLOAT64, count);
        for (int64_t i = 0; i < count; i++) lost[i] += lost[part * count + i];
    }
    int64_t nans = 0;
    for (int64_t i = 0; i < count; i++) {
        double mended = totals[i] + lost[i];
        /* An infinite total has lost a NaN, and a -0 keeps its sign. */
        totals[i] = isnan(mended) || lost[i] == 0 ? totals[i] : mended;
        nans += isnan(totals[i]) ? 1 : 0;
    }
    results = element_at(results, x->access.offset, native->dtype);
    if (stride == 1 && count > 1)
        tgi_convert(results, native->dtype, totals, TG_FLOAT64, count);
    else
        for (int64_t i = 0; i < count; i++) set_real_at(results, i * stride, native->dtype, totals[i]);
    return !x->expects_number || nans == 0;
}

bool tgi_end_totals(const struct native *native, double *totals, const struct value *out)
{
    for (enum duty_kind kind = WHOLE_SUMS; kind < DUTY_KINDS; kind++)
        for (const struct duty *duty = native->duties[kind].first; duty < native->duties[kind].end; duty++)
            if (!write_totals(native, kind, &duty->expression, totals + duty->first_total,
                              out[duty->expression.access.buffer - native->input_count].data))
                return false;
    return true;
}
