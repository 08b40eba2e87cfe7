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

/* Knuth's sum of two, which finds what rounding has lost. */
ALWAYS_INLINE void add_to_total(enum opcode opcode, struct total *total, double term)
{
    double sum = combined(opcode, total->sum, term), taken = sum - total->sum;
    if (opcode == DO_SUM) total->lost += (total->sum - (sum - taken)) + (term - taken);
    total->sum = sum;
}

static inline int64_t partial_count(const struct native *native, enum duty_kind kind)
{
    return kind == COLUMN_SUMS ? min64(native->block, native->columns) : native->lanes;
}

void tgi_begin_totals(const struct native *native, struct total *totals)
{
    for (enum duty_kind kind = WHOLE_SUMS; kind < DUTY_KINDS; kind++)
        for (const struct duty *duty = native->duties[kind].first; duty < native->duties[kind].end; duty++)
            for (int64_t i = 0, count = totals_in(native, kind) * copies_of_totals(native, kind); i < count;
                 i++)
                totals[duty->first_total + i] = (struct total){start_of(duty->expression.opcode)};
}

void tgi_begin_partial_sums(struct partial_sums *sums)
{
    const struct native *native = sums->native;
    for (enum duty_kind kind = WHOLE_SUMS; kind < DUTY_KINDS; kind++)
        for (const struct duty *duty = native->duties[kind].first; duty < native->duties[kind].end; duty++)
            for (int64_t i = 0, count = partial_count(native, kind); i < count; i++)
                set_real_at((char *)sums->frame + duty->home, i, native->dtype,
                            start_of(duty->expression.opcode));
}

ALWAYS_INLINE void empty_into(struct total *totals, bool are_lanes, void *partials, int64_t count,
                              enum opcode opcode, tg_dtype dtype)
{
    double all = start_of(opcode);
    for (int64_t i = 0; i < count; i++) {
        if (are_lanes)
            all = combined(opcode, all, real_at(partials, i, dtype));
        else
            add_to_total(opcode, &totals[i], real_at(partials, i, dtype));
        set_real_at(partials, i, dtype, start_of(opcode));
    }
    if (are_lanes) add_to_total(opcode, totals, all);
}

void tgi_add_partial_sums(struct partial_sums *sums, enum duty_kind kind)
{
    const struct native *native = sums->native;
    const struct frame *frame = sums->frame;
    int64_t first = kind == ROW_SUMS ? frame->row : kind == COLUMN_SUMS ? frame->column : 0;
    int64_t count = kind == COLUMN_SUMS ? frame->column_end - frame->column : native->lanes;
    if (copies_of_totals(native, kind) > 1) first += sums->part * totals_in(native, kind);
    for (const struct duty *duty = native->duties[kind].first; duty < native->duties[kind].end; duty++) {
        struct total *totals = sums->totals + duty->first_total + first;
        void *partials = (char *)sums->frame + duty->home;
        if (duty->expression.opcode == DO_SUM) /* which gets a loop of its own */
            empty_into(totals, kind != COLUMN_SUMS, partials, count, DO_SUM, native->dtype);
        else
            empty_into(totals, kind != COLUMN_SUMS, partials, count, duty->expression.opcode, native->dtype);
    }
    if (kind == WHOLE_SUMS) sums->terms = 0;
}

bool tgi_end_totals(const struct native *native, struct total *totals, const struct value *out)
{
    for (enum duty_kind kind = WHOLE_SUMS; kind < DUTY_KINDS; kind++)
        for (const struct duty *duty = native->duties[kind].first; duty < native->duties[kind].end; duty++) {
            const struct expression *x = &duty->expression;
            int64_t count = totals_in(native, kind), stride = x->access.row_stride + x->access.column_stride;
            for (int64_t i = 0; i < count; i++) {
                struct total *total = &totals[duty->first_total + i];
                for (int part = 1; part < copies_of_totals(native, kind); part++) {
                    add_to_total(x->opcode, total, total[part * count].sum);
                    total->lost += total[part * count].lost;
                }
                if (x->expects_number && isnan(total->sum)) return false;
                set_real_at(out[x->access.buffer - native->input_count].data, x->access.offset + i * stride,
                            native->dtype,
                            x->opcode == DO_SUM && isfinite(total->sum) ? total->sum + total->lost
                                                                        : total->sum);
            }
        }
    return true;
}
