/* What a session's conditions make of a model that is to enter it: whether it may, and under which policy. */
#ifndef SN_KEEPER_ADMISSION_H
#define SN_KEEPER_ADMISSION_H

#include "server/keeper/worker.h"

/* Reads `policy`, `signers` and `accepts` from the fields of a session's creation, and takes `signers` out.
 * Clear `out` afterwards, whatever the result. */
SN_MUST_USE sn_status sn_conditions_read(sn_session_conditions *out, json_t *fields, sn_error *error);

/* Each settles the terms of a worker that has not begun. */

/* For a model that is built in the session. */
SN_MUST_USE sn_status sn_admit_new(sn_worker *worker, const sn_session_conditions *conditions,
                                   sn_error *error);
SN_MUST_USE sn_status sn_admit_plain_file(sn_worker *worker, const sn_session_conditions *conditions,
                                          sn_error *error);
/* The worker's terms must hold the verified file's policy and signer. */
SN_MUST_USE sn_status sn_admit_sealed_file(sn_worker *worker, const sn_session_conditions *conditions,
                                           sn_error *error);

#endif
