/* Opens the model and the data of a run. */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/owner/new_policy.h"
#include "client/cli/report.h"
#include "client/cli/resident/resident.h"
#include "client/cli/training/training.h"

uint64_t training_length(const training *run, size_t batch_rows)
{
    if (!run->args->text[OPT_EPOCHS] && run->model.cfg_max_batches)
        return run->model.cfg_max_batches;
    if (run->resident)
        return resident_steps(run->args, run->data.inputs.rows, training_job_batch(run, batch_rows));
    return run->args->number[OPT_EPOCHS] * batches_in(run->data.used.count, batch_rows);
}

/* `network` is the one with a seed, if any; `earlier` is the record of the run that is resumed. */
static void choose_order(training *run, const json_t *network, const json_t *earlier)
{
    const json_t *known = json_object_get(earlier, "order");
    if (!json_is_integer(known))
        known = json_object_get(network, "seed");
    run->shuffled = !run->args->text[OPT_NO_SHUFFLE] && !json_is_false(json_object_get(earlier, "shuffled"));
    run->has_own_seed = run->args->text[OPT_SEED] || json_is_integer(known);
    run->seed = run->args->text[OPT_SEED] ? run->args->number[OPT_SEED] : json_integer_value(known);
    if (!run->has_own_seed)
        run->seed = randombytes_random();
    if (earlier && run->shuffled && !run->has_own_seed)
        note("the model keeps its seed secret, so the rows come in a new order; give the same --seed for the "
             "old one");
}

static bool choose_rows(training *run, const json_t *network, const json_t *earlier)
{
    double before = json_number_value(json_object_get(earlier, "holdout"));
    size_t rows = json_integer_value(json_object_get(earlier, "rows"));
    if (earlier && rows != run->data.inputs.rows)
        return fail("%s was trained on %zu rows, but %s has %zu; --model trains it further on other data",
                    run->source, rows, run->data.inputs.path, run->data.inputs.rows);
    run->holdout = run->args->text[OPT_HOLDOUT] ? run->args->holdout : before;
    if (earlier && run->holdout != before)
        return fail("%s was trained with a held-out share of %g, which --resume keeps", run->source, before);
    choose_order(run, network, earlier);
    return !(run->holdout > 0) || dataset_hold_out(&run->data, run->holdout);
}

/* The daemon blames the network for too many classes, but the likelier cause is a stray label. */
static bool explain_refusal(const training *run)
{
    const char *code = sealnet_error_code(run->model.parts[PART_SEALED].client);
    char *names =
        strcmp(code, "too_many_classes") == 0 ? json_dumps(run->data.answers->classes, JSON_COMPACT) : NULL;
    if (names)
        note("the classes come from %s: %s", run->data.answers->path, names);
    free(names);
    return false;
}

static bool open_data_for(training *run, const json_t *network)
{
    return run->resident ? dataset_check_record(json_object_get(network, "data"))
                         : dataset_open(&run->data, run->args, DATA_TO_TRAIN, network, network) &&
                               choose_rows(run, network, NULL);
}

static bool start_from_network(training *run)
{
    network_file *file = &run->file;
    json_t *policy = NULL;
    if (!network_file_read(file, run->args->text[OPT_NETWORK]) || !open_data_for(run, file->network) ||
        !training_complete_network(run) ||
        !new_policy_choose(&policy, &run->key, run->args, json_object_get(file->body, "policy")))
        return false;
    if (policy && json_object_set_new(file->body, "policy", policy) != 0)
        return fail_memory();
    return remote_create(&run->model.parts[PART_SEALED], file) || explain_refusal(run);
}

static bool start_from_cfg(training *run)
{
    json_t *policy = NULL;
    bool ok = new_policy_choose(&policy, &run->key, run->args, NULL) &&
              chain_from_cfg(&run->model, run->args, policy, true) &&
              (run->resident || (chain_open_data(&run->model, &run->data, run->args, DATA_TO_TRAIN) &&
                                 choose_rows(run, NULL, NULL))) &&
              (training_complete_chain(run) || explain_refusal(run));
    json_decref(policy);
    return ok;
}

/* What the user calls the model that is trained further. */
static const char *source_name(const training *run)
{
    return run->source ? run->source : run->args->text[OPT_SESSION];
}

