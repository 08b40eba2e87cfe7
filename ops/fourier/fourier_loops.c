/* Stockham's transform, which needs no reordering, on vectors whose pairs of lanes each hold a complex number
 * of another line. So every radix and every stage has full vectors, and no lane meets another line's. */
#include "ops/fourier/fourier_loops.h"

#include "ops/elements/transpose.h"
#include "ops/simd/vector.h"

#define WIDTH (LANES / 2)

struct __attribute__((may_alias)) number {
    real re, im;
};

ALWAYS_INLINE struct number rounded(struct root root) { return (struct number){(real)root.re, (real)root.im}; }

ALWAYS_INLINE vreal v_swap_parts(vreal x) { return v_exchange(x, 1); }

ALWAYS_INLINE vreal v_reverse_numbers(vreal x)
{
#pragma GCC unroll 4
    for (int distance = 2; distance < LANES; distance *= 2) x = v_exchange(x, distance);
    return x;
}

/* Times the swapped parts of x, this gives i x. */
ALWAYS_INLINE vreal v_imaginary_unit(void)
{
    static const real signs[16] = {-1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1};
    return v_load(signs);
}

ALWAYS_INLINE vreal v_conjugate(vreal x) { return x * -v_imaginary_unit(); }

ALWAYS_INLINE vreal v_times_number(vreal x, struct number y)
{
    return v_fma(v_swap_parts(x), v_imaginary_unit() * y.im, x * y.re);
}

ALWAYS_INLINE vreal v_times(vreal x, vreal y)
{
    vmask is_real_part = v_imaginary_unit() < 0;
    vreal swapped = v_swap_parts(y);
    return v_fma(v_swap_parts(x), v_select(is_real_part, -swapped, y), x * v_select(is_real_part, y, swapped));
}

/* ---- Butterflies, in place. `quarter` times swapped parts is a quarter turn in the transform's direction ----
 */

ALWAYS_INLINE void butterfly_2(vreal *a, vreal *b)
{
    vreal sum = *a + *b;
    *b = *a - *b;
    *a = sum;
}

ALWAYS_INLINE void butterfly_4(vreal *x, vreal quarter)
{
    vreal even_sum = x[0] + x[2], even_gap = x[0] - x[2], odd_sum = x[1] + x[3],
          odd_gap = v_swap_parts(x[1] - x[3]);
    x[0] = even_sum + odd_sum;
    x[1] = v_fma(odd_gap, quarter, even_gap);
    x[2] = even_sum - odd_sum;
    x[3] = v_fma(odd_gap, -quarter, even_gap);
}

ALWAYS_INLINE void butterfly_8(vreal *x, vreal quarter)
{
    vreal even[] = {x[0], x[2], x[4], x[6]}, odd[] = {x[1], x[3], x[5], x[7]};
    butterfly_4(even, quarter);
    butterfly_4(odd, quarter);
    odd[1] = v_fma(v_swap_parts(odd[1]), quarter, odd[1]) * v_splat(M_SQRT1_2);
    odd[2] = v_swap_parts(odd[2]) * quarter;
    odd[3] = v_fma(v_swap_parts(odd[3]), quarter, -odd[3]) * v_splat(M_SQRT1_2);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        x[i] = even[i] + odd[i];
        x[i + 4] = even[i] - odd[i];
    }
}

/* Results k and radix - k share their cosines and sines. */
ALWAYS_INLINE void odd_butterfly(vreal *x, int radix, const struct number *roots, int64_t root_step)
{
    vreal first = x[0], sums[LARGEST_RADIX / 2 + 1], gaps[LARGEST_RADIX / 2 + 1];
#pragma GCC unroll 2
    for (int i = 1; i <= radix / 2; i++) {
        sums[i] = x[i] + x[radix - i];
        gaps[i] = v_swap_parts(x[i] - x[radix - i]);
        x[0] += sums[i];
    }
#pragma GCC unroll 2
    for (int k = 1; k <= radix / 2; k++) {
        vreal cosines = first, sines = v_splat(0);
        int power = 0;
#pragma GCC unroll 2
        for (int i = 1; i <= radix / 2; i++) {
            power += power + k < radix ? k : k - radix;
            cosines = v_fma(sums[i], v_broadcast(roots[power * root_step].re), cosines);
            sines = v_fma(gaps[i], v_broadcast(roots[power * root_step].im), sines);
        }
        x[k] = v_fma(sines, v_imaginary_unit(), cosines);
        x[radix - k] = v_fma(sines, -v_imaginary_unit(), cosines);
    }
}

