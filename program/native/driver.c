/* Running a nest's stages block by block, and making its calls between them. */
#include "ops/elements/convert.h"
#include "ops/elements/reals.h"
#include "ops/elements/strided.h"
#include "program/native/tables.h"
#include "program/native/totals.h"
#include "runtime/platform/pool.h"

enum { SMALL_BYTES = 4 << 10, ROWS_AHEAD = 12 };

#if defined(__x86_64__)
typedef __attribute__((sysv_abi)) void stage_function(struct frame *frame, const void *pool);
#else
typedef void stage_function(struct frame *frame, const void *pool);
#endif

/* Clang's check of function types reads the bytes before the entry. */
#if defined(__clang__)
__attribute__((no_sanitize("function")))
#endif
static inline void
call_stage(const uint8_t *entry, struct frame *frame, const void *pool)
{
    ((stage_function *)(uintptr_t)entry)(frame, pool);
}

struct job {
    const struct native *native;
    const struct value *const *in;
    const struct value *out;
    char *frames; /* one for each worker */
    double *totals;
    char *spares;
    int shares; /* of the parts */
    _Atomic bool is_unexpected;
};

/* False if the kernels that the code stands for are no longer those in use. */
static inline bool begin_job(struct job *job, const struct native *native, const struct value *const *in,
                             const struct value *out)
{
    int target = current_target();
    for (const struct activation *const *used = native->activations; tgi_has_selected_kernel && *used; used++) {
        const struct kernel_set *kernels = (*used)->kernels;
        const tg_kernel *selected = kernels->selected[target][float_index(native->dtype)];
        if (selected && selected != &kernels->own[target][float_index(native->dtype)]) return false;
    }
    *job = (struct job){native, in, out};
    return target != portable_target;
}

static inline void begin_frame(const struct job *job, struct frame *frame)
{
    const struct native *native = job->native;
    memset(frame->is_as_expected, -1, sizeof frame->is_as_expected);
    frame->turn = 0;
    for (int i = 0; i < native->input_count; i++) frame->buffers[i] = (uintptr_t)job->in[i]->data;
    for (int i = 0; i < native->output_count; i++)
        frame->buffers[native->input_count + i] = (uintptr_t)job->out[i].data;
}

static inline bool is_as_expected(const struct frame *frame)
{
    uint64_t words[WIDEST_VECTOR / 8], all = UINT64_MAX;
    memcpy(words, frame->is_as_expected, sizeof words);
    for (int i = 0; i < COUNT(words); i++) all &= words[i];
    return all == UINT64_MAX;
}

/* ---- A block ---- */

ALWAYS_INLINE void make_calls(const struct batch *batch, tg_dtype dtype, const void *x, void *y, void *second,
                              int64_t count)
{
    const double *parameters = batch->callee.parameters;
    if (batch->loop) {
        batch->loop((struct row_operand[]){{x}, {second}}, batch->gives_slopes ? second : y, 1, count);
    } else if (batch->gives_slopes && batch->loops.both) {
        batch->loops.both(x, y, second, count, parameters);
    } else {
        if (batch->gives_slopes) {
            tgi_fill(second, dtype, count, 1);
            batch->loops.gradient(x, second, second, (size_t)count, parameters, NULL);
        }
        if (batch->gives_values) batch->loops.forward(x, y, (size_t)count, parameters, NULL);
    }
}

