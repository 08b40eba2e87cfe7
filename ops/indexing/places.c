#include "ops/indexing/places.h"

#include "ops/data/convert.h"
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
    start_view(&places->view, table->dtype);
    add_view_axis(&places->view, around.outer, around.length);
    add_view_axis(&places->view, indices->size, 0);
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

/* Picks that follow each other both in a row of the view and among the indices. */
struct stretch {
    int64_t first, count;
    int64_t start, stride, step;
    const void *indices;
};

ALWAYS_INLINE int64_t place_in(struct stretch stretch, int64_t i, tg_dtype index_dtype)
{
    int64_t index =
        index_dtype == TG_INT32 ? ((const int32_t *)stretch.indices)[i] : ((const int64_t *)stretch.indices)[i];
    return stretch.start + i * stretch.stride + index * stretch.step;
}

struct job {
    const struct places *places;
    const struct value *table;
    void (*visit)(const struct job *job, struct stretch stretch);
    void *picked;
    const void *terms;
    struct wide_sums *wide;
};

static void visit_stretches(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const struct job *job = context;
    const struct strided *view = &job->places->view;
    const struct value *indices = job->places->indices;
    int last = view->rank - 1;
    int64_t at[COUNT(view->length)] = {0}, start = 0, index = begin ? begin % indices->size : 0;
    for (int64_t axis = last, rest = begin; rest > 0; rest /= view->length[axis--])
        start += (at[axis] = rest % view->length[axis]) * view->stride[axis];
    while (begin < end) {
        int64_t count = min64(min64(end - begin, indices->size - index), view->length[last] - at[last]);
        job->visit(job, (struct stretch){begin, count, start, view->stride[last], job->places->step,
                                         element_at(indices->data, index, indices->dtype)});
        begin += count;
        if ((index += count) == indices->size) index = 0;
        for (int axis = last; axis >= 0; axis--, count = 1) {
            start += count * view->stride[axis];
            if ((at[axis] += count) < view->length[axis]) break;
            start -= view->length[axis] * view->stride[axis];
            at[axis] = 0;
        }
    }
}

/* ---- Reading ---- */

ALWAYS_INLINE void read_runs(const struct job *job, struct stretch stretch, tg_dtype index_dtype, int64_t bytes)
{
    char *to = (char *)job->picked + stretch.first * bytes;
    const char *from = job->table->data;
    if (stretch.stride == 0 && stretch.step == 1) /* the commonest case, without the products */
        for (int64_t i = 0; i < stretch.count; i++)
            memcpy(to + i * bytes, from + (stretch.start + whole_at(stretch.indices, i, index_dtype)) * bytes,
                   (size_t)bytes);
    else
        for (int64_t i = 0; i < stretch.count; i++)
            memcpy(to + i * bytes, from + place_in(stretch, i, index_dtype) * bytes, (size_t)bytes);
}

ALWAYS_INLINE void read_by(const struct job *job, struct stretch stretch, tg_dtype index_dtype)
{
    int64_t bytes = job->places->run * (int64_t)dtype_size(job->table->dtype);
    switch (bytes) {
    case 1: read_runs(job, stretch, index_dtype, 1); break;
    case 2: read_runs(job, stretch, index_dtype, 2); break;
    case 4: read_runs(job, stretch, index_dtype, 4); break;
    case 8: read_runs(job, stretch, index_dtype, 8); break;
    default: read_runs(job, stretch, index_dtype, bytes);
    }
}

static void read_stretch(const struct job *job, struct stretch stretch)
{
    if (job->places->indices->dtype == TG_INT32)
        read_by(job, stretch, TG_INT32);
    else
        read_by(job, stretch, TG_INT64);
}

void tgi_read_places(void *picked, const struct value *table, const struct places *places)
{
    struct job job = {places, table, read_stretch, picked};
    parallel_for(visit_stretches, &job, places->picks, 1, 0.6 + 0.12 * (double)places->run);
}

/* ---- Adding ---- */

static void add_stretch(const struct job *job, struct stretch stretch)
{
    tg_dtype dtype = job->table->dtype, index_dtype = job->places->indices->dtype;
    int64_t run = job->places->run;
    void *sums = job->table->data;
    const void *terms = const_element_at(job->terms, stretch.first * run, dtype);
    if (run == 1 && dtype == TG_FLOAT32)
        for (int64_t i = 0; i < stretch.count; i++)
            ((float *)sums)[place_in(stretch, i, index_dtype)] += ((const float *)terms)[i];
    else if (run == 1 && dtype == TG_FLOAT64)
        for (int64_t i = 0; i < stretch.count; i++)
            ((double *)sums)[place_in(stretch, i, index_dtype)] += ((const double *)terms)[i];
    else
        for (int64_t i = 0; i < stretch.count; i++)
            tgi_add_run(element_at(sums, place_in(stretch, i, index_dtype) * run, dtype),
                        const_element_at(terms, i * run, dtype), run, dtype);
}

/* Indices that share a counter make this say yes too often, which costs only time. */
static bool may_have_long_sums(const struct places *places)
{
    enum { MOST_FLOAT32_TERMS = 4096, COUNTERS = 4096 };
    if (places->most_repeats <= MOST_FLOAT32_TERMS) return false;
    const struct value *indices = places->indices;
    uint16_t counts[COUNTERS] = {0};
    for (int64_t i = 0; i < indices->size; i++)
        if (++counts[(uint64_t)whole_at(indices->data, i, indices->dtype) % COUNTERS] > MOST_FLOAT32_TERMS)
            return true;
    return false;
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

static void add_stretch_widely(const struct job *job, struct stretch stretch)
{
    struct wide_sums *wide = job->wide;
    int64_t width = wide->width;
    const float *terms = (const float *)job->terms + stretch.first * width;
    for (int64_t i = 0; i < stretch.count; i++, terms += width) {
        int64_t place = place_in(stretch, i, job->places->indices->dtype);
        uint64_t at = (uint64_t)place * UINT64_C(0x9E3779B97F4A7C15) >> (64 - wide->bits);
        while (wide->entries[at].parts && wide->entries[at].place != place)
            at = (at + 1) & ((UINT64_C(1) << wide->bits) - 1);
        struct wide_sum *sum = &wide->entries[at];
        if (!sum->parts) {
            *sum = (struct wide_sum){place, wide->unused};
            wide->unused += width;
            tgi_convert(sum->parts, TG_FLOAT64, (const float *)job->table->data + place * width, TG_FLOAT32,
                        width);
        }
        for (int64_t j = 0; j < width; j++) sum->parts[j] += (double)terms[j];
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
    job.visit = add_stretch_widely;
    job.wide = &wide;
    visit_stretches(&job, 0, job.places->picks, 0);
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
    struct job job = {places, table, add_stretch, .terms = terms};
    if (places->picks == 0) return TG_OK;
    if (part_dtype(table->dtype) == TG_FLOAT32 && may_have_long_sums(places)) return add_widely(job, who);
    visit_stretches(&job, 0, places->picks, 0);
    return TG_OK;
}
