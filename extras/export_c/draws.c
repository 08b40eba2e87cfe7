/* Random draws, with the library's bits. Each op has the position of its stream as its last input. */
#include "ops/random/draws.h"
#include "extras/export_c/kernel.h"

#define WORD(position, index) "word_at((struct generator){(uint64_t)" position "}, " index ")"

static void dropout(struct kernel *kernel)
{
    double rate = *(const double *)kernel->step->attrs;
    LOOP(kernel, kernel->y->size, 1, 1);
    tgi_code(kernel, "$y = v_unless$_(half_of(" WORD("$b", "(@0) / 2") ", (@0) %% 2) < %uu, $a * ($T)%s);",
             dropout_threshold(rate), NUMBER(1 / (1 - rate)));
}

static void draw_each(struct kernel *kernel, const char *expression)
{
    LOOP(kernel, kernel->y->size, 1);
    tgi_code(kernel, "uint64_t word = " WORD("$a", "@0") ";\n$y = ($Y)%s;", expression);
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
    LOOP(kernel, kernel->y->size, 1);
    tgi_code(kernel,
             "struct generator stream = {" WORD(
                 "$a",
                 "@0") "};\ndouble x, square;\n"
                       "do square = draw_point_f64(&stream, &x);\n"
                       "while (misses_disc_f64(square) || fabs(x *= sqrt(v_polar_stretch_f64(square))) > %s);\n"
                       "$y = ($Y)(%s + UNFUSED(%s * x));",
             NUMBER(bell->limit), NUMBER(bell->mean), NUMBER(bell->deviation));
}

static void integers(struct kernel *kernel)
{
    const struct integers *range = kernel->step->attrs;
    unsigned long long low = (uint64_t)range->low, choices = (uint64_t)range->high - low;
    draw_each(kernel, PHRASE("(UINT64_C(%llu) + number_below(word, UINT64_C(%llu)))", low, choices));
}

static void permutation(struct kernel *kernel)
{
    LOOP(kernel, kernel->y->size, 1);
    tgi_code(kernel, "int other = (int)shuffled_place(" WORD(
                         "$a", "@0") ", @0);\n"
                                     "if (other != @0) $y = y[other];\ny[other] = ($Y)@0;");
}

static void categorical(struct kernel *kernel)
{
    int64_t classes = last_length(&kernel->a->shape), count = last_length(&kernel->y->shape);
    LOOP(kernel, kernel->y->size / count, count, classes);
    tgi_code(kernel,
             "for (int place = 0; place < %d; place++) float64s[place] = (&$a)[place];\n"
             "if (!accumulate_weights(float64s, %d)) return " BAD_NUMBERS ";",
             (int)classes, (int)classes);
    LOOP(kernel, count, 1);
    tgi_code(kernel, "$y = class_for(" WORD("$b", "@0") ", float64s, %d);", (int)classes);
    kernel->scratch[TG_FLOAT64] = classes;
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
