#include "client/cli/data/csv/scanner.h"

#include "client/cli/report.h"

#define NO_BREAK_SPACE "\xC2\xA0"

enum { READ_SIZE = 1 << 20, MAX_RECORD_MIB = 16, SAMPLE_RECORDS = 100, FIRST_WINDOW_LINES = 8 };

const char *csv_cell(const csv_record *record, size_t column)
{
    size_t start;
    if (column >= record->count)
        return "";
    memcpy(&start, record->starts.data + column * sizeof start, sizeof start);
    return (const char *)record->text.data + start;
}

void csv_record_free(csv_record *record)
{
    sn_buffer_free(&record->text);
    sn_buffer_free(&record->starts);
    *record = (csv_record){0};
}

/* The bytes of the space at `at`, or 0. */
static size_t space_size(const char *at)
{
    return *at == ' ' || *at == '\t' ? 1 : at[0] == NO_BREAK_SPACE[0] && at[1] == NO_BREAK_SPACE[1] ? 2 : 0;
}

/* Spaces that separate do so in runs, but each tab that separates counts. */
static const char *skip_spaces(const char *at, char separator)
{
    while (space_size(at) && (*at != '\t' || separator != '\t'))
        at += space_size(at);
    return at;
}

static void append_trimmed(sn_buffer *text, const char *start, const char *end)
{
    while (start < end && space_size(start))
        start += space_size(start);
    while (start < end && (space_size(end - 1) == 1 || (end - start > 1 && space_size(end - 2) == 2)))
        end -= space_size(end - 1) == 1 ? 1 : 2;
    sn_buffer_append(text, start, (size_t)(end - start));
}

/* The quote that closes the one at `at`, or NULL. */
static const char *closing_quote(const char *at)
{
    for (at = strchr(at + 1, '"'); at && at[1] == '"';)
        at = strchr(at + 2, '"');
    return at;
}

static void undouble_quotes(sn_buffer *text, size_t start)
{
    size_t kept = start;
    for (size_t i = start; i < text->size; i += text->data[i] == '"' ? 2 : 1)
        text->data[kept++] = text->data[i];
    text->size = kept;
}

/* Adds the cell at *at, and moves to what ends it. */
static csv_result take_cell(csv_record *out, const char **at, char separator)
{
    const char *start = skip_spaces(*at, separator), *end = start;
    size_t offset = out->text.size;
    csv_result result = CSV_RECORD;
    if (*start == '"') {
        if (!(end = closing_quote(start)))
            return CSV_OPEN_QUOTE;
        append_trimmed(&out->text, start + 1, end++);
        undouble_quotes(&out->text, offset);
        end = separator == ' ' ? end : skip_spaces(end, separator);
        result = !*end || *end == separator || *end == '\n' ? CSV_RECORD : CSV_AFTER_QUOTE;
    }
    while (*end && *end != separator && *end != '\n')
        end++;
    if (*start != '"')
        append_trimmed(&out->text, start, end);
    out->filled = out->text.size > offset ? out->count + 1 : out->filled;
    out->count++;
    sn_buffer_append(&out->text, "", 1);
    sn_buffer_append(&out->starts, &offset, sizeof offset);
    *at = end;
    return result;
}

static csv_result take_record(const csv_scanner *scanner, csv_place *place, csv_record *out)
{
    const char *start = (const char *)scanner->window.data + place->at, *at = start;
    csv_result result = CSV_END;
    out->text.size = out->starts.size = out->count = out->filled = 0;
    out->line = place->lines + 1;
    if (!*at)
        return CSV_END;
    while ((result = take_cell(out, &at, scanner->separator)) == CSV_RECORD && *at && *at != '\n')
        at++;
    bool is_cut = result == CSV_OPEN_QUOTE || !*at;
    if ((is_cut && !scanner->has_ended) || out->text.failed || out->starts.failed)
        return CSV_END;
    at = strchrnul(at, '\n');
    size_t size = (size_t)(at - start);
    place->lines += text_line_at((sn_bytes){(const uint8_t *)start, size}, size);
    place->at += size + (*at != '\0');
    return result;
}

csv_result csv_peek(const csv_scanner *scanner, csv_place *place, csv_record *out)
{
    csv_result result;
    do
        result = take_record(scanner, place, out);
    while (result == CSV_RECORD && !out->filled);
    if (result == CSV_END)
        out->count = out->filled = 0;
    return result;
}

