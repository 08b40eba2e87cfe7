/* Making a nest's machine code, and all that its driver needs to know. */
#include <stdlib.h>

#include "program/native/tables.h"
#include "runtime/os/code.h"
#include "runtime/platform/pool.h"

enum { MOST_PARTS = 64, SHORTEST_PART = 256 };

static const struct encoder *own_encoder(void)
{
#if defined(HAS_TARGET_NEON)
    return &tgi_neon_encoder;
#elif defined(HAS_TARGET_AVX512) && !defined(TAPEGRAD_EMULATE_AVX512)
    return current_target() == avx512_target ? &tgi_avx512_encoder : &tgi_avx2_encoder;
#else
    return &tgi_avx2_encoder;
#endif
}

/* The widest vectors only delay single numbers, and leave too many of those at the end of a short row. */
static int vector_bytes_for(const struct nest *nest, const struct encoder *encoder)
{
    int64_t row_bytes = nest->columns * (int64_t)dtype_size(nest->dtype);
    bool suits_widest = row_bytes % WIDEST_VECTOR == 0 || row_bytes >= 16 * (int64_t)WIDEST_VECTOR;
    return encoder->vector_bytes == WIDEST_VECTOR && !suits_widest ? WIDEST_VECTOR / 2 : encoder->vector_bytes;
}

bool tgi_can_make_native(void)
{
    static _Atomic int is_wanted = -1;
    if (is_wanted < 0) {
        const char *choice = getenv("TAPEGRAD_NATIVE");
        is_wanted = !choice || !same_text(choice, "0");
    }
    return is_wanted && current_target() != portable_target && !tgi_is_code_refused();
}

int32_t tgi_take_frame(struct native *native, int64_t bytes)
{
    int64_t alignment = 8;
    while (alignment < WIDEST_VECTOR && 2 * alignment <= bytes) alignment *= 2;
    int32_t start = (int32_t)round_up(native->frame_bytes, alignment);
    native->frame_bytes = start + (int32_t)bytes;
    return start;
}

/* ---- Whether to ---- */

/* Instructions hold 32 bits of an offset, and add only whole vectors to memory. */
static bool can_encode(const struct nest *nest)
{
    enum { FARTHEST = INT32_MAX / 16 };
    for (const struct expression *x = nest->expressions; x < end_of_expressions(nest); x++)
        if (x->access.offset > FARTHEST || llabs(x->access.row_stride) > FARTHEST ||
            llabs(x->access.column_stride) > FARTHEST / 16 ||
            (x->opcode == DO_ADD_TO && x->access.column_stride != 1))
            return false;
    return nest->rows == 1 || nest->columns <= FARTHEST;
}

/* Lanes that lie apart are moved one by one. That must take fewer instructions than the kernels spend on each
 * vector of their tensors, which is several times as many if those differ in size. */
static bool beats_kernels(const struct trace *trace, const struct nest *nest, int lanes)
{
    int64_t moves = 0, saved = 0;
    for (const struct expression *x = nest->expressions; x < end_of_expressions(nest); x++)
        if ((x->opcode == DO_LOAD ? lies_apart(nest, &x->access) : x->opcode == DO_STORE) &&
            is_assembled(nest, x))
            moves += 2 * (int64_t)lanes;
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++) {
        int64_t size = value_in(trace, *step->out)->size, widest = size;
        bool is_even = dtype_in(value_in(trace, *step->out)->dtype, REAL_DTYPES);
        for (int i = 0; i < step->count; i++) {
            const struct value *in = value_in(trace, step->in[i]);
            if (in && in->size > 1)
                widest = max64(widest, in->size),
                is_even &= in->size == size && dtype_in(in->dtype, REAL_DTYPES);
        }
        if (!is_view(step)) saved += divide_up(widest, nest->rows * nest->columns) * (is_even ? 6 : 24);
    }
    return !has_vectors(nest) || moves <= saved;
}

/* ---- The driver's lists ---- */

static tg_status list_activations(const struct schedule *schedule)
{
    const struct trace *trace = schedule->trace;
    const struct activation *found[ACTIVATION_COUNT + 1] = {0};
    int count = 0;
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++) {
        const struct activation_use *use = tgi_activation_in(step->op, step->attrs);
        int index = 0;
        while (use && index < count && found[index] != use->activation) index++;
        if (use && index == count) found[count++] = use->activation;
    }
    return status_of(schedule->native->activations = store_array(&schedule->native->storage, count + 1,
                                                                 sizeof(void *), found, schedule->who));
}

static tg_status list_duties(const struct schedule *schedule)
{
    const struct nest *nest = schedule->nest;
    struct native *native = schedule->native;
    int counts[DUTY_KINDS + 1] = {0};
    for (int i = 0; i < nest->count; i++) counts[duty_of(nest, &nest->expressions[i])]++;
    for (int kind = 0; kind < DUTY_KINDS; kind++) {
        struct duties *duties = &native->duties[kind];
        if (!(duties->first =
                  store_array(&native->storage, counts[kind], sizeof *duties->first, NULL, schedule->who)))
            return TG_ERROR_MEMORY;
        duties->end = duties->first + counts[kind];
    }
    native->overlaps = true;
    for (int i = 0; i < nest->count; i++) {
        enum opcode opcode = nest->expressions[i].opcode;
        native->overlaps &= !is_reduction(opcode) && opcode != DO_ADD_TO;
        schedule->placings[i] = (struct placing){0, NO_HOME, NO_HOME, NO_OPERAND};
    }
    return TG_OK;
}

