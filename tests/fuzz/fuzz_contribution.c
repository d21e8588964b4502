/* The inside of a contribution, which a listed site may fill as it likes. A refused one leaves the session as
 * it was, and an accepted one gives a mean whose file loads. */
#include "server/worker/federation/tally.h"
#include "server/worker/snapshot.h"
#include "tests/fuzz/fuzz.h"

#define MODEL                                                                                                \
    "{\"network\": {\"input\": [2], \"batch\": 2, \"seed\": 1}, \"layers\": [{\"type\": \"dense\", "         \
    "\"outputs\": 2, \"frozen\": true},"                                                                     \
    " {\"type\": \"batchnorm\"}, {\"type\": \"dense\", \"outputs\": 2}, {\"type\": \"softmax\"}]}"

static sn_session *empty_session(void)
{
    static nn_runtime *runtime;
    sn_policy policy = sn_policy_profile(SN_PROFILE_OPEN);
    sn_session *session;

    if (!runtime)
        REQUIRE(nn_runtime_new(&runtime, 1, NULL, &(nn_error){0}) == NN_OK);
    policy.federation = (sn_federation){.site_count = 1, .min_sites = 1, .max_update_norm = 1e30};
    REQUIRE_OK(sn_session_new(&session, &policy, runtime, 0, &fuzz_error));
    return session;
}

/* Takes over the request. */
static void run(sn_session *session, sn_command command, sn_body request)
{
    sn_body reply = {0};

    REQUIRE_OK(sn_session_execute(session, command, &request, &reply, &fuzz_error));
    sn_body_clear(&reply);
    sn_body_clear(&request);
}

static sn_session *ready_session(void)
{
    sn_session *session = empty_session();

    run(session, SN_CMD_CREATE, (sn_body){.fields = json_loads(MODEL, 0, NULL)});
    run(session, SN_CMD_WORKSPACE, (sn_body){0});
    return session;
}

static sn_buffer file_of(sn_session *session, sn_snapshot_kind kind, const char *name)
{
    sn_buffer manifest = {0}, file = {0};
    sn_snapshot snapshot;

    REQUIRE_OK(sn_snapshot_take(&snapshot, session, kind, &fuzz_error));
    REQUIRE_OK(sn_manifest_encode(&manifest, name, snapshot.parts.fields, &fuzz_error));
    const sn_sealed_parts parts = {sn_buffer_bytes(&manifest), NULL, snapshot.parts.tensors,
                                   snapshot.parts.tensor_count};
    REQUIRE_OK(sn_sealed_write_from(sn_buffer_sink(&file), &parts, sn_snapshot_source(&snapshot), NULL,
                                    &fuzz_error));
    sn_snapshot_clear(&snapshot);
    sn_buffer_free(&manifest);
    return file;
}

void fuzz_seeds(void)
{
    static const float input[] = {1, 2, 3, -4};
    static const int32_t labels[] = {0, 1};
    sn_session *site = ready_session();
    sn_body rows = {0};

    REQUIRE_OK(sn_body_borrow(&rows, "input", SN_F32, 2, (size_t[]){2, 2}, input, &fuzz_error));
    REQUIRE_OK(sn_body_borrow(&rows, "labels", SN_I32, 1, (size_t[]){2}, labels, &fuzz_error));
    run(site, SN_CMD_STEP, rows);
    sn_buffer seed = file_of(site, SN_SNAPSHOT_CONTRIBUTION, SN_KIND_CONTRIBUTION);
    fuzz_seed(sn_buffer_bytes(&seed));
    sn_buffer_free(&seed);
    sn_session_free(site);
}

static void require_mean_loads(sn_session *hub)
{
    sn_session *next = empty_session();
    sn_sealed model;

    REQUIRE_OK(sn_tally_average(hub, &fuzz_error));
    sn_buffer file = file_of(hub, SN_SNAPSHOT_MODEL, SN_KIND_MODEL);
    REQUIRE_OK(sn_sealed_parse(&model, sn_buffer_bytes(&file), SN_KIND_MODEL, &fuzz_error));
    REQUIRE_OK(sn_session_import(next, model.manifest, &model.body, &fuzz_error));
    sn_sealed_clear(&model);
    sn_buffer_free(&file);
    sn_session_free(next);
}

static void offer(const sn_work_report *work, const sn_body *tensors)
{
    sn_session *hub = ready_session();
    sn_buffer before = file_of(hub, SN_SNAPSHOT_CHECKPOINT, SN_KIND_CHECKPOINT);
    sn_tally_summary summary;

    if (fuzz_accepted(sn_tally_add(&summary, hub, 0, work, tensors, &fuzz_error))) {
        require_mean_loads(hub);
    } else {
        sn_buffer after = file_of(hub, SN_SNAPSHOT_CHECKPOINT, SN_KIND_CHECKPOINT);
        REQUIRE(fuzz_same_bytes(sn_buffer_bytes(&before), sn_buffer_bytes(&after)));
        sn_buffer_free(&after);
    }
    sn_buffer_free(&before);
    sn_session_free(hub);
}

void fuzz_one(sn_bytes input)
{
    sn_work_report work;
    sn_sealed file;

    if (!fuzz_accepted(sn_sealed_parse(&file, input, SN_KIND_CONTRIBUTION, &fuzz_error)))
        return;
    if (sn_work_report_read(&work, json_object_get(file.manifest, "work")) && work.rows > 0)
        offer(&work, &file.body);
    sn_sealed_clear(&file);
}
