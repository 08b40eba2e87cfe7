#include "tests/embedding/calls/arguments.h"

static tg_tensor *images(void) { return floats(TG_DIMS(2, 2, 2, 2)); }
static tg_dims steps(void) { return dims(TG_DIMS(amount(1), 1), "9"); }
static tg_dims padding(void) { return dims(TG_DIMS(amount(0), 0, 0, 0), "'padding'"); }

void call_images(void)
{
    CALL(tg_conv2d, images(), images(), bias(), padding(), name("elu"));
    CALL_AS("elu", tg_conv2d_with, images(), images(), bias(), steps(), steps(), padding(), name("elu"), ALPHA,
            (int)amount(1));
    CALL(tg_depthwise_conv2d, images(), images(), steps(), steps(), padding());
    CALL(tg_conv2d_transpose, images(), images(), shape(TG_DIMS(2, 3, 3, 2)), steps(), padding());
    CALL(tg_conv1d, floats(TG_DIMS(2, 2, 2)), floats(TG_DIMS(2, 2, 2)), amount(1), amount(1),
         dims(TG_DIMS(amount(0), 1), "'padding'"));
    CALL(tg_max_pool, images(), steps());
    CALL(tg_avg_pool, images(), steps());
    CALL(tg_max_pool_with, images(), steps(), steps(), padding());
    CALL(tg_avg_pool_with, images(), steps(), steps(), padding());
}
