/* What an op is, and the one function that checks, runs and records one. */
#ifndef TAPEGRAD_RUNTIME_OP_OP_H
#define TAPEGRAD_RUNTIME_OP_OP_H

#include "runtime/tensors/tensor.h"

/* Of an op whose input does not repeat. */
enum { MOST_INPUTS = 8, MOST_ATTRS = 8 };

enum input_flags {
    INPUT_OPTIONAL = 1 << 0, /* not the first; may be TG_NO_TENSOR, and is then NULL among the values */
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
    OP_SAVES_OUTPUT = 1 << 0, /* the gradient rule reads the result's elements */
    OP_ELEMENTWISE = 1 << 1,  /* weak scalars follow the other inputs */
    OP_READS_HALVES = 1 << 2, /* the kernel takes 16-bit floats, though the gradient rule should not */
    OP_REUSES_DY =
        1 << 3, /* it has one input, shaped like its result, and its gradient kernel can work in place */
};

/* What the compiler and the transforms may rely on. Leaving one out only costs speed, but for the last. */
enum op_traits {
    IS_POINTWISE = 1 << 0,     /* each element comes from that place of the inputs; OP_ELEMENTWISE implies it */
    WORKS_ALONG_AXES = 1 << 1, /* all inputs and the result could gain a first axis that the attributes skip */
    WORKS_PER_SAMPLE = 1 << 2, /* the first axis of the first input and the result counts independent samples */
    IS_LINEAR = 1 << 3,        /* in its float inputs, taken together */
    IS_BILINEAR = 1 << 4,      /* in each of its first two inputs; a third is a bias */
    IS_SYMMETRIC = 1 << 5,     /* as the Jacobian of its one input is */
    TAKES_ACTIVATION = 1 << 6, /* its attributes start with a struct activation_use, which its kernel applies */
    MAY_FAIL = 1 << 7,         /* its kernel may refuse its inputs' elements */
};

enum { NOT_A_VIEW = -1 };

/* One use of an op, as its functions see it. */
struct call {
    const struct op *op;
    const char *who; /* for messages: the op's name, or that of what the user called if this is a part of it */
    struct thread *thread;
    tg_tensor *const *inputs;
    const struct value *const *in;
    int count;
    void *attrs;        /* the op's own struct. The shape rule may complete it for the kernel and the tape */
    struct value *out;  /* starts with the dtype and shape of the first input */
    int64_t view_start; /* a shape rule sets it to share the first input's buffer from that element on */
    bool is_in_place;   /* the result becomes the first input's new value */
    struct memo **memo; /* of its record, if it has one; in a replay, already there for the kernel to fill */
};

/* A recorded call, as its gradient rule sees it. */
struct node {
    const struct op *op;
    const char *who; /* as in the call */
    const void *attrs;
    int count;
    const struct value *in; /* dtypes and shapes */
    const struct value *out;
    tg_tensor **inputs; /* those marked INPUT_SAVED; TG_NO_TENSOR for the rest */
    tg_tensor *output;  /* likewise, with OP_SAVES_OUTPUT */
    const bool *wanted; /* at least one is */
    struct memo **memo;
    /* The second input's gradient so far, or NULL. Weights meet many inputs, so a rule may add to this in
     * place, and give them no dx. That op is never differentiated. */
    tg_tensor *sum;
};

/* What a kernel or a rule found along the way and that does not depend on dy, kept with the record so that
 * backward passes share it. */
struct memo {
    struct value value;
    size_t record; /* where the op that made it stands on the tape */
};

static inline void free_memo(struct thread *thread, struct memo *memo)
{
    if (!memo) return;
    release_value(thread, &memo->value);
    tgi_free(memo);
}

/* For a kernel whose call is recorded, which it is if call->memo is not NULL: gives the record a memo of the
 * result's dtype to fill. Whether a kernel asks for one must not depend on any element. NULL on failure. */
struct value *tgi_new_memo(const struct call *call, const tg_dims *shape);

