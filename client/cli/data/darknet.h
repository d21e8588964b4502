/* darknet's .data file, which names a job's image lists and classes. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_DATA_DARKNET_H
#define SN_CLIENT_CLI_DATA_DARKNET_H

#include "client/cli/data/table.h"
#include "proto/buffer.h"

typedef enum {
    DARKNET_CLASSES,
    DARKNET_TOP,
    DARKNET_TRAIN,
    DARKNET_VALID,
    DARKNET_TEST,
    DARKNET_LABELS,
    DARKNET_NAMES,
    DARKNET_BACKUP,
    DARKNET_KEYS
} darknet_key;

/* All zeros is an empty one. */
typedef struct {
    const char *path;
    struct {
        char *text;    /* NULL if the file does not set it */
        size_t number; /* of `classes` and `top` */
        size_t line;
    } values[DARKNET_KEYS];
} darknet_data;

typedef enum { DARKNET_NEITHER, DARKNET_DATA, DARKNET_LIST } darknet_format;

/* What a file that starts so is. Says nothing. */
darknet_format darknet_format_of(sn_bytes head);
/* Whether `path` is a .data file, by its content. Says nothing. */
bool darknet_is_data_file(const char *path);
/* Free it in any case. */
bool darknet_data_read(darknet_data *out, const char *path);
/* The same from text at hand, as read_text_file gives it. */
bool darknet_data_parse(darknet_data *out, sn_bytes text, const char *path);
void darknet_data_free(darknet_data *data);

/* The list that scores a model: DARKNET_VALID, else DARKNET_TEST, or DARKNET_KEYS if there is neither. */
darknet_key darknet_held_out_list(const darknet_data *data);
/* Like table_open, for one of the lists. The table borrows `data->path`, and nothing else of `data`. */
bool darknet_open_list(table *out, const darknet_data *data, darknet_key list, const table_options *options);
/* The names of the classes, for the caller to release: a list, which is empty if the file names none. */
json_t *darknet_class_names(const darknet_data *data);

#endif
