/* Checking the objects that the training kit hands out. */
#ifndef TAPEGRAD_TRAIN_OBJECT_H
#define TAPEGRAD_TRAIN_OBJECT_H

#include "runtime/error.h"

/* is_given for what a constructor returned: like a NULL tensor, it keeps the pending error, which says why. */
static inline bool is_made(const void *object, const char *who, const char *argument)
{
    return object || (tg_error() == TG_OK && is_given(object, who, argument));
}

#endif
