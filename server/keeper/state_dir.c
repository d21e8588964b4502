#include "server/keeper/state_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/common/system.h"

bool sn_is_disk_full(int cause)
{
    return cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
}

static sn_status fail_on(const sn_state_dir *dir, const char *action, const char *name, sn_error *error)
{
    if (sn_is_disk_full(errno))
        return sn_fail_disk_full(error);
    return sn_fail(error, SN_UNAVAILABLE, "state_dir", NULL, "cannot %s %s/%s: %s", action, dir->path, name,
                   strerror(errno));
}

/* A failure shows when the folder is opened, but for the last part's, whose reason is the better one. */
static bool make_folders(const char *path)
{
    char parent[PATH_MAX];

    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdir(parent, S_IRWXU);
    }
    return mkdir(path, S_IRWXU) == 0 || errno == EEXIST;
}

bool sn_state_dir_is_empty(const sn_state_dir *dir)
{
    DIR *listing = opendir(dir->path);
    bool empty = listing != NULL;

    for (const struct dirent *entry; empty && (entry = readdir(listing));)
        empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
                !strcmp(entry->d_name, "lost+found");
    if (listing)
        closedir(listing);
    return empty;
}

/* A fresh volume is often open to all. But a folder that holds others' files is not ours to close. */
static sn_status make_private(const sn_state_dir *dir, sn_error *error)
{
    struct stat folder;

    if (fstat(dir->fd, &folder) != 0)
        return fail_on(dir, "examine", "", error);
    if ((folder.st_mode & (S_IRWXG | S_IRWXO)) == 0)
        return SN_OK;
    if (!sn_state_dir_is_empty(dir) && !sn_state_dir_has(dir, SN_FILE_STORE))
        return sn_fail(error, SN_INVALID, "state_dir", NULL,
                       "%s holds other files and is open to other users; name a new or empty folder",
                       dir->path);
    if (fchmod(dir->fd, S_IRWXU) == 0)
        return SN_OK;
    if (errno == EPERM && folder.st_uid != geteuid())
        return sn_fail(
            error, SN_INVALID, "state_dir", NULL,
            "%s belongs to user %u, and sealnetd runs as user %u; chown it, or name a new folder inside it",
            dir->path, folder.st_uid, geteuid());
    return fail_on(dir, "set mode 0700 on", "", error);
}

sn_status sn_state_dir_visit(sn_state_dir *out, const char *path, sn_error *error)
{
    const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    *out = (sn_state_dir){.path = path, .fd = fd < 0 ? 0 : fd};
    return fd < 0 ? fail_on(out, "use the folder", "", error) : SN_OK;
}

sn_status sn_state_dir_open(sn_state_dir *out, const char *path, sn_error *error)
{
    *out = (sn_state_dir){.path = path};
    sn_status status = make_folders(path) ? sn_state_dir_visit(out, path, error)
                                          : fail_on(out, "make the folder", "", error);
    if (status != SN_OK)
        return status;

    if (flock(out->fd, LOCK_EX | LOCK_NB) == 0)
        status = make_private(out, error);
    else if (errno == EWOULDBLOCK)
        status = sn_fail(error, SN_CONFLICT, "state_dir", NULL, "another sealnetd is using %s", path);
    else
        status = fail_on(out, "lock", "", error);
    if (status != SN_OK)
        sn_fd_close(&out->fd);
    return status;
}

bool sn_state_dir_has(const sn_state_dir *dir, const char *name)
{
    return faccessat(dir->fd, name, F_OK, 0) == 0 || errno != ENOENT;
}

sn_status sn_state_dir_read(char *out, size_t size, const sn_state_dir *dir, const char *name,
                            sn_error *error)
{
    int fd = openat(dir->fd, name, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, out, size);

    if (length == (ssize_t)size) {
        errno = EOVERFLOW;
        length = -1;
    }
    out[length < 0 ? 0 : length] = '\0';
    sn_status status = length < 0 ? fail_on(dir, "read", name, error) : SN_OK;
    sn_fd_close(&fd);
    return status;
}

sn_status sn_state_dir_make_folder(const sn_state_dir *dir, const char *name, sn_error *error)
{
    if (mkdirat(dir->fd, name, S_IRWXU) == 0 ? fsync(dir->fd) == 0 : errno == EEXIST)
        return SN_OK;
    return fail_on(dir, "make", name, error);
}

sn_status sn_state_dir_each(const sn_state_dir *dir, const char *folder,
                            sn_status (*visit)(void *context, const char *name, sn_error *error),
                            void *context, sn_error *error)
{
    char path[PATH_MAX];
    sn_status status = SN_OK;

    snprintf(path, sizeof path, "%s/%s", dir->path, folder);
    DIR *listing = opendir(path);
    if (!listing)
        return errno == ENOENT ? SN_OK : fail_on(dir, "list", folder, error);
    for (const struct dirent *entry; status == SN_OK && (entry = readdir(listing));) {
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        if (entry->d_name[0] != '.')
            status = visit(context, path, error);
    }
    closedir(listing);
    return status;
}

