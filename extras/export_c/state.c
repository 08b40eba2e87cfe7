/* The members of the state, the constants, and where their numbers are: in the source, or in the weights file.
 */
#include "extras/export_c/exporter.h"
#include "ops/elements/convert.h"

/* C has no empty arrays. */
static inline long long array_length(const struct value *value) { return max64(value->size, 1); }

/* What has been said of a key, or NULL. It lasts until the next is kept. */
static const char *recall(const struct exporter *exporter, const struct numbering *numbering, uint64_t key)
{
    int place = exporter->status ? -1 : tgi_look_up(&numbering->numbers, key);
    return place < 0 ? NULL : exporter->kept.at + place;
}

static struct phrase keep(struct exporter *exporter, struct numbering *numbering, uint64_t key,
                          struct phrase phrase)
{
    if (!exporter->status)
        exporter->status = tgi_map(&numbering->numbers, key, (int)exporter->kept.length, EXPORTER);
    tgi_add_text(&exporter->kept, phrase.text, strlen(phrase.text) + 1);
    numbering->count++;
    return phrase;
}

/* Gives its address. */
static struct phrase add_array(struct exporter *exporter, const char *name, const struct value *value)
{
    struct text *constants = &exporter->parts[CONSTANTS], *file = &exporter->parts[WEIGHTS];
    size_t bytes = bytes_of(value), alignment = value->size >= 64 ? WEIGHTS_START : sizeof(uint64_t);
    if (exporter->options.weights_file) {
        static const char zeros[WEIGHTS_START];
        tgi_add_text(file, zeros, -file->length % alignment);
        size_t place = file->length / dtype_size(value->dtype);
        tgi_add_text(file, bytes ? value->data : zeros, bytes);
        tgi_add_text(file, zeros, -bytes % sizeof(uint64_t));
        return tgi_phrase("(const %s *)state->weights + %zu", tgi_c_type(value->dtype), place);
    }
    tgi_say(constants, "/* %s */\nstatic const %s %s[%lld]%s = {", DIMS_TEXT(&value->shape),
            tgi_c_type(value->dtype), name, array_length(value), value->size >= 64 ? " ALIGNED" : "");
    if (value->size == 0) tgi_say(constants, "0");
    tgi_say_elements(constants, value);
    tgi_say(constants, "};\n");
    exporter->flash_bytes += bytes;
    return tgi_phrase("%s", name);
}

/* Several shapes of the same elements are one array. */
struct phrase tgi_constant(struct exporter *exporter, const struct value *value, int64_t offset)
{
    uint64_t key = (uintptr_t)value->data + hash_of((uint64_t)value->size * DTYPE_COUNT + value->dtype, 64);
    const char *known = recall(exporter, &exporter->constants, key);
    struct phrase first =
        known ? tgi_phrase("%s", known)
              : keep(exporter, &exporter->constants, key,
                     add_array(exporter, PHRASE("constant%d", exporter->constants.count), value));
    return offset ? tgi_phrase("%s + %lld", first.text, (long long)offset) : first;
}

static bool is_uniform(const struct value *value)
{
    size_t size = dtype_size(value->dtype);
    return memcmp(value->data, (const char *)value->data + size, bytes_of(value) - size) == 0;
}

/* The code that takes a weights file must not depend on what is in that. */
void tgi_add_member(struct exporter *exporter, const char *name, const struct value *initial, double fill,
                    bool is_array, const char *note)
{
    struct text *init = &exporter->parts[INIT_BODY];
    size_t size = dtype_size(initial->dtype);
    tgi_say(&exporter->parts[MEMBERS], "%s %s%s; /* %s */", tgi_c_type(initial->dtype), name,
            is_array ? PHRASE("[%lld]", array_length(initial)) : "", note);
    exporter->ram_bytes =
        (size_t)round_up((int64_t)exporter->ram_bytes, (int64_t)size) + (size_t)array_length(initial) * size;
    if (initial->size == 0) return;
    if (initial->data && (exporter->options.weights_file || !is_uniform(initial))) {
        tgi_say(init, "memcpy(%sstate->%s, %s, %zu);", is_array ? "" : "&", name,
                add_array(exporter, PHRASE("initial_%s", name), initial).text, bytes_of(initial));
        return;
    }
    int64_t element = 0;
    if (initial->data)
        memcpy(&element, initial->data, size);
    else
        tgi_fill(&element, initial->dtype, 1, fill);
    if (element != 0)
        tgi_say(init, "%sstate->%s%s = %s;",
                is_array ? PHRASE("for (int i = 0; i < %lld; i++) ", array_length(initial)) : "", name,
                is_array ? "[i]" : "", tgi_element_phrase(&element, initial->dtype).text);
}

struct phrase tgi_variable_member(struct exporter *exporter, const tg_tensor *variable)
{
    const char *known = recall(exporter, &exporter->variables, (uintptr_t)variable);
    if (known) return tgi_phrase("%s", known);
    const struct slot *slot = slot_at(variable);
    struct phrase name = slot->is_variable && slot->name ? tgi_safe_name(exporter, "", slot->name)
                                                         : tgi_phrase("variable%d", exporter->variables.count);
    tgi_add_member(exporter, name.text, &slot->value, 0, true, DIMS_TEXT(&slot->value.shape));
    return keep(exporter, &exporter->variables, (uintptr_t)variable, name);
}

void tgi_write_init(struct exporter *exporter)
{
    const char *name = exporter->name;
    struct text *text = &exporter->parts[INIT];
    bool has_file = exporter->options.weights_file;
    if (has_file) {
        tgi_embed_for(exporter, "are_own_weights");
        tgi_say(text, "int %s_init(%s_state *state, const void *weights, size_t size)\n{", name, name);
        tgi_say(text, "if (!are_own_weights(weights, size, %s_weights_size, %s_fingerprint)) return 1;", name,
                name);
    } else {
        tgi_say(text, "void %s_init(%s_state *state)\n{", name, name);
    }
    tgi_say(text, "memset(state, 0, sizeof *state);%s", has_file ? "\nstate->weights = weights;" : "");
    add_part(text, &exporter->parts[INIT_BODY]);
    tgi_say(text, has_file ? "return 0;\n}" : "}");
}

void tgi_seal_weights(struct exporter *exporter)
{
    struct text *file = &exporter->parts[WEIGHTS];
    uint64_t seal[3];
    if (exporter->status) return;
    find_seal(seal, file->at, file->length, exporter->fingerprint);
    memcpy(file->at, seal, sizeof seal);
}
