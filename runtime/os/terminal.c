#include "runtime/os/terminal.h"

#include "runtime/platform/base.h"

#if defined(_WIN32)
#include <io.h>
#include <windows.h>

int tgi_terminal_columns(FILE *stream)
{
    HANDLE console = (HANDLE)_get_osfhandle(_fileno(stream));
    CONSOLE_SCREEN_BUFFER_INFO screen;
    DWORD mode = 0;
    bool takes_escapes = GetConsoleMode(console, &mode) && (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    return takes_escapes && GetConsoleScreenBufferInfo(console, &screen) ? screen.dwSize.X : 0;
}
#elif defined(__wasi__)
int tgi_terminal_columns(UNUSED FILE *stream) { return 0; }
#else
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

int tgi_terminal_columns(FILE *stream)
{
    const char *kind = getenv("TERM");
    struct winsize size = {0};
    if (!isatty(fileno(stream)) || (kind && same_text(kind, "dumb"))) return 0;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}
#endif
