/* The aggregator's part in a round: one running sum, however many sites there are. */
#ifndef SN_WORKER_FEDERATION_TALLY_H
#define SN_WORKER_FEDERATION_TALLY_H

#include "server/common/protocol.h"
#include "server/worker/rows.h"
#include "server/worker/session.h"

/* All zeros is one with no contribution. */
typedef struct {
    sn_tally_summary summary;
    sn_digest start;      /* of the model that its contributions began with */
    uint64_t last_change; /* the session's count after its latest contribution to this worker, or 0 */
    sn_scratch sum;       /* a double for each value that travels, times each site's weight */
    double weight;        /* of all its sites */
    double steps, passes; /* summed as the values are */
    uint8_t sites[(SN_MAX_SITES + 7) / 8]; /* a bit for each that has contributed */
} sn_tally;

/* Adds the tensors of a contribution that the keeper has verified, or refuses them and changes nothing. A
 * tally of weights that the session no longer has makes way. */
SN_MUST_USE sn_status sn_tally_add(sn_tally_summary *out, sn_session *session, int site,
                                   const sn_work_report *work, const sn_body *tensors, sn_error *error);
/* Refuses whatever sn_tally_average would, and changes nothing. */
SN_MUST_USE sn_status sn_tally_check(sn_tally_summary *out, const sn_session *session, sn_error *error);
/* Makes the mean the model, and ends the round. */
SN_MUST_USE sn_status sn_tally_average(sn_session *session, sn_error *error);
/* Wipes the sum. */
void sn_tally_clear(sn_tally *tally);

/* The tensors that it adds to a checkpoint. */
static inline size_t sn_tally_tensor_count(const sn_tally *tally)
{
    return tally->summary.sites > 0 ? 2 : 0;
}

/* Adds its field and tensors, which it lends, to the parts of a checkpoint. */
SN_MUST_USE sn_status sn_tally_store(sn_body *parts, const sn_session *session, sn_error *error);
SN_MUST_USE sn_status sn_tally_restore(sn_session *session, const json_t *manifest, const sn_body *tensors,
                                       sn_error *error);

#endif
