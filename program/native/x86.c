/* x86-64 with AVX2 and FMA, or with AVX-512, under System V's calling convention. */
#include "program/native/encoder.h"

enum { NO_IMMEDIATE = -1, K1 = 1 };

static inline bool has_evex(const struct code *code) { return code->encoder == &tgi_avx512_encoder; }

/* rdi, rsi, r8, rcx, r11, r9, r10, rax and rdx; and of those that a callee must save, rbx, r14, r15, r12, r13
 * and rbp. */
static const int numbers[WORD_COUNT] = {7, 6, 8, 1, 11, 9, 10, 0, 2, 3, 14, 15, 12, 13, 5};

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
    int unit; /* of a short offset: for EVEX the bytes that are moved, and else 1 */
};

static inline struct operand in_register(int number) { return (struct operand){false, number}; }

static inline struct operand in_memory(struct address at)
{
    return (struct operand){true, numbers[at.base], at.scale ? numbers[at.index] : 0, at.scale, at.offset, 1};
}

/* As a base, rbp and r13 need an offset, and r12 needs the byte of an index, which then says that there is
 * none. */
static void put_operands(struct bytes *bytes, int reg, struct operand other)
{
    int32_t units = other.is_memory ? other.offset / other.unit : 0;
    int mode = !other.is_memory                             ? 3
               : other.offset == 0 && (other.base & 7) != 5 ? 0
               : other.offset == (int8_t)units * other.unit ? 1
                                                            : 2;
    put(bytes, mode << 6 | (reg & 7) << 3 | (other.scale ? 4 : other.base & 7));
    if (other.scale)
        put(bytes, __builtin_ctz((unsigned)other.scale) << 6 | (other.index & 7) << 3 | (other.base & 7));
    else if (other.is_memory && (other.base & 7) == 4)
        put(bytes, 0x24);
    if (mode == 1) put(bytes, units);
    if (mode == 2) put_int32(bytes, other.offset);
}

static inline int high_bits(int reg, struct operand other)
{
    return (reg >> 3 & 1) << 2 | (other.is_memory ? other.index >> 3 : other.base >> 4) << 1 |
           (other.base >> 3 & 1);
}

/* ---- Vectors ---- */

/* An opcode's byte, with the fields of its prefix above it. */
enum {
    P_66 = 1 << 8,
    P_F3 = 2 << 8,
    P_F2 = 3 << 8,
    WHOLE = 4 << 8, /* on all of a vector */
    WIDE = 128 << 8,
    MAP_0F = 1 << 16,
    MAP_38 = 2 << 16,
    MAP_3A = 3 << 16,
    UNDER_K1 = 1 << 24,
};

static inline int wide_for_doubles(const struct code *code) { return code->real_size == 8 ? WIDE : 0; }

/* Where VEX does without that bit. */
static inline int wide_for_evex(const struct code *code) { return has_evex(code) ? wide_for_doubles(code) : 0; }

static inline struct operand moving(const struct code *code, struct address at, int bytes)
{
    struct operand operand = in_memory(at);
    if (has_evex(code)) operand.unit = bytes;
    return operand;
}

static void put_vex(struct bytes *bytes, int opcode, int reg, int second, struct operand other)
{
    int inverted = ~high_bits(reg, other) & 7, last = (opcode >> 8 & 255) | (~second & 15) << 3;
    bool is_short = opcode >> 16 == 1 && !(opcode & WIDE) && (inverted & 3) == 3;
    put(bytes, is_short ? 0xC5 : 0xC4);
    if (!is_short) put(bytes, inverted << 5 | opcode >> 16);
    put(bytes, is_short ? inverted >> 2 << 7 | last : last);
}

static void put_evex(struct bytes *bytes, int opcode, int reg, int second, struct operand other,
                     int vector_bytes)
{
    put(bytes, 0x62);
    put(bytes, (~high_bits(reg, other) & 7) << 5 | (~reg & 16) | (opcode >> 16 & 3));
    put(bytes, (opcode >> 8 & 255) | (~second & 15) << 3 | 4);
    put(bytes, (opcode & WHOLE ? vector_bytes : 0) | (~second & 16) >> 1 | opcode >> 24);
}

