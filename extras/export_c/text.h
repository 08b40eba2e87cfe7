/* C source, as it grows. */
#ifndef TAPEGRAD_EXTRAS_EXPORT_C_TEXT_H
#define TAPEGRAD_EXTRAS_EXPORT_C_TEXT_H

#include "runtime/tensors/value.h"

#define EXPORTER "tg_export_c"
#define FORMATS(place) TG_FORMATS(place, (place) + 1)

/* Bounds a piece of code that is said at once, and the name that it may hold several times. */
enum { LONGEST_PIECE = 2048, LONGEST_NAME = 100 };

/* The texts of an export share a status. After its first failure they stay as they are, so that only the end
 * has to look. */
struct text {
    tg_status *status;
    char *at; /* closed by 0, or NULL; for tgi_free */
    size_t length, capacity;
    int depth; /* of braces */
};

static inline const char *text_of(const struct text *text) { return text->at ? text->at : ""; }

void tgi_add_text(struct text *text, const char *bytes, size_t count);

static inline void add_phrase(struct text *text, const char *phrase)
{
    tgi_add_text(text, phrase, strlen(phrase));
}

static inline void add_phrases(struct text *text, const char *const *phrases)
{
    while (*phrases) add_phrase(text, *phrases++);
}
#define ADD_PHRASES(text, ...) add_phrases(text, (const char *[]){__VA_ARGS__, NULL})

static inline void clear_text(struct text *text)
{
    text->length = 0;
    if (text->at) *text->at = '\0';
}

/* Adds all of another text. */
static inline void add_part(struct text *text, const struct text *part)
{
    tgi_add_text(text, text_of(part), part->length);
}

/* Adds whole lines, and indents them by the braces that start and end them. */
void tgi_say(struct text *text, const char *format, ...) FORMATS(2);

/* Adds elements for an initializer, exactly. */
void tgi_say_elements(struct text *text, const struct value *value);

/* The length of the next identifier, to which *text is moved; 0 at the end. */
size_t tgi_next_identifier(const char **text);

bool tgi_mentions(const char *text, const char *identifier);

/* For use within one expression, as DIMS_TEXT is. */
struct phrase {
    char text[256];
};
struct phrase tgi_phrase(const char *format, ...) FORMATS(1);
#define PHRASE(...) (tgi_phrase(__VA_ARGS__).text)

/* A double in the fewest digits that give it back. */
struct phrase tgi_number_phrase(double number);
#define NUMBER(number) (tgi_number_phrase(number).text)

/* One element, exactly. */
struct phrase tgi_element_phrase(const void *element, tg_dtype dtype);

/* The C type of a dtype's elements; NULL if it is not exported. */
const char *tgi_c_type(tg_dtype dtype);

#endif
