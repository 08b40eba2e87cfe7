/* Prints assembly in which each of an encoder's instructions stands twice: as its bytes in the section .ours,
 * and by name in .theirs. encodings.sh has binutils say whether they are the same. */
#include <stdio.h>
#include <stdlib.h>

#include "program/native/encoder.h"

static const struct encoder *encoder;
static struct code code = {.who = "encodings"};

/* The bytes since the last time are these instructions. */
#define MEANS(...) (print_bytes(), printf(__VA_ARGS__), puts(""))

static void print_bytes(void)
{
    printf(".section .ours, \"ax\"\n.%s ", encoder == &tgi_neon_encoder ? "inst" : "byte");
    for (size_t i = 0, size = encoder == &tgi_neon_encoder ? 4 : 1; i < code.length; i += size) {
        unsigned number = 0;
        memcpy(&number, code.bytes + i, size);
        printf("%s%#x", i ? ", " : "", number);
    }
    puts("\n.section .theirs, \"ax\"");
    code.length = 0;
}

static void operate(enum opcode opcode, int to, int a, int b, int c)
{
    encoder->operate(&code, opcode, to, (const int[]){a, b, c});
}

/* ---- x86-64 ---- */

static const char *const words[WORD_COUNT] = {"rdi", "rsi", "r8",  "rcx", "r11", "r9",  "r10", "rax",
                                              "rdx", "rbx", "r14", "r15", "r12", "r13", "rbp"};

static char y; /* the letter of a vector register */

static void avx2_choices(const char *p, int d, int a, int b, int c)
{
    static const char *const relations[] = {"eq", "lt", "le"};
    for (int i = 0; i < COUNT(relations); i++)
        operate(DO_EQUAL + i, d, a, b, 0), MEANS("vcmp%s%s ymm%d, ymm%d, ymm%d", relations[i], p, d, a, b);
    for (enum opcode opcode = DO_MAX; opcode <= DO_MIN; opcode++) {
        operate(opcode, d, a, b, 0);
        MEANS("vcmpunord%s ymm15, ymm%d, ymm%d; v%s%s ymm%d, ymm%d, ymm%d; vor%s ymm%d, ymm%d, ymm15", p, a, a,
              opcode == DO_MAX ? "max" : "min", p, d, a, b, p, d, d);
    }
    operate(DO_SELECT, d, a, b, c), MEANS("vblendv%s ymm%d, ymm%d, ymm%d, ymm%d", p, d, c, b, a);
    for (int lane = 0; lane < 32 / code.real_size; lane++)
        encoder->copy_lane(&code, d, a, lane), MEANS("vblend%s ymm%d, ymm%d, ymm%d, %d", p, d, d, a, 1 << lane);
    for (int bytes = code.real_size; bytes < 32; bytes += code.real_size)
        encoder->slide(&code, d, a, bytes / code.real_size),
            MEANS("vperm2f128 ymm%d, ymm%d, ymm%d, 0x21; vpalignr ymm%d, ymm%d, ymm%d, %d", bytes < 16 ? a : d,
                  d, a, d, a, d, bytes % 16);
}

static void avx512_choices(const char *p, int d, int a, int b, int c)
{
    static const char *const relations[] = {"eq", "lt", "le"};
    char q = code.real_size == 4 ? 'd' : 'q';
    for (int i = 0; i < COUNT(relations); i++)
        operate(DO_EQUAL + i, d, a, b, 0),
            MEANS("vcmp%s%s k1, %cmm%d, %cmm%d; vpmovm2%c %cmm%d, k1", relations[i], p, y, a, y, b, q, y, d);
    for (enum opcode opcode = DO_MAX; opcode <= DO_MIN; opcode++) {
        operate(opcode, d, a, b, 0);
        MEANS("vcmpunord%s k1, %cmm%d, %cmm%d; v%s%s %cmm31, %cmm%d, %cmm%d; vblendm%s %cmm%d{k1}, %cmm31, "
              "%cmm%d",
              p, y, a, y, a, opcode == DO_MAX ? "max" : "min", p, y, y, a, y, b, p, y, d, y, y, a);
    }
    operate(DO_SELECT, d, a, b, c),
        MEANS("vmovaps %cmm%d, %cmm%d; vpternlogd %cmm%d, %cmm%d, %cmm%d, 0xCA", y, d, y, a, y, d, y, b, y, c);
    operate(DO_SELECT, b, a, b, c), MEANS("vpternlogd %cmm%d, %cmm%d, %cmm%d, 0xE2", y, b, y, a, y, c);
    operate(DO_SELECT, c, a, b, c), MEANS("vpternlogd %cmm%d, %cmm%d, %cmm%d, 0xB8", y, c, y, a, y, b);
    encoder->copy_lane(&code, d, a, 1), MEANS("valign%c %cmm%d, %cmm%d, %cmm%d, 1", q, y, d, y, a, y, d);
    encoder->slide(&code, d, a, 3), MEANS("valign%c %cmm%d, %cmm%d, %cmm%d, 3", q, y, d, y, a, y, d);
}

