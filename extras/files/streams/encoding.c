#include "extras/files/streams/encoding.h"

/* After the first. */
static int further_bytes(int32_t character)
{
    return (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
}

int32_t tgi_take_character(const char **at, const char *end)
{
    int32_t first = (uint8_t) * (*at)++;
    if (first < 0x80) return first;
    int further = (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0);
    int32_t character = first & 0x7F >> further;
    for (int i = 0; i < further; i++) {
        if (*at == end || (**at & 0xC0) != 0x80) return -1;
        character = character << 6 | (*(*at)++ & 0x3F);
    }
    return further > 0 && further == further_bytes(character) && is_character(character) ? character : -1;
}

char *tgi_put_character(char *to, int32_t character)
{
    int further = further_bytes(character);
    *to++ = (char)(further ? 0xFF80 >> further | character >> 6 * further : character);
    while (further-- > 0) *to++ = (char)(0x80 | (character >> 6 * further & 0x3F));
    return to;
}

bool tgi_is_utf8(const char *text)
{
    for (const char *end = text + strlen(text); text < end;)
        if (tgi_take_character(&text, end) < 0) return false;
    return true;
}
