/* CSV text as records and cells. The text is never changed, so a scanner can be copied to read it again. */
#ifndef TAPEGRAD_EXTRAS_FILES_CSV_CELLS_H
#define TAPEGRAD_EXTRAS_FILES_CSV_CELLS_H

#include "extras/files/streams/encoding.h"
#include "extras/files/streams/source.h"

struct scanner {
    const char *at, *end;
    size_t line;
    char separator; /* ' ' stands for any run of spaces and tabs */
};

/* Without its quotes and the spaces around it. */
struct cell {
    const char *text;
    size_t size, line;
    bool is_quoted;
};

static inline bool holds(const struct cell *cell, char c) { return memchr(cell->text, c, cell->size) != NULL; }

/* Makes the source's content UTF-8 if an encoding is named, and starts on it. */
tg_status tgi_start_scanner(struct scanner *scanner, struct source *source, const char *encoding);

void tgi_skip_line(struct scanner *scanner);

/* Returns whether the record has another cell. If not, the scanner is at the next record. */
bool tgi_next_cell(struct scanner *scanner, struct cell *cell);

/* Copies a cell's text to *room, which needs size + 1 bytes, moves that past it, and returns the copy. */
const char *tgi_keep_cell(char **room, const struct cell *cell);

/* Where a record's cells are. Those from first up to end include all that are not empty. */
struct extent {
    size_t line, width, filled, first, end;
};

/* Reads a record, and keeps its first cells. */
struct extent tgi_next_record(struct scanner *scanner, struct cell *cells, size_t capacity);

/* Fails with "line 3, column 2: 'text' cause". Columns count from 0 here, and from 1 in the message. */
COLD tg_status tgi_fail_cell(const struct source *source, const struct cell *cell, size_t column,
                             const char *cause);

#endif
