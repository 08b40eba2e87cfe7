/* Ops that work along axes: reductions, scans, softmax and sorting. */
#include "extras/export_c/kernel.h"
#include "ops/elements/strided.h"
#include "ops/reductions/reduce.h"

static inline const char *sum_type(int64_t terms) { return terms >= MANY_TERMS ? "double" : "$T"; }

/* ---- Reductions ---- */

static inline axis_set reduced_axes(const struct kernel *kernel)
{
    return ((const struct reduction *)kernel->step->attrs)->reduced;
}

static void add_axes(struct kernel *kernel, axis_set axes)
{
    const tg_dims *shape = &kernel->a->shape, kept = tgi_kept_shape(shape, reduced_axes(kernel));
    for (int axis = 0; axis < shape->count; axis++)
        if (has_axis(axes, axis))
            LOOP(kernel, shape->at[axis], tgi_broadcast_stride(&kept, shape->count - axis),
                 stride_of(shape, axis));
}

/* In the order of memory, so that neighbouring results are found side by side. */
static void reduce_from(struct kernel *kernel, const char *first)
{
    tgi_fill_result(kernel, first);
    add_axes(kernel, ~0U);
    tgi_code(kernel, "$y = %s;", code_for_dtype(kernel));
}

static void from_zero(struct kernel *kernel) { reduce_from(kernel, "0"); }
static void from_one(struct kernel *kernel) { reduce_from(kernel, "1"); }

static void extreme(struct kernel *kernel)
{
    add_axes(kernel, ~reduced_axes(kernel));
    tgi_code(kernel, "$y = $a;");
    tgi_start_again(kernel);
    add_axes(kernel, ~0U);
    tgi_code(kernel, "$y = %s;", code_for_dtype(kernel));
}

static const char *total_for(const char *term)
{
    return same_text(term, "$a") ? "total_of" : "total_of_squares";
}

/* In doubles, for some neighbouring results at a time. A run of terms is added up in parts that are short
 * enough. */
static void add_up_many(struct kernel *kernel, int64_t divisor)
{
    const char *term = kernel->writer->code;
    add_axes(kernel, ~reduced_axes(kernel));
    struct kernel_loop *last = kernel->loop_count ? &kernel->loops[kernel->loop_count - 1] : NULL;
    int64_t lanes = last && last->strides[A] == 1 ? divisor_of(last->length, 32) : 1;
    if (lanes > 1) {
        int64_t blocks = last->length / lanes;
        kernel->loop_count--;
        LOOP(kernel, blocks, lanes, lanes);
    }
    int outer = tgi_code(kernel, "double sums[%d];\nfor (int lane = 0; lane < %d; lane++) sums[lane] = -0.0;",
                         (int)lanes, (int)lanes);
    add_axes(kernel, reduced_axes(kernel));
    last = &kernel->loops[kernel->loop_count - 1];
    int64_t run = last->strides[A] == 1 ? divisor_of(last->length, 512) : 1;
    if (run >= 16) {
        *last = (struct kernel_loop){last->length / run, {[A] = run}};
        tgi_code(kernel, "sums[0] += %s$_(&$a, %d);", total_for(term), (int)run);
    } else {
        LOOP(kernel, lanes, [A] = 1, [FREE_INDEX] = 1);
        tgi_code(kernel, "sums[@4] += %s;", term);
    }
    tgi_end_loops(kernel, outer);
    LOOP(kernel, lanes, 1, [FREE_INDEX] = 1);
    tgi_code(kernel, "$y = (float)(sums[@4] / %lld);", (long long)divisor);
}

/* The writer's code is a term. */
static void add_up(struct kernel *kernel, int64_t divisor)
{
    const char *term = kernel->writer->code;
    if (tgi_reduced_count(&kernel->a->shape, reduced_axes(kernel)) >= MANY_TERMS &&
        kernel->dtype == TG_FLOAT32) {
        add_up_many(kernel, divisor);
        return;
    }
    tgi_fill_result(kernel, kernel->a->size ? "-0.0F" : "0");
    add_axes(kernel, ~0U);
    const struct kernel_loop *last = kernel->loop_count ? &kernel->loops[kernel->loop_count - 1] : NULL;
    if (last && last->strides[Y] == 0 && last->length >= 16) {
        kernel->loop_count--;
        tgi_code(kernel, "$y += %s$_(&$a, %lld);", total_for(term), (long long)last->length);
    } else {
        tgi_code(kernel, "$y += %s;", term);
    }
    tgi_start_again(kernel);
    if (divisor != 1) tgi_fill_result(kernel, divisor ? PHRASE("$y / %lld", (long long)divisor) : "NAN");
}

