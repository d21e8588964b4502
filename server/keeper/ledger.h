/* Counts the rows that pass through each lineage under max_rows.
 *
 * Workers count in shared memory (sn_meter), below a ceiling that is already on disk. So a step need not
 * visit the disk, and a crash can only count too many. When a lineage's last worker ends, the unused rows are
 * given back. */
#ifndef SN_KEEPER_LEDGER_H
#define SN_KEEPER_LEDGER_H

#include "server/keeper/store/store.h"

typedef struct sn_ledger sn_ledger;
/* One worker's right to ask for rows. */
typedef struct sn_lease sn_lease;

/* Starts the thread that answers SN_MSG_LEASE. */
SN_MUST_USE sn_status sn_ledger_new(sn_ledger **out, sn_store *store, sn_error *error);
/* Once every lease has ended. Accepts NULL. */
void sn_ledger_free(sn_ledger *ledger);

/* Gives the descriptors for SN_MSG_BEGIN. The caller closes `socket`; `meter` is borrowed. */
SN_MUST_USE sn_status sn_lease_begin(sn_lease **out, int *socket, int *meter, sn_ledger *ledger,
                                     const char *lineage, uint64_t max_rows, sn_error *error);
/* Once its worker has ended. Accepts NULL. */
void sn_lease_end(sn_lease *lease);

#endif
