/* tapegrad-onnx: says what an ONNX file holds, and turns it into C. */
#include <stdlib.h>
#include <string.h>
#include <tapegrad.h>
#include <tapegrad/onnx.h>

static const char usage[] =
    "usage: tapegrad-onnx MODEL.onnx\n"
    "           prints the inputs, the outputs, and whatever is not supported\n"
    "       tapegrad-onnx MODEL.onnx [FOLDER/]NAME [SHAPE...]\n"
    "           writes NAME.h and NAME.c, for inputs of shapes such as 1x3x224x224.\n"
    "           An input with no SHAPE has the model's, with 1 for each symbolic length\n";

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

static tg_tensor *example_input(tg_onnx *model, int index, const char *given)
{
    tg_dims shape = tg_onnx_input_shape(model, index);
    if (given && parse_shape(given, &shape)) return NULL;
    if (shape.count < 0) {
        tg_fail(TG_ERROR_ARGUMENT, "the model does not give the rank of input '%s', so it needs a SHAPE",
                tg_onnx_input_name(model, index));
        return NULL;
    }
    for (int axis = 0; axis < shape.count; axis++)
        if (shape.at[axis] < 0) shape.at[axis] = 1;
    return tg_zeros(tg_onnx_input_dtype(model, index), shape);
}

static tg_status infer(tg_tensor *const *inputs, tg_tensor **outputs, void *model)
{
    return tg_onnx_run(model, inputs, outputs);
}

static tg_status write_c(tg_onnx *model, char *target, char *const *shapes, int shape_count)
{
    int input_count = tg_onnx_input_count(model), output_count = tg_onnx_output_count(model);
    if (!model) return tg_error();
    if (shape_count > input_count)
        return tg_fail(TG_ERROR_ARGUMENT, "there are %d shapes for %d inputs", shape_count, input_count);
    tg_tensor **tensors = calloc((size_t)input_count + (size_t)output_count + 1, sizeof(void *));
    if (!tensors) return tg_fail(TG_ERROR_MEMORY, "out of memory");
    tg_scope_begin();
    for (int i = 0; i < input_count && !tg_error(); i++)
        tensors[i] = example_input(model, i, i < shape_count ? shapes[i] : NULL);
    tg_program *program = tg_compile(infer, model, input_count, output_count);
    char *slash = strrchr(target, '/');
    if (slash) *slash = '\0';
    const char *folder = slash == target ? "/" : target, *name = slash ? slash + 1 : target;
    if (!tg_error() && tg_run(program, tensors, tensors + input_count) == TG_OK)
        tg_export_c(program, slash ? folder : ".", name);
    tg_program_free(program);
    tg_scope_end();
    free(tensors);
    return tg_error();
}

int main(int argc, char **argv)
{
    bool wants_help = argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0);
    if (argc < 2 || wants_help) {
        fputs(usage, wants_help ? stdout : stderr);
        return wants_help ? EXIT_SUCCESS : 2;
    }
    tg_onnx *model = argc > 2 ? tg_onnx_load(argv[1]) : NULL;
    tg_status status =
        argc > 2 ? write_c(model, argv[2], argv + 3, argc - 3) : tg_onnx_describe(stdout, argv[1]);
    if (status) fprintf(stderr, "tapegrad-onnx: %s\n", tg_error_message());
    tg_onnx_free(model);
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
