/* The commands that the keeper answers. calls.c has checked the caller's token and role before one runs. */
#ifndef SN_KEEPER_HANDLERS_H
#define SN_KEEPER_HANDLERS_H

#include "server/keeper/calls.h"
#include "server/keeper/tokens.h"

typedef struct {
    sn_message request;
    sn_keeper *keeper;
    sn_access access;
    char item[SN_MAX_ID]; /* the key, token, dataset or job that the path names or the call has made */
    sn_seat *seat;        /* the session's, for a handler that asks for it */

    /* The parts of the reply. */
    sn_body body;
    sn_region file;
    sn_channel to_worker;
} sn_keeper_request;

typedef sn_status sn_keeper_handler(sn_keeper_request *call, sn_error *error);

/* session_handlers.c */
sn_keeper_handler sn_list_sessions, sn_create_session, sn_delete_session, sn_save_model, sn_load_model,
    sn_checkpoint_session, sn_settle_session, sn_connect_worker;
/* tenant_handlers.c */
sn_keeper_handler sn_create_key, sn_list_keys, sn_revoke_key, sn_create_token, sn_list_tokens,
    sn_revoke_token;
/* datasets/handlers.c */
sn_keeper_handler sn_create_dataset, sn_list_datasets, sn_show_dataset, sn_delete_dataset, sn_append_rows,
    sn_close_dataset, sn_set_readers;
/* daemon_handlers.c */
sn_keeper_handler sn_show_info, sn_rotate_keys, sn_read_audit;
/* jobs/handlers.c */
sn_keeper_handler sn_create_job, sn_list_jobs, sn_list_dataset_jobs, sn_show_job, sn_cancel_job;
/* federation/handlers.c */
sn_keeper_handler sn_make_contribution, sn_add_contribution, sn_average_round;
/* privacy_handlers.c */
sn_keeper_handler sn_plan_privacy;
/* monitoring.c. A probe has no token. */
sn_keeper_handler sn_show_metrics, sn_answer_probe;

/* Takes over `fields`, which is NULL if memory ran out. */
SN_MUST_USE sn_status sn_reply_with(sn_keeper_request *call, json_t *fields, sn_error *error);
/* Replies with an object of one empty list, and gives that list to fill. */
SN_MUST_USE sn_status sn_reply_with_list(sn_keeper_request *call, json_t **list, const char *name,
                                         sn_error *error);
/* Adds `id` and a new `token` to `fields`, which it takes over, and replies with them. The id is
 * `call->item`. */
SN_MUST_USE sn_status sn_reply_with_token(sn_keeper_request *call, sn_token_hash *hash, json_t *fields,
                                          sn_error *error);
/* Call it once the store has changed, and before replying. */
void sn_invalidate_grants(sn_keeper *keeper);

#endif
