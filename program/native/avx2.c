/* x86-64 with AVX2 and FMA, under System V's calling convention. */
#include "program/native/encoder.h"

enum { SPARE = 15, NO_IMMEDIATE = -1 };

/* rdi, rsi, r8, rcx, r11, r9, r10, rax and rdx. */
static const int numbers[WORD_COUNT] = {7, 6, 8, 1, 11, 9, 10, 0, 2};

struct bytes {
    uint8_t at[16];
    size_t count;
};

static inline void put(struct bytes *bytes, int byte) { bytes->at[bytes->count++] = (uint8_t)byte; }

static void put_int32(struct bytes *bytes, int32_t number)
{
    for (int shift = 0; shift < 32; shift += 8) put(bytes, (int)((uint32_t)number >> shift & 255));
}

/* A register, or memory. */
struct operand {
    bool is_memory;
    int base, index, scale;
    int32_t offset;
};

static inline struct operand in_register(int number) { return (struct operand){false, number}; }

static inline struct operand in_memory(struct address at)
{
    return (struct operand){true, numbers[at.base], at.scale ? numbers[at.index] : 0, at.scale, at.offset};
}

/* No word is one of the registers that the encoding treats apart: rsp, rbp, r12 and r13. */
static void put_operands(struct bytes *bytes, int reg, struct operand other)
{
    int mode = !other.is_memory ? 3 : other.offset == 0 ? 0 : other.offset == (int8_t)other.offset ? 1 : 2;
    put(bytes, mode << 6 | (reg & 7) << 3 | (other.scale ? 4 : other.base & 7));
    if (other.scale)
        put(bytes, __builtin_ctz((unsigned)other.scale) << 6 | (other.index & 7) << 3 | (other.base & 7));
    if (mode == 1) put(bytes, other.offset);
    if (mode == 2) put_int32(bytes, other.offset);
}

static inline int high_bits(int reg, struct operand other)
{
    return reg >> 3 << 2 | other.index >> 3 << 1 | other.base >> 3;
}

/* ---- Vectors ---- */

/* An opcode's byte, with the fields of its VEX prefix above it. */
enum {
    P_66 = 1 << 8,
    P_F3 = 2 << 8,
    P_F2 = 3 << 8,
    YMM = 4 << 8,
    WIDE = 128 << 8,
    MAP_0F = 1 << 16,
    MAP_38 = 2 << 16 | P_66,
    MAP_3A = 3 << 16 | P_66,
    PACKED = MAP_0F | YMM,
};

static void vex(struct code *code, int opcode, int reg, int second, struct operand other, int immediate)
{
    struct bytes bytes = {0};
    int inverted = ~high_bits(reg, other) & 7, last = (opcode >> 8 & 255) | (~second & 15) << 3;
    bool is_short = opcode >> 16 == 1 && (inverted & 3) == 3;
    put(&bytes, is_short ? 0xC5 : 0xC4);
    if (!is_short) put(&bytes, inverted << 5 | opcode >> 16);
    put(&bytes, is_short ? inverted >> 2 << 7 | last : last);
    put(&bytes, opcode);
    put_operands(&bytes, reg, other);
    if (immediate != NO_IMMEDIATE) put(&bytes, immediate);
    tgi_append_code(code, bytes.at, bytes.count);
}

static void load(struct code *code, int to, struct address from)
{
    vex(code, PACKED | 0x10, to, 0, in_memory(from), NO_IMMEDIATE);
}
static void store(struct code *code, struct address to, int from)
{
    vex(code, PACKED | 0x11, from, 0, in_memory(to), NO_IMMEDIATE);
}
static void move(struct code *code, int to, int from)
{
    vex(code, PACKED | 0x28, to, 0, in_register(from), NO_IMMEDIATE);
}

static void broadcast(struct code *code, int to, struct address from, int bytes)
{
    vex(code,
        MAP_38 | YMM |
            (bytes == 1   ? 0x78
             : bytes == 4 ? 0x18
                          : 0x19),
        to, 0, in_memory(from), NO_IMMEDIATE);
}

static void store_lane(struct code *code, struct address to, int from, int lane, int bytes)
{
    int start = lane * code->real_size;
    if (start == 16) vex(code, MAP_3A | YMM | 0x19, from, 0, in_register(SPARE), 1);
    if (start >= 16) from = SPARE, start -= 16;
    if (start == 0 && bytes > 1)
        vex(code, MAP_0F | (bytes == 4 ? P_F3 : P_F2) | 0x11, from, 0, in_memory(to), NO_IMMEDIATE);
    else
        vex(code,
            MAP_3A | (bytes == 1   ? 0x14
                      : bytes == 4 ? 0x16
                                   : WIDE | 0x16),
            from, 0, in_memory(to), start / bytes);
}

static void copy_lane(struct code *code, int to, int from, int lane)
{
    vex(code, MAP_3A | YMM | (code->real_size == 4 ? 0x0C : 0x0D), to, to, in_register(from), 1 << lane);
}

