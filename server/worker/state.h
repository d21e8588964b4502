/* The inside of a session, and its handlers. Only sn_session_execute calls a handler, between the two halves
 * of the gate, so a handler puts into its reply what the route has and leaves the policy to the gate.
 *
 * A handler takes all the memory that it needs, its reply's included, before it changes anything. */
#ifndef SN_WORKER_STATE_H
#define SN_WORKER_STATE_H

#include "server/worker/darknet/layout.h"
#include "server/worker/federation/site.h"
#include "server/worker/federation/tally.h"
#include "server/worker/model.h"
#include "server/worker/rows.h"
#include "server/worker/session.h"

/* The training loss since it was last read, and the moving average of those readings. */
typedef struct {
    double sum, sum_at_update;
    int64_t rows, rows_at_update;
    double average;
    bool has_average;
} sn_loss_tally;

/* The latest job. A checkpoint holds its id and the steps done, so that it can carry on. */
typedef struct {
    char id[SN_MAX_ID]; /* "" for none */
    atomic_uint_fast64_t steps_done;
    /* While it is active, the engine's passes and counts belong to its thread, and these stand for them. */
    bool is_active;
    int64_t first_step;
    nn_progress settled; /* as of the last update */
} sn_job_state;

struct sn_session {
    sn_policy policy;
    nn_host host;    /* all but the random source, which is each model's own */
    sn_model *model; /* NULL until a network is given */
    sn_darknet_layout darknet;
    bool ready, takes_only_files;
    sn_targets stash; /* for the next training pass; it has no rows if there is none */
    sn_loss_tally loss;
    sn_row_buffers buffers;
    sn_row_meter meter;
    sn_session_history history;
    sn_job_state job;
    sn_site_work work;
    sn_tally tally;

    sn_role caller; /* of the command being served */
    /* Whose rows gave the latest output, and the latest training pass; 0 if no scoped token may read them. */
    sn_role output_owner, training_owner;
    sn_role output_source; /* who ran the latest pass, even if no one may read it later */
};

typedef sn_status sn_handler(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error);

/* build.c */
sn_handler sn_handle_create, sn_handle_describe, sn_handle_network, sn_handle_layer, sn_handle_workspace;
/* plan.c */
sn_handler sn_handle_plan;
/* quantize.c */
sn_handler sn_handle_quantize;
/* replace.c */
sn_handler sn_handle_replace;
/* weights.c */
sn_handler sn_handle_weights_put, sn_handle_weights_get;
/* passes.c */
sn_handler sn_handle_truth, sn_handle_forward, sn_handle_backward, sn_handle_update, sn_handle_loss,
    sn_handle_step, sn_handle_predict, sn_handle_evaluate;
/* results.c */
sn_handler sn_handle_output, sn_handle_input_grad;

/* Refuses, with 409, a session that has no network or no layer yet. */
SN_MUST_USE sn_status sn_session_require_layers(const sn_session *session, sn_error *error);
/* Takes over `model` in place of the session's, and drops what belonged to the old one. */
void sn_session_install(sn_session *session, sn_model *model);
/* Forgets what it has trained as a site, and taken as an aggregator. */
void sn_session_end_round(sn_session *session);
/* Wipes the targets, losses and rows that the session holds beside its engine. */
void sn_session_forget_rows(sn_session *session);
/* For these two the session must have a model. */
int64_t sn_session_step(const sn_session *session);
sn_row_format sn_session_row_format(const sn_session *session);

#endif
