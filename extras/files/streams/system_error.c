#include "extras/files/streams/system_error.h"
#include "runtime/os/files.h"

#include <errno.h>

tg_status tgi_fail_system(const char *who, const char *verb, const char *path)
{
    char cause[128];
    tg_status status = errno == ENOMEM ? TG_ERROR_MEMORY : TG_ERROR_FILE;
    return tg_fail(status, "%s: cannot %s %s: %s", who, verb, path, tgi_error_text(errno, cause, sizeof cause));
}
