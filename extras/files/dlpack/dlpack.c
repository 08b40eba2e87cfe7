#include "extras/files/streams/elements.h"
#include "ops/elements/strided.h"

#ifdef HAS_DLPACK
#include "extras/files/dlpack/versioned.h"

static const enum element_kind kinds[] = {
    [kDLInt] = SIGNED_KIND,    [kDLUInt] = UNSIGNED_KIND,   [kDLFloat] = FLOAT_KIND,
    [kDLBfloat] = BFLOAT_KIND, [kDLComplex] = COMPLEX_KIND, [BOOL_CODE] = BOOL_KIND,
};

/* ---- Out ---- */

struct exported {
    DLManagedTensor managed; /* the receiver gets one of these two */
    struct DLManagedTensorVersioned versioned;
    struct value value; /* holds the buffer */
    int64_t strides[TG_MAX_RANK];
};

static void delete_exported(DLManagedTensor *managed)
{
    struct exported *exported = managed->manager_ctx;
    release_value(tgi_thread(), &exported->value);
    tgi_free(exported);
}

static DLManagedTensor *to_dlpack(tg_tensor *x, bool is_shared, const char *who)
{
    const struct value *given = elements_to_read(x, who, "x");
    if (!given || tgi_check_tensor_dtype(given->dtype, NUMERIC_DTYPES, who, "x")) return NULL;
    struct exported *exported = tgi_alloc(1, sizeof *exported, who);
    if (!exported) return NULL;
    struct value *value = &exported->value;
    hold_value(value, given);
    exported->managed.manager_ctx = exported;
    exported->managed.deleter = delete_exported;
    if (!is_shared && tgi_copy_elements(tgi_thread(), value, who)) {
        delete_exported(&exported->managed);
        return NULL;
    }

    const struct element_type *type = tgi_element_type_of(value->dtype);
    uint8_t code = 0;
    while (kinds[code] != type->kind) code++;
    for (int axis = 0; axis < value->shape.count; axis++)
        exported->strides[axis] = stride_of(&value->shape, axis);
    exported->managed.dl_tensor = (DLTensor){.data = value->data,
                                             .device = {kDLCPU, 0},
                                             .ndim = value->shape.count,
                                             .dtype = {code, (uint8_t)(8 * type->size), 1},
                                             .shape = value->shape.at,
                                             .strides = exported->strides};
    return &exported->managed;
}

DLManagedTensor *tg_to_dlpack(tg_tensor *x) { return to_dlpack(x, false, __func__); }

DLManagedTensor *tg_to_dlpack_shared(tg_tensor *x) { return to_dlpack(x, true, __func__); }

static void delete_exported_versioned(struct DLManagedTensorVersioned *versioned)
{
    delete_exported(versioned->manager_ctx);
}

struct DLManagedTensorVersioned *tg_to_dlpack_versioned(tg_tensor *x, bool is_shared)
{
    DLManagedTensor *managed = to_dlpack(x, is_shared, __func__);
    if (!managed) return NULL;
    struct exported *exported = managed->manager_ctx;
    exported->versioned = (struct DLManagedTensorVersioned){{1, 0},
                                                            managed,
                                                            delete_exported_versioned,
                                                            is_shared ? READ_ONLY_FLAG : COPIED_FLAG,
                                                            managed->dl_tensor};
    return &exported->versioned;
}

/* ---- In ---- */

struct imported {
    const struct element_type *type;
    tg_dims shape;
    int64_t size;
    const char *data;
    struct strided view;
};

static const struct element_type *type_of(DLDataType type, const char *who)
{
    bool is_plain = type.code < COUNT(kinds) && type.lanes == 1 && type.bits % 8 == 0;
    const struct element_type *found = is_plain ? tgi_element_type(kinds[type.code], type.bits / 8) : NULL;
    if (found) return found;
    return tgi_fail_null(TG_ERROR_DTYPE, "%s: there is no dtype for DLPack's code %d with %d bits and %d lanes",
                         who, type.code, type.bits, type.lanes);
}

static tg_status describe_view(const DLTensor *tensor, struct imported *in, const char *who)
{
    start_view(&in->view, in->type->dtype);
    in->view.element_size = in->type->size;
    for (int axis = 0; axis < in->shape.count && in->size > 0; axis++) {
        int64_t length = in->shape.at[axis], farthest = MAX_ELEMENTS / length;
        int64_t stride = tensor->strides ? tensor->strides[axis] : stride_of(&in->shape, axis);
        if (length > 1 && (stride > farthest || stride < -farthest))
            return tg_fail(TG_ERROR_SHAPE, "%s: the stride of axis %d of 'managed' overflows", who, axis);
        add_view_axis(&in->view, length, stride);
    }
    return TG_OK;
}

