#include "client/cli/values.h"

#include "client/cli/report.h"
#include "client/lib/url.h"
#include "proto/command.h"
#include "proto/fields.h"
#include "proto/policy.h"
#include "proto/ranges.h"

#define OPTIMIZERS SN_NAMES("sgd", "adam", "adamw")
#define SCHEDULES SN_NAMES("constant", "step", "steps", "exp", "poly", "sigmoid", "cosine")

static bool check_word(const char *text, const char *option, const char *const *choices)
{
    json_t *word = text ? json_path(text) : NULL;
    sn_error error;
    int index;
    const bool ok = !text || sn_value_enum(&index, word, option, choices, &error) == SN_OK;
    json_decref(word);
    return ok || fail("%s, not '%s'", error.message, text);
}

/* The text is not repeated, since it may be a token given by mistake. */
static bool check_id(const char *text, const char *what)
{
    return !text || sn_is_id(text) ||
           fail("%s must be an id, of up to %d letters, digits, '-' and '_'", what, SN_MAX_ID - 1);
}

static bool check_title(const char *text, const char *what)
{
    json_t *title = json_string(text);
    const size_t length = json_string_length(title);
    json_decref(title);
    return !text || (length > 0 && length <= SN_MAX_TITLE) ||
           fail("%s must be UTF-8 text, of 1 to %d bytes", what, SN_MAX_TITLE);
}

static bool check_url(const char *text)
{
    char *host = text ? sn_url_host(text) : NULL;
    const bool ok = !text || host;
    curl_free(host);
    return ok || fail("--url must look like " SN_URL_EXAMPLE);
}

static bool check_signer(const char *text)
{
    sn_signer signer;
    return !text || sn_signer_parse(&signer, text) ||
           fail("--signer must be a public signing key, sealnetsigner1..., as 'sealnet info' and "
                "'sealnet whoami' print");
}

static bool check_policy(const arguments *args)
{
    const char *text = args->text[OPT_POLICY];
    if (!text || spec_is_file(text))
        return true;
    json_t *json = read_spec(text, "policy", "profile");
    sn_policy policy;
    sn_error error;
    if (args->text[OPT_AGGREGATOR]) /* `federation policy` fills in the rest of it */
        json_object_del(json, "federation");
    const bool ok = json && (sn_policy_from_json(&policy, NULL, json, &error) == SN_OK ||
                             fail("%s: %s", error.field, error.message));
    json_decref(json);
    return ok;
}

/* Its figures are the daemon's to judge. */
static bool check_type(const char *text, const char *what, const char *const *types)
{
    if (!text || spec_is_file(text))
        return true;
    json_t *json = read_spec(text, what, "type");
    sn_error error;
    int type;
    const bool ok = json && (sn_field_enum(&type, json, "type", types, &error) == SN_OK ||
                             fail("--%s: %s", what, error.message));
    json_decref(json);
    return ok;
}

static bool check_operand(const arguments *args, const command *cmd)
{
    if (!cmd->operand)
        return true;
    if (args->text[OPT_MIN_SITES] && (size_t)args->number[OPT_MIN_SITES] > args->operand_count)
        return fail("--min-sites must be from 1 to %zu, the number of sites", args->operand_count);
    return (strcmp(cmd->operand, "ID") != 0 || check_id(args->operand, "ID")) &&
           (strcmp(cmd->operand, "NAME") != 0 || check_title(args->operand, "NAME"));
}

bool values_check(const arguments *args, const command *cmd)
{
    const char *const *given = args->text;
    return check_word(given[OPT_SCOPE], "--scope", SN_NAMES("predict", "train")) &&
           check_id(given[OPT_SESSION], "--session") && check_id(given[OPT_DATASET], "--dataset") &&
           check_title(given[OPT_TITLE], "--title") && check_url(given[OPT_URL]) &&
           check_signer(given[OPT_SIGNER]) && check_policy(args) &&
           check_type(given[OPT_OPTIMIZER], "optimizer", OPTIMIZERS) &&
           check_type(given[OPT_SCHEDULE], "schedule", SCHEDULES) && check_operand(args, cmd);
}
