/* The loop form as C: fused steps, and whole loops of tiny tensors, with their values in local variables.
 *
 * Expression i is vi. The buffers are x0, x1, ... for a trace's inputs and y0, y1, ... for its outputs. */
#include "extras/export_c/nests.h"

#include "extras/export_c/kernel.h"
#include "runtime/platform/text.h"

enum {
    MOST_EXPRESSIONS = 1 << 13, /* past which compilers take long... */
    MOST_IN_LOOPS = 1 << 9,     /* ...or the code is large, for what it saves */
    MOST_BUFFERS = 120,         /* C99 promises 127 parameters */
    MOST_SUMS = 8,              /* each of which has an array on the stack */
    WIDEST_STRIDE = 4,          /* that compilers vectorize well */
    BLOCK = 64                  /* the columns whose terms are added up at once */
};

struct printer {
    struct exporter *exporter;
    struct text *body;
    const struct nest *nest;
    int input_count;
    const char *type, *suffix;
};

/* ---- Reductions ---- */

enum tally {
    IN_BLOCKS,  /* of columns, whose terms wait in an array so that the loop can be vectorized */
    IN_DOUBLES, /* one for each column, since float32 would lose too much */
    IN_THE_BUFFER
};

static inline bool is_long_sum(const struct nest *nest, const struct expression *e, int64_t terms)
{
    return e->opcode == DO_SUM && nest->dtype == TG_FLOAT32 && terms >= MANY_TERMS;
}

static inline int64_t rows_into(const struct nest *nest, const struct expression *e)
{
    return e->access.row_stride ? 1 : nest->rows;
}

static enum tally tally_of(const struct nest *nest, const struct expression *e)
{
    return e->access.column_stride == 0               ? IN_BLOCKS
           : is_long_sum(nest, e, rows_into(nest, e)) ? IN_DOUBLES
                                                      : IN_THE_BUFFER;
}

static bool has_blocks(const struct nest *nest)
{
    for (const struct expression *e = nest->expressions; e < end_of_expressions(nest); e++)
        if (is_reduction(e->opcode) && tally_of(nest, e) == IN_BLOCKS) return true;
    return false;
}

/* ---- Which nests are worth having ---- */

static inline bool has_access(enum opcode opcode)
{
    return opcode == DO_LOAD || opcode == DO_CARRY || (opcode >= DO_STORE && opcode <= DO_NEXT);
}

static bool suits_c(const struct trace *trace, const struct nest *nest)
{
    bool has_loops = nest->rows * nest->columns > 1;
    int sums = 0;
    for (const struct expression *e = nest->expressions; e < end_of_expressions(nest); e++) {
        if (is_call(e->opcode) && !tgi_call_code(&nest->callees[e->callee], e->opcode == DO_SLOPE).text[0])
            return false;
        if (has_loops && has_access(e->opcode) &&
            max64(e->access.column_stride, -e->access.column_stride) > WIDEST_STRIDE)
            return false;
        if (is_reduction(e->opcode) && tally_of(nest, e) == IN_DOUBLES && nest->columns > BLOCK) return false;
        sums += is_reduction(e->opcode);
    }
    return nest->count > 0 && nest->count <= (has_loops ? MOST_IN_LOOPS : MOST_EXPRESSIONS) &&
           sums <= MOST_SUMS && trace->input_count + trace->output_count <= MOST_BUFFERS;
}

static tg_status judge(struct routine *routine, bool *is_accepted, const char *who)
{
    ON_EXIT(tgi_free_nest) struct nest nest = {0};
    tg_status status = tgi_lower_to_nest(&routine->trace, EXACT_NEST, &nest, who);
    *is_accepted = !status && suits_c(&routine->trace, &nest);
    return status;
}

/* A nest has its small constants in its code. */
static inline bool must_be_in_file(const struct exporter *exporter, const struct term *term)
{
    return exporter->options.weights_file && term->origin == CONSTANT && term->varies;
}

tg_status tgi_fuse_frame(struct exporter *exporter, struct frame *frame)
{
    struct trace *trace = &frame->lowered.trace;
    SCOPED bool *is_hidden = tgi_alloc((size_t)trace->term_count, sizeof(bool), EXPORTER);
    if (!is_hidden) return TG_ERROR_MEMORY;
    for (int i = 0; i < trace->term_count; i++)
        if ((is_hidden[i] = must_be_in_file(exporter, &trace->terms[i]))) trace->terms[i].origin = INPUT;
    tg_status status = tgi_fuse(trace, EXACT_NEST, judge, EXPORTER);
    for (int i = 0; i < trace->term_count; i++)
        if (is_hidden[i]) trace->terms[i].origin = CONSTANT;
    return status;
}

