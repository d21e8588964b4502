#include "server/keeper/backup.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "proto/fields.h"
#include "server/common/log.h"
#include "server/common/system.h"
#include "server/keeper/checkpoints.h"
#include "server/keeper/datasets/datasets.h"
#include "server/keeper/store/jobs.h"
#include "server/keeper/tls.h"

#define FILE_SUMS "SHA256SUMS"

enum { HEX_DIGITS = 2 * crypto_hash_sha256_BYTES, MAX_SUMS = 1 << 30 };

/* The keys come after the checkpoints, so that they open every one even if they are rotated meanwhile. */
static const char *const small_files[] = {SN_FILE_ADMIN_TOKEN,
                                          SN_FILE_METRICS_TOKEN,
                                          SN_FILE_TLS_KEY,
                                          SN_FILE_TLS_CERT,
                                          SN_FILE_TLS_PIN,
                                          SN_FILE_KEYS,
                                          NULL};

typedef struct {
    sn_state_dir from, to;
    sn_buffer sums; /* of what has been copied */
} transfer;

typedef struct {
    crypto_hash_sha256_state hash;
    sn_sink next;
} hashing;

static sn_status hash_piece(void *context, sn_bytes piece, sn_error *error)
{
    hashing *h = context;

    crypto_hash_sha256_update(&h->hash, piece.data, piece.size);
    return sn_sink_write(h->next, piece, error);
}

/* Copies a file from `source` into the target, and adds its line to the sums. */
static sn_status copy_from(transfer *t, const sn_state_dir *source, const char *name, sn_error *error)
{
    uint8_t digest[crypto_hash_sha256_BYTES];
    char hex[HEX_DIGITS + 1];
    sn_draft draft;
    hashing h = {.next = sn_draft_sink(&draft)};
    int fd;
    sn_status status = sn_state_dir_open_file(&fd, source, name, error);

    if (status != SN_OK)
        return status;
    crypto_hash_sha256_init(&h.hash);
    if ((status = sn_draft_begin(&draft, &t->to, name, error)) == SN_OK)
        status = sn_pour((sn_sink){hash_piece, &h}, fd, UINT64_MAX, error);
    sn_fd_close(&fd);
    crypto_hash_sha256_final(&h.hash, digest);
    sn_buffer_append_text(&t->sums, sodium_bin2hex(hex, sizeof hex, digest, sizeof digest));
    sn_buffer_append_text(&t->sums, "  ");
    sn_buffer_append_text(&t->sums, name);
    sn_buffer_append_text(&t->sums, "\n");
    return sn_draft_end(&draft, status == SN_OK ? sn_buffer_status(&t->sums, error) : status, error);
}

static bool is_checkpoint_or_dataset(const char *name)
{
    const char *stem = strchr(name, '/') ? strchr(name, '/') + 1 : "";
    char id[SN_MAX_ID];

    snprintf(id, sizeof id, "%.*s", (int)strspn(stem, "0123456789abcdef"), stem);
    return strcmp(name, sn_checkpoint_name_of(id).text) == 0 || sn_checkpoint_is_mean(name) ||
           strcmp(name, sn_dataset_name_of(id).text) == 0;
}

/* The copied store may have its round, and the first start settles it as after a crash. One that is gone by
 * now has become a checkpoint, so those are copied later. */
static sn_status copy_if_mean(void *t, const char *name, sn_error *error)
{
    const sn_status status =
        sn_checkpoint_is_mean(name) ? copy_from(t, &((transfer *)t)->from, name, error) : SN_OK;

    return status == SN_NOT_FOUND ? SN_OK : status;
}

/* A session may be deleted after the store was copied. The copy then forgets it too. */
static sn_status copy_checkpoint(transfer *t, sn_store *copy, const char *session, sn_error *error)
{
    const sn_status status = copy_from(t, &t->from, sn_checkpoint_name_of(session).text, error);

    if (status != SN_NOT_FOUND)
        return status;
    sn_log_warning("session %s is left out: it has just been deleted, or has no checkpoint", session);
    return sn_store_delete_session(copy, session, error);
}

/* Appends leave alone the rows that the copied store counts, and the first start drops any after them. */
static sn_status copy_dataset(transfer *t, sn_store *copy, const json_t *dataset, sn_error *error)
{
    const char *id = json_string_value(json_object_get(dataset, "id"));
    const sn_status status = copy_from(t, &t->from, sn_dataset_name_of(id).text, error);

    if (status != SN_NOT_FOUND)
        return status;
    sn_log_warning("dataset %s is left out: it has just been deleted, or has no file", id);
    return sn_store_delete_dataset(copy, id, error);
}

static sn_status copy_sealed_files(transfer *t, sn_error *error)
{
    json_t *sessions = json_array(), *datasets = json_array();
    sn_store *copy = NULL;
    sn_status status = sessions && datasets ? sn_store_open(&copy, &t->to, error) : sn_fail_memory(error);

    if (status == SN_OK)
        status = sn_store_list_sessions(copy, sessions, NULL, error);
    for (size_t i = 0; status == SN_OK && i < json_array_size(sessions); i++)
        status = copy_checkpoint(
            t, copy, json_string_value(json_object_get(json_array_get(sessions, i), "id")), error);
    if (status == SN_OK)
        status = sn_store_list_filled_datasets(copy, datasets, error);
    for (size_t i = 0; status == SN_OK && i < json_array_size(datasets); i++)
        status = copy_dataset(t, copy, json_array_get(datasets, i), error);
    /* The daemon goes on with them, and a job that was charged once must not run twice. */
    if (status == SN_OK)
        status = sn_store_cancel_all_jobs(copy, error);
    sn_store_close(copy);
    json_decref(datasets);
    json_decref(sessions);
    return status;
}

