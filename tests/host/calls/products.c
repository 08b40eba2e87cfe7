#include "tests/host/calls/arguments.h"

void call_products(void)
{
    CALL(tg_matmul, matrix(), matching());
    CALL(tg_matmul_with, matrix(), matching(), true, true);
    CALL(tg_einsum, GIVEN("ii,ij->j"), PAIR(matrix(), matching()), two());
    CALL(tg_dense, matrix(), matching(), bias(), name("elu"));
    CALL_AS("elu", tg_dense_with, matrix(), matching(), bias(), name("elu"), ALPHA, (int)amount(1));
}
