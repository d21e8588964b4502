/* A network's notes, `classes` and `data`: what it carries for its callers, and the engine never sees. */
#ifndef SN_WORKER_NOTES_H
#define SN_WORKER_NOTES_H

#include <jansson.h>

#include "proto/error.h"

/* Checks the notes of the network object `given`, and sets them in `description`. */
SN_MUST_USE sn_status sn_notes_read(json_t *description, const json_t *given, sn_error *error);
/* 409 if two descriptions differ in their notes. */
SN_MUST_USE sn_status sn_notes_check_unchanged(const json_t *proposed, const json_t *current,
                                               sn_error *error);

#endif
