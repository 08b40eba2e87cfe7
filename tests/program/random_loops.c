/* Seeded programs of nested loops and branches, against the same programs in C's own. */
#include "tests/program/running.h"

enum { PROGRAMS = 40, DEPTH = 3, WIDTH = 3, MOST_STEPS = 7, EXAMPLES = 3 };

static tg_tensor *w, *table; /* from outside every body */

/* Passed by value, so that a body does the same when it is traced again. */
struct recipe {
    uint64_t seed;
    int depth;
    bool is_in_c;
};

static int choose(struct recipe *recipe, int count)
{
    recipe->seed = recipe->seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((recipe->seed >> 33) % (uint64_t)count);
}

static struct recipe inner(struct recipe *recipe)
{
    return (struct recipe){(uint64_t)choose(recipe, 1 << 30), recipe->depth - 1, recipe->is_in_c};
}

static tg_tensor *total(tg_tensor *x) { return tg_sum(x, TG_ALL_AXES); }

/* From two vectors to two. */
static tg_step_function block;

static tg_status scanned(tg_tensor *const *in, tg_tensor **out, void *recipe)
{
    if (block((tg_tensor *[]){tg_add(in[0], in[2]), in[1]}, out, recipe)) return tg_error();
    out[2] = tg_mul(out[0], in[1]);
    return tg_error();
}

static void scan(struct recipe *recipe, tg_tensor **state)
{
    struct recipe body = inner(recipe);
    int length = choose(recipe, recipe->depth == DEPTH ? MOST_STEPS + 1 : 4);
    tg_scan_options options = {0, choose(recipe, 2), choose(recipe, 2)};
    tg_tensor *xs = tg_mul(tg_rows(table, 0, length), state[1]), *ys = tg_zeros_like(xs);
    for (int step = 0; recipe->is_in_c && step < length; step++) {
        int index = options.reverse ? length - 1 - step : step;
        tg_tensor *out[3];
        ASSERT_OK(scanned((tg_tensor *[]){state[0], state[1], tg_at(xs, index)}, out, &body));
        state[0] = out[0], state[1] = out[1];
        ys = tg_slice_update(ys, tg_expand_dims(out[2], 0), TG_DIMS(index, 0));
    }
    if (!recipe->is_in_c) ASSERT_OK(tg_scan(scanned, &body, state, 2, &xs, 1, &ys, 1, &options));
    state[1] = tg_sin(tg_add(state[1], tg_sum(tg_mul(ys, tg_rows(table, 0, length)), TG_DIMS(0))));
}

static tg_tensor *is_below_three(tg_tensor *const *carry, void *recipe)
{
    (void)recipe;
    return tg_less(carry[2], tg_scalar(3));
}

static tg_status counted(tg_tensor *const *in, tg_tensor **out, void *recipe)
{
    out[2] = tg_shift(in[2], 1);
    return block(in, out, recipe);
}

static void repeat(struct recipe *recipe, tg_tensor **state)
{
    struct recipe body = inner(recipe);
    tg_tensor *carry[] = {state[0], state[1], tg_scale(tg_abs(tg_sin(tg_scale(total(state[0]), 9))), 3.5)};
    while (recipe->is_in_c && tg_item(is_below_three(carry, NULL)) != 0)
        ASSERT_OK(counted((tg_tensor *[]){carry[0], carry[1], carry[2]}, carry, &body));
    if (!recipe->is_in_c) ASSERT_OK(tg_while(is_below_three, counted, &body, carry, 3, 3));
    state[0] = carry[0], state[1] = carry[1];
}

static tg_status other_block(tg_tensor *const *in, tg_tensor **out, void *recipes)
{
    return block(in, out, (struct recipe *)recipes + 1);
}

static void branch(struct recipe *recipe, tg_tensor **state)
{
    struct recipe branches[2];
    for (int i = 0; i < 2; i++) branches[i] = inner(recipe);
    tg_tensor *condition = tg_greater(tg_sin(tg_scale(total(state[1]), 7)), tg_scalar(0.01));
    ASSERT_OK(recipe->is_in_c ? block(state, state, &branches[tg_item(condition) == 0])
                              : tg_cond(condition, block, other_block, branches, state, 2, state, 2));
}

static tg_tensor *joined(tg_tensor *const *xs, void *recipe)
{
    tg_tensor *out[2];
    return block(xs, out, recipe) ? NULL : tg_sub(out[0], tg_scale(out[1], 0.5));
}

