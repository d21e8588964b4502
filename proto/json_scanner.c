#include "proto/json_scanner.h"

sn_scanner sn_scanner_of(sn_bytes text, sn_json_limits limits)
{
    const char *start = text.size ? (const char *)text.data : "", *end = start + text.size;
    if (sn_bytes_start_with(text, "\xEF\xBB\xBF"))
        start += 3;
    return (sn_scanner){start, start, end, limits, limits.bytes, limits.values};
}

void sn_scan_error(const sn_scanner *scanner, const char *problem, sn_error *error)
{
    sn_bytes text = {(const uint8_t *)scanner->start, (size_t)(scanner->end - scanner->start)};
    size_t line = 1, column = 1;
    for (const char *at = scanner->start; at < scanner->at; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + ((*at & 0xC0) != 0x80);
    }
    if (sn_bytes_start_with(text, "\xFF\xFE") || sn_bytes_start_with(text, "\xFE\xFF"))
        problem = "the text is UTF-16; save it as UTF-8";
    else if (scanner->at == scanner->end)
        problem = "the text ends too soon";
    sn_error_set(error, SN_INVALID, "invalid_json", NULL, "invalid JSON at line %zu, column %zu: %s", line,
                 column, problem);
}

static bool ends_value(char next)
{
    return next == ',' || next == ':' || next == ']' || next == '}';
}

/* Moves past one value without checking its syntax, so that the limits hold before jansson allocates
 * anything. */
static sn_status skip_value(sn_scanner *scanner, int outer_depth, sn_error *error)
{
    int depth = 0;
    bool in_string = false, escaped = false;
    for (; scanner->at < scanner->end; scanner->at++, scanner->bytes_left--) {
        char next = *scanner->at;
        if (!in_string && depth == 0 && ends_value(next))
            break;
        if (scanner->bytes_left == 0 || scanner->values_left == 0)
            return sn_fail(error, SN_TOO_LARGE, "too_large", NULL,
                           "the JSON is too large: apart from tensors, it may have %zu bytes and %zu values",
                           scanner->limits.bytes, scanner->limits.values);
        if (in_string) {
            in_string = escaped || next != '"';
            escaped = !escaped && next == '\\';
            continue;
        }
        bool opens = next == '[' || next == '{';
        in_string = next == '"';
        depth += opens - (next == ']' || next == '}');
        scanner->values_left -= opens || next == ',';
        if (outer_depth + depth > SN_MAX_JSON_DEPTH)
            return sn_scan_fail(scanner, "objects and arrays are nested too deeply", error);
    }
    return SN_OK;
}

/* jansson's own text would quote the input. */
static const char *describe(enum json_error_code code)
{
    switch (code) {
    case json_error_invalid_utf8:
        return "the text is not UTF-8";
    case json_error_null_character:
    case json_error_null_byte_in_key:
        return "a string may not hold NUL";
    case json_error_duplicate_key:
        return "this key is given twice";
    case json_error_numeric_overflow:
        return "the number is too large";
    case json_error_end_of_input_expected:
        return "there is more text after a complete value";
    default:
        return "unexpected text; check the commas, quotes and brackets";
    }
}

sn_status sn_scan_value(json_t **out, sn_scanner *scanner, int depth, sn_error *error)
{
    const char *first = scanner->at;
    *out = NULL;
    sn_status status = skip_value(scanner, depth, error);
    if (status != SN_OK)
        return status;
    if (scanner->values_left > 0)
        scanner->values_left--;
    size_t size = (size_t)(scanner->at - first);
    const char *nul = memchr(first, '\0', size); /* jansson overlooks one that follows a number */
    if (nul) {
        scanner->at = nul;
        return sn_scan_fail(scanner, "the text holds a NUL byte", error);
    }
    json_error_t problem;
    if ((*out = json_loadb(first, size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem)))
        return SN_OK;
    enum json_error_code code = json_error_code(&problem);
    explicit_bzero(problem.text, sizeof problem.text);
    if (code == json_error_out_of_memory)
        return sn_fail_memory(error);
    if (code != json_error_premature_end_of_input && problem.position > 0 && (size_t)problem.position <= size)
        scanner->at = first + problem.position - 1;
    return sn_scan_fail(scanner, describe(code), error);
}

static sn_status scan_member(sn_scanner *scanner, sn_member_reader *read, void *context, sn_error *error)
{
    if (sn_scan_peek(scanner) != '"')
        return sn_scan_fail(scanner, "expected a field's name in double quotes", error);
    json_t *name;
    sn_status status = sn_scan_value(&name, scanner, 1, error);
    if (status == SN_OK)
        status = sn_scan_accept(scanner, ':') ? read(context, scanner, json_string_value(name), error)
                                              : sn_scan_fail(scanner, "expected ':'", error);
    json_decref(name);
    return status;
}

sn_status sn_scan_members(sn_scanner *scanner, sn_member_reader *read, void *context, sn_error *error)
{
    if (!sn_scan_accept(scanner, '{'))
        return sn_scan_fail(scanner, "the body must be an object, which starts with '{'", error);
    for (bool more = sn_scan_peek(scanner) != '}'; more; more = sn_scan_accept(scanner, ',')) {
        sn_status status = scan_member(scanner, read, context, error);
        if (status != SN_OK)
            return status;
    }
    return sn_scan_accept(scanner, '}') ? SN_OK : sn_scan_fail(scanner, "expected ',' or '}'", error);
}

sn_status sn_scan_end(sn_scanner *scanner, sn_error *error)
{
    return sn_scan_peek(scanner) < 0
               ? SN_OK
               : sn_scan_fail(scanner, describe(json_error_end_of_input_expected), error);
}
