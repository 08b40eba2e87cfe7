/* Gathers steps into groups that can share two loops. A group grows from its first step through those that
 * follow. Each of these joins it, or waits for it, or has nothing to do with it and goes first. */
#include "ops/elements/convert.h"
#include "program/loops/walk.h"
#include "program/passes/passes.h"

enum {
    MOST_MISSES = 48,         /* in a row, before a group is complete */
    MOST_WORK = 1 << 12,      /* places of all its steps for each turn... */
    MOST_TINY_WORK = 1 << 16, /* ...and without loops */
    LONGEST_SHORT_SUM = 16,
    LEAST_SUMMED = 2048, /* elements that repay the totals of a long one */
    LONGEST_INNER_AXIS =
        4 /* of a product in loops. Past it, and with whole vectors in a row, its kernel is faster */
};

const struct op tgi_nest_op = {"nest",
                               INPUTS({"operands", ALL_DTYPES, INPUT_REPEATS}),
                               .attrs =
                                   &(const struct attr){"routine", .size = sizeof(void *), .is_inner = true},
                               .attr_count = 1,
                               .attrs_size = sizeof(void *),
                               .flags = OP_HOLDS_SHARED};

enum standing { BEFORE, INSIDE, AFTER };

struct note {
    int group; /* for which the next five hold */
    enum standing standing;
    int reads_inside, twin; /* of a root; and its term in the group's routine */
    bool is_light;          /* its step is, and reads nothing of the group's */
    bool is_scattered;      /* by the group, into zeros */
    int reads;              /* of a root, in all */
    bool feeds_kernel;      /* a step that can join no group reads it, or it is an integer output */
    bool is_stray;          /* its step has joined a group in vain */
    bool was_refused;       /* its step was in a group that had no nest */
};

/* The loops so far. The first axes of each tensor, which make `turns` together, are the loops and the rest
 * unroll. */
struct loops {
    int64_t rows, turns;
    int64_t widest, work;
    tg_dtype dtype;
    bool are_settled; /* by a join */
};

struct fuser {
    struct trace *trace;
    enum nest_kind kind;
    nest_judge *judge;
    struct note *notes;       /* for each term */
    enum standing *standings; /* for each step from the group's first */
    struct step *moved;       /* likewise */
    int group, first, end, members;
    int first_copy; /* of the terms */
    struct loops loops;
    bool unrolls, shuns_strays;
    const char *who;
};

static inline struct domain domain_of(const struct loops *loops)
{
    return (struct domain){loops->rows, loops->turns / loops->rows};
}

static struct note *note_on(const struct fuser *self, int term)
{
    struct note *note = &self->notes[term];
    if (note->group != self->group)
        note->group = self->group, note->standing = BEFORE, note->reads_inside = 0, note->twin = NO_TERM,
        note->is_light = note->is_scattered = false;
    return note;
}

static inline enum standing standing_of(const struct fuser *self, int term)
{
    return term == NO_TERM ? BEFORE : note_on(self, term)->standing;
}

/* Whether a roll of its result may instead apply it to rolled inputs. */
static inline bool is_light(const struct trace *trace, const struct step *step)
{
    return is_cheap_function(step->op) && value_in(trace, *step->in)->dtype != TG_BOOL;
}

/* ---- Choosing the loops. Each number is the product of a tensor's first axes. ---- */

/* The loops go no further than those axes. */
static bool limit_loops(struct loops *loops, int64_t turns)
{
    if (turns % loops->turns == 0) return true;
    if (loops->turns % turns != 0 || (loops->rows >= turns ? loops->rows % turns : turns % loops->rows) != 0)
        return false;
    if (loops->rows >= turns) loops->rows = 1;
    loops->turns = turns;
    return true;
}

/* No loop runs on past them. */
static bool cut_loops(struct loops *loops, int64_t cut)
{
    if (cut >= loops->turns || cut == loops->rows || cut == 1)
        return cut < loops->turns || cut % loops->turns == 0;
    if (loops->rows == 1 || cut < loops->rows) {
        int64_t old = loops->rows;
        loops->rows = 1;
        if ((old > 1 && !limit_loops(loops, old)) || loops->turns % cut != 0) return false;
        loops->rows = cut;
        return true;
    }
    return limit_loops(loops, cut);
}

