#include "runtime/os/code.h"

#if defined(_WIN32)
#include <stdatomic.h>
#include <windows.h>

static _Atomic bool is_refused;

bool tgi_is_code_refused(void) { return is_refused; }

void *tgi_map_code(const void *code, size_t *bytes)
{
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    size_t length = *bytes;
    *bytes = (size_t)round_up((int64_t)length, system.dwPageSize);
    void *copy = VirtualAlloc(NULL, *bytes, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
    if (!copy) return NULL;
    memcpy(copy, code, length);
    if (VirtualProtect(copy, *bytes, PAGE_EXECUTE_READ, &(DWORD){0}) &&
        FlushInstructionCache(GetCurrentProcess(), copy, length))
        return copy;
    is_refused = true;
    VirtualFree(copy, 0, MEM_RELEASE);
    return NULL;
}

void tgi_unmap_code(void *code, UNUSED size_t bytes) { VirtualFree(code, 0, MEM_RELEASE); }
#elif defined(__wasi__)
bool tgi_is_code_refused(void) { return true; }
void *tgi_map_code(UNUSED const void *code, UNUSED size_t *bytes) { return NULL; }
void tgi_unmap_code(UNUSED void *code, UNUSED size_t bytes) {}
#else
#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

static _Atomic bool is_refused;

bool tgi_is_code_refused(void) { return is_refused; }

void *tgi_map_code(const void *code, size_t *bytes)
{
    size_t length = *bytes;
    *bytes = (size_t)round_up((int64_t)length, sysconf(_SC_PAGESIZE));
    char *copy = mmap(NULL, *bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) return NULL;
    memcpy(copy, code, length);
    __builtin___clear_cache(copy, copy + length);
    if (mprotect(copy, *bytes, PROT_READ | PROT_EXEC) == 0) return copy;
    if (errno != ENOMEM) is_refused = true;
    munmap(copy, *bytes);
    return NULL;
}

void tgi_unmap_code(void *code, size_t bytes) { munmap(code, bytes); }
#endif
