/* The one table of commands. It drives routing, 405, roles, body limits and the worker's policy gate. */
#ifndef SN_PROTO_COMMAND_H
#define SN_PROTO_COMMAND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/error.h"

/* The numbers pass only between processes of one build. What is stored uses the names. */
typedef enum {
    SN_CMD_HEALTH,
    SN_CMD_INFO,
    SN_CMD_OPENAPI,
    SN_CMD_LIST,
    SN_CMD_CREATE,
    SN_CMD_DESCRIBE,
    SN_CMD_DELETE,
    SN_CMD_NETWORK,
    SN_CMD_LAYER,
    SN_CMD_WORKSPACE,
    SN_CMD_WEIGHTS_PUT,
    SN_CMD_WEIGHTS_GET,
    SN_CMD_MODEL_GET,
    SN_CMD_MODEL_PUT,
    SN_CMD_TRUTH,
    SN_CMD_FORWARD,
    SN_CMD_OUTPUT,
    SN_CMD_BACKWARD,
    SN_CMD_INPUT_GRAD,
    SN_CMD_UPDATE,
    SN_CMD_LOSS,
    SN_CMD_STEP,
    SN_CMD_PREDICT,
    SN_CMD_EVALUATE,
    SN_CMD_LAYERS_PUT,
    SN_CMD_CHECKPOINT,
    SN_CMD_TOKEN_CREATE,
    SN_CMD_TOKEN_LIST,
    SN_CMD_TOKEN_REVOKE,
    SN_CMD_KEY_CREATE,
    SN_CMD_KEY_LIST,
    SN_CMD_KEY_REVOKE,
    SN_CMD_AUDIT,
    SN_CMD_AUDIT_FROM,
    SN_CMD_ROTATE,
    SN_CMD_PLAN,
    SN_CMD_READY,
    SN_CMD_METRICS,
    SN_CMD_KSERVE_SERVER,
    SN_CMD_KSERVE_LIVE,
    SN_CMD_KSERVE_READY,
    SN_CMD_KSERVE_MODEL,
    SN_CMD_KSERVE_VERSION,
    SN_CMD_KSERVE_MODEL_READY,
    SN_CMD_KSERVE_VERSION_READY,
    SN_CMD_KSERVE_INFER,
    SN_CMD_KSERVE_VERSION_INFER,
    SN_CMD_DATASET_CREATE,
    SN_CMD_DATASET_LIST,
    SN_CMD_DATASET_SHOW,
    SN_CMD_DATASET_DELETE,
    SN_CMD_DATASET_APPEND,
    SN_CMD_DATASET_CLOSE,
    SN_CMD_DATASET_READERS,
    SN_CMD_DATASET_JOBS,
    SN_CMD_JOB_CREATE,
    SN_CMD_JOB_LIST,
    SN_CMD_JOB_SHOW,
    SN_CMD_JOB_CANCEL,
    SN_CMD_PRIVACY,
    SN_CMD_QUANTIZE,
    SN_CMD_CONTRIBUTION,
    SN_CMD_CONTRIBUTION_ADD,
    SN_CMD_AVERAGE,
    SN_CMD_COUNT
} sn_command;

/* What a caller's token makes them. One bit each, so that a command lists those it admits, and 0 admits none.
 */
typedef enum {
    SN_ROLE_STRANGER = 1 << 0, /* no token */
    SN_ROLE_SESSION = 1 << 1,  /* a session's own token */
    SN_ROLE_KEY = 1 << 2,      /* an API key */
    SN_ROLE_ADMIN = 1 << 3,
    SN_ROLE_PREDICT = 1 << 4, /* a session's further tokens, by their scope */
    SN_ROLE_TRAIN = 1 << 5,
    SN_ROLE_MONITOR = 1 << 6, /* the token that reads the metrics, and nothing else */
} sn_role;

/* What the policy must allow, whatever the body says. Needs that depend on a field or on the session's state
 * (`train`, `want`, `grad`, weights written once it is ready) are the gate's to add. */
enum {
    SN_NEEDS_TRAIN = 1 << 0,
    SN_NEEDS_GRADIENTS = 1 << 1,
    SN_NEEDS_PLAIN_WEIGHTS = 1 << 2,
    SN_NEEDS_TUNE = 1 << 3,
};

/* The process that answers. */
typedef enum { SN_BY_FRONT, SN_BY_KEEPER, SN_BY_WORKER } sn_answerer;

typedef enum {
    SN_BODY_FIELDS,  /* JSON or safetensors, whose tensors are those in `tensor_fields` */
    SN_BODY_TENSORS, /* the same, but every field is a tensor */
    SN_BODY_FILE,    /* opaque bytes */
} sn_body_kind;

/* The most bytes in a request's body. */
#define SN_MAX_CONTROL_BODY ((uint64_t)1 << 20)
#define SN_MAX_ROWS_BODY ((uint64_t)1 << 30)
#define SN_MAX_MODEL_BODY ((uint64_t)4 << 30)

typedef struct {
    const char *name;
    const char *method;
    const char *path; /* "{id}" stands for a session, and any other name in braces for an item */
    unsigned roles;   /* sn_role bits */
    unsigned needs;   /* SN_NEEDS_ bits */
    sn_answerer answerer;
    sn_body_kind body, reply;
    bool creates;                     /* success is 201, not 200 */
    bool defers;                      /* success is 202: the work goes on after the reply */
    bool audited;                     /* every call is, not only a refused one */
    const char *const *tensor_fields; /* of the request; ended by NULL, and never itself NULL */
    uint64_t body_limit;
    const char *summary;
} sn_command_info;

const sn_command_info *sn_command_describe(sn_command command);
/* The HTTP status of its success. */
unsigned sn_command_success(sn_command command);
/* Whether a request's field of this name is a tensor. */
bool sn_command_takes_tensor(sn_command command, const char *name);
/* Whether HEAD runs it too. Only the probes do: any other GET may wake a worker, seal a model or be audited.
 */
bool sn_command_answers_head(sn_command command);
/* Whether the path names a session. */
bool sn_command_has_session(sn_command command);
/* Refuses a role that the command does not admit, with 401 or 403. */
SN_MUST_USE sn_status sn_command_admit(sn_command command, sn_role role, sn_error *error);

enum { SN_MAX_ID = 40 }; /* bytes in an id, with its terminator */

/* Whether `text` is all printable ASCII, with no space: safe within a request line or a header. */
bool sn_is_word(const char *text);
/* Whether it could stand for a name in braces in a path. */
bool sn_is_id(const char *text);

typedef struct {
    sn_command command;
    char id[SN_MAX_ID];   /* what stood for "{id}", or "" */
    char item[SN_MAX_ID]; /* what stood for the other name in braces, or "" */
    char allow[32];       /* on 405, the methods that the path has: "GET, PUT" */
} sn_route;

/* Finds a request's command, or fails with 404 or 405. */
SN_MUST_USE sn_status sn_command_route(sn_route *out, const char *method, const char *path, sn_error *error);

#endif
