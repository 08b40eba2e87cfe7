#include "extras/files/streams/formats.h"

#include "extras/files/streams/encoding.h"
#include "runtime/platform/text.h"

enum { START_BYTES = 32 };

static bool starts_with(const char *start, const char *magic)
{
    return strncmp(start, magic, strlen(magic)) == 0;
}

/* What to do with a file that people often have, but that we do not read; or NULL. */
static const char *advice_for(const char start[START_BYTES])
{
    if (starts_with(start, "GGUF") && start[7] == 0)
        return "it is a GGUF file; use the model's safetensors file instead";
    /* Protobuf: field 1, the version, and then the tag of a later field. */
    if (start[0] == 8 && start[1] > 0 && start[1] < 32 && start[2] &&
        strchr("\x12\x1A\x22\x28\x32\x3A", start[2]))
        return "it is an ONNX model, not a file of tensors";
    bool is_pickle = start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
    return is_pickle ? "it is a pickle that torch.save did not write, which only Python can read" : NULL;
}

static enum format format_of(const char start[START_BYTES])
{
    if (starts_with(start, NPY_MAGIC)) return NPY_FORMAT;
    /* A header's length is far below 2^32, and no text has that many zeros in a row. */
    if (memcmp(start + 4, "\0\0\0\0{", 5) == 0 && (start[0] || start[1])) return SAFETENSORS_FORMAT;
    if (starts_with(start, "PK\x03\x04") || starts_with(start, "PK\x05\x06")) return ZIP_FORMAT;
    /* Before it used zip files, PyTorch began with a pickle of this number, which protocol 1 spells. */
    if (starts_with(start, "L119547037146038801333356L\n")) return TORCH_FORMAT;
    for (int at = 1; start[0] == '\x80' && at + 10 <= START_BYTES; at++)
        if (starts_with(start + at, "\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19")) return TORCH_FORMAT;
    bool is_utf32 = start[2] == '\xFE' && start[3] == '\xFF';
    return start[0] == 0 && start[1] == 0 && !is_utf32 ? IDX_FORMAT : CSV_FORMAT;
}

tg_status tgi_detect_format(const struct source *source, enum format expected, enum format *format)
{
    char start[START_BYTES] = {0};
    if (source->size == 0) return tgi_fail_format(source, "the file is empty");
    if (tgi_read_source(source, 0, start, source->size < sizeof start ? source->size : sizeof start))
        return tg_error();
    /* The length of a safetensors header can look like the start of IDX or of a pickle. */
    *format = expected == SAFETENSORS_FORMAT && start[7] == 0 && start[8] == '{' ? expected : format_of(start);
    const char *advice = *format == CSV_FORMAT ? advice_for(start) : NULL;
    return advice ? tgi_fail_format(source, "%s", advice) : TG_OK;
}

tg_status tgi_fail_other_format(const struct source *source, enum format format)
{
    static const char causes[][112] = {
        [NPY_FORMAT] = "it is a .npy file, which tg_load reads",
        [IDX_FORMAT] = "it looks like an IDX file, which tg_load reads",
        [SAFETENSORS_FORMAT] = "it is a safetensors file, which tg_load_named reads",
        [ZIP_FORMAT] =
            "it is a zip archive: tg_load_named reads .npz and .pt, and a spreadsheet must be saved as CSV",
        [TORCH_FORMAT] = "it is a PyTorch file, which tg_load_named reads",
        [CSV_FORMAT] = "it is not a safetensors, .npz or PyTorch file",
    };
    return tgi_fail_format(source, "%s", causes[format]);
}

tg_status tgi_expect_format(const struct source *source, enum format expected)
{
    enum format format = expected;
    if (tgi_detect_format(source, expected, &format)) return tg_error();
    return format == expected ? TG_OK : tgi_fail_other_format(source, format);
}

bool tgi_has_ending(const char *path, const char *ending)
{
    const char *dot = strrchr(path, '.');
    while (dot && *dot && lower_ascii(*dot) == *ending) dot++, ending++;
    return dot && !*dot && !*ending;
}

tg_status tgi_check_ending(const char *path, const char *own, const char *who)
{
    static const char endings[][16] = {
        ".npy",  ".npz",   ".safetensors", ".pt",      ".pth",  ".pkl", ".pickle", ".onnx",
        ".gguf", ".keras", ".tflite",      ".h5",      ".hdf5", ".mat", ".idx",    ".csv",
        ".tsv",  ".txt",   ".json",        ".parquet", ".xlsx", ".png", ".jpg",    ".jpeg",
        ".wav",  ".gz",    ".bz2",         ".xz",      ".zst",  ".zip", ".tar"};
    for (int i = 0; i < COUNT(endings); i++)
        if (tgi_has_ending(path, endings[i]) && !same_text(endings[i], own))
            return tg_fail(TG_ERROR_ARGUMENT, "%s: 'path' is %s, but this call writes no %s files; name it %s",
                           who, path, endings[i], own);
    return TG_OK;
}
