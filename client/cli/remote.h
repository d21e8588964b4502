/* The daemon, and the session that a command works in. Each function says why if it fails. */
#ifndef SN_CLIENT_CLI_REMOTE_H
#define SN_CLIENT_CLI_REMOTE_H

#include "client/cli/network_file.h"
#include "client/cli/options.h"
#include "client/cli/owner/model_file.h"
#include "client/lib/sealnet.h"

/* All zeros is a closed one. */
typedef struct {
    sealnet_client *client;
    sealnet_session *session;
    bool owns_session;   /* so closing deletes it */
    json_t *description; /* the reply to GET S when it was last read */
    json_t *conditions;  /* the `accepts` and `signers` under which it loads a model, or NULL */
} remote;

/* Close it in any case. */
bool remote_connect(remote *daemon, const arguments *args);
/* Also takes the session `id`, unless that is NULL. Sends nothing. */
bool remote_connect_to(remote *daemon, const arguments *args, const char *id);
/* Has remote_load refuse whatever --accepts and --signer rule out. */
bool remote_set_conditions(remote *daemon, const arguments *args);
/* Whether a call succeeded. If not, prints `what` and the reason. */
bool remote_ok(const remote *daemon, sealnet_status status, const char *what);
/* A reply's fields, for the caller to release. Frees the reply. */
json_t *remote_take_fields(sealnet_reply *reply);

/* Each is a whole command of one call, which prints the reply. `id` names the session, or is NULL. */
typedef sealnet_status remote_call(const remote *daemon, const arguments *args, sealnet_reply **reply);
bool remote_ask(const arguments *args, const char *id, remote_call *call, void (*print_for_people)(json_t *));
bool remote_show(const arguments *args, sealnet_status (*route)(sealnet_client *, sealnet_reply **),
                 void (*print_for_people)(json_t *));

/* The same for a route of one dataset or job. */
bool remote_show_item(const arguments *args, const char *id,
                      sealnet_status (*route)(sealnet_client *, const char *, sealnet_reply **),
                      void (*print_for_people)(json_t *));

/* Each gives the connection its session. */
bool remote_create(remote *daemon, const network_file *file);
/* The same, but it stays `building`, with no description or warnings. `reply` may be NULL. */
bool remote_build(remote *daemon, const network_file *file, sealnet_reply **reply);
/* A sealed model keeps its own policy, and so its recipients. A plain one gets `plain_policy`, or NULL for
 * the default. */
bool remote_load(remote *daemon, const model_file *model, const json_t *plain_policy);
bool remote_attach(remote *daemon, const char *id);
/* Reads the description again. */
bool remote_describe(remote *daemon);
/* Prints a reply's `warnings`, but for those that hold a word of `except`, a list that ends in NULL or is
 * NULL. */
void remote_print_warnings(const json_t *fields, const char *const *except);

/* Writes the session's model, sealed, to `path`. */
bool remote_save(const remote *daemon, const char *path);
/* Writes its contribution to the round, sealed to the aggregator, to `path`. */
bool remote_contribute(const remote *daemon, const char *path);
/* The session's count of updates now, or -1, in silence. */
int64_t remote_step(const remote *daemon);

/* Refuses a run that max_rows would cut short, which would spend the rest and give nothing. */
bool remote_check_rows(const remote *daemon, uint64_t rows);
/* Connects, and opens the model that --model or --session names. */
bool remote_open_model(remote *daemon, const arguments *args);
void remote_close(remote *daemon);

#endif
