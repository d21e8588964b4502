/* A table of image files, which holds their paths and decodes a row when it is asked for. Each function says
 * why if it fails. */
#ifndef SN_CLIENT_CLI_DATA_IMAGE_SET_H
#define SN_CLIENT_CLI_DATA_IMAGE_SET_H

#include "client/cli/data/reader.h"
#include "proto/buffer.h"

/* Starts an empty table, which then closes as any other does. */
bool image_set_start(table *out, const table_options *options);
/* Adds a row, with a copy of `path`. The label is -1 in every row or in none. */
bool image_set_add(table *out, const char *path, int32_t label);
/* Chooses the rows' shape, and decodes every file once to find those that are broken. Needs a row. */
bool image_set_finish(table *out, const table_options *options);

/* Fills an empty buffer, which the caller frees in any case. */
bool read_whole_source(sn_buffer *out, data_source *source, size_t limit);

/* An object that maps each string in the list `names` to its place, for the caller to release. */
json_t *class_places(const json_t *names);
/* The place of `name`, or of the one name that differs from it in letter case alone. -1, in silence, if none.
 */
int32_t class_place(json_t *places, const char *name);

#endif
