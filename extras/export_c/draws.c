/* Random draws, with the library's bits. Each op has the position of its stream as its last input. */
#include "ops/random/draws.h"
#include "extras/export_c/kernel.h"

static void dropout(struct kernel *kernel)
{
    double rate = *(const double *)kernel->step->attrs;
    LOOP(kernel, kernel->y->size, 1, 1);
    tgi_code(kernel, "$y = v_unless$_(is_dropped($b, @0, %uu), $a * ($T)%s);", (uint32_t)(rate * 0x1p32),
             NUMBER(1 / (1 - rate)));
}

static void draw_each(struct kernel *kernel, const char *expression)
{
    LOOP(kernel, kernel->y->size, 1);
    tgi_code(kernel, "uint64_t word = drawn_word($a, @0);\n$y = ($Y)%s;", expression);
}

static void uniform(struct kernel *kernel)
{
    const struct uniform *range = kernel->step->attrs;
    draw_each(kernel, PHRASE("uniform_from(word, %s, %s, %s, %s)", NUMBER(range->low), NUMBER(range->high),
                             NUMBER(range->lowest), NUMBER(range->highest)));
}

static void normal(struct kernel *kernel)
{
    const struct normal *bell = kernel->step->attrs;
    draw_each(kernel, PHRASE("normal_from(word, %s, %s, %s)", NUMBER(bell->mean), NUMBER(bell->deviation),
                             NUMBER(bell->limit)));
}

static void integers(struct kernel *kernel)
{
    const struct integers *range = kernel->step->attrs;
    unsigned long long low = (uint64_t)range->low, choices = (uint64_t)range->high - low;
    draw_each(kernel, PHRASE("(UINT64_C(%llu) + tgi_number_below(word, UINT64_C(%llu)))", low, choices));
}

static void permutation(struct kernel *kernel)
{
    LOOP(kernel, kernel->y->size, 1);
    tgi_code(kernel, "int other = (int)tgi_number_below(drawn_word($a, @0), (uint64_t)@0 + 1);\nif (other != "
                     "@0) $y = y[other];\ny[other] = ($Y)@0;");
}

static void categorical(struct kernel *kernel)
{
    int64_t classes = last_length(&kernel->a->shape), count = last_length(&kernel->y->shape);
    LOOP(kernel, kernel->y->size / count, count, classes);
    LOOP(kernel, count, 1);
    tgi_code(kernel, "if (($y = class_from$_(drawn_word($b, @0), &$a, %d)) < 0) return " BAD_NUMBERS ";",
             (int)classes);
}

const struct writer tgi_draw_writers[] = {
    {"dropout", dropout},
    {"random_uniform", uniform},
    {"random_normal", normal},
    {"random_integers", integers},
    {"random_permutation", permutation},
    {"random_categorical", categorical},
    {NULL},
};
