#include "tests/host/calls/arguments.h"

static tg_reduction reduction(void) { return EITHER(TG_REDUCE_SUM, (tg_reduction)9, "reduction"); }

static tg_tensor *left_out(void) { return optional(TG_NO_TENSOR); }

/* With three inputs, and a state of two. */
static void call_recurrent(void)
{
    tg_tensor *h = NULL, *c = NULL;
    CALL(tg_lstm, floats(TG_DIMS(2, 2, 3)), floats(TG_DIMS(3, 8)), floats(TG_DIMS(2, 8)), left_out());
    CALL(tg_lstm_with, floats(TG_DIMS(2, 2, 3)), floats(TG_DIMS(3, 8)), floats(TG_DIMS(2, 8)), left_out(),
         left_out(), left_out(), optional(ones(TG_INT32, TG_DIMS(2))), true, &h, &c);
    CALL(tg_gru, floats(TG_DIMS(2, 2, 3)), floats(TG_DIMS(3, 6)), floats(TG_DIMS(2, 6)), left_out(),
         left_out());
    CALL(tg_gru_with, floats(TG_DIMS(2, 2, 3)), floats(TG_DIMS(3, 6)), floats(TG_DIMS(2, 6)), left_out(),
         left_out(), left_out(), optional(ones(TG_INT32, TG_DIMS(2))), true, &h);
}

void call_layers(void)
{
    call_recurrent();
    CALL(tg_batch_norm, matrix(), matching(), matching(), bias(), bias(), 1e-5);
    CALL(tg_layer_norm, matrix(), bias(), bias(), 1e-5);
    CALL(tg_group_norm, matrix(), bias(), bias(), amount(2), 1e-5);
    CALL(tg_rms_norm, matrix(), bias(), 1e-5);
    CALL(tg_attention, matrix(), matching(), matching(), true);
    CALL(tg_attention_with, matrix(), matching(), matching(), bias(),
         &(tg_attention_options){.dropout = positive(0.5), .generator = generator()});
    CALL(tg_softmax_cross_entropy, matrix(), matching());
    CALL(tg_softmax_cross_entropy_with, matrix(), matching(), reduction());
    CALL_AS("softmax_cross_entropy", tg_softmax_cross_entropy_with_options, matrix(), indices(),
            &(tg_cross_entropy_options){positive(0.5), -1, reduction(), true});
    CALL(tg_sigmoid_cross_entropy, matrix(), matching());
    CALL(tg_sigmoid_cross_entropy_with, matrix(), matching(), reduction());
    CALL(tg_mean_squared_error, matrix(), matching());
    CALL(tg_mean_squared_error_with, matrix(), matching(), reduction());
    CALL(tg_mean_absolute_error, matrix(), matching());
    CALL(tg_mean_absolute_error_with, matrix(), matching(), reduction());
    CALL(tg_huber_loss, matrix(), matching(), positive(1));
    CALL(tg_huber_loss_with, matrix(), matching(), positive(1), reduction());
}
