#include "client/cli/data/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/report.h"

enum { COPY_SIZE = 64 << 10 };

/* Not /tmp by default, which is often memory. */
static const char *temporary_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    if (chosen && *chosen)
        return chosen;
    return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

static bool fail_spooling(const store *self)
{
    int cause = errno;
    return fail("cannot keep the rows of %s in %s: %s; set TMPDIR to another folder", self->path,
                temporary_folder(), strerror(cause));
}

static bool adopt(store *out, int descriptor, const char *mode)
{
    if (descriptor >= 0 && !(out->file = fdopen(descriptor, mode)))
        close(descriptor);
    return out->file != NULL;
}

bool store_create(store *out, const char *path)
{
    char name[PATH_MAX];
    *out = (store){.path = path};
    snprintf(name, sizeof name, "%s/sealnet-XXXXXX", temporary_folder());
    int descriptor = mkostemp(name, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(name);
    return adopt(out, descriptor, "w+b") || fail_spooling(out);
}

bool store_append(store *self, const void *data, size_t size)
{
    self->size += size;
    return fwrite(data, 1, size, self->file) == size || fail_spooling(self);
}

bool store_finish(store *self)
{
    return fflush(self->file) == 0 || fail_spooling(self);
}

bool store_of_source(store *out, data_source *source, size_t enough)
{
    struct stat status;
    if (gzdirect(source->stream) && fstat(source->descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
        *out = (store){.path = source->path, .size = (size_t)status.st_size};
        return adopt(out, fcntl(source->descriptor, F_DUPFD_CLOEXEC, 0), "rb") ||
               fail("cannot read %s: %s", source->path, strerror(errno));
    }
    if (!store_create(out, source->path))
        return false;
    uint8_t piece[COPY_SIZE];
    for (size_t got = sizeof piece; got == sizeof piece && out->size <= enough;)
        if (!data_source_read(source, piece, sizeof piece, &got) || !store_append(out, piece, got))
            return false;
    return store_finish(out);
}

bool store_read(const store *self, size_t offset, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fileno(self->file), (uint8_t *)out + done, size - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (!got || errno != EINTR)
            return fail("cannot read %s: %s", self->path, got ? strerror(errno) : "it has become shorter");
    }
    return true;
}

void store_close(store *self)
{
    if (self->file)
        fclose(self->file);
    *self = (store){0};
}
