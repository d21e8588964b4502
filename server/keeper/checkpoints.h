/* Each session's checkpoint: one sealed file in the state folder, with its model and its policy together. */
#ifndef SN_KEEPER_CHECKPOINTS_H
#define SN_KEEPER_CHECKPOINTS_H

#include "server/keeper/sealing.h"

typedef struct {
    const sn_state_dir *dir;
    sn_key_source *keys;
} sn_checkpoints;

typedef struct {
    char text[sizeof SN_FOLDER_CHECKPOINTS "/.age" + SN_MAX_ID];
} sn_checkpoint_name;

/* From the state folder. */
sn_checkpoint_name sn_checkpoint_name_of(const char *session);
/* Whether a name from the state folder is that of a mean that waits to become a checkpoint. */
bool sn_checkpoint_is_mean(const char *name);

/* Makes their folder, and removes from it what a crash left: drafts, and files of sessions that are gone.
 * A mean that was waiting for its round to be recorded becomes the checkpoint if that was done. */
SN_MUST_USE sn_status sn_checkpoints_prepare(const sn_checkpoints *checkpoints, sn_store *store,
                                             sn_error *error);

/* Replaces the checkpoint of the worker's session durably, or leaves the one before. */
SN_MUST_USE sn_status sn_checkpoint_write(const sn_checkpoints *checkpoints, sn_worker *worker,
                                          sn_error *error);
/* The same for a worker that has just made the mean of `round`, which is recorded with it or not at all. No
 * caller may reach the worker until this has succeeded. */
SN_MUST_USE sn_status sn_checkpoint_write_mean(const sn_checkpoints *checkpoints, sn_store *store,
                                               sn_worker *worker, const sn_round *round, sn_error *error);
/* Starts a worker on it. */
SN_MUST_USE sn_status sn_checkpoint_resume(sn_worker **out, const sn_checkpoints *checkpoints,
                                           const sn_session_record *record,
                                           const sn_session_conditions *conditions,
                                           const sn_worker_kind *workers, sn_error *error);
void sn_checkpoint_remove(const sn_checkpoints *checkpoints, const char *session);

#endif