ALWAYS_INLINE void butterfly(vreal *x, int radix, vreal quarter, const struct number *roots, int64_t root_step)
{
    if (radix == 2) butterfly_2(x, x + 1);
    if (radix == 4) butterfly_4(x, quarter);
    if (radix == 8) butterfly_8(x, quarter);
    if (radix % 2) odd_butterfly(x, radix, roots, root_step);
}

/* ---- Stages. `done` is the product of the radices before this one ---- */

ALWAYS_INLINE void run_stage(const struct stages *stages, int radix, int64_t done, vreal *restrict to,
                             const vreal *restrict from)
{
    const struct number *restrict roots = stages->roots;
    vreal quarter = v_imaginary_unit() * (real)stages->sign;
    int64_t part = stages->length / radix;
    for (int64_t first = 0; first < part; first += done, to += done * radix) {
        for (int64_t j = 0; j < done; j++) {
            vreal x[8];
#pragma GCC unroll 8
            for (int i = 0; i < radix; i++) x[i] = from[first + j + i * part];
            butterfly(x, radix, quarter, roots, part);
            if (first > 0) {
#pragma GCC unroll 8
                for (int i = 1; i < radix; i++) x[i] = v_times_number(x[i], roots[first * i]);
            }
#pragma GCC unroll 8
            for (int i = 0; i < radix; i++) to[j + i * done] = x[i];
        }
    }
}

static void run_prime_stage(const struct stages *stages, int radix, int64_t done, vreal *to, const vreal *from)
{
    const struct number *roots = stages->roots;
    int64_t part = stages->length / radix;
    for (int64_t first = 0; first < part; first += done, to += done * radix) {
        for (int64_t j = 0; j < done; j++) {
            vreal x[LARGEST_RADIX];
            x[0] = from[first + j];
            for (int i = 1; i < radix; i++) x[i] = from[first + j + i * part];
            odd_butterfly(x, radix, roots, part);
            for (int i = 0; i < radix; i++) to[j + i * done] = v_times_number(x[i], roots[first * i]);
        }
    }
}

/* Returns whichever of the two arrays the result ends in. */
static vreal *run_stages(const struct stages *stages, vreal *from, vreal *to)
{
    const uint8_t *radix = stages->radices;
    for (int64_t done = 1; done < stages->length; done *= *radix++) {
        switch (*radix) {
        case 2: run_stage(stages, 2, done, to, from); break;
        case 3: run_stage(stages, 3, done, to, from); break;
        case 4: run_stage(stages, 4, done, to, from); break;
        case 5: run_stage(stages, 5, done, to, from); break;
        case 8: run_stage(stages, 8, done, to, from); break;
        default: run_prime_stage(stages, *radix, done, to, from);
        }
        vreal *spent = from;
        from = to;
        to = spent;
    }
    return from;
}

/* ---- Sweeps ---- */

/* to[j][i] = from[i][j]. A pair of floats moves as one double. */
static void transpose(struct number *to, int64_t to_stride, const struct number *from, int64_t from_stride,
                      int64_t rows, int64_t columns)
{
    if (sizeof *to == sizeof(double))
        transpose_loops(TG_FLOAT64)->copy(to, to_stride, from, from_stride, rows, columns);
    else
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++) to[j * to_stride + i] = from[i * from_stride + j];
}

static void gather(vreal *block, int64_t length, const struct number *from, struct spacing spacing,
                   int64_t lines)
{
    if (spacing.stride == 1) {
        for (int64_t i = 0; i < length; i++) block[i] = v_load_up_to(&from[i * spacing.step].re, 2 * lines);
        return;
    }
    if (lines < WIDTH) memset(block, 0, (size_t)length * sizeof *block);
    transpose((struct number *)block, WIDTH, from, spacing.stride, lines, length);
}

static void scatter(struct number *to, struct spacing spacing, const vreal *block, int64_t length,
                    int64_t lines)
{
    if (spacing.stride == 1)
        for (int64_t i = 0; i < length; i++) v_store_up_to(&to[i * spacing.step].re, block[i], 2 * lines);
    else
        transpose(to, spacing.stride, (const struct number *)block, WIDTH, length, lines);
}

