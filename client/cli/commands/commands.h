/* The subcommands. To add one, define it in this folder, and list it here and in main.c. */
#ifndef SN_CLIENT_CLI_COMMANDS_H
#define SN_CLIENT_CLI_COMMANDS_H

#include "client/cli/options.h"

extern const command import_command, export_command;
extern const command train_command, evaluate_command, predict_command, plan_command, quantize_command;
extern const command keygen_command, whoami_command, seal_command, unseal_command, inspect_command,
    verify_command;
extern const command sessions_list_command, sessions_show_command, sessions_load_command,
    sessions_save_command, sessions_contribute_command, sessions_checkpoint_command, sessions_replace_command,
    sessions_delete_command, info_command, openapi_command;
extern const command dataset_list_command, dataset_create_command, dataset_append_command,
    dataset_close_command, dataset_show_command, dataset_readers_command, dataset_delete_command;
extern const command jobs_list_command, jobs_show_command, jobs_cancel_command, privacy_command;
extern const command federation_policy_command, federation_accepts_command, federation_start_command,
    federation_contribute_command, federation_average_command;
extern const command tokens_list_command, tokens_create_command, tokens_revoke_command;
extern const command keys_list_command, keys_create_command, keys_revoke_command, rotate_command,
    audit_command;
extern const command health_ready_command, health_live_command, metrics_command;

#endif
