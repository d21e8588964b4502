/* libsealnet: the C client of the sealnet daemon. Link with -lsealnet.
 *
 * Every type is opaque and every enum only gains values, so later versions keep this ABI. The library never
 * prints or exits. A client, with its sessions, serves one thread at a time; clients are independent.
 * Arguments are borrowed for the call alone unless a comment says otherwise. Every `free` accepts NULL. */
#ifndef SEALNET_H
#define SEALNET_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define SEALNET_API __attribute__((visibility("default")))
#else
#define SEALNET_API
#endif

/* The version of this header. sealnet_version() gives that of the library which is running. */
#define SEALNET_VERSION "0.1.0"

#define SEALNET_JSON "application/json"
#define SEALNET_SAFETENSORS "application/x-safetensors"
#define SEALNET_DARKNET_WEIGHTS "application/x-darknet-weights"
#define SEALNET_TINYMAIX "application/x-tinymaix"

#define SEALNET_WARNING_HEADER "Sealnet-Warning"

typedef struct sealnet_client sealnet_client;   /* one kept-alive connection to a daemon */
typedef struct sealnet_session sealnet_session; /* names one session on that daemon */
typedef struct sealnet_request sealnet_request; /* tensors and fields to send */
typedef struct sealnet_reply sealnet_reply;     /* what came back */

/* Below 100, the failure is on this side. From 100, it is the daemon's HTTP status, listed here or not. */
typedef enum {
    SEALNET_OK = 0,
    SEALNET_BAD_ARGUMENT = 1,
    SEALNET_NO_MEMORY = 2,
    SEALNET_NOT_CONFIGURED = 3, /* no URL, an unsafe setting, or a state folder that cannot be read */
    SEALNET_TRANSPORT = 4,      /* no reply; the daemon may or may not have acted */
    SEALNET_BAD_REPLY = 5,
    SEALNET_INVALID = 400,
    SEALNET_UNAUTHORIZED = 401,
    SEALNET_FORBIDDEN = 403,
    SEALNET_NOT_FOUND = 404,
    SEALNET_WRONG_METHOD = 405,
    SEALNET_CONFLICT = 409,
    SEALNET_TOO_LARGE = 413,
    SEALNET_DIVERGED = 422,
    SEALNET_TOO_MANY = 429,
    SEALNET_INTERNAL = 500,
    SEALNET_UNAVAILABLE = 503,
    SEALNET_STATUS_MAX = 999
} sealnet_status;

SEALNET_API const char *sealnet_version(void);

/* ---- Clients ---- */

typedef enum {
    SEALNET_OPT_URL = 1,       /* "http://127.0.0.1:7878" */
    SEALNET_OPT_TOKEN = 2,     /* an API key or a session's token; "" sends none */
    SEALNET_OPT_STATE_DIR = 3, /* a daemon's state folder, whose `endpoint` and `admin.token` are read */
    /* The longest that one attempt may take, in decimal; "0", the default, is no limit. */
    SEALNET_OPT_TIMEOUT_MS = 4,
    /* Each of the rest defaults to the environment variable of its name without OPT_; "" is none. */
    SEALNET_OPT_CA = 5,          /* a PEM file of the only CAs to trust, in place of the system's */
    SEALNET_OPT_PIN = 6,         /* the daemon's public key: "sha256//" and base64, as in its `tls.pin` */
    SEALNET_OPT_CLIENT_CERT = 7, /* PEM files with which this client proves itself */
    SEALNET_OPT_CLIENT_KEY = 8,
    SEALNET_OPT_ALLOW_HTTP = 9,     /* "1" lets a token go over plain HTTP off loopback */
    SEALNET_OPT_RETRIES = 10,       /* how often a call may be repeated where that is safe; default "5" */
    SEALNET_OPT_RETRY_WAIT_MS = 11, /* the longest that one call may pause in all; default "10000" */
    SEALNET_OPT_MAX = 999
} sealnet_option;

