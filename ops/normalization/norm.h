/* What the norms share. Each finds the moments of sets of elements, standardizes the sets, and then scales and
 * offsets each channel. */
#ifndef TAPEGRAD_OPS_NORMALIZATION_NORM_H
#define TAPEGRAD_OPS_NORMALIZATION_NORM_H

#include <math.h>

#include "ops/simd/dispatch.h"
#include "runtime/op/op.h"

/* The attributes of the op under layer_norm and rms_norm. */
struct row_norm {
    double epsilon;
    bool centers;
};

/* ---- Moments ---- */

/* Of x times unit, which is 1 unless the squares overflow. The mean is in two parts, since its rounding would
 * swamp the differences between large elements. */
struct moments {
    double unit, center, rest, variance;
};

/* Their places in an array. The loops take the inverse of the deviation in place of the variance. */
enum { UNIT, CENTER, REST, VARIANCE, NORM_MOMENTS, FACTOR = VARIANCE };

/* Enough to find the unit, the center, and the center's last bit. Most data need one. */
enum { MOST_PASSES = 4 };

static inline double small_unit(tg_dtype dtype) { return dtype == TG_FLOAT32 ? 0x1p-80 : 0x1p-600; }

/* Takes the means of d = x unit - center and of d d. If those overflowed, or would cancel, it moves the unit or
 * the center and asks for another pass. */
static inline bool refine_moments(struct moments *m, double mean, double mean_square, tg_dtype dtype)
{
    double variance = mean_square - mean * mean, old_center = m->center;
    m->rest = mean;
    m->variance = variance < 0 ? 0 : variance;
    if (!isfinite(mean_square) && m->unit == 1) {
        *m = (struct moments){small_unit(dtype)};
        return true;
    }
    if (!(mean * mean > 4 * variance)) return false;
    m->center = dtype == TG_FLOAT32 ? (double)(float)(old_center + mean) : old_center + mean;
    m->rest += old_center - m->center;
    return m->center != old_center;
}

static inline double factor_of(const struct moments *m, double epsilon)
{
    return 1 / (m->unit == 1 ? sqrt(m->variance + epsilon) : hypot(sqrt(m->variance), sqrt(epsilon) * m->unit));
}

/* ---- The same in ordinary ops ---- */

/* Along the axes, which stay. They are constants to the tape. Unless it `centers`, the mean counts as 0. */
void tgi_moments_in_ops(tg_tensor *x, tg_dims axes, bool centers, tg_tensor *moments[NORM_MOMENTS]);

/* (x - mean) / sqrt(variance + epsilon). The moments only bring x into range, so the gradients are whole. */
tg_tensor *tgi_standardized_in_ops(tg_tensor *x, tg_dims axes, bool centers,
                                   tg_tensor *const moments[NORM_MOMENTS], double epsilon);

static inline tg_tensor *scaled_and_offset(tg_tensor *x, tg_tensor *scale, tg_tensor *offset)
{
    if (scale != TG_NO_TENSOR) x = tg_mul(x, scale);
    return offset == TG_NO_TENSOR ? x : tg_add(x, offset);
}

/* ---- Fused ops. x has an axis, and a scale or offset is anything that broadcasts to it, or left out. ---- */

/* Standardizes each line along the last axis. */
tg_tensor *tgi_normalize_rows(tg_tensor *x, tg_tensor *scale, tg_tensor *offset, bool centers, double epsilon);

/* x as [slabs, rows, groups, channels of a group]. Each group of a slab is one set. */
struct channel_sets {
    int64_t slabs, groups;
};

/* [NORM_MOMENTS, slabs, 1, groups, 1], a constant to the tape. */
tg_tensor *tgi_channel_moments(tg_tensor *x, struct channel_sets sets);

/* The moments are those of x. */
tg_tensor *tgi_normalize_channels(tg_tensor *x, tg_tensor *scale, tg_tensor *offset, tg_tensor *moments,
                                  double epsilon);

/* (x - center) scale + offset, where only the offset may be left out. This x may have no axis. */
tg_tensor *tgi_scale_channels(tg_tensor *x, tg_tensor *scale, tg_tensor *offset, tg_tensor *center);

extern const struct op tgi_normalize_rows_op, tgi_channel_moments_op, tgi_normalize_channels_op,
    tgi_scale_channels_op;

/* For their initializers. */
#define NORM_INPUTS(...)                                                                            \
    INPUTS({"x", FLOAT_DTYPES, INPUT_SAVED}, {"scale", FLOAT_DTYPES, INPUT_SAVED | INPUT_OPTIONAL}, \
           {"offset", FLOAT_DTYPES, INPUT_SAVED | INPUT_OPTIONAL}, __VA_ARGS__)

/* Whether the kernels can take a parameter: it is left out, or has one element for each channel. */
bool tgi_is_per_channel(tg_tensor *parameter, tg_tensor *x);

/* Runs such an op. A scale and an offset that its kernels cannot take follow in ordinary ops. */
tg_tensor *tgi_run_norm(const struct op *op, tg_tensor **inputs, void *attrs);

/* ---- Loops ---- */

/* A table has so many rows, with an element for each column. */
enum { SCALE = NORM_MOMENTS, OFFSET, MEAN_SLOPE, MEAN_PRODUCT, TABLE_ROWS };

/* For [rows, columns]. With z = (x unit - center - rest) factor, the result is y = z scale + offset, or else
 * dx = (dy scale - mean slope - z mean product) factor unit. */
struct norm_work {
    const void *x, *dy;
    void *result; /* NULL if dx is not wanted */
    int64_t rows, columns;
    void *sums;  /* [2, columns], to which a loop adds dy and dy z, or z and z z */
    void *table; /* for the loops over columns */
    /* For the loops over rows: */
    void *moments; /* [rows, NORM_MOMENTS], or NULL if no gradient will need them */
    const void *scale, *offset;
    double epsilon;
    bool centers;
};

typedef void norm_loop(const struct norm_work *work);

struct norm_loops {
    norm_loop *rows, *rows_gradient;
    norm_loop *column_sums, *columns, *column_gradient_sums, *columns_gradient;
};
DECLARE_LOOPS(norm)

/* Runs a loop on the pool, over `slabs` arrays like that of the work, each with a table of its own. If there
 * are totals, [slabs, 2, columns], they are set to the loop's sums. */
tg_status tgi_run_norm_loop(norm_loop *loop, const struct norm_work *work, int64_t slabs, tg_dtype dtype,
                            double *totals, const char *who);

#endif
