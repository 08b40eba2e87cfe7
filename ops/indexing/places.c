#include "ops/indexing/places.h"

#include "ops/elements/convert.h"
#include "ops/elements/moves.h"
#include "ops/indexing/indexing.h"
#include "runtime/platform/pool.h"

void tgi_places_of_slices(struct places *places, const struct value *table, const struct value *indices,
                          int axis)
{
    struct around_axis around = around_axis(&table->shape, axis);
    *places = (struct places){.indices = indices,
                              .step = 1,
                              .run = around.inner,
                              .picks = around.outer * indices->size,
                              .most_repeats = indices->size};
    places->view =
        (struct strided){.rank = 2, .length = {around.outer, indices->size}, .stride = {around.length, 0}};
}

void tgi_places_of_elements(struct places *places, const struct value *table, const struct value *indices,
                            int axis)
{
    *places = (struct places){.indices = indices,
                              .step = stride_of(&table->shape, axis),
                              .run = 1,
                              .picks = indices->size,
                              .most_repeats = indices->shape.at[axis]};
    start_view(&places->view, table->dtype);
    for (int i = 0; i < indices->shape.count; i++)
        add_view_axis(&places->view, indices->shape.at[i], i == axis ? 0 : stride_of(&table->shape, i));
}

/* Picks that follow each other: a part of one row of the view, or several whole rows. */
struct picks {
    int64_t pick, index; /* the numbers of the first */
    int64_t start, stride, step;
    int64_t rows, columns;
    int64_t row_stride, indices_per_row;
    const void *indices;
};

ALWAYS_INLINE int64_t place_in(const struct picks *picks, int64_t column, tg_dtype index_dtype)
{
    return picks->start + column * picks->stride +
           whole_at(picks->indices, picks->index + column, index_dtype) * picks->step;
}

/* The commonest case, where the products would show. */
static inline bool is_plain(const struct picks *picks) { return picks->stride == 0 && picks->step == 1; }

ALWAYS_INLINE void drop_row(struct picks *picks)
{
    picks->pick += picks->columns;
    picks->index += picks->indices_per_row;
    picks->start += picks->row_stride;
    picks->rows--;
}

struct job {
    const struct places *places;
    const struct value *table;
    void (*visit)(const struct job *job, struct picks picks);
    void *picked;
    const void *terms;
    struct wide_sums *wide;
};

static void visit_picks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    const struct places *places = job->places;
    const struct strided *view = &places->view;
    int last = view->rank - 1;
    bool repeats_indices = places->picks > places->indices->size;
    int64_t at[COUNT(view->length)] = {0}, width = view->length[last];
    struct picks picks = {.stride = view->stride[last],
                          .step = places->step,
                          .row_stride = last ? view->stride[last - 1] : 0,
                          .indices_per_row = repeats_indices ? 0 : width,
                          .indices = places->indices->data};
    for (int64_t axis = last, rest = begin; rest > 0; rest /= view->length[axis--])
        picks.start += (at[axis] = rest % view->length[axis]) * view->stride[axis];
    for (picks.pick = begin; picks.pick < end; picks.pick += picks.rows * picks.columns) {
        picks.index = repeats_indices ? at[last] : picks.pick;
        picks.columns = min64(end - picks.pick, width - at[last]);
        picks.rows = last && picks.columns == width ? view->length[last - 1] - at[last - 1] : 1;
        if (picks.rows * picks.columns > end - picks.pick) picks.rows = (end - picks.pick) / width;
        job->visit(job, picks);
        for (int64_t axis = last, count = picks.columns; axis >= 0; count = axis-- == last ? picks.rows : 1) {
            picks.start += count * view->stride[axis];
            if ((at[axis] += count) < view->length[axis]) break;
            picks.start -= view->length[axis] * view->stride[axis];
            at[axis] = 0;
        }
    }
}

/* ---- Reading ---- */

ALWAYS_INLINE void read_runs(const struct job *job, struct picks picks, tg_dtype index_dtype, int64_t bytes)
{
    char *to = job->picked;
    const char *from = job->table->data;
    for (; picks.rows > 0; drop_row(&picks))
#pragma GCC unroll 4
        for (int64_t i = 0; i < picks.columns; i++)
            memcpy(to + (picks.pick + i) * bytes, from + place_in(&picks, i, index_dtype) * bytes,
                   (size_t)bytes);
}

