/* The start of the program that builder.c writes. It reads inputs and writes outputs as bytes. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fputs("not so: " #condition "\n", stderr), exit(1)))

void *arguments[512];
size_t sizes[512];

/* Not zeros, which would hide what a step forgets to write. */
void *room(size_t size) { return memset(malloc(size + !size), 0xA5, size); }

void make_argument(int index, size_t size) { arguments[index] = room(sizes[index] = size); }

void take_input(int index, size_t size)
{
    make_argument(index, size);
    REQUIRE(fread(arguments[index], 1, size, stdin) == size);
}

void give_outputs(int32_t failure, int first, int end)
{
    fwrite(&failure, sizeof failure, 1, stdout);
    for (int i = 0; i < end; i++) {
        if (i >= first && !failure) fwrite(arguments[i], 1, sizes[i], stdout);
        free(arguments[i]);
    }
}
