/* Writing a formula's nodes. writer.h describes the notation. */
#include <stdlib.h>

#include "extras/onnx/save/writer.h"
#include "program/formula/syntax.h"

struct reader {
    struct writer *writer;
    const struct formula *formula;
    const struct part *parts;
};

/* The value of a number, perhaps with a sign; NULL for anything else. */
static tg_tensor *constant_at(const struct reader *reader, const struct part *part)
{
    struct writer *writer = reader->writer;
    if (part->kind == NUMBER_PART) return tg_scalar(part->number);
    if (part->kind != NAME_PART) {
        tg_tensor *x = same_text(part->word, "neg") ? constant_at(reader, &reader->parts[part->first]) : NULL;
        return x ? tg_neg(x) : NULL;
    }
    if (!part->word[1]) return NULL;
    if (!attr_of(writer, part->word).name)
        return tg_scalar(same_text(part->word, "pi") ? FORMULA_PI : tgi_parse_double(part->word, NULL));
    /* A bound on bytes saturates as a byte. */
    tg_tensor *x = tg_scalar(number_of(writer, part->word));
    return writer->entry->dtype == TG_UINT8 ? tg_cast(x, TG_UINT8) : x;
}

static int call(struct writer *writer, const char *word, struct formula inner)
{
    bool has_settings = word[strlen(word) - 1] == '_';
    char exact[48], *name = exact + strlen("exact_");
    tgi_format(exact, sizeof exact, "exact_%.*s", (int)strlen(word) - has_settings, word);
    bool may_vanish =
        mark_of(writer, inner.ids[0]).is_nearly_neutral || mark_of(writer, inner.ids[1]).is_nearly_neutral;
    const struct translation *row = may_vanish ? find_translation(tgi_onnx_formulas, exact, inner.dtype) : NULL;
    if (!row) row = find_translation(tgi_onnx_formulas, name, inner.dtype);
    if ((inner.text = row ? row->text : tgi_activation_formula(name, false)))
        return tgi_onnx_evaluate(writer, &inner);
    struct new_node node = {name, {inner.ids[0], inner.ids[1], inner.ids[2]}};
    if (has_settings) memcpy(node.settings, inner.settings, sizeof inner.settings);
    /* Mod takes floats only as C does. */
    if (same_text(name, "Mod") && is_float(inner.dtype)) node.settings[0] = int_setting("fmod", 1);
    return tgi_onnx_emit(writer, &node);
}

static int evaluate(const struct reader *reader, const struct part *part)
{
    struct formula inner = *reader->formula;
    bool is_list = part->kind == CALL_PART && same_text(part->word, "list_of");
    if (part->kind == NAME_PART && !part->word[1]) return inner.ids[*part->word == 'x' ? 0 : *part->word - 'a'];
    tg_tensor *x = constant_at(reader, is_list ? &reader->parts[part->first] : part);
    if (x || part->first == NO_PART) {
        x = tg_cast(x, inner.dtype);
        return constant_id(reader->writer, is_list ? tg_reshape(x, TG_DIMS(1)) : x);
    }
    memset(inner.ids, 0, sizeof inner.ids);
    for (int i = 0, at = part->first; at != NO_PART && i < COUNT(inner.ids); at = reader->parts[at].next)
        inner.ids[i++] = evaluate(reader, &reader->parts[at]);
    return call(reader->writer, part->word, inner);
}

int tgi_onnx_evaluate(struct writer *writer, const struct formula *formula)
{
    size_t length = strlen(formula->text);
    struct part *parts = malloc(length * (sizeof *parts + 2) + 1);
    struct syntax syntax = {parts, parts ? (char *)(parts + length) : NULL};
    int column = 0, id = 0;
    if (!writer->status)
        writer->status = parts ? tgi_parse_formula(formula->text, &syntax, &column)
                               : tg_fail(TG_ERROR_MEMORY, "out of memory");
    if (parts && !writer->status)
        id = evaluate(&(struct reader){writer, formula, parts}, &parts[syntax.count - 1]);
    free(parts);
    return id;
}
