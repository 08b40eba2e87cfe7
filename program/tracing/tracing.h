/* Tracing a function by shapes: its ops compute nothing, and are written down as steps.
 *
 * The calls that the function itself makes are also written down, as the cues of a script. When it is traced
 * again, each call is only held against its cue, and gives handles with shapes. At the first that differs, the
 * steps so far are copied from the script, and writing goes on from there. */
#ifndef TAPEGRAD_PROGRAM_TRACING_TRACING_H
#define TAPEGRAD_PROGRAM_TRACING_TRACING_H

#include "grad/tape.h"
#include "program/trace/step_function.h"
#include "program/trace/trace.h"
#include "runtime/memory/id_map.h"
#include "runtime/tensors/slots.h"

/* A value that the function takes and does not compute. Its term is an input, or else a constant. */
struct source {
    tg_tensor *tensor; /* from outside, or NULL if that is not known */
    uint64_t bound_to; /* the serial number of a script whose replay has it just as it is, or 0 */
    int term;
    bool is_local;    /* the function has made it, of C's numbers */
    bool is_argument; /* it was passed in */
    bool is_named;    /* and the function may reach it from outside as well */
    bool is_written;
    bool is_cued;       /* some call has it as an input; else it is made inside one */
    struct value value; /* holds its buffer only if it is local */
};

struct cue_input {
    int term;
    int source;    /* or -1 */
    bool is_first; /* to take that source */
};

/* One call of an op or one backward pass, however many steps that is. The first cue takes the arguments, and
 * the last the outputs. */
struct cue {
    const struct op *op;
    const char *who;
    const void *attrs, *mask; /* as they were given, and which of their bytes mean something */
    struct cue_input *in;
    int *out;
    int count, result_count;
    int pauses;                               /* beyond those at the start */
    int step_count, term_count, source_count; /* when it has ended */
    int tape_length, record_count;            /* before it, and what it adds */
    bool is_recording;
    op_runner *follower;        /* for the tracer, while this cue is next */
    const struct value *result; /* its first, if that is a new tensor */
    const char *caller;
    uint64_t hash; /* of all cues up to here */
};

/* Why a function has no plan: "'who' does this". */
struct obstacle {
    const char *who, *does;
};

/* What a cache keeps of one way through a function. */
struct script {
    struct script *next;
    uint64_t key, serial;
    struct obstacle obstacle; /* if the function must simply be called */
    struct routine *routine;  /* else */
    struct routine *parent;   /* of the subject */
    struct cue *cues;
    int cue_count;
    unsigned promise; /* of the subject, at the latest run */
    bool is_one_op;   /* under a tape */
    bool can_be_followed, calls_back, is_dead;
    bool splits_numbers, has_split; /* see split_numbers */
    struct source *sources;         /* as of the latest run, if the cache remembers */
    int source_count;
    void **live_attrs; /* likewise, for each step that has them; NULL if none has */
    struct assumption *assumptions;
    int assumption_count;
    struct storage storage;
    struct shared *replay; /* whatever its runs keep */
};

/* Which elements the function may read. Those of its own constants are always among them. */
enum reading { READS_NOTHING, READS_IN_CALLBACKS, READS_ANYTHING };

struct subject {
    struct step_function function;
    const struct value *const *arguments; /* NULL for TG_NO_TENSOR */
    tg_tensor *const *handles;            /* whose own values those are; or NULL if they are only described */
    enum reading reading;
    int carry_count, row_count; /* of the trace, if it is a body */
    bool is_body;
    /* Unless 0: it does the same at each call under this promise. So it need not be called again, unless it
     * calls back. */
    unsigned promise;
    /* For a function of the library's own, which no tape outside records: the routine that it transforms, if
     * any, and a hash of all else that decides what it does. */
    bool is_derived;
    struct routine *parent;
    uint64_t variant;
    bool has_live_attrs;                                                     /* they may be */
    tg_status (*finish)(struct trace *trace, const struct subject *subject); /* changes a new trace; or NULL */
};

