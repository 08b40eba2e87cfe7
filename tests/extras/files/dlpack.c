#include <pthread.h>

#include "extras/files/dlpack/versioned.h"
#include "tests/extras/files/scratch.h"

static const struct {
    tg_dtype dtype;
    uint8_t code, bits;
} types[] = {
    {TG_FLOAT32, 2, 32},   {TG_FLOAT64, 2, 64},     {TG_FLOAT16, 2, 16}, {TG_BFLOAT16, 4, 16},
    {TG_COMPLEX64, 5, 64}, {TG_COMPLEX128, 5, 128}, {TG_INT32, 0, 32},   {TG_INT64, 0, 64},
    {TG_UINT8, 1, 8},      {TG_BOOL, 6, 8},
};

START_TEST(each_dtype_goes_out_and_back)
{
    tg_tensor *x = sample_of(types[_i].dtype);
    DLManagedTensor *managed = tg_to_dlpack(x);
    const DLTensor *out = &managed->dl_tensor;
    ck_assert(out->dtype.code == types[_i].code && out->dtype.bits == types[_i].bits && out->dtype.lanes == 1);
    ck_assert(out->device.device_type == kDLCPU && out->ndim == 2 && out->byte_offset == 0);
    ck_assert(out->shape[0] == 2 && out->shape[1] == 3 && out->strides[0] == 3 && out->strides[1] == 1);
    ASSERT_COPY(tg_from_dlpack(managed), x);
    tg_tensor *empty = tg_ones(types[_i].dtype, TG_DIMS(0, 2)), *scalar = tg_ones(types[_i].dtype, TG_NO_DIMS);
    ASSERT_COPY(tg_from_dlpack_shared(tg_to_dlpack(empty)), empty);
    ASSERT_COPY(tg_from_dlpack_shared(tg_to_dlpack_shared(scalar)), scalar);
}
END_TEST

static void *call_deleter(void *managed)
{
    ((DLManagedTensor *)managed)->deleter(managed);
    return NULL;
}

START_TEST(an_export_is_a_copy_that_any_thread_may_delete)
{
    tg_tensor *x = TG_VECTOR(1, 2);
    DLManagedTensor *managed = tg_to_dlpack(x);
    *(float *)managed->dl_tensor.data = 9;
    ASSERT_EXACTLY(x, 1, 2);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, call_deleter, managed), 0);
    pthread_join(thread, NULL);
}
END_TEST

START_TEST(a_shared_export_outlives_writes_and_disposal)
{
    tg_tensor *x = TG_VECTOR(1, 2);
    DLManagedTensor *managed = tg_to_dlpack_shared(x);
    ck_assert_ptr_eq(managed->dl_tensor.data, tg_data(x));
    *(float *)tg_mutable_data(x) = 9;
    tg_dispose(x);
    ASSERT_EXACTLY(tg_from_dlpack(managed), 1, 2);
}
END_TEST

static int deletions;

static void count_deletion(DLManagedTensor *managed)
{
    (void)managed;
    deletions++;
}

static DLManagedTensor foreign(void *data, uint8_t code, uint8_t bits, int rank, int64_t *shape)
{
    deletions = 0;
    return (DLManagedTensor){{data, {kDLCPU, 0}, rank, {code, bits, 1}, shape}, .deleter = count_deletion};
}

START_TEST(an_import_is_shared_only_when_asked_and_never_written)
{
    float values[] = {1, 2};
    DLManagedTensor managed = foreign(values, kDLFloat, 32, 1, (int64_t[]){2});
    ck_assert_ptr_ne(tg_data(tg_from_dlpack(&managed)), values);
    ck_assert_int_eq(deletions, 1);
    tg_tensor *x = tg_from_dlpack_shared(&managed);
    ck_assert_ptr_eq(tg_data(x), values);
    ck_assert_int_eq(deletions, 1);
    *(float *)tg_mutable_data(x) = 9;
    ck_assert(values[0] == 1 && deletions == 2);
}
END_TEST

