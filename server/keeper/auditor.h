/* Writes down who did what. An entry that cannot be stored goes to the daemon's log instead, so that a full
 * disk does not stop a caller from saving a model or deleting a session. */
#ifndef SN_KEEPER_AUDITOR_H
#define SN_KEEPER_AUDITOR_H

#include <pthread.h>

#include "server/keeper/store/store.h"

enum { SN_AUDITOR_MEMORY = 1024 };

typedef struct {
    sn_store *store;
    pthread_mutex_t lock;
    struct {
        uint64_t fingerprint;
        int64_t until;
    } recent[SN_AUDITOR_MEMORY];
} sn_auditor;

/* A NULL `who` is the daemon itself. */
void sn_audit(sn_auditor *auditor, const sn_principal *who, const char *action, const char *target,
              sn_status outcome);
/* The same, but once a minute for the same entry: for what a caller can repeat at no cost. */
void sn_audit_sparingly(sn_auditor *auditor, const sn_principal *who, const char *action, const char *target,
                        sn_status outcome);

#endif