static void divide_work(const struct schedule *schedule)
{
    const struct nest *nest = schedule->nest;
    struct native *native = schedule->native;
    double each = 0; /* for a vector */
    for (const struct expression *x = nest->expressions; x < end_of_expressions(nest); x++)
        each += is_call(x->opcode)                                                        ? 3
                : x->opcode == DO_LOAD || x->opcode == DO_STORE || x->opcode == DO_ADD_TO ? 0.4
                                                                                          : 0.12;
    native->work = each * (double)(nest->rows * nest->columns) / native->lanes;
    int64_t most = (int64_t)fmin(2 * native->work / PARALLEL_WORK, MOST_PARTS);
    int64_t by_rows = min64(most, nest->rows / (has_duties(native, COLUMN_SUMS) ? MOST_PARTIAL_TERMS : 1)),
            by_columns = min64(most, nest->columns / SHORTEST_PART);
    native->splits_rows = max64(by_rows, 1) >= by_columns;
    native->parts = (int)max64(max64(by_rows, by_columns), 1);
}

static void settle_duties(const struct schedule *schedule)
{
    const struct nest *nest = schedule->nest;
    struct native *native = schedule->native;
    int counts[DUTY_KINDS] = {0};
    native->is_one_block =
        native->parts == 1 && (native->columns == 1 || native->block >= native->rows * native->columns);
    for (int i = 0; i < nest->count; i++) {
        const struct expression *x = &nest->expressions[i];
        enum duty_kind kind = duty_of(nest, x);
        if (kind == NO_DUTY) continue;
        int64_t reals = reals_at_home(native, kind);
        native->is_one_block = false;
        struct duty *duty = &native->duties[kind].first[counts[kind]++];
        *duty = (struct duty){
            *x, .home = tgi_take_frame(native, max64(reals * (int64_t)dtype_size(native->dtype), 8)),
            native->total_count};
        if (kind >= WHOLE_SUMS) native->total_count += totals_in(native, kind) * copies_of_totals(native, kind);
        if (kind == CARRIES) duty->start = nest->expressions[x->operands[1]].access;
        schedule->placings[kind == CARRIES ? x->operands[1] : i].home = duty->home;
    }
}

/* ---- The whole ---- */

static tg_status compile(struct schedule *schedule, struct code code)
{
    struct native *native = schedule->native;
    tgi_take_frame(native, (int64_t)(sizeof(struct frame) +
                                     (size_t)(native->input_count + native->output_count) * sizeof(uintptr_t)));
    if (!(schedule->placings = store_array(&schedule->storage, schedule->nest->count,
                                           sizeof *schedule->placings, NULL, schedule->who)) ||
        list_activations(schedule) || list_duties(schedule) || tgi_list_tables(schedule))
        return TG_ERROR_MEMORY;
    divide_work(schedule);
    if (tgi_schedule(schedule)) return TG_ERROR_MEMORY;
    settle_duties(schedule);
    tg_status status = tgi_generate(schedule, &code);
    native->frame_bytes = (int32_t)round_up(native->frame_bytes, BLOCK_ALIGNMENT);
    native->code_bytes = code.length;
    if (status == TG_OK) native->code = tgi_map_code(code.bytes, &native->code_bytes);
    tgi_free(code.bytes);
    return status;
}

tg_status tgi_make_native(const struct trace *trace, struct native **made, size_t *bytes, const char *who)
{
    ON_EXIT(restore_host) struct host_floats host = hide_exceptions();
    ON_EXIT(tgi_free_nest) struct nest nest = {0};
    if (tgi_lower_to_nest(trace, QUICK_NEST, &nest, who)) return tg_error();
    if (nest.count == 0) return TG_OK;
    const struct encoder *encoder = own_encoder();
    struct code code = {encoder, vector_bytes_for(&nest, encoder), (int)dtype_size(nest.dtype), who};
    int lanes = code.vector_bytes / code.real_size;
    if (!can_encode(&nest) || !beats_kernels(trace, &nest, lanes)) return TG_OK;
    struct native *native = tgi_alloc(1, sizeof *native, who);
    if (!native) return TG_ERROR_MEMORY;
    *native = (struct native){
        .dtype = nest.dtype, lanes, trace->input_count, trace->output_count, nest.rows, nest.columns};
    struct schedule schedule = {trace, &nest, native, .who = who};
    tg_status status = compile(&schedule, code);
    tgi_free_storage(&schedule.storage);
    if (!native->code) {
        tgi_free_native(native);
        return status;
    }
    tgi_stop_counting(&native->storage);
    *bytes += native->storage.bytes + native->code_bytes;
    *made = native;
    return TG_OK;
}

void tgi_free_native(struct native *native)
{
    if (!native) return;
    if (native->code) tgi_unmap_code(native->code, native->code_bytes);
    tgi_free_storage(&native->storage);
    tgi_free(native);
}