static void sum(struct kernel *kernel)
{
    if (is_real(kernel))
        add_up(kernel, 1);
    else
        from_zero(kernel);
}

/* As in the library, a sum that has overflowed is found again from elements that are scaled down. */
static void mean(struct kernel *kernel)
{
    int64_t count = tgi_reduced_count(&kernel->a->shape, reduced_axes(kernel));
    bool squares = !same_text(kernel->writer->code, "$a");
    add_up(kernel, count);
    if (count == 0) return;
    tgi_start_again(kernel);
    add_axes(kernel, ~reduced_axes(kernel));
    int outer = tgi_code(kernel, "if (!isfinite($y)) {\nconst $T unit = %s;\n%s sum = 0;",
                         kernel->dtype == TG_FLOAT64 ? "0x1p-767" : "0x1p-95F", sum_type(count));
    add_axes(kernel, reduced_axes(kernel));
    tgi_code(kernel, "sum += %s($a * unit);", squares ? "v_square$_" : "");
    tgi_end_loops(kernel, outer);
    tgi_code(kernel, "$y = ($T)(sum / %lld) / unit%s;\n}", (long long)count, squares ? " / unit" : "");
}

/* ---- A line at a time ---- */

enum { SAME_LENGTH = -1 };

/* Adds loops over a's lines along its axis. y's lines have that length. */
static struct around_axis add_line_loops(struct kernel *kernel, int64_t y_length)
{
    struct around_axis x = around_axis(&kernel->a->shape, ATTRIBUTE(kernel, int, "axis"));
    LOOP(kernel, x.outer, (y_length == SAME_LENGTH ? x.length : y_length) * x.inner, x.length * x.inner,
         x.length * x.inner);
    LOOP(kernel, x.inner, 1, 1, 1);
    return x;
}

/* Index 4 counts its steps. */
static void add_loop_along(struct kernel *kernel, struct around_axis x)
{
    LOOP(kernel, x.length, x.inner, x.inner, x.inner, [FREE_INDEX] = 1);
}

static void place_of_extreme(struct kernel *kernel)
{
    struct around_axis x = add_line_loops(kernel, 1);
    int outer = tgi_code(kernel, "$T best = $a;\nint place = 0;");
    add_loop_along(kernel, x);
    tgi_code(kernel, "if ($a %s best%s) {\nbest = $a;\nplace = @4;\n}", kernel->writer->code,
             is_real(kernel) ? " || (isnan($a) && !isnan(best))" : "");
    tgi_end_loops(kernel, outer);
    tgi_code(kernel, "$y = place;");
}

/* Reals accumulate in a double, as in the library. */
static void begin_scan(struct kernel *kernel, const char *first)
{
    struct around_axis x = add_line_loops(kernel, SAME_LENGTH);
    tgi_code(kernel, "%s total = %s;", is_real(kernel) ? "double" : "$U", first);
    if (ATTRIBUTE(kernel, bool, "reverse")) {
        kernel->starts[Y] = kernel->starts[A] = kernel->starts[B] = (x.length - 1) * x.inner;
        x.inner = -x.inner;
    }
    add_loop_along(kernel, x);
}

static void scan(struct kernel *kernel)
{
    const char *sign = kernel->writer->code, *term = is_real(kernel) ? "$a" : "($U)$a";
    begin_scan(kernel, *sign == '*' ? "1" : "0");
    tgi_code(kernel,
             ATTRIBUTE(kernel, bool, "exclusive") ? "$y = ($Y)total;\ntotal %s= %s;"
                                                  : "$y = ($Y)(total %s= %s);",
             sign, term);
}

static void recurrence(struct kernel *kernel)
{
    bool is_delayed = ATTRIBUTE(kernel, bool, "exclusive");
    const char *scaling = "total = $a == 0 || total == 0 ? 0 : total * $a;";
    begin_scan(kernel, "0");
    tgi_code(kernel, is_delayed ? "$y = ($Y)(total += $b);\n%s" : "%s\n$y = ($Y)(total += $b);", scaling);
}

/* Logits of +inf share everything, and -inf gets nothing. Leaves no exponent positive. */
static void shift_logits(struct kernel *kernel)
{
    struct around_axis x = add_line_loops(kernel, SAME_LENGTH);
    const char *least = kernel->dtype == TG_FLOAT64 ? "-DBL_MAX" : "-FLT_MAX";
    if (x.inner == 1) {
        tgi_code(kernel, "$T largest = largest_of$_(&$a, %d, %s);", (int)x.length, least);
    } else {
        int outer = tgi_code(kernel, "$T largest = %s;", least);
        add_loop_along(kernel, x);
        tgi_code(kernel, "largest = v_max$_($a, largest);");
        tgi_end_loops(kernel, outer);
    }
    add_loop_along(kernel, x);
    tgi_code(kernel, "$y = v_unless$_($a == largest, $a - largest);");
    tgi_start_again(kernel);
}

