/* Cuts delimited text into records of cells, holding only a window of the file. */
#ifndef SN_CLIENT_CLI_DATA_CSV_SCANNER_H
#define SN_CLIENT_CLI_DATA_CSV_SCANNER_H

#include "client/cli/data/reader.h"
#include "client/cli/text_file.h"

/* All zeros is an empty one. Cells have lost their quotes and the spaces round them. */
typedef struct {
    sn_buffer text, starts; /* the cells, each with a NUL; and a size_t for each */
    size_t line;
    size_t count, filled; /* cells; and those up to the last that is not empty */
} csv_record;

/* "" past the last. */
const char *csv_cell(const csv_record *record, size_t column);
void csv_record_free(csv_record *record);

typedef struct {
    size_t at, lines;
} csv_place;

typedef struct {
    data_source *source;
    text_decoder decoder;
    sn_buffer raw, window;
    csv_place place;
    bool has_ended; /* the window holds all that is left */
    char separator; /* '\n' in a file of one column */
} csv_scanner;

typedef enum { CSV_RECORD, CSV_END, CSV_OPEN_QUOTE, CSV_AFTER_QUOTE } csv_result;

/* Reads the first window and finds the separator. Says why if it fails. Close it in any case. */
bool csv_scanner_open(csv_scanner *out, data_source *source, bool allow_spaces);
/* Gives the record at `place` and moves past it, passing over blank ones. It ends where the window does. */
csv_result csv_peek(const csv_scanner *scanner, csv_place *place, csv_record *out);
/* Takes the next record that is not blank; at the end, `out->filled` is 0. Says why if it fails. */
bool csv_next(csv_scanner *scanner, csv_record *out);
void csv_scanner_close(csv_scanner *scanner);

/* The commonest width among the records ahead: of all their cells, or of the filled ones. */
typedef struct {
    size_t width, votes, records;
} csv_vote;

csv_vote csv_usual_width(const csv_scanner *scanner, bool filled_only);

#endif
