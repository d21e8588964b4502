/* sealnet train */
#include <inttypes.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "client/cli/commands/commands.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/owner/model_check.h"
#include "client/cli/progress.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"

enum { DEFAULT_BATCH = 64 }; /* the daemon's */

typedef struct {
    const arguments *args;
    network_file file;
    dataset data;
    remote daemon;
    uint64_t seed;       /* of the rows' order */
    uint64_t first_step; /* the model's count of updates before this run */
    progress meter;
    owner_key key;
    char saved_as[PATH_MAX];
} training;

static uint64_t steps_per_epoch(const training *run, size_t batch)
{
    return (run->data.inputs.rows + batch - 1) / batch;
}

/* Adds what only this run knows. Whatever is wrong with the file is left for the daemon to name. */
static bool complete_network(const training *run)
{
    json_t *network = run->file.network, *schedule = finite_schedule(network);
    double batch = json_number_value(json_object_get(network, "batch"));
    uint64_t steps = run->args->number[OPT_EPOCHS] *
                     steps_per_epoch(run, batch >= 1 && batch <= INT_MAX ? (size_t)batch : DEFAULT_BATCH);
    int failed = 0;
    if (schedule && !json_object_get(schedule, "steps"))
        failed |= json_object_set_new(schedule, "steps", json_integer((json_int_t)steps));
    if (run->args->text[OPT_SEED])
        failed |= json_object_set_new(network, "seed", json_integer(run->args->number[OPT_SEED]));
    return !failed || fail_memory();
}

static bool choose_seed(training *run)
{
    const json_t *in_file = json_object_get(run->file.network, "seed");
    if (run->args->text[OPT_SEED])
        run->seed = run->args->number[OPT_SEED];
    else if (json_is_integer(in_file))
        run->seed = json_integer_value(in_file);
    else if (getentropy(&run->seed, sizeof run->seed) != 0)
        return fail("the system gave no random seed; give one with --seed");
    return true;
}

/* The policy with the user among its recipients, unless they opt out, as a new value in *out. */
static bool add_owner(training *run, json_t **out, json_t *policy)
{
    if (run->args->text[OPT_NO_OWNER]) {
        *out = json_incref(policy);
        return true;
    }
    return owner_key_obtain(&run->key, run->args->text[OPT_OWNER]) &&
           ((*out = policy_with_recipient(policy, run->key.recipient, true)) || fail_memory());
}

static bool start_from_network(training *run)
{
    json_t *policy = NULL;
    if (!complete_network(run) || !add_owner(run, &policy, json_object_get(run->file.body, "policy")))
        return false;
    if (policy && json_object_set_new(run->file.body, "policy", policy) != 0)
        return fail_memory();
    return remote_create(&run->daemon, &run->file);
}

/* What the user calls the model that is trained further. */
static const char *source_name(const training *run)
{
    return run->args->text[run->args->text[OPT_SESSION] ? OPT_SESSION : OPT_MODEL];
}

/* No caller can add an owner to a sealed model, so one who asks to be its owner must be so already. */
static bool check_owners(training *run)
{
    const char *const *given = run->args->text;
    const json_t *policy = json_object_get(run->daemon.description, "policy");
    if (given[OPT_OWNER])
        return owner_key_read(&run->key, given[OPT_OWNER]) &&
               (policy_lists_recipient(policy, run->key.recipient) ||
                fail("%s is not sealed to %s, and only its owners can add one", source_name(run),
                     given[OPT_OWNER]));
    if (given[OPT_OUT] && !given[OPT_NO_OWNER] && !json_array_size(json_object_get(policy, "recipients")))
        note("warning: %s has no owner, so only this daemon will open the result", source_name(run));
    return true;
}

static bool start_from_model(training *run)
{
    model_file model;
    json_t *policy = NULL;
    bool ok = model_file_read(&model, run->args->text[OPT_MODEL]) &&
              (model.is_sealed || add_owner(run, &policy, NULL)) &&
              remote_load(&run->daemon, &model, policy) && (!model.is_sealed || check_owners(run));
    json_decref(policy);
    model_file_free(&model);
    return ok;
}

/* Only a trial shows whether the token may save, and it must come before any row is spent. */
static bool check_may_save(const remote *daemon)
{
    sealnet_status status = sealnet_save_model(daemon->session, NULL);
    return remote_ok(daemon, status,
                     status == SEALNET_FORBIDDEN ? "this token may not save, so leave out --out"
                                                 : "cannot seal the model");
}

static bool start_from_session(training *run)
{
    interrupt_defer();
    return remote_attach(&run->daemon, run->args->text[OPT_SESSION]) &&
           (!run->args->text[OPT_OUT] || check_may_save(&run->daemon)) && check_owners(run);
}

static bool start(training *run)
{
    if (run->args->text[OPT_SESSION])
        return start_from_session(run);
    return run->args->text[OPT_MODEL] ? start_from_model(run) : start_from_network(run);
}

