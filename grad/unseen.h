/* What a user's callback takes from tensors where no tape sees it. A gradient that would have to go that way is
 * an error, and not silently cut. */
#ifndef TAPEGRAD_GRAD_UNSEEN_H
#define TAPEGRAD_GRAD_UNSEEN_H

#include "grad/tape.h"
#include "runtime/memory/id_map.h"

/* Values that outlast the callback's scopes. Starts as zeros. */
struct held_values {
    struct value *at;
    size_t count, capacity;
};

tg_status tgi_hold_another(struct held_values *held, const struct value *value, const char *who);
void tgi_release_values(struct held_values *held);

/* The values whose elements it reads, and, if `in_ops`, those that it gives to ops. */
struct unseen {
    struct watcher watcher;
    bool in_ops;
    int pauses;
    struct id_map known; /* those that it has been given, has made, or has been seen to take */
    struct held_values taken;
};

/* It watches only if a gradient may follow. */
struct unseen tgi_new_unseen(bool in_ops);

/* These tell the other watchers too. */
tg_status tgi_open_callback(struct unseen *unseen, const char *who);
void tgi_close_callback(struct unseen *unseen, const char *who);

tg_status tgi_note_taken(struct unseen *unseen, const struct value *value, const char *who);
void tgi_free_unseen(struct unseen *unseen);

/* x, tied by that op to all that was taken. */
tg_tensor *tgi_tie_unseen(const struct op *op, tg_tensor *x, const struct unseen *unseen, const char *who);

/* The rule of such an op, whose family says what went unseen: passes dy to the first input, and refuses the
 * others.
 */
gradient_rule tgi_refuse_unseen;

#endif
