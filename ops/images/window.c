#include "ops/images/window.h"

/* Keeps every product of two such numbers within int64. */
enum { LARGEST_SETTING = INT32_MAX };

tg_status tgi_parse_padding(const struct attr *attr, const tg_attr *value, void *field,
                            struct given_attrs *given)
{
    tg_dims *padding = field;
    if (value->kind == TG_ATTR_DIMS) {
        *padding = value->as.dims;
        return TG_OK;
    }
    if (tgi_check_attr_kind(attr, value, given->who)) return TG_ERROR_ARGUMENT;
    *padding = same_text(value->as.text, "same") ? TG_PADDING_SAME : TG_PADDING_VALID;
    if (same_text(value->as.text, "same") || same_text(value->as.text, "valid")) return TG_OK;
    return tg_fail(TG_ERROR_ARGUMENT, "%s: attribute 'padding' must be 'valid', 'same' or dims, but got '%s'",
                   given->who, value->as.text);
}

static bool holds_settings(const tg_dims *dims, int count, int64_t least)
{
    bool is_valid = dims->count == count;
    for (int i = 0; is_valid && i < count; i++)
        is_valid = dims->at[i] >= least && dims->at[i] <= LARGEST_SETTING;
    return is_valid;
}

tg_status tgi_check_pair(const tg_dims *dims, bool may_be_empty, const char *who, const char *name)
{
    if (holds_settings(dims, 2, 1) || (may_be_empty && dims->count == 0)) return TG_OK;
    if (tgi_check_dims(dims, who, name)) return tg_error();
    return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' must be two numbers from 1 to %d, but got %s", who, name,
                   LARGEST_SETTING, DIMS_TEXT(dims));
}

static tg_status check_padding(const tg_dims *padding, const char *who)
{
    if (padding->count == TG_PADDING_VALID.count || padding->count == TG_PADDING_SAME.count ||
        holds_settings(padding, 4, 0))
        return TG_OK;
    if (tgi_check_dims(padding, who, "padding")) return tg_error();
    return tg_fail(TG_ERROR_ARGUMENT,
                   "%s: 'padding' must be valid, same or a count of 0 or more for each side, but got %s", who,
                   DIMS_TEXT(padding));
}

static bool make_axis(struct window_axis *axis, int index, int64_t input, int64_t taps,
                      const struct window_attrs *attrs)
{
    if (taps < 1 || taps > LARGEST_SETTING) return false;
    *axis = (struct window_axis){input,
                                 0,
                                 taps,
                                 attrs->strides.count ? attrs->strides.at[index] : 1,
                                 attrs->dilations.count ? attrs->dilations.at[index] : 1,
                                 0};
    int64_t span = (taps - 1) * axis->dilation + 1, padded = input;
    if (attrs->padding.count == TG_PADDING_SAME.count) {
        axis->output = divide_up(input, axis->stride);
        axis->padding = max64((axis->output - 1) * axis->stride + span - input, 0) / 2;
        return true;
    }
    if (attrs->padding.count > 0) {
        axis->padding = attrs->padding.at[index ? 2 : 0];
        padded += axis->padding + attrs->padding.at[index ? 3 : 1];
    }
    axis->output = (padded - span) / axis->stride + 1;
    return padded >= span;
}

tg_status tgi_make_window(struct window *window, const tg_dims *images, int64_t taps_down, int64_t taps_across,
                          const struct window_attrs *attrs, const char *who)
{
    if (tgi_check_pair(&attrs->strides, true, who, "strides") ||
        tgi_check_pair(&attrs->dilations, true, who, "dilations") || check_padding(&attrs->padding, who))
        return tg_error();
    window->images = images->at[0];
    window->channels = images->at[3];
    if (make_axis(&window->down, 0, images->at[1], taps_down, attrs) &&
        make_axis(&window->across, 1, images->at[2], taps_across, attrs))
        return TG_OK;
    return tg_fail(TG_ERROR_SHAPE, "%s: a window of %s does not fit in images of shape %s", who,
                   DIMS_TEXT(&TG_DIMS(taps_down, taps_across)), DIMS_TEXT(images));
}
