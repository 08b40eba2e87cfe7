/* JSON, read where it lies and written into one growing text. */
#ifndef TAPEGRAD_EXTRAS_FILES_SAFETENSORS_JSON_H
#define TAPEGRAD_EXTRAS_FILES_SAFETENSORS_JSON_H

#include "runtime/platform/base.h"

/* ---- Reading. Each function moves *at past what it reads, and any space after that. ---- */

/* False, with *at on the fault, unless a valid value is there. The others take only text that has passed. */
bool tgi_json_skip(char **at);

/* Steps into an array or an object if the value starts with that bracket, and otherwise skips it. */
bool tgi_json_enter(char **at, char bracket);

/* Whether the container has another item. If not, steps out of it. */
bool tgi_json_has_item(char **at);

/* A string, or the name of an item, decoded in its place. NULL for another value. */
const char *tgi_json_text(char **at);

/* NaN for another value. */
double tgi_json_number(char **at);

/* ---- Writing ---- */

struct json_writer {
    const char *who;
    char *text; /* for tgi_free */
    size_t length, capacity;
    bool has_failed; /* for lack of memory, with the error set */
};

/* Adds text as it is, and text that is escaped to stand between quotes. */
void tgi_json_put(struct json_writer *json, const char *text);
void tgi_json_put_escaped(struct json_writer *json, const char *text);

/* Starts an item of the open object. Its name is in two parts, of which the first needs no escapes. */
void tgi_json_put_name(struct json_writer *json, const char *prefix, const char *name);

#endif
