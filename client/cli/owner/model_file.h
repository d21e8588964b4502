/* A model file on the owner's own disk, sealed or plain. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_OWNER_MODEL_FILE_H
#define SN_CLIENT_CLI_OWNER_MODEL_FILE_H

#include "client/cli/owner/owner_key.h"

/* All zeros is an empty one. Free it in any case. */
typedef struct {
    const char *path;
    bool is_sealed;
    sn_buffer bytes;                  /* as stored, and in plain once opened */
    sn_sealed content;                /* once opened */
    char signer[SN_SIGNER_TEXT_SIZE]; /* verified, or "" for an unsigned file */
} model_file;

/* Reads the bytes, and tells apart what is given for a model by mistake. */
bool model_file_read(model_file *file, const char *path);
/* Reads, decrypts with the key at `key_path` (NULL for the default) if need be, and verifies any signature.
 */
bool model_file_open(model_file *file, const char *path, const char *key_path);
/* The same for a file of any kind, such as a contribution. */
bool model_file_open_any(model_file *file, const char *path, const char *key_path);
/* Of a file that is still sealed. The count of recipients is all that its header shows. */
bool model_file_has_one_recipient(const model_file *file);
void model_file_free(model_file *file);

#endif
