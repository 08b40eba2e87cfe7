/* Programs. A program plans a function of tensors once, and then runs the plan, with no tape or allocation.
 *
 *     static tg_status train_step(tg_tensor *const *batch, tg_tensor **loss, void *model)
 *     {
 *         tg_tape_begin();
 *         *loss = tg_softmax_cross_entropy(predict(model, batch[0]), batch[1]);
 *         return tg_minimize(adam, *loss);
 *     }
 *
 *     tg_program *program = tg_compile(train_step, &model, 2, 1);
 *     tg_run(program, batch, &loss);
 *
 * tg_run does what calling f in a scope of its own does, to rounding, or it fails and says why. */
#ifndef TAPEGRAD_PROGRAM_H
#define TAPEGRAD_PROGRAM_H

#include <stdio.h>

#include "base.h"
#include "registry.h"

TG_BEGIN_DECLARATIONS

typedef struct tg_program tg_program;

/* Sets each output to a tensor or to TG_NO_TENSOR. The library calls it with no error pending. */
typedef tg_status tg_step_function(tg_tensor *const *inputs, tg_tensor **outputs, void *context);

/* Does not call f yet. context must outlive the program. */
TG_API tg_program *tg_compile(tg_step_function *f, void *context, int input_count, int output_count);

/* Calls f, whose ops then only find their shapes, and runs the plan for what it did. A number or a tensor that
 * has changed becomes an input of the plan, and another branch or shape gets another plan; the 64 latest are
 * kept. The outputs are new tensors in the current scope, and all NULL if a live program fails; their array may
 * be the inputs'. Several threads may run one program.
 *
 * Fails with TG_ERROR_ARGUMENT, naming the call, if f reads the elements of a tensor that can change between
 * runs, or does something else that cannot be replayed. */
TG_API tg_status tg_run(tg_program *program, tg_tensor *const *inputs, tg_tensor **outputs);

/* Checking is on unless you turn it off, which promises that f would do the same again. From then on f is
 * called only once for each plan, so C's numbers, pointers and branches stay as they were then. */
TG_API tg_status tg_program_set_checking(tg_program *program, bool on);

/* While on, replays time each step. Turning it on forgets earlier times. */
TG_API tg_status tg_program_set_profiling(tg_program *program, bool on);

/* Lists the steps of the latest run's plan, with their shares of the time if they have been timed. */
TG_API tg_status tg_program_print(FILE *stream, tg_program *program);

/* Writes NAME.h and NAME.c into a folder that exists: the latest run's plan as C99 with no dependency and no
 * allocation, and with its variables, optimizers and generators as they are now. See docs/export.md. Needs the
 * io option of the build.
 *
 * name must be a C identifier. What cannot be exported is refused by name, with TG_ERROR_ARGUMENT or
 * TG_ERROR_DTYPE. After any failure, earlier files are as they were. */
TG_API tg_status tg_export_c(tg_program *program, const char *folder, const char *name);

/* Becomes the function NAME_name. In a list of names, and for a list, NULL leaves "input0", "output0" and so
 * on. */
typedef struct tg_export_step {
    tg_program *program;
    const char *name;                                     /* a C identifier; "run" if it is NULL */
    const char *const *input_names, *const *output_names; /* any text, which is made safe for C */
} tg_export_step;

/* A field left 0 takes its default, and a NULL pointer takes them all. */
typedef struct tg_export_options {
    bool weights_file;     /* all numbers go to NAME.weights, which NAME_init takes */
    bool fresh_optimizers; /* they start from their first step, with moments that take no room in any file */
    /* Also writes NAME_casadi.c, for CasADi's `external`. Each step after the first must give the Jacobian of
     * each output of the one before by each input. */
    bool casadi;
} tg_export_options;

/* The same for several programs. They share one state, so that each uses what the others learn. */
TG_API tg_status tg_export_c_with(const tg_export_step *steps, int count, const char *folder, const char *name,
                                  const tg_export_options *options);

/* Does nothing for NULL. */
TG_API void tg_program_free(tg_program *program);

/* ---- Reading a plan, to translate it ---- */

/* A LOOP, whose op is "scan", "while" or "if", opens a body that an END closes; neither is a tensor. Its inputs
 * are a count or -1, the carry, the xs, and what else the body uses. Its attributes are "carries", "length" and
 * "reverse". The body has an INPUT for each carry and each row, whose one input is what it comes from, and it
 * may use earlier entries. The inputs of the END are the next carry and a row of each y. A RESULT for each one
 * that is used follows.
 *
 * With a count, only the first so many rows are scanned, and the other rows of the ys are zeros. An "if" is
 * such a scan of length 1 with no INPUT, in which nothing is stacked. A "while" goes on while its first carry
 * is true, fails past its length, and has the number of its steps as a last result. */
typedef enum tg_entry_kind {
    TG_ENTRY_INPUT,
    TG_ENTRY_CONSTANT,
    TG_ENTRY_OP,
    TG_ENTRY_OUTPUT,
    TG_ENTRY_LOOP,
    TG_ENTRY_END,
    TG_ENTRY_RESULT
} tg_entry_kind;

/* One tensor of a plan. Entries are numbered from 0 in the order in which they come. */
typedef struct tg_program_entry {
    tg_entry_kind kind;
    tg_dtype dtype;
    tg_dims shape;
    const void *elements; /* of a constant */
    const char *op;       /* with its attributes, as tg_call takes them */
    const tg_attr *attrs;
    const int *inputs; /* earlier entries, or -1 for TG_NO_TENSOR. An output has one, which it is */
    int attr_count, input_count;
    int position; /* of an input, an output or a result, among f's or the loop's */
} tg_program_entry;

/* The entry, and all that it points to, lasts for the call. A failure ends the visit. Fail on a kind or an op
 * that you do not know. An input or an output that is TG_NO_TENSOR has no entry. */
typedef tg_status tg_program_visitor(const tg_program_entry *entry, void *context);

/* Goes through the latest run's plan as built-in ops, with the tensors from outside as constants. Fails, naming
 * the call, if the plan changes state or has a step that cannot be said so. Do not rely on which ops say a
 * given step. Two ops are not tg_call's. "activation_gradient" is tg_activation_gradient, with the
 * name and the parameters as attributes, and with ones for a dy that is left out. "add_to_slice" adds its
 * second input to the window of its first that has that shape, "begin" and "strides", which are 1 if there are
 * none. */
TG_API tg_status tg_program_visit(tg_program *program, tg_program_visitor *visit, void *context);

TG_END_DECLARATIONS

#endif
