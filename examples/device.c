/* Runs the step that export_c.c has exported, with no library. Out in the field the circle moves, and the
 * network follows it. This builds as it is for a desktop, for WebAssembly and for a microcontroller:
 *
 *     cc -O2 -I. device.c learner.c -lm */
#include <learner.h>
#include <stdio.h>

enum { BATCH = learner_input1_size };

static learner_state state;

/* Stands for a sensor: from -1 to 1. */
static float measure(void)
{
    static uint32_t noise = 1;
    noise = noise * 1664525 + 1013904223;
    return (float)(noise >> 8) * 0x1p-23F - 1;
}

/* Gives the percentage of points that the network got right before it learned from them. */
static int learn(const char *phase, float centre, int steps)
{
    int right = 0;
    for (int step = 0; step < steps; step++) {
        float points[BATCH][2], loss = 0;
        int32_t classes[BATCH], guesses[BATCH];
        for (int i = 0; i < BATCH; i++) {
            float x = points[i][0] = measure(), y = points[i][1] = measure();
            classes[i] = (x - centre) * (x - centre) + y * y < 0.7F * 0.7F;
        }
        if (learner_run(&state, &points[0][0], classes, &loss, guesses) != 0) return 0;
        for (int i = 0; i < BATCH; i++) right += guesses[i] == classes[i];
    }
    printf("%s: %d%% right\n", phase, 100 * right / (steps * BATCH));
    return 100 * right / (steps * BATCH);
}

int main(void)
{
    learner_init(&state);
    state.optimizer0_rate = 0; /* only look */
    int as_trained = learn("as trained", 0, 20), after_move = learn("after the circle has moved", 0.4F, 20);
    state.optimizer0_rate = 0.005;
    learn("while learning", 0.4F, 400);
    int at_end = learn("after learning", 0.4F, 20);
    return as_trained >= 90 && after_move < 80 && at_end >= 90 ? 0 : 1;
}
