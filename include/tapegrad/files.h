/* Tensors from and to files: .npy, IDX, CSV, safetensors, .npz and .pt. docs/files.md describes each.
 *
 * A file is known by its content, not by its name, and may be gzipped. One that cannot be opened, read or
 * written is TG_ERROR_FILE; one whose content is wrong, or passes a limit, is TG_ERROR_FORMAT. A save that
 * fails or is killed leaves the previous file whole. To save under the ending of another format, such as .csv
 * or .pt, is TG_ERROR_ARGUMENT.
 *
 * These functions are absent from a library built with -Dio=false. */
#ifndef TAPEGRAD_FILES_H
#define TAPEGRAD_FILES_H

#include "base.h"

TG_BEGIN_DECLARATIONS

/* What a file may ask of its reader. A field left 0 takes its default, and a NULL pointer takes them all. */
typedef struct tg_file_limits {
    size_t max_nesting;            /* of the JSON in a safetensors header, or of a pickle: 16 */
    size_t max_header_bytes;       /* 16 MiB; for safetensors and .pt, that or the file's size */
    size_t max_decompressed_bytes; /* of a gzipped file, a compressed array or a pipe: 1 GiB */
} tg_file_limits;

/* ---- One tensor ---- */

/* Reads a .npy, IDX or CSV file into the current scope. Integers that have no dtype here widen to int32 or
 * int64. A CSV file gives the float32 matrix that tg_load_csv would, without options. */
TG_API tg_tensor *tg_load(const char *path);
TG_API tg_tensor *tg_load_with(const char *path, const tg_file_limits *limits);

/* Writes x as .npy. NumPy has no bfloat16 or quantized dtypes, so those are TG_ERROR_DTYPE. */
TG_API tg_status tg_save(const char *path, tg_tensor *x);

/* ---- Named tensors ----
 * These calls read safetensors, NumPy's .npz, and what torch.save writes (.pt, .pth), of which nothing is run.
 * Its nested dictionaries and lists give dotted names, and a dictionary's numbers and strings are metadata. */

/* Reads one tensor into the current scope. For several, open the file once with tg_safetensors_open. */
TG_API tg_tensor *tg_load_named(const char *path, const char *name);

/* Writes count tensors under distinct UTF-8 names. safetensors has no strings or complex128. A quantized tensor
 * keeps its scale and offset, in the metadata. The file is safetensors unless path ends in ".npz": that holds
 * the dtypes that tg_save does, and no metadata. */
TG_API tg_status tg_save_named(const char *path, const char *const *names, tg_tensor *const *tensors,
                               int count);

/* The same, with metadata_count pairs of UTF-8 text. Keys are distinct, and do not start with
 * "tapegrad.", which is reserved. */
TG_API tg_status tg_save_named_with(const char *path, const char *const *names, tg_tensor *const *tensors,
                                    int count, const char *const *metadata_keys,
                                    const char *const *metadata_values, int metadata_count);

/* An open file. The pointer is a checked handle, like a tensor's, and belongs to the caller. Any number of
 * threads may read one at once. Text that it returns is valid until it is closed. */
typedef struct tg_safetensors tg_safetensors;

/* Reads and checks the whole header, but no tensor. */
TG_API tg_safetensors *tg_safetensors_open(const char *path);
TG_API tg_safetensors *tg_safetensors_open_with(const char *path, const tg_file_limits *limits);

/* Silent on NULL or a second time. Loaded tensors stay valid. */
TG_API void tg_safetensors_close(tg_safetensors *file);

/* The number of tensors, or -1 on failure, and the name of each, in the order of strcmp. */
TG_API int tg_safetensors_count(tg_safetensors *file);
TG_API const char *tg_safetensors_name(tg_safetensors *file, int index);

/* Whether there is a tensor of that name; false on failure too. To the calls below, an unknown name is
 * TG_ERROR_ARGUMENT. */
TG_API bool tg_safetensors_has(tg_safetensors *file, const char *name);

/* The dtype and shape that the tensor would load with. They fail as tg_dtype_of and tg_shape do. */
TG_API tg_dtype tg_safetensors_dtype(tg_safetensors *file, const char *name);
TG_API tg_dims tg_safetensors_shape(tg_safetensors *file, const char *name);

/* Reads the tensor into the current scope. */
TG_API tg_tensor *tg_safetensors_load(tg_safetensors *file, const char *name);

/* The number of metadata keys, or -1 on failure, and each key, in the order of the file. Reserved keys are
 * left out. */
TG_API int tg_safetensors_metadata_count(tg_safetensors *file);
TG_API const char *tg_safetensors_metadata_key(tg_safetensors *file, int index);

/* The text under a metadata key. NULL, with no error, if there is no such key. */
TG_API const char *tg_safetensors_metadata(tg_safetensors *file, const char *key);

/* ---- Tables, as CSV ---- */

typedef enum tg_csv_header { TG_CSV_HEADER_DETECT, TG_CSV_HEADER_PRESENT, TG_CSV_HEADER_ABSENT } tg_csv_header;

/* What becomes of labels that differ only in case, in the width of their letters or in a final period, as
 * Setosa and setosa do. Merged classes are named in lower case. Labels of one ASCII letter are never refused.
 * Numbers of one value, such as 1 and 1.0, are one class except under TG_CSV_SIMILAR_KEEP. */
typedef enum tg_csv_similar { TG_CSV_SIMILAR_REFUSE, TG_CSV_SIMILAR_MERGE, TG_CSV_SIMILAR_KEEP } tg_csv_similar;

/* A field left 0 takes its default, or is worked out from the file. */
typedef struct tg_csv_options {
    const char *const *columns; /* the names of the columns to read, in order; by default all but the label */
    int column_count;           /* not 0 if there are columns */
    int label_position;         /* the column to read as classes: 1 is the first, -1 the last */
    const char *label_column;   /* the same by name */
    tg_dtype dtype;             /* TG_FLOAT32, the default, or TG_FLOAT64 */
    tg_csv_header header;
    const char *encoding; /* as iconv names it; by default what the byte order mark says, or else UTF-8 */
    const tg_file_limits *limits;
    int skip_lines;    /* lines at the top to pass over unread */
    char separator;    /* ' ' stands for any run of spaces and tabs */
    char decimal_mark; /* '.' or ','; the other may then group thousands */
    bool empty_is_nan; /* an empty cell, NA, N/A, #N/A, null or ? is NaN rather than an error */
    tg_csv_similar similar_labels;
} tg_csv_options;

/* What tg_load_csv gives. The tensors belong to the current scope. */
typedef struct tg_table {
    tg_tensor *values;       /* [rows, columns] */
    tg_tensor *column_names; /* string [columns]; "1", "2" and so on if the file has no header */
    tg_tensor *labels;       /* int32 [rows], indices of class_names; TG_NO_TENSOR without a label column */
    tg_tensor *class_names;  /* string [classes], sorted, by value if all are numbers; or TG_NO_TENSOR */
} tg_table;

/* Reads a CSV file; options may be NULL. A cell that is no number, a ragged row or an ambiguous file is
 * TG_ERROR_FORMAT with the line and the column. On failure every tensor of the table is set to NULL. */
TG_API tg_status tg_load_csv(const char *path, const tg_csv_options *options, tg_table *table);

TG_END_DECLARATIONS

#endif
