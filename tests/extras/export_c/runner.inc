/* The start of the program that builder.c writes. It reads inputs and writes outputs as bytes. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fputs("not so: " #condition "\n", stderr), exit(1)))

void *arguments[512];

/* Not zeros, which would hide what a step forgets to write. */
void *room(size_t size) { return memset(malloc(size + !size), 0xA5, size); }

/* The arguments have arrays of their own, so that a sanitizer sees their ends. */
void take_inputs(const size_t *sizes, int first_output, int end)
{
    for (int i = 0; i < end; i++) {
        arguments[i] = room(sizes[i]);
        if (i < first_output) REQUIRE(fread(arguments[i], 1, sizes[i], stdin) == sizes[i]);
    }
}

void give_outputs(int32_t failure, const size_t *sizes, int first, int end)
{
    fwrite(&failure, sizeof failure, 1, stdout);
    for (int i = 0; i < end; i++) {
        if (i >= first && !failure) fwrite(arguments[i], 1, sizes[i], stdout);
        free(arguments[i]);
    }
}