static void multiply_add(struct code *code, int to, int a, int b, int c)
{
    int family = MAP_38 | YMM | (code->real_size == 8 ? WIDE : 0);
    if (to == a || to == b) {
        vex(code, family | 0xA8, to, to == a ? b : a, in_register(c), NO_IMMEDIATE);
        return;
    }
    if (to != c) move(code, to, c);
    vex(code, family | 0xB8, to, a, in_register(b), NO_IMMEDIATE);
}

static void operate(struct code *code, enum opcode opcode, int to, const int *operands)
{
    enum { COMPARE = 0xC2, UNORDERED = 3 };
    static const struct {
        uint8_t byte, relation;
    } forms[] = {[DO_ADD] = {0x58},        [DO_SUB] = {0x5C},
                 [DO_MUL] = {0x59},        [DO_DIV] = {0x5E},
                 [DO_MAX] = {0x5F},        [DO_MIN] = {0x5D},
                 [DO_SQRT] = {0x51},       [DO_EQUAL] = {COMPARE, 0},
                 [DO_LESS] = {COMPARE, 1}, [DO_LESS_EQUAL] = {COMPARE, 2},
                 [DO_AND] = {0x54},        [DO_OR] = {0x56},
                 [DO_XOR] = {0x57}};
    int a = operands[0], b = operands[1], packed = PACKED | (code->real_size == 8 ? P_66 : 0);
    if (opcode == DO_FMA) {
        multiply_add(code, to, a, b, operands[2]);
    } else if (opcode == DO_SELECT) {
        vex(code, MAP_3A | YMM | (code->real_size == 4 ? 0x4A : 0x4B), to, operands[2], in_register(b), a << 4);
    } else if (opcode == DO_SQRT) {
        vex(code, packed | forms[opcode].byte, to, 0, in_register(a), NO_IMMEDIATE);
    } else if (opcode == DO_OR && a == b) {
        move(code, to, a);
    } else {
        bool loses_nan = opcode == DO_MAX || opcode == DO_MIN; /* in a */
        if (loses_nan) vex(code, packed | COMPARE, SPARE, a, in_register(a), UNORDERED);
        vex(code, packed | forms[opcode].byte, to, a, in_register(b),
            forms[opcode].byte == COMPARE ? forms[opcode].relation : NO_IMMEDIATE);
        if (loses_nan) vex(code, packed | forms[DO_OR].byte, to, to, in_register(SPARE), NO_IMMEDIATE);
    }
}

/* ---- Words ---- */

static void on_words(struct code *code, int opcode, int reg, struct operand other, const int32_t *immediate)
{
    struct bytes bytes = {0};
    put(&bytes, 0x48 | high_bits(reg, other));
    put(&bytes, opcode);
    put_operands(&bytes, reg, other);
    if (immediate) put_int32(&bytes, *immediate);
    tgi_append_code(code, bytes.at, bytes.count);
}

static void load_word(struct code *code, enum word to, struct address from, int bytes)
{
    on_words(code, bytes == 4 ? 0x63 : 0x8B, numbers[to], in_memory(from), NULL);
}

static void set_word(struct code *code, enum word to, int32_t number)
{
    on_words(code, 0xC7, 0, in_register(numbers[to]), &number);
}
static void add_number(struct code *code, enum word to, int32_t number)
{
    on_words(code, 0x81, 0, in_register(numbers[to]), &number);
}

static void add_multiple(struct code *code, enum word to, enum word from, int32_t factor)
{
    if (factor != 1) on_words(code, 0x69, numbers[SCRATCH], in_register(numbers[from]), &factor);
    on_words(code, 0x03, numbers[to], in_register(numbers[factor == 1 ? from : SCRATCH]), NULL);
}

static void repeat_until(struct code *code, enum word word, struct address end, size_t start)
{
    on_words(code, 0x3B, numbers[word], in_memory(end), NULL);
    struct bytes jump = {{0x0F, 0x85}, 2};
    put_int32(&jump, -(int32_t)(code->length + 6 - start));
    tgi_append_code(code, jump.at, jump.count);
}

static void prefetch(struct code *code, struct address at)
{
    struct operand place = in_memory(at);
    struct bytes bytes = {0};
    if (high_bits(0, place)) put(&bytes, 0x40 | high_bits(0, place));
    put(&bytes, 0x0F), put(&bytes, 0x18);
    put_operands(&bytes, 1, place);
    tgi_append_code(code, bytes.at, bytes.count);
}

/* endbr64, for hosts that track indirect branches. */
static void enter(struct code *code) { tgi_append_code(code, (const uint8_t[]){0xF3, 0x0F, 0x1E, 0xFA}, 4); }

/* vzeroupper and ret. */
static void leave(struct code *code) { tgi_append_code(code, (const uint8_t[]){0xC5, 0xF8, 0x77, 0xC3}, 4); }

const struct encoder tgi_avx2_encoder = {32,           SPARE,        load,    store,     prefetch, broadcast,
                                         store_lane,   copy_lane,    operate, load_word, set_word, add_number,
                                         add_multiple, repeat_until, enter,   leave};
