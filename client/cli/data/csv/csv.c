/* CSV and TSV. One pass checks every row and spools it as floats: its inputs, then its targets. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/data/csv/columns.h"
#include "client/cli/data/csv/labels.h"
#include "client/cli/data/csv/number.h"
#include "client/cli/data/store.h"
#include "client/cli/report.h"

enum { TELLING_BYTES = 16 };

typedef struct {
    csv_scanner scanner;
    csv_columns columns;
    csv_record row;
    label_set labels;
    column_list targets;
    char decimal_mark;   /* 0 until a number has shown it */
    size_t total_line;   /* of the last row, if that looks like a total */
    size_t image_column; /* the table's width if there is none */
} csv_parser;

static bool fail_cell(const csv_parser *parser, size_t column, const char *fault)
{
    const csv_columns *columns = &parser->columns;
    bool named = columns->has_header;
    return fail("%s:%zu: column %zu%s%s%s: \"%.60s\" %s", columns->path, parser->row.line, column + 1,
                named ? " (" : "", named ? csv_column_name(columns, column) : "", named ? ")" : "",
                csv_cell(&parser->row, column), fault);
}

static char mark_shown_by(const char *cell)
{
    number_style style = strpbrk(cell, ".,") ? number_style_of(cell) : NUMBER_NONE;
    return (char)(style == NUMBER_POINT ? '.' : style == NUMBER_COMMA ? ',' : '\0');
}

/* The mark of the first number that can be read in only one way, from this row to the window's end. */
static char find_decimal_mark(const csv_parser *parser)
{
    const column_list *lists[] = {&parser->columns.inputs, &parser->targets};
    const csv_record *row = &parser->row;
    csv_place place = parser->scanner.place;
    csv_record later = {0};
    char mark = '\0';
    do {
        for (size_t list = 0; list < 2; list++)
            for (size_t i = 0; !mark && i < lists[list]->count; i++)
                mark = mark_shown_by(csv_cell(row, lists[list]->columns[i]));
        row = &later;
    } while (!mark && csv_peek(&parser->scanner, &place, &later) == CSV_RECORD);
    csv_record_free(&later);
    return mark;
}

static const char *number_fault(const csv_parser *parser, const char *cell)
{
    if (!*cell)
        return "is empty; fill it in or remove the row";
    if (mark_shown_by(cell))
        return parser->decimal_mark == '.' ? "has a decimal comma, but this file's decimal mark is a point"
                                           : "has a decimal point, but this file's decimal mark is a comma";
    return parser->columns.answers.count ? "is not a number"
                                         : "is not a number; if this column is the label, give --label";
}

static bool read_number(float *out, csv_parser *parser, size_t column)
{
    const char *cell = csv_cell(&parser->row, column);
    double value;
    if (!parser->decimal_mark && strpbrk(cell, ".,") && number_style_of(cell) > NUMBER_WHOLE) {
        parser->decimal_mark = find_decimal_mark(parser);
        /* Semicolons are the separator of the countries where 1.234 is a thousand and more. */
        if (!parser->decimal_mark && (parser->scanner.separator == ';' || strchr(cell, ',')))
            return fail_cell(parser, column,
                             "may have a decimal mark or a thousands mark; give --decimal . or --decimal ,");
        if (!parser->decimal_mark)
            parser->decimal_mark = '.';
    }
    if (!number_parse(&value, cell, parser->decimal_mark == ',' ? ',' : '.'))
        return fail_cell(parser, column, number_fault(parser, cell));
    if (fabs(value) > FLT_MAX)
        return fail_cell(parser, column, "is too large for a float");
    *out = (float)value;
    return true;
}

static bool spool_numbers(store *spool, csv_parser *parser, const column_list *list)
{
    float value;
    for (size_t i = 0; i < list->count; i++)
        if (!read_number(&value, parser, list->columns[i]) || !store_append(spool, &value, sizeof value))
            return false;
    return true;
}

/* A comment, or the header again where files have been joined. */
static bool is_aside(const csv_parser *parser)
{
    const csv_record *row = &parser->row, *header = &parser->columns.header;
    if (*csv_cell(row, 0) == '#' && row->filled == 1 && parser->columns.width > 1)
        return true;
    bool repeats = parser->columns.has_header && row->filled == header->filled;
    bool has_name = false;
    for (size_t i = 0; repeats && i < row->filled; i++) {
        repeats = strcmp(csv_cell(row, i), csv_cell(header, i)) == 0;
        has_name |= repeats && *csv_cell(row, i) && number_style_of(csv_cell(row, i)) == NUMBER_NONE;
    }
    return repeats && has_name;
}

static bool is_total(const char *cell)
{
    static const char *const words[] = {"total", "totals", "grand total", "sum", "average", "mean"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcasecmp(cell, words[i]) == 0)
            return true;
    return false;
}

