/* The few instructions that a nest needs, for each kind of CPU. An encoder only writes bytes, so it works on
 * any. */
#ifndef TAPEGRAD_PROGRAM_NATIVE_ENCODER_H
#define TAPEGRAD_PROGRAM_NATIVE_ENCODER_H

#include "program/loops/form.h"

struct code {
    const struct encoder *encoder;
    int vector_bytes; /* the encoder's; or, for AVX-512, half of that */
    int real_size;    /* 4 or 8 */
    const char *who;
    uint8_t *bytes; /* for tgi_free */
    size_t length, capacity;
    bool has_failed; /* for lack of memory; it then takes no more */
};

void tgi_append_code(struct code *code, const void *bytes, size_t count);

/* The general registers. The first two are a stage's arguments, and the last few keep pointers. */
enum { MOST_KEPT = 6 };
enum word {
    FRAME,
    POOL,
    ROW,
    COLUMN,
    PLACE,
    TURN,
    STEP,
    BASE,
    SCRATCH,
    FIRST_KEPT,
    WORD_COUNT = FIRST_KEPT + MOST_KEPT
};

/* base + index * scale + offset. The scale is 1, 4 or 8; or 0, for no index. */
struct address {
    enum word base;
    int32_t offset;
    enum word index;
    int scale;
};

enum { WIDEST_VECTOR = 64, MOST_REGISTERS = 32 };

struct encoder {
    int vector_bytes;
    int spare; /* the last vector register. DO_FMA, DO_MAX, DO_MIN, DO_SELECT and store_lane may overwrite it */

    void (*load)(struct code *code, int to, struct address from);
    void (*store)(struct code *code, struct address to, int from);
    void (*prefetch)(struct code *code, struct address at);
    /* Fills the register with copies of a real. */
    void (*broadcast)(struct code *code, int to, struct address from);
    /* Likewise with an integer, as load_word has it, which becomes a real. It may overwrite SCRATCH. */
    void (*broadcast_whole)(struct code *code, int to, struct address from, int bytes);
    /* One for each lane, of 1 byte or of 4. */
    void (*load_wholes)(struct code *code, int to, struct address from, int bytes);
    /* Truncates the first lane. */
    void (*to_word)(struct code *code, enum word to, int from);
    /* A real, or its first byte. Lanes after the first must be stored in order, with nothing between. */
    void (*store_lane)(struct code *code, struct address to, int from, int lane, int bytes);
    /* Likewise in order, into a register that was filled with the first, and from one that is filled. */
    void (*copy_lane)(struct code *code, int to, int from, int lane);
    /* Drops that many of the first lanes, and appends the first of `from`, which it may overwrite. */
    void (*slide)(struct code *code, int to, int from, int lanes);
    /* From DO_ADD to DO_SELECT, but for DO_NEG, DO_ABS and DO_NOT. A truth is a lane of ones or of zeros. */
    void (*operate)(struct code *code, enum opcode opcode, int to, const int *operands);

    /* Of 4 bytes with a sign, or of 8; a load also of 1 without. */
    void (*load_word)(struct code *code, enum word to, struct address from, int bytes);
    void (*store_word)(struct code *code, struct address to, enum word from, int bytes);
    void (*set_word)(struct code *code, enum word to, int32_t number);
    void (*add_number)(struct code *code, enum word to, int32_t number);
    /* It may overwrite SCRATCH. */
    void (*add_multiple)(struct code *code, enum word to, enum word from, int32_t factor);
    /* Back to an earlier length of the code, unless the word equals the one at the address. */
    void (*repeat_until)(struct code *code, enum word word, struct address end, size_t start);
    /* Around code that uses so many words from FIRST_KEPT on. */
    void (*enter)(struct code *code, int kept);
    void (*leave)(struct code *code, int kept);
};

extern const struct encoder tgi_avx2_encoder, tgi_avx512_encoder, tgi_neon_encoder;

#endif
