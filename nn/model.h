/* What a model is. A tg_model is a handle to a part, and the whole model is the part with no name. */
#ifndef TAPEGRAD_NN_MODEL_H
#define TAPEGRAD_NN_MODEL_H

#include "nn/names.h"
#include "runtime/memory/id_map.h"
#include "runtime/platform/object.h"
#include "runtime/tensors/tensor.h"

struct part {
    struct model *model;
    tg_model *handle;
    _Atomic bool is_used;     /* by a layer, which may have no tensor */
    bool is_training;         /* if it is among the model's modes */
    struct part *next_mode;   /* likewise */
    tg_tensor **trainable;    /* NULL unless it is closed */
    struct part *next_closed; /* if it is */
    struct name name;
};

/* How a tensor's axes relate to PyTorch's. */
enum axis_order {
    AS_IN_PYTORCH,
    AS_FILTER, /* [..., a, b] for its [b, a, ...], which covers dense layers and all convolutions */
};

/* What uses a name. A layer of the caller's own goes with any other. */
enum layer_kind {
    OWN_LAYER,
    DENSE,
    EMBEDDING,
    CONV,
    CONV_TRANSPOSE,
    BATCH_NORM,
    LAYER_NORM,
    RMS_NORM,
    GROUP_NORM,
    ATTENTION,
    LSTM,
    GRU,
    NO_LAYER /* a tie, so far */
};

/* A name, of a part or of a tensor. */
struct entry {
    char *name;
    struct part *part;
    tg_tensor *variable;
    size_t original; /* the entry that owns the variable: itself, unless it is tied */
    enum axis_order layout;
    _Atomic enum layer_kind user;
    bool is_buffer;
    bool is_optional; /* a count of batches, which PyTorch's state_dict may lack */
    bool is_frozen;   /* in the original alone */
};

struct model {
    struct part whole;
    uint64_t seed;
    tg_dtype dtype;
    tg_generator *generator;
    struct entry *entries;
    size_t count, capacity;
    struct id_map places; /* from a name's hash, or else the next free number, to its entry */
    struct part *modes;   /* those with a mode of their own. Each comes before any that it lies in */
    struct part *closed;
    uint64_t revision; /* moves on when the plans that were made so far must not run again */
};

static inline struct part *part_of(const tg_model *model, const char *who)
{
    return tgi_object_of(model, MODEL_OBJECT, who, "model");
}

/* Threads that evaluate one model do not write to it once it has been called. */
static inline void mark_used(struct part *part)
{
    if (!part->is_used) part->is_used = true;
}

/* The name that a part has for entry i; NULL unless that is a tensor in it. */
static inline const char *name_in(const struct part *part, size_t i)
{
    const struct entry *entry = &part->model->entries[i];
    const char *name = entry->variable ? rest_of_name(&part->name, entry->name) : NULL;
    return name && *name ? name : NULL;
}

static inline bool is_trainable(const struct model *model, size_t i)
{
    return !model->entries[i].is_buffer && !model->entries[model->entries[i].original].is_frozen;
}

/* NULL, with the error set, if the caller has disposed it. */
static inline struct value *value_in(const struct entry *entry, const char *who)
{
    return value_of(entry->variable, who, entry->name);
}

/* ---- model.c ---- */

/* The tensor's entry, which moves when another is added; NULL, with no error, if there is none. */
struct entry *tgi_find_tensor(const struct model *model, const struct name *name);

/* Fails if the full name lies in a closed part. `change` is "made", "frozen" or the like. */
tg_status tgi_check_open(const struct model *model, const char *name, const char *change, const char *who);

/* Adds a tensor's entry under a name that is free. On success, the model owns an original's variable. */
struct entry *tgi_add_tensor(struct model *model, const struct name *name, struct entry entry, const char *who);

/* Removes the newest entries until that many are left. */
void tgi_forget_entries(struct model *model, size_t count);

/* name_in, but NULL too for a variable that the part has under an earlier name. */
const char *tgi_first_name_in(const struct part *part, size_t i);

/* Fails unless the part has a tensor, and unless each alternative of a pattern matches one. */
tg_status tgi_check_built(const struct part *part, const char *who);
tg_status tgi_check_pattern(const struct part *part, const char *pattern, const char *who);

/* ---- training.c ---- */

/* The mode of what has that full name. A program that is being captured will depend on it. */
tg_status tgi_find_mode(const struct model *model, const char *name, bool *is_training, const char *who);

#endif