static void on_vectors(struct code *code, int opcode, int reg, int second, struct operand other, int immediate)
{
    struct bytes bytes = {0};
    if (has_evex(code))
        put_evex(&bytes, opcode, reg, second, other, code->vector_bytes);
    else
        put_vex(&bytes, opcode, reg, second, other);
    put(&bytes, opcode);
    put_operands(&bytes, reg, other);
    if (immediate != NO_IMMEDIATE) put(&bytes, immediate);
    tgi_append_code(code, bytes.at, bytes.count);
}

static void on_registers(struct code *code, int opcode, int to, int a, int b)
{
    on_vectors(code, opcode | WHOLE, to, a, in_register(b), NO_IMMEDIATE);
}

static void load(struct code *code, int to, struct address from)
{
    on_vectors(code, MAP_0F | WHOLE | 0x10, to, 0, moving(code, from, code->vector_bytes), NO_IMMEDIATE);
}

static void store(struct code *code, struct address to, int from)
{
    on_vectors(code, MAP_0F | WHOLE | 0x11, from, 0, moving(code, to, code->vector_bytes), NO_IMMEDIATE);
}

static void move(struct code *code, int to, int from) { on_registers(code, MAP_0F | 0x28, to, 0, from); }

static void fill(struct code *code, int to, struct operand from)
{
    int opcode = code->real_size == 4 ? 0x18 : wide_for_evex(code) | 0x19;
    on_vectors(code, MAP_38 | P_66 | WHOLE | opcode, to, 0, from, NO_IMMEDIATE);
}

static void broadcast(struct code *code, int to, struct address from)
{
    fill(code, to, moving(code, from, code->real_size));
}

static void store_lane(struct code *code, struct address to, int from, int lane, int bytes)
{
    int group = lane * code->real_size / 16, start = lane * code->real_size % 16, spare = code->encoder->spare;
    if (group > 0 && start == 0)
        on_vectors(code, MAP_3A | P_66 | WHOLE | 0x19, from, 0, in_register(spare), group);
    if (group > 0) from = spare;
    if (start == 0 && bytes > 1)
        on_vectors(code, MAP_0F | (bytes == 4 ? P_F3 : P_F2) | wide_for_evex(code) | 0x11, from, 0,
                   moving(code, to, bytes), NO_IMMEDIATE);
    else
        on_vectors(code, MAP_3A | P_66 | (bytes == 8 ? WIDE : 0) | (bytes == 1 ? 0x14 : 0x16), from, 0,
                   moving(code, to, bytes), start / bytes);
}

/* AVX2 slides each half by itself, so the two halves in the middle are first brought together. */
static void slide(struct code *code, int to, int from, int lanes)
{
    int bytes = lanes * code->real_size, family = MAP_3A | P_66 | WHOLE | wide_for_evex(code);
    if (!has_evex(code)) on_vectors(code, family | 0x06, bytes < 16 ? from : to, to, in_register(from), 0x21);
    on_vectors(code, family | (has_evex(code) ? 0x03 : 0x0F), to, from, in_register(to),
               has_evex(code) ? lanes : bytes % 16);
}

/* AVX-512 blends only by a mask register, so there each lane is shifted in from the top. */
static void copy_lane(struct code *code, int to, int from, int lane)
{
    if (has_evex(code))
        slide(code, to, from, 1);
    else
        on_vectors(code, MAP_3A | P_66 | WHOLE | (code->real_size == 4 ? 0x0C : 0x0D), to, to,
                   in_register(from), 1 << lane);
}

static inline int packed(const struct code *code)
{
    return MAP_0F | WHOLE | (code->real_size == 8 ? P_66 : 0) | wide_for_evex(code);
}

