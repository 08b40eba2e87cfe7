/* What exported code may call, beside the library's own formulas. gather_helpers.py makes each of these for float
 * and for double, and an export takes those that it uses. They are C99. */

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* ---- The vector layer, for one lane. Only the lowest bit of a mask counts, so that ~ works on it. ---- */

ALWAYS_INLINE real_bits v_bits(real x)
{
    real_bits bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

ALWAYS_INLINE real v_from_bits(real_bits bits)
{
    real x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Without a branch, which would keep a loop from being vectorized. */
ALWAYS_INLINE real v_select(int mask, real a, real b)
{
    real_bits bits = 0 - (real_bits)(mask & 1);
    return v_from_bits((bits & v_bits(a)) | (~bits & v_bits(b)));
}

ALWAYS_INLINE real v_fma(real a, real b, real c) { return HAS_FAST_FMA ? LIBM(fma)(a, b, c) : a * b + c; }
ALWAYS_INLINE real v_if(int mask, real x) { return v_select(mask, x, 0); }
ALWAYS_INLINE real v_unless(int mask, real x) { return v_select(mask, 0, x); }
ALWAYS_INLINE real v_min(real a, real b) { return v_select(a < b, a, b); }
ALWAYS_INLINE real v_max(real a, real b) { return v_select(a > b, a, b); }
ALWAYS_INLINE real v_abs(real x) { return LIBM(fabs)(x); }
ALWAYS_INLINE real v_minus_abs(real x) { return -LIBM(fabs)(x); }
ALWAYS_INLINE real v_times_sign(real x, real sign) { return x * LIBM(copysign)(1, sign); }

ALWAYS_INLINE real v_sqrt(real x) { return LIBM(sqrt)(x); }
ALWAYS_INLINE int v_are_numbers(real a, real b) { return (a == a) & (b == b); }
ALWAYS_INLINE real v_keep_nan(real x, real y) { return v_select(x != x, x, y); }
ALWAYS_INLINE real v_load(const real *from) { return *from; }
ALWAYS_INLINE void v_store(real *to, real x) { *to = x; }

/* ---- Element-wise ---- */

ALWAYS_INLINE real squared(real x) { return x * x; }

/* For x >= 0. */
ALWAYS_INLINE real log_of_one_plus(real x) { return x <= 1 ? v_log1p(x) : LIBM(log)(1 + x); }

/* With the sign of b. */
static real floor_mod(real a, real b)
{
    real rest = LIBM(fmod)(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* From the exact remainder, because a / b may round up to a whole number. */
static real floor_div(real a, real b)
{
    real rest = LIBM(fmod)(a, b);
    return isnan(rest) ? a / b : LIBM(rint)((a - rest) / b) - (real)(rest != 0 && (rest < 0) != (b < 0));
}

/* ---- Sums and products ---- */

/* In several chains, which a compiler may keep in vectors. */
ALWAYS_INLINE real add_in_chains(const real *a, const real *b, bool multiplies, int count)
{
    enum { CHAINS = 16 };
    real sums[CHAINS] = {0}, sum = 0;
    int whole = count - count % CHAINS;
    for (int i = 0; i < whole; i += CHAINS)
        for (int j = 0; j < CHAINS; j++) sums[j] = multiplies ? v_fma(a[i + j], b[i + j], sums[j]) : sums[j] + a[i + j];
    for (int j = 0; whole > 0 && j < CHAINS; j++) sum += sums[j];
    for (int i = whole; i < count; i++) sum += multiplies ? a[i] * b[i] : a[i];
    return sum;
}

ALWAYS_INLINE real dot(const real *a, const real *b, int count) { return add_in_chains(a, b, true, count); }
ALWAYS_INLINE real total_of(const real *a, int count) { return add_in_chains(a, a, false, count); }
ALWAYS_INLINE real total_of_squares(const real *a, int count) { return add_in_chains(a, a, true, count); }

/* Likewise. It passes over NaN. */
ALWAYS_INLINE real largest_of(const real *x, int count, real least)
{
    enum { CHAINS = 8 };
    real bests[CHAINS];
    int whole = count - count % CHAINS;
    for (int j = 0; j < CHAINS; j++) bests[j] = least;
    for (int i = 0; i < whole; i += CHAINS)
        for (int j = 0; j < CHAINS; j++) bests[j] = x[i + j] > bests[j] ? x[i + j] : bests[j];
    for (int j = 0; whole > 0 && j < CHAINS; j++) least = bests[j] > least ? bests[j] : least;
    for (int i = whole; i < count; i++) least = x[i] > least ? x[i] : least;
    return least;
}

/* A product takes b a panel at a time, on the stack. Six rows as wide as that fill the vector registers. */
#define PANEL_BYTES (SIMD_BYTES > 32 ? 128 : SIMD_BYTES > 0 ? 64 : 32)
#define PANEL_DEPTH (SIMD_BYTES > 0 ? 64 : 16)

/* y [m, n] = a [m, k] times b [k, n], with their strides. */
struct product {
    int m, n, k, a_down, a_across, b_down, b_across, y_down;
    bool adds; /* to what y holds */
};

/* Its sums stay in registers. Those past the last column are only there to fill vectors. */
ALWAYS_INLINE void multiply_tile(real *y, const real *a, const real *b, struct product p, int rows, int columns)
{
    real sums[6 * (PANEL_BYTES > 64 ? PANEL_BYTES : 64) / sizeof(real)]; /* a convolution's are 64 bytes wide */
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) sums[i * columns + j] = p.adds && j < p.n ? y[i * p.y_down + j] : 0;
    for (int step = 0; step < p.k; step++)
        for (int i = 0; i < rows; i++)
            for (int j = 0; j < columns; j++)
                sums[i * columns + j] = v_fma(a[i * p.a_down + step * p.a_across],
                                              b[step * p.b_down + j * p.b_across], sums[i * columns + j]);
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < (columns < p.n ? columns : p.n); j++) y[i * p.y_down + j] = sums[i * columns + j];
}

/* For a few rows, each on its own. */
ALWAYS_INLINE void multiply_rows(real *y, const real *a, const real *b, struct product p)
{
    int width = 4 * PANEL_BYTES / (int)sizeof(real), whole = p.n - p.n % width;
    for (int i = 0; i < p.m; i++) {
        for (int j = 0; j < whole; j += width) multiply_tile(y + i * p.y_down + j, a + i * p.a_down, b + j * p.b_across, p, 1, width);
        if (whole < p.n) multiply_tile(y + i * p.y_down + whole, a + i * p.a_down, b + whole * p.b_across, p, 1, p.n - whole);
    }
}

/* For a b that is no wider than a panel. Each tile has a fixed size, even if m has not. */
ALWAYS_INLINE void multiply_narrow(real *y, const real *a, const real *b, struct product p, int width)
{
    int left = p.m % 6, done = p.m - left;
    for (int i = 0; i < done; i += 6) multiply_tile(y + i * p.y_down, a + i * p.a_down, b, p, 6, width);
    if (left & 4) multiply_tile(y + done * p.y_down, a + done * p.a_down, b, p, 4, width);
    if (left & 2) multiply_tile(y + done * p.y_down, a + done * p.a_down, b, p, 2, width);
    if (left & 1) multiply_tile(y + (p.m - 1) * p.y_down, a + (p.m - 1) * p.a_down, b, p, 1, width);
}

/* Makes a part of b dense, for vectors to read, with zeros up to that width. */
ALWAYS_INLINE void fill_panel(real *panel, int width, const real *b, int depth, int columns, int down, int across)
{
    for (int step = 0; step < depth; step++) {
        for (int j = 0; j < columns; j++) panel[step * width + j] = b[step * down + j * across];
        for (int j = columns; j < width; j++) panel[step * width + j] = 0;
    }
}

ALWAYS_INLINE void multiply_strip(real *y, const real *a, const real *b, struct product p, int columns)
{
    real panel[PANEL_DEPTH * PANEL_BYTES / sizeof(real)] ALIGNED;
    int lanes = SIMD_BYTES > 0 && columns > 2 ? SIMD_BYTES / (int)sizeof(real) : 1, width = (columns + lanes - 1) / lanes * lanes;
    for (int first = 0; first < p.k; first += PANEL_DEPTH) {
        int depth = p.k - first < PANEL_DEPTH ? p.k - first : PANEL_DEPTH;
        fill_panel(panel, width, b + first * p.b_down, depth, columns, p.b_down, p.b_across);
        multiply_narrow(y, a + first * p.a_across, panel,
                        (struct product){p.m, columns, depth, p.a_down, p.a_across, width, 1, p.y_down, first > 0}, width);
    }
}

ALWAYS_INLINE void multiply(real *y, const real *a, const real *b, struct product p)
{
    int width = PANEL_BYTES / (int)sizeof(real), whole = p.n - p.n % width;
    for (int j = 0; j < whole; j += width) multiply_strip(y + j, a, b + j * p.b_across, p, width);
    if (whole < p.n) multiply_strip(y + whole, a, b + whole * p.b_across, p, p.n - whole);
}

/* How many of a row's outputs have a tap before `end`, if the first one has it at `place`. */
static inline int outputs_before(int end, int place, int stride, int outputs)
{
    int count = end > place ? (end - place - 1) / stride + 1 : 0;
    return count < outputs ? count : outputs;
}

/* How many of a window's taps lie inside the image. */
static inline int taps_inside(int first, int taps, int length)
{
    return (first + taps < length ? first + taps : length) - (first > 0 ? first : 0);
}

/* ---- Linear algebra. A matrix's factors are l and u [n, n], the order of the rows [n], and that order's sign. ---- */

static void swap_reals(real *a, real *b, int count)
{
    for (int i = 0; i < count; i++) {
        real kept = a[i];
        a[i] = b[i];
        b[i] = kept;
    }
}

/* A pivot that is lost in rounding errors becomes 1, and the sign 0. */
static void factor_lu(real *lu, const real *a, int n)
{
    real *order = lu + n * n, *sign = order + n;
    for (int i = 0; i < n * n; i++) lu[i] = a[i];
    for (int i = 0; i < n; i++) order[i] = (real)i;
    *sign = 1;
    for (int j = 0; j < n; j++) {
        real *top = lu + j * n, noise = 0;
        int best = j;
        for (int i = j + 1; i < n; i++)
            if (v_abs(lu[i * n + j]) > v_abs(lu[best * n + j]) || isnan(lu[i * n + j])) best = i;
        swap_reals(top, lu + best * n, n);
        swap_reals(order + j, order + best, 1);
        if (best != j) *sign = -*sign;
        for (int k = 0; k < j; k++) noise += v_abs(top[k] * lu[k * n + j]) * (4 * BY_PRECISION(FLT_EPSILON, DBL_EPSILON));
        bool is_lost = top[j] == 0 || v_abs(top[j]) < noise;
        if (is_lost) top[j] = 1, *sign = 0;
        for (real *row = top + n; row < order; row += n) {
            row[j] = is_lost ? 0 : row[j] / top[j];
            for (int k = j + 1; k < n; k++) row[k] -= row[j] * top[k];
        }
    }
}

/* How a triangle lies in its matrix. */
struct triangle {
    int n;
    bool is_transposed, is_lower, has_unit_diagonal;
};

/* From b [n, columns] to the solution, in place. Row i of both is at order[i], if there is an order. */
ALWAYS_INLINE void substitute(real *x, int columns, const real *order, const real *a, struct triangle t)
{
    for (int done = 0; done < t.n; done++) {
        int i = t.is_lower ? done : t.n - 1 - done;
        real *row = x + columns * (order ? (int)order[i] : i);
        for (int earlier = 0; earlier < done; earlier++) {
            int k = t.is_lower ? earlier : t.n - 1 - earlier;
            const real *known = x + columns * (order ? (int)order[k] : k);
            real weight = a[t.is_transposed ? k * t.n + i : i * t.n + k];
            for (int j = 0; j < columns; j++) row[j] -= weight * known[j];
        }
        for (int j = 0; j < columns && !t.has_unit_diagonal; j++) row[j] /= a[i * t.n + i];
    }
}

ALWAYS_INLINE void solve_by_lu(real *x, const real *b, const real *lu, int n, int columns, bool is_transposed)
{
    const real *order = lu + n * n;
    for (int i = 0; i < n; i++)
        for (int j = 0, other = (int)order[i]; j < columns; j++)
            x[(is_transposed ? other : i) * columns + j] = b[(is_transposed ? i : other) * columns + j];
    substitute(x, columns, is_transposed ? order : NULL, lu, (struct triangle){n, is_transposed, true, !is_transposed});
    substitute(x, columns, is_transposed ? order : NULL, lu, (struct triangle){n, is_transposed, false, is_transposed});
}

/* False unless a is symmetric, to 1e-3 of its largest element, and positive definite. */
ALWAYS_INLINE bool factor_cholesky(real *l, const real *a, int n)
{
    real largest = 0, difference = 0;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            largest = v_max(v_abs(a[i * n + j]), largest);
            difference = v_maximum(difference, v_abs(a[i * n + j] - a[j * n + i]));
            real rest = a[i * n + j] / 2 + a[j * n + i] / 2;
            for (int k = 0; k < j && j <= i; k++) rest -= l[i * n + k] * l[j * n + k];
            if (j == i && !(rest > 0)) return false;
            l[i * n + j] = j > i ? 0 : j == i ? v_sqrt(rest) : rest / l[j * n + j];
        }
    return !(difference > (real)1e-3 * largest);
}

/* number * 2^exponent, so that a product does not overflow on the way. */
struct scaled {
    double number;
    int exponent;
};

static inline struct scaled scaled_by(struct scaled x, double factor)
{
    int exponent = 0;
    x.number *= isfinite(factor) ? frexp(factor, &exponent) : factor;
    x.exponent += exponent;
    if (x.number != 0 && fabs(x.number) < 0x1p-500) x.number *= 0x1p500, x.exponent -= 500;
    return x;
}

/* Overwrites m. A pivot is the largest against its own row, so that a large row does not swamp the others. */
static struct scaled eliminate(double *m, int n)
{
    struct scaled product = {1, 0};
    for (double *row = m; row < m + n * n; row += n) {
        double largest = 0;
        int exponent = 512; /* so that a row with an infinity gives the last pivot */
        for (int k = 0; k < n; k++) largest = fmax(largest, fabs(row[k]));
        if (isfinite(largest)) frexp(largest, &exponent);
        for (int k = 0; k < n; k++) row[k] = ldexp(row[k], -exponent);
        product.exponent += exponent;
    }
    for (int j = 0; j < n; j++) {
        double *top = m + j * n, *best = top;
        for (double *row = top + n; row < m + n * n; row += n)
            if (fabs(row[j]) > fabs(best[j]) || isnan(row[j])) best = row;
        for (int k = j; k < n; k++) {
            double kept = top[k];
            top[k] = best[k];
            best[k] = kept;
        }
        product = scaled_by(product, best == top ? top[j] : -top[j]);
        for (double *row = top + n; row < m + n * n && top[j] != 0; row += n)
            for (int k = j + 1; k < n; k++) row[k] -= row[j] / top[j] * top[k];
    }
    return product;
}

/* Whether adding the smallest of so many runs of elements to the largest would cost it half of its digits. */
static bool are_uneven(const real *x, int count, int stride, int length)
{
    real least = INFINITY, largest = 0;
    for (int i = 0; i < count; i++) {
        real size = 0;
        for (int j = 0; j < length; j++) size = v_max(v_abs(x[i * stride + j]), size);
        least = v_min(size, least), largest = v_max(size, largest);
    }
    return least < largest * v_sqrt(BY_PRECISION(FLT_EPSILON, DBL_EPSILON));
}

/* `room` is [n, n]. */
static struct scaled determinant(const real *a, const real *lu, int n, double *room)
{
    struct scaled product = {lu[n * n + n], 0};
    if ((product.number == 0 || are_uneven(lu, n, n + 1, 1)) && are_uneven(a, n, n, n)) {
        for (int i = 0; i < n * n; i++) room[i] = a[i];
        return eliminate(room, n);
    }
    for (int i = 0; i < n; i++) product = scaled_by(product, lu[i * n + i]);
    return product;
}

/* A determinant is linear in each row. So its derivative by one element, and along the directions u and v unless
 * they are NULL, is a sum of determinants in which each of those has taken a row of its own. */
static real cofactor(const real *a, const real *u, const real *v, int n, int place, double *room)
{
    double sum = 0;
    int own = place / n;
    if (n > 1 && !are_finite(a, n * n)) return NAN;
    for (int of_u = u ? 0 : -1; of_u < (u ? n : 0); of_u++)
        for (int of_v = v ? 0 : -1; of_v < (v ? n : 0); of_v++) {
            if (of_u == own || of_v == own || (v && of_u == of_v)) continue;
            for (int i = 0; i < n * n; i++) room[i] = i / n == own ? i == place : (i / n == of_u ? u : i / n == of_v ? v : a)[i];
            struct scaled term = eliminate(room, n);
            sum += ldexp(term.number, term.exponent);
        }
    return (real)sum;
}

/* From the transposed inverse, where that and the determinant are in range and accurate. */
static void find_cofactors(real *y, const real *a, const real *lu, const real *inverse, int n, double *room)
{
    struct scaled scaled = determinant(a, lu, n, room);
    double product = ldexp(scaled.number, scaled.exponent), largest = 0;
    for (int i = 0; i < n * n; i++) largest = fmax(largest, fabs(inverse[i]));
    bool is_plain = isnormal(product) && lu[n * n + n] != 0 && !are_uneven(lu, n, n + 1, 1) && largest > 1e-20 && are_finite(inverse, n * n);
    for (int i = 0; i < n * n; i++) y[i] = is_plain ? (real)(product * inverse[i]) : cofactor(a, NULL, NULL, n, i, room);
}

/* ---- Loops, and weights from a file ---- */

/* How many of its steps a loop takes. */
static inline int64_t steps_within(int64_t count, int64_t length) { return count < 0 ? 0 : count < length ? count : length; }

/* The words of the file's start are 8 letters, the fingerprint of its code, and a checksum of all after byte 64. */
static bool are_own_weights(const void *weights, size_t size, size_t own_size, uint64_t fingerprint)
{
    uint64_t start[3], word, checksum = 0;
    if (!weights || size != own_size || (uintptr_t)weights % 8 != 0) return false;
    memcpy(start, weights, sizeof start);
    for (size_t i = 64; i < size; i += 8) {
        memcpy(&word, (const char *)weights + i, sizeof word);
        checksum = (checksum ^ checksum >> 32 ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    }
    return memcmp(start, "TGWEIGHT", 8) == 0 && start[1] == fingerprint && start[2] == checksum;
}

/* ---- Random draws ---- */

/* Keeps a product from being fused with a sum, which would change the last bit of a draw. */
static inline double rounded(double x)
{
    volatile double kept = x;
    return kept;
}

static inline double uniform_from(uint64_t word, double low, double high, double lowest, double highest)
{
    double u = fraction_of(word), x = rounded(low * (1 - u)) + rounded(high * u);
    return x < lowest ? lowest : x > highest ? highest : x;
}

/* With x = m 2^e and m near 1, ln m = 2 atanh((m - 1) / (m + 1)). */
static double reproducible_log(double x)
{
    int exponent = 0;
    double m = frexp(x, &exponent), series = 1.0 / 21;
    if (m < M_SQRT1_2) m *= 2, exponent--;
    double s = (m - 1) / (m + 1);
    for (int power = 19; power > 0; power -= 2) series = rounded(series * (s * s)) + 1.0 / power;
    return rounded(exponent * M_LN2) + rounded(2 * s * series);
}

/* Marsaglia's polar method, on a stream that the word seeds. */
static double normal_from(uint64_t word, double mean, double deviation, double limit)
{
    struct generator stream = {word};
    for (;;) {
        double u = 2 * fraction_of(next_word(&stream)) - 1, v = 2 * fraction_of(next_word(&stream)) - 1;
        double square = rounded(u * u) + rounded(v * v);
        if (!(square < 1 && square > 0)) continue;
        double x = u * sqrt(-2 * reproducible_log(square) / square);
        if (fabs(x) <= limit) return mean + rounded(deviation * x);
    }
}

/* Word `index` of the stream that stands at a position. */
static inline uint64_t drawn_word(int64_t position, int index)
{
    struct generator stream = {(uint64_t)position};
    return word_at(stream, index);
}

/* Each word decides two elements. */
static inline int is_dropped(int64_t position, int index, uint32_t threshold)
{
    return (uint32_t)(drawn_word(position, index / 2) >> index % 2 * 32) < threshold;
}

/* The first class whose running weight is above the word's share of the total; -1 if there is no distribution. */
static int class_from(uint64_t word, const real *logits, int classes)
{
    double largest = -HUGE_VAL, total = 0, sum = 0;
    for (int i = 0; i < classes; i++)
        if (logits[i] > largest || isnan(logits[i])) largest = logits[i];
    if (!isfinite(largest)) return -1;
    for (int i = 0; i < classes; i++) total += reproducible_exp(logits[i] - largest);
    for (int i = 0; i < classes - 1; i++)
        if ((sum += reproducible_exp(logits[i] - largest)) > fraction_of(word) * total) return i;
    return classes - 1;
}

/* ---- Optimizers. These two structs have what the library's schedule and adjustments read. ---- */

struct optimizer {
    struct schedule schedule;
    int64_t steps;
};

struct method {
    double rate_decay;
    bool decouples_decay;
};

/* For pow in those, whose exponents count steps. On a microcontroller pow itself takes 4 KB. */
static double counted_power(double base, double count)
{
    double power = 1;
    for (uint64_t left = (uint64_t)count; left > 0; left /= 2, base *= base)
        if (left % 2) power *= base;
    return power;
}

struct step {
    struct method method;
    void (*adjust)(const struct method *method, double step, struct coefficients *c);
    struct coefficients common, own;
    int64_t number; /* these two and the weight decay are what `own` was made for */
    double rate_factor;
};

/* For a variable at its step of that number. Most share them with the variable before. */
static const struct coefficients *coefficients_for(struct step *step, int64_t number, double rate_factor,
                                                   double weight_decay)
{
    if (number == step->number && rate_factor == step->rate_factor && weight_decay == step->common.weight_decay)
        return &step->own;
    step->number = number;
    step->rate_factor = rate_factor;
    step->common.weight_decay = weight_decay;
    step->own = step->common;
    step->own.rate *= rate_factor;
    if (step->adjust) step->adjust(&step->method, (double)number, &step->own);
    return &step->own;
}

/* An epsilon that became 0 or infinite would make a NaN. */
static inline struct coefficients with_normal_epsilon(struct coefficients c)
{
    c.epsilon = fmin(fmax(c.epsilon, BY_PRECISION(FLT_MIN, DBL_MIN)), BY_PRECISION(FLT_MAX, DBL_MAX));
    return c;
}

static bool are_finite(const real *x, int count)
{
    int are_all = 1;
    for (int i = 0; i < count; i++) are_all &= x[i] - x[i] == 0;
    return are_all;
}

/* Of finite elements. Dividing by the largest keeps their squares in range. */
static double norm_of(const real *x, int count)
{
    real largest = BY_PRECISION(FLT_MIN, DBL_MIN);
    double sum = 0;
    for (int i = 0; i < count; i++) largest = v_max(v_abs(x[i]), largest);
    for (int i = 0; i < count; i++) sum += squared(x[i] / largest);
    return largest * sqrt(sum);
}

/* The factor for a huge gradient would be too small for one float. */
static inline void clip_norm(struct coefficients *c, double norm, double limit)
{
    if (norm <= limit) return;
    c->prescale = limit / norm < 0x1p-64 ? 0x1p-64 : 1;
    c->scale = limit / (norm * c->prescale);
}
