#include "nn/names.h"

/* The hash is FNV-1a's, but starts from 0, so that an empty name is all zeros. */
static void append(struct name *name, const char *text)
{
    uint64_t hash = name->hash;
    char *end = name->text + name->length;
    for (; *text; text++) {
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
        *end++ = *text;
    }
    *end = '\0';
    name->hash = hash;
    name->length = (size_t)(end - name->text);
}

tg_status tgi_join_names(struct name *name, const struct name *start, const char *rest, const char *who)
{
    const char *dot = start->length && *rest ? "." : "";
    if (start->length + strlen(dot) + strlen(rest) > LONGEST_NAME)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: a name may have %d bytes, but '%s%s%.40s...' has more", who,
                       LONGEST_NAME, start->text, dot, rest);
    memmove(name, start, offsetof(struct name, text) + start->length);
    append(name, dot);
    append(name, rest);
    return TG_OK;
}

bool tgi_matches_first(const char *pattern, const char *name)
{
    /* Only the latest star ever needs to take more of the name. */
    const char *after_star = NULL, *taken = NULL;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            taken = name;
        } else if (*pattern == *name && *pattern != '|') {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++taken;
        } else {
            return false;
        }
    }
    pattern += strspn(pattern, "*");
    return !*pattern || *pattern == '|';
}

bool tgi_matches(const char *pattern, const char *name)
{
    while (pattern && !tgi_matches_first(pattern, name)) pattern = next_alternative(pattern);
    return pattern != NULL;
}
