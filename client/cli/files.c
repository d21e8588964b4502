#include "client/cli/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/report.h"

enum { READ_SIZE = 64 << 10, SECRET_MODE = 0600 };

static bool read_stream(sn_buffer *out, FILE *stream, const char *path, uint64_t limit)
{
    struct stat status;
    uint64_t expected = fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
    for (size_t wanted = expected + 1; expected <= limit && out->size <= limit; wanted = READ_SIZE) {
        uint8_t *room = sn_buffer_reserve(out, wanted);
        if (!room)
            return fail_memory();
        size_t got = fread(room, 1, wanted, stream);
        out->size += got;
        if (ferror(stream))
            return fail("cannot read %s: %s", path, strerror(errno));
        if (got < wanted && out->size <= limit)
            return true;
    }
    return fail("%s is larger than the limit of %" PRIu64 " MiB for this kind of file", path, limit >> 20);
}

bool read_file(sn_buffer *out, const char *path, uint64_t limit)
{
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return fail("cannot read %s: %s", path, strerror(errno));
    bool ok = read_stream(out, stream, path, limit);
    fclose(stream);
    return ok;
}

static bool fail_writing(output_file *out, int cause)
{
    output_discard(out);
    return fail("cannot write %s: %s", out->path, strerror(cause));
}

/* A link is followed, and an old file lends its mode. */
static bool find_target(output_file *out, mode_t *mode)
{
    struct stat status;
    if (stat(out->path, &status) == 0) {
        if (!S_ISREG(status.st_mode))
            return fail("cannot write %s: it is %s", out->path,
                        S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
        *mode = status.st_mode & 0777;
        return (access(out->path, W_OK) == 0 && realpath(out->path, out->target)) || fail_writing(out, errno);
    }
    if (errno != ENOENT)
        return fail_writing(out, errno);
    mode_t mask = umask(0);
    umask(mask);
    *mode = 0666 & ~mask;
    snprintf(out->target, sizeof out->target, "%s", out->path);
    return true;
}

/* The target's folder, followed by `name`. */
static bool name_beside(char path[PATH_MAX], const output_file *out, const char *name)
{
    const char *slash = strrchr(out->target, '/');
    return snprintf(path, PATH_MAX, "%.*s%s", slash ? (int)(slash + 1 - out->target) : 0, out->target, name) <
           PATH_MAX;
}

static bool open_temporary(output_file *out, mode_t mode)
{
    if (!name_beside(out->temporary, out, ".sealnet-XXXXXX"))
        return fail_writing(out, ENAMETOOLONG);
    int file = mkostemp(out->temporary, O_CLOEXEC);
    if (file < 0)
        return fail_writing(out, errno);
    fchmod(file, mode); /* some file systems have no modes */
    if ((out->stream = fdopen(file, "wb")))
        return true;
    close(file);
    unlink(out->temporary);
    return fail_memory();
}

bool output_open(output_file *out, const char *path)
{
    mode_t mode = 0;
    *out = (output_file){.path = path};
    return find_target(out, &mode) && open_temporary(out, mode);
}

static void sync_folder(const output_file *out)
{
    char path[PATH_MAX];
    int folder = name_beside(path, out, ".") ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

static bool reach_disk(const output_file *out)
{
    return fflush(out->stream) == 0 && !ferror(out->stream) && fsync(fileno(out->stream)) == 0;
}

bool output_commit(output_file *out)
{
    if (!reach_disk(out) || rename(out->temporary, out->target) != 0)
        return fail_writing(out, errno);
    fclose(out->stream);
    out->stream = NULL;
    sync_folder(out);
    return true;
}

void output_discard(output_file *out)
{
    if (!out->stream)
        return;
    fclose(out->stream);
    out->stream = NULL;
    unlink(out->temporary);
}

bool is_same_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool output_check(const char *path, const char *const *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (inputs[i] && is_same_file(path, inputs[i]))
            return fail("will not write %s: it is one of the inputs", path);
    output_file trial;
    if (!output_open(&trial, path))
        return false;
    output_discard(&trial);
    return true;
}

static bool put_content(output_file *out, sn_bytes content)
{
    return fwrite(content.data, 1, content.size, out->stream) == content.size || fail_writing(out, errno);
}

bool write_file(const char *path, sn_bytes content)
{
    output_file out;
    return output_open(&out, path) && put_content(&out, content) && output_commit(&out);
}

bool write_secret_file(const char *path, sn_bytes content)
{
    output_file out = {.path = path};
    mode_t old_mode;
    return find_target(&out, &old_mode) && open_temporary(&out, SECRET_MODE) && put_content(&out, content) &&
           output_commit(&out);
}

bool create_secret_file(const char *path, sn_bytes content, bool *existed)
{
    output_file out = {.path = path};
    snprintf(out.target, sizeof out.target, "%s", path);
    if (!open_temporary(&out, SECRET_MODE) || !put_content(&out, content))
        return false;
    /* Some file systems have no such rename, and others no links. */
    bool placed =
        reach_disk(&out) && (renameat2(AT_FDCWD, out.temporary, AT_FDCWD, path, RENAME_NOREPLACE) == 0 ||
                             link(out.temporary, path) == 0);
    *existed = !placed && errno == EEXIST;
    if (!placed && !*existed)
        return fail_writing(&out, errno);
    output_discard(&out);
    sync_folder(&out);
    return true;
}
