/* A dataset is a record in the store and a file of sealed rows. The record says how many rows count, so an
 * append happens at the moment that the record changes. Any thread may call these. */
#ifndef SN_KEEPER_DATASETS_DATASETS_H
#define SN_KEEPER_DATASETS_DATASETS_H

#include <pthread.h>

#include "server/keeper/keys.h"
#include "server/keeper/store/datasets.h"

typedef struct {
    const sn_state_dir *dir;
    sn_key_source *keys;
    sn_store *store;
    pthread_mutex_t wrapping; /* held from wrapping a key until it is stored, so that no rotation misses it */
} sn_datasets;

/* ---- files.c ---- */

typedef struct {
    char text[sizeof SN_FOLDER_DATASETS "/.rows" + SN_MAX_ID];
} sn_dataset_name;

/* From the state folder. */
sn_dataset_name sn_dataset_name_of(const char *id);

/* Makes their folder, and finishes what a crash interrupted: an append, a deletion or a rotation. */
SN_MUST_USE sn_status sn_datasets_prepare(sn_datasets *datasets, sn_error *error);
/* Removes the files of datasets that are no longer in the store. */
void sn_datasets_sweep(const sn_datasets *datasets);

/* Gives a read-only descriptor and what reads it, for a worker. It refuses a file that is missing, cut short
 * or another's with 409. The caller closes `*fd` and wipes `access`. */
SN_MUST_USE sn_status sn_dataset_open(int *fd, sn_row_access *access, const sn_datasets *datasets,
                                      const char *id, sn_error *error);
/* Appends all of a request's rows durably, or none, and gives the new count. `expected` is the count before,
 * or negative for any. */
SN_MUST_USE sn_status sn_dataset_append(uint64_t *rows, const sn_datasets *datasets, const char *id,
                                        const sn_body *request, int64_t expected, sn_error *error);
SN_MUST_USE sn_status sn_dataset_delete(const sn_datasets *datasets, const char *id, sn_error *error);

/* ---- wrapping.c ---- */

/* Stores a new, empty dataset under a key of its own. */
SN_MUST_USE sn_status sn_dataset_create(sn_datasets *datasets, const sn_dataset_record *record,
                                        sn_dataset_label label, const sn_dataset_readers *readers,
                                        sn_error *error);
/* The caller wipes `out`. */
SN_MUST_USE sn_status sn_dataset_unlock(sn_row_access *out, const sn_datasets *datasets,
                                        const sn_dataset_record *record, sn_error *error);
/* Wraps every dataset's key to the daemon's current recipient, so that older ones can be retired. */
SN_MUST_USE sn_status sn_datasets_rewrap(sn_datasets *datasets, sn_error *error);

#endif