/* Of an argument that has a handle. */
static inline const struct slot *slot_of_argument(const struct subject *subject, int index)
{
    return (const void *)((const char *)subject->arguments[index] - offsetof(struct slot, value));
}

static inline bool is_variable_argument(const struct subject *subject, int index)
{
    return subject->handles && slot_of_argument(subject, index)->is_variable;
}

struct shadow {
    tg_tensor *tensor;
    uint64_t id;
};

struct tracing {
    struct tracer tracer; /* first, so that its functions can find the rest */
    struct cache *cache;
    struct tracing *next_idle;
    struct thread *thread;
    const struct subject *subject;
    const char *who;
    struct guard outer;
    int pauses;                         /* all of them, as the function finds them */
    uint64_t first_described, first_id; /* the second of the values that are computed meanwhile */

    struct script *script; /* that is followed; and in the end, the one that stands for the call, or NULL */
    struct script *rivals; /* the list in which others may have its key */
    const struct cue *next_cue;
    int cue_count;
    bool splits_numbers;

    struct source *sources;
    int source_count;
    int same_count; /* of the last ones, which are as the replay has them, and are not among `terms` yet */
    size_t source_capacity;
    struct id_map terms;   /* of the sources, by their ids */
    struct id_map handles; /* places in `named`, by id */
    struct shadow *shadows,
        *named; /* tensors from outside with their own ids: all that it has written, or shared */
    struct assumption *assumptions;
    int shadow_count, named_count, assumption_count;
    size_t shadow_capacity, named_capacity, assumption_capacity;

    /* From here on all is zeros, unless it has written. */
    struct trace trace;
    bool has_written;
    struct script draft;
    size_t cue_capacity;
    int call_depth, callback_depth;
    int first_inner_term; /* of the call at hand */
    struct value *peeked; /* for each term, with a buffer if it has been computed */
    size_t peeked_count;
    const char *callback; /* the op of the outermost */
    struct obstacle obstacle;
    tg_status refusal; /* the first, with its message */
    char *message;
};

static inline struct source *end_of_sources(const struct tracing *tracing)
{
    return tracing->sources ? tracing->sources + tracing->source_count : NULL;
}

/* Of those that may have changed since the last run. */
static inline struct source *end_of_news(const struct tracing *tracing)
{
    return tracing->sources ? tracing->sources + (tracing->source_count - tracing->same_count) : NULL;
}

/* Comes before a source is looked up, changed, or added other than as it was. */
void tgi_map_same_sources(struct tracing *tracing);

static inline void map_sources(struct tracing *tracing)
{
    if (tracing->same_count) tgi_map_same_sources(tracing);
}

static inline bool is_following(const struct tracing *tracing) { return tracing->script != NULL; }

/* One from before the numbers were split has other cues for them. */
static inline bool can_follow(const struct tracing *tracing, const struct script *script)
{
    return script->can_be_followed && script->has_split == tracing->splits_numbers;
}

static inline bool has_refused(const struct thread *thread)
{
    return thread->tracer && ((const struct tracing *)thread->tracer)->refusal;
}

static inline const struct trace *trace_of(const struct tracing *tracing)
{
    return tracing->script && tracing->script->routine ? &tracing->script->routine->trace : &tracing->trace;
}

static inline bool is_local(const struct tracing *tracing, const struct value *value)
{
    return value->id >= tracing->first_id && value->id < tracing->thread->next_id;
}

static inline bool is_described_by(const struct tracing *tracing, const struct value *value)
{
    return value->id - tracing->first_described <= INT_MAX;
}

/* NO_TERM for a value that it has not met. */
static inline int term_of(struct tracing *tracing, const struct value *value)
{
    if (is_described_by(tracing, value)) return (int)(value->id - tracing->first_described);
    map_sources(tracing);
    return tgi_look_up(&tracing->terms, value->id);
}

/* Whether a live handle belongs to one of the function's own scopes. */
static inline bool is_inside(const struct tracing *tracing, const tg_tensor *x)
{
    return is_owned_below(tracing->thread, x, tracing->outer.scope_depth);
}

static inline int extra_pauses(const struct tracing *tracing)
{
    return all_pauses(tracing->thread) - tracing->pauses;
}

