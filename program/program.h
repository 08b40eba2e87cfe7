/* What a program is. */
#ifndef TAPEGRAD_PROGRAM_PROGRAM_H
#define TAPEGRAD_PROGRAM_PROGRAM_H

#include "program/replay/plan.h"
#include "program/tracing/cache.h"
#include "runtime/platform/object.h"

/* What a steady step has made, under a hash of how, and of the values that it was made from. */
struct kept {
    uint64_t key;
    struct block *buffer;
};

/* All that one run at a time needs. Threads that run a program at once have one each, and share the plans. */
struct workspace {
    struct cache cache;
    struct block *arena;
    struct block *scratch; /* see heap->stash */
    struct kept *kept;     /* with no buffer once it is dropped */
    struct id_map places;
    size_t kept_count, kept_capacity;
    uint64_t drops; /* counts what has left `kept` */
};

/* A script's own part of that. */
struct replay {
    struct shared shared;
    struct workspace *workspace;
    struct run *run;
    size_t bytes;   /* that it counts as live beside the run's */
    uint64_t *keys; /* of what it keeps; 0 until then */
    int kept_count;
    int *feeds, feed_count; /* the sources that steady steps read */
    uint64_t stamp, drops;  /* of their values, and of the workspace, when those steps last ran */
    double *seconds;
};

enum { MOST_WORKSPACES = 64 };

struct program {
    struct step_function function;
    _Atomic int holders;
    bool checks, is_timed;
    unsigned promises;                               /* how often checking has been turned off */
    struct workspace *_Atomic idle[MOST_WORKSPACES]; /* one thread at a time uses only the first */
};

/* Runs the plan of what was traced. */
tg_status tgi_replay(struct workspace *workspace, const struct tracing *tracing, tg_tensor **outputs,
                     bool is_timed);

/* The script of the latest run, whose workspace is taken until the variable's block is left. NULL, with the
 * error set, if there is none. */
struct latest {
    struct program *program;
    struct workspace *workspace;
    const struct script *script;
};
struct latest tgi_latest_of(const tg_program *program, const char *who);
void tgi_end_latest(const struct latest *latest);
#define LATEST ON_EXIT(tgi_end_latest) struct latest

#endif