static void x86_arithmetic(int d, int a, int b, int c)
{
    static const char *const names[] = {[DO_ADD] = "add", [DO_SUB] = "sub", [DO_MUL] = "mul", [DO_DIV] = "div",
                                        [DO_AND] = "and", [DO_OR] = "or",   [DO_XOR] = "xor"};
    const char *p = code.real_size == 4 ? "ps" : "pd";
    for (enum opcode opcode = 0; opcode < COUNT(names); opcode++)
        if (names[opcode])
            operate(opcode, d, a, b, 0),
                MEANS("v%s%s %cmm%d, %cmm%d, %cmm%d", names[opcode], p, y, d, y, a, y, b);
    operate(DO_SQRT, d, a, 0, 0), MEANS("vsqrt%s %cmm%d, %cmm%d", p, y, d, y, a);
    operate(DO_FLOOR, d, a, 0, 0),
        MEANS("v%s%s %cmm%d, %cmm%d, 9", encoder == &tgi_avx2_encoder ? "round" : "rndscale", p, y, d, y, a);
    operate(DO_OR, d, a, a, 0), MEANS("vmovaps %cmm%d, %cmm%d", y, d, y, a);
    operate(DO_FMA, d, a, b, c),
        MEANS("vmovaps %cmm%d, %cmm%d; vfmadd231%s %cmm%d, %cmm%d, %cmm%d", y, d, y, c, p, y, d, y, a, y, b);
    operate(DO_FMA, c, a, b, c), MEANS("vfmadd231%s %cmm%d, %cmm%d, %cmm%d", p, y, c, y, a, y, b);
    operate(DO_FMA, a, a, b, c), MEANS("vfmadd213%s %cmm%d, %cmm%d, %cmm%d", p, y, a, y, b, y, c);
    operate(DO_FMA, b, a, b, c), MEANS("vfmadd213%s %cmm%d, %cmm%d, %cmm%d", p, y, b, y, a, y, c);
    (encoder == &tgi_avx2_encoder ? avx2_choices : avx512_choices)(p, d, a, b, c);
}

static void x86_lanes(int reg, struct address at, const char *place, int bytes)
{
    for (int lane = 0, start = 0; start < code.vector_bytes; lane++, start += code.real_size) {
        char before[48] = "";
        int from = start < 16 ? reg : encoder->spare;
        if (start > 0 && start % 16 == 0)
            snprintf(before, sizeof before, "vextractf%s xmm%d, %cmm%d, %d; ",
                     encoder == &tgi_avx2_encoder ? "128" : "32x4", from, y, reg, start / 16);
        encoder->store_lane(&code, at, reg, lane, bytes);
        if (start % 16 == 0 && bytes > 1)
            MEANS("%svmovs%c %s, xmm%d", before, bytes == 4 ? 's' : 'd', place, from);
        else
            MEANS("%svpextr%c %s, xmm%d, %d", before, "?b??d???q"[bytes], place, from,
                  start % 16 >> __builtin_ctz((unsigned)bytes));
    }
}

