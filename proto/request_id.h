/* The id that ties a reply to its line in the daemon's log. */
#ifndef SN_PROTO_REQUEST_ID_H
#define SN_PROTO_REQUEST_ID_H

#include <stdbool.h>
#include <string.h>

#define SN_HEADER_REQUEST_ID "X-Request-Id"

enum { SN_MAX_REQUEST_ID = 65 }; /* bytes, with the terminator */

/* Whether `text`, which may be NULL, is safe in a header, a log and a terminal. */
static inline bool sn_is_request_id(const char *text)
{
    const size_t length =
        text ? strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-") : 0;

    return length > 0 && length < SN_MAX_REQUEST_ID && !text[length];
}

#endif
