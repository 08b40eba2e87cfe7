/* Helpers for reporting errors. `who` is always the op or public function that the user called. */
#ifndef TAPEGRAD_RUNTIME_PLATFORM_ERROR_H
#define TAPEGRAD_RUNTIME_PLATFORM_ERROR_H

#include "runtime/platform/base.h"

/* tg_fail for functions that return a pointer: gives NULL. */
COLD void *tgi_fail_null(tg_status status, const char *format, ...) TG_FORMATS(2, 3);

enum { LONGEST_MESSAGE = 1024 };

/* An error from before a user's function is called is not that function's to return. It is pending again
 * afterwards, unless a newer one is. */
struct earlier_error {
    tg_status status;
    char message[LONGEST_MESSAGE];
};
void tgi_set_error_aside(struct earlier_error *earlier);
void tgi_restore_error(const struct earlier_error *earlier);

/* For what tg_mute_error_handler returns: that setting is back when the block is left. */
static inline void restore_muting(const bool *was_muted) { tg_mute_error_handler(*was_muted); }
#define MUTING ON_EXIT(restore_muting) bool

/* Fails for a pointer argument that is NULL. */
COLD tg_status tgi_fail_missing(const char *who, const char *argument);

/* Fails for what only a library that this build lacks can do. */
COLD tg_status tgi_fail_without(const char *who, const char *what, const char *package);

/* Whether a pointer argument is there; sets the error if not. */
static inline bool is_given(const void *pointer, const char *who, const char *argument)
{
    if (RARELY(!pointer)) tgi_fail_missing(who, argument);
    return pointer != NULL;
}

/* is_given for what a constructor returned: like a NULL tensor, it keeps the pending error, which says why. */
static inline bool is_made(const void *object, const char *who, const char *argument)
{
    return object || (tg_error() == TG_OK && is_given(object, who, argument));
}

COLD void tgi_fail_array(int64_t count, const char *who, const char *argument);

/* Whether an array argument and its count make sense together; sets the error if not. */
static inline bool tgi_is_array(const void *array, int64_t count, const char *who, const char *argument)
{
    if (LIKELY(array ? count >= 0 : count == 0)) return true;
    tgi_fail_array(count, who, argument);
    return false;
}

/* TG_OK if a call gave a result, else the error that it set. */
static inline tg_status status_of(const void *result) { return result ? TG_OK : tg_error(); }

/* Sets a caller's array of results to NULL, if it is there, and returns the pending error. */
tg_status tgi_clear_results(tg_tensor **results, int count);

/* Flushes a stream that the library has printed to, and fails if any of that was lost. */
tg_status tgi_finish_stream(FILE *stream, const char *who);

#endif
