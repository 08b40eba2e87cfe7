/* Small ONNX files, written in protobuf's text format and encoded by protobuf's own compiler. */
#ifndef TAPEGRAD_TESTS_EXTRAS_ONNX_MODELS_H
#define TAPEGRAD_TESTS_EXTRAS_ONNX_MODELS_H

#include <tapegrad/onnx.h>

#include "tests/extras/files/scratch.h"

/* Names are lists in single quotes, such as "'a', 'b'". */
#define NODE(op, inputs, outputs, ...) \
    " node { op_type: '" op "' input: [" inputs "] output: [" outputs "] " __VA_ARGS__ "}"
#define CALL(function, inputs, outputs, ...) NODE(function, inputs, outputs, "domain: 'ours' " __VA_ARGS__)
#define FUNCTION(name, inputs, outputs, body) \
    " functions { domain: 'ours' name: '" name "' input: [" inputs "] output: [" outputs "] " body "}"
#define GRAPH(opset, body) "ir_version: 8 opset_import { version: " #opset " } graph { " body " }"

#define INT(name, value) " attribute { name: '" name "' type: INT i: " #value " }"
#define FLOAT(name, value) " attribute { name: '" name "' type: FLOAT f: " #value " }"
#define TEXT(name, value) " attribute { name: '" name "' type: STRING s: '" value "' }"
#define INTS(name, ...) " attribute { name: '" name "' type: INTS ints: [" #__VA_ARGS__ "] }"
#define BRANCH(name, body) " attribute { name: '" name "' type: GRAPH g { " body " } }"

#define INPUT(name, type) " input { name: '" name "' type { tensor_type { elem_type: " #type " } } }"
#define OUTPUT(name) " output { name: '" name "' }"
#define X_TO_Y INPUT("x", 1) OUTPUT("y")

#define FLOATS(name, dims, ...) \
    " initializer { name: '" name "' data_type: 1 dims: [" dims "] float_data: [" #__VA_ARGS__ "] }"
#define INT64S(name, dims, ...) \
    " initializer { name: '" name "' data_type: 7 dims: [" dims "] int64_data: [" #__VA_ARGS__ "] }"

/* Writes "model.onnx" in the scratch folder, and gives that path. */
const char *encoded(const char *text);

/* Loads a file and runs it once; gives the first output, or NULL. */
tg_tensor *output_of(const char *path, tg_tensor *const *inputs);

/* A tg_step_function whose context is a tg_onnx. */
tg_status run_model(tg_tensor *const *inputs, tg_tensor **outputs, void *model);

#endif
