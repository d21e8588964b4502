/* Walks JSON text, handing control values to jansson and reading tensors itself. For use within proto/. */
#ifndef SN_PROTO_JSON_SCANNER_H
#define SN_PROTO_JSON_SCANNER_H

#include "proto/fields.h"

typedef struct {
    const char *start, *at, *end;
    sn_json_limits limits;
    size_t bytes_left, values_left; /* what jansson may still be given */
} sn_scanner;

/* Skips a byte-order mark. */
sn_scanner sn_scanner_of(sn_bytes text, sn_json_limits limits);

/* Skips white space, and gives the next byte, or -1 at the end. */
static inline int sn_scan_peek(sn_scanner *scanner)
{
    for (; scanner->at < scanner->end; scanner->at++) {
        uint8_t next = *scanner->at;
        if (next != ' ' && next != '\n' && next != '\r' && next != '\t')
            return next;
    }
    return -1;
}

/* Consumes the next byte if it is `wanted`. */
static inline bool sn_scan_accept(sn_scanner *scanner, char wanted)
{
    bool found = sn_scan_peek(scanner) == wanted;
    scanner->at += found;
    return found;
}

/* Reports `problem` at the scanner's line and column. */
void sn_scan_error(const sn_scanner *scanner, const char *problem, sn_error *error);
#define sn_scan_fail(scanner, problem, error) (sn_scan_error(scanner, problem, error), SN_INVALID)

/* Reads one value, which lies within `depth` objects and arrays. */
SN_MUST_USE sn_status sn_scan_value(json_t **out, sn_scanner *scanner, int depth, sn_error *error);
/* Reads an object. `read` is called after each name and colon, and must consume the value. */
typedef sn_status sn_member_reader(void *context, sn_scanner *scanner, const char *name, sn_error *error);
SN_MUST_USE sn_status sn_scan_members(sn_scanner *scanner, sn_member_reader *read, void *context,
                                      sn_error *error);
SN_MUST_USE sn_status sn_scan_end(sn_scanner *scanner, sn_error *error);
/* Reads an array of numbers, nested or flat, into a new F32 or I64 tensor of `body`. */
SN_MUST_USE sn_status sn_scan_tensor(sn_body *body, sn_scanner *scanner, const char *name, sn_dtype dtype,
                                     sn_error *error);

#endif
