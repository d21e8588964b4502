/* The worker's half of saving and loading. The keeper holds the long-term keys and never sees a tensor; the
 * worker holds the tensors and gets only one file's key. */
#ifndef SN_WORKER_MODEL_FILE_H
#define SN_WORKER_MODEL_FILE_H

#include "server/common/channel.h"
#include "server/worker/snapshot.h"

/* A file that is open, and waits for the keeper to settle its policy. All zeros is none. */
typedef struct {
    sn_region plain_file; /* what `content` borrows from: this, or `decrypted` */
    sn_buffer decrypted;
    sn_sealed content;
    bool is_checkpoint;
    bool is_tinymaix; /* it is `plain_file`, still to be parsed, and has no `content` */
} sn_model_file;

/* Decrypts and parses a file of that kind. Its signature is the keeper's to verify. */
SN_MUST_USE sn_status sn_model_file_unseal(sn_model_file *out, const sn_region *file,
                                           const sn_age_file_key *key, const char *kind, sn_error *error);
/* Serves SN_MSG_OPEN, SN_MSG_RESUME or SN_MSG_INSPECT, and answers it. */
SN_MUST_USE sn_status sn_model_file_open(sn_model_file *out, sn_channel *keeper, sn_message *request);
/* Wipes the plain bytes. */
void sn_model_file_close(sn_model_file *file);

/* Serves SN_MSG_SAVE, SN_MSG_CHECKPOINT or SN_MSG_CONTRIBUTE, and receives the message that must follow it,
 * whose answer is left to the caller. By then the output is closed. `*written` is false after a failure or
 * SN_MSG_CANCEL. */
SN_MUST_USE sn_status sn_model_file_save(bool *written, sn_session *session, sn_snapshot_kind kind,
                                         sn_channel *keeper, sn_error *error);

#endif
