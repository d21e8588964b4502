/* sealnet export */
#include "client/cli/commands/commands.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"

static void print_export(json_t *result)
{
    printf("wrote %s: %" JSON_INTEGER_FORMAT " bytes\n", json_string_value(json_object_get(result, "file")),
           json_integer_value(json_object_get(result, "bytes")));
}

static bool run_export(const arguments *args)
{
    const char *path = args->text[OPT_OUT];
    remote daemon = {0};
    sealnet_reply *reply = NULL;
    sn_bytes file = {0};
    bool ok = output_check(path, &args->text[OPT_MODEL], 1) && remote_open_model(&daemon, args) &&
              remote_ok(&daemon, sealnet_get_tinymaix(daemon.session, &reply), "cannot export");

    if (ok) {
        file.data = sealnet_reply_bytes(reply, &file.size);
        interrupt_defer();
        ok = write_file(path, file);
    }
    const char *warning = sealnet_reply_header(reply, SEALNET_WARNING_HEADER);
    if (ok && warning)
        note("warning: %s", warning);
    remote_close(&daemon);
    if (ok)
        print_result(args->text[OPT_JSON],
                     json_pack("{so sI ss?}", "file", json_path(path), "bytes", (json_int_t)file.size,
                               "warning", warning),
                     print_export);
    sealnet_reply_free(reply);
    return ok;
}

const command export_command = {
    .name = "export",
    .required = OPT(OUT),
    .one_of = OPT(MODEL) | OPT(SESSION),
    .optional = DAEMON_OPTIONS,
    .run = run_export,
    .summary = "Write a model as a TinyMaix file, for a microcontroller",
    .details =
        "The file is int8 if the model is, and else f32. It is not sealed, so the policy must allow\n"
        "plain_weights, as 'sealnet train --policy open' does. An owner can grant it with 'sealnet seal'.\n",
    .example = "--model fashion.sealed --out fashion.tmdl",
};
