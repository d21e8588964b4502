/* Builds the model of a TinyMaix file: its layers, f32 weights and, from an int8 file, its calibration. */
#ifndef SN_WORKER_TINYMAIX_IMPORT_H
#define SN_WORKER_TINYMAIX_IMPORT_H

#include "server/worker/session.h"

bool sn_tinymaix_detect(sn_bytes file);
/* Fills a fresh session, which is then ready. After a failure it is fit only to be freed. */
SN_MUST_USE sn_status sn_tinymaix_import(sn_session *session, sn_bytes file, sn_error *error);

#endif