static inline int tape_length_of(const struct tracing *tracing)
{
    return (int)(tracing->thread->tape.length - tracing->tracer.tape_length);
}

/* ---- sources.c ---- */

/* Makes the pending error the tracing's own, which fails it even if the function goes on. */
COLD tg_status tgi_refuse(struct tracing *tracing, tg_status status);

/* The source that a term is. */
struct source *tgi_source_of(const struct tracing *tracing, int term);

/* For a caller that changes its flags, after which no later run may take it as it is. */
static inline struct source *unbound(struct source *source)
{
    source->bound_to = 0;
    return source;
}

COLD tg_status tgi_grow_sources(struct tracing *tracing, int count);

static inline tg_status make_room_for_sources(struct tracing *tracing, int count)
{
    return (size_t)count <= tracing->source_capacity && has_room_for_keys(&tracing->terms, (size_t)count)
               ? TG_OK
               : tgi_grow_sources(tracing, count);
}

/* Sets a source from a value, its handle and the live slot of that, which may be NULL. */
ALWAYS_INLINE void set_source(const struct tracing *tracing, struct source *source, const struct value *value,
                              tg_tensor *handle, const struct slot *slot)
{
    bool is_variable = slot && slot->is_variable && slot->value.id == value->id,
         is_argument = tracing->cue_count == 0;
    bool is_own = !is_variable && !is_argument && is_local(tracing, value);
    if (is_own) {
        handle = NULL;
        hold_buffer(value->buffer);
    } else if (!is_variable && !is_argument && (!slot || is_inside(tracing, handle))) {
        int place = tgi_look_up(&tracing->handles, value->id);
        handle = place < 0 ? NULL : tracing->named[place].tensor;
    }
    source->value = *value, source->tensor = handle, source->bound_to = 0;
    source->is_local = is_own, source->is_argument = is_argument, source->is_named = is_variable;
    source->is_written = source->is_cued = false;
}

/* Sets the term of a value, which may be NULL, and makes it a source if it is new. */
tg_status tgi_find_term(struct tracing *tracing, const struct value *value, tg_tensor *handle, int *term);

/* Remembers a tensor from outside whose value is about to get another handle. */
tg_status tgi_note_handle(struct tracing *tracing, tg_tensor *x);

/* Notes that the function writes a tensor from outside, which gets its own id back in the end. `place` is its
 * among the sources, or -1 if that is not known. */
tg_status tgi_shadow(struct tracing *tracing, tg_tensor *x, int place);

/* Tensors in the current scope for the trace's inputs from `first` on. One that is written is the tensor
 * itself. */
tg_status tgi_source_tensors(const struct tracing *tracing, int first, tg_tensor **tensors);

/* ---- follow.c ---- */

/* Completes a cue of a script that has its routine. */
void tgi_choose_follower(struct cue *cue, const struct trace *trace);

/* Gives the call's results if it is the script's next cue, or a rival's. Else TG_OK with *first left NULL, and
 * it is no longer following. */
tg_status tgi_follow(struct tracing *tracing, struct call *call, tg_tensor **first);

/* Each passes the first cue or the last, if that is next and has those inputs. */
bool tgi_takes_arguments(struct tracing *tracing);
bool tgi_takes_outputs(struct tracing *tracing, tg_tensor *const *outputs);

/* Gives a cue copies of its attributes and of its lists, which may be NULL, in the draft's storage. */
tg_status tgi_store_cue(struct tracing *tracing, struct cue *cue);

tg_status tgi_stop_following(struct tracing *tracing);

/* ---- peek.c ---- */

/* Computes what a tensor's elements would be, changing no state, and gives it those. */
tg_status tgi_peek(struct tracing *tracing, tg_tensor *x, const char *who);

/* Tells the watchers that this one hides. */
tg_status tgi_tell_outside(const struct tracing *tracing, const struct event *event);

/* ---- tracer.c ---- */

/* Calls the function. Afterwards it has followed a script to its end, or has a trace and a draft. */
tg_status tgi_call_traced(struct tracing *tracing);

#endif
