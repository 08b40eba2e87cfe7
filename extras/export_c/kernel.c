#include "extras/export_c/kernel.h"

#include "ops/elements/strided.h"
#include "runtime/platform/text.h"

static const char *const operand_names[FREE_INDEX] = {"y", "a", "b", "c"};

static inline struct text *body_of(const struct kernel *kernel)
{
    return &kernel->exporter->parts[FUNCTION_BODY];
}

static inline const struct value *operand_of(const struct kernel *kernel, int index)
{
    return value_for(kernel->exporter, kernel->terms[index]);
}

void tgi_add_loop(struct kernel *kernel, const struct kernel_loop *loop)
{
    if (loop->length == 1) return;
    struct kernel_loop *last =
        kernel->loop_count > kernel->open_count ? &kernel->loops[kernel->loop_count - 1] : NULL;
    for (int i = 0; last && i < INDEX_COUNT; i++)
        if (last->strides[i] != loop->length * loop->strides[i]) last = NULL;
    int64_t length = loop->length * (last ? last->length : 1);
    if (!last) last = &kernel->loops[kernel->loop_count++];
    *last = *loop;
    last->length = length;
}

int64_t tgi_broadcast_stride(const tg_dims *shape, int back)
{
    int axis = shape->count - back;
    return axis < 0 || shape->at[axis] == 1 ? 0 : stride_of(shape, axis);
}

static void add_loops_but_for(struct kernel *kernel, int last_axes)
{
    const tg_dims *shape = &kernel->y->shape;
    for (int axis = 0; axis < shape->count - last_axes; axis++) {
        struct kernel_loop loop = {shape->at[axis]};
        for (int i = Y; i <= C; i++)
            if (operand_of(kernel, i))
                loop.strides[i] = tgi_broadcast_stride(&operand_of(kernel, i)->shape, shape->count - axis);
        tgi_add_loop(kernel, &loop);
    }
}

void tgi_add_broadcast_loops(struct kernel *kernel) { add_loops_but_for(kernel, 0); }
void tgi_add_batch_loops(struct kernel *kernel) { add_loops_but_for(kernel, 2); }

static inline char counter_of(int loop) { return "ijklmnpqrstuvwxzo"[loop]; }
_Static_assert(MOST_LOOPS == 17, "each loop has a letter");

static void append_index(const struct kernel *kernel, int index, char *text, size_t capacity)
{
    bool is_first = kernel->starts[index] == 0;
    if (!is_first) tgi_append(text, capacity, "%lld", (long long)kernel->starts[index]);
    for (int i = 0; i < kernel->loop_count; i++) {
        long long stride = kernel->loops[i].strides[index], size = stride < 0 ? -stride : stride;
        if (stride == 0) continue;
        tgi_append(text, capacity, "%s%s%c",
                   stride < 0 ? (is_first ? "-" : " - ")
                   : is_first ? ""
                              : " + ",
                   size == 1 ? "" : PHRASE("%lld * ", size), counter_of(i));
        is_first = false;
    }
    if (is_first) tgi_append(text, capacity, "0");
}

static const char *spelled_out(const struct kernel *kernel, char letter)
{
    switch (letter) {
    case 'T': return tgi_c_type(kernel->dtype);
    case 'U': return kernel->dtype == TG_INT64 || kernel->y->dtype == TG_INT64 ? "uint64_t" : "uint32_t";
    case 'Y': return tgi_c_type(kernel->y->dtype);
    case '_': return suffix_for(kernel->dtype);
    default: return kernel->dtype == TG_FLOAT64 ? "" : "f";
    }
}

static void expand(const struct kernel *kernel, const char *code, char *text, size_t capacity)
{
    for (size_t plain = 0;
         plain = strcspn(code, "$@"), tgi_append(text, capacity, "%.*s", (int)plain, code), code[plain];
         code += plain + 2) {
        char letter = code[plain + 1];
        if (code[plain] == '@') {
            append_index(kernel, letter - '0', text, capacity);
        } else if (strchr("yabc", letter)) {
            tgi_append(text, capacity, "%c[", letter == 'a' && kernel->is_in_place ? 'y' : letter);
            append_index(kernel, letter == 'y' ? Y : A + letter - 'a', text, capacity);
            tgi_append(text, capacity, "]");
        } else {
            tgi_append(text, capacity, "%s", spelled_out(kernel, letter));
        }
    }
}