tg_status tgi_find_scan_nest(const struct exporter *exporter, const struct trace *body, struct nest *nest)
{
    for (int i = 0; i < body->term_count; i++)
        if (must_be_in_file(exporter, &body->terms[i]) && body->terms[i].readers > 0) return TG_OK;
    if (tgi_lower_to_nest(body, EXACT_NEST, nest, EXPORTER)) return tg_error();
    if (!suits_c(body, nest)) nest->count = 0;
    return TG_OK;
}

/* ---- Expressions ---- */

static struct phrase buffer_name(const struct printer *self, int buffer)
{
    return buffer < self->input_count ? tgi_phrase("x%d", buffer)
                                      : tgi_phrase("y%d", buffer - self->input_count);
}

static void append_term(struct phrase *index, int64_t stride, const char *counter)
{
    if (stride == 0) return;
    tgi_append(index->text, sizeof index->text, "%s%s%s", *index->text ? " + " : "",
               stride == 1 ? "" : PHRASE("%lld * ", (long long)stride), counter);
}

static struct phrase element_for(const struct printer *self, const struct access *at)
{
    struct phrase index = {""};
    append_term(&index, at->row_stride, "row");
    append_term(&index, at->column_stride, "column");
    if (at->offset || !*index.text) append_term(&index, 1, PHRASE("%lld", (long long)at->offset));
    return tgi_phrase("%s[%s]", buffer_name(self, at->buffer).text, index.text);
}

static struct phrase number_for(const struct printer *self, double number)
{
    return self->nest->dtype == TG_FLOAT64 ? tgi_element_phrase(&number, TG_FLOAT64)
                                           : tgi_element_phrase(&(float){(float)number}, TG_FLOAT32);
}

/* In the notation of kernel.h. A choice in a loop has no branch, which would keep that from being vectorized.
 */
static struct phrase code_of(const struct printer *self, const struct expression *e)
{
    static const char *const codes[] = {[DO_ADD] = "$a + $b",
                                        [DO_SUB] = "$a - $b",
                                        [DO_MUL] = "$a * $b",
                                        [DO_DIV] = "$a / $b",
                                        [DO_FMA] = "v_fma$_($a, $b, $c)",
                                        [DO_MAX] = "v_maximum$_($a, $b)",
                                        [DO_MIN] = "v_minimum$_($a, $b)",
                                        [DO_NEG] = "-$a",
                                        [DO_ABS] = "fabs$f($a)",
                                        [DO_SQRT] = "sqrt$f($a)",
                                        [DO_EQUAL] = "$a == $b",
                                        [DO_LESS] = "$a < $b",
                                        [DO_LESS_EQUAL] = "$a <= $b",
                                        [DO_AND] = "$a & $b",
                                        [DO_OR] = "$a | $b",
                                        [DO_XOR] = "$a ^ $b",
                                        [DO_NOT] = "!$a",
                                        [DO_SELECT] = "$a ? $b : $c"};
    if (e->opcode == DO_CONSTANT)
        return e->is_truth ? tgi_phrase("%d", e->number != 0) : number_for(self, e->number);
    if (e->opcode == DO_LOAD || e->opcode == DO_CARRY)
        return tgi_phrase("%s%s", element_for(self, &e->access).text, e->is_truth ? " != 0" : "");
    if (is_call(e->opcode)) return tgi_call_code(&self->nest->callees[e->callee], e->opcode == DO_SLOPE);
    if (e->opcode == DO_EQUAL && e->operands[0] == e->operands[1]) return tgi_phrase("v_are_numbers$_($a, $a)");
    bool is_in_loop = self->nest->rows * self->nest->columns > 1;
    return tgi_phrase("%s", e->opcode == DO_SELECT && is_in_loop && !e->is_truth ? "v_select$_($a, $b, $c)"
                                                                                 : codes[e->opcode]);
}

static void define(const struct printer *self, const struct expression *e)
{
    struct phrase code = code_of(self, e);
    char text[LONGEST_PIECE] = "";
    for (const char *at = code.text; *at; at += 1 + (*at == '$')) {
        const char *piece = *at != '$'                        ? (char[]){*at, '\0'}
                            : at[1] == '_'                    ? self->suffix
                            : self->nest->dtype == TG_FLOAT32 ? "f"
                                                              : "";
        bool is_operand = *at == '$' && at[1] >= 'a' && at[1] <= 'c';
        tgi_append(text, sizeof text, "%s", is_operand ? PHRASE("v%d", e->operands[at[1] - 'a']) : piece);
    }
    tgi_say(self->body, "%s v%d = %s;", e->is_truth ? "int" : self->type, (int)(e - self->nest->expressions),
            text);
}

static inline const char *start_of(const struct expression *e)
{
    return e->opcode == DO_SUM ? "-0.0F" : e->opcode == DO_LARGEST ? "-INFINITY" : "INFINITY";
}

