#include "server/keeper/state_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/common/system.h"

static sn_status fail_on(const sn_state_dir *dir, const char *action, const char *name, sn_error *error)
{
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

static bool is_empty(const char *path)
{
    DIR *listing = opendir(path);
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
    if (!is_empty(dir->path) && !sn_state_dir_has(dir, SN_FILE_STORE))
        return sn_fail(error, SN_INVALID, "state_dir", NULL,
                       "%s holds other files and is open to other users; name a new or empty folder",
                       dir->path);
    return fchmod(dir->fd, S_IRWXU) == 0 ? SN_OK : fail_on(dir, "set mode 0700 on", "", error);
}

sn_status sn_state_dir_open(sn_state_dir *out, const char *path, sn_error *error)
{
    *out = (sn_state_dir){.path = path};
    int fd = make_folders(path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return fail_on(out, "use the state folder", "", error);
    out->fd = fd;

    sn_status status;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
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
        errno = EFBIG;
        length = -1;
    }
    out[length < 0 ? 0 : length] = '\0';
    sn_status status = length < 0 ? fail_on(dir, "read", name, error) : SN_OK;
    sn_fd_close(&fd);
    return status;
}

sn_status sn_state_dir_write(const sn_state_dir *dir, const char *name, sn_bytes bytes, sn_error *error)
{
    char draft[NAME_MAX];
    sn_status status = SN_OK;

    snprintf(draft, sizeof draft, "%s.new", name);
    int fd = openat(dir->fd, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 || sn_fd_write(fd, bytes, error) != SN_OK || fsync(fd) != 0 ||
        renameat(dir->fd, draft, dir->fd, name) != 0 || fsync(dir->fd) != 0) {
        status = fail_on(dir, "write", name, error);
        unlinkat(dir->fd, draft, 0);
    }
    sn_fd_close(&fd);
    return status;
}
