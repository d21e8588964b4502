/* Bytes on disk that any thread may read at any place: the user's own file, or a temporary one that has no
 * name. This is how data larger than memory is held. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_DATA_STORE_H
#define SN_CLIENT_CLI_DATA_STORE_H

#include <stdio.h>

#include "client/cli/data/reader.h"

/* All zeros is a closed one. */
typedef struct {
    const char *path; /* of the data, for messages */
    FILE *file;
    size_t size;
} store;

/* All of an unread source. A pipe or a gzipped file is copied, but only until it has passed `enough` bytes.
 */
bool store_of_source(store *out, data_source *source, size_t enough);

/* A temporary one is created, appended to and finished before it is read. */
bool store_create(store *out, const char *path);
bool store_append(store *self, const void *data, size_t size);
bool store_finish(store *self);

bool store_read(const store *self, size_t offset, void *out, size_t size);
void store_close(store *self);

#endif