static bool check_output(const training *run)
{
    const char *const *given = run->args->text;
    const char *inputs[] = {given[OPT_NETWORK], given[OPT_DATA], given[OPT_LABELS], run->key.path};
    return !given[OPT_OUT] || output_check(given[OPT_OUT], inputs, sizeof inputs / sizeof *inputs);
}

/* The output is checked twice, since the default key may be made in between. */
static bool prepare(training *run)
{
    const char *const *given = run->args->text;
    if (given[OPT_OWNER] && given[OPT_NO_OWNER])
        return fail("--owner and --no-owner exclude each other");
    owner_key_locate(&run->key, given[OPT_OWNER]);
    return check_output(run) && (!given[OPT_NETWORK] || network_file_read(&run->file, given[OPT_NETWORK])) &&
           dataset_open(&run->data, given[OPT_DATA], given[OPT_LABELS]) &&
           remote_connect(&run->daemon, run->args) && start(run) && remote_bind(&run->daemon, &run->data) &&
           check_output(run);
}

static bool fail_ended_schedule(const training *run, uint64_t end)
{
    const char *session = run->args->text[OPT_SESSION];
    note("the model's schedule ended at step %" PRIu64
         ", so its learning rate is 0. Its owner can give it a fresh "
         "optimiser and schedule, with the recipient that 'sealnet info' prints:",
         end);
    if (session)
        note("  sealnet sessions save %s --out saved.age", session);
    note("  sealnet unseal %s --out plain.safetensors", session ? "saved.age" : run->args->text[OPT_MODEL]);
    note("  sealnet seal --model plain.safetensors --fresh --to RECIPIENT --out fresh.age");
    return fail(
        "then train fresh.age. --optimizer and --schedule change their figures; see 'sealnet seal --help'");
}

/* The rows in `steps` steps from the start of an epoch. */
static uint64_t rows_in_steps(const training *run, uint64_t steps)
{
    uint64_t batch = run->data.form.batch, per_epoch = steps_per_epoch(run, batch);
    return steps / per_epoch * run->data.inputs.rows + steps % per_epoch * batch;
}

/* Steps past the end of a schedule would learn nothing, so the run stops there. */
static bool plan_steps(training *run)
{
    const json_t *schedule = finite_schedule(json_object_get(run->daemon.description, "network"));
    uint64_t end = schedule ? (uint64_t)json_integer_value(json_object_get(schedule, "steps")) : UINT64_MAX;
    uint64_t per_epoch = steps_per_epoch(run, run->data.form.batch),
             steps = run->args->number[OPT_EPOCHS] * per_epoch;

    run->first_step = json_integer_value(json_object_get(run->daemon.description, "step"));
    if (run->first_step >= end)
        return fail_ended_schedule(run, end);
    if (steps > end - run->first_step) {
        steps = end - run->first_step;
        note("the schedule ends at step %" PRIu64 ", so this run stops after %" PRIu64 " steps", end, steps);
    }
    uint64_t into_epoch = run->first_step % per_epoch;
    if (!remote_check_rows(&run->daemon,
                           rows_in_steps(run, into_epoch + steps) - rows_in_steps(run, into_epoch)))
        return false;
    run->meter = progress_start(steps, per_epoch, run->args->text[OPT_JSON] != NULL);
    return true;
}

/* Leaves the session on the daemon, since it alone holds what was trained. */
static void keep_session(training *run, const char *condition)
{
    const char *id = sealnet_session_id(run->daemon.session);
    run->daemon.owns_session = false;
    if (run->args->text[OPT_SESSION]) {
        note("nothing was saved. Session %s stays on the daemon%s:", id, condition);
        note("  sealnet train --session %s carries on", id);
        return;
    }
    note("%s is unchanged. Session %s stays on the daemon%s:", run->args->text[OPT_OUT], id, condition);
    note("  sealnet sessions save %s --out FILE, from which 'sealnet train --model FILE' carries on", id);
    note("  sealnet sessions delete %s", id);
}

static bool fail_lost_steps(training *run)
{
    note("the session is no longer at step %" PRIu64
         ", as happens when the daemon crashes and starts again, or another caller trains it",
         run->first_step + run->meter.done);
    keep_session(run, ", as at its last checkpoint");
    return false;
}

static bool fail_step(training *run, sealnet_status status, uint64_t step)
{
    char place[64];
    snprintf(place, sizeof place, "step %" PRIu64, step + 1);
    remote_ok(&run->daemon, status, place);
    if (status == SEALNET_TRANSPORT || status == SEALNET_NOT_CONFIGURED)
        keep_session(run, ": whole if that was stopped in order, or as at its last checkpoint after a crash. "
                          "Once it runs again");
    else if (run->meter.done && status == SEALNET_UNAVAILABLE)
        keep_session(run, ", but may have fallen back to its last checkpoint");
    else if (run->meter.done && (status == SEALNET_FORBIDDEN || status == SEALNET_TOO_MANY))
        keep_session(run, ", with the steps so far");
    return false;
}

