#include "extras/report/label.h"

/* The bytes of the character at the start of the text; 0 unless it can be shown. */
static int printable_length(const char *text)
{
    static const uint32_t lowest[] = {
        [2] = 0xa0, [3] = 0x800, [4] = 0x10000}; /* below is overlong or control */
    uint32_t code = (unsigned char)text[0];
    if (code < 0xc0 || code >= 0xf8) return code >= ' ' && code <= '~';

    int length = code < 0xe0 ? 2 : code < 0xf0 ? 3 : 4;
    code &= 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if (((unsigned char)text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | ((unsigned char)text[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code < 0xe000, is_barred = code == 0xfffe || code == 0xffff;
    return code >= lowest[length] && code <= 0x10ffff && !is_surrogate && !is_barred ? length : 0;
}

void tgi_copy_printable(char *to, const char *from, int limit)
{
    for (int count = 0; *from && count < limit; count++) {
        int length = printable_length(from);
        if (length == 0) {
            *to++ = '?';
            from++;
        }
        while (length-- > 0) *to++ = *from++;
    }
    *to = '\0';
}
