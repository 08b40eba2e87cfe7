/* The names in exported code that come from its user. */
#include "extras/export_c/exporter.h"

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
static inline bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }

tg_status tgi_check_identifier(const char *name, const char *what)
{
    const char *start = name;
    size_t length = tgi_next_identifier(&start);
    if (length > 0 && length <= LONGEST_NAME && !name[length] && start == name && !is_digit(*name))
        return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT,
                   EXPORTER ": %s must be a C identifier of at most %d characters, but got '%s'", what,
                   LONGEST_NAME, name);
}

tg_status tgi_check_export_name(const char *name)
{
    static const char *const included[] = {"features", "float",  "math",  "stdbool",
                                           "stddef",   "stdint", "string"};
    if (!is_given(name, EXPORTER, "name") || tgi_check_identifier(name, "'name'")) return tg_error();
    for (int i = 0; i < COUNT(included); i++)
        if (strcasecmp(name, included[i]) == 0)
            return tg_fail(TG_ERROR_ARGUMENT,
                           EXPORTER ": 'name' must not be '%s', whose header would hide C's own", name);
    return TG_OK;
}

/* The keywords of C and C++, the macros in small letters of their libraries and compilers, and the header's
 * own. */
static const char taken[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return "
    "co_yield"
    " compl concept const const_cast consteval constexpr constinit continue decltype default delete do double"
    " dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable "
    "namespace"
    " new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast "
    "requires"
    " restrict return short signed sizeof static static_assert static_cast struct switch template this "
    "thread_local"
    " throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile "
    "while xor"
    " xor_eq I complex errno far i386 imaginary interface linux math_errhandling near noreturn small stderr "
    "stdin"
    " stdout unix arena state weights ";

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && same_text(text + strlen(text) - strlen(end), end);
}

/* What starts with a capital and no small letter after it may be a macro, and what ends with _t a type. */
bool tgi_may_be_taken(const char *name)
{
    return strstr(taken, PHRASE(" %s ", name)) || (is_upper(name[0]) && name[1] && !is_lower(name[1])) ||
           ends_with(name, "_t") || ends_with(name, "_size") || ends_with(name, "_fingerprint");
}

static bool looks_numbered(const char *name)
{
    static const char *const stems[] = {"input", "output", "variable", "optimizer", "generator"};
    for (int i = 0; i < COUNT(stems); i++)
        if (strncmp(name, stems[i], strlen(stems[i])) == 0 && is_digit(name[strlen(stems[i])])) return true;
    return false;
}

struct phrase tgi_safe_name(struct exporter *exporter, const char *scope, const char *text)
{
    enum { LONGEST = 80 };
    char plain[LONGEST + 1] = "", *end = plain;
    for (; *text && end < plain + LONGEST; text++)
        if (is_digit(*text) || is_lower(*text) || is_upper(*text))
            *end++ = *text;
        else if (end > plain && end[-1] != '_')
            *end++ = '_';
    if (end > plain && end[-1] == '_') end[-1] = '\0';
    struct phrase stem = tgi_phrase("%s%s",
                                    !*plain                                     ? "unnamed"
                                    : is_digit(*plain) || looks_numbered(plain) ? "the_"
                                                                                : "",
                                    plain);
    bool is_new = false;
    for (int number = 1;; number++) {
        struct phrase name = number == 1 ? stem : tgi_phrase("%s_%d", stem.text, number);
        if (tgi_may_be_taken(name.text)) name = tgi_phrase("%s_", name.text);
        tgi_number_for(exporter, &exporter->names, with_text(with_text(1, scope), name.text), &is_new);
        if (is_new || exporter->status) return name;
    }
}

struct phrase tgi_positional_name(const struct entry_point *entry, int index)
{
    int count = entry->frame.lowered.argument_count;
    return index < count ? tgi_phrase("input%d", index) : tgi_phrase("output%d", index - count);
}

struct phrase tgi_macro_start(const struct exporter *exporter, const struct entry_point *entry)
{
    return same_text(entry->given.name, "run") ? tgi_phrase("%s_", exporter->name)
                                               : tgi_phrase("%s_%s_", exporter->name, entry->given.name);
}

tg_status tgi_name_arguments(struct exporter *exporter, struct entry_point *entry)
{
    struct lowered *lowered = &entry->frame.lowered;
    if (!(entry->names = store_array(&lowered->trace.storage, count_of_arguments(entry), sizeof *entry->names,
                                     NULL, EXPORTER)))
        return TG_ERROR_MEMORY;
    for (int i = 0; i < count_of_arguments(entry); i++) {
        bool is_input = i < lowered->argument_count;
        const char *const *list = is_input ? entry->given.input_names : entry->given.output_names;
        const char *given = list ? list[is_input ? i : i - lowered->argument_count] : NULL;
        entry->names[i] = tgi_positional_name(entry, i);
        if (given && !same_text(given, entry->names[i].text))
            entry->names[i] = tgi_safe_name(exporter, tgi_macro_start(exporter, entry).text, given);
    }
    return exporter->status;
}