/* NULL when out of memory. Nothing is read or sent until the first call, which takes whatever the options
 * leave open from SEALNET_URL and SEALNET_TOKEN, and then from the state folder SEALNET_STATE_DIR. */
SEALNET_API sealnet_client *sealnet_client_new(void);
/* Copies `value`; NULL restores the default. */
SEALNET_API sealnet_status sealnet_client_set(sealnet_client *client, sealnet_option option,
                                              const char *value);
/* Wipes the token. Free the client's sessions first. */
SEALNET_API void sealnet_client_free(sealnet_client *client);

/* Why the last call on this client or one of its sessions failed. Never NULL; "" where there is nothing to
 * say. The client owns each text, which lasts until its next call. */
SEALNET_API const char *sealnet_error_message(const sealnet_client *client);
SEALNET_API const char *sealnet_error_code(const sealnet_client *client);  /* snake_case */
SEALNET_API const char *sealnet_error_field(const sealnet_client *client); /* "layers[2].size" */
/* The id under which the daemon logged the call that it refused. */
SEALNET_API const char *sealnet_error_request_id(const sealnet_client *client);

/* ---- Requests ----
 * Setters cannot fail: the first mistake is kept, and is returned by the call that sends the request. Setting
 * a name again replaces its value, so one request can serve a whole training loop. */

typedef enum {
    SEALNET_F32 = 1,
    SEALNET_U8 = 2, /* as an input, divided by 255 */
    SEALNET_I32 = 3,
    SEALNET_I64 = 4,
    SEALNET_DTYPE_MAX = 999
} sealnet_dtype;

/* NULL when out of memory, which the setters accept and the routes report. */
SEALNET_API sealnet_request *sealnet_request_new(void);
/* Copies `name` and `shape`. Borrows `data`, row-major, until it is replaced or the request is last sent. */
SEALNET_API void sealnet_request_tensor(sealnet_request *request, const char *name, sealnet_dtype dtype,
                                        size_t rank, const size_t *shape, const void *data);
/* The tensor `labels`: a class for each row. Borrows as above. */
SEALNET_API void sealnet_request_labels(sealnet_request *request, const int32_t *labels, size_t rows);
/* Merges the fields of a JSON object, such as {"train": true, "want": ["output"]}. */
SEALNET_API void sealnet_request_fields(sealnet_request *request, const char *json);
SEALNET_API void sealnet_request_free(sealnet_request *request);

/* ---- Replies ----
 * A reply owns all that its getters return, and does not depend on its client. A `path` names a field, as in
 * "step", "policy.output" or "layers[2].type"; "" is the whole reply. Getters accept a NULL reply. */

SEALNET_API int sealnet_reply_http_status(const sealnet_reply *reply);
/* The value of a header, whatever its letter case, or NULL. */
SEALNET_API const char *sealnet_reply_header(const sealnet_reply *reply, const char *name);
/* The body as it was received, followed by a NUL that `size` leaves out. `size` may be NULL. */
SEALNET_API const void *sealnet_reply_bytes(const sealnet_reply *reply, size_t *size);
/* NaN if there is no such number. Booleans read as 0 and 1. */
SEALNET_API double sealnet_reply_number(const sealnet_reply *reply, const char *path);
/* NULL if there is no such string. */
SEALNET_API const char *sealnet_reply_string(const sealnet_reply *reply, const char *path);
/* Any field as compact JSON text, or NULL. */
SEALNET_API const char *sealnet_reply_json(sealnet_reply *reply, const char *path);
/* The name of each tensor in turn, then NULL. */
SEALNET_API const char *sealnet_reply_tensor_name(const sealnet_reply *reply, size_t index);
/* A tensor's dimensions, or NULL if there is no such tensor. */
SEALNET_API const size_t *sealnet_reply_shape(const sealnet_reply *reply, const char *name, size_t *rank);
/* A tensor's values, aligned, or NULL if there is no such tensor of that kind. `count` may be NULL. */
SEALNET_API const float *sealnet_reply_floats(sealnet_reply *reply, const char *name, size_t *count);
SEALNET_API const int32_t *sealnet_reply_labels(sealnet_reply *reply, const char *name, size_t *count);
SEALNET_API void sealnet_reply_free(sealnet_reply *reply);

