/* The manifest's `quantization` field: the type that inference runs in and, for int8, its spans. */
#ifndef SN_WORKER_QUANTIZE_H
#define SN_WORKER_QUANTIZE_H

#include "engine/engine.h"
#include "proto/fields.h"

/* Adds nothing for a model in f32. */
SN_MUST_USE sn_status sn_quantization_store(json_t *manifest, const nn_model *engine, sn_error *error);
/* Comes after the last tensor is written, as that returns a model to f32. Errors may quote the manifest. */
SN_MUST_USE sn_status sn_quantization_restore(nn_model *engine, const json_t *manifest, sn_error *error);

#endif