/* For a reduction that is not in blocks. */
static struct phrase column_total(const struct printer *self, const struct expression *e)
{
    return tally_of(self->nest, e) == IN_DOUBLES
               ? tgi_phrase("total%d[column]", (int)(e - self->nest->expressions))
               : element_for(self, &e->access);
}

static void combine(const struct printer *self, const struct expression *e, const char *before,
                    const char *total, const char *term)
{
    if (e->opcode == DO_SUM)
        tgi_say(self->body, "%s%s += %s;", before, total, term);
    else
        tgi_say(self->body, "%s%s = v_%s%s(%s, %s);", before, total,
                e->opcode == DO_LARGEST ? "maximum" : "minimum", self->suffix, total, term);
}

static void store(const struct printer *self, const struct expression *e, int value)
{
    tgi_say(self->body, "%s = %sv%d;", element_for(self, &e->access).text, e->is_truth ? "(uint8_t)" : "",
            value);
}

/* All that a turn of the loops does. */
static void print_turn(const struct printer *self)
{
    const struct nest *nest = self->nest;
    for (int i = 0; i < nest->count; i++) {
        const struct expression *e = &nest->expressions[i];
        struct phrase a = tgi_phrase("v%d", *e->operands);
        if (e->opcode == DO_STORE)
            store(self, e, *e->operands);
        else if (e->opcode == DO_REQUIRE)
            tgi_say(self->body, "if (!%s) return " BAD_NUMBERS ";", a.text);
        else if (is_reduction(e->opcode) && tally_of(nest, e) == IN_BLOCKS)
            tgi_say(self->body, "terms%d[column - first] = %s;", i, a.text);
        else if (is_reduction(e->opcode))
            combine(self, e, "", column_total(self, e).text, a.text);
        else if (!is_effect(e->opcode) && e->opcode != DO_CARRY)
            define(self, e);
    }
}

/* ---- Loops ---- */

static struct phrase loop_over(const char *counter, int64_t count)
{
    return tgi_phrase("for (int %s = 0; %s < %lld; %s++) ", counter, counter, (long long)count, counter);
}

/* These start and end the reductions whose totals last for a row, or else the others. */
static inline bool lasts(const struct nest *nest, const struct expression *e, bool for_row)
{
    return is_reduction(e->opcode) && for_row == (tally_of(nest, e) == IN_BLOCKS && e->access.row_stride);
}

static void start_tallies(const struct printer *self, bool for_row)
{
    const struct nest *nest = self->nest;
    for (int i = 0; i < nest->count; i++) {
        const struct expression *e = &nest->expressions[i];
        if (!lasts(nest, e, for_row)) continue;
        if (tally_of(nest, e) == IN_BLOCKS)
            tgi_say(self->body, "%s terms%d[%d];\n%s total%d = %s;", self->type, i,
                    (int)min64(nest->columns, BLOCK),
                    is_long_sum(nest, e, rows_into(nest, e) * nest->columns) ? "double" : self->type, i,
                    start_of(e));
        else
            tgi_say(self->body, "%s%s%s = %s;",
                    tally_of(nest, e) == IN_DOUBLES ? PHRASE("double total%d[%d];\n", i, (int)nest->columns)
                                                    : "",
                    loop_over("column", nest->columns).text, column_total(self, e).text, start_of(e));
    }
}

static void end_tallies(const struct printer *self, bool for_row)
{
    const struct nest *nest = self->nest;
    for (int i = 0; i < nest->count; i++) {
        const struct expression *e = &nest->expressions[i];
        bool is_array = tally_of(nest, e) == IN_DOUBLES;
        if (lasts(nest, e, for_row) && tally_of(nest, e) != IN_THE_BUFFER)
            tgi_say(self->body, "%s%s = (%s)total%d%s;",
                    is_array ? loop_over("column", nest->columns).text : "", element_for(self, &e->access).text,
                    self->type, i, is_array ? "[column]" : "");
    }
}

static void end_block(const struct printer *self)
{
    for (int i = 0; i < self->nest->count; i++) {
        const struct expression *e = &self->nest->expressions[i];
        if (!is_reduction(e->opcode) || tally_of(self->nest, e) != IN_BLOCKS) continue;
        if (e->opcode == DO_SUM)
            combine(self, e, "", PHRASE("total%d", i), PHRASE("total_of%s(terms%d, count)", self->suffix, i));
        else
            combine(self, e, "for (int i = 0; i < count; i++) ", PHRASE("total%d", i), PHRASE("terms%d[i]", i));
    }
    tgi_say(self->body, "}");
}

