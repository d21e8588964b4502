/* How long a run is, and its steps. */
#include <inttypes.h>

#include "client/cli/interrupt.h"
#include "client/cli/owner/model_check.h"
#include "client/cli/report.h"
#include "client/cli/training/training.h"

static bool fail_ended_schedule(const training *run, uint64_t end)
{
    const char *session = run->args->text[OPT_SESSION];
    note("the model's schedule ended at step %" PRIu64
         ", so its learning rate is 0. Its owner can give it a fresh "
         "optimiser and schedule, with the recipient that 'sealnet info' prints:",
         end);
    if (session)
        note("  sealnet sessions save %s --out saved.age", session);
    note("  sealnet unseal %s --out plain.safetensors", session ? "saved.age" : run->source);
    note("  sealnet seal --model plain.safetensors --fresh --to RECIPIENT --out fresh.age");
    return fail(
        "then train fresh.age. --optimizer and --schedule change their figures; see 'sealnet seal --help'");
}

/* The rows that the model's first `steps` steps take, with those held out after each epoch. */
static uint64_t rows_in_steps(const training *run, const feed_plan *plan, uint64_t steps)
{
    uint64_t per_epoch = batches_in(plan->rows->count, plan->batch_rows);
    return steps / per_epoch * run->data.inputs.rows + steps % per_epoch * plan->batch_rows;
}

/* A resumed run ends where the first one would have, or after --epochs in all. */
static bool count_steps(const training *run, feed_plan *plan)
{
    const json_t *planned = json_object_get(json_object_get(chain_record(&run->model), "run"), "steps");
    plan->count = training_length(run, plan->batch_rows);
    if (!run->args->text[OPT_RESUME])
        return true;
    if (!run->args->text[OPT_EPOCHS] && json_integer_value(planned) > 0)
        plan->count = json_integer_value(planned);
    if (plan->count <= plan->first)
        return fail("%s has finished its run, at step %" PRIu64
                    "; to go on, give --epochs a total above %" PRIu64,
                    run->source, plan->first, plan->first / batches_in(plan->rows->count, plan->batch_rows));
    plan->count -= plan->first;
    return true;
}

static uint64_t schedule_end(const training *run)
{
    const json_t *schedule = finite_schedule(chain_field(&run->model, PART_SEALED, "network"));
    return schedule ? (uint64_t)json_integer_value(json_object_get(schedule, "steps")) : UINT64_MAX;
}

/* Steps past the end of a schedule would learn nothing, so the run stops there. */
bool training_fit_schedule(const training *run, uint64_t *count)
{
    uint64_t end = schedule_end(run);
    if (run->first_step >= end)
        return fail_ended_schedule(run, end);
    if (*count > end - run->first_step) {
        *count = end - run->first_step;
        note("the schedule ends at step %" PRIu64 ", so this run stops after %" PRIu64 " steps", end, *count);
    }
    return true;
}

static bool plan_steps(training *run, feed_plan *plan)
{
    const chain *model = &run->model;
    run->first_step = json_integer_value(chain_field(model, PART_SEALED, "step"));
    *plan = (feed_plan){.rows = &run->data.used,
                        .batch_rows = run->data.form.batch * chain_subdivisions(model),
                        .first = run->first_step,
                        .shuffled = run->shuffled,
                        .seed = run->seed};
    if ((plan->first < schedule_end(run) && !count_steps(run, plan)) ||
        !training_fit_schedule(run, &plan->count))
        return false;
    return remote_check_rows(&model->parts[PART_SEALED], rows_in_steps(run, plan, plan->first + plan->count) -
                                                             rows_in_steps(run, plan, plan->first));
}

static bool fail_step(training *run, sealnet_status status, uint64_t step)
{
    char place[64];
    if (status == CHAIN_LOST_STEPS)
        return training_fail_lost_steps(run);
    snprintf(place, sizeof place, "step %" PRIu64, step + 1);
    remote_ok(run->model.asked, status, place);
    if (status == SEALNET_TRANSPORT || status == SEALNET_NOT_CONFIGURED)
        training_keep_sessions(
            run, ": whole if that was stopped in order, or as at its last checkpoint after a crash. "
                 "Once it runs again");
    else if (run->meter.done && status == SEALNET_UNAVAILABLE)
        training_keep_sessions(run, ", but may have fallen back to its last checkpoint");
    else if (run->meter.done && (status == SEALNET_FORBIDDEN || status == SEALNET_TOO_MANY))
        training_keep_sessions(run, ", with the steps so far");
    return false;
}

/* A failure here has been reported, and is no reason to lose the training. */
static void score_held_out(training *run, uint64_t epoch)
{
    score result;
    if (!score_rows(&result, &run->model, &run->data, &run->data.held_out, false))
        return;
    plot_add(&run->curves, PLOT_HELD_OUT_LOSS, (double)epoch, result.loss);
    plot_add(&run->curves, PLOT_HELD_OUT_ACCURACY, (double)epoch, score_accuracy(&result));
    if (run->meter.style == PROGRESS_JSON) {
        json_t *line = json_pack("{ss sI}", "event", "holdout", "epoch", (json_int_t)epoch);
        json_object_update_new(line, score_to_json(&result));
        print_json(stdout, line);
        fflush(stdout);
        return;
    }
    report_status_line(NULL);
    fprintf(stderr, "held out, after epoch %" PRIu64 ": ", epoch);
    score_print(&result, stderr);
}

static bool take_step(training *run, const batch *rows)
{
    uint64_t step = run->first_step + run->meter.done, per_epoch = (uint64_t)run->meter.steps_per_epoch;
    double loss;
    if (!rows) {
        if (run->meter.done)
            training_keep_sessions(run, ", with the steps so far");
        return false;
    }
    sealnet_status status = chain_train(&run->model, rows, step, &loss);
    if (status != SEALNET_OK)
        return fail_step(run, status, step);
    progress_advance(&run->meter, rows->rows, loss);
    plot_add(&run->curves, PLOT_LOSS, (double)step + 1, loss);
    if (run->data.held_out.count && (step + 1) % per_epoch == 0)
        score_held_out(run, (step + 1) / per_epoch);
    return true;
}

/* Each batch follows from the model's step count, so a run that was stopped goes on where it left off. */
bool training_run(training *run)
{
    feed_plan plan;
    feeder *source = plan_steps(run, &plan) ? feeder_start(&run->data, plan) : NULL;
    if (!source)
        return false;
    bool ok = true;
    run->meter = progress_start(plan.count, (double)batches_in(plan.rows->count, plan.batch_rows),
                                run->args->text[OPT_JSON] != NULL);
    while (ok && run->meter.done < run->meter.steps && !interrupt_requested())
        ok = take_step(run, feeder_next(source));
    feeder_stop(source);
    progress_finish();
    return ok && (run->meter.done || fail("stopped before the first step, so nothing was saved"));
}
