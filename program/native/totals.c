#include "program/native/totals.h"

#include "ops/reductions/reduce.h"

static inline double start_of(enum opcode opcode)
{
    return opcode == DO_SUM ? 0 : opcode == DO_LARGEST ? -HUGE_VAL : HUGE_VAL;
}

ALWAYS_INLINE double combined(enum opcode opcode, double a, double b)
{
    if (opcode == DO_SUM) return a + b;
    return isnan(a) || (opcode == DO_LARGEST ? a > b : a < b) ? a : b;
}

/* Each case has a loop of its own, for the compiler to vectorize. Sums of float64 are Knuth's, which find what
 * rounding has lost. */
static void add_to_totals(const struct native *native, enum opcode opcode, double *restrict totals,
                          const void *restrict terms, tg_dtype dtype, int64_t count)
{
    if (opcode != DO_SUM) {
        for (int64_t i = 0; i < count; i++) totals[i] = combined(opcode, totals[i], real_at(terms, i, dtype));
    } else if (dtype == TG_FLOAT32) {
        for (int64_t i = 0; i < count; i++) totals[i] += (double)((const float *)terms)[i];
    } else {
        for (int64_t i = 0; i < count; i++) {
            double term = ((const double *)terms)[i], sum = totals[i] + term, taken = sum - totals[i];
            totals[native->total_count + i] += (totals[i] - (sum - taken)) + (term - taken);
            totals[i] = sum;
        }
    }
}

static void clear(enum opcode opcode, void *sums, tg_dtype dtype, int64_t count)
{
    if (opcode == DO_SUM)
        memset(sums, 0, (size_t)count * dtype_size(dtype));
    else
        for (int64_t i = 0; i < count; i++) set_real_at(sums, i, dtype, start_of(opcode));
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
    for (int64_t i = 0; i < count; i++) {
        if (x->expects_number && isnan(totals[i])) return false;
        set_real_at(results, x->access.offset + i * stride, native->dtype,
                    isfinite(lost[i]) && lost[i] != 0 ? totals[i] + lost[i] : totals[i]);
    }
    return true;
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
