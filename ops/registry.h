/* Every op, by name. */
#ifndef TAPEGRAD_OPS_REGISTRY_H
#define TAPEGRAD_OPS_REGISTRY_H

#include "runtime/op/op.h"

#include "ops/family_list.h"

/* The built-in ops. Each file of ops ends with its list, with any internal ones last, which NULL closes and its
 * folder's meson.build names. */
#define DECLARE_FAMILY(name, title) extern const struct op *const tgi_##name##_ops[];
FOR_EACH_FAMILY(DECLARE_FAMILY)

struct op_family {
    const char *title;
    const struct op *const *ops;
};

/* Closed by a family with no title. */
extern const struct op_family tgi_op_families[];

static inline bool is_internal(const struct op *op) { return !op->summary; }

/* What users can name: their own op before a built-in one. NULL, with no error, if there is none. Neither takes
 * a lock. */
const struct op *tgi_find_op(const char *name);
const struct op *tgi_op_at(int index);

/* A built-in op, internal or not, whatever users have registered. Searches them all. */
const struct op *tgi_builtin_op(const char *name);

/* Fails unless tg_call could give the op that many. */
tg_status tgi_check_input_count(const struct op *op, int count);

/* Counts the ops that have been registered. */
INTERNAL _Atomic unsigned tgi_registrations;

/* Fails unless the name is a C identifier, which keeps it safe in messages, graphs and docs. */
tg_status tgi_check_new_name(const char *name, const char *who);

/* Adds an op that lives as long as the process. Fails if its name is a registered op's. It takes that of a
 * built-in one, so that no new op can break a program. */
tg_status tgi_register(const struct op *op, const char *who);

#endif
