#include "extras/onnx/graph/support.h"

#include "extras/onnx/graph/names.h"

struct label tgi_onnx_node_label(const Onnx__NodeProto *node)
{
    struct label label;
    if (*text_or_empty(node->name) || node->n_output == 0)
        tgi_format(label.text, sizeof label.text, "node '%.100s'", text_or_empty(node->name));
    else
        tgi_format(label.text, sizeof label.text, "the node of '%.100s'", node->output[0]);
    return label;
}

struct label tgi_onnx_tensor_label(tg_dtype dtype, tg_dims shape)
{
    struct label label;
    tgi_format(label.text, sizeof label.text, "%s[%s", tg_dtype_name(dtype), shape.count < 0 ? "..." : "");
    for (int axis = 0; axis < shape.count; axis++) {
        char length[24] = "?";
        if (shape.at[axis] >= 0) tgi_format(length, sizeof length, "%lld", (long long)shape.at[axis]);
        tgi_append(label.text, sizeof label.text, "%s%s", axis ? ", " : "", length);
    }
    tgi_append(label.text, sizeof label.text, "]");
    return label;
}

void tgi_onnx_note_gap(struct gaps *gaps, const char *where, const char *format, ...)
{
    char what[200];
    va_list arguments;
    va_start(arguments, format);
    tgi_format_list(what, sizeof what - 2, format, arguments);
    va_end(arguments);
    char line[sizeof what + sizeof(struct label)];
    tgi_format(line, sizeof line, "%s (%s)", what, where);
    if (gaps->stream) fprintf(gaps->stream, "unsupported: %s\n", printable(line));
    gaps->count++;
    tgi_append(what, sizeof what, " (");
    if (strstr(gaps->summary, what) ||
        strlen(gaps->summary) + strlen(what) + strlen(where) + 4 > sizeof gaps->summary)
        return;
    tgi_append(gaps->summary, sizeof gaps->summary, "%s%s%s)", gaps->summed++ ? "; " : "", what, where);
}

tg_dtype tgi_onnx_supported_dtype(struct gaps *gaps, const char *where, int64_t type)
{
    tg_dtype dtype = tgi_onnx_dtype_of_type(type);
    if (!dtype) tgi_onnx_note_gap(gaps, where, "the element type %s", tgi_onnx_type_name(type).text);
    return dtype;
}

tg_status tgi_onnx_check_gaps(const struct gaps *gaps)
{
    if (gaps->count == 0) return TG_OK;
    if (gaps->count == gaps->summed) return tg_fail(TG_ERROR_FORMAT, "not supported: %s", gaps->summary);
    return tg_fail(TG_ERROR_FORMAT, "not supported: %s; and %d more, which tg_onnx_describe lists",
                   gaps->summary, gaps->count - gaps->summed);
}

struct port tgi_onnx_check_port(struct gaps *gaps, enum side side, const Onnx__ValueInfoProto *info)
{
    struct port port = {text_or_empty(info->name), .shape = TG_ALL_AXES};
    struct label where;
    tgi_format(where.text, sizeof where.text, "%s '%.100s'", side == INPUTS ? "input" : "output", port.name);
    int kind = info->type ? (int)info->type->value_case : ONNX__TYPE_PROTO__VALUE__NOT_SET;
    const Onnx__TypeProto__Tensor *type =
        kind == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ? info->type->tensor_type : NULL;
    if (!type && (side == INPUTS || kind != ONNX__TYPE_PROTO__VALUE__NOT_SET))
        tgi_onnx_note_gap(gaps, where.text, "a value that is no tensor");
    if (type && (side == INPUTS || type->elem_type))
        port.dtype = tgi_onnx_supported_dtype(gaps, where.text, type->elem_type);
    if (type && type->shape && type->shape->n_dim > TG_MAX_RANK)
        tgi_onnx_note_gap(gaps, where.text, "more than %d axes", TG_MAX_RANK);
    else if (type && type->shape)
        port.shape.count = (int)type->shape->n_dim;
    for (int axis = 0; axis < port.shape.count; axis++) {
        const Onnx__TensorShapeProto__Dimension *length = type->shape->dim[axis];
        bool is_fixed = length->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        port.shape.at[axis] = is_fixed ? max64(length->dim_value, -1) : -1;
    }
    if (gaps->stream)
        fprintf(gaps->stream, "%s: %s\n", printable(where.text),
                tgi_onnx_tensor_label(port.dtype, port.shape).text);
    return port;
}

/* The loader deals with these itself. */
static const struct operator_row *loaders_row(const char *name)
{
    static const struct operator_row rows[] = {
        {"Constant", 1, 0, 0, "value:t value_float:f value_floats:F value_int:i value_ints:I"},
        {"If", 1, 1, 1, "then_branch:g! else_branch:g!", .more_outputs = ANY_COUNT, .reads = 1},
        {"Loop", 1, 2, ANY_COUNT, "body:g!", .more_outputs = ANY_COUNT, .reads = 3},
        {"Scan", 9, 1, ANY_COUNT,
         "body:g! num_scan_inputs:i! scan_input_axes:I scan_input_directions:I scan_output_axes:I "
         "scan_output_directions:I",
         .more_outputs = ANY_COUNT}};
    for (int i = 0; i < COUNT(rows); i++)
        if (same_text(rows[i].name, name)) return &rows[i];
    return NULL;
}

