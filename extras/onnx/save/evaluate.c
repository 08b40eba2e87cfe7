/* Writing a formula's nodes. writer.h describes the notation. */
#include "extras/onnx/save/writer.h"

struct reader {
    struct writer *writer;
    const struct formula *formula;
    const char *next;
};

static int leaf(const struct reader *reader, const char *word)
{
    struct writer *writer = reader->writer;
    if (word[0] >= 'a' && word[0] <= 'c' && !word[1]) return reader->formula->ids[word[0] - 'a'];
    bool is_name = attr_of(writer, word).name, is_list = word[0] == '[';
    tg_tensor *x = tg_scalar(is_name ? number_of(writer, word) : tgi_parse_double(word + is_list, NULL));
    /* A bound on bytes saturates as a byte. */
    if (is_name && writer->entry->dtype == TG_UINT8) x = tg_cast(x, TG_UINT8);
    x = tg_cast(x, reader->formula->dtype);
    return constant_id(writer, is_list ? tg_reshape(x, TG_DIMS(1)) : x);
}

static int call(const struct reader *reader, char *name, struct formula inner)
{
    struct writer *writer = reader->writer;
    char *star = strchr(name, '*'), exact[32];
    if (star) *star = '\0';
    tgi_format(exact, sizeof exact, "exact_%s", name);
    bool may_vanish =
        mark_of(writer, inner.ids[0]).is_nearly_neutral || mark_of(writer, inner.ids[1]).is_nearly_neutral;
    const struct translation *row = may_vanish ? find_translation(tgi_onnx_formulas, exact, inner.dtype) : NULL;
    if (row || (row = find_translation(tgi_onnx_formulas, name, inner.dtype))) {
        inner.text = row->text;
        return tgi_onnx_evaluate(writer, &inner);
    }
    struct new_node node = {name, {inner.ids[0], inner.ids[1], inner.ids[2]}};
    if (star) memcpy(node.settings, inner.settings, sizeof inner.settings);
    /* Mod takes floats only as C does. */
    if (same_text(name, "Mod") && is_float(inner.dtype)) node.settings[0] = int_setting("fmod", 1);
    return tgi_onnx_emit(writer, &node);
}

static int evaluate(struct reader *reader)
{
    char word[24];
    reader->next += strspn(reader->next, " ");
    size_t length = strcspn(reader->next, "(),");
    tgi_format(word, sizeof word, "%.*s", (int)length, reader->next);
    reader->next += length;
    if (*reader->next != '(') return leaf(reader, word);
    struct formula inner = *reader->formula;
    memset(inner.ids, 0, sizeof inner.ids);
    for (int i = 0; *reader->next++ != ')' && i < COUNT(inner.ids); i++) inner.ids[i] = evaluate(reader);
    return call(reader, word, inner);
}

int tgi_onnx_evaluate(struct writer *writer, const struct formula *formula)
{
    return evaluate(&(struct reader){writer, formula, formula->text});
}
