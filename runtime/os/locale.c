/* The two functions of text.h that keep the host's locale out. */
#include <locale.h>
#include <stdlib.h>

#include "runtime/os/threads.h"
#include "runtime/platform/text.h"

#ifdef _WIN32
/* MinGW's conversions take no locale, and one thread cannot have its own, so the decimal mark is exchanged. */
static char host_mark(void) { return *localeconv()->decimal_point; }

/* The length of what the format gives up to `end`. */
static size_t length_up_to(char *format, char *end, va_list arguments)
{
    va_list copy;
    va_copy(copy, arguments);
    char cut = *end;
    *end = '\0';
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
#pragma GCC diagnostic ignored "-Wsuggest-attribute=format"
    int length = __mingw_vsnprintf(NULL, 0, format, copy);
#pragma GCC diagnostic pop
    *end = cut;
    va_end(copy);
    return (size_t)length;
}

int tgi_format_list(char *text, size_t capacity, const char *format, va_list arguments)
{
    va_list copy;
    va_copy(copy, arguments);
    int length = __mingw_vsnprintf(text, capacity, format, copy);
    va_end(copy);
    if (host_mark() == '.' || capacity == 0) return length;

    char *own = strcpy(__builtin_alloca(strlen(format) + 1), format);
    for (char *start = own, *end = NULL; (start = strchr(start, '%')); start = end + (*end != '\0')) {
        end = start + 1 + strspn(start + 1, "-+ #*.0123456789hljztL");
        if (!*end || !strchr("aAeEfFgG", *end)) continue;
        size_t past = length_up_to(own, end + 1, arguments);
        for (size_t i = length_up_to(own, start, arguments); i < past && i < capacity - 1; i++)
            if (text[i] == host_mark()) text[i] = '.';
    }
    return length;
}

double tgi_parse_double(const char *text, char **end)
{
    if (host_mark() == '.') return __mingw_strtod(text, end);
    char own[1200] = "", *own_end = NULL; /* the longest exact double has 1,077 characters */
    for (size_t i = 0; i < sizeof own - 1 && text[i] && text[i] != host_mark(); i++)
        own[i] = text[i] == '.' ? host_mark() : text[i];
    double number = __mingw_strtod(own, &own_end);
    if (end) *end = (char *)(uintptr_t)text + (own_end - own);
    return number;
}
#else
#ifdef __APPLE__
#include <xlocale.h>
#endif

static locale_t c_locale;

static void make_c_locale(void) { c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0); }

/* Returns the locale to go back to. */
static locale_t use_c_locale(void)
{
    static os_once once = NEW_ONCE;
    tgi_once(&once, make_c_locale);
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

double tgi_parse_double(const char *text, char **end)
{
    locale_t host = use_c_locale();
    double number = strtod(text, end);
    uselocale(host);
    return number;
}
#endif
