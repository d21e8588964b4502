/* The policy gate. Every request passes it before its handler runs, and every reply before it leaves. */
#ifndef SN_WORKER_GATE_H
#define SN_WORKER_GATE_H

#include "server/worker/model.h"
#include "server/worker/session.h"

/* Refuses, with 403, a request that the session's policy or the caller's scope forbids. */
SN_MUST_USE sn_status sn_gate_request(const sn_session *session, sn_command command, const sn_body *request,
                                      sn_error *error);

/* Refuses a replacement for the session's model that would get round the policy (403), or whose new layers
 * read any of the `kept` ones but the last (400). */
SN_MUST_USE sn_status sn_gate_replacement(const sn_session *session, const sn_model *proposed, size_t kept,
                                          sn_error *error);

/* Refuses, with 403, a job that the policy forbids. */
SN_MUST_USE sn_status sn_gate_job(const sn_session *session, const sn_job_order *order, sn_error *error);
/* The same for one that max_rows could not see through. A job counts `batch` rows a step, whatever it draws.
 */
SN_MUST_USE sn_status sn_gate_job_rows(const sn_session *session, uint64_t rows, sn_error *error);
/* Admits a job's next step, and counts its rows. */
SN_MUST_USE sn_status sn_gate_job_step(const sn_session *session, uint64_t batch, sn_error *error);

/* Refuses one of a federation's commands that the policy forbids (403), or that comes during a job (409). */
SN_MUST_USE sn_status sn_gate_round(const sn_session *session, sn_command command, sn_error *error);

/* Cuts a reply down to what the policy allows. A field or tensor that the gate does not know is withheld. */
void sn_gate_reply(const sn_policy *policy, sn_role role, sn_command command, sn_body *reply);

/* Whether a reply's tensor of this name would pass, so that a handler need not compute one that would not. */
bool sn_gate_passes_tensor(const sn_policy *policy, sn_command command, const char *name);

#endif
