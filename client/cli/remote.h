/* The daemon, and the session that a command works in. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_REMOTE_H
#define SN_CLIENT_CLI_REMOTE_H

#include "client/cli/data/dataset.h"
#include "client/cli/network_file.h"
#include "client/cli/options.h"
#include "client/lib/sealnet.h"

/* All zeros is a closed one. */
typedef struct {
    sealnet_client *client;
    sealnet_session *session;
    bool owns_session;   /* so closing deletes it */
    json_t *description; /* the reply to GET S when the session was opened */
} remote;

/* Close it in any case. */
bool remote_connect(remote *daemon, const arguments *args);
/* Whether a call succeeded. If not, prints `what` and the reason. */
bool remote_ok(const remote *daemon, sealnet_status status, const char *what);
/* A reply's fields, for the caller to release. Frees the reply. */
json_t *remote_take_fields(sealnet_reply *reply);

/* Each gives the connection its session. */
bool remote_create(remote *daemon, const network_file *file);
bool remote_load(remote *daemon, const char *model_path);
bool remote_attach(remote *daemon, const char *id);

/* Checks the data against the session's model, and prepares it for batches. */
bool remote_bind(const remote *daemon, dataset *data);
/* Opens --data and --labels, and the model that --model or --session names, and binds them. */
bool remote_open_with_data(remote *daemon, dataset *data, const arguments *args);
void remote_close(remote *daemon);

#endif
