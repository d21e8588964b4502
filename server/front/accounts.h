/* What each API key is using: its rate, and its part of the memory for bodies. Any thread may call it. */
#ifndef SN_FRONT_ACCOUNTS_H
#define SN_FRONT_ACCOUNTS_H

#include <pthread.h>

#include "server/common/protocol.h"
#include "server/front/table.h"

/* A request that needs no more is not counted, so that it gets through when memory is short. */
enum { SN_UNCOUNTED_BYTES = 64 << 10 };

typedef struct sn_account sn_account;

typedef struct {
    pthread_mutex_t lock;
    uint64_t memory_limit, memory_used;
    sn_account *buckets[SN_TABLE_BUCKETS];
} sn_accounts;

/* One request's charge to its key. All zeros is a stranger's, which affords nothing that counts. */
typedef struct {
    sn_accounts *accounts;
    sn_account *account;
    uint64_t memory;
} sn_charge;

/* Counts a request against the key's rate. End the charge whatever the result. */
SN_MUST_USE sn_status sn_charge_begin(sn_charge *out, sn_accounts *accounts, const sn_grant *grant,
                                      sn_error *error);
/* Raises the charge to `memory` bytes. Fails with 413 if they could never fit, and else with 503. */
SN_MUST_USE sn_status sn_charge_raise(sn_charge *charge, uint64_t memory, sn_error *error);
/* Adds a reply. It fits whatever its size if the key holds nothing else, or if it cannot be asked for again.
 */
SN_MUST_USE sn_status sn_charge_reply(sn_charge *charge, uint64_t memory, bool repeatable, sn_error *error);
/* It may be called twice. */
void sn_charge_end(sn_charge *charge);

#endif
