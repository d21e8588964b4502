/* Copies of the state folder. A backup is such a folder, with the SHA-256 of each file in SHA256SUMS. That is
 * written last, so a backup that has it is whole. Both refuse a target that holds anything, and leave it
 * empty on failure. */
#ifndef SN_KEEPER_BACKUP_H
#define SN_KEEPER_BACKUP_H

#include "proto/error.h"

/* A daemon may be using `state_dir`. */
SN_MUST_USE sn_status sn_backup(const char *backup_dir, const char *state_dir, sn_error *error);
SN_MUST_USE sn_status sn_restore(const char *state_dir, const char *backup_dir, sn_error *error);

#endif