int tgi_code(struct kernel *kernel, const char *format, ...)
{
    for (; kernel->open_count < kernel->loop_count; kernel->open_count++) {
        char counter = counter_of(kernel->open_count);
        tgi_say(body_of(kernel), "for (int %c = 0; %c < %lld; %c++) {", counter, counter,
                (long long)kernel->loops[kernel->open_count].length, counter);
    }
    char code[LONGEST_PIECE], text[LONGEST_PIECE] = "";
    va_list arguments;
    va_start(arguments, format);
    tgi_format_list(code, sizeof code, format, arguments);
    va_end(arguments);
    expand(kernel, code, text, sizeof text);
    tgi_say(body_of(kernel), "%s", text);
    return kernel->loop_count;
}

void tgi_skip_if_outside(struct kernel *kernel, int index, int64_t length)
{
    /* With no loop to go on with, one that turns once will do. */
    if (kernel->loop_count == 0) kernel->loops[kernel->loop_count++] = (struct kernel_loop){1};
    tgi_code(kernel, "if ((unsigned)(@%d) >= %lld) continue;", index, (long long)length);
}

void tgi_end_loops(struct kernel *kernel, int count)
{
    for (; kernel->open_count > count; kernel->open_count--) tgi_say(body_of(kernel), "}");
    kernel->loop_count = count;
}

void tgi_start_again(struct kernel *kernel)
{
    tgi_end_loops(kernel, 0);
    memset(kernel->starts, 0, sizeof kernel->starts);
}

void tgi_fill_result(struct kernel *kernel, const char *expression)
{
    LOOP(kernel, kernel->y->size, 1, 1);
    tgi_code(kernel, "$y = %s;", expression);
    tgi_start_again(kernel);
}

static struct phrase described(const struct value *value)
{
    return tgi_phrase("%s%s", tg_dtype_name(value->dtype), DIMS_TEXT(&value->shape));
}

/* A function takes only the operands that it mentions. */
void tgi_call_kernel(struct kernel *kernel)
{
    struct exporter *exporter = kernel->exporter;
    struct text *body = body_of(kernel);
    tgi_start_again(kernel);
    if (body->length == 0) return;
    char inputs[LONGEST_PIECE] = "";
    for (int i = Y; i <= C; i++) {
        const struct value *value = operand_of(kernel, i);
        if (!value) continue;
        if (i > Y) tgi_append(inputs, sizeof inputs, "%s%s", *inputs ? ", " : "", described(value).text);
        if (tgi_mentions(body->at, operand_names[i]))
            tgi_pass_array(
                exporter, value->dtype, i == Y, operand_names[i],
                tgi_address_in(exporter, exporter->frame, kernel->terms[i], i == Y ? kernel->y_offset : 0)
                    .text);
    }
    for (tg_dtype dtype = 0; dtype < (tg_dtype)DTYPE_COUNT; dtype++)
        if (kernel->scratch[dtype] > 0)
            tgi_pass_array(exporter, dtype, true, PHRASE("%ss", tg_dtype_name(dtype)),
                           tgi_scratch_address(exporter, dtype, kernel->scratch[dtype]).text);
    tgi_say(&exporter->parts[RUN_BODY], "/* %s = %s(%s) */", described(kernel->y).text, kernel->step->op->name,
            inputs);
    tgi_call_body(exporter, kernel->step->op->name);
}

void tgi_write_kernel(struct exporter *exporter, const struct step *step, const struct writer *writer)
{
    const struct trace *trace = current_trace(exporter);
    struct kernel kernel = {exporter, step, writer, {*step->out}};
    for (int i = A; i <= C; i++) kernel.terms[i] = i - A < step->count ? step->in[i - A] : NO_TERM;
    kernel.y = operand_of(&kernel, Y);
    kernel.a = operand_of(&kernel, A);
    kernel.b = operand_of(&kernel, B);
    kernel.c = operand_of(&kernel, C);
    kernel.dtype = kernel.a->dtype;
    const struct term *y = root_of(trace, *step->out), *a = root_of(trace, *step->in);
    kernel.is_in_place = y->home == IN_INPUT || (y->home == IN_ARENA && a->home == IN_ARENA &&
                                                 y->value.dtype == a->value.dtype && y->place == a->place);
    if (writer->check) writer->check(&kernel);
    tgi_start_again(&kernel);
    if (kernel.y->size > 0) writer->write(&kernel);
    tgi_call_kernel(&kernel);
}
