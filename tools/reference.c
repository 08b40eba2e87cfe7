/* Writes the pages of docs/ that come from the registry: ops.md, activations.md and its plots.
 *
 *     reference DOCS_FOLDER
 */
#include <stdlib.h>

#include "ops/activations/activation.h"
#include "ops/registry.h"

static const char *folder;

static FILE *open_page(const char *prefix, const char *name, const char *suffix, const char *mode)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s%s%s", folder, prefix, name, suffix);
    FILE *file = fopen(path, mode);
    if (file) return file;
    perror(path);
    exit(EXIT_FAILURE);
}

static void close_page(FILE *page)
{
    if (!ferror(page) && fclose(page) == 0) return;
    perror(folder);
    exit(EXIT_FAILURE);
}

static void write_cell(FILE *page, const char *text)
{
    for (const char *c = text ? text : ""; *c; c++) fprintf(page, "%s%c", strchr("|*<", *c) ? "\\" : "", *c);
    fputs(" | ", page);
}

static void write_dtypes(FILE *page, dtype_set dtypes)
{
    static const struct {
        dtype_set set;
        const char *name;
    } groups[] = {{ALL_DTYPES, "any"},         {NUMERIC_DTYPES, "numeric"},    {FLOAT_DTYPES, "float"},
                  {COMPLEX_DTYPES, "complex"}, {INTEGER_DTYPES, "integer"},    {INDEX_DTYPES, "index"},
                  {BOOL_DTYPE, "bool"},        {QUANTIZED_DTYPES, "quantized"}};
    for (int i = 0; i < COUNT(groups); i++) {
        if (groups[i].set & ~dtypes) continue;
        dtypes &= ~groups[i].set;
        fprintf(page, "%s%s", groups[i].name, dtypes ? ", " : "");
    }
}

static void write_inputs(FILE *page, const struct op *op)
{
    for (int i = 0; i < op->input_count; i++) {
        const struct input *input = &op->inputs[i];
        fprintf(page,
                input->flags & INPUT_OPTIONAL  ? "[`%s`]"
                : input->flags & INPUT_REPEATS ? "`%s`..."
                                               : "`%s`",
                input->name);
        bool is_last = i + 1 == op->input_count;
        if (!is_last && input[1].dtypes == input->dtypes) {
            fputs(", ", page);
            continue;
        }
        fputs(": ", page);
        write_dtypes(page, input->dtypes);
        fputs(is_last ? " | " : "; ", page);
    }
}

static void write_attrs(FILE *page, const struct op *op)
{
    int count = activation_of(op) ? parameter_count(activation_of(op)) : op->attr_count;
    for (int i = 0, shown = 0; i < count; i++) {
        const struct attr *attr = &op->attrs[i];
        if (attr->is_inner) continue;
        fprintf(page, "%s`%s`", shown++ ? ", " : "", attr->name);
        if (attr->is_required) continue;
        if (attr->kind == TG_ATTR_NUMBER) fprintf(page, "=%g", attr->fallback.number);
        if (attr->kind == TG_ATTR_TEXT) fprintf(page, "=\"%s\"", attr->fallback.text);
        if (attr->kind == TG_ATTR_DIMS)
            fprintf(page, "=%s", attr->fallback.dims->count < 0 ? "all" : DIMS_TEXT(attr->fallback.dims));
    }
    fputs(" | ", page);
}

static void write_ops(void)
{
    FILE *page = open_page("", "ops", ".md", "w");
    fputs("# Ops\n\n<!-- Written by ./dev docs from the registry. -->\n\n"
          "Each op has a typed function, `tg_<name>`, and can be called through `tg_call` with the inputs and\n"
          "attributes below. An input in brackets may be `TG_NO_TENSOR`, and an attribute with no default is\n"
          "required. [Tensors](tensors.md) has the rules that all ops share, and the groups of dtypes.\n",
          page);
    for (const struct op_family *family = tgi_op_families; family->title; family++) {
        if (is_internal(family->ops[0])) continue;
        fprintf(page, "\n## %s\n\n| Op | Inputs | Attributes | Result |\n|---|---|---|---|\n", family->title);
        for (const struct op *const *op = family->ops; *op; op++) {
            if (is_internal(*op)) continue;
            fprintf(page, "| `%s` | ", (*op)->name);
            write_inputs(page, *op);
            write_attrs(page, *op);
            write_cell(page, (*op)->summary);
            fputs("\n", page);
        }
    }
    close_page(page);
}

/* x runs from -7 to 7 and y from -2.5 to 6.5, at 14 pixels a unit. The line breaks at a jump and at NaN. */
static void write_curve(FILE *plot, const struct activation *activation, bool is_slope)
{
    enum { POINTS = 140 };
    const tg_kernel *kernel = selected_kernel(activation, TG_FLOAT64);
    struct activation_use use = with_defaults(activation);
    double before = (double)NAN;
    fprintf(plot, "<path stroke=\"%s d=\"", is_slope ? "#d55e00\" stroke-dasharray=\"4 2\"" : "#0072b2\"");
    for (int i = 0; i < POINTS; i++) {
        double x = (i + 0.5) / 10 - 7, one = 1, y = 0;
        if (is_slope)
            kernel->gradient(&x, &one, &y, 1, use.parameters, kernel->context);
        else
            kernel->forward(&x, &y, 1, use.parameters, kernel->context);
        if (fabs(y) < 8)
            fprintf(plot, "%c%.1f %.1f", fabs(y - before) < 0.15 + fabs(y) / 6 ? 'L' : 'M', 98 + 14 * x,
                    91.013 - 14 * y);
        before = fabs(y) < 8 ? y : (double)NAN;
    }
    fputs("\"/>\n", plot);
}

