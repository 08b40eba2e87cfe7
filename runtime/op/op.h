/* What an op is, and the one function that checks, runs and records one. */
#ifndef TAPEGRAD_RUNTIME_OP_OP_H
#define TAPEGRAD_RUNTIME_OP_OP_H

#include "runtime/platform/float_mode.h"
#include "runtime/tensors/scope.h"
#include "runtime/tensors/tensor.h"

/* Of an op whose input does not repeat. */
enum { MOST_INPUTS = 8, MOST_ATTRS = 8 };

enum input_flags {
    INPUT_OPTIONAL = 1 << 0, /* may be TG_NO_TENSOR, and is then NULL among the values */
    INPUT_REPEATS = 1 << 1,  /* as the only input: stands for any number */
    INPUT_SAVED = 1 << 2,    /* the gradient rule reads its elements */
    INPUT_INDEXES = 1 << 3,  /* if it is integer or bool, it takes no part in promotion */
};

struct input {
    const char *name;
    dtype_set dtypes;
    unsigned flags;
};

enum op_flags {
    OP_SAVES_OUTPUT = 1 << 0, /* the gradient rule reads the results' elements */
    OP_ELEMENTWISE = 1 << 1,  /* weak scalars follow the other inputs */
    OP_READS_HALVES = 1 << 2, /* the kernel takes 16-bit floats, though the gradient rule should not */
    OP_REUSES_DY = 1 << 3, /* its `backward` takes dy and the one value that it saves, and can work in place */
    OP_SKIPS_RESULTS = 1 << 4, /* the kernel does without any result that is left out, whose data is NULL */
    OP_CHANGES_STATE = 1 << 5, /* outside its results, so it runs once for each call, and in order */
    OP_WRITES_INPUTS = 1 << 6, /* likewise: its kernel writes to the tensors that its first inputs are, all or
                                  none, and its results stand for their new values */
    OP_HOLDS_SHARED = 1 << 7,  /* its attributes start with a pointer to a struct shared */
    OP_IS_OPEN = 1 << 8, /* its composition or rule depends on texts or callbacks, so a tracer looks inside */
    OP_TELLS_PATHS = 1 << 9, /* no path leads from an input to which its rule gives no gradient */
};

/* What plans and transforms may rely on. Leaving one out only costs speed, but for the last. */
enum op_traits {
    IS_POINTWISE = 1 << 0,     /* each element comes from that place of the inputs; OP_ELEMENTWISE implies it */
    WORKS_ALONG_AXES = 1 << 1, /* all inputs and results could gain a first axis that the attributes skip */
    WORKS_PER_SAMPLE =
        1 << 2,            /* the first axis of the first input and the results counts independent samples */
    IS_LINEAR = 1 << 3,    /* in its float inputs, taken together */
    IS_BILINEAR = 1 << 4,  /* in each of its first two inputs; a third is a bias */
    IS_SYMMETRIC = 1 << 5, /* as the Jacobian of its one input is */
    TAKES_ACTIVATION = 1 << 6, /* its attributes start with a struct activation_use, which its kernel applies */
    WORKS_IN_PLACE = 1 << 7,   /* its result may lie where its first input does, as a pointwise op's may */
    SHARES_INDICES = 1 << 8,   /* like WORKS_ALONG_AXES, but its last input, of indices, stays as it is */
    MAY_FAIL = 1 << 9,         /* its kernel may refuse its inputs' elements */
};

/* Something that attributes point to, and that tapes and traces hold for as long as they keep those. */
struct shared {
    _Atomic int holders;
    void (*end)(struct shared *shared);
};

static inline void hold_shared(struct shared *shared) { atomic_fetch_add(&shared->holders, 1); }

static inline void release_shared(struct shared *shared)
{
    if (shared && atomic_fetch_sub(&shared->holders, 1) == 1) shared->end(shared);
}

enum { NOT_A_VIEW = -1 };

/* One use of an op, as its functions see it. Those that give tensors return the first result. */
struct call {
    const struct op *op;
    const char *who; /* for messages: the op's name, or that of what the user called if this is a part of it */
    struct thread *thread;
    tg_tensor *const *inputs;
    const struct value *const *in;
    int count;
    void *attrs;       /* the op's own struct. The shape rule may complete it for the kernel and the tape */
    struct value *out; /* one for each result; each starts with the dtype and shape of the first input */
    int result_count;
    tg_tensor **results; /* if the caller takes several: NULL for each that it wants, or else TG_NO_TENSOR */
    int64_t view_start;  /* a shape rule sets it to share the first input's buffer from that element on */
    bool is_in_place;    /* the result becomes the first input's new value */
};

static inline bool is_there(const struct value *value) { return value->dtype != TG_NO_DTYPE; }

/* The elements of a result; NULL if it is left out. */
static inline void *result_data(const struct call *call, int index)
{
    return index < call->result_count ? call->out[index].data : NULL;
}

