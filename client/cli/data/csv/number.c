#include "client/cli/data/csv/number.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define MINUS_SIGN "\xE2\x88\x92"

enum { LONGEST_NUMBER = 400, GROUP = 3 };

/* The length of the mark that groups thousands at `at`, or 0. */
static size_t group_mark_size(const char *at, char decimal_mark)
{
    /* With the no-break space, the narrow one and the curly apostrophe. */
    static const char *const marks[] = {".", ",", " ", "'", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x99"};
    for (size_t i = 0; *at && *at != decimal_mark && i < sizeof marks / sizeof *marks; i++)
        if (strncmp(at, marks[i], strlen(marks[i])) == 0)
            return strlen(marks[i]);
    return 0;
}

/* Copies the sign and the whole part without its grouping, and gives what follows. */
static const char *copy_whole_part(char **out, const char *at, char mark)
{
    bool has_minus_sign = strncmp(at, MINUS_SIGN, strlen(MINUS_SIGN)) == 0;
    if (has_minus_sign || *at == '-')
        *(*out)++ = '-';
    at += has_minus_sign ? strlen(MINUS_SIGN) : *at == '-' || *at == '+';
    size_t digits = strspn(at, DIGITS);
    bool may_group = digits >= 1 && digits <= GROUP && *at != '0' && !strpbrk(at, "eE");
    *out = mempcpy(*out, at, digits);
    at += digits;
    for (size_t size;
         may_group && (size = group_mark_size(at, mark)) && strspn(at + size, DIGITS) == GROUP;) {
        *out = mempcpy(*out, at + size, GROUP);
        at += size + GROUP;
    }
    return at;
}

bool number_parse(double *out, const char *text, char mark)
{
    char plain[LONGEST_NUMBER + 1], *end = plain;
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0) {
        *out = *text == 't' || *text == 'T';
        return true;
    }
    if (strlen(text) > LONGEST_NUMBER)
        return false;
    const char *rest = copy_whole_part(&end, text, mark);
    if (*rest == mark) {
        *end++ = '.';
        rest++;
    } else if (*rest && *rest != 'e' && *rest != 'E') {
        return false;
    }
    if (rest[strspn(rest, DIGITS "eE+-")])
        return false;
    memcpy(end, rest, strlen(rest) + 1);
    *out = strtod(plain, &end);
    return end != plain && !*end;
}

number_style number_style_of(const char *text)
{
    double with_point = 0, with_comma = 0;
    bool point_fits = number_parse(&with_point, text, '.'), comma_fits = number_parse(&with_comma, text, ',');
    if (point_fits && comma_fits)
        return with_point == with_comma ? NUMBER_WHOLE : NUMBER_EITHER;
    return point_fits ? NUMBER_POINT : comma_fits ? NUMBER_COMMA : NUMBER_NONE;
}
