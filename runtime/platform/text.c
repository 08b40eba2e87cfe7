#include "runtime/platform/text.h"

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
