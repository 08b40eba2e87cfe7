/* Each kind of line is brought down to the next:
 *
 *   real                  a complex line of half the length, or of the same if that is odd
 *   with a large prime    a convolution of some longer, smooth length (Bluestein)
 *   smooth and long       a matrix, whose columns and then rows are transformed
 *   short                 a sweep, which takes a vector's width of lines at once */
#include "ops/fourier/transform.h"

#include <math.h>

#include "ops/fourier/fourier_loops.h"
#include "runtime/platform/pool.h"

enum { FEWEST_ROWS = 4, MOST_ALLOCATIONS = 16 };

/* A sweep's lanes need other lines, and its scratch must stay in the cache. */
enum { LONGEST_LONE_SWEEP = 64, LONGEST_FULL_SWEEP = 512 };

struct plan {
    const struct transform *transform;
    const struct fourier_loops *loops;
    const struct value *to, *from;
    const char *who;
    tg_dtype dtype;              /* complex */
    int64_t length, smooth;      /* of the complex line, and of what is transformed for it */
    struct stages down, across;  /* the matrix's columns and rows; a short line is one row */
    const struct circle *circle; /* of order `smooth` */
    void *lane_roots, *vector_roots, *real_roots, *chirp, *filter;
    int64_t group;                              /* lines that are done together */
    int line_workers, sweep_workers;            /* one of them is 1 */
    void *blocks, *matrices, *padded, *widened; /* scratch, for each worker */
    void *allocations[MOST_ALLOCATIONS];
    int allocation_count;
    bool has_failed;
};

static void *at(const struct plan *plan, void *numbers, int64_t index)
{
    return element_at(numbers, index, plan->dtype);
}

static size_t bytes_in(const struct plan *plan, int64_t count)
{
    return (size_t)count * dtype_size(plan->dtype);
}

/* ---- Running ---- */

/* Lines of complex numbers. The two arrays may be one. */
struct lines {
    void *to;
    const void *from;
    int64_t count, to_stride, from_stride;
};

struct sweep_job {
    const struct plan *plan;
    struct sweep sweep;
    int first_worker;
};

static int64_t block_size(const struct plan *plan) { return 2 * plan->across.length * plan->loops->width; }

static void sweep_range(void *context, int64_t begin, int64_t end, int worker)
{
    const struct sweep_job *job = context;
    const struct plan *plan = job->plan;
    plan->loops->sweep(&job->sweep, begin, end,
                       at(plan, plan->blocks, (job->first_worker + worker) * block_size(plan)));
}

static void run_sweep(const struct plan *plan, struct sweep sweep, int64_t lines, int worker)
{
    tgi_run_on_workers(sweep_range, &(struct sweep_job){plan, sweep, worker}, lines, plan->loops->width,
                       plan->sweep_workers);
}

static void transform_long_line(const struct plan *plan, void *to, const void *from, double scale, int worker)
{
    int64_t rows = plan->down.length, columns = plan->across.length;
    void *transposed = at(plan, plan->matrices, worker * plan->smooth);
    run_sweep(
        plan,
        (struct sweep){
            &plan->down, from, transposed, {columns, 1}, {1, rows}, 1, plan->lane_roots, plan->vector_roots},
        columns, worker);
    run_sweep(plan, (struct sweep){&plan->across, transposed, to, {rows, 1}, {rows, 1}, scale}, rows, worker);
}

static void transform_smooth(const struct plan *plan, struct lines lines, double scale, int worker)
{
    if (plan->down.length > 1)
        transform_long_line(plan, lines.to, lines.from, scale, worker);
    else
        run_sweep(plan,
                  (struct sweep){
                      &plan->across, lines.from, lines.to, {1, lines.from_stride}, {1, lines.to_stride}, scale},
                  lines.count, worker);
}

/* The conjugates make the second transform an inverse one. */
static void convolve_with_chirp(const struct plan *plan, struct lines lines, int worker)
{
    int64_t length = plan->length, smooth = plan->smooth;
    void *padded = at(plan, plan->padded, worker * plan->group * smooth);
    struct lines in_place = {padded, padded, lines.count, smooth, smooth};
    for (int64_t i = 0; i < lines.count; i++) {
        plan->loops->multiply(at(plan, padded, i * smooth),
                              const_element_at(lines.from, i * lines.from_stride, plan->dtype), plan->chirp,
                              length, false);
        memset(at(plan, padded, i * smooth + length), 0, bytes_in(plan, smooth - length));
    }
    transform_smooth(plan, in_place, 1, worker);
    for (int64_t i = 0; i < lines.count; i++)
        plan->loops->multiply(at(plan, padded, i * smooth), at(plan, padded, i * smooth), plan->filter, smooth,
                              true);
    transform_smooth(plan, in_place, 1, worker);
    for (int64_t i = 0; i < lines.count; i++)
        plan->loops->multiply(at(plan, lines.to, i * lines.to_stride), at(plan, padded, i * smooth),
                              plan->chirp, length, true);
}

