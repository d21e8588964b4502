/* sealnet: finds the subcommand, runs it, and turns its outcome into an exit status. */
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/commands/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/report.h"
#include "client/cli/values.h"
#include "client/lib/sealnet.h"

enum { EXIT_USAGE = 2 };

/* A first word alone, such as "sessions", stands for the first command that starts with it. */
static const command *const commands[] = {
    &train_command,
    &evaluate_command,
    &predict_command,
    &plan_command,
    &import_command,
    &quantize_command,
    &export_command,
    &privacy_command,
    &dataset_list_command,
    &dataset_create_command,
    &dataset_append_command,
    &dataset_close_command,
    &dataset_show_command,
    &dataset_readers_command,
    &dataset_delete_command,
    &jobs_list_command,
    &jobs_show_command,
    &jobs_cancel_command,
    &federation_policy_command,
    &federation_accepts_command,
    &federation_start_command,
    &federation_contribute_command,
    &federation_average_command,
    &keygen_command,
    &whoami_command,
    &seal_command,
    &unseal_command,
    &inspect_command,
    &verify_command,
    &sessions_list_command,
    &sessions_show_command,
    &sessions_load_command,
    &sessions_save_command,
    &sessions_contribute_command,
    &sessions_checkpoint_command,
    &sessions_replace_command,
    &sessions_delete_command,
    &tokens_list_command,
    &tokens_create_command,
    &tokens_revoke_command,
    &keys_list_command,
    &keys_create_command,
    &keys_revoke_command,
    &rotate_command,
    &audit_command,
    &info_command,
    &health_ready_command,
    &health_live_command,
    &metrics_command,
    &openapi_command,
    NULL,
};

static void print_overview(FILE *out)
{
    fputs("Usage: sealnet COMMAND [OPTIONS]\n\n"
          "Trains and runs neural networks on a sealnet daemon, which keeps their weights "
          "sealed.\n\nCommands:\n",
          out);
    for (const command *const *cmd = commands; *cmd; cmd++)
        fprintf(out, "  %-22s %s\n", (*cmd)->name, (*cmd)->summary);
    fputs("\nName the daemon with SEALNET_URL and SEALNET_TOKEN, or with SEALNET_STATE_DIR.\n"
          "'sealnet COMMAND --help' lists a command's options. 'sealnet --version' prints the version.\n",
          out);
}

/* Gives the command that `words` start with, and how many of them name it. */
static const command *find_command(char **words, int *used)
{
    size_t length = strlen(words[0]);
    bool has_second = words[1] && words[1][0] != '-';
    for (const command *const *cmd = commands; *cmd; cmd++) {
        const char *name = (*cmd)->name;
        if (strcspn(name, " ") != length || strncmp(name, words[0], length) != 0)
            continue;
        *used = name[length] && has_second ? 2 : 1;
        if (*used == 1 || strcmp(name + length + 1, words[1]) == 0)
            return *cmd;
    }
    return NULL;
}

static int point_to_help(const command *cmd)
{
    note("try 'sealnet %s --help'", cmd->name);
    return EXIT_USAGE;
}

static int run_command(int count, char **words, bool help_only)
{
    arguments args;
    int used = 1;
    const command *cmd = find_command(words, &used);
    if (!cmd) {
        note("there is no command '%s%s%s'; try 'sealnet --help'", words[0], used == 2 ? " " : "",
             used == 2 ? words[1] : "");
        return EXIT_USAGE;
    }
    if (!help_only && !options_parse(&args, cmd, count - used + 1, words + used - 1))
        return point_to_help(cmd);
    if (help_only || args.text[OPT_HELP]) {
        options_print_help(cmd);
        return EXIT_SUCCESS;
    }
    if (!values_check(&args, cmd))
        return point_to_help(cmd);
    if (cmd->run(&args))
        return EXIT_SUCCESS;
    return usage_is_blamed() ? point_to_help(cmd) : EXIT_FAILURE;
}

static int dispatch(int count, char **words)
{
    if (count < 1) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    bool help =
        strcmp(words[0], "help") == 0 || strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0;
    if (help && count == 1)
        print_overview(stdout);
    else if (strcmp(words[0], "--version") == 0)
        printf("sealnet %s\n", sealnet_version());
    else
        return run_command(count - help, words + help, help);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (sodium_init() < 0) {
        note("libsodium did not start");
        return EXIT_FAILURE;
    }
    int status = dispatch(argc - 1, argv + 1);
    if (!flush_results() && status == EXIT_SUCCESS)
        status = EXIT_FAILURE;
    interrupt_pass_on();
    return status;
}