static inline int single(const struct code *code) { return MAP_0F | (code->real_size == 4 ? P_F3 : P_F2); }

/* The int32's of a vector of doubles fill half a register. */
static void load_wholes(struct code *code, int to, struct address from, int bytes)
{
    int whole_bytes = code->vector_bytes, lanes = whole_bytes / code->real_size;
    struct operand source = moving(code, from, lanes * bytes);
    if (bytes == 1) {
        code->vector_bytes = 4 * lanes;
        on_vectors(code, MAP_38 | P_66 | (lanes > 4 ? WHOLE : 0) | 0x31, to, 0, source, NO_IMMEDIATE);
        code->vector_bytes = whole_bytes, source = in_register(to);
    }
    on_vectors(code, MAP_0F | WHOLE | (code->real_size == 4 ? 0x5B : P_F3 | 0xE6), to, 0, source, NO_IMMEDIATE);
}

static void to_word(struct code *code, enum word to, int from)
{
    on_vectors(code, single(code) | WIDE | 0x2C, numbers[to], 0, in_register(from), NO_IMMEDIATE);
}

static void multiply_add(struct code *code, int to, int a, int b, int c)
{
    int family = MAP_38 | P_66 | wide_for_doubles(code);
    if (to == a || to == b) {
        on_registers(code, family | 0xA8, to, to == a ? b : a, c);
        return;
    }
    if (to != c) move(code, to, c);
    on_registers(code, family | 0xB8, to, a, b);
}

/* AVX-512 takes a table of truth, over the bits of three registers of which the first gets the result. */
static void select_lanes(struct code *code, int to, int truth, int a, int b)
{
    enum { BY_TABLE = MAP_3A | P_66 | WHOLE | 0x25 };
    if (!has_evex(code)) {
        on_vectors(code, MAP_3A | P_66 | WHOLE | (code->real_size == 4 ? 0x4A : 0x4B), to, b, in_register(a),
                   truth << 4);
    } else if (to == a || to == b) {
        on_vectors(code, BY_TABLE, to, truth, in_register(to == a ? b : a), to == a ? 0xE2 : 0xB8);
    } else {
        if (to != truth) move(code, to, truth);
        on_vectors(code, BY_TABLE, to, a, in_register(b), 0xCA);
    }
}

enum relation { EQUAL, LESS, LESS_EQUAL, UNORDERED };

static void compare(struct code *code, enum relation relation, int to, int a, int b)
{
    on_vectors(code, packed(code) | 0xC2, to, a, in_register(b), (int)relation);
}

/* The instructions lose a NaN in a. */
static void find_extreme(struct code *code, int opcode, int to, int a, int b)
{
    int spare = code->encoder->spare;
    compare(code, UNORDERED, has_evex(code) ? K1 : spare, a, a);
    on_registers(code, opcode, has_evex(code) ? spare : to, a, b);
    if (has_evex(code))
        on_registers(code, MAP_38 | P_66 | wide_for_doubles(code) | UNDER_K1 | 0x65, to, spare, a);
    else
        on_registers(code, packed(code) | 0x56, to, to, spare);
}

static void operate(struct code *code, enum opcode opcode, int to, const int *operands)
{
    static const uint8_t bytes[] = {
        [DO_ADD] = 0x58, [DO_SUB] = 0x5C,  [DO_MUL] = 0x59, [DO_DIV] = 0x5E, [DO_MAX] = 0x5F,
        [DO_MIN] = 0x5D, [DO_SQRT] = 0x51, [DO_AND] = 0x54, [DO_OR] = 0x56,  [DO_XOR] = 0x57};
    int a = operands[0], b = operands[1];
    switch (opcode) {
    case DO_FMA: multiply_add(code, to, a, b, operands[2]); break;
    case DO_SELECT: select_lanes(code, to, a, b, operands[2]); break;
    case DO_FLOOR:
        on_vectors(code, MAP_3A | P_66 | WHOLE | wide_for_evex(code) | (code->real_size == 4 ? 0x08 : 0x09), to,
                   0, in_register(a), 9);
        break;
    case DO_SQRT: on_registers(code, packed(code) | bytes[opcode], to, 0, a); break;
    case DO_MAX:
    case DO_MIN: find_extreme(code, packed(code) | bytes[opcode], to, a, b); break;
    case DO_EQUAL:
    case DO_LESS:
    case DO_LESS_EQUAL:
        compare(code, (enum relation)(opcode - DO_EQUAL), has_evex(code) ? K1 : to, a, b);
        if (has_evex(code)) on_registers(code, MAP_38 | P_F3 | wide_for_doubles(code) | 0x38, to, 0, K1);
        break;
    default:
        if (opcode == DO_OR && a == b)
            move(code, to, a);
        else
            on_registers(code, packed(code) | bytes[opcode], to, a, b);
    }
}

