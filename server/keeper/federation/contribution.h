/* The manifest of a contribution (docs/formats.md): what a site's keeper signs, and the aggregator's
 * verifies. */
#ifndef SN_KEEPER_FEDERATION_CONTRIBUTION_H
#define SN_KEEPER_FEDERATION_CONTRIBUTION_H

#include "server/keeper/worker.h"

/* All zeros is an empty one. */
typedef struct {
    char lineage[SN_LINEAGE_SIZE];
    int64_t round;
    sn_digest policy; /* of the file that the site loaded */
    sn_work_report work;
    sn_statement privacy; /* of this round alone */
} sn_contribution;

/* Appends the manifest's text. Of what the worker has `offered`, only its report of the work is taken. */
SN_MUST_USE sn_status sn_contribution_write(sn_buffer *text, const json_t *offered, sn_worker *worker,
                                            sn_error *error);
/* Reads a verified manifest. `stranger` is its signer, or NULL if that is this daemon. Clear `out`
 * afterwards, whatever the result. */
SN_MUST_USE sn_status sn_contribution_read(sn_contribution *out, const json_t *manifest, const char *stranger,
                                           sn_error *error);
void sn_contribution_clear(sn_contribution *contribution);

#endif
