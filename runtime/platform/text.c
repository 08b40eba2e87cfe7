#include "runtime/platform/text.h"

#include <locale.h>
#include <pthread.h>
#include <stdlib.h>

static locale_t c_locale;

static void make_c_locale(void) { c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0); }

/* Returns the locale to go back to. */
static locale_t use_c_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_c_locale);
    return uselocale(c_locale);
}

int tgi_format_list(char *text, size_t capacity, const char *format, va_list arguments)
{
    locale_t host = use_c_locale();
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it misses va_start in a file that is built twice
    int length = vsnprintf(text, capacity, format, arguments);
    uselocale(host);
    return length;
}

int tgi_format(char *text, size_t capacity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = tgi_format_list(text, capacity, format, arguments);
    va_end(arguments);
    return length;
}

void tgi_append(char *text, size_t capacity, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    tgi_format_list(text + used, capacity - used, format, arguments);
    va_end(arguments);
}

double tgi_parse_double(const char *text, char **end)
{
    locale_t host = use_c_locale();
    double number = strtod(text, end);
    uselocale(host);
    return number;
}