static bool cut_by_view(struct loops *loops, const struct strided *view)
{
    int64_t cut = 1;
    for (int axis = 0; axis < view->rank - 1; axis++)
        if (!cut_loops(loops, cut *= view->length[axis])) return false;
    return true;
}

/* Those before the first along which several elements go into one. */
static int64_t kept_axes(const struct strided *target)
{
    int64_t kept = 1;
    for (int axis = 0; axis < target->rank && target->stride[axis] != 0; axis++) kept *= target->length[axis];
    return kept;
}

/* A short sum unrolls, and its result can then be used. A long one is complete only when the loops are. */
static bool fit_reduction(const struct fuser *self, const struct step *step, const struct walk *walk,
                          struct loops *loops)
{
    int64_t size = value_in(self->trace, *step->out)->size, terms = walk->size / size,
            kept = kept_axes(&walk->target);
    if (is_product(walk->rule))
        return terms <= LONGEST_INNER_AXIS && size > 1 &&
               last_length(&value_in(self->trace, *step->out)->shape) < SHORTEST_LOOP &&
               limit_loops(loops, size);
    if (terms == 1) return true;
    if (self->unrolls && terms <= LONGEST_SHORT_SUM && kept >= SHORTEST_LOOP &&
        walk->size / kept <= MOST_UNROLLED)
        return limit_loops(loops, kept);
    int64_t least = LEAST_SUMMED + min64(size, 128) * 128; /* each total costs more */
    return walk->rule != BY_MEAN && terms >= LONGEST_SHORT_SUM &&
           (walk->size >= least || self->kind == EXACT_NEST) && cut_by_view(loops, &walk->target);
}

/* The parts are stored where the join has them, so they must be all that the group computes for their roots. */
static bool fit_join(const struct fuser *self, const struct step *step, const struct walk *walk,
                     struct loops *loops)
{
    int64_t rows = product_of(&value_in(self->trace, *step->out)->shape, 0, axis_in(step));
    for (int i = 0; i < step->count; i++)
        if (root_of(self->trace, step->in[i])->value.size != walk->size) return false;
    loops->are_settled = true;
    return self->members > 0 && loops->turns == walk->size && walk->size / rows >= SHORTEST_LOOP &&
           cut_loops(loops, rows) && loops->rows == rows;
}

static bool fit_move(const struct fuser *self, const struct step *step, const struct walk *walk,
                     struct loops *loops)
{
    bool is_found_again = walk->rule == BY_ROLLING && note_on(self, *step->in)->is_light;
    if (walk->rule == BY_SCATTERING ? has_first_sums(step)
                                    : standing_of(self, *step->in) == INSIDE && !is_found_again)
        return false;
    if (walk->rule == BY_ROLLING) {
        struct around_axis around = around_axis(&value_in(self->trace, *step->in)->shape, axis_in(step));
        return cut_loops(loops, around.outer > 1 ? around.outer : around.length);
    }
    int64_t picks = value_in(self->trace, step->in[1])->size;
    return picks > 1 && cut_loops(loops, picks) && loops->rows == picks &&
           loops->turns / picks >= SHORTEST_LOOP;
}

/* What the group computes must be read in the turn that has it, and the rest from nearby. */
static bool can_read(const struct fuser *self, const struct step *step, const struct walk *walk,
                     struct domain domain)
{
    for (int i = 0; i < walk->view_count; i++) {
        struct access at = own_access(domain, walk->size, 0);
        if (!tgi_look_through(domain, &walk->views[i], &at) ||
            max64(at.column_stride, -at.column_stride) > (self->unrolls ? MOST_UNROLLED : 1))
            return false;
        const struct term *term = &self->trace->terms[step->in[i]];
        at.offset += (int64_t)(term->offset / dtype_size(term->value.dtype));
        if (standing_of(self, step->in[i]) == INSIDE &&
            !is_own_access(domain, root_of(self->trace, step->in[i])->value.size, &at))
            return false;
    }
    return true;
}

