/* What a process gives up before it reads anything from a stranger (docs/security.md). */
#ifndef SN_COMMON_SANDBOX_H
#define SN_COMMON_SANDBOX_H

#include <stdbool.h>
#include <stddef.h>

#include "proto/error.h"

/* A worker may map this many times its model's limit: the model, its file, the decrypted file and a copy. */
#define SN_WORKER_MODEL_COPIES 4
/* And this much besides, for windows, one request with its reply, and parsed JSON. */
#define SN_WORKER_ALLOWANCE ((size_t)2 << 30)
/* The kernel also holds this against all the descriptors that the account has in transit. */
#define SN_WORKER_FILES 1024

/* Fails if the kernel lacks a feature that the two below use, naming each. Changes nothing. */
SN_MUST_USE sn_status sn_sandbox_check(sn_error *error);

/* With `weak`, each goes on without what the kernel lacks. */

/* Call it once the thread pool runs. `memory_limit` is the model's; the process gets what a load or save
 * adds. */
SN_MUST_USE sn_status sn_sandbox_worker(size_t memory_limit, bool weak, sn_error *error);
/* Call it before any thread starts. */
SN_MUST_USE sn_status sn_sandbox_front(bool weak, sn_error *error);

#endif