/* ---- Routes ----
 * `reply` may be NULL. Otherwise *reply is set, for the caller to free, on success, and is NULL on failure.
 * `json` is sent as it stands; NULL is {}. S is /v1/sessions/{id}. */

/* Any route. `path` starts with a slash and is sent as it stands; `content_type` and `accept` may be NULL.
 * Unlike the rest, it also gives the reply to a refused request, so free *reply whatever the status,
 * and it is repeated only while nothing has been sent. */
SEALNET_API sealnet_status sealnet_call(sealnet_client *client, const char *method, const char *path,
                                        const void *body, size_t size, const char *content_type,
                                        const char *accept, sealnet_reply **reply);

SEALNET_API sealnet_status sealnet_health(sealnet_client *client);                      /* GET /healthz */
SEALNET_API sealnet_status sealnet_info(sealnet_client *client, sealnet_reply **reply); /* GET /v1/info */
SEALNET_API sealnet_status sealnet_sessions(sealnet_client *client,
                                            sealnet_reply **reply); /* GET /v1/sessions */

/* GET /readyz. SEALNET_UNAVAILABLE is the answer "not ready", and is not asked again. */
SEALNET_API sealnet_status sealnet_ready(sealnet_client *client);
/* GET /metrics. The reply's bytes are Prometheus's text format. */
SEALNET_API sealnet_status sealnet_metrics(sealnet_client *client, sealnet_reply **reply);

/* POST /v1/sessions. The reply holds the session's `token` and `warnings`. On failure *session is NULL. */
SEALNET_API sealnet_status sealnet_session_create(sealnet_client *client, const char *json,
                                                  sealnet_session **session, sealnet_reply **reply);
/* A handle for a session that exists already. Sends nothing. */
SEALNET_API sealnet_status sealnet_session_attach(sealnet_client *client, const char *id,
                                                  sealnet_session **session);
SEALNET_API const char *sealnet_session_id(const sealnet_session *session);
/* GET S */
SEALNET_API sealnet_status sealnet_session_describe(sealnet_session *session, sealnet_reply **reply);
/* DELETE S. The handle must still be freed. */
SEALNET_API sealnet_status sealnet_session_delete(sealnet_session *session);
/* Frees the handle alone: the session stays on the daemon. */
SEALNET_API void sealnet_session_free(sealnet_session *session);

/* PUT S/network */
SEALNET_API sealnet_status sealnet_set_network(sealnet_session *session, const char *json,
                                               sealnet_reply **reply);
/* POST S/layers */
SEALNET_API sealnet_status sealnet_add_layer(sealnet_session *session, const char *json,
                                             sealnet_reply **reply);
/* POST S/workspace */
SEALNET_API sealnet_status sealnet_workspace(sealnet_session *session, sealnet_reply **reply);
/* GET S/plan */
SEALNET_API sealnet_status sealnet_plan(sealnet_session *session, sealnet_reply **reply);
/* PUT S/weights */
SEALNET_API sealnet_status sealnet_set_weights(sealnet_session *session, const sealnet_request *request,
                                               sealnet_reply **reply);
/* GET S/weights */
SEALNET_API sealnet_status sealnet_get_weights(sealnet_session *session, sealnet_reply **reply);
/* PUT S/weights, from the bytes of a darknet .weights file */
SEALNET_API sealnet_status sealnet_put_darknet_weights(sealnet_session *session, const void *file,
                                                       size_t size, sealnet_reply **reply);
/* GET S/weights. The .weights file is the reply's bytes. */
SEALNET_API sealnet_status sealnet_get_darknet_weights(sealnet_session *session, sealnet_reply **reply);
/* GET S/weights. The reply's bytes are a TinyMaix file: int8 if the session is, and else f32.
 * It has a SEALNET_WARNING_HEADER if the file needs more than a default build of TinyMaix. */
