/* Text files as editors save them. */
#ifndef SN_CLIENT_CLI_TEXT_FILE_H
#define SN_CLIENT_CLI_TEXT_FILE_H

#include "proto/buffer.h"

/* Fills an empty buffer, which the caller frees in any case, with UTF-8 that has no byte-order mark and whose
 * lines end in LF. UTF-16 and UTF-32 are told by their mark. Says why if it fails. */
bool read_text_file(sn_buffer *out, const char *path, uint64_t limit);
/* A JSON object or list of up to 1 MiB, for the caller to release. Says why if it gives NULL. */
json_t *read_json_file(const char *path);
/* The same from text at hand. `place` names it in an error. */
json_t *parse_json(sn_bytes text, const char *place);
/* The line, from 1, on which the byte at `offset` stands. */
size_t text_line_at(sn_bytes text, size_t offset);

#endif
