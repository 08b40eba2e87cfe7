/* Plans a swing-up from another start with the iteration that cartpole.c has exported, and without the library.
 */
#include <ilqr.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { STATE = 4, HORIZON = 100, ITERATIONS = 100 };

int main(void)
{
    static ilqr_state state;
    const double start[STATE] = {0.5, 2.9, 0, 0};
    double forces[HORIZON] = {0}, better[HORIZON], last[STATE], cost = 0, distance = 0;
    ilqr_init(&state);
    for (int i = 0; i < ITERATIONS; i++) {
        if (ilqr_run(&state, start, forces, better, last, &cost) != 0) return 1;
        memcpy(forces, better, sizeof forces);
    }
    for (int i = 0; i < STATE; i++) distance = hypot(distance, last[i]);
    printf("cost %.3f; the last state is %.4f from upright and at rest\n", cost, distance);
    return distance < 0.05 ? 0 : 1;
}
