/* Where each term's elements are: in an argument, a constant, a variable or the arena. */
#include "extras/export_c/exporter.h"
#include "ops/elements/convert.h"
#include "program/passes/passes.h"

/* C lets no two types share an array, so each dtype has an arena of its own. */
void tgi_plan_storage(struct exporter *exporter, size_t arena_bytes[DTYPE_COUNT])
{
    for (tg_dtype dtype = 0; dtype < (tg_dtype)DTYPE_COUNT && !exporter->status; dtype++)
        if (tgi_c_type(dtype))
            exporter->status = tgi_plan_arena(&exporter->lowered.trace, true, TG_DTYPE_BIT(dtype),
                                              &arena_bytes[dtype], EXPORTER);
}

/* C has no empty arrays. */
static inline long long array_length(const struct value *value) { return max64(value->size, 1); }

static void add_constant(struct exporter *exporter, const char *name, const struct value *value)
{
    struct text *constants = &exporter->parts[CONSTANTS];
    tgi_say(constants, "/* %s */\nstatic const %s %s[%lld]%s = {", DIMS_TEXT(&value->shape),
            tgi_c_type(value->dtype), name, array_length(value), value->size >= 64 ? " ALIGNED" : "");
    if (value->size == 0) tgi_say(constants, "0");
    tgi_say_elements(constants, value);
    tgi_say(constants, "};\n");
    exporter->flash_bytes += bytes_of(value);
}

static bool is_all_zeros(const struct value *value)
{
    const char *bytes = value->data;
    return value->size == 0 || (*bytes == 0 && memcmp(bytes, bytes + 1, bytes_of(value) - 1) == 0);
}

void tgi_add_member(struct exporter *exporter, const char *name, const struct value *initial, bool is_array,
                    const char *note)
{
    struct text *init = &exporter->parts[INIT_BODY];
    size_t size = dtype_size(initial->dtype);
    tgi_say(&exporter->parts[MEMBERS], "%s %s%s; /* %s */", tgi_c_type(initial->dtype), name,
            is_array ? PHRASE("[%lld]", array_length(initial)) : "", note);
    exporter->ram_bytes =
        (size_t)round_up((int64_t)exporter->ram_bytes, (int64_t)size) + (size_t)array_length(initial) * size;
    if (is_all_zeros(initial)) return;
    if (is_array) {
        add_constant(exporter, PHRASE("initial_%s", name), initial);
        tgi_say(init, "memcpy(state->%s, initial_%s, sizeof initial_%s);", name, name, name);
    } else {
        tgi_say(init, "state->%s = %s;", name, tgi_element_phrase(initial->data, initial->dtype).text);
    }
}

struct phrase tgi_variable_member(struct exporter *exporter, const tg_tensor *variable)
{
    bool is_new = false;
    struct phrase name =
        tgi_phrase("variable%d", tgi_number_for(exporter, &exporter->variables, (uintptr_t)variable, &is_new));
    if (is_new)
        tgi_add_member(exporter, name.text, value_at(variable), true, DIMS_TEXT(&value_at(variable)->shape));
    return name;
}

/* Several shapes of the same elements are one array. */
static struct phrase constant_name(struct exporter *exporter, int term)
{
    const struct value *value = value_in(&exporter->lowered.trace, term);
    bool is_new = false;
    uint64_t key = (uintptr_t)value->data + hash_of((uint64_t)value->size * DTYPE_COUNT + value->dtype, 64);
    struct phrase name = tgi_phrase("constant%d", tgi_number_for(exporter, &exporter->constants, key, &is_new));
    if (is_new) add_constant(exporter, name.text, value);
    return name;
}

static int argument_of(const struct lowered *lowered, int term)
{
    int index = 0;
    while (lowered->arguments[index] != term) index++;
    return index;
}

struct phrase tgi_address_of(struct exporter *exporter, int term, int64_t offset)
{
    const struct term *root = root_of(&exporter->lowered.trace, term);
    const tg_tensor *variable = exporter->lowered.variables[root->root];
    size_t bytes = exporter->lowered.trace.terms[term].offset + (root->home == IN_ARENA ? root->place : 0);
    struct phrase base = root->home == IN_ARENA
                             ? tgi_phrase("state->arena.%ss", tg_dtype_name(root->value.dtype))
                         : root->home == IN_OUTPUT  ? tgi_phrase("output%zu", root->place)
                         : root->origin == CONSTANT ? constant_name(exporter, root->root)
                         : variable ? tgi_phrase("state->%s", tgi_variable_member(exporter, variable).text)
                                    : tgi_phrase("input%d", argument_of(&exporter->lowered, root->root));
    offset += (int64_t)(bytes / dtype_size(root->value.dtype));
    return offset ? tgi_phrase("%s + %lld", base.text, (long long)offset) : base;
}

void tgi_keep_if_needed(struct exporter *exporter, int term)
{
    const struct term *kept = &exporter->lowered.trace.terms[term];
    if (exporter->lowered.variables[term] && kept->home == IN_ARENA)
        tgi_say(&exporter->parts[RUN_BODY],
                "/* read again after it has changed */\nmemcpy(%s, state->%s, %zu);", ADDRESS(exporter, term),
                tgi_variable_member(exporter, exporter->lowered.variables[term]).text, bytes_of(&kept->value));
}
