/* A chain from darknet's files, cut where DarkneTZ would cut it. */
#include <sodium.h>
#include <stdlib.h>

#include "client/cli/files.h"
#include "client/cli/model/chain.h"
#include "client/cli/report.h"
#include "client/cli/text_file.h"
#include "proto/command.h"

/* darknet drops every blank, wherever it stands. */
static void squeeze_line(char *out, size_t size, const char *line)
{
    size_t used = 0;
    for (; *line && *line != '\n' && used + 1 < size; line++)
        if (*line != ' ' && *line != '\t')
            out[used++] = *line;
    out[used] = '\0';
}

/* The positive whole number that `key` has in [net], or else 0. The daemon has checked the text. */
static int64_t net_number(const char *text, const char *key)
{
    size_t sections = 0, length = strlen(key);
    for (; *text && sections < 2; text += strcspn(text, "\n"), text += *text != '\0') {
        char line[128] = "";
        squeeze_line(line, sizeof line, text);
        sections += *line == '[';
        if (strncmp(line, key, length) == 0 && line[length] == '=') {
            double number = strtod(line + length + 1, NULL);
            return number >= 1 && number <= INT32_MAX ? (int64_t)number : 0;
        }
    }
    return 0;
}

typedef struct {
    chain *model;
    const arguments *args;
    sn_buffer cfg, weights;
    int64_t layers; /* in the whole cfg */
    bool will_save;
} builder;

/* An open part shows its seed to every caller, and --seed gives the sealed range's initial weights. */
static json_int_t seed_of(const builder *job, const remote *daemon)
{
    uint64_t given[] = {job->args->number[OPT_SEED], daemon == &job->model->parts[PART_AFTER]}, hash[2];
    if (daemon == &job->model->parts[PART_SEALED])
        return (json_int_t)given[0];
    crypto_generichash((uint8_t *)hash, sizeof hash, (const uint8_t *)given, sizeof given, NULL, 0);
    return (uint32_t)hash[0];
}

/* Takes `range`, which is NULL for every layer. */
static bool build_part(builder *job, remote *daemon, json_t *range, const json_t *policy)
{
    const char *const *given = job->args->text;
    sealnet_reply *reply = NULL;
    json_t *network = given[OPT_SEED] ? json_pack("{sI}", "seed", seed_of(job, daemon)) : NULL;
    network_file file = {.path = given[OPT_CFG],
                         .body = json_pack("{ss# so* so* sO*}", "cfg", (const char *)job->cfg.data,
                                           (int)job->cfg.size - 1, "range", range, "network", network,
                                           "policy", policy)};
    bool ok = daemon && (file.body || fail("%s is not UTF-8 text", file.path)) &&
              remote_build(daemon, &file, &reply);
    json_decref(file.body);
    if (!ok)
        return false;
    json_t *fields = remote_take_fields(reply);
    job->layers = json_integer_value(json_object_get(fields, "cfg_layers"));
    /* chain_train honours subdivisions, and a model that is not saved needs no recipient. */
    const char *const needless[] = {"subdivisions", job->will_save ? NULL : "policy.recipients", NULL};
    if (daemon == &job->model->parts[PART_SEALED]) /* once, as every part reads the whole cfg */
        remote_print_warnings(fields, needless);
    json_decref(fields);
    return (!given[OPT_WEIGHTS] || remote_ok(daemon,
                                             sealnet_put_darknet_weights(daemon->session, job->weights.data,
                                                                         job->weights.size, NULL),
                                             given[OPT_WEIGHTS])) &&
           remote_describe(daemon);
}

static bool build_open_part(builder *job, int part, int64_t first, int64_t last)
{
    json_t *policy = json_string("open");
    bool ok = (policy || fail_memory()) &&
              build_part(job, chain_extend(job->model, part, job->args),
                         json_pack("[II]", (json_int_t)first, (json_int_t)last), policy);
    json_decref(policy);
    return ok;
}

static bool ends_in_cost(const chain *model, int part)
{
    return chain_layers_before_cost(model, part) < json_array_size(chain_field(model, part, "layers"));
}

/* A softmax and its cost are one loss, so the daemon gives the cost to the range that has the softmax. */
static bool build_parts(builder *job, const json_t *policy)
{
    chain *model = job->model;
    int64_t first = job->args->partition[0], last = job->args->partition[1];
    json_t *range =
        job->args->text[OPT_PARTITION] ? json_pack("[II]", (json_int_t)first, (json_int_t)last) : NULL;
    if (!build_part(job, &model->parts[PART_SEALED], range, policy) ||
        (first > 0 && !build_open_part(job, PART_BEFORE, 0, first - 1)))
        return false;
    if (ends_in_cost(model, PART_BEFORE))
        return fail("--partition seals only the cost, which hides nothing; start it at an earlier layer");
    bool has_rest =
        job->args->text[OPT_PARTITION] && last + 1 < job->layers && !ends_in_cost(model, PART_SEALED);
    return !has_rest || build_open_part(job, PART_AFTER, last + 1, job->layers - 1);
}

bool chain_from_cfg(chain *model, const arguments *args, const json_t *policy, bool will_save)
{
    builder job = {.model = model, .args = args, .will_save = will_save};
    bool ok =
        read_text_file(&job.cfg, args->text[OPT_CFG], SN_MAX_CONTROL_BODY) &&
        (!args->text[OPT_WEIGHTS] || read_file(&job.weights, args->text[OPT_WEIGHTS], SN_MAX_MODEL_BODY));
    sn_buffer_append(&job.cfg, "", 1);
    ok = ok && (!job.cfg.failed || fail_memory()) && build_parts(&job, policy);
    if (ok) {
        model->cfg_subdivisions = net_number((const char *)job.cfg.data, "subdivisions");
        model->cfg_max_batches = net_number((const char *)job.cfg.data, "max_batches");
    }
    sn_buffer_free(&job.cfg);
    sn_buffer_free(&job.weights);
    return ok;
}
