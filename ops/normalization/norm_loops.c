#include "ops/normalization/norm.h"
#include "ops/simd/vector.h"

struct standard {
    vreal unit, center, rest, factor;
};

ALWAYS_INLINE vreal standardized(vreal x, const struct standard *s)
{
    return (v_fma(x, s->unit, -s->center) - s->rest) * s->factor;
}

struct pair {
    vreal first, second;
};

ALWAYS_INLINE void add_pair(real *sums, int64_t columns, struct pair terms, int64_t lanes)
{
    v_store_up_to(sums, v_load_up_to(sums, lanes) + terms.first, lanes);
    v_store_up_to(sums + columns, v_load_up_to(sums + columns, lanes) + terms.second, lanes);
}

/* ---- Each row is a set ---- */

struct row {
    const real *x, *dy, *scale, *offset;
    real *result, *sums;
    int64_t length;
    struct standard standard;
    vreal mean_slope, mean_product;
};

/* Works on so many lanes from an element on, and gives the terms of two sums. */
typedef struct pair row_step(const struct row *row, int64_t at, int64_t lanes);

struct means {
    double first, second;
};

/* Sums in blocks, so that a long row keeps its accuracy. */
ALWAYS_INLINE struct means along_row(row_step *step, const struct row *row)
{
    struct means sums = {0, 0};
    for (int64_t at = 0; at < row->length;) {
        struct pair block = {0};
        int64_t end = min64(at + 64 * LANES, row->length);
        for (; at + LANES <= end; at += LANES) {
            struct pair terms = step(row, at, LANES);
            block = (struct pair){block.first + terms.first, block.second + terms.second};
        }
        if (at < end) {
            struct pair terms = step(row, at, end - at);
            vmask is_used = v_first_lanes(end - at);
            block.first += v_if(is_used, terms.first);
            block.second += v_if(is_used, terms.second);
            at = end;
        }
        sums.first += (double)v_across(v_add, block.first)[0];
        sums.second += (double)v_across(v_add, block.second)[0];
    }
    return (struct means){sums.first / (double)row->length, sums.second / (double)row->length};
}

ALWAYS_INLINE vreal times_scale(const struct row *row, vreal x, int64_t at, int64_t lanes)
{
    return row->scale ? x * v_load_up_to(row->scale + at, lanes) : x;
}

ALWAYS_INLINE struct pair moment_terms(const struct row *row, int64_t at, int64_t lanes)
{
    vreal d = v_fma(v_load_up_to(row->x + at, lanes), row->standard.unit, -row->standard.center);
    return (struct pair){d, d * d};
}

ALWAYS_INLINE struct pair store_y(const struct row *row, int64_t at, int64_t lanes)
{
    vreal y = times_scale(row, standardized(v_load_up_to(row->x + at, lanes), &row->standard), at, lanes);
    v_store_up_to(row->result + at, row->offset ? y + v_load_up_to(row->offset + at, lanes) : y, lanes);
    return (struct pair){0};
}

ALWAYS_INLINE struct pair slope_terms(const struct row *row, int64_t at, int64_t lanes)
{
    vreal dy = v_load_up_to(row->dy + at, lanes), slope = times_scale(row, dy, at, lanes);
    vreal z = standardized(v_load_up_to(row->x + at, lanes), &row->standard);
    if (row->sums) add_pair(row->sums + at, row->length, (struct pair){dy, dy * z}, lanes);
    return (struct pair){slope, slope * z};
}

ALWAYS_INLINE struct pair store_dx(const struct row *row, int64_t at, int64_t lanes)
{
    vreal slope = times_scale(row, v_load_up_to(row->dy + at, lanes), at, lanes);
    vreal z = standardized(v_load_up_to(row->x + at, lanes), &row->standard);
    vreal dz = v_fma(-z, row->mean_product, slope - row->mean_slope);
    v_store_up_to(row->result + at, dz * (row->standard.factor * row->standard.unit), lanes);
    return (struct pair){0};
}

ALWAYS_INLINE struct standard standard_of(const real *moments)
{
    return (struct standard){v_broadcast(moments[UNIT]), v_broadcast(moments[CENTER]),
                             v_broadcast(moments[REST]), v_broadcast(moments[FACTOR])};
}

static void find_moments(const struct norm_work *work, const real *x, real *found)
{
    struct moments m = {1};
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        struct row row = {x, .length = work->columns, .standard = {v_splat(m.unit), v_splat(m.center)}};
        struct means means = along_row(moment_terms, &row);
        if (!refine_moments(&m, work->centers ? means.first : 0, means.second, REAL_DTYPE)) break;
    }
    found[UNIT] = (real)m.unit;
    found[CENTER] = (real)m.center;
    found[REST] = (real)m.rest;
    found[FACTOR] = (real)factor_of(&m, work->epsilon);
}

/* Short rows go a few at a time, so that none waits for its square root. */
static void rows(const struct norm_work *work)
{
    enum { FEW = 8, SHORT = 256 };
    real own[FEW * NORM_MOMENTS];
    int64_t length = work->columns, most = length <= SHORT ? FEW : 1;
    for (int64_t first = 0; first < work->rows; first += most) {
        int64_t count = min64(most, work->rows - first);
        const real *x = (const real *)work->x + first * length;
        real *moments = work->moments ? (real *)work->moments + first * NORM_MOMENTS : own;
        for (int64_t i = 0; i < count; i++) find_moments(work, x + i * length, moments + i * NORM_MOMENTS);
        for (int64_t i = 0; i < count; i++)
            along_row(store_y, &(struct row){x + i * length, NULL, work->scale, work->offset,
                                             (real *)work->result + (first + i) * length, NULL, length,
                                             standard_of(moments + i * NORM_MOMENTS)});
    }
}

