#include "io/streams/formats.h"

enum { START_BYTES = 64 }; /* enough to reach the name of a zip file's first member */

static bool starts_with(const char *start, const char *magic)
{
    return strncmp(start, magic, strlen(magic)) == 0;
}

/* What to do with a file that people often have, but that we do not read; or NULL. */
static const char *advice_for(const char start[START_BYTES])
{
    bool is_zip = starts_with(start, "PK\x03\x04") || starts_with(start, "PK\x05\x06");
    bool is_pickle = start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
    if (is_pickle || (is_zip && memmem(start, START_BYTES, "/data", strlen("/data"))))
        return "it is a PyTorch .pt file or a pickle; convert it in Python with "
               "safetensors.torch.save_file(torch.load(path), 'weights.safetensors')";
    if (!is_zip) return NULL;
    return "it is a zip archive; convert a .npz file in Python with "
           "safetensors.numpy.save_file(dict(numpy.load(path)), 'arrays.safetensors'), a .pt file with "
           "safetensors.torch.save_file(torch.load(path), 'weights.safetensors'), or save a spreadsheet as CSV";
}

static enum format format_of(const char start[START_BYTES])
{
    if (starts_with(start, NPY_MAGIC)) return NPY_FORMAT;
    /* A header's length is far below 2^32, and no text has that many zeros in a row. */
    if (memcmp(start + 4, "\0\0\0\0{", 5) == 0 && (start[0] || start[1])) return SAFETENSORS_FORMAT;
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
    static const char causes[][64] = {
        [NPY_FORMAT] = "it is a .npy file, which tg_load reads",
        [IDX_FORMAT] = "it looks like an IDX file, which tg_load reads",
        [SAFETENSORS_FORMAT] = "it is a safetensors file, which tg_load_named reads",
        [CSV_FORMAT] = "it is not a safetensors file",
    };
    return tgi_fail_format(source, "%s", causes[format]);
}

tg_status tgi_expect_format(const struct source *source, enum format expected)
{
    enum format format = expected;
    if (tgi_detect_format(source, expected, &format)) return tg_error();
    return format == expected ? TG_OK : tgi_fail_other_format(source, format);
}
