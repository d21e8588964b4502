/* Builds the model of a darknet cfg, or of a range of its layers. */
#ifndef SN_WORKER_DARKNET_IMPORT_H
#define SN_WORKER_DARKNET_IMPORT_H

#include "server/worker/darknet/layout.h"
#include "server/worker/model.h"

typedef struct {
    sn_model *model;
    sn_darknet_layout layout;
    json_t *warnings;
    size_t cfg_layers; /* the sections after [net] */
} sn_darknet_import;

/* Reads `cfg`, `range` and `network` of a request to create a session. The caller frees the model and the
 * warnings, whatever the result. */
SN_MUST_USE sn_status sn_darknet_import_cfg(sn_darknet_import *out, const json_t *fields, const nn_host *host,
                                            sn_error *error);

#endif