static void write_plot(const struct activation *activation)
{
    FILE *plot = open_page("plots/", activation->op.name, ".svg", "w");
    fputs("<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"196\" height=\"126\" fill=\"none\" "
          "stroke-width=\"1.5\">\n"
          "<rect width=\"196\" height=\"126\" fill=\"#fff\"/>\n<path stroke=\"#eee\" stroke-width=\"1\" d=\"",
          plot);
    for (int at = 0; at <= 196; at += 14) fprintf(plot, "M%d 0v126M0 %dh196", at, at + 7);
    fputs("\"/>\n<path stroke=\"#999\" stroke-width=\"1\" d=\"M98 0v126M0 91h196\"/>\n", plot);
    write_curve(plot, activation, false);
    write_curve(plot, activation, true);
    fputs("</svg>\n", plot);
    close_page(plot);
}

static void write_errors(FILE *page, const char *name)
{
    FILE *table = open_page("", "accuracy", ".tsv", "r");
    char row[64], target[16], value[16], slope[16];
    bool is_found = false;
    while (!is_found && fscanf(table, "%63s %15s %15s %*s %15s %*s", row, target, value, slope) == 4)
        is_found = same_text(row, name);
    close_page(table);
    if (is_found)
        fprintf(page, "%s, %s | ", value, slope);
    else
        fputs("not swept | ", page);
}

static void write_activations(void)
{
    FILE *page = open_page("", "activations", ".md", "w");
    fputs(
        "# Activations\n\n<!-- Written by ./dev docs from the registry. -->\n\n"
        "The [formulas](formulas.md) say what each is; the kernels use forms that keep more digits. Where x is "
        "held above "
        "-1000,\nthat only gives the limit at -inf. Each plot has the value in solid blue and the slope in "
        "dashed orange, on a grid "
        "of 1.\n"
        "NaN gives NaN, and an infinity gives the limit. [Extending](extending.md) shows how to add one, and\n"
        "[Translation](translation.md#activations) where other libraries choose differently.\n\n"
        "| Name | Formula | Parameters | Slope at kinks | Worst ULP: value, slope | Plot |\n"
        "|---|---|---|---|---|---|\n",
        page);
    for (const struct op *const *op = tgi_activation_ops; *op; op++) {
        const struct activation *activation = activation_of(*op);
        fprintf(page, "| `%s` | ", (*op)->name);
        write_cell(page, (*op)->summary);
        write_attrs(page, *op);
        write_cell(page, activation->kinks);
        write_errors(page, (*op)->name);
        fprintf(page, "![%s](plots/%s.svg) |\n", (*op)->name, (*op)->name);
        write_plot(activation);
    }
    fputs("\n## Accuracy\n\n"
          "The errors are the worst over all finite float32 inputs, with default parameters (-1 and 1 for "
          "`clip`), against\n"
          "float64 formulas over libm, taken as straight lines over runs of 128 inputs where that moves them "
          "by under 0.004 ULP.\n"
          "`./dev accuracy > docs/accuracy.tsv` measures them; [that "
          "file](accuracy.tsv) names the\n"
          "target and the worst inputs. The tests hold a sample of inputs to these bounds on every target:\n\n"
          "| Dtype | Value | Slope |\n|---|---|---|\n| float32 | 4 ULP | 8 ULP |\n| float16, bfloat16 | 1 ULP "
          "| 1 ULP |\n"
          "| float64 | 1e-12, relative | 1e-12, relative |\n\n"
          "A true result under 1e-35 needs only that absolute accuracy. Where a function is ill-conditioned, "
          "the change that\n"
          "moving x by 4 ULP makes is taken off first: for the values of `gelu`, `gelu_erf`, `mish`, "
          "`hard_sigmoid` and\n"
          "`hard_swish`, and the slopes of `gelu`, `gelu_erf`, `swish`, `mish` and `hard_swish`.\n\n"
          "## Quantized tensors\n\n"
          "An activation on a quantized tensor dequantizes, applies the float32 function and quantizes with "
          "the attributes\n"
          "`out_scale` and `out_offset`, which default to the input's. The 8-bit dtypes go through a table of "
          "256 entries.\n"
          "A gradient through one is `TG_ERROR_GRADIENT`.\n",
          page);
    close_page(page);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s DOCS_FOLDER\n", argv[0]);
        return 2;
    }
    folder = argv[1];
    tg_set_target("portable"); /* so that every machine draws the same plots */
    write_ops();
    write_activations();
    return EXIT_SUCCESS;
}