SEALNET_API sealnet_status sealnet_get_tinymaix(sealnet_session *session, sealnet_reply **reply);
/* GET S/model. The sealed file is the reply's bytes. */
SEALNET_API sealnet_status sealnet_save_model(sealnet_session *session, sealnet_reply **reply);
/* PUT S/model */
SEALNET_API sealnet_status sealnet_load_model(sealnet_session *session, const void *file, size_t size,
                                              sealnet_reply **reply);
/* POST S/truth */
SEALNET_API sealnet_status sealnet_truth(sealnet_session *session, const sealnet_request *request,
                                         sealnet_reply **reply);
/* POST S/forward */
SEALNET_API sealnet_status sealnet_forward(sealnet_session *session, const sealnet_request *request,
                                           sealnet_reply **reply);
/* GET S/output */
SEALNET_API sealnet_status sealnet_output(sealnet_session *session, sealnet_reply **reply);
/* POST S/backward. `request` may be NULL. */
SEALNET_API sealnet_status sealnet_backward(sealnet_session *session, const sealnet_request *request,
                                            sealnet_reply **reply);
/* GET S/input-grad */
SEALNET_API sealnet_status sealnet_input_grad(sealnet_session *session, sealnet_reply **reply);
/* POST S/update */
SEALNET_API sealnet_status sealnet_update(sealnet_session *session, const char *json, sealnet_reply **reply);
/* POST S/loss */
SEALNET_API sealnet_status sealnet_loss(sealnet_session *session, sealnet_reply **reply);
/* POST S/step */
SEALNET_API sealnet_status sealnet_step(sealnet_session *session, const sealnet_request *request,
                                        sealnet_reply **reply);
/* POST S/predict */
SEALNET_API sealnet_status sealnet_predict(sealnet_session *session, const sealnet_request *request,
                                           sealnet_reply **reply);
/* POST S/evaluate */
SEALNET_API sealnet_status sealnet_evaluate(sealnet_session *session, const sealnet_request *request,
                                            sealnet_reply **reply);
/* POST S/quantize, with the field "dtype" and, for int8, calibration "input" */
SEALNET_API sealnet_status sealnet_quantize(sealnet_session *session, const sealnet_request *request,
                                            sealnet_reply **reply);
/* PUT S/layers, with {"from", "layers", "freeze"} */
SEALNET_API sealnet_status sealnet_replace_layers(sealnet_session *session, const char *json,
                                                  sealnet_reply **reply);
/* POST S/checkpoint */
SEALNET_API sealnet_status sealnet_checkpoint(sealnet_session *session, sealnet_reply **reply);

/* POST S/tokens, with {"scope": "predict"} or "train". Only this reply ever holds the `token`. */
SEALNET_API sealnet_status sealnet_token_create(sealnet_session *session, const char *json,
                                                sealnet_reply **reply);
/* GET S/tokens */
SEALNET_API sealnet_status sealnet_tokens(sealnet_session *session, sealnet_reply **reply);
/* DELETE S/tokens/{id} */
SEALNET_API sealnet_status sealnet_token_revoke(sealnet_session *session, const char *id);

/* ---- Datasets, jobs and privacy ----
 * D is /v1/datasets/{id}. */

/* POST /v1/datasets, with {"name", "budget", "readers", "about"}. The reply holds its `id`. */
SEALNET_API sealnet_status sealnet_dataset_create(sealnet_client *client, const char *json,
                                                  sealnet_reply **reply);
/* GET /v1/datasets */
SEALNET_API sealnet_status sealnet_datasets(sealnet_client *client, sealnet_reply **reply);
/* GET D */
SEALNET_API sealnet_status sealnet_dataset_describe(sealnet_client *client, const char *id,
                                                    sealnet_reply **reply);
