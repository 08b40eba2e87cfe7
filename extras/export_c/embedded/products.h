/* Matrix products in tiles, in forms that compilers vectorize. */

#if defined(__AVX512F__)
#define SIMD_BYTES 64
#elif defined(__AVX__)
#define SIMD_BYTES 32
#elif defined(__aarch64__)
#define SIMD_BYTES 16
#else
#define SIMD_BYTES 0
#endif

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
        for (int j = 0; j < whole; j += width)
            multiply_tile(y + i * p.y_down + j, a + i * p.a_down, b + j * p.b_across, p, 1, width);
        if (whole < p.n)
            multiply_tile(y + i * p.y_down + whole, a + i * p.a_down, b + whole * p.b_across, p, 1,
                          p.n - whole);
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
ALWAYS_INLINE void fill_panel(real *panel, int width, const real *b, int depth, int columns, int down,
                              int across)
{
    for (int step = 0; step < depth; step++) {
        for (int j = 0; j < columns; j++) panel[step * width + j] = b[step * down + j * across];
        for (int j = columns; j < width; j++) panel[step * width + j] = 0;
    }
}

ALWAYS_INLINE void multiply_strip(real *y, const real *a, const real *b, struct product p, int columns)
{
    real panel[PANEL_DEPTH * PANEL_BYTES / sizeof(real)] ALIGNED;
    int lanes = SIMD_BYTES > 0 && columns > 2 ? SIMD_BYTES / (int)sizeof(real) : 1,
        width = (columns + lanes - 1) / lanes * lanes;
    for (int first = 0; first < p.k; first += PANEL_DEPTH) {
        int depth = p.k - first < PANEL_DEPTH ? p.k - first : PANEL_DEPTH;
        fill_panel(panel, width, b + first * p.b_down, depth, columns, p.b_down, p.b_across);
        multiply_narrow(
            y, a + first * p.a_across, panel,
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
