#include "program/trace/trace.h"

#include "ops/registry.h"

struct room {
    struct room *next;
    size_t used, size;
    max_align_t bytes[];
};

void *tgi_trace_alloc(struct trace *trace, size_t bytes, const void *from, const char *who)
{
    enum { FIRST_ROOM = 2 << 10, LARGEST_ROOM = 128 << 10 };
    size_t taken = (size_t)round_up((int64_t)bytes, _Alignof(max_align_t));
    struct room *room = trace->rooms;
    if (!room || room->size - room->used < taken) {
        size_t size =
            (size_t)max64((int64_t)taken, room ? min64(2 * (int64_t)room->size, LARGEST_ROOM) : FIRST_ROOM);
        if (!(room = tgi_alloc(1, sizeof *room + size, who))) return NULL;
        *room = (struct room){trace->rooms, 0, size};
        trace->rooms = room;
    }
    char *start = (char *)room->bytes + room->used;
    room->used += taken;
    return from ? memcpy(start, from, bytes) : memset(start, 0, bytes);
}

/* The array, with room for one more; or NULL. */
static void *with_room(void *array, int count, size_t *capacity, size_t size, const char *who)
{
    if (count == NEVER - 1)
        return tgi_fail_null(TG_ERROR_MEMORY, "%s: a program cannot have more than %d steps or tensors", who,
                             count);
    return (size_t)count < *capacity ? array : tgi_grow(array, capacity, (size_t)count + 1, size, who);
}

tg_status tgi_open_trace(struct trace *trace, const char *who)
{
    if (!trace->terms) trace->terms = with_room(NULL, 0, &trace->term_capacity, sizeof *trace->terms, who);
    if (trace->terms && !trace->steps)
        trace->steps = with_room(NULL, 0, &trace->step_capacity, sizeof *trace->steps, who);
    return trace->terms && trace->steps ? TG_OK : TG_ERROR_MEMORY;
}

int tgi_add_term(struct trace *trace, const struct value *value, enum origin origin, const char *who)
{
    struct term term = {.value = *value, .origin = origin, .varies = origin != CONSTANT};
    struct term *terms = with_room(trace->terms, trace->term_count, &trace->term_capacity, sizeof *terms, who);
    if (!terms) return NO_TERM;
    if (origin == CONSTANT)
        hold_buffer(term.value.buffer);
    else
        term.value.data = term.value.buffer = NULL;
    trace->terms = terms;
    terms[trace->term_count] = term;
    return trace->term_count++;
}

struct step *tgi_add_step(struct trace *trace, struct step step)
{
    size_t list_bytes = (size_t)(step.count + result_count(&step) + step.written_count) * sizeof(int);
    struct step *steps =
        with_room(trace->steps, trace->step_count, &trace->step_capacity, sizeof *steps, step.who);
    if (steps) trace->steps = steps;
    if (!steps || !(step.in = tgi_trace_alloc(trace, list_bytes, NULL, step.who)) ||
        !(step.attrs = tgi_trace_alloc(trace, step.attrs_size, step.attrs, step.who)))
        return NULL;
    memset(step.in, NO_TERM, list_bytes);
    step.out = step.in + step.count;
    step.overwritten = step.out + result_count(&step);
    trace->calls_user |= step.action && step.action->calls_user;
    steps[trace->step_count] = step;
    return &steps[trace->step_count++];
}

tg_status tgi_add_filled_term(struct trace *trace, const struct value *value, int *term, const char *who)
{
    struct thread *thread = tgi_thread();
    struct value element = {value->data, .size = 1, .dtype = value->dtype};
    if (tgi_copy_elements(thread, &element, who)) return TG_ERROR_MEMORY;
    tg_dims shape = value->shape;
    struct step *step = tgi_add_step(
        trace, (struct step){KERNEL_STEP, tgi_builtin_op("broadcast_to"), .who = "tg_fill", .attrs = &shape,
                             .attrs_size = sizeof shape, .count = 1, .out_count = 2});
    bool has_failed = !step || (*step->in = tgi_add_term(trace, &element, CONSTANT, who)) == NO_TERM ||
                      (*term = *step->out = tgi_add_term(trace, value, COMPUTED, who)) == NO_TERM;
    release_value(thread, &element);
    if (!has_failed) trace->terms[*term].varies = false;
    return has_failed ? TG_ERROR_MEMORY : TG_OK;
}

void tgi_free_trace(struct trace *trace)
{
    for (int i = 0; i < trace->term_count; i++)
        if (trace->terms[i].origin == CONSTANT) release_value(tgi_thread(), &trace->terms[i].value);
    for (struct room *room = trace->rooms, *next = NULL; room; room = next) {
        next = room->next;
        tgi_free(room);
    }
    tgi_free(trace->terms);
    tgi_free(trace->steps);
    *trace = (struct trace){0};
}
