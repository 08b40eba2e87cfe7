/* A nest as machine code, which is a shortcut and never the only way: where it cannot be made, or meets what it
 * does not expect, the caller runs the steps' own kernels. */
#ifndef TAPEGRAD_PROGRAM_NATIVE_NATIVE_H
#define TAPEGRAD_PROGRAM_NATIVE_NATIVE_H

#include "program/trace/trace.h"

struct native;

/* False under TAPEGRAD_NATIVE=0, on the portable target, and once the host has refused executable memory. */
bool tgi_can_make_native(void);

/* For the trace of a tgi_nest_op or the body of a loop. *made stays NULL if that has no nest, or if kernels
 * would be faster. Adds the memory that it keeps to *bytes. */
tg_status tgi_make_native(const struct trace *trace, struct native **made, size_t *bytes, const char *who);
void tgi_free_native(struct native *native);

/* These leave the results undefined unless they set *is_done. */
tg_status tgi_run_native(const struct native *native, const struct call *call, bool *is_done);

struct loop_steps {
    int64_t count; /* for a while: the most, and when it is done how many it took */
    bool reverse, is_while;
};

/* The call's first input is not the body's. */
tg_status tgi_scan_natively(const struct native *native, const struct call *call, struct loop_steps *scan,
                            bool *is_done);

#endif