/* A recorded call, as its gradient rule sees it. */
struct node {
    const struct op *op;
    const char *who; /* as in the call */
    const void *attrs;
    int count, result_count;
    const struct value *in, *out; /* dtypes and shapes */
    tg_tensor **inputs;           /* those marked INPUT_SAVED; TG_NO_TENSOR for the rest */
    tg_tensor *output;            /* the first of the next */
    tg_tensor **outputs;          /* likewise: all with OP_SAVES_OUTPUT, and a memo always */
    tg_tensor **dys;              /* for each result; TG_NO_TENSOR for zeros, which not all are */
    const bool *wanted;           /* at least one is */
    /* Each input's gradient so far, or NULL. A rule may add to that in place and give no dx, which spares an op
     * that reads a part of its input the cost of the whole. */
    tg_tensor **sums;
    /* Where the rule may leave a tensor that does not depend on the dys, and finds it in a later pass. It
     * starts as NULL; and this is NULL where there are no passes. */
    tg_tensor **reminder;
};

/* Sets dx[i] for each wanted input, with ordinary ops so that it can be differentiated in turn. Each starts
 * as TG_NO_TENSOR, which stands for zeros. dy is the first of node->dys, and the rule may overwrite it with
 * tgi_run_in_place. */
typedef void gradient_rule(const struct node *node, tg_tensor *dy, tg_tensor **dx);

/* The dx of a rule that has run an op in place on the sum. */
static inline tg_tensor *added(const tg_tensor *sum) { return sum ? TG_NO_TENSOR : NULL; }

struct attr;

struct op {
    const char *name;    /* no other op has it */
    const char *summary; /* one line for the reference; NULL for an internal op, which users cannot name */
    const struct input *inputs;
    int input_count;
    const struct attr *attrs; /* see ops/attrs.h */
    int attr_count;
    size_t attrs_size; /* of all that its functions read. A kernel's outlive the call, so they point to nothing
                          of the caller's */
    unsigned flags, traits;

    /* If the inputs' dtypes differ, or are not among native_dtypes, adapt runs in place of the rest. */
    dtype_set native_dtypes;
    tg_tensor *(*adapt)(struct call *call);

    /* Checks the call and sets each result's dtype and shape, without reading any element. May be NULL. */
    tg_status (*shape)(struct call *call);

    /* Checks the inputs' elements, such as indices, after the shape rule and before the kernel. May be NULL. */
    tg_status (*check)(const struct call *call);

    /* Either a kernel that fills the results, which are not all empty, with a gradient rule if it has one... */
    tg_status (*kernel)(const struct call *call);
    gradient_rule *gradient;

    /* ...or a formula in other ops, which runs in a scope of its own and brings their gradients. Which ops it
     * runs depends on dtypes, shapes and attributes alone. */
    tg_tensor *(*compose)(const struct call *call);

    /* For a fused kernel: the same results from other ops, for tgi_gradient_of_formula and for whatever has
     * only simple kernels to offer. It need not give a memo that only `backward` reads. */
    tg_tensor *(*formula)(const struct call *call);

    /* Describes a second result, the memo, which the kernel finds along the way and the gradient rule can use.
     * Returns whether a tape should ask for it. */
    bool (*memo)(const struct call *call, struct value *memo);

    const struct op *backward; /* the gradient rule as one op, or NULL */

    /* For an op whose attributes start with a struct slice_window: the op that joins such parts along an axis,
     * which is its one attribute. May be NULL. */
    const struct op *joined_by;

    /* Forward mode, where the traits and the gradient rule would not do: sets each result's tangent from the
     * inputs'. TG_NO_TENSOR stands for zeros. May be NULL. */
    tg_status (*tangent)(const struct call *call, tg_tensor **in, tg_tensor **out);

    /* Marks the results to which a derivative can come from the marked inputs. If it is NULL, that is all. */
    tg_status (*reaches)(const void *attrs, const bool *in, bool *out, const char *who);

    /* Whether it reads of its first input only the rows which the second lists. May be NULL. */
    bool (*picks_rows)(const void *attrs);

    const void *family; /* whatever the functions that several ops share need to tell them apart */
};

/* For an op's initializer: INPUTS({"x", FLOAT_DTYPES, INPUT_SAVED}). */
#define INPUTS(...) \
    .inputs = (const struct input[]){__VA_ARGS__}, .input_count = COUNT(((const struct input[]){__VA_ARGS__}))

static inline const struct input *input_at(const struct op *op, int index)
{
    return &op->inputs[index < op->input_count ? index : op->input_count - 1];
}

static inline bool is_pointwise(const struct op *op)
{
    return op->kernel && ((op->flags & OP_ELEMENTWISE) || (op->traits & IS_POINTWISE));
}

static inline struct shared *shared_of(const struct op *op, const void *attrs)
{
    return op->flags & OP_HOLDS_SHARED ? *(struct shared *const *)attrs : NULL;
}

static inline bool changes_state(const struct op *op)
{
    return op->flags & (OP_CHANGES_STATE | OP_WRITES_INPUTS);
}

static inline bool is_promoted(const struct input *input, const struct value *value)
{
    return value && !((input->flags & INPUT_INDEXES) && dtype_in(value->dtype, WHOLE_DTYPES));
}

