/* Numbers as people and spreadsheets spell them. */
#ifndef TAPEGRAD_EXTRAS_FILES_CSV_NUMBER_H
#define TAPEGRAD_EXTRAS_FILES_CSV_NUMBER_H

#include "extras/files/csv/cells.h"

enum spelling { NOT_A_NUMBER, A_NUMBER, TOO_LARGE };

/* Reads a cell whose decimal mark is '.' or ','. With value NULL, it only checks the spelling. */
enum spelling tgi_read_number(const struct cell *cell, char mark, double *value);

/* What a cell looks like before the decimal mark is known. */
enum cell_kind {
    EMPTY_CELL,
    MISSING_CELL,     /* NA and the like */
    NUMBER_CELL,      /* with either mark */
    NEAR_NUMBER_CELL, /* what stands where a number might: l.5, $5, a date, a dash, a spreadsheet's #REF! */
    WORD_CELL,
    TRUE_CELL,
    FALSE_CELL
};
enum cell_kind tgi_cell_kind(const struct cell *cell);

#endif
