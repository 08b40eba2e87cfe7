#include "extras/onnx/command/export.h"

#include <stdlib.h>
#include <tapegrad.h>

enum { ORDERS = 3, MOST_OUTPUTS = 1 << 12, NAME_SIZE = 256 };

/* The model, or the Jacobian of each output of the order below by each input. */
struct order {
    tg_onnx *model;
    struct order *below;
    tg_tensor *const *examples;
    int input_count, output_count;
    /* Room for the inputs, the outputs and one more, the inputs as vectors, and the Jacobians by those: */
    tg_tensor **tensors;
    int64_t *sizes; /* of the outputs */
    const char **names;
    char (*texts)[NAME_SIZE];
};

static tg_tensor *flat(tg_tensor *x) { return x ? tg_reshape(x, TG_DIMS(tg_size(x))) : NULL; }

static tg_step_function evaluate;

/* All outputs in one vector, so that one pass serves them. None of the first input's elements is in it, but
 * that path makes the derivative of a constant zeros, and no mistake. */
static tg_tensor *joined_outputs(tg_tensor *const *vectors, void *order)
{
    struct order *self = order;
    tg_tensor **outputs = self->tensors + self->input_count;
    for (int i = 0; i < self->input_count; i++)
        self->tensors[i] = tg_reshape(vectors[i], tg_shape(self->examples[i]));
    if (evaluate(self->tensors, outputs, self)) return NULL;
    for (int i = 0; i < self->output_count; i++) {
        tg_dtype dtype = tg_dtype_of(outputs[i]);
        if (dtype != TG_FLOAT32 && dtype != TG_FLOAT64) {
            tg_fail(TG_ERROR_DTYPE, "derivatives need float32 or float64, but output '%s' is %s",
                    self->names[i], tg_dtype_name(dtype));
            return NULL;
        }
        self->sizes[i] = tg_size(outputs[i] = flat(outputs[i]));
    }
    outputs[self->output_count] = tg_rows(*vectors, 0, 0);
    return tg_concat(outputs, self->output_count + 1, 0);
}

static tg_status evaluate(tg_tensor *const *inputs, tg_tensor **outputs, void *order)
{
    const struct order *self = order;
    int count = self->input_count;
    if (!self->below) return tg_onnx_run(self->model, inputs, outputs);
    tg_tensor **vectors = self->tensors + count + self->output_count + 1, **whole = vectors + count;
    for (int i = 0; i < count; i++) vectors[i] = flat(inputs[i]);
    if (tg_jacobians(joined_outputs, self->below, vectors, count, NULL, whole)) return tg_error();
    int64_t first = 0;
    for (int y = 0; y < self->below->output_count; first += self->below->sizes[y++])
        for (int x = 0; x < count; x++) *outputs++ = tg_rows(whole[x], first, self->below->sizes[y]);
    return tg_error();
}

static tg_status prepare(struct order *self, const char *const *input_names)
{
    int inputs = self->input_count;
    int64_t count =
        self->below ? (int64_t)self->below->output_count * inputs : tg_onnx_output_count(self->model);
    if (self->below && (count == 0 || count > MOST_OUTPUTS))
        return tg_fail(TG_ERROR_ARGUMENT, "a derivative must have from 1 to %d blocks, but would have %lld",
                       MOST_OUTPUTS, (long long)count);
    size_t room = (size_t)count + 1;
    self->output_count = (int)count;
    self->tensors = calloc(3 * (size_t)inputs + room, sizeof(void *));
    self->sizes = calloc(room, sizeof *self->sizes);
    self->names = calloc(room, sizeof *self->names);
    self->texts = calloc(room, sizeof *self->texts);
    if (!self->tensors || !self->sizes || !self->names || !self->texts)
        return tg_fail(TG_ERROR_MEMORY, "out of memory");
    for (int i = 0; i < count; i++) {
        if (self->below)
            snprintf(self->texts[i], NAME_SIZE, "%.160s_by_%.80s", self->below->names[i / inputs],
                     input_names[i % inputs]);
        self->names[i] = self->below ? self->texts[i] : tg_onnx_output_name(self->model, i);
    }
    return TG_OK;
}

tg_status export_model(tg_onnx *model, tg_tensor *const *inputs, const char *folder, const char *name,
                       struct c_options options)
{
    static const char *const step_names[ORDERS] = {"run", "jacobian", "hessian"};
    int count = tg_onnx_input_count(model);
    const char **input_names = calloc((size_t)count + 1, sizeof *input_names);
    if (!input_names) return tg_fail(TG_ERROR_MEMORY, "out of memory");
    for (int i = 0; i < count; i++) {
        tg_dtype dtype = tg_dtype_of(inputs[i]);
        input_names[i] = tg_onnx_input_name(model, i);
        if (options.order > 0 && dtype != TG_FLOAT32 && dtype != TG_FLOAT64 && !tg_error())
            tg_fail(TG_ERROR_DTYPE, "derivatives need float32 or float64, but input '%s' is %s", input_names[i],
                    tg_dtype_name(dtype));
    }
    struct order orders[ORDERS] = {0};
    tg_export_step steps[ORDERS] = {0};
    for (int i = 0; i <= options.order && !tg_error(); i++) {
        struct order *order = &orders[i];
        *order = (struct order){model, i ? order - 1 : NULL, inputs, count};
        if (prepare(order, input_names)) break;
        steps[i] = (tg_export_step){tg_compile(evaluate, order, count, order->output_count), step_names[i],
                                    input_names, order->names};
        tg_run(steps[i].program, inputs, order->tensors + count);
    }
    if (!tg_error())
        tg_export_c_with(
            steps, options.order + 1, folder, name,
            &(tg_export_options){options.weights_file, .casadi = options.order > 0 && !options.weights_file});
    for (int i = 0; i < ORDERS; i++) {
        tg_program_free(steps[i].program);
        free(orders[i].tensors);
        free(orders[i].sizes);
        free(orders[i].names);
        free(orders[i].texts);
    }
    free(input_names);
    return tg_error();
}