/* The batch follows from the model's step count, so a run that was stopped goes on where it left off. */
static bool take_step(training *run)
{
    uint64_t step = run->first_step + run->meter.done, per_epoch = run->meter.steps_per_epoch;
    bool needs_order = !run->args->text[OPT_NO_SHUFFLE] && (run->meter.done == 0 || step % per_epoch == 0);
    if (needs_order && !dataset_shuffle(&run->data, run->seed, step / per_epoch))
        return false;
    size_t rows = dataset_load_batch(&run->data, step % per_epoch * run->data.form.batch);
    if (!rows)
        return false;

    char text[64];
    sealnet_reply *reply;
    snprintf(text, sizeof text, "{\"expect_step\": %" PRIu64 "}", step);
    sealnet_request_fields(run->data.request, text);
    sealnet_status status = sealnet_step(run->daemon.session, run->data.request, &reply);
    /* A step whose reply was lost is sent again, and refused if the first one arrived. */
    if (status == SEALNET_CONFLICT && strcmp(sealnet_error_code(run->daemon.client), "wrong_step") == 0) {
        if (remote_step(&run->daemon) != (int64_t)step + 1)
            return fail_lost_steps(run);
    } else if (status != SEALNET_OK) {
        return fail_step(run, status, step);
    }
    progress_advance(&run->meter, rows, sealnet_reply_number(reply, "loss"));
    sealnet_reply_free(reply);
    return true;
}

static bool take_steps(training *run)
{
    while (run->meter.done < run->meter.steps && !interrupt_requested())
        if (!take_step(run))
            return false;
    progress_finish();
    return run->meter.done || fail("stopped before the first step, so nothing was saved");
}

/* A run that was cut short replaces no file but the one that it started from. */
static void choose_output(training *run)
{
    const char *out = run->args->text[OPT_OUT], *model = run->args->text[OPT_MODEL];
    struct stat status;
    snprintf(run->saved_as, sizeof run->saved_as, "%s", out);
    if (run->meter.done == run->meter.steps || stat(out, &status) != 0 || (model && is_same_file(model, out)))
        return;
    snprintf(run->saved_as, sizeof run->saved_as, "%s.partial", out);
    for (int number = 2; lstat(run->saved_as, &status) == 0; number++)
        snprintf(run->saved_as, sizeof run->saved_as, "%s.partial%d", out, number);
    note("%s is left as it was; this unfinished run goes to %s", out, run->saved_as);
}

static bool save(training *run)
{
    int64_t step = remote_step(&run->daemon);
    if (step >= 0 && (uint64_t)step != run->first_step + run->meter.done)
        return fail_lost_steps(run);
    if (!run->args->text[OPT_OUT])
        return remote_ok(&run->daemon, sealnet_checkpoint(run->daemon.session, NULL),
                         "the session is trained, but has no new checkpoint");
    choose_output(run);
    if (step >= 0 ? remote_save(&run->daemon, run->saved_as)
                  : fail("cannot save: %s", sealnet_error_message(run->daemon.client)))
        return true;
    keep_session(run, "");
    return false;
}

static void print_summary(const training *run)
{
    const progress *meter = &run->meter;
    const char *path = run->saved_as;
    bool stopped = meter->done < meter->steps;
    if (meter->style != PROGRESS_JSON) {
        printf("%s %" PRIu64 " steps (%" PRIu64 " rows) in %.1f s; %s %s\n",
               stopped ? "stopped after" : "trained", meter->done, meter->rows, meter->seconds,
               *path ? "saved" : "kept in session", *path ? path : run->args->text[OPT_SESSION]);
        return;
    }
    json_t *summary = progress_to_json(meter, stopped ? "interrupted" : "done");
    json_object_set_new(summary, "step", json_integer((json_int_t)(run->first_step + meter->done)));
    json_object_set_new(summary, "model", *path ? json_path(path) : json_null());
    print_json(stdout, summary);
}

static bool train(const arguments *args)
{
    training run = {.args = args};
    bool ok = prepare(&run) && choose_seed(&run) && plan_steps(&run) && take_steps(&run) && save(&run);
    if (ok)
        print_summary(&run);
    remote_close(&run.daemon);
    dataset_close(&run.data);
    network_file_free(&run.file);
    owner_key_wipe(&run.key);
    return ok;
}

const command train_command = {
    .name = "train",
    .one_of = OPT(NETWORK) | OPT(MODEL) | OPT(SESSION),
    .required = OPT(DATA) | OPT(LABELS),
    .required_without_session = OPT(OUT),
    .optional = OPT(EPOCHS) | OPT(SEED) | OPT(NO_SHUFFLE) | OPT(OWNER) | OPT(NO_OWNER) | DAEMON_OPTIONS,
    .run = train,
    .summary = "Train a network and save it as a sealed model",
    .details = "--out is needed, except with --session, which trains a session in place.\n"
               "A cosine or poly schedule with no `steps` gets the length of the run.\n"
               "Ctrl-C saves what has been trained; --model carries on from there.\n"
               "A new model also opens with your owner key, which is made on first use.\n",
    .example = "--network lenet.json --data images.gz --labels labels.gz --epochs 2 --out lenet.age",
};
