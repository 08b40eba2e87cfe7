/* One or more uses of every op, for the tests that walk the registry. An activation with no sample gets a
 * plain one; any other op without one fails a test. */
#ifndef TAPEGRAD_TESTS_OPS_SAMPLES_H
#define TAPEGRAD_TESTS_OPS_SAMPLES_H

#include "tests/helpers/support.h"

enum { MOST_SAMPLE_INPUTS = 7, MOST_SAMPLE_ATTRS = 6 };

/* In a sample's shapes and attributes, the length that each test chooses. */
enum { N = -100 };

enum dtype_groups {
    FLOATS = TG_DTYPE_BIT(TG_FLOAT32) | TG_DTYPE_BIT(TG_FLOAT64) | TG_DTYPE_BIT(TG_FLOAT16) |
             TG_DTYPE_BIT(TG_BFLOAT16),
    COMPLEX = TG_DTYPE_BIT(TG_COMPLEX64) | TG_DTYPE_BIT(TG_COMPLEX128),
    INDICES = TG_DTYPE_BIT(TG_INT32) | TG_DTYPE_BIT(TG_INT64),
    INTEGERS = INDICES | TG_DTYPE_BIT(TG_UINT8),
    BOOLS = TG_DTYPE_BIT(TG_BOOL),
    CODES = TG_DTYPE_BIT(TG_QUINT8) | TG_DTYPE_BIT(TG_QINT8) | TG_DTYPE_BIT(TG_QINT16),
    ORDERED = FLOATS | INTEGERS | BOOLS,
    NUMBERS = ORDERED | COMPLEX,
    ANYTHING = NUMBERS | CODES | TG_DTYPE_BIT(TG_STRING),
    ONE_THREAD = 1 << 30,  /* no dtype: marks a sample that has no work for the pool, however large it is */
    FOR_WEIGHTS = 1 << 29, /* likewise: a large one, which the sweep runs only with its weights fixed */
};

/* An input is drawn evenly from low to high, in its own dtype or else in the one under test. */
struct operand {
    double low, high;
    tg_dtype dtype;
    tg_dims shape;
    double diagonal; /* 1, 2, 3... times this are added along each matrix's diagonal */
    bool is_symmetric;
};

tg_tensor *draw_operand(struct operand operand, tg_dtype dtype, int64_t n);

struct sample {
    const char *op;
    uint32_t dtypes; /* that the op takes for the inputs that have none of their own */
    bool is_serial;
    tg_tensor *(*typed)(tg_tensor *const *x, int64_t n); /* the same use through the typed function, or NULL */
    struct operand inputs[MOST_SAMPLE_INPUTS];
    tg_attr attrs[MOST_SAMPLE_ATTRS];
};

int sample_count(void);
struct sample sample_at(int index);

static inline bool is_among(tg_dtype dtype, uint32_t dtypes) { return (dtypes & TG_DTYPE_BIT(dtype)) != 0; }
static inline bool takes(int sample, tg_dtype dtype) { return is_among(dtype, sample_at(sample).dtypes); }

/* The preferred dtype, or else the first that the op takes. */
static inline tg_dtype dtype_for(int sample, tg_dtype preferred)
{
    return takes(sample, preferred) ? preferred : (tg_dtype)__builtin_ctz(sample_at(sample).dtypes);
}

/* A sample made ready for tg_call. */
struct trial { // NOLINT(clang-analyzer-optin.performance.Padding): each count follows its list
    const char *op;
    tg_tensor *inputs[MOST_SAMPLE_INPUTS];
    int count;
    tg_attr attrs[MOST_SAMPLE_ATTRS + 1];
    int attr_count;
};

struct trial trial_of(int sample, tg_dtype dtype, int64_t n);

/* The same with its inputs of one dtype cast to another. */
struct trial recast(struct trial trial, tg_dtype from, tg_dtype to);

tg_tensor *run_trial(const struct trial *trial);

/* The result, and the gradient of each input that has one; TG_NO_TENSOR for the others. */
struct outcome {
    tg_tensor *y, *dy, *gradients[MOST_SAMPLE_INPUTS];
};

/* The gradients are weighted by numbers that depend only on y's shape, and are exact in every float dtype. */
struct outcome outcome_of(const struct trial *trial);

static inline bool is_smooth(tg_tensor *x) { return is_among(tg_dtype_of(x), FLOATS | COMPLEX); }

/* A step whose context is a trial: the result, and then its gradients with itself as dy, or TG_NO_TENSOR. */
enum { TRIAL_OUTPUTS = 1 + MOST_SAMPLE_INPUTS };
tg_status with_gradients(tg_tensor *const *inputs, tg_tensor **outputs, void *context);

#endif