static void x86_wholes(int reg, struct address at, const char *place)
{
    static const char *const halves[WORD_COUNT] = {"edi", "esi", "r8d",  "ecx",  "r11d", "r9d",  "r10d", "eax",
                                                   "edx", "ebx", "r14d", "r15d", "r12d", "r13d", "ebp"};
    char real = code.real_size == 4 ? 's' : 'd', narrow = (char)(y - (code.real_size == 8));
    for (int bytes = 1; bytes <= 8; bytes += bytes == 1 ? 3 : 4) {
        encoder->broadcast_whole(&code, reg, at, bytes), print_bytes();
        if (bytes == 1) printf("movzx rdx, byte ptr %s; ", place);
        printf("vxorp%c %cmm%d, %cmm%d, %cmm%d; vcvtsi2s%c xmm%d, xmm%d, %s%s; vbroadcasts%c %cmm%d, xmm%d\n",
               real, y, reg, y, reg, y, reg, real, reg, reg,
               bytes == 1   ? "edx"
               : bytes == 4 ? "dword ptr "
                            : "qword ptr ",
               bytes == 1 ? "" : place, real, y, reg, reg);
    }
    encoder->load_wholes(&code, reg, at, 1),
        MEANS("vpmovzxbd %cmm%d, %s; vcvtdq2p%c %cmm%d, %cmm%d", narrow, reg, place, real, y, reg, narrow, reg);
    encoder->load_wholes(&code, reg, at, 4), MEANS("vcvtdq2p%c %cmm%d, %s", real, y, reg, place);
    encoder->to_word(&code, at.index, reg), MEANS("vcvtts%c2si %s, xmm%d", real, words[at.index], reg);
    encoder->store_word(&code, at, at.index, 4), MEANS("mov %s, %s", place, halves[at.index]);
    encoder->store_word(&code, at, at.index, 8), MEANS("mov %s, %s", place, words[at.index]);
}

static void x86_memory(int reg, struct address at)
{
    char place[48];
    if (at.scale)
        snprintf(place, sizeof place, "[%s + %s * %d + %d]", words[at.base], words[at.index], at.scale,
                 at.offset);
    else
        snprintf(place, sizeof place, "[%s + %d]", words[at.base], at.offset);
    encoder->load(&code, reg, at), MEANS("vmovups %cmm%d, %s", y, reg, place);
    encoder->store(&code, at, reg), MEANS("vmovups %s, %cmm%d", place, y, reg);
    encoder->broadcast(&code, reg, at),
        MEANS("vbroadcasts%c %cmm%d, %s", code.real_size == 4 ? 's' : 'd', y, reg, place);
    encoder->prefetch(&code, at), MEANS("prefetcht0 %s", place);
    x86_wholes(reg, at, place);
    x86_lanes(reg, at, place, 1);
    x86_lanes(reg, at, place, code.real_size);
    encoder->load_word(&code, at.index, at, 8), MEANS("mov %s, %s", words[at.index], place);
    encoder->load_word(&code, at.index, at, 4), MEANS("movsxd %s, dword ptr %s", words[at.index], place);
}

static void x86_words(enum word to, enum word from, int number)
{
    encoder->set_word(&code, to, number), MEANS("mov %s, %d", words[to], number);
    encoder->add_number(&code, to, number), MEANS("add %s, %d", words[to], number);
    encoder->add_multiple(&code, to, from, 1), MEANS("add %s, %s", words[to], words[from]);
    encoder->add_multiple(&code, to, from, number),
        MEANS("imul rdx, %s, %d; add %s, rdx", words[from], number, words[to]);
}

/* ---- AArch64 ---- */

static int v(int reg) { return reg < 8 ? reg : reg + 8; }

static void neon_arithmetic(int d, int a, int b, int c)
{
    static const char *const names[] = {
        [DO_ADD] = "fadd",         [DO_SUB] = "fsub", [DO_MUL] = "fmul",    [DO_DIV] = "fdiv",
        [DO_MAX] = "fmax",         [DO_MIN] = "fmin", [DO_EQUAL] = "fcmeq", [DO_LESS] = "fcmlt",
        [DO_LESS_EQUAL] = "fcmle", [DO_AND] = "and",  [DO_OR] = "orr",      [DO_XOR] = "eor"};
    const char *p = code.real_size == 4 ? "4s" : "2d";
    for (enum opcode opcode = 0; opcode < COUNT(names); opcode++) {
        if (!names[opcode]) continue;
        const char *lanes = opcode >= DO_AND ? "16b" : p;
        bool is_turned = opcode == DO_LESS || opcode == DO_LESS_EQUAL;
        operate(opcode, d, a, b, 0);
        MEANS("%s v%d.%s, v%d.%s, v%d.%s",
              !is_turned          ? names[opcode]
              : opcode == DO_LESS ? "fcmgt"
                                  : "fcmge",
              v(d), lanes, v(is_turned ? b : a), lanes, v(is_turned ? a : b), lanes);
    }
    operate(DO_FLOOR, d, a, 0, 0), MEANS("frintm v%d.%s, v%d.%s", v(d), p, v(a), p);
    operate(DO_SQRT, d, a, 0, 0), MEANS("fsqrt v%d.%s, v%d.%s", v(d), p, v(a), p);
    operate(DO_SELECT, d, a, b, c),
        MEANS("mov v%d.16b, v%d.16b; bsl v%d.16b, v%d.16b, v%d.16b", v(d), v(a), v(d), v(b), v(c));
    operate(DO_FMA, c, a, b, c), MEANS("fmla v%d.%s, v%d.%s, v%d.%s", v(c), p, v(a), p, v(b), p);
    operate(DO_FMA, a, a, b, c),
        MEANS("mov v31.16b, v%d.16b; fmla v31.%s, v%d.%s, v%d.%s; mov v%d.16b, v31.16b", v(c), p, v(a), p, v(b),
              p, v(a));
    for (int lane = 0; lane < 16 / code.real_size; lane++)
        encoder->copy_lane(&code, d, a, lane),
            MEANS("ins v%d.%c[%d], v%d.%c[%d]", v(d), p[1], lane, v(a), p[1], lane);
    for (int bytes = code.real_size; bytes < 16; bytes += code.real_size)
        encoder->slide(&code, d, a, bytes / code.real_size),
            MEANS("ext v%d.16b, v%d.16b, v%d.16b, %d", v(d), v(d), v(a), bytes);
}