/* Drops what has been taken, and reads on. The window always has a NUL after it. */
static bool refill(csv_scanner *scanner)
{
    sn_buffer *window = &scanner->window;
    if (scanner->place.at)
        memmove(window->data, window->data + scanner->place.at, window->size -= scanner->place.at);
    scanner->place.at = 0;
    if (window->size > (size_t)MAX_RECORD_MIB << 20)
        return fail("%s:%zu: this row is longer than the limit of %d MiB; is a quote left open?",
                    scanner->source->path, scanner->place.lines + 1, MAX_RECORD_MIB);
    size_t got;
    uint8_t *room = sn_buffer_reserve(&scanner->raw, READ_SIZE);
    if (!room)
        return fail_memory();
    if (!data_source_read(scanner->source, room, READ_SIZE, &got))
        return false;
    scanner->raw.size += got;
    scanner->has_ended = got < READ_SIZE;
    if (!text_decode(&scanner->decoder, window, &scanner->raw, scanner->has_ended))
        return false;
    if (!(room = sn_buffer_reserve(window, 1)))
        return fail_memory();
    *room = '\0';
    return true;
}

bool csv_next(csv_scanner *scanner, csv_record *out)
{
    csv_result result;
    while ((result = csv_peek(scanner, &scanner->place, out)) == CSV_END) {
        if (out->text.failed || out->starts.failed)
            return fail_memory();
        if (scanner->has_ended)
            return true;
        if (!refill(scanner))
            return false;
    }
    if (result == CSV_OPEN_QUOTE)
        return fail("%s:%zu: column %zu opens a quote that is never closed", scanner->source->path, out->line,
                    out->count + 1);
    return result == CSV_RECORD ||
           fail("%s:%zu: column %zu has text after its closing quote; a quote within quotes is written twice",
                scanner->source->path, out->line, out->count);
}

csv_vote csv_usual_width(const csv_scanner *scanner, bool filled_only)
{
    size_t widths[SAMPLE_RECORDS];
    csv_vote best = {0};
    csv_record record = {0};
    csv_place place = scanner->place;
    for (csv_result result;
         best.records < SAMPLE_RECORDS && (result = csv_peek(scanner, &place, &record)) != CSV_END;) {
        size_t width = result != CSV_RECORD ? 0 : filled_only ? record.filled : record.count, votes = 0;
        widths[best.records++] = width;
        for (size_t i = 0; i < best.records; i++)
            votes += widths[i] == width;
        bool counts = width > (filled_only ? 0 : 1);
        if (counts && (votes > best.votes || (votes == best.votes && width > best.width)))
            best = (csv_vote){width, votes, best.records};
    }
    csv_record_free(&record);
    return best;
}

/* Excel's first line: sep=; */
static bool take_declared_separator(csv_scanner *scanner)
{
    const char *text = (const char *)scanner->window.data;
    size_t quoted = *text == '"';
    if (strncasecmp(text + quoted, "sep=", 4) != 0 || !text[quoted + 4] ||
        !strchr(",;\t|: ", text[quoted + 4]))
        return false;
    scanner->separator = text[quoted + 4];
    scanner->place.at = strcspn(text, "\n");
    return true;
}

/* The one that cuts most records alike. Commas lose a tie, as they may be decimal marks. */
static char likeliest_separator(csv_scanner trial, const char *candidates)
{
    char best = '\n';
    for (size_t most = 0; *candidates; candidates++) {
        trial.separator = *candidates;
        csv_vote vote = csv_usual_width(&trial, false);
        if (vote.votes > most && (vote.votes > 1 || vote.records <= 2)) {
            best = *candidates;
            most = vote.votes;
        }
    }
    return best;
}

bool csv_scanner_open(csv_scanner *out, data_source *source, bool allow_spaces)
{
    *out = (csv_scanner){.source = source, .decoder.path = source->path};
    do
        if (!refill(out))
            return false;
    while (!out->has_ended && out->decoder.lines < FIRST_WINDOW_LINES &&
           out->window.size <= (size_t)MAX_RECORD_MIB << 20);
    if (!take_declared_separator(out))
        out->separator = likeliest_separator(*out, "\t;|,");
    if (out->separator == '\n' && allow_spaces)
        out->separator = likeliest_separator(*out, " ");
    return true;
}

void csv_scanner_close(csv_scanner *scanner)
{
    text_decoder_close(&scanner->decoder);
    sn_buffer_free(&scanner->raw);
    sn_buffer_free(&scanner->window);
}