/* ---- Words ---- */

enum { NARROW = 1 << 8 }; /* on 4 bytes */

static void on_words(struct code *code, int opcode, int reg, struct operand other, const int32_t *immediate)
{
    struct bytes bytes = {0};
    int prefix = (opcode & NARROW ? 0 : 8) | high_bits(reg, other);
    if (prefix) put(&bytes, 0x40 | prefix);
    if (opcode & MAP_0F) put(&bytes, 0x0F);
    put(&bytes, opcode);
    put_operands(&bytes, reg, other);
    if (immediate) put_int32(&bytes, *immediate);
    tgi_append_code(code, bytes.at, bytes.count);
}

static void load_word(struct code *code, enum word to, struct address from, int bytes)
{
    on_words(code, bytes == 1 ? MAP_0F | 0xB6 : bytes == 4 ? 0x63 : 0x8B, numbers[to], in_memory(from), NULL);
}

/* The conversion would wait for what the register held. */
static void broadcast_whole(struct code *code, int to, struct address from, int bytes)
{
    if (bytes == 1) load_word(code, SCRATCH, from, 1);
    on_registers(code, packed(code) | 0x57, to, to, to);
    on_vectors(code, single(code) | (bytes == 8 ? WIDE : 0) | 0x2A, to, to,
               bytes == 1 ? in_register(numbers[SCRATCH]) : moving(code, from, bytes), NO_IMMEDIATE);
    fill(code, to, in_register(to));
}

static void store_word(struct code *code, struct address to, enum word from, int bytes)
{
    on_words(code, (bytes == 4 ? NARROW : 0) | 0x89, numbers[from], in_memory(to), NULL);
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
    on_words(code, NARROW | MAP_0F | 0x18, 1, in_memory(at), NULL);
}

static void push_or_pop(struct code *code, int opcode, int number)
{
    const uint8_t bytes[] = {0x41, (uint8_t)(opcode | (number & 7))};
    tgi_append_code(code, bytes + (number < 8), number < 8 ? 1 : 2);
}

/* First endbr64, for hosts that track indirect branches. */
static void enter(struct code *code, int kept)
{
    tgi_append_code(code, (const uint8_t[]){0xF3, 0x0F, 0x1E, 0xFA}, 4);
    for (int i = 0; i < kept; i++) push_or_pop(code, 0x50, numbers[FIRST_KEPT + i]);
}

/* Last vzeroupper and ret. */
static void leave(struct code *code, int kept)
{
    while (kept-- > 0) push_or_pop(code, 0x58, numbers[FIRST_KEPT + kept]);
    tgi_append_code(code, (const uint8_t[]){0xC5, 0xF8, 0x77, 0xC3}, 4);
}

#define INSTRUCTIONS                                                                                       \
    load, store, prefetch, broadcast, broadcast_whole, load_wholes, to_word, store_lane, copy_lane, slide, \
        operate, load_word, store_word, set_word, add_number, add_multiple, repeat_until, enter, leave

const struct encoder tgi_avx2_encoder = {32, 15, INSTRUCTIONS}, tgi_avx512_encoder = {64, 31, INSTRUCTIONS};
