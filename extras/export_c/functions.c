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

void tgi_pass(struct exporter *exporter, const char *parameter, const char *argument)
{
    const char *comma = exporter->parts[PARAMETERS].length ? ", " : "";
    ADD_PHRASES(&exporter->parts[PARAMETERS], comma, parameter);
    ADD_PHRASES(&exporter->parts[ARGUMENTS], comma, argument);
}

void tgi_pass_array(struct exporter *exporter, tg_dtype dtype, bool is_written, const char *name,
                    const char *address)
{
    tgi_pass(exporter, PHRASE("%s%s *restrict %s", is_written ? "" : "const ", tgi_c_type(dtype), name),
             address);
}

void tgi_call_body(struct exporter *exporter, const char *stem)
{
    struct text *parts = exporter->parts, *run = &parts[RUN_BODY], *functions = &parts[FUNCTIONS];
    const char *body = text_of(&parts[FUNCTION_BODY]),
               *parameters = parts[PARAMETERS].length ? parts[PARAMETERS].at : "void";
    bool is_new = false, may_fail = tgi_mentions(body, "return");
    uint64_t hash = with_text(with_text(with_text(1, stem), parameters), body);
    struct phrase name =
        tgi_phrase("%s_%d(", stem, tgi_number_for(exporter, &exporter->functions, hash | 1, &is_new));
    if (is_new) {
        tgi_embed_for(exporter, body);
        ADD_PHRASES(functions, may_fail ? "KERNEL int " : "KERNEL void ", name.text, parameters, ")\n{\n", body,
                    may_fail ? "    return 0;\n}\n\n" : "}\n\n");
    }
    for (int i = 0; i < run->depth; i++) add_phrase(run, "    ");
    ADD_PHRASES(run, may_fail ? "if ((failure = " : "", name.text, text_of(&parts[ARGUMENTS]),
                may_fail ? ")) != 0) return failure;\n" : ");\n");
    for (int i = FUNCTION_BODY; i <= ARGUMENTS; i++) clear_text(&parts[i]);
}