/* The arrays of a block that is not full have gaps between them, and so have the rows of a slice. */
static void run_batch(const struct native *native, const struct batch *batch, struct frame *frame,
                      int64_t turns)
{
    char *arrays[] = {(char *)frame + batch->first, (char *)frame + batch->first,
                      (char *)frame + batch->second};
    for (int i = 0; i < COUNT(arrays); i++) {
        const struct access *at = &batch->buffers[i];
        if (at->column_stride)
            arrays[i] = element_at((void *)frame->buffers[at->buffer],
                                   at->offset + frame->row * at->row_stride + frame->column, native->dtype);
    }
    int64_t stride = batch->buffers[ARGUMENT].row_stride, step = native->block, length = turns,
            calls = batch->count;
    if (stride > native->columns)
        step = length = native->columns, calls = frame->row_end - frame->row;
    else if (turns == native->block)
        length *= calls, calls = 1;
    else
        stride = step;
    for (int64_t i = 0; i < calls; i++)
        make_calls(batch, native->dtype, element_at(arrays[ARGUMENT], i * stride, native->dtype),
                   element_at(arrays[VALUE_RESULT], i * step, native->dtype),
                   element_at(arrays[SLOPE_RESULT], i * step, native->dtype), length);
}

ALWAYS_INLINE void run_stages(const struct job *job, struct frame *frame, int64_t turns, bool is_wide)
{
    const struct native *native = job->native;
    const struct batch *batch = native->batches;
    for (const struct stage *stage = native->stages, *end = stage + native->stage_count; stage < end; stage++) {
        for (; batch < stage->batch_end; batch++)
            if (batch->fills_vector)
                make_calls(batch, native->dtype, (char *)frame + batch->first, (char *)frame + batch->first,
                           (char *)frame + batch->second, (int64_t)native->lanes * batch->count);
            else
                run_batch(native, batch, frame, turns);
        if (stage->entries[is_wide]) call_stage(native->code + stage->entries[is_wide], frame, native->code);
    }
}

/* ---- Rows and columns ---- */

/* No block goes past a place where a shift wraps round. */
static int64_t block_end(const struct native *native, bool is_row, int64_t first, int64_t end)
{
    for (const struct duty *duty = native->duties[SHIFTS].first; duty < native->duties[SHIFTS].end; duty++) {
        const struct access *at = &duty->expression.access;
        int64_t wrap = is_row ? native->rows - at->row_shift : native->columns - at->column_shift;
        if (wrap > first && wrap < end) end = wrap;
    }
    return end;
}

/* As they are in the frame's row and column. */
static void aim_shifts(const struct native *native, struct frame *frame)
{
    for (const struct duty *duty = native->duties[SHIFTS].first; duty < native->duties[SHIFTS].end; duty++) {
        const struct access *at = &duty->expression.access;
        int64_t rows = at->row_shift - (frame->row + at->row_shift < native->rows ? 0 : native->rows),
                columns = native->takes_whole_rows ? 0 : at->column_shift;
        if (frame->column + columns >= native->columns) columns -= native->columns;
        uintptr_t pointer =
            frame->buffers[at->buffer] +
            (uintptr_t)(rows * at->row_stride + columns * at->column_stride) * dtype_size(native->dtype);
        memcpy((char *)frame + duty->home, &pointer, sizeof pointer);
    }
}

/* What is the same in every row, but lies apart, is brought together once for many of them. */
static void copy_columns(const struct native *native, struct frame *frame)
{
    size_t size = dtype_size(native->dtype);
    for (const struct duty *duty = native->duties[COLUMN_COPIES].first;
         duty < native->duties[COLUMN_COPIES].end; duty++) {
        const struct access *at = &duty->expression.access;
        tgi_copy_runs((char *)frame + duty->home, (int64_t)size,
                      element_at((void *)frame->buffers[at->buffer],
                                 at->offset + frame->column * at->column_stride, native->dtype),
                      at->column_stride * (int64_t)size, frame->column_end - frame->column, size);
    }
}

/* Returns its width. */
static inline int64_t begin_strip(const struct native *native, struct frame *frame)
{
    int64_t width = frame->column_end - frame->column, lanes = native->lanes, rest = width & (lanes - 1);
    frame->first_step = width < lanes ? 1 : rest ? rest : lanes;
    return width;
}

