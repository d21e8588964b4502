/* Puts what the model computed into a reply. */
#ifndef SN_WORKER_RESULTS_H
#define SN_WORKER_RESULTS_H

#include "server/worker/session.h"

/* Sets a field, taking over `value`. A NULL value is memory that ran out. */
SN_MUST_USE sn_status sn_reply_set(sn_body *reply, const char *name, json_t *value, sn_error *error);
/* The same for every field of an object. */
SN_MUST_USE sn_status sn_reply_set_all(sn_body *reply, json_t *fields, sn_error *error);

enum { SN_WANT_OUTPUT = 1 << 0, SN_WANT_INPUT_GRAD = 1 << 1 };

/* Adds the tensors of a pass of `rows` rows, not yet filled. The output is `labels`, and `scores` or else
 * `top` if the gate would pass them. */
SN_MUST_USE sn_status sn_results_reserve(sn_body *reply, const sn_session *session, unsigned want,
                                         size_t rows, sn_error *error);
/* Fills them from the latest pass. The output is copied, and `input_grad` lent. */
void sn_results_fill(sn_body *reply, const nn_model *engine);

/* The place of the largest value; the first, on a tie. */
size_t sn_argmax(const float *values, size_t count);

#endif
