/* It stands in for the library's long_runs.h, which has vectors. */

static inline double dot(const double *x, const double *y, int64_t length)
{
    double sum = 0;
    for (int64_t i = 0; i < length; i++) sum += x[i] * y[i];
    return sum;
}

static inline void add_multiple(double *x, double factor, const double *y, int64_t length)
{
    for (int64_t i = 0; i < length; i++) x[i] += factor * y[i];
}
