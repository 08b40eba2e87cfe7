/* Loops over a run of elements, in forms that compilers vectorize. */

/* In several chains, which a compiler may keep in vectors. A sum starts from -0, which changes no term. */
ALWAYS_INLINE real add_in_chains(const real *a, const real *b, bool multiplies, int count)
{
    enum { CHAINS = 16 };
    real sums[CHAINS], sum = -0.0F;
    for (int j = 0; j < CHAINS; j++) sums[j] = sum;
    int whole = count - count % CHAINS;
    for (int i = 0; i < whole; i += CHAINS)
        for (int j = 0; j < CHAINS; j++)
            sums[j] = multiplies ? v_fma(a[i + j], b[i + j], sums[j]) : sums[j] + a[i + j];
    for (int j = 0; whole > 0 && j < CHAINS; j++) sum += sums[j];
    for (int i = whole; i < count; i++) sum += multiplies ? a[i] * b[i] : a[i];
    return sum;
}

ALWAYS_INLINE real total_of_products(const real *a, const real *b, int count)
{
    return add_in_chains(a, b, true, count);
}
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

static inline bool are_finite(const real *x, int count)
{
    int are_all = 1;
    for (int i = 0; i < count; i++) are_all &= x[i] - x[i] == 0;
    return are_all;
}

/* Of the elements, each times the factor. In float64, which float32's squares cannot leave. */
static inline double wide_squares(const real *x, int count, double factor)
{
    double sum = 0;
    for (int i = 0; i < count; i++) {
        double element = PRECISION == 32 ? x[i] : x[i] * factor;
        sum += element * element;
    }
    return PRECISION == 32 ? sum * factor * factor : sum;
}
