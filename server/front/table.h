/* What the front's tables of sessions and of keys have in common. */
#ifndef SN_FRONT_TABLE_H
#define SN_FRONT_TABLE_H

#include <stddef.h>

enum { SN_TABLE_BUCKETS = 1024 };

/* The keeper chooses ids at random, so no caller can crowd a bucket. */
static inline size_t sn_table_bucket(const char *id)
{
    size_t hash = 0;

    for (; *id; id++)
        hash = hash * 31 + (unsigned char)*id;
    return hash % SN_TABLE_BUCKETS;
}

#endif