static tg_status describe(const DLTensor *tensor, struct imported *in, const char *who)
{
    if (tensor->device.device_type != kDLCPU && tensor->device.device_type != kDLCUDAHost)
        return tg_fail(TG_ERROR_ARGUMENT, "%s: 'managed' is on device type %d; move it to the CPU first", who,
                       (int)tensor->device.device_type);
    in->shape.count = tensor->ndim;
    if (!tgi_is_array(tensor->shape, tensor->ndim, who, "shape") || tgi_check_dims(&in->shape, who, "shape"))
        return tg_error();
    for (int axis = 0; axis < tensor->ndim; axis++) in->shape.at[axis] = tensor->shape[axis];
    if (tgi_check_shape(&in->shape, who, &in->size) || !tgi_is_array(tensor->data, in->size, who, "data"))
        return tg_error();
    in->data = in->size > 0 ? (const char *)tensor->data + tensor->byte_offset : NULL;
    return describe_view(tensor, in, who);
}

static bool can_share(const struct imported *in)
{
    const struct element_type *type = in->type;
    return in->size > 0 && type == tgi_element_type_of(type->dtype) && in->view.rank == 1 &&
           (in->view.stride[0] == 1 || in->size == 1) &&
           (uintptr_t)in->data % dtype_size(part_dtype(type->dtype)) == 0;
}

static tg_tensor *copy_in(const struct imported *in, const char *who)
{
    void *data = NULL;
    tg_tensor *x = tgi_new_tensor(in->type->dtype, &in->shape, &data, who);
    if (!x || in->size == 0) return x;
    tgi_gather_view(data, in->data, &in->view);
    if (tgi_widen_elements(data, in->type, in->size)) return x;
    tg_dispose(x);
    return tgi_fail_null(TG_ERROR_DTYPE, "%s: a uint64 element of 'managed' is too large for int64", who);
}

static void delete_managed(void *context)
{
    DLManagedTensor *managed = context;
    if (managed->deleter) managed->deleter(managed);
}

static void delete_versioned(void *context)
{
    struct DLManagedTensorVersioned *managed = context;
    if (managed->deleter) managed->deleter(managed);
}

static tg_tensor *take_over(const DLTensor *tensor, void (*release)(void *), void *managed, bool is_shared,
                            const char *who)
{
    struct imported in = {type_of(tensor->dtype, who)};
    if (!in.type || check_not_captured(who) || describe(tensor, &in, who)) return NULL;
    if (is_shared && can_share(&in)) return tg_wrap(in.type->dtype, in.shape, in.data, release, managed);
    tg_tensor *x = copy_in(&in, who);
    if (x) release(managed);
    return x;
}

static tg_tensor *from_dlpack(DLManagedTensor *managed, bool is_shared, const char *who)
{
    if (!is_made(managed, who, "managed")) return NULL;
    return take_over(&managed->dl_tensor, delete_managed, managed, is_shared, who);
}

/* The library never writes to a foreign buffer, so the read-only flag asks nothing more of it. */
tg_tensor *tg_from_dlpack_versioned(struct DLManagedTensorVersioned *managed, bool is_shared)
{
    if (!is_made(managed, __func__, "managed")) return NULL;
    if (managed->version.major == 1)
        return take_over(&managed->dl_tensor, delete_versioned, managed, is_shared, __func__);
    return tgi_fail_null(TG_ERROR_ARGUMENT, "%s: 'managed' is of DLPack version %u, but only 1 is known",
                         __func__, managed->version.major);
}

tg_tensor *tg_from_dlpack(DLManagedTensor *managed) { return from_dlpack(managed, false, __func__); }

tg_tensor *tg_from_dlpack_shared(DLManagedTensor *managed) { return from_dlpack(managed, true, __func__); }
#else
static void *fail_without_dlpack(const char *who)
{
    tgi_fail_without(who, "sharing a tensor", "the header dlpack/dlpack.h");
    return NULL;
}

struct DLManagedTensor *tg_to_dlpack(UNUSED tg_tensor *x) { return fail_without_dlpack(__func__); }
struct DLManagedTensor *tg_to_dlpack_shared(UNUSED tg_tensor *x) { return fail_without_dlpack(__func__); }
tg_tensor *tg_from_dlpack(UNUSED struct DLManagedTensor *managed) { return fail_without_dlpack(__func__); }
tg_tensor *tg_from_dlpack_shared(UNUSED struct DLManagedTensor *managed)
{
    return fail_without_dlpack(__func__);
}

struct DLManagedTensorVersioned *tg_to_dlpack_versioned(UNUSED tg_tensor *x, UNUSED bool is_shared)
{
    return fail_without_dlpack(__func__);
}

tg_tensor *tg_from_dlpack_versioned(UNUSED struct DLManagedTensorVersioned *managed, UNUSED bool is_shared)
{
    return fail_without_dlpack(__func__);
}
#endif
