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

tg_status tgi_check_settings(const tg_dims *dims, int count, int64_t least, const char *who, const char *name)
{
    static const char *const counts[] = {"one number", "two numbers", "three numbers"};
    if (holds_settings(dims, count, least)) return TG_OK;
    if (tgi_check_dims(dims, who, name)) return tg_error();
    return tg_fail(TG_ERROR_ARGUMENT, "%s: '%s' must be %s from %d to %d, but got %s", who, name,
                   counts[count - 1], (int)least, LARGEST_SETTING, DIMS_TEXT(dims));
}

static bool is_same(const tg_dims *padding) { return padding->count == TG_PADDING_SAME.count; }

static tg_status check_attrs(const struct window_attrs *attrs, int rank, const char *who)
{
    static const char *const sides[] = {"two numbers, [left, right]",
                                        "four numbers, [top, bottom, left, right]",
                                        "six numbers, [front, back, top, bottom, left, right]"};
    const tg_dims *padding = &attrs->padding;
    if ((attrs->strides.count && tgi_check_settings(&attrs->strides, rank, 1, who, "strides")) ||
        (attrs->dilations.count && tgi_check_settings(&attrs->dilations, rank, 1, who, "dilations")))
        return tg_error();
    if (padding->count == TG_PADDING_VALID.count || is_same(padding) || holds_settings(padding, 2 * rank, 0))
        return TG_OK;
    if (tgi_check_dims(padding, who, "padding")) return tg_error();
    return tg_fail(TG_ERROR_ARGUMENT, "%s: 'padding' must be valid, same or %s, each from 0 to %d, but got %s",
                   who, sides[rank - 1], LARGEST_SETTING, DIMS_TEXT(padding));
}

static int64_t setting_at(const tg_dims *dims, int index, int64_t fallback)
{
    return dims->count > 0 ? dims->at[index] : fallback;
}

static bool find_output(struct window_axis *axis, int64_t input, bool pads_same, int64_t after)
{
    axis->input = input;
    if (pads_same) {
        axis->output = divide_up(input, axis->stride);
        axis->padding = max64((axis->output - 1) * axis->stride + span_of(axis) - input, 0) / 2;
        return true;
    }
    int64_t room = axis->padding + input + after - span_of(axis);
    axis->output = room / axis->stride + 1;
    return room >= 0;
}

static bool find_input(struct window_axis *axis, int64_t output, bool pads_same, int64_t after)
{
    if (output > MAX_ELEMENTS / axis->stride) return false;
    axis->output = output;
    if (pads_same) axis->padding = max64(span_of(axis) - axis->stride, 0) / 2;
    axis->input =
        (pads_same ? output * axis->stride : (output - 1) * axis->stride + span_of(axis) - axis->padding) -
        after;
    return axis->input >= 0;
}

/* Goes back from the outputs if `extra` is given. */
static tg_status make_window(struct window *window, const tg_dims *shape, const int64_t *taps,
                             const struct window_attrs *attrs, const tg_dims *extra, const char *who)
{
    int rank = shape->count - 2;
    if (check_attrs(attrs, rank, who)) return tg_error();
    const struct window_axis unit = {1, 1, 1, 1, 1};
    *window = (struct window){shape->at[0], last_length(shape), {unit, unit, unit}, rank};
    tg_dims size = {rank};
    bool fits = true;
    for (int i = 0; i < rank; i++) {
        struct window_axis *axis = &window->axes[WINDOW_AXES - rank + i];
        size.at[i] = axis->taps = taps[i];
        axis->stride = setting_at(&attrs->strides, i, 1);
        axis->dilation = setting_at(&attrs->dilations, i, 1);
        axis->padding = setting_at(&attrs->padding, 2 * i, 0);
        int64_t after = setting_at(&attrs->padding, 2 * i + 1, 0) - (extra ? setting_at(extra, i, 0) : 0);
        fits = fits && taps[i] >= 1 && taps[i] <= LARGEST_SETTING &&
               (extra ? find_input : find_output)(axis, shape->at[i + 1], is_same(&attrs->padding), after);
    }
    if (fits) return TG_OK;
    return tg_fail(TG_ERROR_SHAPE,
                   extra ? "%s: a window of %s with this padding makes no images of 'x', which has shape %s"
                         : "%s: a window of %s does not fit in images of shape %s",
                   who, DIMS_TEXT(&size), DIMS_TEXT(shape));
}

tg_status tgi_make_window(struct window *window, const tg_dims *images, const int64_t *taps,
                          const struct window_attrs *attrs, const char *who)
{
    return make_window(window, images, taps, attrs, NULL, who);
}

tg_status tgi_make_window_back(struct window *window, const tg_dims *outputs, const int64_t *taps,
                               const struct window_attrs *attrs, const tg_dims *extra, const char *who)
{
    if (extra->count && tgi_check_settings(extra, outputs->count - 2, 0, who, "output_padding"))
        return tg_error();
    return make_window(window, outputs, taps, attrs, extra, who);
}
