/* A step must mean the same in every form: compiled, mapped, in forward mode, exported or saved. These are the
 * cases and the inputs on which each form is held against eager calls, and the comparison. They use only the
 * public API and assert nothing, so a tool can link them too. A form goes like this:
 *
 *     struct tally tally = {"my form", refusals};
 *     for (int i = 0; i < case_count(); i++) {
 *         struct sweep_case c = case_at(i);
 *         if (translate(run_case, &c) != TG_OK) tally_refusal(&tally, &c);
 *         else for (int feed = 0; feed < FEED_COUNT; feed++) {
 *             struct run run = eager_run(&c, feed);
 *             tally_run(&tally, &c, &run, run_translation(run.inputs, outputs), outputs);
 *         }
 *     }
 *     const char *wrong = wrong_tally(&tally);
 */
#ifndef TAPEGRAD_TESTS_SWEEP_SWEEP_H
#define TAPEGRAD_TESTS_SWEEP_SWEEP_H

#include "tests/ops/samples.h"

/* ---- Cases ---- */

enum { MOST_CASES = 4096, MOST_CASE_INPUTS = MOST_SAMPLE_INPUTS + 1, MOST_CASE_OUTPUTS = 2 * MOST_CASE_INPUTS };

/* A sample in one dtype and shape, as a step. Its inputs are the sample's and then, from order 1 on, dy. Its
 * outputs are the result; from order 1 on the gradient of each input that moves; and at order 2 the gradients
 * of those, taken along direction_for, by the same inputs and by dy. */
struct sweep_case {
    struct sample sample;
    const char *setting;
    tg_dtype dtype;
    int64_t length;
    int order;
    int operand_count; /* of the inputs. The sample's others are weights, which the step reaches from outside */
    tg_tensor *weights[MOST_SAMPLE_INPUTS];
    tg_tensor *result; /* on the plain feed, for its dtype and shape */
    int moving[MOST_SAMPLE_INPUTS], moving_count;
    int input_count, output_count;
    int index;
};

/* The first call makes the list and a generator, which stay. A test calls it from add_tests. */
int case_count(void);

/* Its tensors belong to the current scope. */
struct sweep_case case_at(int index);

/* Each has a case as its context. The first gives the result alone. */
tg_function case_result;
tg_step_function run_case;

/* A constant like x. */
tg_tensor *direction_for(tg_tensor *x);

/* The real inner product, as a scalar. */
tg_tensor *inner_product(tg_tensor *a, tg_tensor *b);

/* Samples of what no one op's name reaches: functions with several results, and the paths to inner ops. */
extern const struct sample function_samples[];
extern const int function_sample_count;

/* Cases draw from one generator. This puts it where it is for every eager run. */
enum { SWEEP_SEED = 7 };
tg_generator *restart_draws(void);

/* ---- Feeds: a case's inputs, always in the same shapes. Every case succeeds on the first. ---- */

enum feed {
    PLAIN_FEED,
    NEGATIVE_FEED,
    ZERO_FEED,
    TIED_FEED,
    MASKED_FEED, /* the first row of each mask, index, length and dy is 0 */
    BAD_INDEX_FEED,
    UNEVEN_FEED, /* from here on they are extreme */
    HUGE_FEED,
    TINY_FEED,
    LARGEST_FEED,
    NAN_FEED,
    LAST_NAN_FEED,
    INFINITY_FEED,
    MINUS_INFINITY_FEED,
    FEED_COUNT
};

const char *feed_name(int feed);

struct run {
    int feed;
    tg_status status;
    tg_tensor *inputs[MOST_CASE_INPUTS], *outputs[MOST_CASE_OUTPUTS];
};

/* A feed's inputs and what an eager call makes of them, in the current scope. Leaves no error pending, and the
 * draws restarted. */
struct run eager_run(const struct sweep_case *c, int feed);

/* Input `index` of the sample. */
tg_tensor *fed_operand(const struct sweep_case *c, int feed, int index);

/* ---- Comparing ---- */

/* What is wrong with a form's output, or NULL. `order` is that of the derivative which it is. */
const char *wrong_output(const struct sweep_case *c, int feed, int order, tg_tensor *got, tg_tensor *expected);

/* What a form may refuse. A list ends with a row of zeros, and each row must be needed. */
struct refusal {
    const char *ops; /* with spaces between them; NULL for all */
    uint32_t dtypes; /* of the case; 0 for all */
    int from_order;
};

struct tally {
    const char *form;
    const struct refusal *refusals; /* may be NULL; at most 64 */
    int from_order;                 /* cases of lower orders do not concern the form */
    int wrong;
    uint32_t feeds_run[MOST_CASES]; /* a bit for each */
    uint64_t needed;                /* the rows of refusals that have been met */
};

bool may_refuse(const struct tally *tally, const struct sweep_case *c);

/* Each counts, prints what is wrong to stderr, and clears the pending error. A run must fail if and only if the
 * eager one does. A refusal stands for all feeds, must be on the list, and must name the op. */
void tally_run(struct tally *tally, const struct sweep_case *c, const struct run *eager, tg_status status,
               tg_tensor *const *outputs);
void tally_refusal(struct tally *tally, const struct sweep_case *c);

/* Counts a run that the form compares for itself. */
static inline void tally_feed(struct tally *tally, const struct sweep_case *c, int feed)
{
    tally->feeds_run[c->index] |= 1U << feed;
}

/* Counts a fault that the form has found for itself, unless `wrong` is NULL. */
void tally_fault(struct tally *tally, const struct sweep_case *c, int feed, const char *what,
                 const char *wrong);

/* NULL if nothing was wrong, and every case has been run on every feed. */
const char *wrong_tally(const struct tally *tally);

#endif
