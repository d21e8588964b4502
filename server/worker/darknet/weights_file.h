/* darknet's .weights file, into a model and out of it. A model that the format cannot hold is a 409. */
#ifndef SN_WORKER_DARKNET_WEIGHTS_FILE_H
#define SN_WORKER_DARKNET_WEIGHTS_FILE_H

#include "server/worker/darknet/layout.h"
#include "server/worker/model.h"

/* The floats that a file has for the layers from `first` up to, but not including, `end`. */
int64_t sn_darknet_count_floats(const sn_model *model, size_t first, size_t end);

/* Sets every tensor of the model, or none. */
SN_MUST_USE sn_status sn_darknet_read_weights(sn_model *model, const sn_darknet_layout *layout, sn_bytes file,
                                              sn_error *error);
/* Adds a file of the model's own layers to `reply`, as the tensor SN_FILE_TENSOR. */
SN_MUST_USE sn_status sn_darknet_write_weights(sn_body *reply, sn_model *model,
                                               const sn_darknet_layout *layout, sn_error *error);

#endif
