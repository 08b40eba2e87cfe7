#include "ops/fourier/circle.h"

#include <math.h>

#include "runtime/memory/memory.h"

/* Whole quarter turns are taken out in integers, which keeps them exact and the angle small. */
static struct root exact_root(int64_t power, int64_t count, int sign)
{
    int64_t quarters = 0, rest = 4 * power;
    for (; 2 * rest > count; rest -= count) quarters++;
    double angle = M_PI_2 * (double)rest / (double)count;
    struct root root = {cos(angle), sin(angle)};
    while (quarters-- > 0) root = (struct root){-root.im, root.re};
    return (struct root){root.re, sign * root.im};
}

struct circle *tgi_new_circle(int64_t count, int sign, const char *who)
{
    int bits = 0;
    while (INT64_C(2) << 2 * bits < count) bits++;
    int64_t fine = INT64_C(1) << bits, coarse = divide_up(count, fine);
    struct circle *circle = tgi_alloc(1, sizeof *circle + (size_t)(fine + coarse) * sizeof(struct root), who);
    if (!circle) return NULL;
    circle->fine_bits = bits;
    for (int64_t i = 0; i < fine; i++) circle->table[i] = exact_root(i, count, sign);
    for (int64_t i = 0; i < coarse; i++) circle->table[fine + i] = exact_root(i * fine, count, sign);
    return circle;
}