static bool fit_loops(const struct fuser *self, const struct step *step, const struct walk *walk,
                      struct loops *loops)
{
    bool fits = walk->rule < BY_PROBING && limit_loops(loops, walk->size);
    if (is_reducing(walk->rule) || is_product(walk->rule))
        fits = fits && fit_reduction(self, step, walk, loops);
    if (walk->rule >= BY_ROLLING)
        fits = fits && (walk->rule == BY_JOINING ? fit_join : fit_move)(self, step, walk, loops);
    for (int i = 0; i < walk->view_count; i++) fits = fits && cut_by_view(loops, &walk->views[i]);
    if (loops->turns / loops->rows < SHORTEST_LOOP) fits = fits && limit_loops(loops, loops->rows);
    loops->widest =
        max64(loops->widest, is_product(walk->rule) ? value_in(self->trace, *step->out)->size : walk->size);
    fits = fits && !(self->loops.are_settled && self->members > 0 &&
                     (loops->rows != self->loops.rows || loops->turns != self->loops.turns));
    return fits && loops->turns >= SHORTEST_LOOP &&
           loops->widest / loops->turns <= (self->unrolls ? MOST_UNROLLED : 1) &&
           loops->work / loops->turns <= MOST_WORK && can_read(self, step, walk, domain_of(loops));
}

/* ---- Growing a group ---- */

/* A step that reads nothing of the group's joins it only in the hope that a later one needs both. */
static bool is_worth_trying(const struct fuser *self, const struct step *step)
{
    const struct value *out = step->result_count ? value_in(self->trace, *step->out) : NULL;
    if (!out || self->notes[*step->out].was_refused ||
        (self->notes[*step->out].is_stray && (self->members == 0 || self->shuns_strays)))
        return false;
    return self->members == 0 || self->loops.turns == 1 ||
           (!self->notes[*step->out].feeds_kernel && out->size % self->loops.turns == 0 &&
            out->size <= self->loops.widest);
}

static bool is_complete_at_end(const struct fuser *self, const struct step *step, const struct walk *walk)
{
    if (!is_reducing(walk->rule)) return walk->rule == BY_SCATTERING || walk->rule == BY_JOINING;
    struct domain domain = domain_of(&self->loops);
    struct access at = own_access(domain, walk->size, 0);
    return !tgi_look_through(domain, &walk->target, &at) ||
           !is_own_access(domain, value_in(self->trace, *step->out)->size, &at);
}

static bool has_large_integer(const struct trace *trace, const struct step *step)
{
    for (int i = 0; i < step->count; i++) {
        const struct value *in = value_in(trace, step->in[i]);
        if (!in || !is_integer(in->dtype) || trace->terms[step->in[i]].origin != CONSTANT) continue;
        for (int64_t k = 0; k < min64(in->size, TINY_SIZE); k++)
            if (fabs((double)whole_at(in->data, k, in->dtype)) >= whole_limit(TG_FLOAT32, in->dtype))
                return true;
    }
    return false;
}

/* Integers join only on their way to reals or masks. Others, such as a hash, may well be too large for a nest.
 */
static bool find_walk(const struct fuser *self, const struct step *step, struct walk *walk)
{
    return tgi_find_walk(self->trace, step, self->kind, walk) && !has_large_integer(self->trace, step) &&
           !(is_integer(value_in(self->trace, *step->out)->dtype) && self->notes[*step->out].feeds_kernel);
}

/* The standing of the step's results if it joins; else BEFORE. */
static enum standing join(struct fuser *self, const struct step *step)
{
    struct walk walk;
    if (!find_walk(self, step, &walk)) return BEFORE;
    struct loops loops = self->loops;
    bool is_tiny = walk.widest <= TINY_SIZE;
    if (self->members == 0) loops = (struct loops){1, is_tiny ? 1 : walk.size, .dtype = walk.dtype};
    if (loops.dtype == TG_NO_DTYPE) loops.dtype = walk.dtype;
    loops.work += walk.size;
    if ((walk.dtype != TG_NO_DTYPE && walk.dtype != loops.dtype) ||
        !(loops.turns == 1 ? is_tiny && loops.work <= MOST_TINY_WORK : fit_loops(self, step, &walk, &loops)))
        return BEFORE;
    self->loops = loops, self->members++;
    note_on(self, *step->out)->is_scattered = walk.rule == BY_SCATTERING;
    return is_complete_at_end(self, step, &walk) ? AFTER : INSIDE;
}