/* POST D/rows. With the field `expect_rows` it outlasts a lost reply, and adds the rows just once. */
SEALNET_API sealnet_status sealnet_dataset_append(sealnet_client *client, const char *id,
                                                  const sealnet_request *request, sealnet_reply **reply);
/* POST D/close */
SEALNET_API sealnet_status sealnet_dataset_close(sealnet_client *client, const char *id,
                                                 sealnet_reply **reply);
/* PUT D/readers, with {"readers"} */
SEALNET_API sealnet_status sealnet_dataset_set_readers(sealnet_client *client, const char *id,
                                                       const char *json, sealnet_reply **reply);
/* GET D/jobs */
SEALNET_API sealnet_status sealnet_dataset_jobs(sealnet_client *client, const char *id,
                                                sealnet_reply **reply);
/* DELETE D, which also cancels its jobs */
SEALNET_API sealnet_status sealnet_dataset_delete(sealnet_client *client, const char *id);

/* POST S/jobs. The reply holds its `id`. With a `key` it outlasts a lost reply, and is charged just once. */
SEALNET_API sealnet_status sealnet_job_start(sealnet_session *session, const char *json,
                                             sealnet_reply **reply);
/* GET /v1/jobs */
SEALNET_API sealnet_status sealnet_jobs(sealnet_client *client, sealnet_reply **reply);
/* GET /v1/jobs/{id} */
SEALNET_API sealnet_status sealnet_job_describe(sealnet_client *client, const char *id,
                                                sealnet_reply **reply);
/* DELETE /v1/jobs/{id}. The session keeps the steps so far, and no epsilon is given back. */
SEALNET_API sealnet_status sealnet_job_cancel(sealnet_client *client, const char *id, sealnet_reply **reply);

/* POST /v1/privacy, with {"sample_rate", "steps", "delta"} and "noise" or "epsilon". It spends nothing. */
SEALNET_API sealnet_status sealnet_privacy(sealnet_client *client, const char *json, sealnet_reply **reply);

/* ---- Federation ----
 * A site gives `accepts` to sealnet_session_create, loads the round's model, trains it and contributes.
 * Neither POST is sent again once it may have been served. */

/* GET S/contribution. The reply's bytes are this round's result, sealed to the aggregator alone. */
SEALNET_API sealnet_status sealnet_contribution(sealnet_session *session, sealnet_reply **reply);
/* POST S/contributions. The reply holds the `sites` so far. After a lost reply the file is safe to send
 * again: if its site is counted by then, the code is "already_contributed". */
SEALNET_API sealnet_status sealnet_add_contribution(sealnet_session *session, const void *file, size_t size,
                                                    sealnet_reply **reply);
/* POST S/average. The reply holds the `round` that has ended, and its `sites`. After a lost reply,
 * "federation.round" of sealnet_session_describe tells whether it has. */
SEALNET_API sealnet_status sealnet_average(sealnet_session *session, sealnet_reply **reply);

/* ---- Routes for the admin ---- */

/* POST /v1/keys, with {"name", "quota"}. Only this reply ever holds the `token`. */
SEALNET_API sealnet_status sealnet_key_create(sealnet_client *client, const char *json,
                                              sealnet_reply **reply);
/* GET /v1/keys */
SEALNET_API sealnet_status sealnet_keys(sealnet_client *client, sealnet_reply **reply);
/* DELETE /v1/keys/{id}, which also deletes the key's sessions */
SEALNET_API sealnet_status sealnet_key_revoke(sealnet_client *client, const char *id);
/* GET /v1/audit/{seq}: a page of the log, whose first entry is 1. It does not verify the chain. */
SEALNET_API sealnet_status sealnet_audit(sealnet_client *client, uint64_t seq, sealnet_reply **reply);
/* POST /v1/rotate */
SEALNET_API sealnet_status sealnet_rotate(sealnet_client *client, sealnet_reply **reply);

#ifdef __cplusplus
}
#endif

#endif
