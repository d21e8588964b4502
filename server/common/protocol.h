/* What the keeper, the front and a worker say to each other (docs/architecture.md). All three come from one
 * build, so these layouts may change freely. */
#ifndef SN_COMMON_PROTOCOL_H
#define SN_COMMON_PROTOCOL_H

#include <stdatomic.h>

#include "proto/command.h"
#include "proto/policy.h"
#include "proto/sealed.h"

/* Each request but SN_MSG_CALL gets one SN_MSG_DONE or SN_MSG_FAILED. "A -> B" gives what the two carry. */
typedef enum {
    SN_MSG_DONE = 1,
    SN_MSG_FAILED, /* sn_error */

    /* Front to keeper. Each call has a channel of its own, so that a slow one holds up no other. */
    SN_MSG_CALL,      /* socket: the channel on which one of the next three follows */
    SN_MSG_AUTHORIZE, /* sn_caller -> sn_grant */
    SN_MSG_CONNECT,   /* sn_caller -> sn_grant, and the socket and window of the session's worker */
    SN_MSG_COMMAND,   /* sn_caller, body or file -> body or file. Also front to worker, with no sn_caller */

    /* Keeper to front. */
    SN_MSG_LISTEN, /* socket: the listening one; window: an sn_board */

    /* Keeper to worker, in this order. */
    SN_MSG_SETUP,  /* sn_worker_setup -> the same, with the back end in use */
    SN_MSG_OPEN,   /* optional. File, and an sn_age_file_key unless it is plain -> sn_claim, manifest */
    SN_MSG_BEGIN,  /* sn_session_terms, and without SN_MSG_OPEN the body of creation -> its reply */
    SN_MSG_ATTACH, /* sn_grant, socket, window: a channel to the front, for callers of that role */
    SN_MSG_SAVE,   /* -> sn_digest, the manifest's model fields. One of the next two must follow */
    SN_MSG_SEAL,   /* sn_seal_order, manifest, output: appends the age payload to the output */
    SN_MSG_CANCEL, /* ends a save, if one is under way */

    SN_MSG_KIND_END
} sn_message_kind;

/* A manifest's text travels as a U8 tensor of this name, since its signature covers its exact bytes. */
#define SN_MANIFEST_TENSOR "manifest"
#define SN_KIND_MODEL "model"

enum {
    SN_MAX_TOKEN = 128, /* bytes, with the terminator */
    SN_MAX_CONNECTIONS = 1024,
    /* A window between the front and a worker is cut into slots, one for each call under way. */
    SN_SLOT_COUNT = 4,
    SN_SLOT_SIZE = 8 << 20,
    SN_ROLE_COUNT = 8, /* room for this many sn_role bits */
};

static inline int sn_role_index(sn_role role)
{
    return __builtin_ctz(role);
}

typedef struct {
    char token[SN_MAX_TOKEN];
    char session[SN_MAX_ID]; /* "" on a route without one */
} sn_caller;

typedef struct {
    sn_role role;
} sn_grant;

/* What the keeper publishes to the front, which reads it without a system call. */
typedef struct {
    atomic_uint_fast64_t revocations; /* a cached grant holds only while this stays the same */
} sn_board;

typedef struct {
    int threads;
    size_t memory_limit;
    char backend[32]; /* "" for the fastest */
} sn_worker_setup;

/* What a worker found in a sealed file, for the keeper to verify. */
typedef struct {
    sn_digest digest;
    sn_signature signature;
} sn_claim;

typedef struct {
    sn_policy policy;
    char id[SN_MAX_ID];
    char signer[SN_SIGNER_TEXT_SIZE]; /* of the loaded file, or "" */
} sn_session_terms;

typedef struct {
    sn_signature signature;
    sn_age_file_key key;
} sn_seal_order;

#endif
