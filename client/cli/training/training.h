/* One run of `sealnet train`, in its stages. Each says why if it fails. */
#ifndef SN_CLIENT_CLI_TRAINING_TRAINING_H
#define SN_CLIENT_CLI_TRAINING_TRAINING_H

#include "client/cli/model/score.h"
#include "client/cli/plot.h"
#include "client/cli/progress.h"
#include "proto/command.h"

typedef struct {
    const arguments *args;
    const char *source, *out; /* the saved model that it starts from, and its target; each may be NULL */
    bool contributes;         /* so `out` gets a contribution to a federation, and not the model */
    network_file file;
    json_t *resident; /* the description of --dataset, or NULL */
    dataset data;     /* with --dataset, it describes the rows but holds none */
    chain model;
    owner_key key;

    double holdout;
    bool shuffled, has_own_seed;
    uint64_t seed;       /* of the rows' order */
    uint64_t first_step; /* the model's count of updates before this run */
    char job[SN_MAX_ID];
    double epsilon, delta, noise; /* what its job was charged, or 0 */
    bool was_cut_short;           /* its job failed, or someone else cancelled it */
    progress meter;
    plot curves;
    char saved_as[PATH_MAX];
} training;

/* start.c: opens the model and the data, and checks them against each other. */
bool training_start(training *run);
/* The steps that --epochs or the cfg asks of a network whose updates take `batch_rows` rows. */
uint64_t training_length(const training *run, size_t batch_rows);

/* new_model.c: each writes what the data and this run decide into a model that is still to be made. */
bool training_complete_network(training *run); /* run->file, before its session is created */
bool training_complete_chain(training *run);   /* run->model, while it is building */

/* steps.c */
bool training_run(training *run);
/* Cuts *count, the steps from run->first_step on, to the model's schedule. Refuses one that has ended. */
bool training_fit_schedule(const training *run, uint64_t *count);

/* job.c: the same run as a job on --dataset. */
bool training_open_resident(training *run);
/* The rows in each step, for a network of that `batch`. */
uint64_t training_job_batch(const training *run, size_t network_batch);
/* True if there are steps to save. */
bool training_run_job(training *run);

/* finish.c */
bool training_save(training *run);
/* Leaves the sessions on the daemon, since they alone hold what was trained. */
void training_keep_sessions(training *run, const char *condition);
bool training_fail_lost_steps(training *run);

#endif