/* No caller can add an owner to a sealed model, so one who asks to be its owner must be so already. */
static bool check_owners(training *run)
{
    const char *const *given = run->args->text;
    const json_t *policy = json_object_get(run->model.parts[PART_SEALED].description, "policy");
    if (given[OPT_OWNER])
        return owner_key_read(&run->key, given[OPT_OWNER]) &&
               (policy_lists_recipient(policy, run->key.recipient) ||
                fail("%s is not sealed to %s, and only its owners can add one", source_name(run),
                     given[OPT_OWNER]));
    if (run->out && !given[OPT_NO_OWNER] && !json_array_size(json_object_get(policy, "recipients")))
        note("warning: %s has no owner, so only this daemon will open the result", source_name(run));
    return true;
}

static bool open_file(training *run)
{
    model_file file;
    json_t *policy = NULL;
    bool ok = model_file_read(&file, run->source) &&
              (!file.is_sealed || !run->args->text[OPT_POLICY] ||
               fail("%s is sealed with its policy, which only 'sealnet seal' changes", run->source)) &&
              (file.is_sealed || new_policy_choose(&policy, &run->key, run->args, NULL)) &&
              chain_load(&run->model, run->args, &file, policy) && (!file.is_sealed || check_owners(run));
    json_decref(policy);
    model_file_free(&file);
    return ok;
}

/* Only a trial shows whether this daemon is a site of the round, and it must come before anything is spent.
 */
static bool open_round(training *run)
{
    remote *daemon = &run->model.parts[PART_SEALED];
    model_file file;
    bool ok = model_file_read(&file, run->source) && remote_set_conditions(daemon, run->args) &&
              remote_load(daemon, &file, NULL);
    model_file_free(&file);
    if (!ok)
        return false;
    sealnet_status status = sealnet_contribution(daemon->session, NULL);
    return strcmp(sealnet_error_code(daemon->client), "nothing_trained") == 0 ||
           remote_ok(daemon, status, run->source);
}

/* Sites that each numbered the classes in their own way would be averaged into nonsense. */
static bool check_shared_classes(const training *run)
{
    return !run->data.answers->classes ||
           json_object_get(chain_field(&run->model, PART_SEALED, "network"), "classes") ||
           fail("%s names its classes, but %s does not, so the sites could number them differently; list "
                "them in the network's `classes`",
                run->data.answers->path, run->source);
}

/* The same holds for the order of their columns, and for the scale of their targets. */
static bool check_shared_record(const training *run)
{
    static const char *const keys[] = {"columns", "targets", "target_scaling"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        const table *rows = i == 0 ? &run->data.inputs : run->data.answers;
        const json_t *own = json_object_get(rows->record, keys[i]);
        if (!own || json_array_size(own) == 1 || json_object_get(chain_record(&run->model), keys[i]))
            continue;
        char *text = dump_json(json_pack("{s{sO}}", "data", keys[i], own));
        note("%s has its own %s, but %s has none, so the sites could read their rows differently", rows->path,
             keys[i], run->source);
        note("start again from a `network` that has what all agree on, as in %.500s", text ? text : "?");
        free(text);
        return false;
    }
    return true;
}

/* The daemon does this for a dataset, but never learns the names in a file. */
static bool check_shared_meaning(const training *run)
{
    return !run->contributes || run->resident || (check_shared_classes(run) && check_shared_record(run));
}

/* Only a trial shows whether the token may save, and it must come before any row is spent. */
static bool check_may_save(const remote *daemon)
{
    sealnet_status status = sealnet_save_model(daemon->session, NULL);
    return remote_ok(daemon, status,
                     status == SEALNET_FORBIDDEN ? "this token may not save, so leave out --out"
                                                 : "cannot seal the model");
}

static bool open_session(training *run)
{
    if (run->args->text[OPT_POLICY])
        return fail_usage("a session keeps the policy that it was created with, so leave out --policy");
    interrupt_defer();
    return remote_attach(&run->model.parts[PART_SEALED], run->args->text[OPT_SESSION]) &&
           (!run->out || check_may_save(&run->model.parts[PART_SEALED])) && check_owners(run);
}

static bool check_model_for_job(const training *run)
{
    const json_t *network = chain_field(&run->model, PART_SEALED, "network");
    if (run->model.first != run->model.last)
        return fail("%s is a split model, but a job trains one session", run->source);
    resident_warn_of_unnamed_classes(&run->data, network);
    return dataset_check_record(json_object_get(network, "data"));
}

static bool start_from_existing(training *run)
{
    const chain *model = &run->model;
    if (run->args->text[OPT_STANDARDIZE])
        return fail_usage("--standardize is for a new network; %s keeps the scaling that it has",
                          source_name(run));
    if (!(run->contributes ? open_round(run) : run->source ? open_file(run) : open_session(run)))
        return false;
    if (run->resident)
        return check_model_for_job(run);
    if (!chain_open_data(model, &run->data, run->args, DATA_TO_TRAIN))
        return false;
    if (!run->args->text[OPT_RESUME])
        return choose_rows(run, NULL, NULL);
    return choose_rows(run, chain_field(model, PART_SEALED, "network"),
                       json_object_get(chain_record(model), "run"));
}

