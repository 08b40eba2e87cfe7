/* The sweep's cases as exported C. Many go into one step, since a compiler takes long to start. */
#include "tests/sweep/sweep.h"
#include "tests/extras/export_c/builder.h"

static const struct refusal refusals[] = {
    {NULL, COMPLEX | CODES | TG_DTYPE_BIT(TG_BFLOAT16)},
    {"complex quantize fft ifft rfft irfft"},
    {"eigenvalues singular_values qr eigh svd"},
    {NULL},
};

enum { MOST_BUNDLED = 64, MOST_BUNDLES = 512 };

/* Of cases by their numbers. A failure ends a step, and draws depend on those before, so a case that has either
 * is alone. */
static struct bundle {
    int cases[MOST_BUNDLED], count, argument_count;
} bundles[MOST_BUNDLES];

static int bundle_count;
static struct tally tally = {"exported C", refusals};

/* A bundle's cases, and the inputs and eager outputs of all of them on one feed. */
struct opened {
    struct sweep_case cases[MOST_BUNDLED];
    struct run runs[MOST_BUNDLED];
    tg_tensor *inputs[MOST_ARGUMENTS], *outputs[MOST_ARGUMENTS];
    int count, input_count, output_count;
};

static void feed_bundle(struct opened *opened, int feed)
{
    opened->input_count = opened->output_count = 0;
    for (int i = 0; i < opened->count; i++) {
        const struct sweep_case *c = &opened->cases[i];
        struct run *run = &opened->runs[i];
        *run = eager_run(c, feed);
        for (int j = 0; j < c->input_count; j++) opened->inputs[opened->input_count++] = run->inputs[j];
        for (int j = 0; j < c->output_count && !run->status; j++)
            opened->outputs[opened->output_count + j] = run->outputs[j];
        opened->output_count += c->output_count;
    }
}

static struct opened *open_bundle(const struct bundle *bundle)
{
    static struct opened opened;
    for (opened.count = 0; opened.count < bundle->count; opened.count++)
        opened.cases[opened.count] = case_at(bundle->cases[opened.count]);
    feed_bundle(&opened, PLAIN_FEED);
    return &opened;
}

static tg_status run_bundle(tg_tensor *const *inputs, tg_tensor **outputs, void *context)
{
    struct opened *opened = context;
    for (struct sweep_case *c = opened->cases; c < opened->cases + opened->count; c++) {
        if (run_case(inputs, outputs, c)) break;
        inputs += c->input_count;
        outputs += c->output_count;
    }
    return tg_error();
}

static bool draws(struct sweep_case *c)
{
    struct run run = eager_run(c, PLAIN_FEED);
    tg_generator *generator = restart_draws();
    uint64_t state = 0;
    run_case(run.inputs, run.outputs, c);
    tg_generator_get_state(generator, &state);
    return state != SWEEP_SEED;
}

static void export_bundle(const struct bundle *bundle)
{
    tg_scope_begin();
    struct opened *opened = open_bundle(bundle);
    export_step(run_bundle, opened, opened->inputs, opened->input_count, opened->output_count);
    char restart[64];
    snprintf(restart, sizeof restart, "state->generator0 = %d;", SWEEP_SEED);
    for (int feed = 0; feed < FEED_COUNT; feed++) {
        feed_bundle(opened, feed);
        if (draws(opened->cases)) add_statement(restart);
        add_run(opened->inputs);
    }
    tg_scope_end();
}

static void check_bundles(void)
{
    for (const struct bundle *bundle = bundles; bundle < bundles + bundle_count; bundle++) {
        tg_scope_begin();
        struct opened *opened = open_bundle(bundle);
        for (int feed = 0; feed < FEED_COUNT; feed++) {
            tg_tensor *outputs[MOST_ARGUMENTS], **next = outputs;
            feed_bundle(opened, feed);
            int failure = read_run(opened->outputs, opened->output_count, outputs);
            for (int i = 0; i < opened->count; next += opened->cases[i++].output_count)
                tally_run(&tally, &opened->cases[i], &opened->runs[i],
                          failure ? tg_fail(TG_ERROR_ARGUMENT, "it returns %d", failure) : TG_OK, next);
        }
        tg_scope_end();
    }
}

static bool is_refused(struct sweep_case *c, const char *folder)
{
    struct run run = eager_run(c, PLAIN_FEED);
    tg_program *program = tg_compile(run_case, c, c->input_count, c->output_count);
    ASSERT_OK(tg_run(program, run.inputs, run.outputs));
    tg_status status = tg_export_c(program, folder, "refused");
    if (status) tally_refusal(&tally, c);
    tg_program_free(program);
    return status;
}

static bool must_be_alone(struct sweep_case *c)
{
    for (int feed = 0; feed < FEED_COUNT; feed++)
        if (eager_run(c, feed).status) return true;
    return draws(c);
}

static void add_case(int index, const struct sweep_case *c, bool is_alone)
{
    static struct bundle *shared;
    int arguments = c->input_count + c->output_count;
    struct bundle *bundle = is_alone ? NULL : shared;
    if (!bundle || bundle->count == MOST_BUNDLED || bundle->argument_count + arguments > MOST_ARGUMENTS) {
        ck_assert_int_lt(bundle_count, MOST_BUNDLES);
        *(bundle = &bundles[bundle_count++]) = (struct bundle){0};
    }
    if (!is_alone) shared = bundle;
    bundle->cases[bundle->count++] = index;
    bundle->argument_count += arguments;
}

START_TEST(exported_c_means_what_eager_calls_do)
{
    const char *folder = begin_exports("sweep_refusals");
    for (int i = 0; i < case_count(); i++) {
        tg_scope_begin();
        struct sweep_case c = case_at(i);
        if (!may_refuse(&tally, &c) || !is_refused(&c, folder)) add_case(i, &c, must_be_alone(&c));
        tg_scope_end();
    }
    begin_exports("sweep");
    for (int i = 0; i < bundle_count; i++) export_bundle(&bundles[i]);
    build_and_check(check_bundles);
    ASSERT_NOTHING_WRONG(wrong_tally(&tally));
}
END_TEST

void add_tests(TCase *cases)
{
    case_count();
    tcase_add_test(cases, exported_c_means_what_eager_calls_do);
}
