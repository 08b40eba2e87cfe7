/* Pages that start out of reach, for guards around buffers. */
#if defined(_WIN32)
__declspec(dllimport) void *VirtualAlloc(void *address, size_t size, unsigned long type, unsigned long access);
enum { MEM_COMMIT = 0x1000, MEM_RESERVE = 0x2000, PAGE_NOACCESS = 1, PAGE_READWRITE = 4 };
#define mmap(address, size, ...) VirtualAlloc(address, size, MEM_RESERVE, PAGE_NOACCESS)
#define mprotect(address, size, access) !VirtualAlloc(address, size, MEM_COMMIT, PAGE_READWRITE)
#elif defined(__wasi__)
#define mmap(...) (skip_case(), NULL)
#define mprotect(...) skip_case()
#else
#include_next <sys/mman.h>
#endif
