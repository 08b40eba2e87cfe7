#include "program/native/tables.h"

#include "ops/elements/moves.h"
#include "ops/indexing/indexing.h"
#include "runtime/platform/pool.h"

static inline size_t room_for(const struct value *table)
{
    return (size_t)round_up((int64_t)bytes_of(table), BLOCK_ALIGNMENT);
}

COLD tg_status tgi_list_tables(const struct schedule *schedule)
{
    const struct nest *nest = schedule->nest;
    struct native *native = schedule->native;
    if (!(native->tables =
              store_array(&native->storage, count_of(native, PICKS), sizeof(int), NULL, schedule->who)))
        return TG_ERROR_MEMORY;
    for (const struct expression *x = nest->expressions; x < end_of_expressions(nest); x++) {
        if (x->opcode != DO_ADD_TO) continue;
        int result = x->access.buffer - native->input_count, index = 0;
        while (index < native->table_count && native->tables[index] != result) index++;
        if (index < native->table_count) continue;
        native->tables[native->table_count++] = result;
        native->spare_bytes += room_for(value_in(schedule->trace, schedule->trace->outputs[result]));
    }
    return TG_OK;
}

bool tgi_can_pick(const struct native *native, const struct value *const *in, const struct value *out)
{
    for (const struct duty *duty = native->duties[PICKS].first; duty < native->duties[PICKS].end; duty++) {
        const struct access *at = &duty->expression.access;
        const struct value *indices = in[at->indices], *table = at->buffer < native->input_count
                                                                    ? in[at->buffer]
                                                                    : &out[at->buffer - native->input_count];
        if (!tgi_are_in_range(indices, table->size / at->row_stride) ||
            (duty->expression.opcode == DO_ADD_TO && native->dtype == TG_FLOAT32 &&
             tgi_has_frequent_index(indices)))
            return false;
    }
    return true;
}

void tgi_begin_tables(const struct native *native, struct frame *frame, const struct value *out, char *spares,
                      int64_t share)
{
    size_t at = (size_t)(share - 1) * native->spare_bytes;
    for (const int *result = native->tables; result < native->tables + native->table_count; result++) {
        void *table = share == 0 ? out[*result].data : spares + at;
        frame->buffers[native->input_count + *result] = (uintptr_t)memset(table, 0, bytes_of(&out[*result]));
        at += room_for(&out[*result]);
    }
}

struct adding {
    const struct value *table;
    const char *first; /* of its spares */
    int64_t stride, count;
};

static void add_range(void *context, int64_t begin, int64_t end, UNUSED int worker)
{
    const struct adding *job = context;
    tg_dtype dtype = job->table->dtype;
    move_loops(dtype)->add(&(struct moves){element_at(job->table->data, begin, dtype), 0,
                                           const_element_at(job->first, begin, dtype), job->stride, job->count,
                                           (end - begin) * (int64_t)dtype_size(dtype)});
}

void tgi_add_spare_tables(const struct native *native, const struct value *out, const char *spares, int shares)
{
    struct adding job = {NULL, spares, (int64_t)native->spare_bytes, shares - 1};
    for (const int *result = native->tables; result < native->tables + native->table_count; result++) {
        job.table = &out[*result];
        tgi_run_on_workers(add_range, &job, job.table->size, BLOCK_ALIGNMENT, shares);
        job.first += room_for(job.table);
    }
}
