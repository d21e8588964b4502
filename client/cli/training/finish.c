/* Saves a run, or tells how to rescue one that could not be saved. */
#include <inttypes.h>
#include <sys/stat.h>

#include "client/cli/files.h"
#include "client/cli/report.h"
#include "client/cli/training/training.h"

static void keep_part(training *run, int part, const char *condition)
{
    const char *id = sealnet_session_id(run->model.parts[part].session), *suffix = chain_suffix(part);
    run->model.parts[part].owns_session = false;
    if (run->args->text[OPT_SESSION]) {
        note("nothing was saved. Session %s stays on the daemon%s:", id, condition);
        note("  sealnet train --session %s carries on", id);
        return;
    }
    note("%s%s is unchanged. Session %s stays on the daemon%s:", run->out, suffix, id, condition);
    if (run->contributes)
        note("  sealnet sessions contribute %s --out FILE", id);
    else
        note("  sealnet sessions save %s --out FILE%s, from which 'sealnet train --model FILE' carries on",
             id, suffix);
    note("  sealnet sessions delete %s", id);
}

void training_keep_sessions(training *run, const char *condition)
{
    for (int part = run->model.first; part <= run->model.last; part++)
        keep_part(run, part, condition);
}

bool training_fail_lost_steps(training *run)
{
    note("the session is no longer at step %" PRIu64
         ", as happens when the daemon crashes and starts again, or another caller trains it",
         run->first_step + run->meter.done);
    training_keep_sessions(run, ", as at its last checkpoint");
    return false;
}

/* A run that was cut short replaces no file but the one that it started from. */
static void choose_output(training *run)
{
    const char *out = run->out, *model = run->source;
    struct stat status;
    snprintf(run->saved_as, sizeof run->saved_as, "%s", out);
    if (run->meter.done == run->meter.steps || stat(out, &status) != 0 || (model && is_same_file(model, out)))
        return;
    snprintf(run->saved_as, sizeof run->saved_as, "%s.partial", out);
    for (int number = 2; lstat(run->saved_as, &status) == 0; number++)
        snprintf(run->saved_as, sizeof run->saved_as, "%s.partial%d", out, number);
    note("%s is left as it was; this unfinished run goes to %s", out, run->saved_as);
}

bool training_save(training *run)
{
    const remote *daemon = &run->model.parts[PART_SEALED];
    int64_t step = remote_step(daemon);
    if (step >= 0 && (uint64_t)step != run->first_step + run->meter.done)
        return training_fail_lost_steps(run);
    if (!run->out)
        return remote_ok(daemon, sealnet_checkpoint(daemon->session, NULL),
                         "the session is trained, but has no new checkpoint");
    choose_output(run);
    if (step < 0)
        note("cannot save: %s", sealnet_error_message(daemon->client));
    else if (run->contributes ? remote_contribute(daemon, run->saved_as)
                              : chain_save(&run->model, run->saved_as))
        return true;
    training_keep_sessions(run, "");
    return false;
}