static void print_loops(const struct printer *self)
{
    const struct nest *nest = self->nest;
    long long columns = nest->columns;
    bool in_blocks = has_blocks(nest);
    start_tallies(self, false);
    if (nest->rows > 1) tgi_say(self->body, "%s{", loop_over("row", nest->rows).text);
    start_tallies(self, true);
    if (in_blocks)
        tgi_say(self->body,
                "for (int first = 0, count = 0; first < %lld; first += count) {\ncount = %lld - first < %d ? "
                "%lld - first : %d;\n"
                "for (int column = first; column < first + count; column++) {",
                columns, columns, BLOCK, columns, BLOCK);
    else if (columns > 1)
        tgi_say(self->body, "%s{", loop_over("column", columns).text);
    print_turn(self);
    if (in_blocks || columns > 1) tgi_say(self->body, "}");
    if (in_blocks) end_block(self);
    end_tallies(self, true);
    if (nest->rows > 1) tgi_say(self->body, "}");
    end_tallies(self, false);
}

static void print_scan(const struct printer *self, const struct scan_form *form)
{
    const struct expression *first = self->nest->expressions, *end = first + self->nest->count;
    int goes_on = 0;
    for (const struct expression *e = first; e < end; e++) {
        if (e->opcode == DO_CARRY) define(self, e);
        if (e->opcode == DO_CARRY && e->access.buffer == 0) goes_on = (int)(e - first);
    }
    if (form->taken)
        tgi_say(self->body,
                "int64_t column = 0;\nfor (; v%d; column++) {\nif (column == steps) return " OUT_OF_RANGE ";",
                goes_on);
    else
        tgi_say(self->body, form->reverse ? "for (int64_t column = steps - 1; column >= 0; column--) {"
                                          : "for (int64_t column = 0; column < steps; column++) {");
    print_turn(self);
    for (const struct expression *e = first; e < end; e++)
        if (e->opcode == DO_NEXT && e->operands[0] != e->operands[1])
            tgi_say(self->body, "v%d = v%d;", e->operands[1], e->operands[0]);
    tgi_say(self->body, form->taken ? "}\n*taken = column;" : "}");
    for (const struct expression *e = first; e < end; e++)
        if (e->opcode == DO_NEXT) store(self, e, e->operands[1]);
}

/* ---- The function, and its call ---- */

/* It takes only the buffers that it reaches. `in` and `out` are their terms in the current frame. */
static void call_nest(const struct printer *self, const struct trace *trace, const int *in, const int *out,
                      const struct scan_form *form)
{
    struct exporter *exporter = self->exporter;
    bool is_reached[MOST_BUFFERS] = {0};
    for (const struct expression *e = self->nest->expressions; e < end_of_expressions(self->nest); e++)
        if (has_access(e->opcode)) is_reached[e->access.buffer] = true;
    for (int i = 0; i < trace->input_count + trace->output_count; i++) {
        int term = i < trace->input_count ? in[i] : out[i - trace->input_count];
        if (is_reached[i])
            tgi_pass_array(exporter, value_for(exporter, term)->dtype, i >= trace->input_count,
                           buffer_name(self, i).text, ADDRESS(exporter, term));
    }
    if (form) tgi_pass(exporter, "int64_t steps", form->steps);
    if (form && form->taken) tgi_pass(exporter, "int64_t *taken", form->taken);
    tgi_call_body(exporter, form ? "loop" : "fused");
}

static struct printer printer_for(struct exporter *exporter, const struct trace *trace, const struct nest *nest)
{
    char ops[LONGEST_NAME] = "";
    for (const struct step *step = trace->steps; step < end_of_steps(trace); step++)
        if (!is_view(step)) tgi_append(ops, sizeof ops, "%s%s", *ops ? ", " : "", step->op->name);
    tgi_say(&exporter->parts[RUN_BODY], "/* %s%s */", ops, strlen(ops) == sizeof ops - 1 ? "..." : "");
    return (struct printer){exporter,           &exporter->parts[FUNCTION_BODY], nest,
                            trace->input_count, tgi_c_type(nest->dtype),         suffix_for(nest->dtype)};
}

void tgi_write_nest(struct exporter *exporter, const struct step *step)
{
    const struct trace *trace = &routine_in(step)->trace;
    ON_EXIT(tgi_free_nest) struct nest nest = {0};
    if ((exporter->status = tgi_lower_to_nest(trace, EXACT_NEST, &nest, EXPORTER))) return;
    struct printer self = printer_for(exporter, trace, &nest);
    print_loops(&self);
    call_nest(&self, trace, step->in, step->out, NULL);
}

void tgi_write_scan_nest(struct exporter *exporter, const struct frame *body, const struct nest *nest,
                         struct scan_form form)
{
    struct printer self = printer_for(exporter, &body->lowered.trace, nest);
    print_scan(&self, &form);
    call_nest(&self, &body->lowered.trace, body->loop->in + 1, body->loop->out, &form);
}
