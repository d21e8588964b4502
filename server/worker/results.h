/* Puts what the model computed into a reply. */
#ifndef SN_WORKER_RESULTS_H
#define SN_WORKER_RESULTS_H

#include "server/worker/session.h"

/* Sets a field, taking over `value`. A NULL value is memory that ran out. */
SN_MUST_USE sn_status sn_reply_set(sn_body *reply, const char *name, json_t *value, sn_error *error);
/* The same for every field of an object. */
SN_MUST_USE sn_status sn_reply_set_all(sn_body *reply, json_t *fields, sn_error *error);

/* Copies the latest pass's `labels`, and its `scores` or else `top` if the gate would pass them. */
SN_MUST_USE sn_status sn_reply_output(const sn_session *session, sn_body *reply, sn_error *error);
/* Lends the latest backward pass's `input_grad`. */
SN_MUST_USE sn_status sn_reply_input_grad(const sn_session *session, sn_body *reply, sn_error *error);

/* The place of the largest value; the first, on a tie. */
size_t sn_argmax(const float *values, size_t count);

#endif
