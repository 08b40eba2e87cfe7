/* Ops that move elements: to places that the shapes decide, or that indices do. */
#include "extras/export_c/kernel.h"
#include "ops/elements/convert.h"
#include "ops/indexing/indexing.h"
#include "ops/shapes/rearranging.h"
#include "ops/shapes/window.h"

/* Adds loops over a view of one operand, while another is dense. */
static void add_view_loops(struct kernel *kernel, const struct strided *view, enum index viewed,
                           enum index dense)
{
    kernel->starts[viewed] = view->start;
    for (int axis = 0; axis < view->rank; axis++) {
        struct kernel_loop loop = {view->length[axis]};
        loop.strides[viewed] = view->stride[axis];
        loop.strides[dense] = 1;
        for (int later = axis + 1; later < view->rank; later++) loop.strides[dense] *= view->length[later];
        tgi_add_loop(kernel, &loop);
    }
}

static void rearrange(struct kernel *kernel)
{
    struct strided view;
    struct value y = *kernel->y;
    tgi_rearranged_view(
        &view, &(struct call){kernel->step->op, .in = &kernel->a, .attrs = kernel->step->attrs, .out = &y});
    add_view_loops(kernel, &view, A, Y);
    tgi_code(kernel, "$y = $a;");
}

static void read_window(struct kernel *kernel)
{
    struct strided view;
    view_window(&view, kernel->a, kernel->step->attrs, &kernel->y->shape);
    add_view_loops(kernel, &view, A, Y);
    tgi_code(kernel, "$y = $a;");
}

static inline void start_from_a(struct kernel *kernel)
{
    if (!kernel->is_in_place) tgi_fill_result(kernel, "$a");
}

static void write_window(struct kernel *kernel)
{
    struct strided view;
    view_window(&view, kernel->y, kernel->step->attrs, &kernel->b->shape);
    start_from_a(kernel);
    add_view_loops(kernel, &view, Y, B);
    tgi_code(kernel, "%s", kernel->writer->code);
}

static void pad(struct kernel *kernel)
{
    int64_t border = 0;
    tgi_fill(&border, kernel->dtype, 1, ATTRIBUTE(kernel, double, "value"));
    tgi_fill_result(kernel, tgi_element_phrase(&border, kernel->dtype).text);
    struct strided view;
    view_window(&view, kernel->y, &(struct slice_window){ATTRIBUTE(kernel, tg_dims, "before")},
                &kernel->a->shape);
    add_view_loops(kernel, &view, Y, A);
    tgi_code(kernel, "$y = $a;");
}

/* A call for each input, so that those of one shape share a function. */
static void join(struct kernel *kernel)
{
    int64_t outer = product_of(&kernel->y->shape, 0, ATTRIBUTE(kernel, int, "axis"));
    kernel->terms[B] = kernel->terms[C] = NO_TERM;
    for (int i = 0; i < kernel->step->count; i++) {
        int64_t run = value_for(kernel->exporter, kernel->terms[A] = kernel->step->in[i])->size / outer;
        if (run == 0) continue;
        LOOP(kernel, outer, kernel->y->size / outer, run);
        LOOP(kernel, run, 1, 1);
        tgi_code(kernel, "$y = $a;");
        tgi_call_kernel(kernel);
        kernel->y_offset += run;
    }
}

static void band_part(struct kernel *kernel)
{
    const tg_dims *shape = &kernel->y->shape;
    int64_t columns = last_length(shape), rows = shape->at[shape->count - 2];
    int64_t lower = ATTRIBUTE(kernel, int64_t, "lower"), upper = ATTRIBUTE(kernel, int64_t, "upper");
    LOOP(kernel, kernel->y->size / (rows * columns), rows * columns, rows * columns);
    LOOP(kernel, rows, columns, columns, [FREE_INDEX] = -1);
    LOOP(kernel, columns, 1, 1, [FREE_INDEX] = 1);
    tgi_code(kernel, "int above = @4;\n$y = above >= %d && above <= %d ? $a : 0;",
             -(int)(lower < 0 ? rows : min64(lower, rows)), (int)(upper < 0 ? columns : min64(upper, columns)));
}

static void diagonal(struct kernel *kernel)
{
    bool reads = kernel->y->shape.count < kernel->a->shape.count;
    const tg_dims *shape = reads ? &kernel->a->shape : &kernel->y->shape;
    int64_t columns = last_length(shape), rows = shape->at[shape->count - 2];
    struct strided view;
    start_view(&view, kernel->dtype);
    add_view_axis(&view, product_of(shape, 0, shape->count - 2), rows * columns);
    add_view_axis(&view, min64(rows, columns), columns + 1);
    if (!reads) tgi_fill_result(kernel, "0");
    add_view_loops(kernel, &view, reads ? A : Y, reads ? Y : A);
    tgi_code(kernel, "$y = $a;");
}

/* ---- By index ---- */

static void check_indices(struct kernel *kernel, const struct value *indices, int64_t limit)
{
    const char *index = indices == kernel->b ? "$b" : indices == kernel->c ? "$c" : "$a";
    if (indices->size == 0) return;
    LOOP(kernel, indices->size, [A] = 1, [B] = 1, [C] = 1);
    tgi_code(kernel, "if (%s < 0 || %s >= %lld) return " OUT_OF_RANGE ";", index, index, (long long)limit);
}

static void check_picks(struct kernel *kernel)
{
    check_indices(kernel, kernel->b, kernel->a->shape.at[ATTRIBUTE(kernel, int, "axis")]);
}

