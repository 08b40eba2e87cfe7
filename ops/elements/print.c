/* Printing tensors as NumPy does. */
#include <float.h>
#include <math.h>

#include "ops/elements/convert.h"
#include "runtime/platform/text.h"
#include "runtime/tensors/tensor.h"

enum { MOST_SHOWN_WHOLE = 1000, SHOWN_AT_EACH_END = 3 };

struct printer {
    FILE *stream; /* NULL while measuring */
    const struct value *value;
    int width; /* that elements are padded to */
};

static bool reads_back(const char *text, double number, tg_dtype dtype)
{
    double parsed = tgi_parse_double(text, NULL), stored = 0;
    tgi_convert(&stored, dtype, &parsed, TG_FLOAT64, 1);
    tgi_convert(&parsed, TG_FLOAT64, &stored, dtype, 1);
    return parsed == number;
}

static void append_float(char *text, size_t capacity, double number, tg_dtype dtype)
{
    char digits[32] = "nan";
    for (int precision = 1; !isnan(number) && precision <= DBL_DECIMAL_DIG; precision++) {
        tgi_format(digits, sizeof digits, "%.*g", precision, number);
        if (reads_back(digits, number, dtype)) break;
    }
    double shortest = tgi_parse_double(digits, NULL);
    if (strstr(digits, "e+") && fabs(shortest) < 1e8) tgi_format(digits, sizeof digits, "%.0f", shortest);
    tgi_append(text, capacity, "%s", digits);
}

static void format_number(char *text, size_t capacity, const struct value *value, int64_t index)
{
    tg_dtype dtype = dtype_in(value->dtype, QUANTIZED_DTYPES) ? TG_FLOAT32 : value->dtype;
    if (dtype == TG_BOOL) {
        tgi_append(text, capacity, "%s", whole_at(value->data, index, dtype) ? "true" : "false");
    } else if (dtype_in(dtype, INTEGER_DTYPES)) {
        tgi_append(text, capacity, "%lld", (long long)whole_at(value->data, index, dtype));
    } else {
        double parts[2];
        tgi_read_elements(parts, TG_COMPLEX128, value, index, 1);
        append_float(text, capacity, parts[0], part_dtype(dtype));
        if (!dtype_in(dtype, COMPLEX_DTYPES)) return;
        if (isnan(parts[1]) || !signbit(parts[1])) tgi_append(text, capacity, "+");
        append_float(text, capacity, parts[1], part_dtype(dtype));
        tgi_append(text, capacity, "j");
    }
}

static void print_string(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == 0x7F)
            fprintf(stream, "\\x%02x", *c);
        else
            fprintf(stream, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
    fputc('"', stream);
}

static void print_element(struct printer *printer, int64_t index)
{
    char text[72] = "";
    if (printer->value->dtype == TG_STRING) {
        if (printer->stream) print_string(printer->stream, ((const char *const *)printer->value->data)[index]);
        return;
    }
    format_number(text, sizeof text, printer->value, index);
    if (printer->stream)
        fprintf(printer->stream, "%*s", printer->width, text);
    else
        printer->width = (int)max64(printer->width, (int64_t)strlen(text));
}

static void print_text(const struct printer *printer, const char *text, int times)
{
    for (int i = 0; printer->stream && i < times; i++) fputs(text, printer->stream);
}

static void print_separator(const struct printer *printer, int axis)
{
    int axes_inside = printer->value->shape.count - 1 - axis;
    print_text(printer, ",", 1);
    print_text(printer, "\n", axes_inside);
    print_text(printer, " ", axes_inside ? axis + 1 : 1);
}

static void print_block(struct printer *printer, int axis, int64_t block)
{
    const struct value *value = printer->value;
    if (axis == value->shape.count) {
        print_element(printer, block);
        return;
    }
    int64_t length = value->shape.at[axis];
    print_text(printer, "[", 1);
    for (int64_t i = 0; i < length && value->size > 0; i++) {
        if (i > 0) print_separator(printer, axis);
        if (i == SHOWN_AT_EACH_END && i < length - SHOWN_AT_EACH_END && value->size > MOST_SHOWN_WHOLE) {
            print_text(printer, "...", 1);
            i = length - SHOWN_AT_EACH_END - 1;
        } else {
            print_block(printer, axis + 1, block * length + i);
        }
    }
    print_text(printer, "]", 1);
}

static tg_status print(FILE *stream, tg_tensor *x, const char *who)
{
    struct printer printer = {NULL, elements_to_read(x, who, "x"), 0};
    if (!printer.value || !is_given(stream, who, "stream")) return tg_error();
    bool has_rows = printer.value->shape.count > 1 && printer.value->size > 0;
    if (has_rows) print_block(&printer, 0, 0);

    printer.stream = stream;
    fprintf(stream, "%s%s%c", tg_dtype_name(printer.value->dtype), DIMS_TEXT(&printer.value->shape),
            has_rows ? '\n' : ' ');
    print_block(&printer, 0, 0);
    fputc('\n', stream);
    return tgi_finish_stream(stream, who);
}

tg_status tg_print(tg_tensor *x) { return print(stdout, x, __func__); }

tg_status tg_print_to(FILE *stream, tg_tensor *x) { return print(stream, x, __func__); }
