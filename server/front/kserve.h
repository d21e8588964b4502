/* The routes under /v2. Each that reaches a worker does so as an ordinary `predict` or `describe`. */
#ifndef SN_FRONT_KSERVE_H
#define SN_FRONT_KSERVE_H

#include "server/front/request.h"

bool sn_kserve_serves(sn_command command);
bool sn_kserve_infers(sn_command command);
/* What a worker is asked to run for this command: itself, unless it is under /v2. */
sn_command sn_kserve_native_command(sn_command command);

/* Checks the model's version and the headers, and sets the upload's encoding. */
SN_MUST_USE sn_status sn_kserve_admit(sn_request *request, const sn_request_head *head, sn_error *error);
/* As sn_upload_decode, for an inference. */
SN_MUST_USE sn_status sn_kserve_read(sn_request *request, sn_body *out, sn_error *error);
/* Makes the reply, from the worker's if one was called. An inference's is left for sn_kserve_encode. */
SN_MUST_USE sn_status sn_kserve_answer(sn_request *request, sn_error *error);

#endif
