/* The Fourier transform of each line of a matrix. */
#ifndef TAPEGRAD_OPS_FOURIER_TRANSFORM_H
#define TAPEGRAD_OPS_FOURIER_TRANSFORM_H

#include "runtime/tensors/value.h"

/* y[k] = scale sum x[j] e^(sign 2 pi i j k / length).
 *
 * A real one goes from reals to their length / 2 + 1 frequencies if the sign is negative, and else from those
 * to the real part of the sum. Either way inner_weight multiplies each frequency whose conjugate is left out.
 * So every transform's adjoint is the same with the other sign. */
struct transform {
    int64_t length;
    double scale, inner_weight;
    int sign;
    bool is_real;
};

/* Along the last axis, which is not empty. */
tg_status tgi_transform(const struct transform *transform, const struct value *to, const struct value *from,
                        const char *who);

#endif
