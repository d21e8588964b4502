/* The state folder: private to its owner, and used by one daemon at a time. */
#ifndef SN_KEEPER_STATE_DIR_H
#define SN_KEEPER_STATE_DIR_H

#include <limits.h>

#include "proto/buffer.h"

#define SN_FILE_KEYS "keys"
#define SN_FILE_STORE "sealnet.db"
#define SN_FILE_ADMIN_TOKEN "admin.token"
#define SN_FILE_METRICS_TOKEN "metrics.token"
#define SN_FILE_ENDPOINT "endpoint"
#define SN_FOLDER_CHECKPOINTS "checkpoints"
#define SN_FOLDER_DATASETS "datasets"
#define SN_DRAFT_SUFFIX ".new"

typedef struct {
    const char *path;
    int fd; /* holds the lock */
} sn_state_dir;

/* Creates the folder if need be, and locks it. `path` must outlive it. */
SN_MUST_USE sn_status sn_state_dir_open(sn_state_dir *out, const char *path, sn_error *error);
/* An existing folder, for reading only, which a daemon may be using. */
SN_MUST_USE sn_status sn_state_dir_visit(sn_state_dir *out, const char *path, sn_error *error);
bool sn_state_dir_is_empty(const sn_state_dir *dir);
SN_MUST_USE sn_status sn_state_dir_make_folder(const sn_state_dir *dir, const char *name, sn_error *error);
/* Calls `visit` with the name, from `dir`, of each file in one of its folders, until that fails. */
SN_MUST_USE sn_status sn_state_dir_each(const sn_state_dir *dir, const char *folder,
                                        sn_status (*visit)(void *context, const char *name, sn_error *error),
                                        void *context, sn_error *error);
/* Refuses checkpoints or datasets without a store, since a new store would make them all stale. */
SN_MUST_USE sn_status sn_state_dir_check_store(const sn_state_dir *dir, sn_error *error);
/* A new name lasts only once the folder that holds it is on disk. */
SN_MUST_USE bool sn_state_dir_sync_folder_of(const sn_state_dir *dir, const char *name);
/* Opens a file for reading. Fails with SN_NOT_FOUND if there is none. */
SN_MUST_USE sn_status sn_state_dir_open_file(int *fd, const sn_state_dir *dir, const char *name,
                                             sn_error *error);
bool sn_state_dir_has(const sn_state_dir *dir, const char *name);
/* Reads a small file, and ends it with a NUL. Refuses one that does not fit. */
SN_MUST_USE sn_status sn_state_dir_read(char *out, size_t size, const sn_state_dir *dir, const char *name,
                                        sn_error *error);
/* Replaces a file durably, or leaves it as it was. */
SN_MUST_USE sn_status sn_state_dir_write(const sn_state_dir *dir, const char *name, sn_bytes bytes,
                                         sn_error *error);

/* The same piece by piece: begin, write to the sink, and end with the status so far, whatever that is. */
typedef struct {
    const sn_state_dir *dir;
    const char *name;
    char draft_name[NAME_MAX];
    int fd;
} sn_draft;

SN_MUST_USE sn_status sn_draft_begin(sn_draft *out, const sn_state_dir *dir, const char *name,
                                     sn_error *error);
sn_sink sn_draft_sink(sn_draft *draft);
SN_MUST_USE sn_status sn_draft_end(sn_draft *draft, sn_status status, sn_error *error);

/* Replaces `to`, or changes nothing. The folder is not synced, so a crash may undo it. */
SN_MUST_USE sn_status sn_state_dir_rename(const sn_state_dir *dir, const char *from, const char *to,
                                          sn_error *error);

/* Gives `sink` all that can be read from `fd`, and refuses more than `limit` bytes. */
SN_MUST_USE sn_status sn_pour(sn_sink sink, int fd, uint64_t limit, sn_error *error);

/* Of an errno value. */
bool sn_is_disk_full(int cause);
#define sn_fail_disk_full(error)                                                                             \
    sn_fail(error, SN_UNAVAILABLE, "disk_full", NULL,                                                        \
            "the disk of the daemon's state folder is full; what was stored before is intact. Free some "    \
            "space and try again")

#endif