static void transform_complex(const struct plan *plan, struct lines lines, int worker)
{
    if (plan->chirp)
        convolve_with_chirp(plan, lines, worker);
    else
        transform_smooth(plan, lines, plan->transform->scale, worker);
}

static void *line_of(const struct value *value, int64_t line)
{
    return element_at(value->data, line * last_length(&value->shape), value->dtype);
}

static void transform_even_reals(const struct plan *plan, int64_t first, int64_t count, int worker)
{
    int64_t half = plan->length;
    int sign = plan->transform->sign;
    void *to = line_of(plan->to, first);
    if (sign < 0)
        transform_complex(plan, (struct lines){to, line_of(plan->from, first), count, half + 1, half}, worker);
    for (int64_t i = first; i < first + count; i++)
        plan->loops->untangle(line_of(plan->to, i), line_of(sign < 0 ? plan->to : plan->from, i), half,
                              plan->real_roots, sign, plan->transform->inner_weight);
    if (sign > 0) transform_complex(plan, (struct lines){to, to, count, half, half}, worker);
}

static void transform_odd_reals(const struct plan *plan, int64_t first, int64_t count, int worker)
{
    int64_t length = plan->length, frequencies = length / 2 + 1;
    double weight = plan->transform->inner_weight;
    void *wide = at(plan, plan->widened, worker * plan->group * length);
    struct lines lines = {wide, wide, count, length, length};
    if (plan->transform->sign < 0) {
        plan->loops->add_imaginary_parts(wide, line_of(plan->from, first), count * length);
        transform_complex(plan, lines, worker);
        for (int64_t i = 0; i < count; i++)
            plan->loops->weigh(line_of(plan->to, first + i), at(plan, wide, i * length), frequencies, weight);
    } else {
        memset(wide, 0, bytes_in(plan, count * length));
        for (int64_t i = 0; i < count; i++)
            plan->loops->weigh(at(plan, wide, i * length), line_of(plan->from, first + i), frequencies, weight);
        transform_complex(plan, lines, worker);
        plan->loops->drop_imaginary_parts(line_of(plan->to, first), wide, count * length);
    }
}

static void transform_range(void *context, int64_t begin, int64_t end, int worker)
{
    const struct plan *plan = context;
    for (int64_t first = begin; first < end; first += plan->group) {
        int64_t count = min64(plan->group, end - first);
        if (plan->real_roots)
            transform_even_reals(plan, first, count, worker);
        else if (plan->widened)
            transform_odd_reals(plan, first, count, worker);
        else
            transform_complex(plan,
                              (struct lines){line_of(plan->to, first), line_of(plan->from, first), count,
                                             plan->length, plan->length},
                              worker);
    }
}

/* ---- Planning ---- */

/* Returns whether the radices cover the whole length. */
NEVER_INLINE static bool find_radices(struct stages *stages)
{
    uint8_t *next = stages->radices;
    int64_t left = stages->length;
    while (left % 2 == 0) {
        *next = left % 8 == 0 && left % 32 != 16 ? 8 : left % 4 == 0 ? 4 : 2;
        left /= *next++;
    }
    for (uint8_t radix = 3; radix <= LARGEST_RADIX && left > 1; radix += 2)
        for (; left % radix == 0; left /= radix) *next++ = radix;
    return left == 1;
}

static int64_t smooth_length_from(int64_t least)
{
    static const int64_t factors[] = {8, 9, 10, 12, 15};
    for (int64_t power = 1;; power *= 2)
        for (int i = 0; i < COUNT(factors); i++)
            if (factors[i] * power >= least) return factors[i] * power;
}

/* Of the squarest matrix with so many elements. */
static int64_t rows_for(int64_t length)
{
    int64_t rows = (int64_t)sqrt((double)length);
    while (length % rows != 0) rows--;
    return rows < FEWEST_ROWS ? 1 : rows;
}

static void choose_method(struct plan *plan, int64_t lines)
{
    const struct transform *transform = plan->transform;
    plan->length = transform->length / (transform->is_real && transform->length % 2 == 0 ? 2 : 1);
    plan->smooth =
        find_radices(&(struct stages){plan->length}) ? plan->length : smooth_length_from(2 * plan->length - 1);
    int64_t longest = lines < plan->loops->width ? LONGEST_LONE_SWEEP : LONGEST_FULL_SWEEP;
    plan->down.length = plan->smooth > longest ? rows_for(plan->smooth) : 1;
    plan->across.length = plan->smooth / plan->down.length;
    plan->group = plan->down.length == 1 ? plan->loops->width : 1;

    double line_work = (double)bytes_in(plan, plan->smooth) / 4;
    plan->line_workers = tgi_workers_for(divide_up(lines, plan->group), (double)lines * line_work);
    plan->sweep_workers = tgi_workers_for(plan->down.length / plan->loops->width, line_work / 2);
    if (plan->sweep_workers > plan->line_workers)
        plan->line_workers = 1;
    else
        plan->sweep_workers = 1;
}

