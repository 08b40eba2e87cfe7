/* ONNX models, in and out. These are in libtapegrad-onnx, whose pkg-config name is tapegrad-onnx.
 * docs/onnx.md lists the operators and the limits.
 *
 *     tg_onnx *model = tg_onnx_load("resnet18.onnx");
 *     tg_onnx_run(model, &images, &logits);
 *
 * Any number of threads may run a model at once, unless it has random operators. A NULL model keeps the pending
 * error, as a NULL tensor does. */
#ifndef TAPEGRAD_ONNX_H
#define TAPEGRAD_ONNX_H

#include <stdio.h>

#include "base.h"
#include "model.h"
#include "program.h"

TG_BEGIN_DECLARATIONS

typedef struct tg_onnx tg_onnx;

/* Reads a model, and its external data from the same folder; NULL on failure. A file that is damaged or passes
 * a limit is TG_ERROR_FORMAT. So is one that needs what is not supported, with a message that says "not
 * supported" and lists as many kinds as fit. */
TG_API tg_onnx *tg_onnx_load(const char *path);

/* The same from the bytes of a file that has no external data. It keeps none of them. */
TG_API tg_onnx *tg_onnx_load_bytes(const void *bytes, size_t size);

/* Frees the model with its weights. Silent on NULL or a second time. */
TG_API void tg_onnx_free(tg_onnx *model);

/* Prints a file's inputs, outputs and weights, or a line for each use of what is not supported. Fails if
 * loading would.
 */
TG_API tg_status tg_onnx_describe(FILE *stream, const char *path);

/* ---- Inputs and outputs. An input that has an initializer does not count. ---- */

/* -1 on failure. */
TG_API int tg_onnx_input_count(tg_onnx *model);
TG_API int tg_onnx_output_count(tg_onnx *model);

/* Valid until the model is freed; NULL on failure. */
TG_API const char *tg_onnx_input_name(tg_onnx *model, int index);
TG_API const char *tg_onnx_output_name(tg_onnx *model, int index);

/* TG_NO_DTYPE on failure, and for an output of which the file does not say. */
TG_API tg_dtype tg_onnx_input_dtype(tg_onnx *model, int index);
TG_API tg_dtype tg_onnx_output_dtype(tg_onnx *model, int index);

/* A length that is symbolic or unknown is -1, and so is the count if the rank is. On failure the count is -2.
 */
TG_API tg_dims tg_onnx_input_shape(tg_onnx *model, int index);
TG_API tg_dims tg_onnx_output_shape(tg_onnx *model, int index);

/* Makes an input a constant with a copy of that value, so that a compiled step may take shapes and branches
 * from it. The later inputs move up a place. No other thread may be using the model. tg_onnx_write_back keeps
 * the input. */
TG_API tg_status tg_onnx_pin(tg_onnx *model, const char *name, tg_tensor *value);

/* ---- Running and training ---- */

/* Runs the graph as ordinary ops, so it can be differentiated and compiled. Inputs and outputs have ONNX's
 * layouts and dtypes, and their arrays the model's counts. The outputs are new tensors in the current scope,
 * and all NULL on failure. */
TG_API tg_status tg_onnx_run(tg_onnx *model, tg_tensor *const *inputs, tg_tensor **outputs);

/* The float initializers and Constants, bar scalars and those that only decide shapes, under their names and in
 * their layouts. Statistics and the scales of codes are buffers, and the rest parameters. Random operators draw
 * from its generator. The result stays the model's. */
TG_API tg_model *tg_onnx_weights(tg_onnx *model);

/* ---- Writing. A failure leaves the previous file whole. A file holds all of its data, up to 2 GiB. ---- */

/* Writes the graph that was loaded, with the weights as they are now. One thread at a time may write a model.
 */
TG_API tg_status tg_onnx_write_back(tg_onnx *model, const char *path);

/* Writes the plan of the latest run, which must change no state, with that run's shapes and with the tensors
 * from outside as they are now. What ONNX Runtime could not run faithfully is refused by name, with
 * TG_ERROR_ARGUMENT or TG_ERROR_DTYPE. */
TG_API tg_status tg_onnx_save(tg_program *program, const char *path);

TG_END_DECLARATIONS

#endif
