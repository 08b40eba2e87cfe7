/* Groups: variables with a rate and a weight decay of their own. */
#include "nn/model.h"
#include "train/optimizers/optimizer.h"

static tg_status check_group(const struct optimizer *optimizer, struct group group, const char *who)
{
    if (!optimizer || !tgi_is_in_range(group.rate_factor, NOT_NEGATIVE, who, "rate_factor") ||
        !tgi_is_in_range(group.weight_decay, NOT_NEGATIVE, who, "weight_decay"))
        return tg_error();
    if (!optimizer->method.search) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: %s cannot have groups, because its steps span all variables", who,
                   optimizer->method.name);
}

/* The places must be freed even after a failure. */
static tg_status number_variables(const struct optimizer *optimizer, struct id_map *numbers, const char *who)
{
    for (int i = 0; i < optimizer->count; i++)
        if (tgi_map(numbers, (uintptr_t)optimizer->variables[i], i, who)) return tg_error();
    return TG_OK;
}

tg_status tg_optimizer_set_group(tg_optimizer *optimizer, tg_tensor *const *variables, int count,
                                 double rate_factor, double weight_decay)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    struct group group = {rate_factor, weight_decay};
    if (check_group(self, group, __func__) || !tgi_is_array(variables, count, __func__, "variables"))
        return tg_error();
    struct id_map numbers = {0};
    tg_status status = number_variables(self, &numbers, __func__);
    for (int i = 0; status == TG_OK && i < count; i++)
        if (!value_of(variables[i], __func__, "variables"))
            status = tg_error();
        else if (tgi_look_up(&numbers, (uintptr_t)variables[i]) < 0)
            status =
                tg_fail(TG_ERROR_ARGUMENT, "%s: number %d of 'variables' is not the optimizer's", __func__, i);
    for (int i = 0; status == TG_OK && i < count; i++)
        self->members[tgi_look_up(&numbers, (uintptr_t)variables[i])].group = group;
    tgi_free(numbers.places);
    return status;
}

tg_status tg_optimizer_set_group_by_name(tg_optimizer *optimizer, tg_model *model, const char *pattern,
                                         double rate_factor, double weight_decay)
{
    struct optimizer *self = optimizer_of(optimizer, __func__);
    struct group group = {rate_factor, weight_decay};
    const struct part *part = check_group(self, group, __func__) ? NULL : part_of(model, __func__);
    if (!part || tgi_check_pattern(part, pattern, __func__)) return tg_error();
    struct id_map numbers = {0};
    tg_status status = number_variables(self, &numbers, __func__);
    bool has_any = false;
    for (size_t i = 0; status == TG_OK && i < part->model->count; i++) {
        int number = tgi_look_up(&numbers, (uintptr_t)part->model->entries[i].variable);
        if (number < 0 || !name_in(part, i) || !tgi_matches(pattern, name_in(part, i))) continue;
        self->members[number].group = group;
        has_any = true;
    }
    tgi_free(numbers.places);
    if (status || has_any) return status;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: none of the optimizer's variables matches '%s'", __func__, pattern);
}
