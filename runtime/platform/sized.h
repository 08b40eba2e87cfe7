/* Public structs that can grow: each starts with the size that its caller was compiled with. */
#ifndef TAPEGRAD_RUNTIME_PLATFORM_SIZED_H
#define TAPEGRAD_RUNTIME_PLATFORM_SIZED_H

#include "runtime/platform/error.h"

/* The size that each public struct had in its first release, which no caller's can be below. A struct grows
 * past the field that is named here, and this list stays as it is. */
#define SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(__typeof__(((type *)0)->field)))
/* clang-format off */
#define FIRST_SIZE(pointer) _Generic(*(pointer),                                          \
    tg_activation_definition: SIZE_THROUGH(tg_activation_definition, second_derivatives), \
    tg_allocator_definition: SIZE_THROUGH(tg_allocator_definition, context),              \
    tg_attention_options: SIZE_THROUGH(tg_attention_options, reserved),                   \
    tg_batcher_state: SIZE_THROUGH(tg_batcher_state, position),                           \
    tg_conv_options: SIZE_THROUGH(tg_conv_options, groups),                               \
    tg_cross_entropy_options: SIZE_THROUGH(tg_cross_entropy_options, reserved),           \
    tg_csv_options: SIZE_THROUGH(tg_csv_options, reserved),                               \
    tg_file_limits: SIZE_THROUGH(tg_file_limits, max_decompressed_bytes),                 \
    tg_gradient_report: SIZE_THROUGH(tg_gradient_report, error),                          \
    tg_kernel: SIZE_THROUGH(tg_kernel, context),                                          \
    tg_nn_attention_options: SIZE_THROUGH(tg_nn_attention_options, positions),            \
    tg_nn_conv_options: SIZE_THROUGH(tg_nn_conv_options, output_padding),                 \
    tg_nn_dense_options: SIZE_THROUGH(tg_nn_dense_options, reserved),                     \
    tg_nn_embedding_options: SIZE_THROUGH(tg_nn_embedding_options, padding_id),           \
    tg_nn_norm_options: SIZE_THROUGH(tg_nn_norm_options, momentum),                       \
    tg_nn_recurrent_options: SIZE_THROUGH(tg_nn_recurrent_options, dropout),              \
    tg_op_definition: SIZE_THROUGH(tg_op_definition, context),                            \
    tg_state_dict_options: SIZE_THROUGH(tg_state_dict_options, limits),                   \
    tg_table: SIZE_THROUGH(tg_table, class_names))
/* clang-format on */

/* Fails unless a caller's struct is there and starts with a struct_size that some release could have. */
#define tgi_check_struct_size(given, who, argument) tgi_check_sized(given, FIRST_SIZE(given), who, argument)
tg_status tgi_check_sized(const void *given, size_t first_size, const char *who, const char *argument);

/* Copies a caller's struct that starts with struct_size over `known`, which holds the defaults. An older
 * caller's shorter struct leaves the later fields alone; a newer one's extra fields must be zero. */
#define tgi_read_struct(known, known_size, given, who, argument) \
    tgi_read_sized(known, known_size, given, FIRST_SIZE(given), who, argument)
tg_status tgi_read_sized(void *known, size_t known_size, const void *given, size_t first_size, const char *who,
                         const char *argument);

/* The reverse, for a struct that the library fills: writes as much as the caller's struct_size allows. */
void tgi_write_struct(void *given, const void *known, size_t known_size);

#endif
