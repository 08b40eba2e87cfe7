/* Models: parameters and buffers under dotted names, in the order in which the layers of nn.h made them.
 *
 *     static tg_tensor *logits_of(tg_model *model, tg_tensor *x)
 *     {
 *         return tg_nn_dense(model, "out", tg_nn_dense(model, "hidden", x, 128, "relu"), 10, "identity");
 *     }
 *
 *     tg_model *model = tg_model_new(seed);
 *     logits_of(model, first_batch);
 *     tg_optimizer *adam = tg_adam(tg_model_trainable(model), tg_model_trainable_count(model), 1e-3);
 *
 * A pattern is a whole name in which '*' stands for any text, or several with '|' between them, such as
 * "*.bias|norm.*". One thread at a time may change or train a model. Any number may evaluate one that has all
 * of its tensors. A NULL model keeps the pending error, as a NULL tensor does. */
#ifndef TAPEGRAD_MODEL_H
#define TAPEGRAD_MODEL_H

#include <stdio.h>

#include "base.h"
#include "files.h"
#include "random.h"

TG_BEGIN_DECLARATIONS

typedef struct tg_model tg_model;

/* An empty model in training mode, which belongs to the caller; NULL on failure. A parameter's initial value
 * depends on the seed and its name alone. Layers make theirs in dtype, which is float32 in the short form. */
TG_API tg_model *tg_model_new(uint64_t seed);
TG_API tg_model *tg_model_new_with(uint64_t seed, tg_dtype dtype);

/* Frees the model with its parts and tensors. Silent on NULL or a second time. */
TG_API void tg_model_free(tg_model *model);

/* The part whose names start with the formatted text and a dot. It serves wherever a model does, with names
 * that leave that start out. It belongs to the model, and the same name gives the same part. */
TG_API tg_model *tg_model_part(tg_model *model, const char *format, ...) TG_FORMATS(2, 3);

/* ---- Tensors ---- */

/* The variable of that name, to read or assign. It stays the model's. */
TG_API tg_tensor *tg_model_get(tg_model *model, const char *name);

/* The names of all parameters and buffers, as a string tensor in the current scope. */
TG_API tg_tensor *tg_model_names(tg_model *model);

/* Makes name a second name of the tensor `original`, before a layer has made one of its own; again, it does
 * nothing. As in PyTorch, a dense layer's weight can be an embedding's. A layer or tg_model_get must use the
 * name before tg_model_trainable. */
TG_API tg_status tg_model_tie(tg_model *model, const char *name, const char *original);

/* Prints each tensor's name, dtype, shape and size, and the totals. */
TG_API tg_status tg_model_print(FILE *stream, tg_model *model);

/* ---- Training ---- */

/* The mode of the model or part and of all in it, which dropout and batch norm follow. A compiled function gets
 * a plan for each mode that it asks about, and cannot set one. A part with no layer is TG_ERROR_ARGUMENT: at
 * once if the model has been called, and else in tg_model_trainable. tg_model_is_training, which is how the
 * caller's own layers follow the mode, is false on failure. */
TG_API tg_status tg_model_set_training(tg_model *model, bool on);
TG_API bool tg_model_is_training(tg_model *model);

/* What dropout draws from, for the caller's layers too. It stays the model's. */
TG_API tg_generator *tg_model_generator(tg_model *model);

/* Freezes or thaws the parameters that match. Each alternative of the pattern must match a name. */
TG_API tg_status tg_model_set_frozen(tg_model *model, const char *pattern, bool on);

/* The parameters that are not frozen, each once, for an optimizer; NULL if there is none or on failure. This
 * closes the model or part: to make, freeze or thaw a parameter in it is now TG_ERROR_ARGUMENT, since the
 * optimizer would not know. The list is valid until the model is reopened or freed. */
TG_API tg_tensor *const *tg_model_trainable(tg_model *model);

/* The length of that list; -1 on failure. */
TG_API int tg_model_trainable_count(tg_model *model);

/* Undoes the closing of the whole model and of each part, for changes after which a new optimizer is made. */
TG_API tg_status tg_model_reopen(tg_model *model);

/* ---- PyTorch's state_dict ----
 * The files have PyTorch's names and layouts. The model must have been called once, so that it has its tensors.
 * These functions are absent from a library built with -Dio=false. */

/* Writes safetensors, or .npz if path ends so, for load_state_dict(strict=True). */
TG_API tg_status tg_save_state_dict(const char *path, tg_model *model);

/* Sets all of the model's tensors from a .pt, safetensors or .npz file, or none. Missing, extra and misshapen
 * names are all listed in one TG_ERROR_ARGUMENT. Floats are converted to the model's dtypes; a number that
 * overflows, or that an integer buffer cannot hold exactly, is TG_ERROR_ARGUMENT too. A checkpoint is
 * TG_ERROR_FORMAT. */
TG_API tg_status tg_load_state_dict(const char *path, tg_model *model);

/* A field left 0 takes its default, and a NULL pointer takes them all. */
typedef struct tg_state_dict_options {
    const char *prefix; /* such as "model.": only the file's names that start so count, and without it */
    bool is_partial;    /* either side may have names that the other lacks, if they have one in common */
    const char *skip;   /* a pattern of names to pass over on both sides, such as a new head's "fc.*" */
    FILE *report;       /* gets a line for each name that does not fit, of which a message holds only so many */
    const tg_file_limits *limits;
} tg_state_dict_options;

TG_API tg_status tg_load_state_dict_with(const char *path, tg_model *model,
                                         const tg_state_dict_options *options);

TG_END_DECLARATIONS

#endif
