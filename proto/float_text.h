/* Floats to and from JSON's number syntax, whatever the locale. */
#ifndef SN_PROTO_FLOAT_TEXT_H
#define SN_PROTO_FLOAT_TEXT_H

#include <stddef.h>

enum { SN_FLOAT_TEXT_SIZE = 32 };

/* Writes a finite `value` in at most 9 significant digits that read back as the same bits, and returns the
 * length. Writes no NUL, and may use all of `out` as scratch. */
size_t sn_float_format(char out[SN_FLOAT_TEXT_SIZE], float value);

/* Reads the number at the start of `text`, correctly rounded, and returns its length: 0 if there is none.
 * A number past the range of a float gives infinity. */
size_t sn_float_parse(float *out, const char *text, size_t size);

#endif
