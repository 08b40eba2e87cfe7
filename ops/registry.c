#include "ops/registry.h"

#define FAMILY(name, title) {title, tgi_##name##_ops},
const struct op_family tgi_op_families[] = {FOR_EACH_FAMILY(FAMILY){NULL, NULL}};

/* An open hash table of the built-in ops, which must stay well under this many. A registered op takes the place
 * of one that has its name. */
enum { TABLE_BITS = 10 };
static struct place {
    const struct op *_Atomic op;
    uint64_t key;
} table[1 << TABLE_BITS];

/* Registered ops form a list that only grows, so readers need no lock. */
struct registered {
    const struct op *op;
    struct registered *_Atomic next;
};
static struct registered *_Atomic first_registered;
_Atomic unsigned tgi_registrations;

#define IS_LONG (UINT64_C(1) << 63)

/* A name of up to eight bytes is its own key, so that most need no comparing. */
ALWAYS_INLINE uint64_t key_of(const char *name)
{
    uint64_t key = 0;
    const char *c = name;
    for (; *c; c++) key = (key << 8 | key >> 56) ^ (unsigned char)*c;
    return c - name > 8 ? key | IS_LONG : key;
}

ALWAYS_INLINE struct place *place_of(const char *name)
{
    uint64_t key = key_of(name), at = hash_of(key, TABLE_BITS);
    for (;; at = (at + 1) % COUNT(table)) {
        const struct op *op = table[at].op;
        if (!op || (table[at].key == key && (!(key & IS_LONG) || same_text(op->name, name)))) return &table[at];
    }
}

static void put_in_table(const struct op *op)
{
    struct place *place = place_of(op->name);
    if (!place->op) place->key = key_of(op->name);
    place->op = op;
}

static void fill_table(void)
{
    for (const struct op_family *family = tgi_op_families; family->title; family++)
        for (const struct op *const *op = family->ops; *op; op++)
            if (!is_internal(*op)) put_in_table(*op);
}

static const struct op *find_registered(const char *name)
{
    const struct registered *entry = first_registered;
    while (entry && !same_text(entry->op->name, name)) entry = entry->next;
    return entry ? entry->op : NULL;
}

HOT const struct op *tgi_find_op(const char *name)
{
    static os_once once = NEW_ONCE;
    static _Atomic bool is_filled; /* which is quicker to ask */
    if (RARELY(!is_filled)) tgi_once(&once, fill_table), is_filled = true;
    const struct op *op = place_of(name)->op;
    return op ? op : find_registered(name);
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
    if (!is_taken && has_namesake) put_in_table(op);
    tgi_registrations += !is_taken;
    tgi_unlock();
    if (!is_taken) return TG_OK;
    tgi_free(entry);
    return tg_fail(TG_ERROR_ARGUMENT, "%s: the name '%s' is taken", who, op->name);
}
