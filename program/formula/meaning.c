/* Finding what a formula's names stand for. */
#include <math.h>

#include "ops/activations/activation.h"
#include "ops/registry.h"
#include "program/formula/formula.h"
#include "runtime/platform/text.h"

#define WHO "formula"

struct binder {
    struct formula *formula;
    const char *names[MOST_NAMES];
    bool is_used[MOST_NAMES];
    int count;
    int *column;
};

/* ---- Messages ---- */

tg_status tgi_fail_in_formula(const char *text, int column, bool was_muted, const char *who)
{
    enum { SHOWN = 240 }; /* of a longer text, around the column */
    int length = (int)strnlen(text, LONGEST_FORMULA + 1),
        start = (int)max64(0, min64(column - SHOWN / 2, length - SHOWN));
    char place[32] = "in";
    if (column) tgi_format(place, sizeof place, "at column %d of", column);
    tg_mute_error_handler(was_muted);
    return tg_fail(tg_error(), "%s: %.700s, %s \"%s%.*s%s\"", who, tg_error_message(), place,
                   start ? "..." : "", SHOWN, text + start, start + SHOWN < length ? "..." : "");
}

/* Levenshtein's, of the names' beginnings. */
static int distance(const char *a, const char *b)
{
    enum { COMPARED = 40 };
    int row[COMPARED + 1], length = (int)strnlen(b, COMPARED);
    for (int j = 0; j <= length; j++) row[j] = j;
    for (int i = 0; i < COMPARED && a[i]; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int changed = diagonal + (a[i] != b[j - 1]);
            diagonal = row[j];
            row[j] = (int)min64(changed, min64(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

static const char *nearer(const char *name, const char *best, const char *other)
{
    return !best || distance(name, other) < distance(name, best) ? other : best;
}

static tg_status fail_unknown(const char *kind, const char *name, const char *nearest)
{
    return tg_fail(TG_ERROR_ARGUMENT, "unknown %s '%.80s' (the nearest is '%.80s')", kind, name, nearest);
}

/* ---- Names ---- */

static tg_status read_names(struct binder *self)
{
    struct formula *formula = self->formula;
    char *room = tgi_store(&formula->storage, strlen(formula->names) + 1, NULL, WHO);
    if (!room) return TG_ERROR_MEMORY;
    for (const char *next = formula->names; *formula->names; room += strlen(room) + 1) {
        const char *start = after_spaces(next), *end = after_spaces(tgi_read_name(start, room));
        if (!*room || (*end && *end != ','))
            return tg_fail(
                TG_ERROR_ARGUMENT,
                "an operand's name must be an identifier, or several joined by . or ->, but one is '%.*s'",
                (int)min64((int64_t)strcspn(start, ","), 80), start);
        if (self->count == MOST_NAMES)
            return tg_fail(TG_ERROR_ARGUMENT, "there are more than %d operands", MOST_NAMES);
        for (int i = 0; i < self->count; i++)
            if (same_text(self->names[i], room))
                return tg_fail(TG_ERROR_ARGUMENT, "operand '%.80s' is given twice", room);
        self->names[self->count++] = room;
        if (!*end) break;
        next = end + 1;
    }
    formula->operand_count = self->count;
    return TG_OK;
}

static tg_status bind_name(struct binder *self, const struct part *part, struct meaning *meaning)
{
    static const struct {
        const char *name;
        double number;
        bool is_flag; /* only for an attribute */
    } known[] = {{"pi", FORMULA_PI}, {"inf", HUGE_VAL}, {"true", 1, true}, {"false", 0, true}};
    const char *nearest = NULL;
    for (int i = 0; i < self->count; i++) {
        if (!same_text(self->names[i], part->word)) continue;
        *meaning = (struct meaning){IS_OPERAND, i};
        self->is_used[i] = true;
        return TG_OK;
    }
    for (int i = 0; i < self->count; i++) nearest = nearer(part->word, nearest, self->names[i]);
    for (int i = 0; i < COUNT(known) && (part->label || !known[i].is_flag); i++) {
        *meaning = (struct meaning){IS_FIXED, .number = known[i].number};
        if (same_text(known[i].name, part->word)) return TG_OK;
        nearest = nearer(part->word, nearest, known[i].name);
    }
    return fail_unknown("name", part->word, nearest);
}

/* A sign means the built-in op, whatever users have registered. */
static const struct op *op_of(const struct part *part)
{
    const struct op *op = part->kind == OPERATOR_PART ? tgi_builtin_op(part->word) : tgi_find_op(part->word);
    const char *nearest = NULL;
    for (int i = 0; !op && tgi_op_at(i); i++) nearest = nearer(part->word, nearest, tgi_op_at(i)->name);
    if (!op) fail_unknown("function", part->word, nearest);
    return op;
}

/* ---- Numbers and attributes ---- */

NEVER_INLINE static void calculate(enum arithmetic arithmetic, double a, double b, volatile double *result)
{
    switch (arithmetic) {
    case ADDITION: *result = a + b; break;
    case SUBTRACTION: *result = a - b; break;
    case MULTIPLICATION: *result = a * b; break;
    case DIVISION: *result = a / b; break;
    case POWER: *result = pow(a, b); break;
    default: *result = -a;
    }
}

double tgi_calculate(enum arithmetic arithmetic, double a, double b)
{
    double result = 0;
    struct host_floats host = hide_exceptions();
    calculate(arithmetic, a, b, &result);
    restore_floats(host);
    return result;
}

static enum arithmetic arithmetic_of(const struct part *part)
{
    static const char *const ops[] = {[NEGATION] = "neg",       [ADDITION] = "add", [SUBTRACTION] = "sub",
                                      [MULTIPLICATION] = "mul", [DIVISION] = "div", [POWER] = "pow"};
    for (int i = NEGATION; part->kind == OPERATOR_PART && i < COUNT(ops); i++)
        if (same_text(part->word, ops[i])) return (enum arithmetic)i;
    return NO_ARITHMETIC;
}

static bool takes_list(const struct op *op, const char *name)
{
    for (const struct attr *attr = op->attrs; attr && attr < op->attrs + op->attr_count; attr++)
        if (can_be_given(attr) && same_text(attr->name, name)) return attr->kind != TG_ATTR_NUMBER;
    return false;
}

static tg_status add_to_list(tg_attr *attr, double number)
{
    tg_dims *list = &attr->as.dims;
    if (list->count == TG_MAX_RANK || !isless(fabs(number), 0x1p53) || number != floor(number))
        return tg_fail(TG_ERROR_ARGUMENT, "attribute '%.80s' must be at most %d whole numbers", attr->name,
                       TG_MAX_RANK);
    list->at[list->count++] = (int64_t)number;
    return TG_OK;
}

static inline double number_at(const double *numbers, size_t stride, int part)
{
    return *(const double *)(const void *)((const char *)numbers + (size_t)part * stride);
}

tg_status tgi_read_attrs(const struct formula *formula, int call, const double *numbers, size_t stride,
                         void *attrs)
{
    const struct part *parts = formula->syntax.parts;
    const struct op *op = formula->meanings[call].op;
    tg_attr given[2 * MOST_ATTRS]; /* a layer's, and its activation's */
    int count = 0;
    ON_EXIT(restore_host) struct host_floats host = hide_exceptions();
    for (int at = parts[call].first; at != NO_PART; at = parts[at].next) {
        const struct part *part = &parts[at];
        if (!part->label) continue;
        if (count == COUNT(given))
            return tg_fail(TG_ERROR_ARGUMENT, "no op takes more than %d attributes", count);
        tg_attr *attr = &given[count++];
        *attr = part->kind == TEXT_PART ? tg_text_attr(part->label, part->word)
                : part->kind == LIST_PART || takes_list(op, part->label)
                    ? tg_dims_attr(part->label, TG_NO_DIMS)
                    : tg_number_attr(part->label, number_at(numbers, stride, at));
        if (attr->kind == TG_ATTR_DIMS && part->kind != LIST_PART &&
            add_to_list(attr, number_at(numbers, stride, at)))
            return TG_ERROR_ARGUMENT;
        for (int item = part->kind == LIST_PART ? part->first : NO_PART; item != NO_PART;
             item = parts[item].next)
            if (add_to_list(attr, number_at(numbers, stride, item))) return TG_ERROR_ARGUMENT;
    }
    return tgi_parse_attrs(op, given, count, op->name, memset(attrs, 0, op->attrs_size));
}

/* ---- Ops ---- */

static bool is_fixed(const struct formula *formula, int at)
{
    const struct part *parts = formula->syntax.parts;
    bool are_fixed = formula->meanings[at].role <= IS_FIXED;
    for (int item = parts[at].kind == LIST_PART ? parts[at].first : NO_PART; item != NO_PART;
         item = parts[item].next)
        are_fixed &= formula->meanings[item].role == IS_FIXED;
    return are_fixed;
}

/* A block's kernels run on any thread, and slopes are found before they are asked for, so neither may fail. */
static bool can_fuse(const struct op *op)
{
    bool calls_user = activation_of(op) && activation_of(op)->index < 0;
    return ((op->flags & OP_ELEMENTWISE) || (op->traits & IS_POINTWISE)) && !op->check &&
           !(op->traits & MAY_FAIL) && !calls_user;
}

static tg_status bind_op(struct formula *formula, int index)
{
    const struct part *parts = formula->syntax.parts, *part = &parts[index];
    struct meaning *meanings = formula->meanings, *meaning = &meanings[index];
    const struct op *op = op_of(part);
    if (!op) return TG_ERROR_ARGUMENT;
    *meaning = (struct meaning){IS_OP, .op = op, .arithmetic = arithmetic_of(part)};
    bool has_fixed_inputs = true, has_fixed_attrs = true;
    int last = NO_PART;
    for (int at = part->first; at != NO_PART; last = at, at = parts[at].next) {
        *(parts[at].label ? &has_fixed_attrs : &has_fixed_inputs) &= is_fixed(formula, at);
        meaning->input_count += !parts[at].label;
    }
    if (meaning->arithmetic && has_fixed_inputs) {
        const struct meaning *a = &meanings[part->first], *b = &meanings[last];
        double number = tgi_calculate(meaning->arithmetic, a->number, b->number);
        *meaning = (struct meaning){IS_FIXED, .number = number,
                                    keeps_integers(meaning->arithmetic) && a->is_integer && b->is_integer &&
                                        fabs(number) <= INT32_MAX};
        return TG_OK;
    }
    if (tgi_check_input_count(op, meaning->input_count)) return TG_ERROR_ARGUMENT;
    if (!has_fixed_attrs) return TG_OK;
    if (!(meaning->attrs = tgi_store(&formula->storage, op->attrs_size, NULL, WHO)) ||
        tgi_read_attrs(formula, index, &meanings->number, sizeof *meanings, meaning->attrs))
        return tg_error();
    meaning->can_fuse = can_fuse(op);
    meaning->hash = mixed_bytes((uintptr_t)op + meaning->arithmetic, meaning->attrs, op->attrs_size);
    return TG_OK;
}

/* ---- The whole ---- */

static tg_status bind_part(struct binder *self, int index)
{
    const struct part *part = &self->formula->syntax.parts[index];
    struct meaning *meaning = &self->formula->meanings[index];
    *self->column = part->column;
    switch (part->kind) {
    case NUMBER_PART:
        *meaning = (struct meaning){IS_FIXED, .number = part->number, part->is_integer};
        return TG_OK;
    case NAME_PART: return bind_name(self, part, meaning);
    case INDEX_PART: *meaning = (struct meaning){IS_INDEXING, .input_count = 2}; return TG_OK;
    case TEXT_PART:
    case LIST_PART:
        return part->label ? TG_OK
                           : tg_fail(TG_ERROR_ARGUMENT, "a %s can only be an attribute",
                                     part->kind == LIST_PART ? "list" : "text");
    default: return bind_op(self->formula, index);
    }
}

static tg_status bind_all(struct binder *self, const char *text, const char *names)
{
    struct formula *formula = self->formula;
    struct storage *storage = &formula->storage;
    struct syntax *syntax = &formula->syntax;
    int length = (int)strnlen(text, LONGEST_FORMULA + 1);
    if (length > LONGEST_FORMULA)
        return tg_fail(TG_ERROR_ARGUMENT, "the formula has more than %d characters", LONGEST_FORMULA);
    SCOPED struct part *parts = syntax->parts = tgi_alloc((size_t)length, sizeof *parts, WHO);
    if (!parts || !(formula->text = store_array(storage, length + 1, 1, text, WHO)) ||
        !(formula->names = tgi_store(storage, strlen(names) + 1, names, WHO)) ||
        !(syntax->words = store_array(storage, 2 * length + 1, 1, NULL, WHO)) ||
        tgi_parse_formula(text, syntax, self->column) || read_names(self) ||
        !(syntax->parts = store_array(storage, syntax->count, sizeof *parts, parts, WHO)) ||
        !(formula->meanings = store_array(storage, syntax->count, sizeof *formula->meanings, NULL, WHO)))
        return tg_error();
    for (int i = 0; i < syntax->count; i++)
        if (bind_part(self, i)) return tg_error();
    *self->column = 0;
    for (int i = 0; i < self->count; i++)
        if (!self->is_used[i]) return tg_fail(TG_ERROR_ARGUMENT, "'%.80s' is not used", self->names[i]);
    tgi_stop_counting(storage);
    return TG_OK;
}

static void end_formula(struct shared *shared)
{
    tgi_free_storage(&((struct formula *)shared)->storage);
    tgi_free(shared);
}

struct formula *tgi_new_formula(const char *text, const char *names, int *column)
{
    struct formula *formula = tgi_alloc(1, sizeof *formula, WHO);
    if (!formula) return NULL;
    *formula = (struct formula){{1, end_formula}};
    if (bind_all(&(struct binder){formula, .column = column}, text, names) == TG_OK) return formula;
    end_formula(&formula->shared);
    return NULL;
}
