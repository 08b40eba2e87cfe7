/* tapegrad-onnx: says what an ONNX file holds, and turns it into C. */
#include <stdlib.h>
#include <string.h>
#include <tapegrad.h>

#include "extras/onnx/command/export.h"

static const char usage[] =
    "usage: tapegrad-onnx MODEL.onnx\n"
    "           prints the inputs, outputs and weights, or what is not supported\n"
    "       tapegrad-onnx MODEL.onnx [FOLDER/]NAME [SHAPE...] [OPTION...]\n"
    "           writes NAME.h and NAME.c, for inputs of shapes such as 1x3x224x224.\n"
    "           An input with no SHAPE has the model's, with 1 for each symbolic length\n"
    "           INPUT=NUMBER    makes an input of one element a constant, which takes no SHAPE\n"
    "           --weights-file  puts the weights in NAME.weights\n"
    "           --jacobian      adds NAME_jacobian, and writes NAME_casadi.c unless the weights are in a file\n"
    "           --hessian       adds NAME_hessian too\n";

static tg_status parse_shape(const char *text, tg_dims *shape)
{
    *shape = TG_NO_DIMS;
    if (!*text) return TG_OK;
    for (const char *next = text; shape->count < TG_MAX_RANK && *next >= '0' && *next <= '9';) {
        char *end = NULL;
        shape->at[shape->count++] = strtoll(next, &end, 10);
        if (!*end) return TG_OK;
        next = end + (*end == 'x');
    }
    return tg_fail(TG_ERROR_ARGUMENT, "'%s' is no shape such as 1x3x224x224", text);
}

static tg_tensor *example_input(tg_onnx *model, int index, const char *given, bool *guesses)
{
    tg_dims shape = tg_onnx_input_shape(model, index);
    if (given && parse_shape(given, &shape)) return NULL;
    if (shape.count < 0) {
        tg_fail(TG_ERROR_ARGUMENT, "the model does not give the rank of input '%s', so it needs a SHAPE",
                tg_onnx_input_name(model, index));
        return NULL;
    }
    for (int axis = 0; axis < shape.count; axis++)
        if (shape.at[axis] < 0) shape.at[axis] = 1, *guesses = true;
    return tg_zeros(tg_onnx_input_dtype(model, index), shape);
}

static tg_status pin(tg_onnx *model, const char *name, const char *number)
{
    char *end = NULL;
    double value = strtod(number, &end);
    if (end == number || *end)
        return tg_fail(TG_ERROR_ARGUMENT, "'%s' is no number for input '%s'", number, name);
    for (int i = 0; i < tg_onnx_input_count(model); i++) {
        if (strcmp(tg_onnx_input_name(model, i), name) != 0) continue;
        tg_dims shape = tg_onnx_input_shape(model, i), ones = {0};
        while (ones.count < shape.count) ones.at[ones.count++] = 1;
        tg_tensor *x = tg_fill(tg_onnx_input_dtype(model, i), ones, value);
        tg_status status = tg_onnx_pin(model, name, x);
        tg_dispose(x);
        return status;
    }
    return tg_fail(TG_ERROR_ARGUMENT, "the model has no input '%s'", name);
}

/* Takes each INPUT=NUMBER out of the arguments. */
static tg_status pin_inputs(tg_onnx *model, char **arguments, int *count)
{
    int left = 0;
    for (int i = 0; i < *count; i++) {
        char *sign = strrchr(arguments[i], '=');
        if (!sign) {
            arguments[left++] = arguments[i];
            continue;
        }
        *sign = '\0';
        if (pin(model, arguments[i], sign + 1)) return tg_error();
    }
    *count = left;
    return TG_OK;
}

static tg_status write_c(tg_onnx *model, char *target, char **shapes, int shape_count, struct c_options options)
{
    if (!model || pin_inputs(model, shapes, &shape_count)) return tg_error();
    int count = tg_onnx_input_count(model);
    if (shape_count > count)
        return tg_fail(TG_ERROR_ARGUMENT, "there are %d shapes for %d inputs", shape_count, count);
    tg_tensor **inputs = calloc((size_t)count + 1, sizeof(void *));
    if (!inputs) return tg_fail(TG_ERROR_MEMORY, "out of memory");
    bool guesses = false;
    tg_scope_begin();
    for (int i = 0; i < count && !tg_error(); i++)
        inputs[i] = example_input(model, i, i < shape_count ? shapes[i] : NULL, &guesses);
    char *slash = strrchr(target, '/');
    if (slash) *slash = '\0';
    if (!tg_error())
        export_model(model, inputs,
                     !slash            ? "."
                     : slash == target ? "/"
                                       : target,
                     slash ? slash + 1 : target, options);
    tg_scope_end();
    free(inputs);
    if (tg_error() == TG_ERROR_SHAPE && guesses)
        return tg_fail(TG_ERROR_SHAPE, "%s; without a SHAPE, each symbolic length is 1", tg_error_message());
    return tg_error();
}

/* Takes them out of the arguments, and returns how many are left; or 0 for one that it does not know. */
static int take_options(int argc, char **argv, struct c_options *options)
{
    int left = 1;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--weights-file") == 0)
            options->weights_file = true;
        else if (strcmp(argv[i], "--hessian") == 0)
            options->order = 2;
        else if (strcmp(argv[i], "--jacobian") == 0)
            options->order += options->order == 0;
        else if (strncmp(argv[i], "--", 2) == 0)
            return 0;
        else
            argv[left++] = argv[i];
    }
    return left < argc && left < 3 ? 0 : left;
}

int main(int argc, char **argv)
{
    bool wants_help = argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0);
    struct c_options options = {0};
    argc = take_options(argc, argv, &options);
    if (argc < 2 || wants_help) {
        fputs(usage, wants_help ? stdout : stderr);
        return wants_help ? EXIT_SUCCESS : 2;
    }
    tg_onnx *model = argc > 2 ? tg_onnx_load(argv[1]) : NULL;
    tg_status status =
        argc > 2 ? write_c(model, argv[2], argv + 3, argc - 3, options) : tg_onnx_describe(stdout, argv[1]);
    if (status) fprintf(stderr, "tapegrad-onnx: %s\n", tg_error_message());
    tg_onnx_free(model);
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
