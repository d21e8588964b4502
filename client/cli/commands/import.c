/* sealnet import */
#include <string.h>

#include "client/cli/commands/commands.h"
#include "client/cli/files.h"
#include "client/cli/owner/new_policy.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"

/* TinyMaix's converter also writes each model as an array in C, which is what its examples hold. */
static bool is_c_header(sn_bytes file)
{
    static const char array[] = "uint8_t mdl_data[";

    return file.size > 0 && !memchr(file.data, 0, file.size) &&
           memmem(file.data, file.size, array, sizeof array - 1);
}

static bool read_plain(model_file *model, const char *path)
{
    if (!model_file_read(model, path))
        return false;
    if (model->is_sealed)
        return fail("%s is sealed already; 'sealnet sessions load' takes it as it is", path);
    return !is_c_header(sn_buffer_bytes(&model->bytes)) ||
           fail("%s is a C header; import the .tmdl file that TinyMaix's converter writes beside it", path);
}

static json_t *describe_result(const remote *daemon, const char *path)
{
    return json_pack("{so sO? sI}", "model", json_path(path), "dtype",
                     json_object_get(daemon->description, "dtype"), "layers",
                     (json_int_t)json_array_size(json_object_get(daemon->description, "layers")));
}

static bool import(const arguments *args)
{
    const char *out = args->text[OPT_OUT];
    remote daemon = {0};
    model_file model = {0};
    json_t *policy = NULL;
    owner_key key = {0};

    owner_key_locate(&key, args->text[OPT_OWNER]);
    const char *inputs[] = {args->operand, args->text[OPT_POLICY], key.path};
    const bool ok = new_policy_check_options(args) && read_plain(&model, args->operand) &&
                    new_policy_choose(&policy, &key, args, NULL) &&
                    output_check(out, inputs, sizeof inputs / sizeof *inputs) &&
                    remote_connect(&daemon, args) && remote_load(&daemon, &model, policy) &&
                    remote_save(&daemon, out);
    if (ok)
        print_result(args->text[OPT_JSON], describe_result(&daemon, out), print_fields);
    remote_close(&daemon);
    json_decref(policy);
    owner_key_wipe(&key);
    model_file_free(&model);
    return ok;
}

const command import_command = {
    .name = "import",
    .operand = "FILE",
    .required = OPT(OUT),
    .optional = OPT(POLICY) | OPT(OWNER) | OPT(NO_OWNER) | DAEMON_OPTIONS,
    .run = import,
    .summary = "Turn a TinyMaix file into a sealed model",
    .details = "FILE is a .tmdl of type int8, fp16 or fp32. An int8 one goes on running in int8.\n",
    .example = "mnist.tmdl --out mnist.age",
};
