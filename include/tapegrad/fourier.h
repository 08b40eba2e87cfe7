/* Discrete Fourier transforms along one axis, of any length in n log n, with NumPy's scaling: the inverses
 * divide by the length. 16-bit floats are computed in float32. */
#ifndef TAPEGRAD_FOURIER_H
#define TAPEGRAD_FOURIER_H

#include "base.h"

TG_BEGIN_DECLARATIONS

/* The complex spectrum of a complex or float tensor, and its inverse. */
TG_API tg_tensor *tg_fft(tg_tensor *x, int axis);
TG_API tg_tensor *tg_ifft(tg_tensor *x, int axis);

/* The first n / 2 + 1 frequencies of n floats, of which the rest are conjugates. n must not be 0. */
TG_API tg_tensor *tg_rfft(tg_tensor *x, int axis);

/* The `length` floats whose tg_rfft is x, which is first cut, or padded with zeros, to length / 2 + 1
 * frequencies. A length of -1 is the even one that needs neither. */
TG_API tg_tensor *tg_irfft(tg_tensor *x, int axis, int64_t length);

TG_END_DECLARATIONS

#endif
