/* The daemon's long-term keys, as the few things that can be done with them. No secret crosses this
 * interface, so a source may keep them in hardware. Any thread may call it. */
#ifndef SN_KEEPER_KEYS_H
#define SN_KEEPER_KEYS_H

#include "proto/key_list.h"
#include "proto/sealed.h"
#include "server/keeper/state_dir.h"

typedef struct sn_key_source sn_key_source;

typedef struct {
    sn_age_recipient recipient;
    sn_signer signer;
} sn_public_keys;

struct sn_key_source {
    sn_public_keys (*current)(sn_key_source *self);
    /* Whether it is the current signer, or was one before a rotation. */
    bool (*is_own_signer)(sn_key_source *self, const sn_signer *signer);
    bool (*is_own_recipient)(sn_key_source *self, const sn_age_recipient *recipient); /* likewise */
    bool (*is_listed)(sn_key_source *self, const sn_key_list *signers);               /* likewise */
    /* Durably makes new keys the current ones. The old still unwrap. */
    sn_status (*rotate)(sn_key_source *self, sn_error *error);
    /* Gets the file key from the header at the start of an age file. */
    sn_status (*unwrap)(sn_key_source *self, sn_age_file_key *out, sn_bytes file, sn_error *error);
    /* Signs as its newest signer in `signers`, or as the current one if that is NULL or has none. */
    sn_status (*sign)(sn_key_source *self, sn_signature *out, sn_bytes manifest, const sn_digest *digest,
                      const sn_key_list *signers, sn_error *error);
    void (*close)(sn_key_source *self);
};

/* The source that keeps them in the state folder, and makes them at the first start. It fails if it cannot
 * lock them in memory, unless `may_swap`. `dir` must outlive it. */
SN_MUST_USE sn_status sn_key_file_open(sn_key_source **out, const sn_state_dir *dir, bool may_swap,
                                       sn_error *error);

#endif
