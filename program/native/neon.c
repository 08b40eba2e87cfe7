/* AArch64. A word is the register of its number, and x16 and x17 help with addresses. */
#include "program/native/encoder.h"

enum { SPARE = 23, FORMED = 16, NUMBER = 17, ZERO = 31 };

/* An instruction with its three fields of registers. */
static void put(struct code *code, uint32_t bits, int d, int n, int m)
{
    bits |= (uint32_t)(d | n << 5 | m << 16);
    tgi_append_code(
        code,
        (const uint8_t[]){(uint8_t)bits, (uint8_t)(bits >> 8), (uint8_t)(bits >> 16), (uint8_t)(bits >> 24)},
        4);
}

/* ---- Words ---- */

static void set_register(struct code *code, int to, int32_t number)
{
    uint32_t low = (uint32_t)number & 0xFFFF, high = (uint32_t)number >> 16;
    put(code, number < 0 ? 0x92800000 | (low ^ 0xFFFF) << 5 : 0xD2800000 | low << 5, to, 0, 0);
    if (high != (number < 0 ? 0xFFFF : 0)) put(code, 0xF2A00000 | high << 5, to, 0, 0);
}

static void add_shifted(struct code *code, int to, int a, int b, int scale)
{
    put(code, 0x8B000000 | (uint32_t)__builtin_ctz((unsigned)scale) << 10, to, a, b);
}

static void add_to_register(struct code *code, int to, int from, int32_t number)
{
    if (number >= 0 && number < 4096) {
        put(code, 0x91000000 | (uint32_t)number << 10, to, from, 0);
        return;
    }
    set_register(code, NUMBER, number);
    add_shifted(code, to, from, NUMBER, 1);
}

/* The register that then holds the address. */
static int form(struct code *code, struct address at)
{
    if (at.scale) add_shifted(code, FORMED, (int)at.base, (int)at.index, at.scale);
    if (at.offset) add_to_register(code, FORMED, at.scale ? FORMED : (int)at.base, at.offset);
    return at.scale || at.offset ? FORMED : (int)at.base;
}

/* A load or a store, which has room for a small offset in its own size, or a smaller one in bytes. */
static void transfer(struct code *code, uint32_t bits, int reg, struct address at, int bytes)
{
    if (at.offset >= 0 && at.offset % bytes == 0 && at.offset / bytes < 4096)
        bits |= (uint32_t)(at.offset / bytes) << 10, at.offset = 0;
    else if (at.offset >= -256 && at.offset < 256)
        bits = (bits & ~(1U << 24)) | ((uint32_t)at.offset & 511) << 12, at.offset = 0;
    put(code, bits, reg, form(code, at), 0);
}

static void load_word(struct code *code, enum word to, struct address from, int bytes)
{
    transfer(code, bytes == 1 ? 0x39400000 : bytes == 4 ? 0xB9800000 : 0xF9400000, (int)to, from, bytes);
}

static void store_word(struct code *code, struct address to, enum word from, int bytes)
{
    transfer(code, bytes == 4 ? 0xB9000000 : 0xF9000000, (int)from, to, bytes);
}

static void set_word(struct code *code, enum word to, int32_t number) { set_register(code, (int)to, number); }
static void add_number(struct code *code, enum word to, int32_t number)
{
    add_to_register(code, (int)to, (int)to, number);
}

static void add_multiple(struct code *code, enum word to, enum word from, int32_t factor)
{
    if (factor > 0 && (factor & (factor - 1)) == 0) {
        add_shifted(code, (int)to, (int)to, (int)from, factor);
        return;
    }
    set_register(code, NUMBER, factor);
    put(code, 0x9B000000 | (uint32_t)to << 10, (int)to, (int)from, NUMBER);
}

/* A conditional branch reaches only a megabyte, so it skips one that reaches further. */
static void repeat_until(struct code *code, enum word word, struct address end, size_t start)
{
    transfer(code, 0xF9400000, FORMED, end, 8);
    put(code, 0xEB000000, ZERO, (int)word, FORMED);
    put(code, 0x54000040, 0, 0, 0);
    put(code, 0x14000000 | ((0 - (uint32_t)((code->length - start) / 4)) & 0x3FFFFFF), 0, 0, 0);
}

static void enter(UNUSED struct code *code, UNUSED int kept) {}
static void leave(struct code *code, UNUSED int kept) { put(code, 0xD65F03C0, 0, 0, 0); }

/* ---- Vectors ---- */

/* A callee must keep v8 to v15. */
static inline int vector(int reg) { return reg < 8 ? reg : reg + 8; }

static void load(struct code *code, int to, struct address from)
{
    transfer(code, 0x3DC00000, vector(to), from, 16);
}
static void store(struct code *code, struct address to, int from)
{
    transfer(code, 0x3D800000, vector(from), to, 16);
}

