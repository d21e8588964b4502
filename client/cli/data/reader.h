/* What a data format implements. To add one, write its file here and list it in table.c. */
#ifndef SN_CLIENT_CLI_DATA_READER_H
#define SN_CLIENT_CLI_DATA_READER_H

#include <stdint.h>
#include <zlib.h>

#include "client/cli/data/table.h"

/* A file or pipe, inflated if it is gzipped; or a folder, which has only its path. */
typedef struct {
    const char *path;
    bool is_folder;
    uint8_t head[4096]; /* its first bytes, which data_source_read gives again */
    size_t head_size, head_used;
    gzFile stream;
    int descriptor; /* the stream's */
} data_source;

/* *got is less than `size` only at the end. Says why if it fails. */
bool data_source_read(data_source *source, void *out, size_t size, size_t *got);

typedef struct {
    const char *name;
    bool (*recognises)(const data_source *source);
    /* Fills the table, having checked the whole file, so that no fault waits until training. `out` starts as
     * zeros but for its path, and is closed by the caller even if this fails. */
    bool (*open)(table *out, data_source *source, const table_options *options);
} data_reader;

/* They are asked in this order. CSV takes any text that is left. */
extern const data_reader folder_reader, image_reader, idx_reader, npy_reader, safetensors_reader,
    darknet_reader, csv_reader;

#endif
