/* Calling ops by name. docs/ops.md lists each op's inputs and attributes. */
#ifndef TAPEGRAD_REGISTRY_H
#define TAPEGRAD_REGISTRY_H

#include "base.h"

TG_BEGIN_DECLARATIONS

typedef enum tg_attr_kind { TG_ATTR_NUMBER, TG_ATTR_DIMS, TG_ATTR_TEXT } tg_attr_kind;

/* A named setting of an op. A flag is the number 0 or 1, and a dtype is its name as text. */
typedef struct tg_attr {
    const char *name;
    tg_attr_kind kind;
    union {
        double number;
        tg_dims dims;
        const char *text;
    } as;
} tg_attr;

/* An attribute of each kind. The strings are not copied. */
TG_API tg_attr tg_number_attr(const char *name, double number);
TG_API tg_attr tg_dims_attr(const char *name, tg_dims dims);
TG_API tg_attr tg_text_attr(const char *name, const char *text);

/* Runs a built-in or registered op. An attribute left out takes its default, and optional inputs may be
 * left off the end. An unknown op or attribute is TG_ERROR_ARGUMENT. */
TG_API tg_tensor *tg_call(const char *op, tg_tensor *const *inputs, int input_count, const tg_attr *attrs,
                          int attr_count);

/* The number of ops, registered ones included. */
TG_API int tg_op_count(void);

/* An op's name; NULL if index is out of range. */
TG_API const char *tg_op_name(int index);

/* Whether name is an op that tg_activate and tg_dense take. */
TG_API bool tg_is_activation(const char *name);

TG_END_DECLARATIONS

#endif
