/* What the library's files share. Nothing here is exported. */
#ifndef SN_CLIENT_LIB_INTERNAL_H
#define SN_CLIENT_LIB_INTERNAL_H

#include <curl/curl.h>

#include "client/lib/sealnet.h"
#include "proto/body.h"
#include "proto/buffer.h"
#include "proto/request_id.h"

enum { SN_OPTION_END = SEALNET_OPT_RETRY_WAIT_MS + 1 };

/* Where the daemon is, once options, environment and state folder have been consulted. */
typedef struct {
    char *url;                                 /* without a final slash; NULL until resolved */
    char *token;                               /* NULL or "" for none */
    char *ca, *pin, *client_cert, *client_key; /* each NULL for none */
    bool is_loopback, is_tls;
    long timeout_ms;
} sn_endpoint;

/* Why an attempt brought no reply. */
typedef enum {
    SN_MISS_FINAL,  /* trying again would not help */
    SN_MISS_UNSENT, /* no daemon listens yet */
    SN_MISS_LOST,   /* the connection ended after the request had started */
} sn_miss;

struct sealnet_client {
    char *options[SN_OPTION_END];
    sn_endpoint endpoint;
    CURL *curl; /* holds the connection between calls */
    sn_error error;
    char request_id[SN_MAX_REQUEST_ID]; /* of the refusal in `error`, or "" */
    sn_miss miss;                       /* of the latest attempt */
    bool may_have_run;                  /* an earlier attempt of the latest call may have been served */
};

struct sealnet_request {
    sn_body body;   /* its tensors are all borrowed */
    sn_error error; /* the first mistake */
};

struct sealnet_reply {
    int http_status;
    sn_buffer headers; /* name, NUL, value, NUL, and so on */
    sn_buffer bytes;
    sn_body body;
    void **values;     /* for each tensor, its aligned copy once asked for */
    json_t *json_text; /* by path, the texts that sealnet_reply_json has given out */
};

/* One request. Its body is `bytes`, followed by the data of each of `tensors`. */
typedef struct {
    const char *method, *path, *content_type, *accept;
    sn_bytes bytes;
    const sn_tensor *tensors;
    size_t tensor_count;
    const char *item;   /* what stands for the route's second name in braces */
    bool is_repeatable; /* serving it twice does no harm */
    bool is_raw;        /* the caller wants the first answer, whatever it is */
} sn_exchange;

/* `return sn_client_fail(client, status, code, field, format, ...)` */
#define sn_client_fail(client, status, ...)                                                                  \
    ((client)->request_id[0] = '\0', sn_error_set(&(client)->error, SN_INVALID, __VA_ARGS__), (status))
#define sn_client_fail_memory(client)                                                                        \
    sn_client_fail(client, SEALNET_NO_MEMORY, "out_of_memory", NULL, "out of memory")
#define sn_client_fail_argument(client, name, ...)                                                           \
    sn_client_fail(client, SEALNET_BAD_ARGUMENT, "bad_argument", name, __VA_ARGS__)

void sn_wipe_text(char *text); /* and frees it; accepts NULL */

/* A whole number up to INT_MAX from an option, or else from `variable`, which may be NULL. With neither, *out
 * stays. */
SN_MUST_USE sealnet_status sn_setting_number(sealnet_client *client, long *out, sealnet_option option,
                                             const char *variable);
SN_MUST_USE sealnet_status sn_endpoint_resolve(sealnet_client *client);
void sn_endpoint_clear(sn_endpoint *endpoint);

/* Fills the status, headers and bytes of an empty reply. Succeeds whatever the HTTP status. */
SN_MUST_USE sealnet_status sn_http_exchange(sealnet_client *client, const sn_exchange *exchange,
                                            sealnet_reply *reply);

/* Sends the request, and again while that is safe and may help. Sets *out, unless `out` is NULL, whenever the
 * last attempt was answered, with a refusal too. */
SN_MUST_USE sealnet_status sn_transact(sealnet_client *client, const sn_exchange *exchange,
                                       sealnet_reply **out);

/* Decodes the reply's bytes by their media type, and turns a refusal into the client's error. */
SN_MUST_USE sealnet_status sn_reply_interpret(sealnet_client *client, sealnet_reply *reply);

#endif
