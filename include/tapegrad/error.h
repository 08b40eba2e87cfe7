/* Errors.
 *
 * A failing call returns NULL, a non-zero status or the value its comment names, sets the calling
 * thread's error and changes nothing else, except that a call which ends a scope or a tape always ends
 * it. The library never aborts, exits or prints unless asked to.
 *
 * A NULL tensor argument always fails. If an error is pending, that error stays, so one check after
 * tg_sum(tg_elu(tg_matmul(a, b)), ...) reports the first cause. Any other failure replaces the pending
 * error. Success leaves it alone, so clear an error that you have handled. */
#ifndef TAPEGRAD_ERROR_H
#define TAPEGRAD_ERROR_H

#include "base.h"

TG_BEGIN_DECLARATIONS

/* The calling thread's pending error, or TG_OK. */
TG_API tg_status tg_error(void);

/* Its message, or "". Valid until the thread's next failure. */
TG_API const char *tg_error_message(void);

/* Forgets the pending error. */
TG_API void tg_error_clear(void);

/* Sets the pending error from a printf format and returns status. For callbacks that must fail. */
TG_API tg_status tg_fail(tg_status status, const char *format, ...) TG_FORMATS(2, 3);

/* Called on the failing thread each time an error is set. It must return or end the process. */
typedef void tg_error_handler(tg_status status, const char *message, void *context);

/* Sets the process's handler. NULL removes it. */
TG_API void tg_set_error_handler(tg_error_handler *handler, void *context);

/* A handler for short programs: prints the message to stderr and aborts. */
TG_API void tg_abort_on_error(tg_status status, const char *message, void *context);

/* While on, this thread's errors are set as usual, but the error handler is not called. Returns the previous
 * setting. For a library built on this one, which reports a failure under its own name with tg_fail. */
TG_API bool tg_mute_error_handler(bool on);

/* While on, the first op of this thread that makes a NaN or an infinity, forward or backward, fails with
 * TG_ERROR_NUMERIC and is named. An op that only passes one on does not. Costs a pass over each result. */
TG_API void tg_set_debug_numerics(bool on);

TG_END_DECLARATIONS

#endif
