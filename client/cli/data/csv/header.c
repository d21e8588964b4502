#include "client/cli/data/csv/header.h"

#include <stdlib.h>

#include "client/cli/data/csv/number.h"
#include "client/cli/report.h"

enum { FEWEST_COUNTED_COLUMNS = 4 };

static bool is_comment(const csv_record *record)
{
    return *csv_cell(record, 0) == '#';
}

static bool is_fraction(const char *cell)
{
    return number_style_of(cell) > NUMBER_WHOLE;
}

static bool is_number(const char *cell)
{
    return number_style_of(cell) != NUMBER_NONE;
}

static bool is_word(const char *cell)
{
    return *cell && !is_number(cell);
}

static bool any_cell(const csv_record *record, bool (*test)(const char *))
{
    for (size_t i = 0; i < record->filled; i++)
        if (test(csv_cell(record, i)))
            return true;
    return false;
}

static bool holds_word_of(const csv_record *record, const json_t *names)
{
    for (size_t n = 0; n < json_array_size(names); n++) {
        const char *name = json_string_value(json_array_get(names, n));
        for (size_t i = 0; name && i < record->filled; i++)
            if (strcasecmp(name, csv_cell(record, i)) == 0 && is_word(name))
                return true;
    }
    return false;
}

/* pandas calls unnamed columns 0, 1, 2 and so on. */
static bool counts_columns(const csv_record *record)
{
    size_t first = !*csv_cell(record, 0);
    for (size_t i = first; i < record->filled; i++) {
        double value;
        if (!number_parse(&value, csv_cell(record, i), '.') || value != (double)(i - first))
            return false;
    }
    return record->filled > 1 && !strchr(csv_cell(record, 1), '.');
}

static bool has_word_above_number(const csv_record *first, const csv_record *second)
{
    for (size_t i = 0; i < first->filled; i++)
        if (is_word(csv_cell(first, i)) && is_number(csv_cell(second, i)))
            return true;
    return false;
}

/* In a list of labels, a name that comes again is a class, not a header. */
static bool comes_again(const csv_scanner *scanner, csv_place place, const csv_record *first)
{
    csv_record later = {0};
    bool found = false;
    while (!found && first->filled == 1 && csv_peek(scanner, &place, &later) == CSV_RECORD)
        found = strcmp(csv_cell(first, 0), csv_cell(&later, 0)) == 0;
    csv_record_free(&later);
    return found;
}

/* Sets `has_header` for the row in `header`, which ends at `place`. */
static bool judge_first_row(csv_columns *out, const csv_scanner *scanner, csv_place place,
                            const json_t *expected, const json_t *classes)
{
    const csv_record *first = &out->header;
    csv_record second = {0};
    bool ok = true, is_class = comes_again(scanner, place, first) || holds_word_of(first, classes);
    csv_peek(scanner, &place, &second);
    if (holds_word_of(first, expected)) {
        out->has_header = true;
    } else if (counts_columns(first)) {
        out->has_header = !*csv_cell(first, 0) || any_cell(&second, is_fraction);
        if (!out->has_header && first->filled >= FEWEST_COUNTED_COLUMNS)
            ok = fail("%s:%zu: this row may be data or the columns' numbers; give the file a header of names",
                      out->path, first->line);
    } else {
        out->has_header = (has_word_above_number(first, &second) && !any_cell(first, is_fraction)) ||
                          (!any_cell(first, is_number) && !is_class);
    }
    csv_record_free(&second);
    return ok;
}

static bool name_columns(csv_columns *out)
{
    out->names = json_array();
    for (size_t i = 0; i < out->width; i++) {
        const char *cell = csv_cell(&out->header, i);
        if (!i && strncmp(cell, "# ", 2) == 0) /* numpy.savetxt's header */
            cell += 2;
        if (json_array_append_new(out->names,
                                  out->has_header ? json_string(cell) : json_sprintf("%zu", i + 1)))
            return fail_memory();
    }
    return true;
}

/* Whether the row that ends at `place` is too narrow for the table, or is a comment above its header. */
static bool is_title(const csv_scanner *scanner, csv_place place, const csv_record *row, size_t width)
{
    csv_record next = {0};
    bool precedes_header =
        is_comment(row) && csv_peek(scanner, &place, &next) == CSV_RECORD && !any_cell(&next, is_number);
    csv_record_free(&next);
    return row->filled < width || precedes_header;
}

bool csv_header_read(csv_columns *out, csv_scanner *scanner, const json_t *expected,
                     const table_options *options)
{
    size_t width = csv_usual_width(scanner, true).width, title_line = 0, title_width = 0;
    csv_record *row = &out->header;
    csv_place place = scanner->place;
    csv_result result;
    while ((result = csv_peek(scanner, &place, row)) != CSV_END) {
        bool is_named = row->filled > 1 && holds_word_of(row, expected) && !is_comment(row);
        if (result == CSV_RECORD && (is_named || !is_title(scanner, place, row, width)))
            break;
        title_line = is_comment(row) ? title_line : row->line;
        title_width = is_comment(row) ? title_width : row->filled;
        scanner->place = place;
    }
    if (result == CSV_END)
        return fail("%s holds no rows", out->path);
    out->line = row->line;
    out->width = row->filled;
    if (!judge_first_row(out, scanner, place, expected, options->classes))
        return false;
    /* With no header below it, a narrow line may be a broken row or header, so it is not passed over. */
    if (!out->has_header && title_line)
        return fail("%s:%zu: this line has %zu values, but line %zu has %zu", out->path, title_line,
                    title_width, out->line, out->width);
    if (out->has_header)
        scanner->place = place;
    return name_columns(out);
}
