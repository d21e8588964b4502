#include "server/common/region.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "server/common/system.h"

enum { WINDOW_SEALS = F_SEAL_SHRINK | F_SEAL_GROW, FILE_SEALS = WINDOW_SEALS | F_SEAL_WRITE };

static sn_status map(sn_region *region, int seals, sn_error *error)
{
    int present = fcntl(region->fd, F_GET_SEALS);
    bool frozen = seals == FILE_SEALS;
    struct stat file = {0};

    /* The C library's fstat may use a call that also takes paths, which the sandbox refuses. */
    if (present < 0 || (present & seals) != seals || syscall(SYS_fstat, region->fd, &file) != 0)
        return sn_fail(error, SN_INTERNAL, "bad_message", NULL, "shared memory lacks its seals");
    if (file.st_size == 0)
        return SN_OK;
    void *data = mmap(NULL, file.st_size, frozen ? PROT_READ : PROT_READ | PROT_WRITE,
                      frozen ? MAP_PRIVATE : MAP_SHARED, region->fd, 0);
    if (data == MAP_FAILED && errno == ENOMEM && frozen)
        return sn_fail(error, SN_TOO_LARGE, "too_large", NULL,
                       "a body of %lld bytes does not fit in the session's memory", (long long)file.st_size);
    if (data == MAP_FAILED)
        return sn_fail_system(error, "map shared memory");
    region->data = data;
    region->size = file.st_size;
    return SN_OK;
}

static sn_status seal_and_map(sn_region *region, int seals, sn_error *error)
{
    if (fcntl(region->fd, F_ADD_SEALS, seals | F_SEAL_SEAL) != 0)
        return sn_fail_system(error, "seal shared memory");
    return map(region, seals, error);
}

static sn_status free_on_failure(sn_region *region, sn_status status)
{
    if (status != SN_OK)
        sn_region_free(region);
    return status;
}

sn_status sn_region_new_file(sn_region *out, sn_error *error)
{
    int fd = memfd_create("sealnet", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    *out = (sn_region){.fd = fd < 0 ? 0 : fd};
    return fd < 0 ? sn_fail_system(error, "make shared memory") : SN_OK;
}

sn_status sn_region_freeze(sn_region *file, sn_error *error)
{
    return seal_and_map(file, FILE_SEALS, error);
}

sn_status sn_region_new_window(sn_region *out, size_t size, sn_error *error)
{
    sn_status status = sn_region_new_file(out, error);

    if (status != SN_OK)
        return status;
    if (ftruncate(out->fd, (off_t)size) != 0)
        return free_on_failure(out, sn_fail_system(error, "size shared memory"));
    return free_on_failure(out, seal_and_map(out, WINDOW_SEALS, error));
}

sn_status sn_region_map_file(sn_region *out, int fd, sn_error *error)
{
    *out = (sn_region){.fd = fd};
    return free_on_failure(out, map(out, FILE_SEALS, error));
}

sn_status sn_region_map_window(sn_region *out, int fd, sn_error *error)
{
    *out = (sn_region){.fd = fd};
    return free_on_failure(out, map(out, WINDOW_SEALS, error));
}

bool sn_region_holds(const sn_region *region, sn_bytes bytes)
{
    if (!region || !region->data)
        return false;
    uintptr_t offset = (uintptr_t)bytes.data - (uintptr_t)region->data;
    return offset <= region->size && bytes.size <= region->size - offset;
}

void sn_region_free(sn_region *region)
{
    if (region->data)
        munmap(region->data, region->size);
    sn_fd_close(&region->fd);
    *region = (sn_region){0};
}
