/* The functions of the exported source: each is there once, and only if it is called. */
#include "extras/export_c/exporter.h"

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
        tgi_embed_for(exporter, parameters);
        tgi_embed_for(exporter, text_of(body));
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