static sn_status refuse_orphan(void *dir, const char *name, sn_error *error)
{
    return sn_fail(error, SN_INVALID, "state_dir", NULL,
                   "%s/" SN_FILE_STORE " is missing, but %s is there; restore the store, or remove the %.*s",
                   ((const sn_state_dir *)dir)->path, name, (int)strcspn(name, "/"), name);
}

sn_status sn_state_dir_check_store(const sn_state_dir *dir, sn_error *error)
{
    if (sn_state_dir_has(dir, SN_FILE_STORE))
        return SN_OK;
    const sn_status status = sn_state_dir_each(dir, SN_FOLDER_CHECKPOINTS, refuse_orphan, (void *)dir, error);
    return status == SN_OK ? sn_state_dir_each(dir, SN_FOLDER_DATASETS, refuse_orphan, (void *)dir, error)
                           : status;
}

sn_status sn_state_dir_open_file(int *fd, const sn_state_dir *dir, const char *name, sn_error *error)
{
    if ((*fd = openat(dir->fd, name, O_RDONLY | O_CLOEXEC)) >= 0)
        return SN_OK;
    *fd = 0;
    if (errno == ENOENT)
        return sn_fail(error, SN_NOT_FOUND, "state_dir", NULL, "%s/%s is missing", dir->path, name);
    return fail_on(dir, "read", name, error);
}

sn_status sn_pour(sn_sink sink, int fd, uint64_t limit, sn_error *error)
{
    uint8_t piece[64 << 10];
    sn_status status = SN_OK;

    for (ssize_t size; status == SN_OK && (size = read(fd, piece, sizeof piece)) != 0;) {
        if (size < 0) {
            status = errno == EINTR ? SN_OK : sn_fail_system(error, "read a file");
        } else if ((uint64_t)size > limit) {
            status = sn_fail(error, SN_TOO_LARGE, "too_large", NULL,
                             "the file is larger than the session's memory allows");
        } else {
            limit -= (uint64_t)size;
            status = sn_sink_write(sink, (sn_bytes){piece, (size_t)size}, error);
        }
    }
    sodium_memzero(piece, sizeof piece);
    return status;
}

sn_status sn_draft_begin(sn_draft *out, const sn_state_dir *dir, const char *name, sn_error *error)
{
    *out = (sn_draft){.dir = dir, .name = name};
    snprintf(out->draft_name, sizeof out->draft_name, "%s" SN_DRAFT_SUFFIX, name);
    out->fd = openat(dir->fd, out->draft_name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
                     S_IRUSR | S_IWUSR);
    return out->fd < 0 ? fail_on(dir, "write", name, error) : SN_OK;
}

static sn_status write_to_draft(void *context, sn_bytes piece, sn_error *error)
{
    const sn_draft *draft = context;

    while (piece.size > 0) {
        const ssize_t written = write(draft->fd, piece.data, piece.size);
        if (written < 0 && errno != EINTR)
            return fail_on(draft->dir, "write", draft->name, error);
        if (written > 0)
            piece = (sn_bytes){piece.data + written, piece.size - (size_t)written};
    }
    return SN_OK;
}

sn_sink sn_draft_sink(sn_draft *draft)
{
    return (sn_sink){write_to_draft, draft};
}

bool sn_state_dir_sync_folder_of(const sn_state_dir *dir, const char *name)
{
    const char *slash = strrchr(name, '/');
    char folder[NAME_MAX] = ".";

    if (slash)
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - name), name);
    int fd = openat(dir->fd, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const bool synced = fd >= 0 && fsync(fd) == 0;
    sn_fd_close(&fd);
    return synced;
}

sn_status sn_state_dir_rename(const sn_state_dir *dir, const char *from, const char *to, sn_error *error)
{
    return renameat(dir->fd, from, dir->fd, to) == 0 ? SN_OK : fail_on(dir, "write", to, error);
}

sn_status sn_draft_end(sn_draft *draft, sn_status status, sn_error *error)
{
    const sn_state_dir *dir = draft->dir;

    if (status == SN_OK &&
        (fsync(draft->fd) != 0 || renameat(dir->fd, draft->draft_name, dir->fd, draft->name) != 0 ||
         !sn_state_dir_sync_folder_of(dir, draft->name)))
        status = fail_on(dir, "write", draft->name, error);
    if (status != SN_OK)
        unlinkat(dir->fd, draft->draft_name, 0);
    sn_fd_close(&draft->fd);
    return status;
}

sn_status sn_state_dir_write(const sn_state_dir *dir, const char *name, sn_bytes bytes, sn_error *error)
{
    sn_draft draft;
    sn_status status = sn_draft_begin(&draft, dir, name, error);

    if (status == SN_OK)
        status = write_to_draft(&draft, bytes, error);
    return sn_draft_end(&draft, status, error);
}
