/* The loop form as C. */
#ifndef TAPEGRAD_EXTRAS_EXPORT_C_NESTS_H
#define TAPEGRAD_EXTRAS_EXPORT_C_NESTS_H

#include "extras/export_c/exporter.h"
#include "program/loops/form.h"

/* Puts a nest in the place of each group of steps that a C compiler does well with. */
tg_status tgi_fuse_frame(struct exporter *exporter, struct frame *frame);

/* For a step of tgi_nest_op. */
void tgi_write_nest(struct exporter *exporter, const struct step *step);

/* Leaves the count 0 unless the whole loop can be one nest. That starts as zeros, and is for tgi_free_nest. */
tg_status tgi_find_scan_nest(const struct exporter *exporter, const struct trace *body, struct nest *nest);

struct scan_form {
    const char *steps; /* an expression for their number, or for the limit of a while */
    const char *taken; /* for a while, the address that gets their number; else NULL */
    bool reverse;
};

void tgi_write_scan_nest(struct exporter *exporter, const struct frame *body, const struct nest *nest,
                         struct scan_form form);

/* From maps.c, in the notation of kernel.h: a callee of $a, and of $b if it takes that. Empty if there is none.
 */
struct phrase tgi_call_code(const struct callee *callee, bool is_slope);

#endif
