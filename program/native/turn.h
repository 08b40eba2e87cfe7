/* The instructions of one turn of a stage, which has the tasks from `first` up to `end`. */
#ifndef TAPEGRAD_PROGRAM_NATIVE_TURN_H
#define TAPEGRAD_PROGRAM_NATIVE_TURN_H

#include "program/native/pointers.h"

enum { NO_REGISTER = -1, MOST_SOURCES = 3 };

struct whereabouts {
    int reg;
    int32_t spill; /* 0 until it needs one */
    bool is_spilled;
    int next_use; /* while those are being found */
};

struct generator {
    const struct schedule *schedule;
    const struct expression *expressions;
    const struct encoder *encoder;
    struct code *code;
    struct whereabouts *values;
    int (*next_uses)[1 + MOST_SOURCES]; /* for each task: of its result, and of its sources after it */
    bool is_wide, has_loops, is_last_stage;
    int spill_lanes;
    int64_t column; /* in whole rows: of the vector in hand, or the first that shares its code */
    int holders[MOST_REGISTERS], needed_at[MOST_REGISTERS], pinned[MOST_REGISTERS];
    unsigned in_use, ever_used; /* by the task in hand, and by the stage */
    int state_count;            /* of the first registers */
    int truths;                 /* the register of frame->is_as_expected, if the stage has it */
    struct pointers pointers;
};

/* The constants, which start the code. */
void tgi_write_pool(const struct schedule *schedule, struct code *code);

/* Once for each stage, before the rest. */
void tgi_find_next_uses(struct generator *self, int first, int end);

/* Before the loops. Carries and partial sums get the first registers, if they are few, and numbers that never
 * change get those that are left over. */
void tgi_pin_state(struct generator *self, int first, int end);
void tgi_pin_constants(struct generator *self, int first, int end);

void tgi_take_turn(struct generator *self, int first, int end);

/* After the loops. */
void tgi_unpin(struct generator *self);

#endif