/* Scatters that are only added together can go into one table. */
static bool merges_scatters(const struct fuser *self, const struct step *step)
{
    if (!is_addition(step)) return false;
    for (int i = 0; i < step->count; i++)
        if (!note_on(self, step->in[i])->is_scattered || self->notes[step->in[i]].reads > 1 ||
            !is_described_alike(value_in(self->trace, step->in[i]), value_in(self->trace, *step->out)))
            return false;
    return note_on(self, *step->out)->is_scattered = true;
}

static enum standing place_step(struct fuser *self, const struct step *step)
{
    enum standing standing = BEFORE, results = BEFORE;
    if (step->result_count && *step->out >= self->first_copy)
        standing = standing_of(self, (int)self->trace->terms[*step->out].place);
    for (int i = 0; i < step->count; i++)
        if (standing_of(self, step->in[i]) > standing) standing = standing_of(self, step->in[i]);
    if (!is_view(step) && (standing == INSIDE || (standing == BEFORE && is_worth_trying(self, step))))
        results = join(self, step);
    else if (merges_scatters(self, step))
        results = AFTER, self->members++;
    if (results != BEFORE)
        note_on(self, *step->out)->is_light = standing == BEFORE && is_light(self->trace, step);
    if (results != BEFORE)
        standing = INSIDE;
    else
        results = standing = standing == INSIDE && !is_view(step) ? AFTER : standing;
    for (int i = 0; i < step->result_count; i++)
        if (step->out[i] != NO_TERM) note_on(self, step->out[i])->standing = results;
    return standing;
}

static void grow_group(struct fuser *self, bool unrolls)
{
    self->group++, self->members = 0, self->end = self->first, self->unrolls = unrolls;
    for (int index = self->first, misses = 0; index < self->trace->step_count && misses < MOST_MISSES;
         index++) {
        const struct step *step = &self->trace->steps[index];
        if (changes_state(step->op)) return;
        enum standing standing = self->standings[index - self->first] = place_step(self, step);
        if (self->members == 0) return;
        if (is_view(step)) continue;
        misses = standing == INSIDE ? 0 : misses + 1;
        if (standing == INSIDE) self->end = index + 1;
    }
}

/* ---- Its routine ---- */

static inline const struct step *member_at(const struct fuser *self, int index)
{
    return self->standings[index - self->first] == INSIDE ? &self->trace->steps[index] : NULL;
}

static inline bool is_read_outside(const struct fuser *self, int term)
{
    const struct note *root = note_on(self, self->trace->terms[term].root);
    return root->reads_inside < root->reads;
}

static void count_reads_inside(const struct fuser *self)
{
    for (int index = self->first; index < self->end; index++) {
        const struct step *step = member_at(self, index);
        for (int i = 0; step && !is_view(step) && i < step->count; i++)
            if (step->in[i] != NO_TERM) note_on(self, self->trace->terms[step->in[i]].root)->reads_inside++;
    }
}

/* Whether another member reads it too, and it is as large as the step's result. */
static bool is_shared(const struct fuser *self, const struct step *step, int term)
{
    if (term == NO_TERM || value_in(self->trace, term)->size < value_in(self->trace, *step->out)->size)
        return false;
    int own_reads = 0;
    for (int i = 0; i < step->count; i++) own_reads += step->in[i] == term;
    return note_on(self, self->trace->terms[term].root)->reads_inside > own_reads;
}

/* Marks the members that share no value with another, and only make the loops touch more memory at once. */
static bool finds_strays(const struct fuser *self)
{
    bool has_any = false;
    for (int index = self->first; index < self->end; index++) {
        const struct step *step = member_at(self, index);
        if (!step || is_view(step)) continue;
        bool is_stray = true;
        for (int i = 0; i < step->count; i++)
            is_stray &= standing_of(self, step->in[i]) == BEFORE && !is_shared(self, step, step->in[i]);
        for (int i = 0; i < step->result_count; i++)
            is_stray &= step->out[i] == NO_TERM || !note_on(self, step->out[i])->reads_inside;
        has_any |= self->notes[*step->out].is_stray = is_stray;
    }
    return has_any;
}

static void gather_group(struct fuser *self, bool unrolls)
{
    for (int round = 0; round < 2; round++) {
        self->shuns_strays = round;
        grow_group(self, unrolls);
        count_reads_inside(self);
        if (self->kind == EXACT_NEST || self->members < 2 || self->loops.turns == 1 || !finds_strays(self))
            return;
    }
}

