#include "program/passes/hosting.h"

#include <stdlib.h>

#include "ops/shapes/joining.h"

enum { MOST_WASTE = 4 };

static void move_into(struct trace *trace, struct lodging *lodgings, int guest, int host, size_t offset)
{
    struct term *terms = trace->terms;
    lodgings[guest].host = lodgings[host].host = host, lodgings[guest].offset = offset;
    terms[host].last_use = (int)max64(terms[host].last_use, end_of_life(trace, &terms[guest]));
}

/* The steps during which a term holds its place. */
struct life {
    int first, last;
};

static struct life life_of(const struct trace *trace, const struct term *term)
{
    return (struct life){term->step, (int)min64(end_of_life(trace, term), trace->step_count)};
}

static inline double area_of(const struct term *term, struct life life)
{
    return (double)term->value.size * (life.last - life.first + 1);
}

/* The whole is held for as long as any guest is, so none moves in if a small one lives long. */
static void host_parts(struct trace *trace, struct lodging *lodgings, const struct step *step)
{
    const struct term *whole = &trace->terms[*step->out];
    struct life shared = life_of(trace, whole);
    double apart = area_of(whole, shared);
    size_t offset = 0;
    for (int i = 0; i < step->count; offset += bytes_of(value_in(trace, step->in[i++]))) {
        const struct term *root = root_of(trace, step->in[i]);
        struct lodging *lodging = &lodgings[root->root];
        if (!can_move(root) || lodging->host != NO_TERM ||
            root->value.size != value_in(trace, step->in[i])->size)
            continue;
        lodging->host = *step->out, lodging->offset = offset;
        struct life life = life_of(trace, root);
        apart += area_of(root, life);
        shared = (struct life){(int)min64(shared.first, life.first), (int)max64(shared.last, life.last)};
    }
    for (int i = 0; i < step->count; i++) {
        int root = trace->terms[step->in[i]].root;
        if (lodgings[root].host != *step->out) continue;
        if (area_of(whole, shared) <= MOST_WASTE * apart)
            move_into(trace, lodgings, root, *step->out, lodgings[root].offset);
        else
            lodgings[root].host = NO_TERM;
    }
}

/* Whether a larger join has all its parts in a row, and need not stay much longer for it. */
static bool fits_inside(const struct trace *trace, const struct lodging *lodgings, const struct step *step,
                        struct lodging first)
{
    if (first.host == NO_TERM) return false;
    const struct term *whole = &trace->terms[*step->out], *host = &trace->terms[first.host];
    struct life life = life_of(trace, whole), overtime = {life_of(trace, host).last, life.last - 1};
    bool fits = area_of(host, overtime) <= MOST_WASTE * area_of(whole, life);
    for (int i = 0; i < step->count; first.offset += bytes_of(value_in(trace, step->in[i++]))) {
        const struct term *part = &trace->terms[step->in[i]];
        const struct lodging *lodging = &lodgings[part->root];
        fits &= lodging->host == first.host && lodging->offset + part->offset == first.offset;
    }
    return fits;
}

static void house_join(struct trace *trace, struct lodging *lodgings, const struct step *step)
{
    const struct lodging first = lodgings[trace->terms[*step->in].root];
    if (fits_inside(trace, lodgings, step, first))
        move_into(trace, lodgings, *step->out, first.host, first.offset);
    else
        host_parts(trace, lodgings, step);
}

struct listed_join {
    int64_t size;
    int step;
};

static int compare_joins(const void *first, const void *second)
{
    const struct listed_join *a = first, *b = second;
    return a->size == b->size ? a->step - b->step : a->size < b->size ? 1 : -1;
}

tg_status tgi_host_parts_in_joins(struct trace *trace, struct lodging *lodgings, const char *who)
{
    SCOPED struct listed_join *joins = tgi_alloc((size_t)trace->step_count, sizeof *joins, who);
    if (!joins) return TG_ERROR_MEMORY;
    size_t count = 0;
    for (int index = 0; index < trace->step_count; index++) {
        const struct step *step = &trace->steps[index];
        const struct term *whole =
            is_fixed_kernel(step) && is_join(step->op) ? &trace->terms[*step->out] : NULL;
        if (whole && can_move(whole) && product_of(&whole->value.shape, 0, axis_in(step)) == 1)
            joins[count++] = (struct listed_join){whole->value.size, index};
    }
    qsort(joins, count, sizeof *joins, compare_joins);
    for (const struct listed_join *join = joins; join < joins + count; join++)
        if (lodgings[*trace->steps[join->step].out].host == NO_TERM)
            house_join(trace, lodgings, &trace->steps[join->step]);
    return TG_OK;
}
