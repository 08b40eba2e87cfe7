/* Arguments for probe.h. Each is valid, but knows the ways in which it could be wrong. */
#ifndef TAPEGRAD_TESTS_HOST_CALLS_ARGUMENTS_H
#define TAPEGRAD_TESTS_HOST_CALLS_ARGUMENTS_H

#include "tests/host/calls/probe.h"

/* x, or what is no tensor. The second leaves TG_NO_TENSOR out of that, and the third adds strings. */
tg_tensor *handle(tg_tensor *x);
tg_tensor *optional(tg_tensor *x);
tg_tensor *numeric(tg_tensor *x);

/* Asks without leaving an error. */
bool is_alive(tg_tensor *x);

/* Ones, which are never spoiled. */
tg_tensor *ones(tg_dtype dtype, tg_dims shape);

static inline tg_tensor *floats(tg_dims shape) { return numeric(ones(TG_FLOAT32, shape)); }
static inline tg_tensor *matrix(void) { return floats(TG_DIMS(2, 2)); }
static inline tg_tensor *flags(void) { return numeric(ones(TG_BOOL, TG_DIMS(2, 2))); }
static inline tg_tensor *indices(void) { return numeric(ones(TG_INT32, TG_DIMS(2))); }

/* A matrix for a function that takes every dtype. */
static inline tg_tensor *anything(void) { return handle(ones(TG_FLOAT32, TG_DIMS(2, 2))); }

/* A matrix that must fit another. */
tg_tensor *matching(void);

tg_tensor *new_variable(tg_dims shape);
tg_tensor *quantized(void);
tg_generator *generator(void);

/* A handle that `free` ends; or NULL, a stale one, a foreign pointer, a tensor or another kind of object. */
void *object(void *good, void (*free)(void *object));
#define NEW_OBJECT(type, free, expression) ((type *)object(PREPARED(OWNED(type, free, expression)), free##_any))

/* Lists of two. */
#define PAIR(a, b) GIVEN(((tg_tensor *[]){a, b}))
#define RESULTS GIVEN(((tg_tensor *[2]){0}))
static inline int two(void) { return EITHER(2, -7, "-7"); }

tg_dims dims(tg_dims good, const char *cause); /* too many */
tg_dims shape(tg_dims good);                   /* also negative, or overflowing */
tg_dims axes(void);
int axis(void);
tg_dtype dtype(tg_dtype good);
const char *known(const char *good); /* unknown */
const char *name(const char *good);  /* also NULL */
const char *attr_name(const char *good);
FILE *stream(void);

static inline int64_t amount(int64_t good) { return EITHER(good, -7, "-7"); }
static inline double positive(double good) { return is_spoiled("nan") ? NAN : EITHER(good, -7, "-7"); }

#define STRUCT(type, ...) GIVEN((&(type){__VA_ARGS__}))

/* A tg_function: the sum of the squares of xs[0]. */
tg_tensor *sum_of_squares(tg_tensor *const *xs, void *context);

#define ALPHA GIVEN(((tg_attr[]){tg_number_attr(attr_name("alpha"), 0.5)}))

static inline tg_tensor *bias(void) { return optional(ones(TG_FLOAT32, EITHER(TG_DIMS(2), TG_DIMS(3), "3"))); }

#endif