/* Each of the routine's terms keeps in `place` the term that it stands for. */
static tg_status add_twins(struct fuser *self, struct trace *inner, int *terms, int count, bool are_results)
{
    for (int i = 0; i < count; i++) {
        int outer = terms[i];
        if (outer == NO_TERM) continue;
        struct note *note = note_on(self, outer);
        if (note->twin == NO_TERM) {
            const struct term *term = &self->trace->terms[outer];
            bool is_known =
                term->origin == CONSTANT && term->value.size <= (self->loops.turns == 1 ? TINY_SIZE : 1);
            if ((note->twin = tgi_add_term(inner, &term->value, are_results ? COMPUTED : INPUT, self->who)) ==
                    NO_TERM ||
                (is_known && tgi_make_constant(inner, note->twin, term->value.data, self->who)))
                return TG_ERROR_MEMORY;
            inner->terms[note->twin].place = (size_t)outer;
        }
        terms[i] = note->twin;
    }
    return TG_OK;
}

static tg_status copy_members(struct fuser *self, struct trace *inner)
{
    if (tgi_reserve_trace(inner, self->members + self->members / 4, self->members, self->who))
        return TG_ERROR_MEMORY;
    for (int index = self->first; index < self->end; index++) {
        const struct step *step = member_at(self, index);
        if (!step) continue;
        struct step *copy = tgi_add_step(inner, &(struct step){step->op, step->who, step->attrs, step->in,
                                                               step->out, step->count, step->result_count,
                                                               step->view_start, .record = -1});
        if (!copy || add_twins(self, inner, copy->in, copy->count, false) ||
            add_twins(self, inner, copy->out, copy->result_count, true))
            return TG_ERROR_MEMORY;
    }
    return tgi_list_inputs(inner, self->who);
}

/* Describes the step that would stand for the group, but for its attributes. Its lists are for tgi_free. */
static tg_status make_routine(struct fuser *self, struct step *step, struct routine **routine)
{
    ON_EXIT(tgi_free_trace)
    struct trace inner = {.nest_rows = self->loops.rows, .nest_columns = self->loops.turns / self->loops.rows};
    if (copy_members(self, &inner) ||
        !(inner.outputs = store_array(&inner.storage, inner.term_count, sizeof(int), NULL, self->who)) ||
        !(step->in = tgi_alloc((size_t)inner.term_count, sizeof(int), self->who)))
        return TG_ERROR_MEMORY;
    for (int i = 0; i < inner.input_count; i++)
        step->in[step->count++] = (int)inner.terms[inner.inputs[i]].place;
    step->out = step->in + step->count;
    for (int i = 0; i < inner.term_count; i++) {
        int outer = (int)inner.terms[i].place;
        if (inner.terms[i].origin == COMPUTED && self->trace->terms[outer].root == outer &&
            is_read_outside(self, outer))
            inner.outputs[inner.output_count++] = i, step->out[step->result_count++] = outer;
        inner.terms[i].place = 0;
    }
    tgi_survey(&inner);
    if (tgi_plan_arena(&inner, true, ALL_DTYPES, &inner.nest_arena_bytes, self->who)) return TG_ERROR_MEMORY;
    return status_of(*routine = tgi_routine_of(&inner, self->who));
}

/* ---- Putting it in the steps' place ---- */

static void count_reads(const struct fuser *self, const struct step *step, int change)
{
    for (int i = 0; !is_view(step) && i < step->count; i++)
        if (step->in[i] != NO_TERM) self->notes[self->trace->terms[step->in[i]].root].reads += change;
}

/* The places that are left over come first, as dropped steps, and `first` moves past them. */
static void replace_members(struct fuser *self, const struct step *nest)
{
    struct step *steps = self->trace->steps + self->first;
    int length = self->end - self->first, count = 0;
    for (int i = 0; i < length; i++)
        if (self->standings[i] == BEFORE) self->moved[count++] = steps[i];
    self->moved[count++] = *nest;
    for (int i = 0; i < length; i++)
        if (self->standings[i] == AFTER ||
            (self->standings[i] == INSIDE && is_view(&steps[i]) && is_read_outside(self, *steps[i].out)))
            self->moved[count++] = steps[i];
    count_reads(self, nest, 1);
    for (int i = 0; i < length; i++) {
        if (self->standings[i] == INSIDE) count_reads(self, &steps[i], -1);
        steps[i] = i < length - count ? (struct step){0} : self->moved[i - (length - count)];
    }
    self->first += length - count;
}

