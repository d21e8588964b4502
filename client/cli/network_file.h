/* A network file: the body of POST /v1/sessions. Its text is kept, so that an error can name a line. */
#ifndef SN_CLIENT_CLI_NETWORK_FILE_H
#define SN_CLIENT_CLI_NETWORK_FILE_H

#include "proto/buffer.h"

/* All zeros is an empty one. */
typedef struct {
    const char *path;
    sn_buffer text;
    json_t *body;    /* an object */
    json_t *network; /* an object within `body` */
} network_file;

/* Says why if it fails. Free it in any case. */
bool network_file_read(network_file *file, const char *path);
/* The line of a field such as "layers[2].size", or else of the nearest thing that holds it. */
size_t network_file_line(const network_file *file, const char *field);
void network_file_free(network_file *file);

#endif
