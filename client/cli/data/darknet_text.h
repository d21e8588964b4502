/* The lines of darknet's text files, and the class that a path names. */
#ifndef SN_CLIENT_CLI_DATA_DARKNET_TEXT_H
#define SN_CLIENT_CLI_DATA_DARKNET_TEXT_H

#include <jansson.h>
#include <limits.h>

#include "proto/buffer.h"

typedef struct {
    sn_reader rest;
    size_t number;       /* of the line in `text`, from 1 */
    char text[PATH_MAX]; /* without the spaces, quotes and empty cells around it */
    bool is_too_long;    /* so `text` is only its start */
} darknet_lines;

/* Start as {.rest = sn_reader_of(text)}. Passes over blank lines, and is false at the end. */
bool darknet_next_line(darknet_lines *lines);
/* Drops the spaces and quotes around a value. */
sn_bytes darknet_trim(sn_bytes value);
bool darknet_is_comment(const char *line);

/* The labels to look for in paths. All zeros is an empty set. */
typedef struct {
    json_t *places;
    size_t lengths[NAME_MAX], length_count; /* those that occur */
} darknet_labels;

/* `names` is a list of distinct strings. Says why if it fails. Free the set in any case. */
bool darknet_labels_start(darknet_labels *out, const json_t *names);
/* Finds the first two different labels that are part of `path`, and gives how many there are: 0, 1 or 2. */
size_t darknet_labels_find(const darknet_labels *labels, const char *path, int32_t found[2]);
void darknet_labels_free(darknet_labels *labels);

#endif
