#include "tests/helpers/stand_in/posix.h"

#if defined(_WIN32) || defined(__wasi__)
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Fills the last six characters, and tries again while the name is taken. */
static int make_unique(char *pattern, int (*make)(const char *path))
{
    char *end = pattern + strlen(pattern) - 6;
    for (unsigned number = 0;; number++) {
        snprintf(end, 7, "%06u", number % 1000000);
        int result = make(pattern);
        if (result >= 0 || errno != EEXIST) return result;
    }
}

#ifdef _WIN32
static int make_folder(const char *path) { return mkdir(path); }
static int make_file(const char *path) { return open(path, O_RDWR | O_CREAT | O_EXCL | O_BINARY, 0600); }
#else
static int make_folder(const char *path) { return mkdir(path, 0700); }
static int make_file(const char *path) { return open(path, O_RDWR | O_CREAT | O_EXCL, 0600); }
int mkstemp(char *pattern) { return make_unique(pattern, make_file); }
#endif

char *mkdtemp(char *pattern) { return make_unique(pattern, make_folder) ? NULL : pattern; }

FILE *own_tmpfile(void)
{
    char path[1024];
    snprintf(path, sizeof path, "%s/XXXXXX", getenv("TMPDIR"));
    return fdopen(make_unique(path, make_file), "w+b");
}
#endif

#ifdef _WIN32
#undef fclose
#undef sinl
#undef cosl

/* Of x and that many more quarter turns. Products with the pieces of pi / 2 are exact up to 1e13. */
static long double sine(long double x, int more)
{
    static const double pieces[] = {0x1.921fap+0, 0x1.5444p-20,  0x1.68c2p-39,
                                    0x1.a626p-58, 0x1.98a2cp-77, 0x1.01b839a25204ap-96};
    if (!(fabsl(x) <= 1e13L)) return more ? cosl(x) : sinl(x);
    long double turns = rintl(x / M_PI_2);
    for (int i = 0; turns != 0 && i < 6; i++) x -= turns * pieces[i];
    long long quarter = (long long)turns + more;
    return (quarter & 2 ? -1 : 1) * (quarter & 1 ? cosl(x) : sinl(x));
}

long double own_sinl(long double x) { return sine(x, 0); }
long double own_cosl(long double x) { return sine(x, 1); }

static struct memory_stream {
    FILE *file;
    char *memory, **text;
    size_t capacity, *size;
} open_stream;

FILE *(fmemopen)(void *memory, size_t size, const char *mode)
{
    if (*mode == 'r') return fopen("NUL", "r");
    open_stream = (struct memory_stream){tmpfile(), memory, .capacity = size};
    return open_stream.file;
}

FILE *open_memstream(char **text, size_t *size)
{
    open_stream = (struct memory_stream){tmpfile(), .text = text, .size = size};
    return open_stream.file;
}

int own_fclose(FILE *stream)
{
    if (stream != open_stream.file) return fclose(stream);
    size_t length = (size_t)ftell(stream);
    if (open_stream.text) {
        open_stream.memory = *open_stream.text = malloc(open_stream.capacity = length + 1);
        *open_stream.size = length;
    }
    rewind(stream);
    open_stream.memory[fread(open_stream.memory, 1, open_stream.capacity - 1, stream)] = '\0';
    open_stream.file = NULL;
    return fclose(stream);
}
#endif
