/* sealnet jobs */
#include "client/cli/commands/commands.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"

static bool list(const arguments *args)
{
    const char *dataset = args->text[OPT_DATASET];
    return dataset ? remote_show_item(args, dataset, sealnet_dataset_jobs, print_list)
                   : remote_show(args, sealnet_jobs, print_list);
}

static bool show(const arguments *args)
{
    return remote_show_item(args, args->operand, sealnet_job_describe, print_fields);
}

static bool cancel(const arguments *args)
{
    return remote_show_item(args, args->operand, sealnet_job_cancel, print_fields);
}

const command jobs_list_command = {
    .name = "jobs list",
    .optional = OPT(DATASET) | DAEMON_OPTIONS,
    .run = list,
    .summary = "List your jobs, and those of others on your datasets",
};

const command jobs_show_command = {
    .name = "jobs show",
    .operand = "ID",
    .optional = DAEMON_OPTIONS,
    .run = show,
    .summary = "Print a job's state, step and epsilon",
};

const command jobs_cancel_command = {
    .name = "jobs cancel",
    .operand = "ID",
    .optional = DAEMON_OPTIONS,
    .run = cancel,
    .summary = "Stop a job; its session keeps the steps so far",
    .details = "None of the job's epsilon is given back.\n",
};
