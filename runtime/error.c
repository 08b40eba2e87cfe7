#include "runtime/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "runtime/text.h"
#include "runtime/thread.h"

static tg_error_handler *handler;
static void *handler_context;
static _Thread_local bool is_muted;

tg_status tg_error(void) { return tgi_thread()->error; }

const char *tg_error_message(void)
{
    const struct thread *thread = tgi_thread();
    return thread->error == TG_OK ? "" : thread->message;
}

void tg_error_clear(void) { tgi_thread()->error = TG_OK; }

__attribute__((format(printf, 2, 0))) static void set_error(tg_status status, const char *format,
                                                            va_list arguments)
{
    struct thread *thread = tgi_thread();
    char message[sizeof thread->message]; /* an argument may be the pending message */
    tgi_format_list(message, sizeof message, format, arguments);
    memcpy(thread->message, message, strlen(message) + 1);
    thread->error = status;

    tgi_lock();
    tg_error_handler *notify = handler;
    void *context = handler_context;
    tgi_unlock();
    if (!notify || status == TG_OK || is_muted || thread->is_in_error_handler) return;
    thread->is_in_error_handler = true;
    notify(status, message, context);
    thread->is_in_error_handler = false;
    /* Callers rely on the error being pending, whatever the handler did. */
    memcpy(thread->message, message, strlen(message) + 1);
    thread->error = status;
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
    bool was_muted = is_muted;
    is_muted = on;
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

bool tgi_is_array(const void *array, int64_t count, const char *who, const char *argument)
{
    if (count >= 0) return count == 0 || is_given(array, who, argument);
    tg_fail(TG_ERROR_ARGUMENT, "%s: the count of '%s' must not be negative, but got %lld", who, argument,
            (long long)count);
    return false;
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

tg_status tgi_check_sized(const void *given, size_t first_size, const char *who, const char *argument)
{
    enum { LARGEST_STRUCT = 4096 };
    if (!given) return tgi_fail_missing(who, argument);
    size_t size = *(const size_t *)given;
    if (size >= first_size && size <= LARGEST_STRUCT) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT,
                   "%s: struct_size of '%s' must be the sizeof the struct, at least %zu, but got %zu", who,
                   argument, first_size, size);
}

tg_status tgi_read_sized(void *known, size_t known_size, const void *given, size_t first_size, const char *who,
                         const char *argument)
{
    if (tgi_check_sized(given, first_size, who, argument)) return TG_ERROR_ARGUMENT;
    size_t size = *(const size_t *)given;
    for (size_t i = known_size; i < size; i++)
        if (((const char *)given)[i])
            return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' sets a field that version %s does not know", who,
                           argument, tg_version());
    memcpy(known, given, size < known_size ? size : known_size);
    memcpy(known, &known_size, sizeof known_size);
    return TG_OK;
}

void tgi_write_struct(void *given, const void *known, size_t known_size)
{
    size_t size = *(size_t *)given < known_size ? *(size_t *)given : known_size;
    memcpy((char *)given + sizeof size, (const char *)known + sizeof size, size - sizeof size);
}
