/* Whole files in, and atomic files out. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_FILES_H
#define SN_CLIENT_CLI_FILES_H

#include <limits.h>
#include <stdio.h>

#include "proto/buffer.h"

/* Fills an empty buffer, which the caller frees in any case. */
bool read_file(sn_buffer *out, const char *path, uint64_t limit);

/* Written beside its target, which it replaces only when complete. All zeros is a closed one. */
typedef struct {
    FILE *stream;
    const char *path; /* as the user gave it */
    char target[PATH_MAX], temporary[PATH_MAX];
} output_file;

/* Refuses a path that cannot be written, or that is one of the `count` inputs (any of which may be NULL). */
bool output_check(const char *path, const char *const *inputs, size_t count);
bool output_open(output_file *out, const char *path);
/* Both close it. */
bool output_commit(output_file *out);
void output_discard(output_file *out);

bool write_file(const char *path, sn_bytes content);
/* With mode 0600, whatever an old file's was. */
bool write_secret_file(const char *path, sn_bytes content);
/* The same, but if anything has that name, it only sets *existed. */
bool create_secret_file(const char *path, sn_bytes content, bool *existed);

bool is_same_file(const char *first, const char *second);

#endif