/* Notes which image the row just added is about, if a column tells. */
static bool add_image_name(table *out, csv_parser *parser)
{
    if (out->rows == 1)
        parser->image_column = csv_image_column(&parser->columns, &parser->row);
    if (parser->image_column == parser->columns.width)
        return true;
    const char *name = csv_cell(&parser->row, parser->image_column);
    name += strncmp(name, "./", 2) == 0 ? 2 : 0;
    if (!out->row_of_image)
        out->row_of_image = json_object();
    if (json_object_get(out->row_of_image, name))
        return fail_cell(parser, parser->image_column, "names the same image as an earlier row");
    return json_object_set_new(out->row_of_image, name, json_integer((json_int_t)out->rows - 1)) == 0 ||
           fail_memory();
}

static bool add_row(table *out, csv_parser *parser)
{
    const csv_columns *columns = &parser->columns;
    const csv_record *row = &parser->row;
    if (row->filled > columns->width || row->count < columns->width)
        return fail("%s:%zu: this row has %zu values, but line %zu has %zu", out->path, row->line,
                    row->count < columns->width ? row->count : row->filled, columns->line, columns->width);
    if (!spool_numbers(out->state, parser, &columns->inputs) ||
        !spool_numbers(out->state, parser, &parser->targets))
        return false;
    out->rows++;
    parser->total_line = is_total(csv_cell(row, 0)) ? row->line : 0;
    if (columns->is_regression || !columns->answers.count)
        return true;
    size_t column = columns->answers.columns[0], known = json_object_size(parser->labels.places);
    const char *fault = label_set_add(&parser->labels, csv_cell(row, column));
    if (is_total(csv_cell(row, column)))
        parser->total_line = json_object_size(parser->labels.places) > known ? row->line : 0;
    return !fault || fail_cell(parser, column, fault);
}

static bool read_rows(table *out, csv_parser *parser, const table_options *options)
{
    const csv_columns *columns = &parser->columns;
    if (columns->is_regression)
        parser->targets = columns->answers;
    for (;;) {
        if (!csv_next(&parser->scanner, &parser->row))
            return false;
        if (!parser->row.filled)
            break;
        if (is_aside(parser))
            continue;
        if (!add_row(out, parser) || (options->answers_images && !add_image_name(out, parser)))
            return false;
    }
    if (!out->rows)
        return fail("%s:%zu: there are no rows below this header", out->path, columns->line);
    if (parser->total_line)
        return fail("%s:%zu: this last row looks like a total, not data; remove it", out->path,
                    parser->total_line);
    out->shape = (row_shape){1, {columns->inputs.count}};
    out->target_count = parser->targets.count;
    if (!(out->record = csv_columns_record(columns)))
        return fail_memory();
    return store_finish(out->state) && (columns->is_regression || !columns->answers.count ||
                                        label_set_finish(&parser->labels, out, options));
}

static size_t row_offset(const table *self, size_t row)
{
    return row * (table_row_bytes(self) + self->target_count * sizeof(float));
}

static bool read_row(const table *self, size_t row, void *out)
{
    return store_read(self->state, row_offset(self, row), out, table_row_bytes(self));
}

static bool read_targets(const table *self, size_t row, float *out)
{
    return store_read(self->state, row_offset(self, row) + table_row_bytes(self), out,
                      self->target_count * sizeof *out);
}

static void close_spool(table *self)
{
    store_close(self->state);
    free(self->state);
}

static bool open_file(table *out, data_source *source, const table_options *options)
{
    if (!(out->state = calloc(1, sizeof(store))))
        return fail_memory();
    out->dtype = SEALNET_F32;
    out->read_row = read_row;
    out->read_targets = read_targets;
    out->close = close_spool;

    csv_parser parser = {.decimal_mark = options->decimal_mark};
    bool labels_may_hold_spaces = options->use == TABLE_ANSWERS && !options->regression;
    bool ok = csv_scanner_open(&parser.scanner, source, !labels_may_hold_spaces) &&
              csv_columns_find(&parser.columns, &parser.scanner, options) &&
              label_set_start(&parser.labels, options->classes) && store_create(out->state, out->path) &&
              read_rows(out, &parser, options);
    csv_scanner_close(&parser.scanner);
    csv_columns_free(&parser.columns);
    csv_record_free(&parser.row);
    label_set_free(&parser.labels);
    return ok;
}

static bool recognises(const data_source *source)
{
    bool is_json = source->head[0] == '{';
    /* A stray NUL further on is then reported by its line. */
    size_t size = source->head_size < TELLING_BYTES ? source->head_size : TELLING_BYTES;
    return !is_json && looks_like_text((sn_bytes){source->head, size});
}

const data_reader csv_reader = {"CSV", recognises, open_file};
