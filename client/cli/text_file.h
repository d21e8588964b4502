/* Text files as editors save them. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_TEXT_FILE_H
#define SN_CLIENT_CLI_TEXT_FILE_H

#include <iconv.h>

#include "proto/buffer.h"

/* Turns a file, piece by piece, into UTF-8 that has no byte-order mark and whose lines end in LF. UTF-16 and
 * UTF-32 are told by the first bytes. Other text is UTF-8, or else Windows-1252 if its first character beyond
 * ASCII is not valid UTF-8. Start it as zeros but for `path`. */
typedef struct {
    const char *path, *encoding;
    iconv_t converter;
    size_t lines;
    bool is_settled, after_cr;
} text_decoder;

/* Moves the text of `raw` to the end of `out`, leaving only a character that the piece cuts in two. */
bool text_decode(text_decoder *decoder, sn_buffer *out, sn_buffer *raw, bool is_last);
void text_decoder_close(text_decoder *decoder);
/* Whether a file that starts so can be text. */
bool looks_like_text(sn_bytes head);

/* Decodes a whole file into an empty buffer, which the caller frees in any case. */
bool read_text_file(sn_buffer *out, const char *path, uint64_t limit);
/* A JSON object or list of up to 1 MiB, for the caller to release, or NULL. */
json_t *read_json_file(const char *path);
/* The same from text at hand. `place` names it in an error. */
json_t *parse_json(sn_bytes text, const char *place);
/* The line, from 1, on which the byte at `offset` stands. */
size_t text_line_at(sn_bytes text, size_t offset);

#endif