/* Its halves are built one at a time. */
static const char *setting(int reg, int number)
{
    static char text[64];
    unsigned low = (unsigned)number & 0xFFFF, high = (unsigned)number >> 16;
    int length = snprintf(text, sizeof text, number < 0 ? "movn x%d, %u" : "movz x%d, %u", reg,
                          number < 0 ? low ^ 0xFFFF : low);
    if (number < -65536 || number > 65535)
        snprintf(text + length, sizeof text - (size_t)length, "; movk x%d, %u, lsl 16", reg, high);
    return text;
}

/* What forms the address in x16, and then the operand. An instruction of that size may hold the offset itself.
 */
static const char *forming(struct address at, int size, const char *instruction)
{
    static char text[256];
    FILE *stream = fmemopen(text, sizeof text, "w");
    int base = at.scale ? 16 : (int)at.base;
    if (at.scale)
        fprintf(stream, "add x16, x%d, x%d, lsl %d; ", at.base, at.index, __builtin_ctz((unsigned)at.scale));
    if (!at.offset || (size && at.offset > 0 && at.offset % size == 0 && at.offset < 4096 * size) ||
        (size && at.offset >= -256 && at.offset < 256))
        fprintf(stream, at.offset ? "%s, [x%d, %d]" : "%s, [x%d]", instruction, base, at.offset);
    else if (at.offset > 0 && at.offset < 4096)
        fprintf(stream, "add x16, x%d, %d; %s, [x16]", base, at.offset, instruction);
    else
        fprintf(stream, "%s; add x16, x%d, x17; %s, [x16]", setting(17, at.offset), base, instruction);
    fclose(stream);
    return text;
}

static char head[32];
#define REACHES(at, size, ...) (snprintf(head, sizeof head, __VA_ARGS__), MEANS("%s", forming(at, size, head)))

static void neon_wholes(int reg, struct address at)
{
    int lanes = code.real_size == 4 ? 4 : 2, r = v(reg);
    char real = lanes == 4 ? 's' : 'd';
    for (int bytes = 1; bytes <= 8; bytes += bytes == 1 ? 3 : 4) {
        encoder->broadcast_whole(&code, reg, at, bytes);
        REACHES(at, bytes, "%s%d", bytes == 1 ? "ldrb w" : bytes == 4 ? "ldrsw x" : "ldr x", SCRATCH);
        printf("scvtf %c%d, x%d; dup v%d.%d%c, v%d.%c[0]\n", real, r, SCRATCH, r, lanes, real, r, real);
        if (bytes == 8) break;
        encoder->load_wholes(&code, reg, at, bytes);
        REACHES(at, lanes * bytes, "ldr %c%d", "bhsdq"[__builtin_ctz((unsigned)(lanes * bytes))], r);
        if (bytes == 1) printf("uxtl v%d.8h, v%d.8b; sxtl v%d.4s, v%d.4h\n", r, r, r, r);
        if (lanes == 2) printf("sxtl v%d.2d, v%d.2s\n", r, r);
        printf("scvtf v%d.%d%c, v%d.%d%c\n", r, lanes, real, r, lanes, real);
    }
    encoder->to_word(&code, at.index, reg), MEANS("fcvtzs x%d, %c%d", at.index, real, r);
    encoder->store_word(&code, at, at.index, 4), REACHES(at, 4, "str w%d", at.index);
    encoder->store_word(&code, at, at.index, 8), REACHES(at, 8, "str x%d", at.index);
}