static tg_status try_group(struct fuser *self, bool *is_accepted)
{
    const struct step *seed = &self->trace->steps[self->first];
    struct step step = {&tgi_nest_op, tgi_nest_op.name, .view_start = NOT_A_VIEW, .traced = seed->traced,
                        .record = -1};
    struct routine *routine = NULL;
    tg_status status = make_routine(self, &step, &routine);
    SCOPED int *lists = step.in;
    if (!status) status = self->judge(routine, is_accepted, self->who);
    if (!status && *is_accepted) {
        struct storage *storage = &self->trace->storage;
        if (!(step.in = store_array(storage, step.count + step.result_count, sizeof(int), lists, self->who)) ||
            !(step.attrs = tgi_store_attrs(storage, step.op, &routine, self->who)))
            status = TG_ERROR_MEMORY;
        else
            step.out = step.in + step.count, replace_members(self, &step);
    }
    release_shared((struct shared *)routine);
    return status;
}

/* Unrolling puts the lanes far apart, which may cost more than it saves. Then a group that needs none is tried.
 */
static tg_status fuse_from_first(struct fuser *self)
{
    for (int unrolls = 1; unrolls >= 0; unrolls--) {
        bool is_accepted = false;
        gather_group(self, unrolls);
        if (self->members < 2) break;
        if (try_group(self, &is_accepted)) return tg_error();
        if (is_accepted) return TG_OK;
        if (unrolls && self->loops.turns > 1) continue;
        for (int index = self->first; index < self->end; index++)
            if (member_at(self, index)) self->notes[*member_at(self, index)->out].was_refused = true;
        break;
    }
    self->first++;
    return TG_OK;
}

/* Whether a step is likely to join the group that computes its inputs. */
static bool can_take_members(const struct fuser *self, const struct step *step)
{
    struct walk walk;
    if (!find_walk(self, step, &walk)) return false;
    int maker = self->trace->terms[*step->in].step;
    return walk.rule < BY_MATMUL ||
           (walk.rule == BY_ROLLING && maker != NO_STEP && is_light(self->trace, &self->trace->steps[maker]));
}

static void take_notes(struct fuser *self)
{
    const struct trace *trace = self->trace;
    memset(self->notes, 0, (size_t)trace->term_count * sizeof *self->notes);
    for (int i = 0; i < trace->output_count; i++) {
        if (trace->outputs[i] == NO_TERM) continue;
        struct note *root = &self->notes[trace->terms[trace->outputs[i]].root];
        root->reads++, root->feeds_kernel = is_integer(value_in(trace, trace->outputs[i])->dtype);
    }
    for (int index = trace->step_count - 1; index >= 0; index--) {
        const struct step *step = &trace->steps[index];
        count_reads(self, step, 1);
        if (is_view(step) || can_take_members(self, step)) continue;
        for (int i = 0; i < step->count; i++)
            if (step->in[i] != NO_TERM) self->notes[trace->terms[step->in[i]].root].feeds_kernel = true;
    }
}

tg_status tgi_fuse(struct trace *trace, enum nest_kind kind, nest_judge *judge, const char *who)
{
    int first_copy = trace->term_count;
    if (kind == QUICK_NEST && tgi_recompute_cheap_steps(trace, who)) return tg_error();
    size_t steps = (size_t)trace->step_count, terms = (size_t)trace->term_count;
    SCOPED struct step *moved =
        tgi_alloc(1, steps * (sizeof(struct step) + sizeof(enum standing)) + terms * sizeof(struct note), who);
    if (!moved) return TG_ERROR_MEMORY;
    struct note *notes = (void *)(moved + steps);
    struct fuser self = {
        trace, kind, judge, notes, (void *)(notes + terms), moved, .first_copy = first_copy, .who = who};
    take_notes(&self);
    while (self.first < trace->step_count && trace->steps[self.first].is_steady) self.first++;
    while (self.first < trace->step_count)
        if (fuse_from_first(&self)) return tg_error();
    return tgi_run_passes(trace, 0, who);
}
