/* What the keeper does for the front. It takes nothing on the front's word: all but a probe show a token. */
#ifndef SN_KEEPER_CALLS_H
#define SN_KEEPER_CALLS_H

#include "server/keeper/auditor.h"
#include "server/keeper/jobs/jobs.h"

typedef struct {
    const sn_options *options;
    bool sandbox_is_whole;
    sn_key_source *keys;
    sn_store *store;
    sn_auditor auditor;
    sn_sessions sessions;
    sn_datasets datasets;
    sn_jobs jobs;
    sn_region board; /* an sn_board */

    /* For monitoring. */
    time_t start_time;
    atomic_int front_pid, front_starts;
    atomic_bool is_probing;
} sn_keeper;

/* Serves the one request on the channel `fd`, and closes it. `keeper` is an sn_keeper. */
void sn_keeper_serve(void *keeper, int fd);

#endif
