/* The state folder: private to its owner, and used by one daemon at a time. */
#ifndef SN_KEEPER_STATE_DIR_H
#define SN_KEEPER_STATE_DIR_H

#include "proto/buffer.h"

#define SN_FILE_KEYS "keys"
#define SN_FILE_STORE "sealnet.db"
#define SN_FILE_ADMIN_TOKEN "admin.token"
#define SN_FILE_ENDPOINT "endpoint"

typedef struct {
    const char *path;
    int fd; /* holds the lock */
} sn_state_dir;

/* Creates the folder if need be, and locks it. `path` must outlive it. */
SN_MUST_USE sn_status sn_state_dir_open(sn_state_dir *out, const char *path, sn_error *error);
bool sn_state_dir_has(const sn_state_dir *dir, const char *name);
/* Reads a small file, and ends it with a NUL. Refuses one that does not fit. */
SN_MUST_USE sn_status sn_state_dir_read(char *out, size_t size, const sn_state_dir *dir, const char *name,
                                        sn_error *error);
/* Replaces a file durably, or leaves it as it was. */
SN_MUST_USE sn_status sn_state_dir_write(const sn_state_dir *dir, const char *name, sn_bytes bytes,
                                         sn_error *error);

#endif
