/* The functions of the exported source: each is there once, and only if it is called. */
#include "extras/export_c/exporter.h"
#include "extras/export_c/gathered_helpers.h"

struct helper {
    const char *name, *needs, *text;
    bool is_added;
};

static struct helper *list_helpers(void)
{
    static const char bytes[] = {HELPER_BYTES};
    struct helper *helpers = tgi_alloc(HELPER_COUNT, sizeof *helpers, EXPORTER);
    const char *name = bytes;
    for (int i = 0; helpers && i < HELPER_COUNT; i++) {
        const char *needs = name + strlen(name) + 1, *text = needs + strlen(needs) + 1;
        helpers[i] = (struct helper){name, needs, text};
        name = text + strlen(text) + 1;
    }
    return helpers;
}

static void add_widened(struct text *text, const char *narrow)
{
    for (size_t length = 0; *narrow; narrow += length) {
        const char *wide = strncmp(narrow, "float", 5) == 0  ? "double"
                           : strncmp(narrow, "_f32", 4) == 0 ? "_f64"
                                                             : NULL;
        length = !wide ? 1 : *narrow == '_' ? 4 : 5;
        tgi_add_text(text, wide ? wide : narrow, wide ? strlen(wide) : 1);
    }
}

/* One with no text is the one before it in float64. */
static void add_helper(struct exporter *exporter, struct helper *helper)
{
    struct text *helpers = &exporter->parts[HELPERS], needs = {&exporter->status};
    helper->is_added = true;
    if (!*helper->text) add_widened(&needs, helper[-1].needs);
    tgi_add_helpers(exporter, *helper->text ? helper->needs : text_of(&needs));
    tgi_free(needs.at);
    if (!*helper->text) add_widened(helpers, helper[-1].text);
    tgi_add_text(helpers, helper->text, strlen(helper->text));
    tgi_add_text(helpers, "\n", 1);
}

void tgi_add_helpers(struct exporter *exporter, const char *code)
{
    if (exporter->status) return;
    if (!exporter->helpers && !(exporter->helpers = list_helpers())) exporter->status = TG_ERROR_MEMORY;
    for (size_t length = 0; exporter->helpers && (length = tgi_next_identifier(&code)); code += length) {
        for (struct helper *helper = exporter->helpers; helper < exporter->helpers + HELPER_COUNT; helper++)
            if (!helper->is_added && *helper->name == *code && strncmp(helper->name, code, length) == 0 &&
                !helper->name[length])
                add_helper(exporter, helper);
    }
}

int tgi_number_for(struct exporter *exporter, struct numbering *numbering, uint64_t key, bool *is_new)
{
    int number = tgi_look_up(&numbering->numbers, key);
    *is_new = number < 0 && !exporter->status;
    if (!*is_new) return number;
    exporter->status = tgi_map(&numbering->numbers, key, numbering->count, EXPORTER);
    return numbering->count++;
}

struct phrase tgi_add_function(struct exporter *exporter, const char *result, const char *stem,
                               const char *parameters)
{
    struct text *body = &exporter->parts[FUNCTION_BODY], *functions = &exporter->parts[FUNCTIONS];
    bool is_new = false;
    uint64_t hash = with_text(with_text(with_text(1, stem), parameters), text_of(body));
    struct phrase name =
        tgi_phrase("%s_%d", stem, tgi_number_for(exporter, &exporter->functions, hash | 1, &is_new));
    if (is_new) {
        tgi_add_helpers(exporter, parameters);
        tgi_add_helpers(exporter, text_of(body));
        add_phrase(functions, PHRASE("KERNEL %s %s(", result, name.text));
        add_phrase(functions, parameters);
        tgi_say(functions, ")\n{");
        tgi_add_text(functions, text_of(body), body->length);
        tgi_say(functions, "}\n");
    }
    body->length = 0;
    tgi_add_text(body, "", 0);
    return name;
}

void tgi_say_call(struct text *run, const char *name, const char *arguments, bool may_fail)
{
    for (int i = 0; i < run->depth; i++) add_phrase(run, "    ");
    add_phrase(run, PHRASE("%s%s(", may_fail ? "if ((failure = " : "", name));
    add_phrase(run, arguments);
    add_phrase(run, may_fail ? ")) != 0) return failure;\n" : ");\n");
}
