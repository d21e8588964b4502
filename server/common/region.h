/* Memory that passes between processes as a descriptor. The kernel's seals let a process use a stranger's
 * region safely: a window cannot shrink under it, and a frozen file cannot change at all. */
#ifndef SN_COMMON_REGION_H
#define SN_COMMON_REGION_H

#include "proto/buffer.h"

/* All zeros is none. */
typedef struct {
    int fd;
    uint8_t *data;
    size_t size;
} sn_region;

static inline sn_bytes sn_region_bytes(const sn_region *region)
{
    return (sn_bytes){region->data, region->size};
}

/* An empty file in memory, to be written through `fd` and then frozen. */
SN_MUST_USE sn_status sn_region_new_file(sn_region *out, sn_error *error);
/* Forbids every further change, by any process, and maps the file for reading. */
SN_MUST_USE sn_status sn_region_freeze(sn_region *file, sn_error *error);
/* Zeros that every holder may write. A page takes memory once it is used. */
SN_MUST_USE sn_status sn_region_new_window(sn_region *out, size_t size, sn_error *error);

/* Each takes over `fd`, also on failure, and refuses one that lacks the seals of its kind. */
SN_MUST_USE sn_status sn_region_map_file(sn_region *out, int fd, sn_error *error);
SN_MUST_USE sn_status sn_region_map_window(sn_region *out, int fd, sn_error *error);

/* Whether `bytes` lie wholly inside. `region` may be NULL. */
bool sn_region_holds(const sn_region *region, sn_bytes bytes);
void sn_region_free(sn_region *region);

#endif
