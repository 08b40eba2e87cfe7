/* Ops that make each element from that place of their inputs. */
#include "extras/export_c/kernel.h"
#include "extras/export_c/nests.h"
#include "ops/elements/convert.h"
#include "ops/registry.h"

static void map(struct kernel *kernel, const char *expression)
{
    tgi_add_broadcast_loops(kernel);
    if (dtype_in(kernel->y->dtype, REAL_DTYPES))
        tgi_code(kernel, "$y = %s;", expression);
    else
        tgi_code(kernel, kernel->y->dtype == TG_BOOL ? "$y = (%s) != 0;" : "$y = ($Y)(%s);", expression);
}

static void expression(struct kernel *kernel)
{
    kernel->dtype = value_for(kernel->exporter, kernel->step->in[kernel->step->count - 1])->dtype;
    map(kernel, code_for_dtype(kernel));
}

static struct phrase math_code(const struct op *op)
{
    return tgi_phrase("%s$f($a%s)", op->name, op->input_count > 1 ? ", $b" : "");
}

static void math_function(struct kernel *kernel) { map(kernel, math_code(kernel->step->op).text); }

static void check_divisors(struct kernel *kernel)
{
    if (is_real(kernel) || kernel->y->size == 0) return;
    LOOP(kernel, kernel->b->size, [B] = 1);
    tgi_code(kernel, "if ($b == 0) return " OUT_OF_RANGE ";");
}

static void check_truths(struct kernel *kernel)
{
    LOOP(kernel, kernel->a->size, [A] = 1);
    tgi_code(kernel, "if (!$a) return " BAD_NUMBERS ";");
}

static void copy_truths(struct kernel *kernel) { tgi_fill_result(kernel, "$a"); }

static void cast(struct kernel *kernel)
{
    tg_dtype to = kernel->y->dtype;
    const char *x = "$a";
    if (tgi_has_unrounded(kernel->exporter->frame, *kernel->step->in)) {
        tgi_code(kernel, "double unrounded;\nmemcpy(&unrounded, a + 2, sizeof unrounded);");
        kernel->dtype = TG_FLOAT64, x = "unrounded";
    }
    if (!is_real(kernel) || !dtype_in(to, INTEGER_DTYPES))
        map(kernel, PHRASE("%s%s", dtype_in(to, REAL_DTYPES) ? "($Y)" : "", x));
    else
        map(kernel, PHRASE("saturated_%s%s(%s)", tg_dtype_name(to), to == TG_INT64 ? "" : "$_", x));
}

static void weaken(struct kernel *kernel)
{
    map(kernel, "($Y)$a");
    if (tgi_has_unrounded(kernel->exporter->frame, *kernel->step->out))
        tgi_code(kernel, "memcpy(y + 2, a, sizeof *a);");
}

static void polygamma(struct kernel *kernel)
{
    const struct step *step = kernel->step;
    tgi_code(kernel, "struct polygamma function = polygamma_of_order(%d, %d);",
             step->op->attrs_size ? *(const int *)step->attrs : 0, kernel->dtype == TG_FLOAT64);
    map(kernel, "($T)polygamma_at(&function, $a)");
}

struct phrase tgi_point_phrase(const struct activation_use *use, const char *x)
{
    return tgi_phrase("%s_at$_(%s, (struct parameters$_){%s, %s})", use->activation->op.name, x,
                      NUMBER(use->parameters[0]), NUMBER(use->parameters[1]));
}

static void activation(struct kernel *kernel)
{
    const struct activation_use *use = kernel->step->attrs;
    if (is_real(kernel)) {
        map(kernel, PHRASE("%s.value", tgi_point_phrase(use, "$a").text));
        return;
    }
    double bounds[MOST_PARAMETERS];
    tgi_integer_parameters(use, kernel->dtype, bounds);
    map(kernel, PHRASE("%s_of_integer($a, (const double[]){%s, %s})", use->activation->op.name,
                       NUMBER(bounds[0]), NUMBER(bounds[1])));
}