/* Loops over the slices of a table that indices pick. Gives the table's index. */
static struct phrase add_slice_loops(struct kernel *kernel, const struct value *table, int axis,
                                     enum index dense, enum index indices)
{
    struct around_axis x = around_axis(&table->shape, axis);
    int64_t count = value_for(kernel->exporter, kernel->terms[indices])->size;
    struct kernel_loop loops[] = {
        {x.outer, {[FREE_INDEX] = x.length * x.inner}}, {count}, {x.inner, {[FREE_INDEX] = 1}}};
    loops[0].strides[dense] = count * x.inner;
    loops[1].strides[dense] = x.inner;
    loops[1].strides[indices] = loops[2].strides[dense] = 1;
    for (int i = 0; i < COUNT(loops); i++) tgi_add_loop(kernel, &loops[i]);
    return tgi_phrase("%lld * (int)$%c + @4", (long long)x.inner, 'a' + indices - A);
}

static void gather(struct kernel *kernel)
{
    struct phrase place = add_slice_loops(kernel, kernel->a, ATTRIBUTE(kernel, int, "axis"), Y, B);
    tgi_code(kernel, "$y = a[%s];", place.text);
}

static void check_update(struct kernel *kernel)
{
    int axis = ATTRIBUTE(kernel, int, "axis");
    check_indices(kernel, kernel->c, kernel->a->shape.at[axis] - kernel->b->shape.at[axis] + 1);
}

static void update_at(struct kernel *kernel)
{
    struct around_axis whole = around_axis(&kernel->y->shape, ATTRIBUTE(kernel, int, "axis"));
    int64_t run = kernel->b->size / whole.outer;
    start_from_a(kernel);
    if (run == 0) return;
    LOOP(kernel, whole.outer, whole.length * whole.inner, [B] = run);
    LOOP(kernel, run, 1, [B] = 1);
    tgi_code(kernel, "y[%lld * (int)c[0] + @0] = $b;", (long long)whole.inner);
}

static void add_at(struct kernel *kernel, const char *place, const char *term)
{
    if (is_real(kernel))
        tgi_code(kernel, "y[%s] += %s;", place, term);
    else
        tgi_code(kernel, "$Y *sum = &y[%s];\n*sum = ($Y)(($U)*sum + ($U)%s);", place, term);
}

static inline int axis_of_segments(const struct kernel *kernel)
{
    return ((const struct segment_sum *)kernel->step->attrs)->axis;
}

static void check_segments(struct kernel *kernel)
{
    check_indices(kernel, kernel->b, kernel->y->shape.at[axis_of_segments(kernel)]);
}

static void segment_sum(struct kernel *kernel)
{
    tgi_fill_result(kernel, "0");
    add_at(kernel, add_slice_loops(kernel, kernel->y, axis_of_segments(kernel), A, B).text, "$a");
}

static void check_added_segments(struct kernel *kernel)
{
    check_indices(kernel, kernel->c, kernel->y->shape.at[axis_of_segments(kernel)]);
}

static void add_to_segments(struct kernel *kernel)
{
    start_from_a(kernel);
    add_at(kernel, add_slice_loops(kernel, kernel->y, axis_of_segments(kernel), B, C).text, "$b");
}

/* Loops over the indices, each of which picks one element of a table shaped like a. Gives the table's index. */
static struct phrase add_element_loops(struct kernel *kernel)
{
    int along = ATTRIBUTE(kernel, int, "axis");
    const tg_dims *shape = &kernel->b->shape;
    for (int axis = 0; axis < shape->count; axis++) {
        int64_t stride = stride_of(shape, axis);
        LOOP(kernel, shape->at[axis], stride, 0, stride, stride,
             axis == along ? 0 : stride_of(&kernel->a->shape, axis));
    }
    return tgi_phrase("%lld * (int)$b + @4", (long long)stride_of(&kernel->a->shape, along));
}

static void take_along_axis(struct kernel *kernel)
{
    tgi_code(kernel, "$y = a[%s];", add_element_loops(kernel).text);
}

static void scatter_add(struct kernel *kernel)
{
    start_from_a(kernel);
    add_at(kernel, add_element_loops(kernel).text, "$c");
}

static void check_classes(struct kernel *kernel)
{
    check_indices(kernel, kernel->a, last_length(&kernel->y->shape));
}

static void one_hot(struct kernel *kernel)
{
    int64_t depth = last_length(&kernel->y->shape);
    LOOP(kernel, kernel->a->size, depth, 1);
    LOOP(kernel, depth, 1, [FREE_INDEX] = 1);
    tgi_code(kernel, "$y = ($Y)($a == @4);");
}

/* Without room for a table, it searches. */
static void first_places(struct kernel *kernel)
{
    LOOP(kernel, kernel->y->size, 1, 1);
    tgi_code(kernel, "int first = 0;\nwhile (a[first] != $a) first++;\n$y = first;");
}

const struct writer tgi_move_writers[] = {
    {"transpose broadcast_to tile reverse", rearrange},
    {"slice strided_slice", read_window},
    {"slice_update strided_update", write_window, "$y = $b;"},
    {"add_to_slice", write_window, "$y += $b;"},
    {"pad", pad},
    {"concat stack", join},
    {"band_part", band_part},
    {"diagonal diagonal_matrix", diagonal},
    {"gather", gather, .check = check_picks},
    {"slice_update_at", update_at, .check = check_update},
    {"segment_sum", segment_sum, .check = check_segments},
    {"add_to_segments", add_to_segments, .check = check_added_segments},
    {"take_along_axis", take_along_axis, .check = check_picks},
    {"scatter_add", scatter_add, .check = check_picks},
    {"one_hot", one_hot, .check = check_classes},
    {"first_places", first_places},
    {NULL},
};