static sn_status back_up(transfer *t, sn_error *error)
{
    sn_status status = sn_store_snapshot(&t->to, &t->from, error);

    if (status == SN_OK)
        status = sn_state_dir_each(&t->from, SN_FOLDER_CHECKPOINTS, copy_if_mean, t, error);
    if (status == SN_OK)
        status = copy_sealed_files(t, error);
    if (status == SN_OK) /* over itself, which hashes it and makes it durable */
        status = copy_from(t, &t->to, SN_FILE_STORE, error);
    for (const char *const *name = small_files; status == SN_OK && *name; name++)
        if (strcmp(*name, SN_FILE_KEYS) == 0 || sn_state_dir_has(&t->from, *name))
            status = copy_from(t, &t->from, *name, error);
    return status == SN_OK ? sn_state_dir_write(&t->to, FILE_SUMS, sn_buffer_bytes(&t->sums), error) : status;
}

static sn_status fail_damaged(const transfer *t, const char *name, sn_error *error)
{
    return sn_fail(error, SN_INVALID, "bad_backup", NULL, "the backup's %s/%s is damaged", t->from.path,
                   name);
}

static sn_status restore_line(transfer *t, sn_bytes line, sn_error *error)
{
    const size_t start = t->sums.size, before_name = HEX_DIGITS + strlen("  ");
    char name[NAME_MAX] = "";

    if (line.size > before_name && line.size - before_name < sizeof name)
        memcpy(name, line.data + before_name, line.size - before_name);
    if (!is_checkpoint_or_dataset(name) && strcmp(name, SN_FILE_STORE) != 0 &&
        sn_names_find(small_files, name) < 0)
        return fail_damaged(t, FILE_SUMS, error);

    const sn_status status = copy_from(t, &t->from, name, error);
    if (status == SN_OK && memcmp(t->sums.data + start, line.data, HEX_DIGITS) != 0)
        return fail_damaged(t, name, error);
    return status;
}

/* The keys come last here too, and a daemon will not start on a store without them. */
static sn_status restore(transfer *t, sn_error *error)
{
    sn_buffer sums = {0};
    int fd;
    sn_status status = sn_state_dir_open_file(&fd, &t->from, FILE_SUMS, error);

    if (status == SN_NOT_FOUND)
        return sn_fail(error, SN_INVALID, "bad_backup", NULL,
                       "%s has no " FILE_SUMS ", so it is not a whole backup", t->from.path);
    if (status == SN_OK)
        status = sn_pour(sn_buffer_sink(&sums), fd, MAX_SUMS, error);
    sn_fd_close(&fd);

    sn_reader lines = sn_reader_of(sn_buffer_bytes(&sums));
    for (sn_bytes line; status == SN_OK && sn_take_line(&lines, &line);)
        status = restore_line(t, line, error);
    if (status == SN_OK &&
        !(sn_state_dir_has(&t->to, SN_FILE_STORE) && sn_state_dir_has(&t->to, SN_FILE_KEYS)))
        status = fail_damaged(t, FILE_SUMS, error);
    sn_buffer_free(&sums);
    return status;
}

static sn_status remove_entry(void *dir, const char *name, sn_error *error)
{
    const int fd = ((const sn_state_dir *)dir)->fd;

    (void)error;
    if (unlinkat(fd, name, 0) != 0)
        unlinkat(fd, name, AT_REMOVEDIR);
    return SN_OK;
}

static void empty(sn_state_dir *dir)
{
    sn_error ignored;

    (void)!sn_state_dir_each(dir, SN_FOLDER_CHECKPOINTS, remove_entry, dir, &ignored);
    (void)!sn_state_dir_each(dir, SN_FOLDER_DATASETS, remove_entry, dir, &ignored);
    (void)!sn_state_dir_each(dir, ".", remove_entry, dir, &ignored);
}

static sn_status run(sn_status (*copy)(transfer *, sn_error *), const char *to, const char *from,
                     sn_error *error)
{
    transfer t = {0};
    sn_status status = sn_state_dir_visit(&t.from, from, error);

    if (status == SN_OK && !sn_state_dir_has(&t.from, SN_FILE_STORE))
        status = sn_fail(error, SN_INVALID, "state_dir", NULL,
                         "%s has no " SN_FILE_STORE ", so there is nothing to copy", from);
    if (status == SN_OK && (status = sn_state_dir_open(&t.to, to, error)) == SN_OK &&
        !sn_state_dir_is_empty(&t.to))
        status =
            sn_fail(error, SN_CONFLICT, "state_dir", NULL, "%s is not empty; name a new or empty folder", to);
    if (status == SN_OK &&
        ((status = sn_state_dir_make_folder(&t.to, SN_FOLDER_CHECKPOINTS, error)) != SN_OK ||
         (status = sn_state_dir_make_folder(&t.to, SN_FOLDER_DATASETS, error)) != SN_OK ||
         (status = copy(&t, error)) != SN_OK))
        empty(&t.to);
    sn_buffer_free(&t.sums);
    sn_fd_close(&t.from.fd);
    sn_fd_close(&t.to.fd);
    return status;
}

sn_status sn_backup(const char *backup_dir, const char *state_dir, sn_error *error)
{
    return run(back_up, backup_dir, state_dir, error);
}

sn_status sn_restore(const char *state_dir, const char *backup_dir, sn_error *error)
{
    return run(restore, state_dir, backup_dir, error);
}