static void slope(struct kernel *kernel)
{
    const struct activation_use *use = kernel->step->attrs;
    map(kernel, kernel->b ? PHRASE("v_chain$_($a, %s.slope)", tgi_point_phrase(use, "$b").text)
                          : PHRASE("%s.slope", tgi_point_phrase(use, "$a").text));
}

const struct writer tgi_activation_writer = {"activation", activation};

const struct writer tgi_map_writers[] = {
    {"activation_slope times_activation_slope", slope},
    {"cast", cast},
    {"weaken", weaken},
    {"zeros_like imag", expression, "0"},
    {"ones_like", expression, "1"},
    {"neg", expression, "-$a", "0 - ($U)$a"},
    {"sign", expression, "v_sign$_($a)", "$a > 0 ? 1 : $a ? -1 : 0"},
    {"add", expression, "$a + $b", "($U)$a + ($U)$b"},
    {"sub", expression, "$a - $b", "($U)$a - ($U)$b"},
    {"mul", expression, "$a * $b", "($U)$a * ($U)$b"},
    {"div", expression, "$a / $b"},
    {"div_no_nan", expression, "v_div_no_nan$_($a, $b)"},
    {"floor_div", expression, "v_floor_div$_(fmod$f($a, $b), $a, $b)", "whole_floor_div($a, $b)",
     check_divisors},
    {"mod", expression, "v_mod$_(fmod$f($a, $b), $b)", "whole_mod($a, $b)", check_divisors},
    {"pow", expression, "pow$f($a, $b)", "whole_power($a, $b)"},
    {"maximum", expression, "v_maximum$_($a, $b)", "$a > $b ? $a : $b"},
    {"minimum", expression, "v_minimum$_($a, $b)", "$a < $b ? $a : $b"},
    {"squared_difference", expression, "v_square$_($a - $b)", "(($U)$a - ($U)$b) * (($U)$a - ($U)$b)"},
    {"logaddexp", expression, "v_logaddexp$_($a, $b)"},
    {"chain_mul", expression, "v_chain$_($a, $b)"},
    {"chain_mul_either", expression, "v_chain_either$_($a, $b)"},
    {"chain_mul_beside", expression, "v_chain_beside$_($a, $b, $c)"},
    {"chain_div", expression, "v_chain_div$_($a, $b)"},
    {"rsqrt", expression, "1 / sqrt$f($a)"},
    {"reciprocal", expression, "1 / $a"},
    {"round", expression, "rint$f($a)"},
    {"conj", expression, "$a"},
    {"angle", expression, "atan2$f(0, $a)"},
    {"is_nan", expression, "isnan($a)"},
    {"is_inf", expression, "isinf($a)"},
    {"is_finite", expression, "isfinite($a)"},
    {"equal", expression, "$a == $b"},
    {"not_equal", expression, "$a != $b"},
    {"less", expression, "$a < $b"},
    {"less_equal", expression, "$a <= $b"},
    {"greater", expression, "$a > $b"},
    {"greater_equal", expression, "$a >= $b"},
    {"logical_and", expression, "$a && $b"},
    {"logical_or", expression, "$a | $b"},
    {"logical_xor", expression, "!$a != !$b"},
    {"logical_not", expression, "!$a"},
    {"require", copy_truths, .check = check_truths},
    {"where", expression, "v_select$_($a != 0, $b, $c)", "$a ? $b : $c"},
    {"digamma polygamma", polygamma},
    {"exp expm1 log log1p log2 log10 sin cos tan asin acos atan atan2 sinh cosh asinh "
     "acosh atanh erf erfc lgamma hypot floor ceil",
     math_function},
    {NULL},
};

struct phrase tgi_call_code(const struct callee *callee, bool is_slope)
{
    struct activation_use use = {activation_of(callee->op)};
    memcpy(use.parameters, callee->parameters, sizeof use.parameters);
    if (use.activation)
        return tgi_phrase("%s.%s", tgi_point_phrase(&use, "$a").text, is_slope ? "slope" : "value");
    const struct writer *writer = writer_among(tgi_map_writers, callee->op);
    if (writer && writer->write == math_function) return math_code(callee->op);
    return tgi_phrase("%s", writer && writer->write == expression ? writer->code : "");
}
