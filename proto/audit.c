#include "proto/audit.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

void sn_audit_hash(char out[SN_AUDIT_HASH_SIZE], const char *previous, const sn_audit_entry *entry)
{
    char seq[24], status[24];
    const char *const lines[] = {previous,      seq,           entry->time, entry->actor,
                                 entry->action, entry->target, status};
    uint8_t digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_state state;

    snprintf(seq, sizeof seq, "%" PRId64, entry->seq);
    snprintf(status, sizeof status, "%" PRId64, entry->status);
    crypto_hash_sha256_init(&state);
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        crypto_hash_sha256_update(&state, (const uint8_t *)lines[i], strlen(lines[i]));
        crypto_hash_sha256_update(&state, (const uint8_t *)"\n", 1);
    }
    crypto_hash_sha256_final(&state, digest);
    sodium_bin2hex(out, SN_AUDIT_HASH_SIZE, digest, sizeof digest);
}
