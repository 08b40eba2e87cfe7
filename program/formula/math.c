/* tg_math, and the formulas that each thread has parsed. */
#include "ops/registry.h"
#include "program/formula/formula.h"
#include "program/tracing/tracing.h"
#include "runtime/platform/text.h"

enum { BUCKET_BITS = 6, MOST_KEPT = 1024 };

struct kept {
    struct formula *formula;
    uint64_t hash;
    struct kept *next;
};

struct shelf {
    struct kept *buckets[1 << BUCKET_BITS];
    int count;
    unsigned registrations; /* a later op may take the name of one that is in use */
};

static struct shelf *own_shelf(void)
{
    THREAD_OWN(struct shelf, shelf);
    return shelf;
}

static void drop_formulas(void)
{
    struct shelf *shelf = own_shelf();
    for (int i = 0; i < COUNT(shelf->buckets); i++) {
        for (struct kept *kept = NULL; (kept = shelf->buckets[i]); tgi_free(kept)) {
            shelf->buckets[i] = kept->next;
            release_shared(&kept->formula->shared);
        }
    }
    shelf->count = 0, shelf->registrations = tgi_registrations;
}

/* The shelf's, which a callback may clear. */
static struct formula *formula_for(const char *text, const char *names, int *column)
{
    struct shelf *shelf = own_shelf();
    uint64_t hash = mixed_bytes(0, text, strnlen(text, LONGEST_FORMULA));
    if (shelf->registrations != tgi_registrations) drop_formulas();
    struct kept **bucket = &shelf->buckets[hash_of(hash, BUCKET_BITS)], *kept = *bucket;
    for (; kept; kept = kept->next)
        if (kept->hash == hash && same_text(kept->formula->text, text) &&
            same_text(kept->formula->names, names))
            return kept->formula;

    if (shelf->count == MOST_KEPT) drop_formulas();
    struct formula *formula = tgi_new_formula(text, names, column);
    if (!formula || !(kept = tgi_alloc(1, sizeof *kept, "formula"))) {
        release_shared((struct shared *)formula);
        return NULL;
    }
    *kept = (struct kept){formula, hash, *bucket};
    *bucket = kept, shelf->count++;
    tgi_thread()->heap->drop_formulas = drop_formulas;
    return formula;
}

static inline void release_formula(struct formula *const *formula) { release_shared(&(*formula)->shared); }

COLD static tg_tensor *refuse_operand(const struct formula *formula, int operand, const tg_tensor *x,
                                      int *column)
{
    const struct meaning *use = formula->meanings;
    while (use->role != IS_OPERAND || use->operand != operand) use++;
    const struct part *part = &formula->syntax.parts[use - formula->meanings];
    tgi_fail_not_tensor(x, "tg_math", part->word);
    *column = part->column;
    return NULL;
}

static tg_tensor *evaluate(const char *text, const char *names, const tg_operand *operands, int count,
                           int *column)
{
    struct formula *formula = formula_for(text, names, column);
    if (!formula) return NULL;
    if (formula->operand_count != count)
        return tgi_fail_null(TG_ERROR_ARGUMENT, "there are %d operands for %d names", count,
                             formula->operand_count);
    for (int i = 0; i < count; i++)
        if (!operands[i].is_number && !live_slot(operands[i].tensor))
            return refuse_operand(formula, i, operands[i].tensor, column);
    hold_shared(&formula->shared);
    ON_EXIT(release_formula) struct formula *held = formula;
    return tgi_evaluate_formula(held, operands, column);
}

/* A NULL tensor, or a tracing that has failed, stands for an earlier failure, which comes before any other. */
static bool can_start(const char *formula, const tg_operand *operands, int count)
{
    if (tg_error() && has_refused(tgi_thread())) return false;
    if (!tgi_is_array(operands, count, "tg_math", "operands")) return false;
    for (int i = 0; i < count; i++)
        if (!operands[i].is_number && !operands[i].tensor && tg_error()) return false;
    return is_given(formula, "tg_math", "formula");
}

tg_tensor *tg_math_with(const char *formula, const char *names, const tg_operand *operands, int count)
{
    if (!can_start(formula, operands, count) || !is_given(names, __func__, "names")) return NULL;
    int column = 0;
    MUTING was_muted = tg_mute_error_handler(true);
    tg_tensor *y = evaluate(formula, names, operands, count, &column);
    if (!y) tgi_fail_in_formula(formula, column, was_muted, "tg_math");
    return y;
}

tg_tensor *tg_math(const char *formula, const tg_operand *operands, int count)
{
    if (!can_start(formula, operands, count)) return NULL;
    size_t length = 1;
    for (int i = 0; i < count; i++) {
        if (!operands[i].name || !*operands[i].name)
            return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: operand %d has no name", __func__, i);
        length += strlen(operands[i].name) + 1;
    }
    SCOPED char *names = tgi_alloc(length, 1, __func__);
    if (!names) return NULL;
    char *end = names;
    for (int i = 0; i < count; i++) {
        if (i > 0) end[-1] = ',';
        keep_text(&end, operands[i].name);
    }
    *end = '\0';
    return tg_math_with(formula, names, operands, count);
}