static void *own(struct plan *plan, void *allocation)
{
    plan->has_failed = !allocation;
    return plan->allocations[plan->allocation_count++] = allocation;
}

/* After one failure, these give NULL without trying. */
NEVER_INLINE static void *new_numbers(struct plan *plan, int64_t count)
{
    return plan->has_failed ? NULL : own(plan, tgi_alloc((size_t)count, dtype_size(plan->dtype), plan->who));
}

NEVER_INLINE static const struct circle *new_circle(struct plan *plan, int64_t count)
{
    return plan->has_failed ? NULL : own(plan, tgi_new_circle(count, plan->transform->sign, plan->who));
}

static void *new_roots(struct plan *plan, int64_t count, const struct circle *circle, int64_t step)
{
    void *roots = new_numbers(plan, count);
    if (roots) plan->loops->list_roots(roots, count, circle, step);
    return roots;
}

static void prepare_stages(struct plan *plan, struct stages *stages)
{
    find_radices(stages);
    stages->sign = plan->transform->sign;
    stages->roots = new_roots(plan, stages->length, plan->circle, plan->smooth / stages->length);
}

static void prepare_long_lines(struct plan *plan)
{
    int64_t width = plan->loops->width, rows = plan->down.length,
            vectors = divide_up(plan->across.length, width);
    prepare_stages(plan, &plan->down);
    plan->matrices = new_numbers(plan, plan->line_workers * plan->smooth);
    plan->lane_roots = new_numbers(plan, rows * width);
    plan->vector_roots = new_numbers(plan, vectors * rows);
    if (plan->has_failed) return;
    for (int64_t i = 0; i < rows; i++)
        plan->loops->list_roots(at(plan, plan->lane_roots, i * width), width, plan->circle, i);
    for (int64_t i = 0; i < vectors; i++)
        plan->loops->list_roots(at(plan, plan->vector_roots, i * rows), rows, plan->circle, i * width);
}

/* j k = (j^2 + k^2 - (k - j)^2) / 2. The filter is the spectrum of the chirp from 1 - length to length - 1. */
static void prepare_chirp(struct plan *plan)
{
    const struct circle *circle = new_circle(plan, 2 * plan->length);
    plan->padded = new_numbers(plan, plan->line_workers * plan->group * plan->smooth);
    plan->chirp = new_numbers(plan, plan->length);
    plan->filter = new_numbers(plan, plan->smooth);
    if (plan->has_failed) return;
    plan->loops->list_chirp(plan->chirp, plan->length, circle);
    memcpy(plan->filter, plan->chirp, bytes_in(plan, plan->length));
    memset(at(plan, plan->filter, plan->length), 0, bytes_in(plan, plan->smooth - plan->length));
    for (int64_t i = 1; i < plan->length; i++)
        memcpy(at(plan, plan->filter, plan->smooth - i), at(plan, plan->chirp, i), bytes_in(plan, 1));
    transform_smooth(plan, (struct lines){plan->filter, plan->filter, 1, plan->smooth, plan->smooth},
                     plan->transform->scale / (double)plan->smooth, 0);
}

static void prepare(struct plan *plan)
{
    int64_t full_length = plan->transform->length;
    plan->blocks = new_numbers(plan, block_size(plan) * plan->line_workers * plan->sweep_workers);
    plan->circle = new_circle(plan, plan->smooth);
    prepare_stages(plan, &plan->across);
    if (plan->down.length > 1) prepare_long_lines(plan);
    if (plan->smooth != plan->length) prepare_chirp(plan);
    if (plan->length != full_length)
        plan->real_roots = new_roots(plan, min64(plan->length / 2 + plan->loops->width, plan->length),
                                     new_circle(plan, full_length), 1);
    else if (plan->transform->is_real)
        plan->widened = new_numbers(plan, plan->line_workers * plan->group * plan->length);
}

tg_status tgi_transform(const struct transform *transform, const struct value *to, const struct value *from,
                        const char *who)
{
    tg_dtype dtype = dtype_in(to->dtype, COMPLEX_DTYPES) ? to->dtype : from->dtype;
    struct plan plan = {transform, fourier_loops(part_dtype(dtype)), to, from, who, dtype};
    int64_t lines = to->size / last_length(&to->shape);
    choose_method(&plan, lines);
    prepare(&plan);
    if (!plan.has_failed) tgi_run_on_workers(transform_range, &plan, lines, plan.group, plan.line_workers);
    for (int i = 0; i < plan.allocation_count; i++) tgi_free(plan.allocations[i]);
    return plan.has_failed ? TG_ERROR_MEMORY : TG_OK;
}