ALWAYS_INLINE void read_by(const struct job *job, struct picks picks, tg_dtype index_dtype)
{
    int64_t bytes = job->places->run * (int64_t)dtype_size(job->table->dtype);
    if (is_plain(&picks) && (bytes == 4 || bytes == 8)) {
        picks.stride = 0, picks.step = 1;
        if (bytes == 4)
            read_runs(job, picks, index_dtype, 4);
        else
            read_runs(job, picks, index_dtype, 8);
        return;
    }
    switch (bytes) {
    case 1: read_runs(job, picks, index_dtype, 1); break;
    case 2: read_runs(job, picks, index_dtype, 2); break;
    case 4: read_runs(job, picks, index_dtype, 4); break;
    case 8: read_runs(job, picks, index_dtype, 8); break;
    default: read_runs(job, picks, index_dtype, bytes);
    }
}

/* Only slices are longer than an element, and their picks are plain. */
static inline struct moves runs_of(const struct job *job, const struct picks *picks, int64_t bytes)
{
    tg_dtype dtype = job->places->indices->dtype;
    return (struct moves){.to_step = bytes,
                          .from_step = bytes,
                          .count = picks->columns,
                          .bytes = bytes,
                          .indices = const_element_at(picks->indices, picks->index, dtype),
                          .index_dtype = dtype};
}

static void read_picks(const struct job *job, struct picks picks)
{
    int64_t bytes = job->places->run * (int64_t)dtype_size(job->table->dtype);
    if (bytes >= SHORTEST_VECTOR_COPY && bytes <= LONGEST_VECTOR_COPY)
        for (; picks.rows > 0; drop_row(&picks)) {
            struct moves runs = runs_of(job, &picks, bytes);
            runs.to = (char *)job->picked + picks.pick * bytes;
            runs.from = (const char *)job->table->data + picks.start * bytes;
            move_loops(TG_FLOAT32)->copy(&runs);
        }
    else if (job->places->indices->dtype == TG_INT32)
        read_by(job, picks, TG_INT32);
    else
        read_by(job, picks, TG_INT64);
}

void tgi_read_places(void *picked, const struct value *table, const struct places *places)
{
    struct job job = {places, table, read_picks, picked};
    parallel_for(visit_picks, &job, places->picks, 1, 0.6 + 0.12 * (double)places->run);
}

/* ---- Adding ---- */

ALWAYS_INLINE void add_reals(const struct job *job, struct picks picks, tg_dtype index_dtype, tg_dtype dtype)
{
    void *sums = job->table->data;
    const void *terms = job->terms;
    for (; picks.rows > 0; drop_row(&picks))
#pragma GCC unroll 2
        for (int64_t i = 0; i < picks.columns; i++)
            if (dtype == TG_FLOAT32)
                ((float *)sums)[place_in(&picks, i, index_dtype)] += ((const float *)terms)[picks.pick + i];
            else
                ((double *)sums)[place_in(&picks, i, index_dtype)] += ((const double *)terms)[picks.pick + i];
}

ALWAYS_INLINE void add_by(const struct job *job, struct picks picks, tg_dtype index_dtype)
{
    tg_dtype dtype = job->table->dtype;
    int64_t run = job->places->run;
    if (run == 1 && dtype == TG_FLOAT32)
        add_reals(job, picks, index_dtype, TG_FLOAT32);
    else if (run == 1 && dtype == TG_FLOAT64 && is_plain(&picks))
        picks.stride = 0, picks.step = 1, add_reals(job, picks, index_dtype, TG_FLOAT64);
    else if (run == 1 && dtype == TG_FLOAT64)
        add_reals(job, picks, index_dtype, TG_FLOAT64);
    else
        for (; picks.rows > 0; drop_row(&picks))
            for (int64_t i = 0; i < picks.columns; i++)
                tgi_add_run(element_at(job->table->data, place_in(&picks, i, index_dtype) * run, dtype),
                            const_element_at(job->terms, (picks.pick + i) * run, dtype), run, dtype);
}

static void add_picks(const struct job *job, struct picks picks)
{
    int64_t bytes = job->places->run * (int64_t)dtype_size(job->table->dtype);
    if (job->places->run > 1 && dtype_in(job->table->dtype, REAL_DTYPES))
        for (; picks.rows > 0; drop_row(&picks)) {
            struct moves runs = runs_of(job, &picks, bytes);
            runs.to = (char *)job->table->data + picks.start * bytes;
            runs.from = (const char *)job->terms + picks.pick * bytes;
            move_loops(job->table->dtype)->add(&runs);
        }
    else if (job->places->indices->dtype == TG_INT32)
        add_by(job, picks, TG_INT32);
    else
        add_by(job, picks, TG_INT64);
}

enum { MOST_FLOAT32_TERMS = 4096 };

/* No index comes more often than its last two bits do, and those can be counted in vectors. */
ALWAYS_INLINE int64_t most_with_one_ending(const struct value *indices, tg_dtype dtype)
{
    uint32_t low = 0, high = 0, both = 0;
    for (int64_t i = 0; i < indices->size; i++) {
        uint32_t index = (uint32_t)whole_at(indices->data, i, dtype);
        low += index & 1, high += index >> 1 & 1, both += index & index >> 1 & 1;
    }
    return max64(max64(both, indices->size - (low + high - both)), max64(low, high) - both);
}

