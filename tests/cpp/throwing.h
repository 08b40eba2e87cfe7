/* What C needs to throw and catch. */
#ifndef TAPEGRAD_TESTS_CPP_THROWING_H
#define TAPEGRAD_TESTS_CPP_THROWING_H

#include <tapegrad.h>

TG_BEGIN_DECLARATIONS

void throw_exception(void);

/* Calls f, and tells whether that exception came out of it. */
bool is_left_by_exception(void (*f)(void *context), void *context);

TG_END_DECLARATIONS

#endif