/* Only what the user called is checked: the ops inside a formula may pass through infinity on purpose. */
static inline bool checks_numerics(const struct thread *thread)
{
    return thread->checks_numerics && thread->op_depth == 0 && !thread->tracer;
}

static inline void restore_host(const struct host_floats *host) { restore_floats(*host); }

/* Reading the floating-point mode takes as long as a small kernel, so a pass or a plan does it once for all. */
struct hiding {
    struct thread *thread; /* NULL if it was hiding before */
    struct host_floats host;
};
#define HIDING ON_EXIT(end_hiding) struct hiding

ALWAYS_INLINE struct hiding begin_hiding(struct thread *thread)
{
    if (thread->hides_exceptions) return (struct hiding){0};
    thread->hides_exceptions = true;
    return (struct hiding){thread, hide_exceptions()};
}

ALWAYS_INLINE void end_hiding(const struct hiding *hiding)
{
    if (!hiding->thread) return;
    hiding->thread->hides_exceptions = false;
    restore_floats(hiding->host);
}

/* For results that have their buffers. */
ALWAYS_INLINE tg_status run_kernel(const struct call *call)
{
    HIDING hiding = begin_hiding(call->thread);
    return call->op->kernel(call); // NOLINT(clang-analyzer-core.CallAndMessage): an op with none gives a view
}

/* Returns the op's result in the current scope. count covers all inputs, the left-out ones too. */
tg_tensor *tgi_run(const struct op *op, tg_tensor *const *inputs, int count, void *attrs);
op_runner tgi_run_in_full; /* by no shortcut */

/* The same for an op whose input repeats; checks the list. */
tg_tensor *tgi_run_on_list(const struct op *op, tg_tensor *const *inputs, int count, void *attrs);

/* The same for several results, which are all NULL on failure. On entry, one that is TG_NO_TENSOR is not wanted
 * and stays so; the others must be NULL. */
tg_status tgi_run_all(const struct op *op, tg_tensor *const *inputs, int count, void *attrs,
                      tg_tensor **results, int result_count);

/* Runs an op that changes state and gives no tensor. It writes the first `written` of its inputs. */
tg_status tgi_act(const struct op *op, const char *who, tg_tensor *const *inputs, int count, void *attrs,
                  int written);

/* Makes the result the first input's new value, and returns that input. If nothing else needs the old
 * elements, the kernel gets them as its output, so it must allow that. */
tg_tensor *tgi_run_in_place(const struct op *op, tg_tensor *const *inputs, int count, void *attrs);

/* For an adapter: the call again with other inputs. Returns the first result. */
tg_tensor *tgi_run_with_inputs(const struct call *call, tg_tensor *const *inputs);

/* For an adapter that finds nothing to adapt: carries on with the call as it is. */
tg_tensor *tgi_run_unadapted(struct call *call);

/* Runs a formula for the call in a scope of its own. If it fails, the tape keeps nothing of it. */
tg_tensor *tgi_run_formula(struct call *call, tg_tensor *(*formula)(const struct call *call));

/* The same around a public function that is made of ops but is not one, such as one with several results. Its
 * end hands out all of the results or, if one is NULL, none. */
struct guard tgi_begin_formula(const char *who);
tg_status tgi_end_formula(struct guard formula, tg_tensor **results, int count);

/* Gives a live x a new id, so that to the tape it is a new value with no history. */
tg_status tgi_rename_watched(struct thread *thread, tg_tensor *x);

static inline tg_status rename_tensor(struct thread *thread, tg_tensor *x)
{
    if (thread->watcher) return tgi_rename_watched(thread, x);
    value_at(x)->id = new_id(thread);
    return TG_OK;
}

/* Gives its first input the elements of its second, which has that dtype and shape. No gradient passes through
 * the first of these ops. The second is an op in place on a tensor from outside, as a trace has it. */
extern const struct op tgi_assign_op, tgi_replace_op;
static inline bool is_assignment(const struct op *op) { return op == &tgi_assign_op || op == &tgi_replace_op; }
COLD tg_tensor *tgi_fail_assignment(const char *who);

/* The rule of an op that is flat wherever it has a slope. */
gradient_rule tgi_zero_gradient;

/* The rule of an op whose result is its first input. */
gradient_rule tgi_pass_gradient;

/* The shape rule of an op whose two inputs and result all have one shape. */
tg_status tgi_equal_shapes(struct call *call);

/* With this as its shape rule, an op's result shares its first input's buffer. */
tg_status tgi_share_first_input(struct call *call);

/* Fails with TG_ERROR_SHAPE: "<op>: <problem>, but 'a' has shape [2] and 'b' has shape [3]". */
COLD tg_status tgi_fail_shapes(const struct call *call, const char *problem, int first, int second);

/* The same for one input. */
COLD tg_status tgi_fail_shape(const struct call *call, const char *problem, int input);

/* In debug mode, fails if made is less finite than the worst that went in. `place` is "" or "the gradient of ".
 */
tg_status tgi_check_numerics(const struct value *made, enum finiteness went_in, const char *place,
                             const char *op);

#endif
