/* tg_register_op: a custom gradient with a name, checked inputs and attributes. */
#include "grad/custom.h"
#include "ops/attrs.h"
#include "ops/registry.h"
#include "runtime/platform/text.h"

struct registered_op {
    struct op op;
    struct custom custom;
    struct input inputs[MOST_INPUTS];
    struct attr attrs[MOST_ATTRS];
    tg_dims dims[MOST_ATTRS];
    char texts[]; /* every name and default text */
};

static tg_tensor *run_registered(const struct call *call)
{
    const struct registered_op *registered = call->op->family;
    struct custom custom = registered->custom;
    memcpy(custom.attrs, call->attrs, call->op->attrs_size);
    return tgi_run_custom(&custom, call->inputs, call->who);
}

/* Also counts the bytes of its texts. */
static tg_status check_definition(const tg_op_definition *definition, const char *who, size_t *text_bytes)
{
    if (tgi_check_new_name(definition->name, who)) return tg_error();
    if (!definition->forward) return tgi_fail_missing(who, "forward");
    if (definition->input_count < 1 || definition->input_count > MOST_INPUTS ||
        definition->attr_count > MOST_ATTRS)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' must have 1 to %d inputs and at most %d attributes", who,
                       definition->name, MOST_INPUTS, MOST_ATTRS);
    if (definition->dtypes & ~(uint32_t)ALL_DTYPES)
        return tg_fail(TG_ERROR_DTYPE, "%s: 'dtypes' of '%s' has a bit that is no dtype", who,
                       definition->name);
    if (!is_given(definition->input_names, who, "input_names") ||
        tgi_check_attrs(definition->attrs, definition->attr_count, who))
        return tg_error();

    *text_bytes = strlen(definition->name) + 1;
    for (int i = 0; i < definition->input_count; i++) {
        if (!is_given(definition->input_names[i], who, "input_names")) return tg_error();
        *text_bytes += strlen(definition->input_names[i]) + 1;
    }
    for (int i = 0; i < definition->attr_count; i++) {
        const tg_attr *attr = &definition->attrs[i];
        *text_bytes += strlen(attr->name) + 1 + (attr->kind == TG_ATTR_TEXT ? strlen(attr->as.text) + 1 : 0);
    }
    return TG_OK;
}

tg_status tg_register_op(const tg_op_definition *definition)
{
    if (!definition) return tgi_fail_missing(__func__, "definition");
    tg_op_definition given = *definition;
    size_t text_bytes = 0;
    if (check_definition(&given, __func__, &text_bytes)) return tg_error();
    struct registered_op *new = tgi_alloc(1, sizeof *new + text_bytes, __func__);
    if (!new) return TG_ERROR_MEMORY;

    char *room = new->texts;
    const char *name = keep_text(&room, given.name);
    for (int i = 0; i < given.input_count; i++)
        new->inputs[i] =
            (struct input){keep_text(&room, given.input_names[i]), given.dtypes ? given.dtypes : ALL_DTYPES, 0};
    for (int i = 0; i < given.attr_count; i++) {
        const tg_attr *fallback = &given.attrs[i];
        struct attr *attr = &new->attrs[i];
        *attr = (struct attr){keep_text(&room, fallback->name), .kind = fallback->kind, ATTR_VERBATIM,
                              (uint16_t)((size_t)i * sizeof(tg_attr)), sizeof(tg_attr)};
        if (attr->kind == TG_ATTR_NUMBER) attr->fallback.number = fallback->as.number;
        if (attr->kind == TG_ATTR_DIMS) new->dims[i] = fallback->as.dims, attr->fallback.dims = &new->dims[i];
        if (attr->kind == TG_ATTR_TEXT) attr->fallback.text = keep_text(&room, fallback->as.text);
    }
    new->custom = (struct custom){given.forward, given.backward, given.context, given.input_count,
                                  .attr_count = given.attr_count};
    new->op = (struct op){.name = name,
                          .summary = "",
                          .inputs = new->inputs,
                          .input_count = given.input_count,
                          .attrs = new->attrs,
                          .attr_count = given.attr_count,
                          .attrs_size = (size_t)given.attr_count * sizeof(tg_attr),
                          .flags = OP_IS_OPEN,
                          .compose = run_registered,
                          .family = new};
    if (tgi_register(&new->op, __func__) == TG_OK) return TG_OK;
    tgi_free(new);
    return tg_error();
}