/* Indices that share a counter make this say yes too often, which costs only time. */
ALWAYS_INLINE bool is_any_frequent(const struct value *indices, tg_dtype dtype)
{
    enum { COUNTERS = 4096 };
    if (indices->size / 4 < MOST_FLOAT32_TERMS && most_with_one_ending(indices, dtype) <= MOST_FLOAT32_TERMS)
        return false;
    uint16_t counts[COUNTERS] = {0};
#pragma GCC unroll 4
    for (int64_t i = 0; i < indices->size; i++)
        if (++counts[(uint64_t)whole_at(indices->data, i, dtype) % COUNTERS] > MOST_FLOAT32_TERMS) return true;
    return false;
}

bool tgi_has_frequent_index(const struct value *indices)
{
    if (indices->size <= MOST_FLOAT32_TERMS) return false;
    return indices->dtype == TG_INT32 ? is_any_frequent(indices, TG_INT32) : is_any_frequent(indices, TG_INT64);
}

static bool may_have_long_sums(const struct places *places)
{
    return places->most_repeats > MOST_FLOAT32_TERMS && tgi_has_frequent_index(places->indices);
}

/* Sums in order of arrival cannot be pairwise, so long ones are kept in double. A hash table finds them. */
struct wide_sums {
    struct wide_sum {
        int64_t place;
        double *parts; /* NULL in an empty entry */
    } * entries;
    int bits;
    int64_t width; /* the floats in a run */
    double *unused;
};

/* A place's sum starts from what the table holds. */
static double *wide_sum_at(const struct job *job, int64_t place)
{
    struct wide_sums *wide = job->wide;
    uint64_t at = (uint64_t)place * UINT64_C(0x9E3779B97F4A7C15) >> (64 - wide->bits);
    while (wide->entries[at].parts && wide->entries[at].place != place)
        at = (at + 1) & ((UINT64_C(1) << wide->bits) - 1);
    struct wide_sum *sum = &wide->entries[at];
    if (sum->parts) return sum->parts;
    *sum = (struct wide_sum){place, wide->unused};
    wide->unused += wide->width;
    tgi_convert(sum->parts, TG_FLOAT64, (const float *)job->table->data + place * wide->width, TG_FLOAT32,
                wide->width);
    return sum->parts;
}

static void add_picks_widely(const struct job *job, struct picks picks)
{
    int64_t width = job->wide->width;
    const float *terms = (const float *)job->terms + picks.pick * width;
    for (; picks.rows > 0; drop_row(&picks)) {
        for (int64_t i = 0; i < picks.columns; i++, terms += width) {
            double *parts = wide_sum_at(job, place_in(&picks, i, job->places->indices->dtype));
            for (int64_t j = 0; j < width; j++) parts[j] += (double)terms[j];
        }
    }
}

static tg_status add_widely(struct job job, const char *who)
{
    const struct value *table = job.table;
    int64_t most_sums = min64(job.places->picks, table->size / job.places->run);
    struct wide_sums wide = {.bits = 64 - __builtin_clzll(2 * (uint64_t)most_sums - 1),
                             .width = job.places->run * (table->dtype == TG_COMPLEX64 ? 2 : 1)};
    size_t entries = (size_t)1 << wide.bits, entry_bytes = entries * sizeof *wide.entries;
    void *room = tgi_alloc(1, entry_bytes + (size_t)(most_sums * wide.width) * sizeof(double), who);
    if (!room) return TG_ERROR_MEMORY;
    wide.entries = memset(room, 0, entry_bytes);
    wide.unused = (void *)(wide.entries + entries);
    job.visit = add_picks_widely;
    job.wide = &wide;
    visit_picks(&job, 0, job.places->picks, 0);
    for (const struct wide_sum *sum = wide.entries; sum < wide.entries + entries; sum++)
        if (sum->parts)
            tgi_convert((float *)table->data + sum->place * wide.width, TG_FLOAT32, sum->parts, TG_FLOAT64,
                        wide.width);
    tgi_free(room);
    return TG_OK;
}

tg_status tgi_add_to_places(const struct value *table, const struct places *places, const void *terms,
                            const char *who)
{
    struct job job = {places, table, add_picks, .terms = terms};
    if (places->picks == 0) return TG_OK;
    if (part_dtype(table->dtype) == TG_FLOAT32 && may_have_long_sums(places)) return add_widely(job, who);
    visit_picks(&job, 0, places->picks, 0);
    return TG_OK;
}
