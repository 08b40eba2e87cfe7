/* False unless a is symmetric, to 1e-3 of its largest element, and positive definite. The library's way needs
 * its products and transposes. */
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