START_TEST(what_cannot_be_shared_is_copied)
{
    int16_t narrow[] = {0, -1, 2, -3, 4, -5};
    DLManagedTensor managed = foreign(narrow, kDLInt, 16, 3, (int64_t[]){3, 2, 2});
    managed.dl_tensor.strides = (int64_t[]){-1, 0, 3};
    managed.dl_tensor.byte_offset = 2 * sizeof *narrow;
    ASSERT_EXACTLY(tg_from_dlpack_shared(&managed), 2, -5, 2, -5, -1, 4, -1, 4, 0, -3, 0, -3);
    ck_assert_int_eq(deletions, 1);

    _Alignas(float) char unaligned[] = "-\0\0\xC0\x3F\0\0\0\xC0";
    managed = foreign(unaligned + 1, kDLFloat, 32, 1, (int64_t[]){2});
    managed.deleter = NULL;
    ASSERT_EXACTLY(tg_from_dlpack_shared(&managed), 1.5, -2);
}
END_TEST

START_TEST(a_refused_tensor_stays_with_the_caller)
{
    uint64_t huge[] = {UINT64_MAX, 0};
    int64_t shape[] = {2, -1};
    DLManagedTensor managed = foreign(huge, kDLUInt, 64, 1, shape);
    DLTensor *tensor = &managed.dl_tensor;
    ASSERT_NULL_WITH(tg_from_dlpack_shared(&managed), TG_ERROR_DTYPE, "too large for int64");
    tensor->strides = (int64_t[]){INT64_MIN};
    ASSERT_NULL_WITH(tg_from_dlpack(&managed), TG_ERROR_SHAPE, "stride of axis 0");
    tensor->data = NULL;
    ASSERT_NULL_WITH(tg_from_dlpack(&managed), TG_ERROR_ARGUMENT, "'data'");
    tensor->ndim = 2;
    ASSERT_NULL_WITH(tg_from_dlpack(&managed), TG_ERROR_SHAPE, "negative length");
    tensor->ndim = 9;
    ASSERT_NULL_WITH(tg_from_dlpack(&managed), TG_ERROR_SHAPE, "count is 9");
    tensor->device.device_type = kDLCUDA;
    ASSERT_NULL_WITH(tg_from_dlpack(&managed), TG_ERROR_ARGUMENT, "move it to the CPU");
    tensor->dtype.lanes = 4;
    ASSERT_NULL_WITH(tg_from_dlpack(&managed), TG_ERROR_DTYPE, "4 lanes");
    ck_assert_int_eq(deletions, 0);

    ASSERT_NULL_WITH(tg_from_dlpack(NULL), TG_ERROR_ARGUMENT, "'managed'");
    ASSERT_NULL_WITH(tg_from_dlpack(tg_to_dlpack(tg_quantize(TG_VECTOR(1), TG_QINT8, 1, 0))), TG_ERROR_DTYPE,
                     "'tg_to_dlpack'");
}
END_TEST

START_TEST(a_versioned_tensor_is_read_only_when_it_is_shared)
{
    tg_tensor *x = TG_VECTOR(1, 2);
    struct DLManagedTensorVersioned *managed = tg_to_dlpack_versioned(x, _i);
    ck_assert(managed->version.major == 1 && managed->flags == (_i ? 1 : 2));
    ck_assert_int_eq(managed->dl_tensor.data == tg_data(x), _i);
    managed->version.major = 2;
    ASSERT_NULL_WITH(tg_from_dlpack_versioned(managed, _i), TG_ERROR_ARGUMENT, "version 2");
    managed->version.major = 1;
    tg_tensor *y = tg_from_dlpack_versioned(managed, _i);
    ck_assert_int_eq(tg_data(y) == tg_data(x), _i);
    *(float *)tg_mutable_data(y) = 9;
    ASSERT_EXACTLY(y, 9, 2);
    ASSERT_EXACTLY(x, 1, 2);
}
END_TEST

void add_tests(TCase *cases)
{
    ADD_FOR_ROWS(each_dtype_goes_out_and_back, types);
    tcase_add_test(cases, an_export_is_a_copy_that_any_thread_may_delete);
    tcase_add_test(cases, a_shared_export_outlives_writes_and_disposal);
    tcase_add_test(cases, an_import_is_shared_only_when_asked_and_never_written);
    tcase_add_test(cases, what_cannot_be_shared_is_copied);
    tcase_add_test(cases, a_refused_tensor_stays_with_the_caller);
    tcase_add_loop_test(cases, a_versioned_tensor_is_read_only_when_it_is_shared, 0, 2);
}
