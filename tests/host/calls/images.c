#include "tests/host/calls/arguments.h"

static tg_tensor *images(void) { return floats(TG_DIMS(2, 2, 2, 2)); }
static tg_dims steps(void) { return dims(TG_DIMS(amount(1), 1), "9"); }
static tg_dims padding(void) { return dims(TG_DIMS(amount(0), 0, 0, 0), "'padding'"); }
static tg_tensor *volumes(void) { return floats(TG_DIMS(2, 2, 2, 2, 2)); }
static tg_dims deep_steps(void) { return dims(TG_DIMS(amount(1), 1, 1), "9"); }
static tg_dims deep_padding(void) { return dims(TG_DIMS(amount(0), 0, 0, 0, 0, 0), "'padding'"); }

#define OPTIONS(...) (&(tg_conv_options){steps(), steps(), padding(), __VA_ARGS__})

static void call_convolutions(void)
{
    CALL(tg_conv2d, images(), images(), bias(), padding(), name("elu"));
    CALL_AS("elu", tg_conv2d_with, images(), images(), bias(), steps(), steps(), padding(), name("elu"), ALPHA,
            (int)amount(1));
    CALL(tg_depthwise_conv2d, images(), images(), steps(), steps(), padding());
    CALL(tg_conv2d_transpose, images(), images(), shape(TG_DIMS(2, 3, 3, 2)), steps(), padding());
    CALL(tg_conv1d, floats(TG_DIMS(2, 2, 2)), floats(TG_DIMS(2, 2, 2)), amount(1), amount(1),
         dims(TG_DIMS(amount(0), 1), "'padding'"));
    CALL(tg_conv3d, volumes(), volumes(), bias(), deep_padding(), name("elu"));
    CALL(tg_conv, images(), floats(TG_DIMS(2, 2, 1, 2)), bias(), OPTIONS(.groups = amount(2)));
    CALL(tg_conv_transpose, images(), images(), bias(), OPTIONS(.output_padding = steps()));
    CALL(tg_depthwise_conv2d_with, images(), floats(TG_DIMS(2, 2, 2, 1)), bias(), OPTIONS(.activation = "elu"));
}

static void call_neighbours(void)
{
    CALL(tg_resize, images(), steps());
    CALL(tg_resize_with, images(), steps(), EITHER(TG_RESIZE_NEAREST, (tg_resize_method)7, "7"), true);
    CALL(tg_lrn, images(), amount(1), 1, 1, 0.5);
    CALL(tg_dilation2d, images(), floats(TG_DIMS(2, 2, 2)), steps(), steps(), padding());
    CALL(tg_space_to_batch, handle(ones(TG_FLOAT32, TG_DIMS(2, 2, 2, 2))), steps());
    CALL(tg_batch_to_space, handle(ones(TG_FLOAT32, TG_DIMS(2, 2, 2, 2))), steps());
}

void call_images(void)
{
    CALL(tg_max_pool, images(), steps());
    CALL(tg_avg_pool, images(), steps());
    CALL(tg_max_pool_with, images(), steps(), steps(), padding());
    CALL(tg_avg_pool_with, images(), steps(), steps(), padding());
    CALL(tg_max_pool3d, volumes(), deep_steps(), deep_steps(), deep_padding());
    CALL(tg_avg_pool3d, volumes(), deep_steps(), deep_steps(), deep_padding());
    call_convolutions();
    call_neighbours();
}