/* The frame's columns, in those rows. */
static void run_strip(const struct job *job, struct frame *frame, struct partial_sums *sums, int64_t row,
                      int64_t row_end)
{
    const struct native *native = job->native;
    int64_t turns = begin_strip(native, frame), lanes = native->lanes;
    bool is_wide = turns >= lanes, has_sums = has_duties(native, WHOLE_SUMS);
    int64_t terms = is_wide ? (turns + lanes - 1) & -lanes : turns * lanes; /* that a row counts for */
    int64_t height = has_duties(native, ROW_SUMS) || row_end - row == 1
                         ? 1
                         : max64(native->block / (has_sums ? terms : turns), 1);
    copy_columns(native, frame);
    frame->column_base = (uintptr_t)frame - (uintptr_t)frame->column * dtype_size(native->dtype);
    for (frame->row = row; frame->row < row_end; frame->row = frame->row_end) {
        frame->row_end = block_end(native, true, frame->row, min64(frame->row + height, row_end));
        frame->rows_ahead = min64(ROWS_AHEAD, native->rows - frame->row_end);
        aim_shifts(native, frame);
        int64_t rows = frame->row_end - frame->row;
        run_stages(job, frame, rows * turns, is_wide);
        if (has_duties(native, ROW_SUMS)) tgi_add_partial_sums(sums, ROW_SUMS);
        if (has_sums && (sums->terms += rows * terms) >= MOST_PARTIAL_TERMS * lanes)
            tgi_add_partial_sums(sums, WHOLE_SUMS);
    }
    if (has_duties(native, COLUMN_SUMS)) tgi_add_partial_sums(sums, COLUMN_SUMS);
}

static int64_t strip_end(const struct native *native, int64_t first, int64_t end)
{
    if (native->takes_whole_rows) return end;
    int64_t width = block_end(native, false, first, min64(first + native->block, end)) - first;
    return first + (width > native->lanes && !native->overlaps ? width & -(int64_t)native->lanes : width);
}

static int64_t start_of_part(const struct native *native, int64_t part)
{
    int64_t length = native->splits_rows ? native->rows : native->columns;
    if (part == native->parts) return length;
    return native->splits_rows ? length * part / native->parts : length * part / native->parts / 64 * 64;
}

/* The rows that go through all their strips together. */
static int64_t band_height(const struct native *native, int64_t width)
{
    if (has_duties(native, COLUMN_SUMS) || has_duties(native, COLUMN_COPIES)) return MOST_PARTIAL_TERMS;
    bool is_uncut = native->takes_whole_rows || (width <= native->block && !has_duties(native, SHIFTS));
    return is_uncut || native->rows == 1 ? native->rows : max64(native->block / width, 1);
}

static void run_part(struct job *job, struct frame *frame, int64_t part)
{
    const struct native *native = job->native;
    int64_t row = 0, row_end = native->rows, first = 0, end = native->columns;
    if (native->splits_rows)
        row = start_of_part(native, part), row_end = start_of_part(native, part + 1);
    else
        first = start_of_part(native, part), end = start_of_part(native, part + 1);
    struct partial_sums sums = {native, frame, job->totals, part};
    if (native->total_count) tgi_begin_partial_sums(&sums);
    for (int64_t band = band_height(native, end - first); row < row_end; row += band)
        for (frame->column = first; frame->column < end; frame->column = frame->column_end) {
            frame->column_end = strip_end(native, frame->column, end);
            run_strip(job, frame, &sums, row, min64(row + band, row_end));
        }
    if (has_duties(native, WHOLE_SUMS)) tgi_add_partial_sums(&sums, WHOLE_SUMS);
}

static void run_shares(void *context, int64_t begin, int64_t end, int worker)
{
    struct job *job = context;
    const struct native *native = job->native;
    struct frame *frame = (void *)(job->frames + (size_t)worker * (size_t)native->frame_bytes);
    begin_frame(job, frame);
    for (int share = (int)begin, part = share * native->parts / job->shares; share < end; share++) {
        if (native->table_count) tgi_begin_tables(native, frame, job->out, job->spares, share);
        for (; part < (share + 1) * native->parts / job->shares && is_as_expected(frame); part++)
            run_part(job, frame, part);
    }
    if (!is_as_expected(frame)) job->is_unexpected = true;
}

