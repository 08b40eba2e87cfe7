#include "tests/host/calls/arguments.h"

void call_fourier(void)
{
    CALL(tg_fft, matrix(), axis());
    CALL(tg_ifft, matrix(), axis());
    CALL(tg_rfft, matrix(), axis());
    CALL(tg_irfft, matrix(), axis(), amount(3));
    CALL(tg_irfft, matrix(), axis(), amount(134)); /* twice a large prime, which takes every table */
}
