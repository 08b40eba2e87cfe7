#include "runtime/platform/sized.h"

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