/* The sum is at least 1, unless every logit is -inf. */
static void softmax(struct kernel *kernel)
{
    shift_logits(kernel);
    tgi_fill_result(kernel, "v_exp$_($y)");
    struct around_axis x = add_line_loops(kernel, SAME_LENGTH);
    if (x.inner == 1 && x.length < MANY_TERMS) {
        tgi_code(kernel, "$T sum = total_of$_(&$y, %d);", (int)x.length);
    } else {
        int outer = tgi_code(kernel, "%s sum = 0;", sum_type(x.length));
        add_loop_along(kernel, x);
        tgi_code(kernel, "sum += $y;");
        tgi_end_loops(kernel, outer);
    }
    tgi_code(kernel, "$T factor = ($T)%s / v_at_least$_(($T)sum, 1);",
             NUMBER(ATTRIBUTE(kernel, double, "scale")));
    add_loop_along(kernel, x);
    tgi_code(kernel, "$y *= factor;");
}

/* The largest logit's 1 stays out of the sum, so that a sure class keeps its tiny logarithm. */
static void log_softmax(struct kernel *kernel)
{
    shift_logits(kernel);
    struct around_axis x = add_line_loops(kernel, SAME_LENGTH);
    int outer = tgi_code(kernel, "%s rest = 0;\nint ties = 0;", sum_type(x.length));
    add_loop_along(kernel, x);
    tgi_code(kernel, "rest += v_unless$_($y == 0, v_exp$_($y));\nties += $y == 0;");
    tgi_end_loops(kernel, outer);
    tgi_code(kernel, "$T logarithm = v_log1p_of_any$_(($T)rest + ($T)(ties > 1 ? ties - 1 : 0));");
    add_loop_along(kernel, x);
    tgi_code(kernel, "$y -= logarithm;");
}

/* Shell's sort needs no room. Ties go by their places, which makes it stable. */
static void argsort(struct kernel *kernel)
{
    struct around_axis x = add_line_loops(kernel, SAME_LENGTH);
    bool descends = ATTRIBUTE(kernel, bool, "descending");
    tgi_code(
        kernel,
        "enum { LENGTH = %d, STRIDE = %d };\nint32_t *order = &$y;\nconst $T *line = &$a;\n"
        "for (int at = 0; at < LENGTH; at++) order[at * STRIDE] = at;\n"
        "for (int gap = LENGTH; gap > 1;) {\ngap = gap / 3 + 1;\nfor (int next = gap; next < LENGTH; next++) "
        "{\n"
        "int32_t moved = order[next * STRIDE];\nint at = next;\nfor (; at >= gap; at -= gap) {\n"
        "int32_t other = order[(at - gap) * STRIDE];\n$T low = line[%s * STRIDE], high = line[%s * STRIDE];\n"
        "if (%s) break;\norder[at * STRIDE] = other;\n}\norder[at * STRIDE] = moved;\n}\n}",
        (int)x.length, (int)x.inner, descends ? "moved" : "other", descends ? "other" : "moved",
        code_for_dtype(kernel));
}

const struct writer tgi_line_writers[] = {
    {"sum", sum, "$a", "($Y)(($U)$y + ($U)$a)"},
    {"mean", mean, "$a"},
    {"mean_square", mean, "$a * $a"},
    {"prod", from_one, "$y * $a", "($Y)(($U)$y * ($U)$a)"},
    {"max", extreme, "v_maximum$_($a, $y)", "$a > $y ? $a : $y"},
    {"min", extreme, "v_minimum$_($a, $y)", "$a < $y ? $a : $y"},
    {"all", from_one, "$y && $a"},
    {"any", from_zero, "$y || $a"},
    {"argmax", place_of_extreme, ">"},
    {"argmin", place_of_extreme, "<"},
    {"cumsum", scan, "+"},
    {"cumprod", scan, "*"},
    {"recurrence", recurrence},
    {"softmax", softmax},
    {"log_softmax", log_softmax},
    {"argsort", argsort,
     "isnan(high) ? !isnan(low) || other < moved : low < high || (low == high && other < moved)",
     "low < high || (low == high && other < moved)"},
    {NULL},
};