static void run_sweep(const struct sweep *sweep, int64_t begin, int64_t end, void *scratch)
{
    int64_t length = sweep->stages->length;
    const vreal *lane_roots = sweep->lane_roots;
    const struct number *vector_roots = sweep->vector_roots;
    vreal scale = v_splat(sweep->scale);
    for (int64_t line = begin; line < end; line += WIDTH) {
        int64_t lines = min64(WIDTH, end - line);
        gather(scratch, length, (const struct number *)sweep->from + line * sweep->from_spacing.stride,
               sweep->from_spacing, lines);
        vreal *block = run_stages(sweep->stages, scratch, (vreal *)scratch + length);
        if (lane_roots)
            for (int64_t i = 1; i < length; i++)
                block[i] =
                    v_times_number(v_times(block[i], lane_roots[i]), vector_roots[line / WIDTH * length + i]);
        else if (sweep->scale != 1)
            for (int64_t i = 0; i < length; i++) block[i] *= scale;
        scatter((struct number *)sweep->to + line * sweep->to_spacing.stride, sweep->to_spacing, block, length,
                lines);
    }
}

/* ---- Along one line ---- */

static void list_roots(void *to, int64_t count, const struct circle *circle, int64_t step)
{
    for (int64_t i = 0; i < count; i++) ((struct number *)to)[i] = rounded(root_at(circle, i * step));
}

static void list_chirp(void *to, int64_t count, const struct circle *circle)
{
    for (int64_t i = 0, square = 0; i < count; i++) {
        ((struct number *)to)[i] = rounded(root_at(circle, square));
        square += 2 * i + 1;
        if (square >= 2 * count) square -= 2 * count;
    }
}

static void multiply(void *to, const void *a, const void *b, int64_t count, bool conjugates_a)
{
    vreal signs = conjugates_a ? -v_imaginary_unit() : v_splat(1);
    for (int64_t i = 0, left = 2 * count; left > 0; i += LANES, left -= LANES) {
        vreal x = v_load_up_to((const real *)a + i, left), y = v_load_up_to((const real *)b + i, left);
        v_store_up_to((real *)to + i, v_times(x * signs, y), left);
    }
}

/* Frequency k, and the one as far from the end, each depend on both. */
ALWAYS_INLINE void untangle_pair(vreal *low, vreal *high, vreal root, int sign, real weight)
{
    vreal sum = *low + v_conjugate(*high), gap = *low - v_conjugate(*high);
    gap = v_swap_parts(v_times(gap, root)) * (v_imaginary_unit() * (real)sign);
    *low = (sum + gap) * weight;
    *high = v_conjugate(sum - gap) * weight;
}

static void untangle(void *result, const void *source, int64_t half, const void *roots, int sign,
                     double inner_weight)
{
    struct number *to = result;
    const struct number *from = source, *root = roots;
    real weight = (real)inner_weight / 2;
    int64_t k = 1;
    /* The last two vectors may overlap. */
    for (; 2 * k + WIDTH - 1 <= half; k += WIDTH) {
        int64_t far = half - k - WIDTH + 1;
        vreal low = v_load(&from[k].re), high = v_reverse_numbers(v_load(&from[far].re));
        untangle_pair(&low, &high, v_load(&root[k].re), sign, weight);
        v_store(&to[k].re, low);
        v_store(&to[far].re, v_reverse_numbers(high));
    }
    for (; 2 * k <= half; k++) {
        vreal low = {from[k].re, from[k].im}, high = {from[half - k].re, from[half - k].im};
        untangle_pair(&low, &high, (vreal){root[k].re, root[k].im}, sign, weight);
        to[k] = (struct number){low[0], low[1]};
        to[half - k] = (struct number){high[0], high[1]};
    }

    real a = from[0].re, b = sign < 0 ? from[0].im : from[half].re;
    to[0] = (struct number){a + b, sign < 0 ? 0 : a - b};
    if (sign < 0) to[half] = (struct number){a - b, 0};
}

static void add_imaginary_parts(void *to, const void *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++) ((struct number *)to)[i] = (struct number){((const real *)from)[i], 0};
}

static void drop_imaginary_parts(void *to, const void *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++) ((real *)to)[i] = ((const struct number *)from)[i].re;
}

static void weigh(void *to, const void *from, int64_t count, double inner_weight)
{
    *(struct number *)to = (struct number){*(const real *)from, 0};
    for (int64_t i = 2, left = 2 * count - 2; left > 0; i += LANES, left -= LANES)
        v_store_up_to((real *)to + i, v_load_up_to((const real *)from + i, left) * (real)inner_weight, left);
}

DEFINE_LOOPS(fourier) = {WIDTH,    run_sweep,           list_roots,           list_chirp, multiply,
                         untangle, add_imaginary_parts, drop_imaginary_parts, weigh};
