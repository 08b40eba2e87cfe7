#include "runtime/platform/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "runtime/platform/text.h"
#include "runtime/platform/threads.h"

static tg_error_handler *handler;
static void *handler_context;

static _Thread_local struct {
    tg_status status;
    bool is_muted, is_in_handler;
    char message[LONGEST_MESSAGE];
} pending;

HOT tg_status tg_error(void) { return pending.status; }

const char *tg_error_message(void) { return pending.status == TG_OK ? "" : pending.message; }

void tg_error_clear(void) { pending.status = TG_OK; }

HOT void tgi_set_error_aside(struct earlier_error *earlier)
{
    if ((earlier->status = pending.status)) memcpy(earlier->message, pending.message, sizeof pending.message);
    pending.status = TG_OK;
}

HOT void tgi_restore_error(const struct earlier_error *earlier)
{
    if (pending.status || !earlier->status) return;
    memcpy(pending.message, earlier->message, sizeof pending.message);
    pending.status = earlier->status;
}

static inline void leave_handler(bool *const *is_in_handler) { **is_in_handler = false; }

TG_FORMATS(2, 0) static void set_error(tg_status status, const char *format, va_list arguments)
{
    char message[sizeof pending.message]; /* an argument may be the pending message */
    tgi_format_list(message, sizeof message, format, arguments);
    memcpy(pending.message, message, strlen(message) + 1);
    pending.status = status;

    tgi_lock();
    tg_error_handler *notify = handler;
    void *context = handler_context;
    tgi_unlock();
    if (!notify || status == TG_OK || pending.is_muted || pending.is_in_handler) return;
    ON_EXIT(leave_handler) bool *is_in_handler = &pending.is_in_handler;
    *is_in_handler = true;
    notify(status, message, context);
    /* Callers rely on the error being pending, whatever the handler did. */
    memcpy(pending.message, message, strlen(message) + 1);
    pending.status = status;
}

tg_status tg_fail(tg_status status, const char *format, ...)
{
    if (!format) return tgi_fail_missing(__func__, "format");
    va_list arguments;
    va_start(arguments, format);
    set_error(status, format, arguments);
    va_end(arguments);
    return status;
}

void *tgi_fail_null(tg_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(status, format, arguments);
    va_end(arguments);
    return NULL;
}

void tg_set_error_handler(tg_error_handler *new_handler, void *context)
{
    tgi_lock();
    handler = new_handler;
    handler_context = context;
    tgi_unlock();
}

bool tg_mute_error_handler(bool on)
{
    bool was_muted = pending.is_muted;
    pending.is_muted = on;
    return was_muted;
}

void tg_abort_on_error(tg_status status, const char *message, void *context)
{
    (void)status;
    (void)context;
    fprintf(stderr, "tapegrad: %s\n", message ? message : "");
    abort();
}

tg_status tgi_fail_missing(const char *who, const char *argument)
{
    return tg_fail(TG_ERROR_ARGUMENT, "Argument '%s' passed to '%s' must not be NULL", argument, who);
}

tg_status tgi_fail_without(const char *who, const char *what, const char *package)
{
    return tg_fail(TG_ERROR_UNAVAILABLE, "%s: %s needs %s, which Tapegrad was built without", who, what,
                   package);
}

void tgi_fail_array(int64_t count, const char *who, const char *argument)
{
    if (count >= 0)
        tgi_fail_missing(who, argument);
    else
        tg_fail(TG_ERROR_ARGUMENT, "%s: the count of '%s' must not be negative, but got %lld", who, argument,
                (long long)count);
}

tg_status tgi_clear_results(tg_tensor **results, int count)
{
    for (int i = 0; results && i < count; i++) results[i] = NULL;
    return tg_error();
}

tg_status tgi_finish_stream(FILE *stream, const char *who)
{
    if (fflush(stream) == 0 && !ferror(stream)) return TG_OK;
    return tg_fail(TG_ERROR_FILE, "%s: cannot write to 'stream': %s", who, strerror(errno));
}
