/* The row files in the state folder. */
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/common/log.h"
#include "server/common/system.h"
#include "server/keeper/datasets/datasets.h"
#include "server/keeper/datasets/intake.h"

#define PREFIX SN_FOLDER_DATASETS "/"
#define SUFFIX ".rows"

sn_dataset_name sn_dataset_name_of(const char *id)
{
    sn_dataset_name name;

    snprintf(name.text, sizeof name.text, PREFIX "%s" SUFFIX, id);
    return name;
}

static sn_status fail_on_file(sn_error *error)
{
    if (errno == ENOENT)
        return sn_fail(error, SN_CONFLICT, "damaged_dataset", "dataset",
                       "the dataset's file is missing; restore a backup, or upload the rows anew");
    return sn_is_disk_full(errno) ? sn_fail_disk_full(error)
                                  : sn_fail_system(error, "use the dataset's file");
}

static sn_status open_file(int *fd, const sn_datasets *datasets, const char *id, int flags, sn_error *error)
{
    *fd = openat(datasets->dir->fd, sn_dataset_name_of(id).text, flags | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (*fd >= 0)
        return SN_OK;
    *fd = 0;
    return fail_on_file(error);
}

static void remove_file(const sn_datasets *datasets, const char *id)
{
    unlinkat(datasets->dir->fd, sn_dataset_name_of(id).text, 0);
}

/* Gets the key, and checks that the file is this dataset's. */
static sn_status unlock_file(sn_row_access *access, int fd, const sn_datasets *datasets,
                             const sn_dataset_record *record, sn_error *error)
{
    sn_row_reader *reader = NULL;
    sn_status status = sn_dataset_unlock(access, datasets, record, error);

    if (status == SN_OK)
        status = sn_row_reader_open(&reader, fd, access, error);
    sn_row_reader_free(reader);
    if (status == SN_CONFLICT)
        sn_log_error("dataset %s: %s", record->id, error->message);
    return status;
}

/* Drops what follows the rows that count, and puts the descriptor there. */
static bool cut_to(int fd, const sn_dataset_record *record)
{
    const off_t size = (off_t)sn_row_file_size(&record->layout, record->rows);

    return ftruncate(fd, size) == 0 && lseek(fd, size, SEEK_SET) == size;
}

sn_status sn_dataset_open(int *fd, sn_row_access *access, const sn_datasets *datasets, const char *id,
                          sn_error *error)
{
    sn_dataset_record record;
    sn_status status;

    *fd = 0;
    if ((status = sn_store_find_dataset(datasets->store, &record, id, NULL, error)) == SN_OK &&
        (status = open_file(fd, datasets, id, O_RDONLY, error)) == SN_OK &&
        (status = unlock_file(access, *fd, datasets, &record, error)) == SN_OK)
        return SN_OK;
    sn_fd_close(fd);
    sodium_memzero(access, sizeof *access);
    return status;
}

/* These rows may be what fills the disk, so they go first. A job may hold the file open, hence the cut. */
static sn_status delete_on_full_disk(const sn_datasets *datasets, const char *id, sn_error *error)
{
    sn_error ignored;
    int fd;

    if (open_file(&fd, datasets, id, O_WRONLY | O_TRUNC, &ignored) != SN_OK)
        return error->status;
    sn_fd_close(&fd);
    if (sn_store_delete_dataset(datasets->store, id, error) == SN_OK)
        return SN_OK;
    return sn_fail(error, SN_UNAVAILABLE, "disk_full", NULL,
                   "the dataset's rows are gone, but the disk is too full to record that. Free some space "
                   "and delete it again");
}

sn_status sn_dataset_delete(const sn_datasets *datasets, const char *id, sn_error *error)
{
    sn_status status = sn_store_delete_dataset(datasets->store, id, error);

    if (status != SN_OK && strcmp(error->code, "disk_full") == 0)
        status = delete_on_full_disk(datasets, id, error);
    if (status == SN_OK)
        remove_file(datasets, id);
    return status;
}

/* ---- Appending ---- */

/* The lock on the file puts a dataset's appends in order, and holds up nothing else. */
static sn_status lock_file(int *fd, sn_dataset_record *record, const sn_datasets *datasets, const char *id,
                           sn_error *error)
{
    sn_status status;

    if ((status = sn_store_find_dataset(datasets->store, record, id, NULL, error)) != SN_OK ||
        (status = open_file(fd, datasets, id, record->rows ? O_RDWR : O_RDWR | O_CREAT, error)) != SN_OK)
        return status;
    while (flock(*fd, LOCK_EX) != 0)
        if (errno != EINTR)
            return fail_on_file(error);
    if ((status = sn_store_find_dataset(datasets->store, record, id, NULL, error)) == SN_NOT_FOUND)
        remove_file(datasets, id); /* it may have been made after the deletion */
    return status;
}

static sn_status check_count(const sn_dataset_record *record, int64_t expected, sn_error *error)
{
    if (expected >= 0 && (uint64_t)expected != record->rows)
        return sn_fail(error, SN_CONFLICT, "row_count_mismatch", "expect_rows",
                       "the dataset has %" PRIu64 " rows, not %" PRId64
                       ", so nothing was added; carry on from there",
                       record->rows, expected);
    return record->closed ? sn_fail_dataset_closed(error) : SN_OK;
}

static sn_status write_piece(void *fd, sn_bytes piece, sn_error *error)
{
    return sn_fd_write(*(int *)fd, piece, error) == SN_OK ? SN_OK : fail_on_file(error);
}

static sn_status write_rows(int fd, const sn_row_access *access, const sn_intake *intake,
                            const sn_state_dir *dir, sn_error *error)
{
    const sn_status status =
        sn_rows_seal((sn_sink){write_piece, &fd}, access, sn_intake_source(intake), intake->rows, error);

    if (status != SN_OK)
        return status;
    if (fsync(fd) != 0 || (access->rows == 0 && !sn_state_dir_sync_folder_of(dir, PREFIX)))
        return fail_on_file(error);
    return SN_OK;
}

static sn_status grow(int fd, const sn_datasets *datasets, const sn_dataset_record *record,
                      const sn_intake *intake, sn_error *error)
{
    sn_dataset_record grown = *record;
    sn_row_access access;
    sn_status status;

    grown.layout = intake->layout;
    grown.rows += intake->rows;
    if (grown.rows > SN_MAX_DATASET_ROWS)
        return sn_fail(error, SN_TOO_LARGE, "too_many_rows", "input", "a dataset holds at most %d rows",
                       SN_MAX_DATASET_ROWS);
    if ((status = sn_store_check_growth(datasets->store, &grown, error)) == SN_OK &&
        (status = unlock_file(&access, fd, datasets, record, error)) == SN_OK) {
        access.layout = grown.layout;
        status =
            cut_to(fd, record) ? write_rows(fd, &access, intake, datasets->dir, error) : fail_on_file(error);
        if (status == SN_OK)
            status = sn_store_grow_dataset(datasets->store, &grown, error);
        /* A commit that fails for an unknown reason may yet be found on disk, and would need its rows. */
        if (status != SN_OK && strcmp(error->code, "store_failed") != 0)
            cut_to(fd, record);
    }
    sodium_memzero(&access, sizeof access);
    return status;
}

sn_status sn_dataset_append(uint64_t *rows, const sn_datasets *datasets, const char *id,
                            const sn_body *request, int64_t expected, sn_error *error)
{
    sn_dataset_record record;
    sn_intake intake = {0};
    int fd = 0;
    sn_status status;

    if ((status = lock_file(&fd, &record, datasets, id, error)) == SN_OK &&
        (status = check_count(&record, expected, error)) == SN_OK &&
        (status = sn_intake_read(&intake, request, &record.layout, error)) == SN_OK &&
        (status = grow(fd, datasets, &record, &intake, error)) == SN_OK)
        *rows = record.rows + intake.rows;
    sn_intake_clear(&intake);
    sn_fd_close(&fd);
    return status;
}

/* ---- Tidying ---- */

/* Gives whether `name` is the file of a dataset that exists, and removes it if that has gone. */
static bool keep_file(sn_dataset_record *record, const sn_datasets *datasets, const char *name)
{
    const char *stem = name + strlen(PREFIX);
    char id[SN_MAX_ID];
    sn_error error;

    snprintf(id, sizeof id, "%.*s", (int)strcspn(stem, "."), stem);
    if (strcmp(sn_dataset_name_of(id).text, name) != 0)
        return false;
    const sn_status status = sn_store_find_dataset(datasets->store, record, id, NULL, &error);
    if (status == SN_NOT_FOUND)
        remove_file(datasets, id);
    return status == SN_OK;
}

static sn_status sweep_file(void *datasets, const char *name, sn_error *error)
{
    (void)error;
    keep_file(&(sn_dataset_record){0}, datasets, name);
    return SN_OK;
}

void sn_datasets_sweep(const sn_datasets *datasets)
{
    sn_error ignored; /* the next start sweeps again */

    (void)!sn_state_dir_each(datasets->dir, SN_FOLDER_DATASETS, sweep_file, (void *)datasets, &ignored);
}

/* It cuts only a file that proves to be the dataset's own: one put there by mistake stays whole. */
static sn_status mend_file(void *context, const char *name, sn_error *error)
{
    const sn_datasets *datasets = context;
    sn_dataset_record record;
    sn_row_access access;
    struct stat file;
    int fd = 0;

    if (keep_file(&record, datasets, name) && open_file(&fd, datasets, record.id, O_RDWR, error) == SN_OK &&
        fstat(fd, &file) == 0 && (uint64_t)file.st_size != sn_row_file_size(&record.layout, record.rows) &&
        unlock_file(&access, fd, datasets, &record, error) == SN_OK)
        cut_to(fd, &record);
    sodium_memzero(&access, sizeof access);
    sn_fd_close(&fd);
    return SN_OK;
}

sn_status sn_datasets_prepare(sn_datasets *datasets, sn_error *error)
{
    sn_status status;

    if ((status = sn_state_dir_make_folder(datasets->dir, SN_FOLDER_DATASETS, error)) != SN_OK ||
        (status = sn_state_dir_each(datasets->dir, SN_FOLDER_DATASETS, mend_file, datasets, error)) != SN_OK)
        return status;
    if (sn_datasets_rewrap(datasets, error) != SN_OK)
        sn_log_error("some datasets still need the daemon's older keys: %s", error->message);
    return SN_OK;
}
