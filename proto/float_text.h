/* Floats to and from JSON's number syntax, whatever the locale. */
#ifndef SN_PROTO_FLOAT_TEXT_H
#define SN_PROTO_FLOAT_TEXT_H

#include <stddef.h>
#include <stdint.h>

enum { SN_FLOAT_TEXT_SIZE = 32 };

/* Writes a finite `value` in at most 9 significant digits that read back as the same bits, and returns the
 * length. Writes no NUL, and may use all of `out` as scratch. */
size_t sn_float_format(char out[SN_FLOAT_TEXT_SIZE], float value);

/* Reads the number at the start of `text`, correctly rounded, and returns its length: 0 if there is none.
 * A number past the range of a float gives infinity. */
size_t sn_float_parse(float *out, const char *text, size_t size);
/* The same for a number with a whole value that fits, such as 2 or 2.0; any other gives 0. */
size_t sn_integer_parse(int64_t *out, const char *text, size_t size);

#endif
