/* Numbers as spreadsheets write them. */
#ifndef SN_CLIENT_CLI_DATA_CSV_NUMBER_H
#define SN_CLIENT_CLI_DATA_CSV_NUMBER_H

#include <stdbool.h>

/* Reads all of `text` with `mark`, '.' or ',', as its decimal mark. The other one, a space or an apostrophe
 * may group thousands. TRUE and FALSE are 1 and 0. A number too large for a double gives infinity. */
bool number_parse(double *out, const char *text, char mark);

typedef enum {
    NUMBER_NONE,
    NUMBER_WHOLE,  /* the same with either mark: 12 */
    NUMBER_POINT,  /* 1.5 */
    NUMBER_COMMA,  /* 1,5 */
    NUMBER_EITHER, /* a different number with each: 1,234 */
} number_style;

number_style number_style_of(const char *text);

#endif
