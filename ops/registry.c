#include "ops/registry.h"

#define FAMILY(name, title) {title, tgi_##name##_ops},
const struct op_family tgi_op_families[] = {FOR_EACH_FAMILY(FAMILY){NULL, NULL}};

/* An open hash table of the built-in ops, which must stay well under this many. A registered op takes the place
 * of one that has its name. */
enum { TABLE_SIZE = 1024 };
static const struct op *_Atomic table[TABLE_SIZE];

/* Registered ops form a list that only grows, so readers need no lock. */
struct registered {
    const struct op *op;
    struct registered *_Atomic next;
};
static struct registered *_Atomic first_registered;
_Atomic unsigned tgi_registrations;

/* Names are too short for a call of strcmp to pay. */
static inline bool is_named(const struct op *op, const char *name)
{
    const char *own = op->name;
    while (*own && *own == *name) own++, name++;
    return *own == *name;
}

static inline const struct op *_Atomic *place_of(const char *name)
{
    unsigned hash = 0;
    for (const char *c = name; *c; c++) hash = hash * 33 + (unsigned char)*c;
    while (table[hash % TABLE_SIZE] && !is_named(table[hash % TABLE_SIZE], name)) hash++;
    return &table[hash % TABLE_SIZE];
}

static void fill_table(void)
{
    for (const struct op_family *family = tgi_op_families; family->title; family++)
        for (const struct op *const *op = family->ops; *op; op++)
            if (!is_internal(*op)) *place_of((*op)->name) = *op;
}

static const struct op *find_registered(const char *name)
{
    const struct registered *entry = first_registered;
    while (entry && !same_text(entry->op->name, name)) entry = entry->next;
    return entry ? entry->op : NULL;
}

const struct op *tgi_find_op(const char *name)
{
    enum { HINT_BITS = 6 };
    static os_once once = NEW_ONCE;
    /* A program names its ops by a few literals, so where one led before is tried before it is hashed. */
    static _Atomic uint16_t hints[1 << HINT_BITS];
    _Atomic uint16_t *hint = &hints[hash_of((uintptr_t)name, HINT_BITS)];
    const struct op *op = table[atomic_load_explicit(hint, memory_order_relaxed)];
    if (op && is_named(op, name)) return op;
    tgi_once(&once, fill_table);
    const struct op *_Atomic *place = place_of(name);
    if (!*place) return find_registered(name);
    atomic_store_explicit(hint, (uint16_t)(place - table), memory_order_relaxed);
    return *place;
}

const struct op *tgi_builtin_op(const char *name)
{
    for (const struct op_family *family = tgi_op_families; family->title; family++)
        for (const struct op *const *op = family->ops; *op; op++)
            if (same_text((*op)->name, name)) return *op;
    return NULL;
}

/* Counts *index down by one for each op that it passes. */
static const struct op *skip_ops(int *index)
{
    for (const struct op_family *family = tgi_op_families; family->title; family++)
        for (const struct op *const *op = family->ops; *op; op++)
            if (tgi_find_op((*op)->name) == *op && (*index)-- == 0) return *op;
    for (const struct registered *entry = first_registered; entry; entry = entry->next)
        if ((*index)-- == 0) return entry->op;
    return NULL;
}

const struct op *tgi_op_at(int index) { return index < 0 ? NULL : skip_ops(&index); }

int tg_op_count(void)
{
    int left = INT32_MAX;
    skip_ops(&left);
    return INT32_MAX - left;
}

const char *tg_op_name(int index)
{
    const struct op *op = tgi_op_at(index);
    if (op) return op->name;
    return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'index' must be 0 to %d, but got %d", __func__,
                         tg_op_count() - 1, index);
}

tg_status tgi_check_new_name(const char *name, const char *who)
{
    if (!name) return tgi_fail_missing(who, "name");
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    if (length > 0 && !name[length]) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: 'name' must be letters, digits and underscores, but got '%s'", who,
                   name);
}

tg_status tgi_register(const struct op *op, const char *who)
{
    struct registered *entry = tgi_alloc(1, sizeof *entry, who);
    if (!entry) return TG_ERROR_MEMORY;
    entry->op = op;
    atomic_init(&entry->next, NULL);

    tgi_lock();
    bool has_namesake = tgi_find_op(op->name) != NULL;
    bool is_taken = find_registered(op->name) || same_text(op->name, "identity"); /* what layers default to */
    struct registered *_Atomic *end = &first_registered;
    while (*end) end = &(*end)->next;
    if (!is_taken) *end = entry;
    if (!is_taken && has_namesake) *place_of(op->name) = op;
    tgi_registrations += !is_taken;
    tgi_unlock();
    if (!is_taken) return TG_OK;
    tgi_free(entry);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: the name '%s' is taken", who, op->name);
}
