/* Pickled objects as text. */
#ifndef TAPEGRAD_EXTRAS_FILES_TORCH_SPELLING_H
#define TAPEGRAD_EXTRAS_FILES_TORCH_SPELLING_H

#include "extras/files/torch/pickle.h"

/* "module.name", or "a Python object" for what is no global. */
void tgi_name_global(const struct pickle *pickle, const struct pickled *object, char name[static 128]);

/* Whether it is a global whose name matches the patterns of tgi_matches. */
bool tgi_is_global(const struct pickle *pickle, const struct pickled *object, const char *patterns);

/* Spells a string, None, a number of Python or NumPy, or a tuple of those. False for any other object, and for
 * one that has no room. */
bool tgi_spell_pickled(const struct pickle *pickle, const struct pickled *object, char *text, size_t room);

#endif
