/* What the keeper, the front and a worker say to each other (docs/architecture.md). All three come from one
 * build, so these layouts may change freely. */
#ifndef SN_COMMON_PROTOCOL_H
#define SN_COMMON_PROTOCOL_H

#include <stdatomic.h>

#include "proto/command.h"
#include "proto/policy.h"
#include "proto/request_id.h"
#include "proto/sealed.h"
#include "server/common/counters.h"
#include "server/common/log.h"
#include "server/common/row_file.h"
#include "server/common/work_report.h"

/* Each request but SN_MSG_CALL gets one SN_MSG_DONE or SN_MSG_FAILED. "A -> B" gives what the two carry. */
typedef enum {
    SN_MSG_DONE = 1,
    SN_MSG_FAILED, /* sn_error */

    /* Front to keeper. Each call has a channel of its own, so that a slow one holds up no other. */
    SN_MSG_CALL,      /* socket: the channel on which one of the next six follows */
    SN_MSG_AUTHORIZE, /* sn_caller -> sn_grant */
    SN_MSG_CONNECT,   /* sn_caller -> sn_grant, and the socket and window of the session's worker */
    SN_MSG_COMMAND, /* sn_caller, body or file -> body or file. Also front to worker: body -> body, sn_outcome
                     */
    SN_MSG_REPORT,  /* sn_caller with a status: a command that the keeper did not answer, for the audit log */
    SN_MSG_SETTLE,  /* sn_caller: makes the checkpoint that an sn_outcome asked for */
    SN_MSG_PROBE,   /* with no token: succeeds if the store works */

    /* Keeper to front. */
    SN_MSG_LISTEN, /* sn_front_setup, the fields of sn_tls_load; socket: the listening one; window: an
                      sn_board */

    /* Keeper to worker, in this order. */
    SN_MSG_SETUP, /* sn_worker_setup; window: an sn_pulse -> the setup, with the back end in use */
    SN_MSG_OPEN, /* optional. A model file, and an sn_age_file_key unless it is plain -> sn_claim, manifest */
    SN_MSG_RESUME,  /* in its place: the same for a checkpoint, which is never plain */
    SN_MSG_INSPECT, /* in its place: the same for a contribution, after which the worker is of no use */
    /* sn_session_terms; `policy` and `accepts`, with the body of creation or, with a file, the model's
     * `privacy` -> creation's reply. Under max_rows, window: an sn_meter; socket: a channel for SN_MSG_LEASE
     */
    SN_MSG_BEGIN,
    SN_MSG_ATTACH, /* sn_grant, socket, window: a channel to the front, for callers of that role */
    /* Shuts the front's channels for reading, serves what they already hold, and closes them. So no call is
     * lost or run twice when the session is parked: the front's next send fails, and it asks the keeper
     * again. */
    SN_MSG_DETACH,
    SN_MSG_SAVE, /* -> sn_digest, the manifest's model fields. SN_MSG_SEAL or SN_MSG_CANCEL must follow */
    SN_MSG_CHECKPOINT, /* the same for the whole session, which it leaves as it is, even `building` */
    SN_MSG_CONTRIBUTE, /* the same for what training has changed in this round, and the field `work` */
    SN_MSG_SEAL,   /* sn_seal_order, manifest, output (a file in memory, or a pipe): writes the age payload */
    SN_MSG_CANCEL, /* ends a save, if one is under way */
    /* sn_job_order, without the dataset's key; its `about`, and `is_site` -> a uint64_t: the network's batch.
     * Refuses whatever SN_MSG_JOB_START would, and rows of another meaning, and changes nothing. While the
     * order's `steps` is 0, only the batch is asked for. */
    SN_MSG_JOB_CHECK,
    /* sn_job_order, the model's `privacy`; window: the dataset's file, read-only; socket: a channel on which
     * the worker sends one SN_MSG_DONE or SN_MSG_FAILED when the job ends. If its checkpoint was taken during
     * this same job, it carries on from there. From now until it exits, the front can only have it describe
     * itself. */
    SN_MSG_JOB_START,
    SN_MSG_JOB_STOP,    /* drops the step under way, and takes no more */
    SN_MSG_TALLY_ADD,   /* sn_tally_order, a contribution that has been verified -> sn_tally_summary */
    SN_MSG_TALLY_CHECK, /* -> sn_tally_summary. Refuses whatever SN_MSG_AVERAGE would, and changes nothing */
    SN_MSG_AVERAGE,     /* the model's `privacy` from now on */

    /* Worker to keeper, on the channel for it. */
    SN_MSG_LEASE, /* a uint64_t: raises the meter's `durable` to at least that */

    SN_MSG_KIND_END
} sn_message_kind;

