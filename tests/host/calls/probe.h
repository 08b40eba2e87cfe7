/* One valid call of each public function, from which the faulty ones are derived.
 *
 *     CALL(tg_softmax, matrix(), axis(1));
 *
 * makes the call as written, which must succeed. It then makes it again for each way in which one of its
 * argument functions can spoil its value, or for each allocation that can fail. Each of those must fail,
 * name the function and the cause, call the error handler once, and leave nothing behind. */
#ifndef TAPEGRAD_TESTS_HOST_CALLS_PROBE_H
#define TAPEGRAD_TESTS_HOST_CALLS_PROBE_H

#include <math.h>

#include "tests/helpers/support.h"

enum fault { NO_FAULT, BAD_ARGUMENTS, NO_MEMORY };

/* Runs a group of calls, prints each problem and returns how many there were. */
int probe(void (*calls)(void), enum fault chosen);

bool was_probed(const char *function);

/* The groups. */
void call_runtime(void), call_tensors(void), call_elementwise(void), call_activations(void), call_shapes(void),
    call_reductions(void), call_products(void), call_linear_algebra(void), call_fourier(void),
    call_images(void), call_layers(void), call_gradients(void), call_programs(void), call_registry(void),
    call_random(void), call_data(void), call_optimizers(void), call_progress(void), call_models(void),
    call_nn(void), call_solvers(void), call_files(void), call_exchange(void);

/* ---- Calls ---- */

/* Errors must hold the function's name, less "tg_" and "_with", or else that of the op that it runs. */
#define CALL(function, ...) CALL_AS(NULL, function, __VA_ARGS__)
#define CALL_AS(op, function, ...) ATTEMPTS(op, function, HAS_FAILED(function(__VA_ARGS__)))

/* For a result that belongs to the caller. */
#define CALL_AND_FREE(type, free, function, ...) \
    ATTEMPTS(NULL, function, has_failed_pointer(OWNED(type, free, function(__VA_ARGS__))))

/* These two make the call once, in no scope and on no tape. Give the arguments in parentheses. */
#define SUCCEEDS(function, arguments) ((void)function arguments, judge_once(#function, NULL))
#define FAILS(function, arguments, cause) ((void)function arguments, judge_once(#function, cause))

/* For a function that frees what `make` gives: that works once, is then silent, and refuses what is no object.
 */
#define FREES(function, make)                                             \
    do {                                                                  \
        void *made = (make);                                              \
        SUCCEEDS(function, (made));                                       \
        SUCCEEDS(function, (made));                                       \
        SUCCEEDS(function, (NULL));                                       \
        FAILS(function, ((void *)&made), "a pointer that never was one"); \
    } while (0)

/* ---- For argument functions ---- */

/* Whether this attempt is the one to take the caller's way of spoiling. Its error must then hold cause. */
bool is_spoiled(const char *cause);

#define EITHER(good, bad, cause) (is_spoiled(cause) ? (bad) : (good))
#define GIVEN(pointer) EITHER(pointer, NULL, "NULL")

/* Makes a pointer argument: nothing inside is spoiled or refused memory. */
#define PREPARED(expression) (begin_preparing(), end_preparing(expression))

/* An object that is freed after the attempt. */
#define OWNED(type, free, expression) ((type *)own(expression, free##_any))
#define DEFINE_FREE(free) \
    static void free##_any(void *object) { free(object); }

/* ---- What the macros expand to ---- */

#define ATTEMPTS(op, function, has_failed) \
    for (begin_probe(#function, op); next_attempt();) judge_attempt(has_failed)

/* clang-format off */
#define HAS_FAILED(result) _Generic(result,                                                       \
    tg_status: has_failed_status, tg_dtype: has_failed_flag, bool: has_failed_flag,               \
    int: has_failed_count, int64_t: has_failed_count, double: has_failed_number,                  \
    tg_dims: has_failed_dims, default: has_failed_pointer)(result)
/* clang-format on */

static inline bool has_failed_status(tg_status status) { return status != TG_OK && status == tg_error(); }
static inline bool has_failed_flag(bool flag) { return !flag; }
static inline bool has_failed_count(int64_t count) { return count == -1; }
static inline bool has_failed_number(double number) { return isnan(number); }
static inline bool has_failed_dims(tg_dims dims) { return dims.count < 0; }
static inline bool has_failed_pointer(const void *pointer) { return !pointer; }

void begin_probe(const char *function, const char *op);
bool next_attempt(void);
void judge_attempt(bool has_failed);
void judge_once(const char *function, const char *cause);
void begin_preparing(void);
void *end_preparing(void *argument);
void *own(void *object, void (*free)(void *object));

#endif
