#include "server/keeper/checkpoints.h"

#include <stdio.h>
#include <unistd.h>

#include "server/common/log.h"
#include "server/common/system.h"

#define PREFIX SN_FOLDER_CHECKPOINTS "/"
#define SUFFIX ".age"
/* With its tally's mark, it names a whole checkpoint that waits for its round's record. */
#define MEAN_SUFFIX ".mean-"

sn_checkpoint_name sn_checkpoint_name_of(const char *session)
{
    sn_checkpoint_name name;

    snprintf(name.text, sizeof name.text, PREFIX "%s" SUFFIX, session);
    return name;
}

bool sn_checkpoint_is_mean(const char *name)
{
    int end = 0;

    return sscanf(name, PREFIX "%*[0123456789abcdef]" MEAN_SUFFIX "%*[0123456789abcdef]%n", &end) == 0 &&
           end > 0 && !name[end];
}

typedef struct {
    const sn_state_dir *dir;
    sn_store *store;
} sweep;

static sn_status settle_mean(const sweep *s, const char *name, const char *session, const char *tally,
                             sn_error *error)
{
    sn_session_record record;
    bool is_recorded = false;
    sn_status status = sn_store_find_session(s->store, &record, session, NULL, error);

    if (status == SN_OK)
        status = sn_store_has_tally(s->store, &is_recorded, tally, error);
    if (status != SN_OK && status != SN_NOT_FOUND)
        return status;
    if (is_recorded)
        return sn_state_dir_rename(s->dir, name, sn_checkpoint_name_of(session).text, error);
    unlinkat(s->dir->fd, name, 0);
    return SN_OK;
}

static sn_status tidy(void *context, const char *name, sn_error *error)
{
    const sweep *s = context;
    const char *id = name + strlen(PREFIX), *suffix = id + strcspn(id, ".");
    char session[SN_MAX_ID];
    sn_session_record record;

    snprintf(session, sizeof session, "%.*s", (int)(suffix - id), id);
    if (sn_checkpoint_is_mean(name))
        return settle_mean(s, name, session, suffix + strlen(MEAN_SUFFIX), error);
    sn_status status = SN_OK;
    if (strcmp(suffix, SUFFIX) == 0)
        status = sn_store_find_session(s->store, &record, session, NULL, error);
    if (status == SN_NOT_FOUND || strcmp(suffix, SUFFIX SN_DRAFT_SUFFIX) == 0)
        unlinkat(s->dir->fd, name, 0);
    return SN_OK;
}

sn_status sn_checkpoints_prepare(const sn_checkpoints *checkpoints, sn_store *store, sn_error *error)
{
    const sn_state_dir *dir = checkpoints->dir;
    const sn_status status = sn_state_dir_make_folder(dir, SN_FOLDER_CHECKPOINTS, error);

    if (status != SN_OK)
        return status;
    return sn_state_dir_each(dir, SN_FOLDER_CHECKPOINTS, tidy, &(sweep){dir, store}, error);
}

/* A session has one name for its drafts, whatever each becomes. */
static sn_status write_to(const char *target, const sn_checkpoints *checkpoints, sn_worker *worker,
                          sn_error *error)
{
    const sn_checkpoint_name name = sn_checkpoint_name_of(worker->terms.id);
    const uint64_t changes =
        sn_worker_changes(worker); /* first: a call that slips in must count as unstored */
    int64_t step = 0;
    sn_draft draft;
    sn_status status = sn_draft_begin(&draft, checkpoints->dir, name.text, error);

    draft.name = target;
    if (status == SN_OK)
        status = sn_seal(sn_draft_sink(&draft), &step, SN_FILE_CHECKPOINT, worker, checkpoints->keys, error);
    const bool was_sealed = status == SN_OK;
    if ((status = sn_draft_end(&draft, status, error)) != SN_OK) {
        if (was_sealed)
            sn_seal_cancel(worker);
        sn_log_error("session %s could not be stored: %s", worker->terms.id, error->message);
        return status;
    }
    worker->stored_changes = changes;
    worker->stored_step = step;
    return SN_OK;
}

sn_status sn_checkpoint_write(const sn_checkpoints *checkpoints, sn_worker *worker, sn_error *error)
{
    return write_to(sn_checkpoint_name_of(worker->terms.id).text, checkpoints, worker, error);
}

/* The record decides. Before it the mean is in a file that no session opens, and after it a crash loses
 * nothing, since the next start makes the same move. */
sn_status sn_checkpoint_write_mean(const sn_checkpoints *checkpoints, sn_store *store, sn_worker *worker,
                                   const sn_round *round, sn_error *error)
{
    const sn_checkpoint_name name = sn_checkpoint_name_of(worker->terms.id);
    char waiting[sizeof PREFIX MEAN_SUFFIX + SN_MAX_ID + sizeof round->tally];
    sn_round last;
    sn_error cause;
    sn_status status;

    snprintf(waiting, sizeof waiting, PREFIX "%s" MEAN_SUFFIX "%s", worker->terms.id, round->tally);
    if ((status = write_to(waiting, checkpoints, worker, error)) == SN_OK &&
        (status = sn_store_claim_round(store, &last, worker->lineage, round, error)) == SN_OK &&
        (status = sn_state_dir_rename(checkpoints->dir, waiting, name.text, error)) != SN_OK &&
        sn_store_release_round(store, &last, worker->lineage, round, &cause) != SN_OK)
        sn_log_error("only session %s can now average its round, so do not delete or reload it: %s",
                     worker->terms.id, cause.message);
    if (status != SN_OK)
        unlinkat(checkpoints->dir->fd, waiting, 0);
    return status;
}

static sn_status fail_damaged(const char *session, sn_error *error)
{
    const sn_error cause = *error;

    sn_log_error("the checkpoint of session %s does not open: %s", session, cause.message);
    return sn_fail(
        error, SN_CONFLICT, "bad_checkpoint", NULL,
        "the session's checkpoint does not open; restore it from a backup, load a model, or delete the "
        "session. The cause: %s",
        cause.message);
}

sn_status sn_checkpoint_resume(sn_worker **out, const sn_checkpoints *checkpoints,
                               const sn_session_record *record, const sn_session_conditions *conditions,
                               const sn_worker_kind *workers, sn_error *error)
{
    sn_region file = {0};
    int fd;
    sn_status status =
        sn_state_dir_open_file(&fd, checkpoints->dir, sn_checkpoint_name_of(record->id).text, error);

    *out = NULL;
    if (status == SN_NOT_FOUND)
        status = sn_fail(error, SN_INVALID, "state_dir", NULL, "its file is missing");
    if (status == SN_OK && (status = sn_region_new_file(&file, error)) == SN_OK &&
        (status = sn_pour(sn_fd_sink(&file.fd), fd, UINT64_MAX, error)) == SN_OK &&
        (status = sn_region_freeze(&file, error)) == SN_OK)
        status =
            sn_unseal(out, &file, SN_FILE_CHECKPOINT, record, conditions, workers, checkpoints->keys, error);
    sn_fd_close(&fd);
    sn_region_free(&file);
    return status == SN_INVALID ? fail_damaged(record->id, error) : status;
}

void sn_checkpoint_remove(const sn_checkpoints *checkpoints, const char *session)
{
    unlinkat(checkpoints->dir->fd, sn_checkpoint_name_of(session).text, 0);
}
