/* The arrays that a list of items is stored as. Saving reads them, and loading writes them. */
#ifndef TAPEGRAD_EXTRAS_FILES_CHECKPOINTS_LAYOUT_H
#define TAPEGRAD_EXTRAS_FILES_CHECKPOINTS_LAYOUT_H

#include "runtime/memory/id_map.h"
#include "runtime/tensors/tensor.h"

/* The metadata has the version under this key, and an item's kind under this, a slash and its name. */
#define VERSION_KEY "tapegrad.checkpoint"
#define VERSION "1"

/* What a loaded array must be, beyond its dtype and shape. */
enum demand { ANYTHING, A_COUNT, A_RATE, UNCHANGED };

struct field {
    char *name; /* "item", "item/part" or "item/variable/part" */
    tg_dtype dtype;
    tg_dims shape;
    enum demand demand;
    void *data;
    struct value *variable; /* whose data this is, if any */
    int64_t constant;       /* the data of an UNCHANGED field, for which `data` is NULL */
};

/* What is known of each item. */
struct section {
    const char *kind;         /* "variable", "adam" and so on */
    char *key;                /* under which the metadata has the kind */
    tg_batcher_state batcher; /* a batcher's fields point here */
};

struct layout {
    const char *who;
    const tg_checkpoint_item *items;
    int item_count;
    const tg_checkpoint_item **by_name; /* the items, sorted */
    struct id_map field_of_variable;
    struct section *sections;
    struct field *fields;
    size_t field_count, field_capacity;
};

static inline void *data_of(struct field *field) { return field->data ? field->data : &field->constant; }

/* Checks the items and lays them out. The layout must be freed even after a failure. */
tg_status tgi_lay_out(struct layout *layout, const tg_checkpoint_item *items, int count, const char *who);
void tgi_free_layout(struct layout *layout);

/* Whether a field of that name would be part of one of the items. */
bool tgi_has_item_for(const struct layout *layout, const char *field_name);

/* Passes loaded fields on to the items that they are only copies of. */
void tgi_update_items(const struct layout *layout);

#endif
