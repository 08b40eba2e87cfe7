/* Finds runs of pointwise steps over equally many elements. A run goes tile by tile, and what only it reads
 * never exists whole. */
#include "program/passes/passes.h"

enum { LEAST_TILES = 4 }; /* fewer are in the first cache anyway */

static bool is_last_axes_of(const struct value *part, const struct value *whole)
{
    int64_t size = 1;
    for (int back = 1; size < part->size; back++) {
        if (part->shape.at[part->shape.count - back] != whole->shape.at[whole->shape.count - back])
            return false;
        size *= part->shape.at[part->shape.count - back];
    }
    return true;
}

static inline int64_t common_period(int64_t a, int64_t b) { return a == 1 ? b : b == 1 || a == b ? a : 0; }

int64_t tgi_period_of(const struct trace *trace, const struct step *step)
{
    const struct value *out = value_in(trace, *step->out);
    int64_t period = 1;
    for (int i = 0; i < step->count; i++) {
        const struct value *in = value_in(trace, step->in[i]);
        if (in && in->size != out->size)
            period =
                common_period(period, in->size <= TILE_ELEMENTS && is_last_axes_of(in, out) ? in->size : 0);
    }
    return period;
}

static bool can_be_tiled(const struct trace *trace, const struct step *step)
{
    return step->kind == KERNEL_STEP && is_pointwise(step->op) && !step->is_steady &&
           !(step->op->traits & MAY_FAIL) && !step->op->check &&
           value_in(trace, *step->out)->size >= (int64_t)LEAST_TILES * TILE_ELEMENTS &&
           tgi_period_of(trace, step);
}

/* What the chain has made, a step can read only element for element. */
static bool can_join(const struct trace *trace, int first, const struct step *step)
{
    int64_t size = value_in(trace, *trace->steps[first].out)->size;
    if (!can_be_tiled(trace, step) || value_in(trace, *step->out)->size != size) return false;
    for (int i = 0; i < step->count; i++)
        if (step->in[i] != NO_TERM && root_of(trace, step->in[i])->step >= first &&
            value_in(trace, step->in[i])->size != size)
            return false;
    return true;
}

static int end_of_chain(const struct trace *trace, int first)
{
    int last = first;
    int64_t period = tgi_period_of(trace, &trace->steps[first]);
    for (int index = first + 1; index < trace->step_count; index++) {
        const struct step *step = &trace->steps[index];
        if (step->kind == VIEW_STEP) continue;
        if (!can_join(trace, first, step) || !(period = common_period(period, tgi_period_of(trace, step))))
            break;
        last = index;
    }
    return last;
}

/* Free tiles form a stack, so that the warmest is used next. */
struct tiles {
    int *free;
    int free_count, count;
};

static void give_back(struct tiles *tiles, struct term *root, int index)
{
    if (root->home != IN_TILE || root->last_use > index || root->last_use == NO_STEP - 1) return;
    tiles->free[tiles->free_count++] = (int)root->place;
    root->last_use = NO_STEP - 1; /* once, though it may be read twice */
}

static void give_tiles(struct trace *trace, int index, struct tiles *tiles)
{
    const struct step *step = &trace->steps[index];
    if (can_overwrite(trace, step) && trace->terms[*step->out].last_use <= step->chain_end)
        give_back(tiles, root_of(trace, *step->in), index);
    for (int i = 0; i < step->out_count; i++) {
        if (step->out[i] == NO_TERM) continue;
        struct term *out = &trace->terms[step->out[i]];
        if (out->last_use > step->chain_end) continue;
        out->home = IN_TILE;
        out->place = (size_t)(tiles->free_count ? tiles->free[--tiles->free_count] : tiles->count++);
    }
    for (int i = 0; i < step->count + step->out_count; i++) {
        int term = i < step->count ? step->in[i] : step->out[i - step->count];
        if (term != NO_TERM) give_back(tiles, root_of(trace, term), index);
    }
}

tg_status tgi_find_chains(struct trace *trace, const char *who)
{
    int *free = tgi_alloc((size_t)trace->term_count, sizeof(int), who);
    if (!free) return TG_ERROR_MEMORY;
    for (int first = 0; first < trace->step_count; first++) {
        int last = can_be_tiled(trace, &trace->steps[first]) ? end_of_chain(trace, first) : first;
        struct tiles tiles = {free};
        for (int index = first; last > first && index <= last; index++) {
            trace->steps[index].chain_end = last;
            if (trace->steps[index].kind == KERNEL_STEP) give_tiles(trace, index, &tiles);
        }
        first = last;
    }
    tgi_free(free);
    return TG_OK;
}
