/* Starts a program on qemu's mps2-an386 board, and gives it an output and an exit status by semihosting. */
#include <stdint.h>
#include <string.h>

extern char data_start[], data_end[], data_in_flash[], bss_start[], bss_end[], stack_end[];
int main(void);

enum { WRITE_CHARACTER = 0x03, EXIT = 0x18, HAS_SUCCEEDED = 0x20026, HAS_FAILED = 0x20023 };

static void ask_host(int operation, uintptr_t argument)
{
    __asm__ volatile("mov r0, %0\n mov r1, %1\n bkpt 0xab" : : "r"(operation), "r"(argument) : "r0", "r1", "memory");
}

int _write(int file, const char *bytes, int count)
{
    (void)file;
    for (int i = 0; i < count; i++) ask_host(WRITE_CHARACTER, (uintptr_t)&bytes[i]);
    return count;
}

/* There is no heap, so printf goes without a buffer. */
void *_sbrk(int bytes)
{
    static char streams[512] __attribute__((aligned(8))); /* which the C library allocates */
    static int used;
    return used + bytes > (int)sizeof streams ? (void *)-1 : streams + (used += bytes) - bytes;
}

static void fail(void) { ask_host(EXIT, HAS_FAILED); }

void start(void)
{
    *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* turns the FPU on */
    __asm__ volatile("dsb\n isb");
    memcpy(data_start, data_in_flash, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    ask_host(EXIT, main() == 0 ? HAS_SUCCEEDED : HAS_FAILED);
}

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*reset)(void), (*interrupt)(void), (*fault)(void);
} vectors = {stack_end, start, fail, fail};