/* A manifest's text travels as a U8 tensor of this name, since its signature covers its exact bytes. */
#define SN_MANIFEST_TENSOR "manifest"
#define SN_KIND_MODEL "model"
#define SN_KIND_CHECKPOINT "checkpoint"
#define SN_KIND_CONTRIBUTION "contribution"

enum {
    SN_MAX_TOKEN = 128, /* bytes, with the terminator */
    SN_MAX_CONNECTIONS = 4096,
    SN_SLOW_BYTES = 256 << 10,
    /* A window between the front and a worker is cut into slots, one for each call under way. */
    SN_SLOT_COUNT = 4,
    SN_SLOT_SIZE = 32 << 20,
    SN_ROLE_COUNT = 8, /* room for this many sn_role bits */
};

static inline int sn_role_index(sn_role role)
{
    return __builtin_ctz(role);
}

typedef struct {
    char token[SN_MAX_TOKEN];
    char session[SN_MAX_ID]; /* "" on a route without one */
    char item[SN_MAX_ID];    /* likewise */
    int32_t status;          /* SN_MSG_REPORT only: SN_OK, or how the call failed */
} sn_caller;

typedef struct {
    sn_role role;
    uint32_t rate;       /* requests a second that all tokens of the key may make together; 0 is no limit */
    char key[SN_MAX_ID]; /* the API key that the token is, or belongs to */
} sn_grant;

/* What a worker tells the front beside a command's reply. */
typedef struct {
    /* The session has become `ready` or has had layers replaced. A crash must not undo either, so the front
     * sends SN_MSG_SETTLE before it answers or passes the turn on. */
    bool wants_checkpoint;
} sn_outcome;

/* What the keeper and the front tell each other without a system call. The keeper acts on none of it. */
typedef struct {
    sn_counters counters; /* the front's to write; first, so that its busy ones share no cache line below */
    atomic_uint_fast64_t revocations; /* a cached grant holds only while this stays the same */
    atomic_bool is_stopping;
} sn_board;

typedef struct {
    int connections;      /* at most SN_MAX_CONNECTIONS */
    int request_seconds;  /* for a request's headers, and for each further SN_SLOW_BYTES of its body */
    uint64_t body_memory; /* in all the bodies that are being received or served */
    bool weak_sandbox;
    sn_log_level log_level;
} sn_front_setup;

/* What a worker publishes to the keeper, which decides from it when to checkpoint and when to park. */
typedef struct {
    atomic_uint_fast64_t changes;  /* goes up with each call after which a checkpoint might differ */
    atomic_uint_fast64_t rows;     /* of input so far, for the metrics */
    atomic_int_fast64_t last_call; /* its end, by sn_now_ms; INT64_MAX while one is under way */
    atomic_uint
        holds_pass; /* its caller may still want the output or the backward pass, which parking would drop */
    atomic_uint_fast64_t job_step; /* the steps of its job that are done */
    /* Rows have moved its weights or running statistics other than in a DP job. Set first, and never cleared.
     */
    atomic_uint trained_openly;
} sn_pulse;

/* The rows of one lineage, shared by the keeper and every worker that holds a copy under max_rows. Before
 * rows reach the model, a worker adds them to `used` by compare-and-swap, keeping it within its own max_rows
 * and within `durable`, the count on disk that a crash falls back to. */
typedef struct {
    atomic_uint_fast64_t used, durable;
} sn_meter;

typedef struct {
    int threads;
    bool weak_sandbox;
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
    int64_t round;                    /* of a federated model: how many have been averaged */
} sn_session_terms;

typedef struct {
    sn_signature signature;
    sn_age_file_key key;
} sn_seal_order;

typedef struct {
    char id[SN_MAX_ID];
    uint64_t steps, batch;
    double clip, noise; /* a clip of 0 is a job without DP */
    sn_row_access dataset;
} sn_job_order;

typedef struct {
    sn_work_report work;
    sn_age_file_key key;
    int site; /* its place among the policy's */
} sn_tally_order;

typedef struct {
    int sites;
    sn_digest mark; /* random, and new with each contribution, so it names one sum in one session */
} sn_tally_summary;

#define sn_fail_no_federation(error)                                                                         \
    sn_fail(error, SN_FORBIDDEN, "no_federation", NULL,                                                      \
            "the model's policy has no federation; give it one when it is built, and load it into a "        \
            "session with the same federation or with no policy")

#endif