static void prefetch(struct code *code, struct address at) { transfer(code, 0xF9800000, 0, at, 8); }

static void broadcast(struct code *code, int to, struct address from)
{
    put(code, code->real_size == 4 ? 0x4D40C800 : 0x4D40CC00, vector(to), form(code, from), 0);
}

static inline uint32_t for_doubles(const struct code *code) { return code->real_size == 8 ? 1U << 22 : 0; }

/* They are widened a step at a time. */
static void load_wholes(struct code *code, int to, struct address from, int bytes)
{
    int size = 16 / code->real_size * bytes, reg = vector(to);
    transfer(code, size == 16 ? 0x3DC00000 : 0x3D400000 | (uint32_t)__builtin_ctz((unsigned)size) << 30, reg,
             from, size);
    for (; bytes < code->real_size; bytes *= 2)
        put(code, bytes == 1 ? 0x2F00A400 : 0x0F00A400, reg, reg, 8 * bytes);
    put(code, 0x4E21D800 | for_doubles(code), reg, reg, 0);
}

static void broadcast_whole(struct code *code, int to, struct address from, int bytes)
{
    load_word(code, SCRATCH, from, bytes);
    put(code, 0x9E220000 | for_doubles(code), vector(to), SCRATCH, 0);
    put(code, 0x4E000400, vector(to), vector(to), code->real_size);
}

static void to_word(struct code *code, enum word to, int from)
{
    put(code, 0x9E380000 | for_doubles(code), (int)to, vector(from), 0);
}

static void store_lane(struct code *code, struct address to, int from, int lane, int bytes)
{
    uint32_t start = (uint32_t)(lane * code->real_size);
    if (lane == 0 && bytes > 1)
        transfer(code, bytes == 4 ? 0xBD000000 : 0xFD000000, vector(from), to, bytes);
    else
        put(code,
            (bytes == 1   ? 0x0D000000U
             : bytes == 4 ? 0x0D008000U
                          : 0x0D008400U) |
                start >> 3 << 30 | (start & 7) << 10,
            vector(from), form(code, to), 0);
}

static void copy_lane(struct code *code, int to, int from, int lane)
{
    int start = lane * code->real_size;
    put(code, 0x6E000400 | (uint32_t)start << 11, vector(to), vector(from), start << 1 | code->real_size);
}

static void slide(struct code *code, int to, int from, int lanes)
{
    put(code, 0x6E000000 | (uint32_t)(lanes * code->real_size) << 11, vector(to), vector(to), vector(from));
}

static void combine(struct code *code, enum opcode opcode, int to, int a, int b)
{
    static const uint32_t forms[] = {
        [DO_ADD] = 0x4E20D400,   [DO_SUB] = 0x4EA0D400,  [DO_MUL] = 0x6E20DC00,        [DO_DIV] = 0x6E20FC00,
        [DO_FMA] = 0x4E20CC00,   [DO_MAX] = 0x4E20F400,  [DO_MIN] = 0x4EA0F400,        [DO_SQRT] = 0x6EA1F800,
        [DO_EQUAL] = 0x4E20E400, [DO_LESS] = 0x6EA0E400, [DO_LESS_EQUAL] = 0x6E20E400, [DO_AND] = 0x4E201C00,
        [DO_OR] = 0x4EA01C00,    [DO_XOR] = 0x6E201C00,  [DO_SELECT] = 0x6E601C00,     [DO_FLOOR] = 0x4E219800};
    put(code, forms[opcode] | (opcode < DO_AND ? for_doubles(code) : 0), vector(to), vector(a), vector(b));
}

/* For the instructions whose result takes the place of an operand, `first`. */
static void overwrite(struct code *code, enum opcode opcode, int to, int first, int a, int b)
{
    int place = to != first && (to == a || to == b) ? SPARE : to;
    if (place != first) combine(code, DO_OR, place, first, first);
    combine(code, opcode, place, a, b);
    if (place != to) combine(code, DO_OR, to, place, place);
}

static void operate(struct code *code, enum opcode opcode, int to, const int *operands)
{
    int a = operands[0], b = operands[1];
    switch (opcode) {
    case DO_FMA: overwrite(code, opcode, to, operands[2], a, b); break;
    case DO_SELECT: overwrite(code, opcode, to, a, b, operands[2]); break;
    case DO_FLOOR:
    case DO_SQRT: combine(code, opcode, to, a, 0); break;
    case DO_LESS:
    case DO_LESS_EQUAL: combine(code, opcode, to, b, a); break;
    default: combine(code, opcode, to, a, b); break;
    }
}

const struct encoder tgi_neon_encoder = {
    16,          SPARE,    load,       store,        prefetch,     broadcast, broadcast_whole,
    load_wholes, to_word,  store_lane, copy_lane,    slide,        operate,   load_word,
    store_word,  set_word, add_number, add_multiple, repeat_until, enter,     leave};
