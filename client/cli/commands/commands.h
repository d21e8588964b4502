/* The subcommands. To add one, define it in this folder, and list it here and in main.c. */
#ifndef SN_CLIENT_CLI_COMMANDS_H
#define SN_CLIENT_CLI_COMMANDS_H

#include "client/cli/options.h"

extern const command train_command, evaluate_command, predict_command;
extern const command sessions_list_command, sessions_show_command, sessions_delete_command, info_command;

#endif
