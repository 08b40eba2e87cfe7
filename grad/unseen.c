#include "grad/unseen.h"

tg_status tgi_hold_another(struct held_values *held, const struct value *value, const char *who)
{
    if (held->count == held->capacity) {
        struct value *at = tgi_grow(held->at, &held->capacity, 1, sizeof *at, who);
        if (!at) return TG_ERROR_MEMORY;
        held->at = at;
    }
    hold_value(&held->at[held->count++], value);
    return TG_OK;
}

void tgi_release_values(struct held_values *held)
{
    for (size_t i = 0; i < held->count; i++) release_value(tgi_thread(), &held->at[i]);
    tgi_free(held->at);
}

tg_status tgi_note_taken(struct unseen *unseen, const struct value *value, const char *who)
{
    if (!unseen->watcher.notice || !value || !dtype_in(value->dtype, DIFFERENTIABLE_DTYPES) ||
        tgi_look_up(&unseen->known, value->id) >= 0)
        return TG_OK;
    return tgi_map(&unseen->known, value->id, 0, who) ? TG_ERROR_MEMORY
                                                      : tgi_hold_another(&unseen->taken, value, who);
}

static tg_status notice(struct watcher *watcher, const struct event *event)
{
    struct unseen *unseen = (struct unseen *)watcher;
    if (event->kind == READS_ELEMENTS) return tgi_note_taken(unseen, value_at(event->tensor), event->who);
    if (event->kind != RAN_OP || !unseen->in_ops) return TG_OK;
    const struct call *call = event->call;
    bool is_cut = all_pauses(call->thread) > unseen->pauses || call->op->gradient == tgi_zero_gradient;
    for (int i = 0; !is_cut && i < call->count; i++)
        if (tgi_note_taken(unseen, call->in[i], event->who)) return TG_ERROR_MEMORY;
    for (int i = 0; i < call->result_count; i++)
        if (tgi_map(&unseen->known, call->out[i].id, 0, event->who)) return TG_ERROR_MEMORY;
    return TG_OK;
}

tg_status tgi_open_callback(struct unseen *unseen, const char *who)
{
    struct thread *thread = tgi_thread();
    if (tell(thread, OPENS_CALLBACK, who, NULL)) return tg_error();
    unseen->pauses = all_pauses(thread);
    if (unseen->watcher.notice) begin_watching(thread, &unseen->watcher);
    return TG_OK;
}

void tgi_close_callback(struct unseen *unseen, const char *who)
{
    struct thread *thread = tgi_thread();
    if (unseen->watcher.notice) end_watching(thread);
    tell(thread, CLOSES_CALLBACK, who, NULL);
}

struct unseen tgi_new_unseen(bool in_ops)
{
    return (struct unseen){{keeps_derivatives(tgi_thread()) ? notice : NULL}, in_ops};
}

void tgi_free_unseen(struct unseen *unseen)
{
    tgi_free(unseen->known.places);
    tgi_release_values(&unseen->taken);
}

tg_tensor *tgi_tie_unseen(const struct op *op, tg_tensor *x, const struct unseen *unseen, const char *who)
{
    const struct held_values *taken = &unseen->taken;
    if (!x || taken->count == 0) return x;
    SCOPED tg_tensor **inputs = tgi_alloc(1 + taken->count, sizeof(void *), who);
    if (!inputs) return NULL;
    *inputs = x;
    for (size_t i = 0; i < taken->count; i++) inputs[1 + i] = tgi_handle_to(tgi_thread(), &taken->at[i], who);
    return tgi_run(op, inputs, 1 + (int)taken->count, NULL);
}

void tgi_refuse_unseen(const struct node *node, tg_tensor *dy, tg_tensor **dx)
{
    *dx = dy;
    for (int i = 1; i < node->count; i++) {
        if (!node->wanted[i]) continue;
        dx[i] = tgi_fail_null(TG_ERROR_GRADIENT, "%s: gradient function not found for %s", node->who,
                              (const char *)node->op->family);
        return;
    }
}