static bool open_model_and_data(training *run)
{
    if (run->args->text[OPT_DATASET] && !training_open_resident(run))
        return false;
    if (run->args->text[OPT_NETWORK])
        return start_from_network(run);
    return run->args->text[OPT_CFG] ? start_from_cfg(run) : start_from_existing(run);
}

static bool check_outputs(const training *run)
{
    const char *const *given = run->args->text;
    const char *plot_path = given[OPT_PLOT];
    /* A model, but no plot or contribution, may replace the last of these. */
    const char *inputs[] = {given[OPT_NETWORK], given[OPT_CFG],     given[OPT_WEIGHTS], given[OPT_DATA],
                            given[OPT_LABELS],  given[OPT_ACCEPTS], run->key.path,      run->source};
    size_t count = sizeof inputs / sizeof *inputs;
    for (int part = run->model.first; run->out && part <= run->model.last; part++) {
        char path[PATH_MAX + 16];
        snprintf(path, sizeof path, "%s%s", run->out, chain_suffix(part));
        if (plot_path && (strcmp(plot_path, path) == 0 || is_same_file(plot_path, path)))
            return fail_usage("--plot and --out both name %s", path);
        if (!output_check(path, inputs, run->contributes ? count : count - 1))
            return false;
    }
    return !plot_path || output_check(plot_path, inputs, count);
}

/* The softmax or activation that the output passes last, or NULL if there is none. */
static const char *closing_function(const chain *model)
{
    const json_t *layers = chain_field(model, model->last, "layers");
    const char *type = "", *activation = "linear";

    json_unpack(json_array_get(layers, chain_layers_before_cost(model, model->last) - 1), "{ss s?s}", "type",
                &type, "activation", &activation);
    if (strcmp(type, "softmax") == 0)
        return type;
    return strcmp(activation, "linear") == 0 ? NULL : activation;
}

static bool check_regression(const training *run)
{
    bool is_new = run->args->text[OPT_NETWORK] || run->args->text[OPT_CFG];
    if (!is_new || !json_object_get(chain_record(&run->model), "target_scaling"))
        return true;
    const char *function = closing_function(&run->model);
    if (function)
        return fail("the network ends in %s, but a regression's targets are standardised, so they take any "
                    "value around 0; end it in a linear layer and a cost",
                    function);
    return chain_shows_scores(&run->model, run->model.last) ||
           fail("this policy shows only labels, so the model's numbers could never be read; give "
                "--policy '{\"output\": \"scores\"}'");
}

static bool check_options(const arguments *args)
{
    const char *const *given = args->text;
    if (!new_policy_check_options(args))
        return false;
    if (!given[OPT_DATASET])
        return options_refuse(args, JOB_OPTIONS, "goes with --dataset; 'sealnet dataset create' makes one");
    if (given[OPT_EPSILON] && given[OPT_NOISE])
        return fail_usage("--epsilon and --noise exclude each other: each follows from the other");
    return (resident_is_private(args) ||
            options_refuse(args, OPT(CLIP) | OPT(DELTA), "goes with --epsilon or --noise")) &&
           options_refuse(args, READING_OPTIONS | OPT(STANDARDIZE),
                          "is settled when a dataset is created, so leave it out") &&
           options_refuse(args, OPT(RESUME),
                          "goes with --data; --model trains a model further, as a new job") &&
           options_refuse(args, OPT(PARTITION) | OPT(HOLDOUT) | OPT(PLOT) | OPT(NO_SHUFFLE),
                          "goes with --data, not with --dataset");
}

/* The outputs are checked twice, since the default key and the model's parts are known only afterwards. */
bool training_start(training *run)
{
    const char *const *given = run->args->text;
    run->source = given[OPT_RESUME] ? given[OPT_RESUME] : given[OPT_MODEL];
    run->out = given[OPT_OUT] ? given[OPT_OUT] : given[OPT_RESUME];
    owner_key_locate(&run->key, given[OPT_OWNER]);
    return check_options(run->args) && chain_connect(&run->model, run->args) && check_outputs(run) &&
           open_model_and_data(run) && check_shared_meaning(run) &&
           chain_bind(&run->model, &run->data, DATA_TO_TRAIN) && check_regression(run) && check_outputs(run);
}
