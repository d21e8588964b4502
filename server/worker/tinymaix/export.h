/* A model as a TinyMaix file: int8 if it now runs in int8, and else f32. */
#ifndef SN_WORKER_TINYMAIX_EXPORT_H
#define SN_WORKER_TINYMAIX_EXPORT_H

#include "server/worker/model.h"

/* Adds the file, and any warning, to `reply`. A network that the format cannot hold is a conflict that names
 * the layer. */
SN_MUST_USE sn_status sn_tinymaix_export(sn_body *reply, sn_model *model, sn_error *error);

#endif