COLD static bool are_zeros(const real *x, int64_t count)
{
    while (count > 0 && x[count - 1] == 0) count--;
    return count == 0;
}

static void rows_gradient(const struct norm_work *work)
{
    int64_t length = work->columns;
    for (int64_t i = 0; i < work->rows; i++) {
        const real *moments = (const real *)work->moments + i * NORM_MOMENTS;
        struct row row = {(const real *)work->x + i * length,
                          (const real *)work->dy + i * length,
                          work->scale,
                          NULL,
                          work->result ? (real *)work->result + i * length : NULL,
                          work->sums,
                          length,
                          standard_of(moments)};
        /* A row that went wrong, but that nothing depends on, sends nothing back. */
        if (!(moments[FACTOR] > 0 && isfinite(moments[FACTOR])) && are_zeros(row.dy, length)) {
            if (row.result) memset(row.result, 0, (size_t)length * sizeof(real));
            continue;
        }
        struct means means = along_row(slope_terms, &row);
        row.mean_slope = v_splat(work->centers ? means.first : 0);
        row.mean_product = v_splat(means.second);
        if (row.result) along_row(store_dx, &row);
    }
}

/* ---- Each column belongs to a set ---- */

struct strip {
    const real *x, *dy;
    real *result;
    struct standard standard;
    vreal scale, offset, mean_slope, mean_product;
};

typedef struct pair strip_step(const struct strip *strip, int64_t at, int64_t lanes);

ALWAYS_INLINE void down_strip(strip_step *step, bool sums, const struct norm_work *work, int64_t at,
                              int64_t end, int64_t column, int64_t lanes)
{
    int64_t columns = work->columns;
    const real *table = (const real *)work->table + column;
    vreal of[TABLE_ROWS];
#pragma GCC unroll 8
    for (int i = 0; i < TABLE_ROWS; i++) of[i] = v_load_up_to(table + i * columns, lanes);
    struct strip strip = {work->x,   work->dy,   work->result,   {of[UNIT], of[CENTER], of[REST], of[FACTOR]},
                          of[SCALE], of[OFFSET], of[MEAN_SLOPE], of[MEAN_PRODUCT]};
    struct pair total = {0};
    for (at += column; at < end; at += columns) {
        struct pair terms = step(&strip, at, lanes);
        total = (struct pair){total.first + terms.first, total.second + terms.second};
    }
    if (sums) add_pair((real *)work->sums + column, columns, total, lanes);
}

/* A vector of columns keeps its constants in registers, for few enough rows that the prefetcher follows. */
ALWAYS_INLINE void down_columns(strip_step *step, bool sums, const struct norm_work *work)
{
    enum { BLOCK_ROWS = 16 };
    int64_t columns = work->columns, size = work->rows * columns;
    for (int64_t at = 0; at < size; at += BLOCK_ROWS * columns) {
        int64_t end = min64(at + BLOCK_ROWS * columns, size), column = 0;
        for (; column + LANES <= columns; column += LANES) down_strip(step, sums, work, at, end, column, LANES);
        if (column < columns) down_strip(step, sums, work, at, end, column, columns - column);
    }
}

/* A gradient of zero lets nothing through, not even NaN. */
ALWAYS_INLINE vreal through(vreal gradient, vreal factor) { return v_if(gradient != 0, gradient * factor); }

ALWAYS_INLINE vreal z_at(const struct strip *strip, int64_t at, int64_t lanes)
{
    return standardized(v_load_up_to(strip->x + at, lanes), &strip->standard);
}

ALWAYS_INLINE struct pair z_terms(const struct strip *strip, int64_t at, int64_t lanes)
{
    vreal z = z_at(strip, at, lanes);
    return (struct pair){z, z * z};
}

ALWAYS_INLINE struct pair store_column_y(const struct strip *strip, int64_t at, int64_t lanes)
{
    v_store_up_to(strip->result + at, v_fma(z_at(strip, at, lanes), strip->scale, strip->offset), lanes);
    return (struct pair){0};
}

ALWAYS_INLINE struct pair dy_terms(const struct strip *strip, int64_t at, int64_t lanes)
{
    vreal dy = v_load_up_to(strip->dy + at, lanes);
    return (struct pair){dy, through(dy, z_at(strip, at, lanes))};
}

ALWAYS_INLINE struct pair store_column_dx(const struct strip *strip, int64_t at, int64_t lanes)
{
    vreal dz = through(v_load_up_to(strip->dy + at, lanes), strip->scale) - strip->mean_slope -
               through(strip->mean_product, z_at(strip, at, lanes));
    v_store_up_to(strip->result + at, through(dz, strip->standard.factor * strip->standard.unit), lanes);
    return (struct pair){0};
}

static void column_sums(const struct norm_work *work) { down_columns(z_terms, true, work); }
static void columns(const struct norm_work *work) { down_columns(store_column_y, false, work); }
static void column_gradient_sums(const struct norm_work *work) { down_columns(dy_terms, true, work); }
static void columns_gradient(const struct norm_work *work) { down_columns(store_column_dx, false, work); }

DEFINE_LOOPS(norm) = {rows, rows_gradient, column_sums, columns, column_gradient_sums, columns_gradient};
