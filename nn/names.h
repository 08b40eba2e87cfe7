/* Dotted names, and the patterns that pick among them. */
#ifndef TAPEGRAD_NN_NAMES_H
#define TAPEGRAD_NN_NAMES_H

#include "runtime/platform/error.h"

enum { LONGEST_NAME = 511 };

/* A name that is being put together, and is hashed as it grows. */
struct name {
    uint64_t hash;
    size_t length;
    char text[LONGEST_NAME + 1];
};

/* Sets name to start, a dot and rest; an empty one of the two brings no dot. name may be start. */
tg_status tgi_join_names(struct name *name, const struct name *start, const char *rest, const char *who);

/* What follows start and its dot in name, which is "" if the two are equal; NULL if name lies outside. */
static inline const char *rest_of_name(const struct name *start, const char *name)
{
    if (strncmp(name, start->text, start->length) != 0) return NULL;
    const char *rest = name + start->length;
    return start->length == 0 || !*rest ? rest : *rest == '.' ? rest + 1 : NULL;
}

/* Whether name matches the pattern's first alternative, and whether it matches any. */
bool tgi_matches_first(const char *pattern, const char *name);
bool tgi_matches(const char *pattern, const char *name);

/* NULL after the last. */
static inline const char *next_alternative(const char *pattern)
{
    const char *bar = strchr(pattern, '|');
    return bar ? bar + 1 : NULL;
}

#endif
