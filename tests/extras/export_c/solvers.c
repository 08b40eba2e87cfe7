/* Each solver with its gradient, and its failure. */
#include "tests/extras/export_c/builder.h"
#include "tests/solvers/problems.h"

START_TEST(solvers_export)
{
    begin_exports("solvers");
    struct way own[COUNT(ways)];
    for (int i = 0; i < PLAIN_WAYS; i++) {
        own[i] = ways[i];
        export_step(value_and_slope, &own[i], (tg_tensor *[]){number(2)}, 1, 2);
        expect_run((tg_tensor *[]){number(0.7)}, 1e-4, 0, NULL);
        expect_run((tg_tensor *[]){number(NAN)}, 1e-4, 0, NULL);
    }
    build_and_compare();
}
END_TEST

void add_tests(TCase *cases) { tcase_add_test(cases, solvers_export); }
