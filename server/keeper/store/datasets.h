/* The store's records of datasets, and of who may train on them. */
#ifndef SN_KEEPER_STORE_DATASETS_H
#define SN_KEEPER_STORE_DATASETS_H

#include "server/common/row_file.h"
#include "server/keeper/store/store.h"

enum {
    SN_MAX_READERS = 1000,
    SN_MAX_OWNED_DATASETS = 1000,
    SN_MAX_LISTED_DATASETS = 2000, /* so that the list fits a message, whatever others share with a key */
};

typedef struct {
    double epsilon, delta; /* 0 for no budget */
} sn_budget;

typedef struct {
    char id[SN_MAX_ID];
    char owner[SN_MAX_ID]; /* an API key */
    bool closed;
    uint64_t rows;
    sn_row_layout layout; /* all zeros until there are rows */
    sn_budget budget;
    double cap; /* on the ε of the reader that looked it up; 0 for none */
} sn_dataset_record;

typedef struct {
    const char *key;
    double cap; /* or 0 */
} sn_dataset_reader;

typedef struct {
    size_t count;
    sn_dataset_reader items[SN_MAX_READERS];
} sn_dataset_readers;

/* What the owner says of a dataset. No budget covers it. */
typedef struct {
    const char *name;
    const char *about; /* a JSON object's text, or NULL */
} sn_dataset_label;

/* A dataset's key as an age file, in hexadecimal, and the daemon's recipient that opens it. */
typedef struct {
    char hex[1024];
    char recipient[SN_AGE_RECIPIENT_TEXT_SIZE];
} sn_wrapped_key;

/* Takes the record's id, owner and budget. Fails with 429 past the owner's quota. */
SN_MUST_USE sn_status sn_store_add_dataset(sn_store *store, const sn_dataset_record *record,
                                           sn_dataset_label label, const sn_wrapped_key *key,
                                           const sn_dataset_readers *readers, sn_error *error);
/* Fails with 404 unless `key` is its owner or one of its readers. A NULL `key` is any. */
SN_MUST_USE sn_status sn_store_find_dataset(sn_store *store, sn_dataset_record *out, const char *id,
                                            const char *key, sn_error *error);
/* Sets the field `about` of `fields` to the dataset's, if it has one. */
SN_MUST_USE sn_status sn_store_read_about(sn_store *store, json_t *fields, const char *id, sn_error *error);
/* Appends the dataset `id` as the API shows it to `key`, if that may see it. A NULL `id` is each one, without
 * `about` and `readers`. */
SN_MUST_USE sn_status sn_store_list_datasets(sn_store *store, json_t *list, const char *id, const char *key,
                                             sn_error *error);
/* Appends {id} for each dataset that has rows. */
SN_MUST_USE sn_status sn_store_list_filled_datasets(sn_store *store, json_t *list, sn_error *error);
/* Refuses one with no rows. It may be repeated. An append may come between a look-up and this call, so look
 * the rows up again afterwards. */
SN_MUST_USE sn_status sn_store_close_dataset(sn_store *store, const char *id, sn_error *error);
SN_MUST_USE sn_status sn_store_set_readers(sn_store *store, const char *id, const sn_dataset_readers *readers,
                                           sn_error *error);
SN_MUST_USE sn_status sn_store_delete_dataset(sn_store *store, const char *id, sn_error *error);

/* Whether a dataset may take the rows and layout of `grown`: it exists, is open and fits its owner's quota.
 */
SN_MUST_USE sn_status sn_store_check_growth(sn_store *store, const sn_dataset_record *grown, sn_error *error);
/* Checks that too. */
SN_MUST_USE sn_status sn_store_grow_dataset(sn_store *store, const sn_dataset_record *grown, sn_error *error);

SN_MUST_USE sn_status sn_store_get_dataset_key(sn_store *store, sn_wrapped_key *out, const char *id,
                                               sn_error *error);
SN_MUST_USE sn_status sn_store_set_dataset_key(sn_store *store, const char *id, const sn_wrapped_key *key,
                                               sn_error *error);
/* Appends {id} for each dataset whose key is wrapped to another recipient. */
SN_MUST_USE sn_status sn_store_list_stale_keys(sn_store *store, json_t *list, const char *recipient,
                                               sn_error *error);

#define sn_fail_no_dataset(error)                                                                            \
    sn_fail(error, SN_NOT_FOUND, "no_such_dataset", NULL, "there is no such dataset")
#define sn_fail_dataset_closed(error)                                                                        \
    sn_fail(error, SN_CONFLICT, "dataset_closed", NULL,                                                      \
            "the dataset is closed, and takes no more rows; put them in a new one")

#endif