/* Most nests are so small that dividing their work would show. */
static inline bool run_one_block(const struct job *job, struct frame *frame)
{
    const struct native *native = job->native;
    begin_frame(job, frame);
    frame->row = frame->column = 0, frame->row_end = native->rows, frame->column_end = native->columns;
    run_stages(job, frame, native->rows * begin_strip(native, frame), native->columns > 1);
    return is_as_expected(frame);
}

static bool run_all_parts(struct job *job, int workers)
{
    const struct native *native = job->native;
    if (has_duties(native, PICKS) && !tgi_can_pick(native, job->in, job->out)) return false;
    if (native->total_count) tgi_begin_totals(native, job->totals);
    job->shares = native->table_count || workers == 1 ? workers : native->parts;
    if (workers > 1)
        tgi_run_on_workers(run_shares, job, job->shares, 1, workers);
    else
        run_shares(job, 0, 1, 0);
    if (job->is_unexpected) return false;
    if (workers > 1) tgi_add_spare_tables(native, job->out, job->spares, workers);
    return !native->total_count || tgi_end_totals(native, job->totals, job->out);
}

/* No more of them than can save what their spare tables cost. */
static int workers_for(const struct native *native)
{
    enum { SPARE_BYTES_A_NANOSECOND = 10 };
    int workers = tgi_workers_for(native->parts, native->work);
    while (workers > 1 && (double)native->spare_bytes * workers > native->work * SPARE_BYTES_A_NANOSECOND)
        workers--;
    return workers;
}

tg_status tgi_run_native(const struct native *native, const struct call *call, bool *is_done)
{
    struct job job;
    if (!begin_job(&job, native, call->in, call->out)) return TG_OK;
    int workers = native->parts > 1 ? workers_for(native) : 1;
    size_t frame_bytes = (size_t)workers * (size_t)native->frame_bytes,
           spare_bytes = (size_t)(workers - 1) * native->spare_bytes,
           bytes = frame_bytes + spare_bytes + 2 * (size_t)native->total_count * sizeof *job.totals;
    _Alignas(BLOCK_ALIGNMENT) char small[SMALL_BYTES];
    char *large = bytes > sizeof small ? tgi_alloc(1, bytes, call->who) : NULL;
    if (!(job.frames = bytes > sizeof small ? large : small)) return TG_ERROR_MEMORY;
    job.spares = job.frames + frame_bytes, job.totals = (void *)(job.spares + spare_bytes);
    *is_done = native->is_one_block ? run_one_block(&job, (void *)job.frames) : run_all_parts(&job, workers);
    if (large) tgi_free(large);
    return TG_OK;
}

/* ---- A scan ---- */

static inline void copy_real(void *to, const void *from, size_t size)
{
    if (size == sizeof(double))
        memcpy(to, from, sizeof(double));
    else
        memcpy(to, from, sizeof(float));
}

static void begin_carry(const struct native *native, struct frame *frame, const struct duty *duty)
{
    const struct access *at = &duty->start;
    void *home = (char *)frame + duty->home,
         *first = element_at((void *)frame->buffers[at->buffer], at->offset, at->dtype);
    if (at->dtype == native->dtype) {
        copy_real(home, first, dtype_size(at->dtype));
    } else if (at->dtype == TG_BOOL) {
        memset(home, *(char *)first ? -1 : 0, dtype_size(native->dtype));
    } else {
        double number = (double)whole_at(first, 0, at->dtype);
        set_real_at(home, 0, native->dtype, number);
        if (fabs(number) >= whole_limit(native->dtype, at->dtype)) *frame->is_as_expected = 0;
    }
}