static void neon_memory(int reg, struct address at)
{
    int size = code.real_size;
    char real = size == 4 ? 's' : 'd';
    encoder->load(&code, reg, at), REACHES(at, 16, "ldr q%d", v(reg));
    encoder->store(&code, at, reg), REACHES(at, 16, "str q%d", v(reg));
    encoder->prefetch(&code, at), REACHES(at, 8, "prfm pldl1keep");
    neon_wholes(reg, at);
    encoder->broadcast(&code, reg, at), REACHES(at, 0, "ld1r {v%d.%d%c}", v(reg), size == 4 ? 4 : 2, real);
    encoder->store_lane(&code, at, reg, 0, size), REACHES(at, size, "str %c%d", real, v(reg));
    for (int lane = 0; lane * size < 16; lane++) {
        encoder->store_lane(&code, at, reg, lane, 1), REACHES(at, 0, "st1 {v%d.b}[%d]", v(reg), lane * size);
        if (lane)
            encoder->store_lane(&code, at, reg, lane, size),
                REACHES(at, 0, "st1 {v%d.%c}[%d]", v(reg), real, lane);
    }
    encoder->load_word(&code, at.index, at, 8), REACHES(at, 8, "ldr x%d", at.index);
    encoder->load_word(&code, at.index, at, 4), REACHES(at, 4, "ldrsw x%d", at.index);
}

static void neon_words(enum word to, enum word from, int number)
{
    encoder->set_word(&code, to, number), MEANS("%s", setting((int)to, number));
    encoder->add_number(&code, to, 8), MEANS("add x%d, x%d, 8", to, to);
    encoder->add_multiple(&code, to, from, 64), MEANS("add x%d, x%d, x%d, lsl 6", to, to, from);
    encoder->add_multiple(&code, to, from, 3 * number),
        MEANS("%s; madd x%d, x%d, x17, x%d", setting(17, 3 * number), to, from, to);
}

int main(int argc, char **argv)
{
    static const int offsets[] = {0, 8, -4, 127, 128, -129, 4096, 65536, 70004, -70000},
                     scales[] = {0, 1, 4, 8};
    if (argc != 3) return 2;
    bool is_neon = same_text(argv[1], "neon");
    code.encoder = encoder = is_neon                      ? &tgi_neon_encoder
                             : same_text(argv[1], "avx2") ? &tgi_avx2_encoder
                                                          : &tgi_avx512_encoder;
    code.vector_bytes = (int)strtol(argv[2], NULL, 10);
    y = code.vector_bytes == 64 ? 'z' : 'y';
    if (!is_neon) puts(".intel_syntax noprefix");
    encoder->enter(&code, MOST_KEPT);
    encoder->repeat_until(&code, ROW, (struct address){FRAME, 40}, 0);
    encoder->leave(&code, MOST_KEPT);
    MEANS(is_neon
              ? "1: ldr x16, [x0, 40]; cmp x2, x16; b.eq 2f; b 1b; 2: ret"
              : "1: endbr64; push rbx; push r14; push r15; push r12; push r13; push rbp; cmp r8, [rdi + 40]; "
                "{disp32} jne 1b; pop rbp; pop r13; pop r12; pop r15; pop r14; pop rbx; vzeroupper; ret");
    for (code.real_size = 4; code.real_size <= 8; code.real_size += 4)
        for (int i = 0, count = encoder->spare; i < 180; i++) {
            struct address at = {i % WORD_COUNT, offsets[(i + i / WORD_COUNT) % COUNT(offsets)],
                                 i / 7 % WORD_COUNT, scales[i / 45]};
            (is_neon ? neon_arithmetic : x86_arithmetic)(i % count, (i + 1 + i / count % 3) % count,
                                                         (i + 4 + i / 31) % count, (i + 11) % count);
            (is_neon ? neon_memory : x86_memory)(i % count, at);
            (is_neon ? neon_words : x86_words)(at.base, at.index, at.offset);
        }
    tgi_free(code.bytes);
    return code.has_failed;
}
