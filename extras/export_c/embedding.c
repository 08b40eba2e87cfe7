/* The headers that exported code shares with the library. They are printed as they are, once for each precision
 * that needs them, and the preprocessor gives the names of float64 their suffix. */
#include "extras/export_c/exporter.h"

#pragma GCC diagnostic ignored "-Woverlength-strings"
static const struct embedded_file {
    const char *path;
    bool has_reals;
    const char *text;
} embedded_files[] = {
#include "extras/export_c/embedded_files.h"
};

static inline bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}
static inline const char *next_line(const char *line) { return strchr(line, '\n') + 1; }

/* The function or type whose definition starts on that line; empty for none. */
static struct phrase name_defined_at(const char *line)
{
    struct phrase name = {""};
    const char *end = line + strcspn(line, "({;\n"), *at = line;
    if (starts_with(line, "AT(") || starts_with(line, "OF_INTEGER("))
        return tgi_phrase("%.*s_%s", (int)strcspn(end + 1, ")"), end + 1, *line == 'A' ? "at" : "of_integer");
    if (starts_with(line, "ALWAYS_INLINE ") || starts_with(line, "static inline ") ||
        starts_with(line, "struct ") || starts_with(line, "typedef "))
        for (size_t length = 0; (length = tgi_next_identifier(&at)) && at < end; at += length)
            name = tgi_phrase("%.*s", (int)length, at);
    return name;
}

/* By the last part of its path, so that a file of embedded/ stands in for the library's. -1 for none. */
static int file_named(const char *path)
{
    for (int i = 0; i < COUNT(embedded_files); i++)
        if (strstr(path, strrchr(embedded_files[i].path, '/'))) return i;
    return -1;
}

static void rename_for_float64(struct exporter *exporter, const char *text)
{
    for (const char *line = text; *line; line = next_line(line)) {
        struct phrase name = name_defined_at(line);
        if (*name.text) tgi_say(&exporter->parts[FLOAT64_FILES], "#define %s %s_f64", name.text, name.text);
        if (starts_with(line, "#define ")) name = tgi_phrase("%.*s", (int)strcspn(line + 8, " (\n"), line + 8);
        if (*name.text) tgi_say(&exporter->parts[FLOAT64_END], "#undef %s", name.text);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the files include each other
static void embed(struct exporter *exporter, int index, bool is_float64)
{
    if (index < 0 || exporter->status) return;
    const struct embedded_file *file = &embedded_files[index];
    is_float64 &= file->has_reals;
    struct text *text = &exporter->parts[!file->has_reals ? PLAIN_FILES
                                         : is_float64     ? FLOAT64_FILES
                                                          : FLOAT32_FILES];
    if (file->has_reals && text->length == 0) {
        tgi_say(text, "#undef PRECISION\n#define PRECISION %d\n", is_float64 ? 64 : 32);
        embed(exporter, file_named("/vector.h"), is_float64);
    }
    bool is_new = false;
    tgi_number_for(exporter, &exporter->embedded, 2 * (uint64_t)index + is_float64, &is_new);
    if (!is_new) return;
    tgi_say(text, "/* ======== %s ======== */", file->path);
    if (is_float64) rename_for_float64(exporter, file->text);
    for (const char *line = file->text; *line; line = next_line(line)) {
        int length = (int)(next_line(line) - line);
        if (starts_with(line, "#include \""))
            embed(exporter, file_named(PHRASE("%.*s", length, line)), is_float64);
        else if (!starts_with(line, "#pragma GCC unroll")) /* which is for vectors, and costs flash */
            tgi_add_text(text, line, (size_t)length);
    }
    add_phrase(text, "\n");
}

static inline uint64_t key_of(const char *name, size_t length) { return mixed_bytes(1, name, length) | 1; }

void tgi_begin_embedding(struct exporter *exporter)
{
    for (int i = 0; i < COUNT(embedded_files); i++)
        for (const char *line = embedded_files[i].text; *line && !exporter->status; line = next_line(line)) {
            struct phrase name = name_defined_at(line);
            if (*name.text)
                exporter->status =
                    tgi_map(&exporter->definers, key_of(name.text, strlen(name.text)), i, EXPORTER);
        }
    embed(exporter, file_named("/base.h"), false);
}

void tgi_embed_for(struct exporter *exporter, const char *code)
{
    for (size_t length = 0; (length = tgi_next_identifier(&code)); code += length) {
        bool is_float64 = length > 4 && starts_with(code + length - 4, "_f64");
        embed(exporter, tgi_look_up(&exporter->definers, key_of(code, is_float64 ? length - 4 : length)),
              is_float64);
    }
}