static void end_carry(const struct native *native, const struct frame *frame, const struct duty *duty)
{
    const struct access *at = &duty->expression.access;
    const char *home = (const char *)frame + duty->home;
    char *last = element_at((void *)frame->buffers[at->buffer], at->offset, at->dtype);
    if (at->dtype == native->dtype)
        copy_real(last, home, dtype_size(at->dtype));
    else if (at->dtype == TG_BOOL)
        *last = (char)(*home & 1);
    else
        tgi_convert(last, at->dtype, home, native->dtype, 1);
}

static inline void aim_at_steps(struct frame *frame, int64_t first, int64_t count, bool reverse)
{
    frame->turn = reverse ? count - 1 : 0, frame->first_step = reverse ? -1 : 1;
    frame->column = first + frame->turn, frame->column_end = reverse ? first - 1 : first + count;
}

/* Only the last stage has the carries, so the others can have a step in each lane. */
static inline void run_steps(const struct job *job, struct frame *frame, int64_t first, int64_t count,
                             bool reverse)
{
    const struct native *native = job->native;
    bool has_vectors = count >= native->lanes;
    if (has_vectors) {
        aim_at_steps(frame, first, count, false);
        run_stages(job, frame, begin_strip(native, frame), true);
    }
    aim_at_steps(frame, first, count, reverse);
    size_t last = native->stages[native->stage_count - 1].entries[false];
    if (!has_vectors)
        run_stages(job, frame, count, false);
    else if (last)
        call_stage(native->code + last, frame, native->code);
}

/* Returns how many it has taken. Without loops in the stages, every instruction here is paid for in each step.
 */
NEVER_INLINE static int64_t run_steps_singly(const struct job *job, struct frame *frame,
                                             const struct loop_steps *scan, const char *goes_on)
{
    int64_t taken = 0, steps = scan->count, step = frame->first_step = scan->reverse ? -1 : 1;
    frame->column_end = scan->reverse ? steps - 1 : 0;
    if (job->native->opening) call_stage(job->native->code + job->native->opening, frame, job->native->code);
    for (; taken < steps && (!goes_on || (*goes_on && is_as_expected(frame))); taken++) {
        frame->column = frame->column_end, frame->column_end += step;
        run_stages(job, frame, 1, false);
    }
    return taken;
}

/* Returns whether it has come to its end. */
static bool run_scan(const struct job *job, struct frame *frame, struct loop_steps *scan)
{
    const struct native *native = job->native;
    const char *goes_on = scan->is_while ? (char *)frame + native->duties[CARRIES].first->home : NULL;
    int64_t taken = 0, steps = scan->count;
    bool goes_singly = native->block == 1 || (goes_on && !can_stop(native));
    frame->stop = goes_on ? &frame->column_end : &frame->row_end; /* which a scan does not use */
    if (goes_singly) taken = run_steps_singly(job, frame, scan, goes_on);
    while (!goes_singly && taken < steps && (!goes_on || *goes_on) && is_as_expected(frame)) {
        int64_t count = min64(native->block, steps - taken);
        run_steps(job, frame, scan->reverse ? steps - taken - count : taken, count, scan->reverse);
        taken = goes_on ? frame->column_end : taken + count;
    }
    if (!is_as_expected(frame) || (goes_on && *goes_on)) return false;
    scan->count = taken;
    return true;
}

tg_status tgi_scan_natively(const struct native *native, const struct call *call, struct loop_steps *scan,
                            bool *is_done)
{
    struct job job;
    if (!begin_job(&job, native, call->in + 1, call->out)) return TG_OK;
    SCOPED struct frame *frame = tgi_alloc(1, (size_t)native->frame_bytes, call->who);
    if (!frame) return TG_ERROR_MEMORY;
    begin_frame(&job, frame);
    struct duties carries = native->duties[CARRIES];
    for (const struct duty *duty = carries.first; duty < carries.end; duty++) begin_carry(native, frame, duty);
    *is_done = run_scan(&job, frame, scan);
    for (const struct duty *duty = carries.first; duty < carries.end; duty++) end_carry(native, frame, duty);
    return TG_OK;
}
