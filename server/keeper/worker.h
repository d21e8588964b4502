/* The keeper's hold on one worker: the process, and the facts about its model that only the keeper may state.
 */
#ifndef SN_KEEPER_WORKER_H
#define SN_KEEPER_WORKER_H

#include "server/keeper/child.h"
#include "server/keeper/ledger.h"
#include "server/keeper/statement.h"

enum { SN_LINEAGE_SIZE = 65 };

/* What all workers are made from. */
typedef struct {
    sn_program program;
    sn_worker_setup setup;
    sn_ledger *ledger;
} sn_worker_kind;

typedef struct {
    const sn_worker_kind *kind;
    sn_child process;
    sn_session_terms terms;
    sn_policy_keys policy_keys;
    sn_digest file_policy;         /* of its file's policy before the session narrowed it, or of its own */
    char lineage[SN_LINEAGE_SIZE]; /* a secret that a model shares with its copies */
    bool lost_recipients;          /* that its file listed, and its session does not */
    bool lost_federation;          /* since its file and its session do not give the same one */
    sn_statement privacy;
    sn_statement tally_privacy; /* of this round's contributions, until they are averaged */
    sn_lease *lease;            /* under max_rows */
    sn_region pulse;            /* an sn_pulse */
    int64_t touched;            /* when the keeper last had a use for it */
    uint64_t stored_changes;    /* the pulse's count that the checkpoint holds */
    int64_t stored_step;
} sn_worker;

/* Starts one worker and stops it, to learn the back end and to meet a wrong set-up at once. */
SN_MUST_USE sn_status sn_worker_kind_open(sn_worker_kind *out, const sn_worker_setup *setup, sn_error *error);
/* The daemon's limit, or the key's if that is lower. */
size_t sn_worker_memory(const sn_worker_kind *kind, const sn_session_record *record);

/* A process with no model yet. It has a new lineage, and a policy that allows the least (admission.h). */
SN_MUST_USE sn_status sn_worker_start(sn_worker **out, const sn_worker_kind *kind,
                                      const sn_session_record *record, sn_error *error);
/* Gives it its terms, and so its model: the file that it has open, or what `creation` describes.
 * `accepts`, which is the session's, `creation` and `reply` may be NULL. */
SN_MUST_USE sn_status sn_worker_begin(sn_worker *worker, json_t *accepts, const sn_body *creation,
                                      sn_message *reply, sn_error *error);
/* Gives it a new channel for callers of one role, and gives back the front's end. */
SN_MUST_USE sn_status sn_worker_attach(sn_worker *worker, sn_channel *front, sn_grant grant, sn_error *error);
/* Cuts the front off, once the calls that it has sent are answered. */
SN_MUST_USE sn_status sn_worker_detach(sn_worker *worker, sn_error *error);
/* Sends a request whose reply is a note of `size` bytes. */
SN_MUST_USE sn_status sn_worker_ask(sn_worker *worker, void *answer, size_t size, const sn_outgoing *request,
                                    sn_error *error);
/* Asks whether it could run a job, and gives its network's batch. `meaning` has the fields of
 * SN_MSG_JOB_CHECK, or is NULL. */
SN_MUST_USE sn_status sn_worker_check_job(sn_worker *worker, uint64_t *batch, const sn_job_order *order,
                                          const sn_body *meaning, sn_error *error);
/* Has it run one on the open file `rows`, and gives the channel on which it tells of the job's end. */
SN_MUST_USE sn_status sn_worker_start_job(sn_worker *worker, sn_channel *ending, const sn_job_order *order,
                                          int rows, sn_error *error);
SN_MUST_USE sn_status sn_worker_stop_job(sn_worker *worker, sn_error *error);
void sn_worker_stop(sn_worker *worker); /* accepts NULL */

/* Sets the field `privacy` of `fields` to its model's statement. */
SN_MUST_USE sn_status sn_worker_state_privacy(sn_worker *worker, json_t *fields, sn_error *error);
uint64_t sn_worker_job_step(const sn_worker *worker);
uint64_t sn_worker_changes(const sn_worker *worker);
uint64_t sn_worker_rows(const sn_worker *worker); /* accepts NULL */
/* Whether it holds something that its checkpoint does not. */
bool sn_worker_has_changed(const sn_worker *worker);
bool sn_worker_holds_pass(const sn_worker *worker);
/* When it was last used; INT64_MAX while it is in a call. */
int64_t sn_worker_last_used(const sn_worker *worker);

#endif
