/* The audit log's chain, which the daemon extends and anyone can verify. */
#ifndef SN_PROTO_AUDIT_H
#define SN_PROTO_AUDIT_H

#include <stdint.h>

enum { SN_AUDIT_HASH_SIZE = 65, SN_AUDIT_PAGE = 1000 };

/* No text holds a line feed. */
typedef struct {
    int64_t seq; /* from 1 */
    const char *time, *actor, *action, *target;
    int64_t status;
} sn_audit_entry;

/* SHA-256, in hexadecimal, of `previous` and then each field above, each followed by a line feed.
 * Before the first entry, `previous` is "". `out` may be `previous`. */
void sn_audit_hash(char out[SN_AUDIT_HASH_SIZE], const char *previous, const sn_audit_entry *entry);

#endif