const struct operator_row *tgi_onnx_row_for(struct gaps *gaps, const Onnx__NodeProto *proto, int64_t opset)
{
    const char *name = text_or_empty(proto->op_type);
    const struct operator_row *row = tgi_onnx_find_operator(name, opset);
    struct label where = tgi_onnx_node_label(proto);
    if (!is_onnx_domain(proto->domain))
        tgi_onnx_note_gap(gaps, where.text, "the operator %s.%s", proto->domain, name);
    else if (opset < 1 || opset > NEWEST_OPSET)
        tgi_onnx_note_gap(gaps, where.text, "opset %lld", (long long)opset);
    else if (row && row->run)
        return row;
    else if (loaders_row(name) && loaders_row(name)->since <= opset)
        return loaders_row(name);
    else if (loaders_row(name) || tgi_onnx_find_operator(name, NEWEST_OPSET))
        tgi_onnx_note_gap(gaps, where.text, "the operator %s in opset %lld", name, (long long)opset);
    else
        tgi_onnx_note_gap(gaps, where.text, "the operator %s", name);
    return NULL;
}

/* ---- Attributes, against the words of a row ---- */

static const char *next_word(const char *word)
{
    word += strcspn(word, " ");
    return word + strspn(word, " ");
}

/* What follows the colon in the attribute's word; NULL if there is none. */
static const char *rule_for(const char *words, const char *name)
{
    for (const char *word = words; *word; word = next_word(word)) {
        size_t length = strcspn(word, ":");
        if (strlen(name) == length && strncmp(word, name, length) == 0) return word + length + 1;
    }
    return NULL;
}

static bool has_kind(const Onnx__AttributeProto *value, char kind)
{
    static const char kinds[] = "?fistgFIS"; /* in the order of AttributeType */
    return (size_t)value->type < strlen(kinds) && kinds[value->type] == (kind == 'e' ? 'i' : kind);
}

/* An integer, a text or a list of texts, as a rule has it. */
static struct label spelled(const Onnx__AttributeProto *value, char kind)
{
    struct label label = {""};
    if (kind == 'i') tgi_format(label.text, sizeof label.text, "%lld", (long long)value->i);
    size_t count = kind == 'S' ? (size_t)min64((int64_t)value->n_strings, sizeof label.text) : kind == 's';
    for (size_t i = 0; i < count; i++) {
        ProtobufCBinaryData text = kind == 'S' ? value->strings[i] : value->s;
        bool is_text = text.len > 0 && !memchr(text.data, '\0', text.len);
        tgi_append(label.text, sizeof label.text, "%s%.*s", i ? "," : "",
                   is_text ? (int)text.len : text.len > 0, is_text ? (const char *)text.data : "?");
    }
    return label;
}

static bool allows(const char *rule, const char *text)
{
    const char *choice = rule + strcspn(rule, "= ");
    if (*choice != '=') return true;
    for (size_t length = 0; *choice == '=' || *choice == '|'; choice += length) {
        length = strcspn(++choice, "| ");
        if (strlen(text) == length && strncmp(choice, text, length) == 0) return true;
    }
    return false;
}

static void check_attribute(struct gaps *gaps, const char *where, const struct operator_row *row,
                            const struct attribute *given)
{
    const char *rule = rule_for(row->attributes, given->name);
    if (!rule)
        tgi_onnx_note_gap(gaps, where, "%s with the attribute '%s'", row->name, given->name);
    else if (!has_kind(given->value, *rule) || (*rule == 't' && !given->value->t) ||
             (*rule == 'g' && !given->value->g))
        tgi_onnx_note_gap(gaps, where, "%s with a '%s' of that kind", row->name, given->name);
    else if (*rule == 'e')
        tgi_onnx_supported_dtype(gaps, where, given->value->i);
    else if (!allows(rule, spelled(given->value, *rule).text))
        tgi_onnx_note_gap(gaps, where, "%s with %s = %s", row->name, given->name,
                          spelled(given->value, *rule).text);
}

static void check_arguments(struct gaps *gaps, const char *where, const struct operator_row *row,
                            const Onnx__NodeProto *node)
{
    size_t outputs = node->n_output;
    while (outputs > 1 && !*node->output[outputs - 1]) outputs--;
    if (node->n_input < (size_t)row->least_inputs || node->n_input > (size_t)row->most_inputs)
        tgi_onnx_note_gap(gaps, where, "%s with %zu inputs", row->name, node->n_input);
    if (outputs == 0 || outputs - 1 > (size_t)row->more_outputs)
        tgi_onnx_note_gap(gaps, where, "%s with %zu outputs", row->name, outputs);
}

bool tgi_onnx_check_node(struct gaps *gaps, const struct operator_row *row, const Onnx__NodeProto *node,
                         const struct attribute *attributes, int count)
{
    int before = gaps->count;
    struct label where = tgi_onnx_node_label(node);
    check_arguments(gaps, where.text, row, node);
    for (int i = 0; i < count; i++) check_attribute(gaps, where.text, row, &attributes[i]);
    for (const char *word = row->attributes; *word; word = next_word(word)) {
        struct label name;
        int length = (int)strcspn(word, ":");
        tgi_format(name.text, sizeof name.text, "%.*s", length, word);
        if (word[length + 2] == '!' && !find_attribute(attributes, count, name.text))
            tgi_onnx_note_gap(gaps, where.text, "%s without '%s'", row->name, name.text);
    }
    return gaps->count == before;
}