/* The node's memo, made by `make` unless it is there. TG_NO_TENSOR passes through and is not kept. */
tg_tensor *tgi_memoized(const struct node *node, tg_tensor *(*make)(const struct node *node));

/* Sets dx[i] for each wanted input, with ordinary ops so that it can be differentiated in turn. Each starts
 * as TG_NO_TENSOR, which stands for zeros. The rule may overwrite dy with tgi_run_in_place. */
typedef void gradient_rule(const struct node *node, tg_tensor *dy, tg_tensor **dx);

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

    /* Checks the call and sets out's dtype and shape, without reading any element. May be NULL. */
    tg_status (*shape)(struct call *call);

    /* Checks the inputs' elements, such as indices, after the shape rule and before the kernel. May be NULL. */
    tg_status (*check)(const struct call *call);

    /* Either a kernel that fills out, which is never empty, with a gradient rule if the op has one... */
    tg_status (*kernel)(const struct call *call);
    gradient_rule *gradient;

    /* ...or a formula in other ops, which runs in a scope of its own and brings their gradients. Which ops it
     * runs depends on dtypes, shapes and attributes alone. */
    tg_tensor *(*compose)(const struct call *call);

    /* For a fused kernel: the same result from other ops, for tgi_gradient_of_formula and for whatever has only
     * simple kernels to offer. */
    tg_tensor *(*formula)(const struct call *call);

    /* The rule as one kernel, for passes that are not recorded. It fills dx[i], which is laid out as input i
     * is, and NULL unless that is wanted. The node has no handles, and dy is not empty. With OP_REUSES_DY,
     * dx[0] may be dy's elements or the memo's. */
    tg_status (*gradient_kernel)(const struct node *node, const struct value *dy, void *const *dx);

    /* For an op that reads a part of its first input and has no other gradient: adds that input's gradient to
     * sum in place, at the cost of the part alone, and returns sum. dy has sum's dtype. */
    tg_tensor *(*add_gradient)(const struct node *node, tg_tensor *dy, tg_tensor *sum);

    /* Whether that part is the rows which the second input lists. May be NULL. */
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

static inline bool is_promoted(const struct input *input, const struct value *value)
{
    return value && !((input->flags & INPUT_INDEXES) && dtype_in(value->dtype, WHOLE_DTYPES));
}

/* Returns the op's result in the current scope. count covers all inputs, the left-out ones too. */
tg_tensor *tgi_run(const struct op *op, tg_tensor *const *inputs, int count, void *attrs);

/* The same for an op whose input repeats; checks the list. */
tg_tensor *tgi_run_on_list(const struct op *op, tg_tensor *const *inputs, int count, void *attrs);

/* Makes the result the first input's new value, and returns that input. If nothing else needs the old
 * elements, the kernel gets them as its output, so it must allow that. */
tg_tensor *tgi_run_in_place(const struct op *op, tg_tensor *const *inputs, int count, void *attrs);

/* For an adapter that finds nothing to adapt: carries on with the call as it is. */
tg_tensor *tgi_run_unadapted(struct call *call);

/* Runs a formula for the call in a scope of its own. If it fails, the tape keeps nothing of it. */
tg_tensor *tgi_run_formula(struct call *call, tg_tensor *(*formula)(const struct call *call));

/* The same around a public function that is made of ops but is not one, such as one with several results. Its
 * end hands out all of the results or, if one is NULL, none. */
struct formula {
    size_t tape_length;
    const char *outer_who;
};
struct formula tgi_begin_formula(const char *who);
tg_status tgi_end_formula(struct formula formula, tg_tensor **results, int count);

/* Gives a live x a new id, so that to the tape it is a new value with no history. */
COLD tg_status tgi_rename_watched(struct thread *thread, tg_tensor *x);

static inline tg_status rename_tensor(struct thread *thread, tg_tensor *x)
{
    if (thread->watcher) return tgi_rename_watched(thread, x);
    commit_write(thread, value_at(x));
    return TG_OK;
}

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