static tg_status block(tg_tensor *const *in, tg_tensor **out, void *context)
{
    struct recipe recipe = *(const struct recipe *)context, part;
    tg_tensor *state[] = {in[0], in[1]};
    for (int steps = 1 + choose(&recipe, 3); steps > 0; steps--) {
        tg_tensor *a = state[0], *b = state[1];
        switch (choose(&recipe, recipe.depth == 0 ? 6 : recipe.depth == DEPTH ? 30 : 12)) {
        case 0: state[0] = tg_tanh(tg_add(tg_matmul(a, w), b)); break;
        case 1: state[1] = tg_mul(tg_sin(a), tg_cos(tg_scale(b, 1.5))); break;
        case 2: state[0] = b, state[1] = a; break;
        case 3: state[0] = tg_softmax(tg_add(tg_roll(a, 1, 0), tg_at(w, 1)), 0); break;
        case 4: state[1] = tg_slice_update_at(b, tg_rows(a, 0, 1), tg_argmax(tg_at(table, 0), 0), 0); break;
        case 5: state[1] = tg_sin(a); break;
        case 6:
            part = inner(&recipe);
            state[0] = recipe.is_in_c ? joined(state, &part) : tg_recompute(joined, &part, state, 2);
            break;
        default:
            (void (*[])(struct recipe *, tg_tensor **)){scan, repeat, branch}[choose(&recipe, 3)](&recipe,
                                                                                                  state);
        }
    }
    out[0] = state[0], out[1] = state[1];
    return tg_error();
}

static tg_tensor *loss(tg_tensor *const *x, void *recipe)
{
    tg_tensor *y = joined((tg_tensor *[]){*x, tg_cos(*x)}, recipe);
    return tg_add(total(tg_sin(tg_mul(y, *x))), total(tg_mul(tg_square(w), *x)));
}

enum { VALUE, BY_X, BY_W, CURVATURE_IN_X, CURVATURE_IN_W, TANGENT, RESULTS };

static tg_status derivatives(tg_tensor *const *x, tg_tensor **out, void *recipe)
{
    tg_tensor *xs[] = {*x, w};
    tg_tape_begin();
    tg_tape_begin();
    if (tg_backward(out[VALUE] = loss(x, recipe), TG_NO_TENSOR, xs, 2, &out[BY_X]) ||
        tg_backward(tg_add(total(tg_square(out[BY_X])), total(tg_sin(out[BY_W]))), TG_NO_TENSOR, xs, 2,
                    &out[CURVATURE_IN_X]))
        return tg_error();
    out[TANGENT] = tg_value_and_tangent(loss, recipe, x, 1, (tg_tensor *[]){tg_at(table, 1)}, NULL);
    return tg_error();
}

START_TEST(each_form_gives_what_c_loops_do)
{
    draw_from_seed((uint64_t)_i);
    w = drawn_tensor(TG_FLOAT64, TG_DIMS(WIDTH, WIDTH), -1, 1);
    table = drawn_tensor(TG_FLOAT64, TG_DIMS(MOST_STEPS, WIDTH), -1, 1);
    tg_tensor *xs = drawn_tensor(TG_FLOAT64, TG_DIMS(EXAMPLES, WIDTH), -1, 1), *mapped[RESULTS];
    struct recipe in_c = {(uint64_t)_i, DEPTH, true}, planned = {(uint64_t)_i, DEPTH};
    tg_program *program = tg_compile(derivatives, &planned, 1, RESULTS);
    ASSERT_OK(tg_vmap(derivatives, &planned, &xs, NULL, 1, mapped, RESULTS));
    for (int example = 0; example < EXAMPLES; example++) {
        tg_tensor *x = tg_at(xs, example), *expected[RESULTS], *eager[RESULTS], *compiled[RESULTS];
        ASSERT_OK(derivatives(&x, expected, &in_c));
        ASSERT_OK(derivatives(&x, eager, &planned));
        ASSERT_OK(tg_run(program, &x, compiled));
        for (int i = 0; i < RESULTS; i++) {
            ASSERT_FOR(wrong_tensor(eager[i], expected[i], 1e-9, 1e-10), "eager, result %d", i);
            ASSERT_FOR(wrong_tensor(compiled[i], expected[i], 1e-9, 1e-10), "compiled, result %d", i);
            ASSERT_FOR(wrong_tensor(tg_at(mapped[i], example), expected[i], 1e-9, 1e-10), "mapped, result %d",
                       i);
        }
    }
    tg_program_free(program);
}
END_TEST

void add_tests(TCase *cases) { tcase_add_loop_test(cases, each_form_gives_what_c_loops_do, 0, PROGRAMS); }
