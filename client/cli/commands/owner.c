/* sealnet keygen, whoami, unseal, inspect and verify. None of them needs a daemon. */
#include "client/cli/commands/commands.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/owner/model_check.h"
#include "client/cli/owner/model_file.h"
#include "client/cli/owner/statement.h"
#include "client/cli/report.h"
#include "proto/fields.h"

static bool show_key(const arguments *args, bool (*get)(owner_key *, const char *), const char *path)
{
    owner_key key;
    bool ok = get(&key, path);
    if (ok)
        print_result(args->text[OPT_JSON],
                     json_pack("{so ss ss}", "file", json_path(key.path), "recipient", key.recipient,
                               "signer", key.signer),
                     print_fields);
    owner_key_wipe(&key);
    return ok;
}

static bool keygen(const arguments *args)
{
    interrupt_defer();
    return show_key(args, owner_key_create, args->text[OPT_OUT]);
}

static bool whoami(const arguments *args)
{
    return show_key(args, owner_key_read, args->text[OPT_OWNER]);
}

/* Opens the operand, which must be by --signer if that is given. */
static bool open_operand(model_file *file, const arguments *args)
{
    const char *wanted = args->text[OPT_SIGNER];
    if (!model_file_open(file, args->operand, args->text[OPT_OWNER]))
        return false;
    if (wanted && strcmp(wanted, file->signer) != 0)
        return fail("%s is signed by %s, not by %s", file->path, *file->signer ? file->signer : "no one",
                    wanted);
    return true;
}

static bool unseal(const arguments *args)
{
    const char *out = args->text[OPT_OUT];
    model_file file = {0};
    owner_key place;
    owner_key_locate(&place, args->text[OPT_OWNER]);
    bool ok = output_check(out, (const char *[]){args->operand, place.path}, 2) &&
              open_operand(&file, args) && (file.is_sealed || fail("%s is not sealed", file.path));
    interrupt_defer();
    ok = ok && write_secret_file(out, sn_buffer_bytes(&file.bytes));
    if (ok)
        print_result(
            args->text[OPT_JSON],
            json_pack("{so ss?}", "model", json_path(out), "signer", *file.signer ? file.signer : NULL),
            print_fields);
    model_file_free(&file);
    return ok;
}

static bool verify(const arguments *args)
{
    model_file file = {0};
    bool ok = open_operand(&file, args) && (*file.signer || fail("%s is not signed", file.path));
    if (ok)
        print_result(args->text[OPT_JSON],
                     json_pack("{ss so?}", "signer", file.signer, "privacy", statement_of(&file)),
                     statement_print_with_fields);
    if (ok && !args->text[OPT_SIGNER])
        note("the signature is good, but anyone can sign; name whom you expect with --signer");
    model_file_free(&file);
    return ok;
}

static void describe_tensors(json_t *facts, const sn_body *body)
{
    json_t *list = json_array();
    size_t parameters = 0;
    bool has_state = false;
    for (size_t i = 0; i < body->tensor_count; i++) {
        const sn_tensor *tensor = &body->tensors[i];
        if (is_optimizer_state(tensor)) {
            has_state = true;
            continue;
        }
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->rank; axis++)
            json_array_append_new(shape, json_integer((json_int_t)tensor->shape[axis]));
        json_array_append_new(list, json_pack("{ss ss so}", "name", tensor->name, "dtype",
                                              sn_dtype_name(tensor->dtype), "shape", shape));
        parameters += tensor->count;
    }
    json_object_update_new(facts, json_pack("{sI sb so}", "parameters", (json_int_t)parameters,
                                            "optimizer_state", has_state, "tensors", list));
}

/* Only listed fields are shown, so that a secret which a later format adds stays out too. */
static void copy_fields(json_t *facts, const json_t *from, const char *const *names)
{
    for (; *names; names++)
        json_object_set_new(facts, *names, json_deep_copy(json_object_get(from, *names)));
}

static void describe_model(json_t *facts, const json_t *manifest)
{
    copy_fields(facts, manifest, SN_NAMES("step", "policy", "network", "layers"));
    json_object_del(json_object_get(facts, "network"), "seed"); /* it gives the initial weights */
    json_t *dtype = json_object_get(json_object_get(manifest, "quantization"), "dtype");
    json_object_set_new(facts, "dtype", json_is_string(dtype) ? json_incref(dtype) : json_string("f32"));
}

static json_t *describe(const model_file *file)
{
    const json_t *manifest = file->content.manifest;
    const char *kind = json_string_value(json_object_get(manifest, "kind"));
    json_t *facts =
        json_pack("{sb ss?}", "sealed", file->is_sealed, "signer", *file->signer ? file->signer : NULL);
    copy_fields(facts, manifest, SN_NAMES("format", "kind", "round"));
    if (kind && strcmp(kind, "contribution") == 0)
        copy_fields(facts, json_object_get(manifest, "work"), SN_NAMES("rows", "steps"));
    else
        describe_model(facts, manifest);
    json_t *statement = statement_of(file);
    json_object_set_new(facts, "privacy", statement ? statement : json_null());
    describe_tensors(facts, &file->content.body);
    return facts;
}

static bool inspect(const arguments *args)
{
    model_file file = {0};
    bool ok = model_file_open_any(&file, args->operand, args->text[OPT_OWNER]);
    if (ok)
        print_result(args->text[OPT_JSON], describe(&file), statement_print_with_fields);
    model_file_free(&file);
    return ok;
}

const command keygen_command = {
    .name = "keygen",
    .optional = OPT(OUT),
    .run = keygen,
    .summary = "Make an owner key, which opens and signs models",
    .details = "It is an age identity file. Without --out it becomes your default key. No file is ever "
               "overwritten.\n",
};

const command whoami_command = {
    .name = "whoami",
    .optional = OPT(OWNER),
    .run = whoami,
    .summary = "Print an owner key's public recipient and signer",
};

const command unseal_command = {
    .name = "unseal",
    .operand = "FILE",
    .required = OPT(OUT),
    .optional = OPT(OWNER) | OPT(SIGNER),
    .run = unseal,
    .summary = "Decrypt a model that you own into a safetensors file",
    .example = "lenet.age --out lenet.safetensors",
};

const command inspect_command = {
    .name = "inspect",
    .operand = "FILE",
    .optional = OPT(OWNER),
    .run = inspect,
    .summary = "Print a model file's signer, policy, network and shapes, but no secret",
    .details = "For a contribution it prints the round, rows and steps. That takes the aggregator's key.\n",
};

const command verify_command = {
    .name = "verify",
    .operand = "FILE",
    .optional = OPT(OWNER) | OPT(SIGNER),
    .run = verify,
    .summary = "Check a model file's signature, and exit with 0 only if it is good",
    .details = "It also prints the privacy that the signer says was spent on the model.\n",
    .example = "lenet.age --signer sealnetsigner1...",
};
