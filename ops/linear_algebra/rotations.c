/* Each sweep chases a bulge along a block of the band, and shrinks the last element above its diagonal. */
#include "ops/linear_algebra/rotations.h"

#include <float.h>
#include <math.h>

/* Places 0 to last of a band, with no zero above the diagonal. A step of -1 reads it from the far corner, which
 * transposes it. */
struct block {
    double *d, *e;
    int64_t last, step;
    struct runs left, right;
};

struct rotation {
    double cosine, sine, radius;
};

ALWAYS_INLINE double radius_of(double x, double y)
{
    double squares = x * x + y * y;
    return squares > 0x1p-900 && squares < 0x1p900 ? sqrt(squares) : hypot(x, y);
}

/* The one that turns (x, y) into (radius, 0). */
ALWAYS_INLINE struct rotation rotation_of(double x, double y)
{
    double radius = radius_of(x, y);
    return radius < DBL_MIN ? (struct rotation){1, 0, x} : (struct rotation){x / radius, y / radius, radius};
}

ALWAYS_INLINE void turn(struct runs vectors, int64_t i, int64_t step, struct rotation by)
{
    rotate(run_at(vectors, i), run_at(vectors, i + step), by.cosine, by.sine, vectors.length);
}

/* Wilkinson's shift is the nearer eigenvalue of the last 2 by 2. */
static void symmetric_sweep(struct block b)
{
    double *d = b.d, *e = b.e;
    int64_t step = b.step, end = b.last * step;
    double gap = (d[end - step] - d[end]) / 2, corner = e[end - step];
    double shift = d[end] - corner * (corner / (gap + copysign(radius_of(gap, corner), gap)));
    double lead = d[0] - shift, moved = 0;
    struct rotation by = {1, 1};
    for (int64_t i = 0; i != end; i += step) {
        double between = by.cosine * e[i], here = d[i] - moved;
        by = rotation_of(lead, by.sine * e[i]);
        if (i != 0) e[i - step] = by.radius;
        double mixed = (d[i + step] - here) * by.sine + 2 * by.cosine * between;
        moved = by.sine * mixed;
        d[i] = here + moved;
        lead = by.cosine * mixed - between;
        turn(b.left, i, step, by);
    }
    d[end] -= moved;
    e[end - step] = lead;
}

/* Golub and Kahan's, whose shift is the smaller singular value of the last 2 by 2. */
static void shifted_sweep(struct block b)
{
    double *d = b.d, *e = b.e;
    int64_t step = b.step, end = b.last * step;
    double upper = fabs(d[end - step]), lower = fabs(d[end]), corner = e[end - step];
    double shift = upper * (2 * lower / (radius_of(upper + lower, corner) + radius_of(upper - lower, corner)));
    double lead = (fabs(d[0]) - shift) * (copysign(1, d[0]) + shift / d[0]), bulge = e[0];
    for (int64_t i = 0; i != end; i += step) {
        struct rotation right = rotation_of(lead, bulge);
        if (i != 0) e[i - step] = right.radius;
        double between = right.cosine * e[i] - right.sine * d[i], next = right.cosine * d[i + step];
        struct rotation left = rotation_of(right.cosine * d[i] + right.sine * e[i], right.sine * d[i + step]);
        d[i] = left.radius;
        d[i + step] = left.cosine * next - left.sine * between;
        lead = left.cosine * between + left.sine * next;
        if (i + step != end) {
            bulge = left.sine * e[i + step];
            e[i + step] *= left.cosine;
        }
        turn(b.right, i, step, right);
        turn(b.left, i, step, left);
    }
    e[end - step] = lead;
}

/* Demmel and Kahan's subtracts nothing, so small values keep their digits, and a zero comes out at once. */
static void unshifted_sweep(struct block b)
{
    double *d = b.d, *e = b.e;
    int64_t step = b.step, end = b.last * step;
    struct rotation left = {1}, right = {1};
    for (int64_t i = 0; i != end; i += step) {
        right = rotation_of(d[i] * right.cosine, e[i]);
        if (i != 0) e[i - step] = left.sine * right.radius;
        left = rotation_of(left.cosine * right.radius, d[i + step] * right.sine);
        d[i] = left.radius;
        turn(b.right, i, step, right);
        turn(b.left, i, step, left);
    }
    e[end - step] = d[end] * right.cosine * left.sine;
    d[end] *= right.cosine * left.cosine;
}

static struct block block_of(const struct band *band, int64_t first, int64_t last, bool is_reversed)
{
    int64_t start = is_reversed ? last : first;
    bool swaps = is_reversed && !band->is_symmetric;
    struct block block = {
        band->diagonal + start, band->above + start - is_reversed, last - first,
        is_reversed ? -1 : 1,   swaps ? band->right : band->left,  swaps ? band->left : band->right};
    block.left.at = run_at(block.left, start);
    block.right.at = run_at(block.right, start);
    return block;
}

static bool is_negligible(const struct band *band, int64_t i, double tolerance, double floor)
{
    double size = fabs(band->above[i]), before = fabs(band->diagonal[i]), after = fabs(band->diagonal[i + 1]);
    return size <= floor ||
           (size <= tolerance * (before + after) && size <= tolerance * sqrt(before) * sqrt(after));
}

/* In sweeps since a value was found. */
enum { UNSHIFTED = 4, PATIENCE = 30 };

/* Up to PATIENCE, a block's small values are sought to their own precision, and after that to a few roundings
 * of its largest: between values that close, a sweep can change nothing. For values of one size the two are the
 * same, so those need no patience. */
static double floor_after(int64_t sweeps, double least, double largest)
{
    double roundings = least > largest / 2 ? (double)sweeps / 2 : sweeps < PATIENCE ? 0 : (double)sweeps / 10;
    return larger(DBL_MIN / DBL_EPSILON, DBL_EPSILON * largest * roundings);
}

bool tgi_diagonalize(const struct band *band, double tolerance)
{
    const double *d = band->diagonal, *e = band->above;
    double largest = 0, least = 0;
    bool is_reversed = false;
    for (int64_t last = band->side - 1, old_first = band->side, old_last = 0, sweeps = 0; last > 0;) {
        double floor = floor_after(sweeps, least, largest);
        least = largest = fabs(d[last]);
        int64_t first = last;
        for (; first > 0 && !is_negligible(band, first - 1, tolerance, floor); first--) {
            largest = larger(largest, larger(fabs(d[first - 1]), fabs(e[first - 1])));
            least = smaller(least, fabs(d[first - 1]));
        }
        if (first > 0) band->above[first - 1] = 0;
        if (first != old_first || last != old_last) sweeps = 0;
        if (first == last) {
            last--;
            continue;
        }
        if (++sweeps > INT64_C(10) * PATIENCE + band->side) return false;

        /* A new block is swept from its larger end, which keeps the digits of a graded matrix. */
        if (last < old_first) is_reversed = fabs(d[first]) < fabs(d[last]);
        old_first = first;
        old_last = last;
        struct block block = block_of(band, first, last, is_reversed);
        if (band->is_symmetric)
            symmetric_sweep(block);
        else if (least > (sweeps <= UNSHIFTED ? 1e-6 : DBL_EPSILON) * largest)
            shifted_sweep(block);
        else
            unshifted_sweep(block);
    }
    return true;
}
