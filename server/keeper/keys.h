/* The daemon's long-term keys, as the few things that can be done with them. No secret crosses this
 * interface, so a source may keep them in hardware. Any thread may call it. */
#ifndef SN_KEEPER_KEYS_H
#define SN_KEEPER_KEYS_H

#include "proto/sealed.h"
#include "server/keeper/state_dir.h"

typedef struct sn_key_source sn_key_source;

struct sn_key_source {
    sn_age_recipient recipient;
    sn_signer signer;
    /* Gets the file key from the header at the start of an age file. */
    sn_status (*unwrap)(const sn_key_source *self, sn_age_file_key *out, sn_bytes file, sn_error *error);
    sn_status (*sign)(const sn_key_source *self, sn_signature *out, sn_bytes manifest,
                      const sn_digest *digest, sn_error *error);
    void (*close)(sn_key_source *self);
};

/* The source that keeps them in the state folder, and makes them at the first start. */
SN_MUST_USE sn_status sn_key_file_open(sn_key_source **out, const sn_state_dir *dir, sn_error *error);

#endif
