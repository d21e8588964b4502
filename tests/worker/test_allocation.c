/* Fails each allocation of each call in turn. The call must say 503, change nothing and leak nothing. */
#include "server/worker/state.h"
#include "tests/worker/faults.h"
#include "tests/worker/story.h"

static sn_error error;
static long faults_tried;

/* Makes one attempt, and gives whether its fault came. */
typedef bool attempt(const void *context, long spared);

static void sweep(attempt *try_once, const void *context)
{
    long spared = 0;

    for (bool came = true; came; spared += came) {
        long live = faults_live_blocks();
        came = try_once(context, spared);
        assert_int_equal(faults_live_blocks(), live);
    }
    assert_true(spared > 0);
    faults_tried += spared;
}

/* Ends an attempt that would give `usual` without a fault. */
static bool fault_came(sn_status status, sn_status usual)
{
    bool came = faults_disarm();

    assert_int_equal(status, came ? SN_UNAVAILABLE : usual);
    return came;
}

typedef struct {
    size_t index;
    sn_buffer before, ending; /* the checkpoint before the call, and the story from it on */
} turning_point;

/* The rest of the story shows what a checkpoint does not: the pass in hand, and whether layers may follow. */
static bool try_call(const void *context, long spared)
{
    const turning_point *point = context;
    const story_call *call = &story[point->index];
    sn_session *session = story_until(point->index);
    sn_body request = story_request(call), reply = {0};
    uint64_t rows = story_rows_counted(), changes = sn_session_read_history(session).changes;

    faults_arm(spared);
    bool came =
        fault_came(sn_session_execute(session, call->command, &request, &reply, &error), call->status);
    if (came) {
        assert_int_equal(story_rows_counted(), rows);
        assert_int_equal(sn_session_read_history(session).changes, changes);
        story_assert_same(story_file(session, SN_SNAPSHOT_CHECKPOINT), &point->before);
        story_assert_same(story_finish(session, point->index), &point->ending);
    }
    sn_body_clear(&reply);
    sn_body_clear(&request);
    sn_session_free(session);
    return came;
}

static void every_command_is_all_or_nothing(void **state)
{
    (void)state;
    for (size_t i = 0; i < story_length; i++) {
        sn_session *session = story_until(i);
        turning_point point = {.index = i, .before = story_file(session, SN_SNAPSHOT_CHECKPOINT)};
        point.ending = story_finish(session, i);
        sweep(try_call, &point);
        sn_buffer_free(&point.before);
        sn_buffer_free(&point.ending);
        sn_session_free(session);
    }
}

static bool try_to_end_building(const void *call, long spared)
{
    sn_session *session = story_until(5);
    sn_body request = story_request(call), reply = {0};

    faults_arm(spared);
    bool came = fault_came(
        sn_session_execute(session, ((const story_call *)call)->command, &request, &reply, &error), SN_OK);
    story_run(session,
              &(story_call){"{'type': 'dropout'}", SN_CMD_LAYER, .status = came ? SN_OK : SN_CONFLICT}, NULL);
    sn_body_clear(&reply);
    sn_body_clear(&request);
    sn_session_free(session);
    return came;
}

static void a_refused_call_does_not_end_building(void **state)
{
    static const story_call calls[] = {
        {"{}", .command = SN_CMD_WORKSPACE},
        {"{}", .command = SN_CMD_WEIGHTS_GET},
        {"{'input': [1, 2, 3, 4]}", .command = SN_CMD_PREDICT},
        {"{'input': [1, 2, 3, 4], 'labels': [0]}", .command = SN_CMD_STEP},
        {"{'from': 3, 'layers': [{'type': 'softmax'}]}", .command = SN_CMD_LAYERS_PUT},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        sweep(try_to_end_building, &calls[i]);
}

typedef struct {
    size_t index;
    sn_snapshot_kind kind;
    sn_buffer file;
    sn_sealed parsed;
} saved_point;

static sn_status seal(sn_buffer *out, sn_session *session, const saved_point *point)
{
    sn_snapshot snapshot;
    sn_digest digest;
    sn_status status = sn_snapshot_take(&snapshot, session, point->kind, &error);
    sn_sealed_parts parts = {point->parsed.manifest_text, NULL, snapshot.parts.tensors,
                             snapshot.parts.tensor_count};

    if (status == SN_OK)
        status = sn_sealed_digest_from(&digest, parts.tensors, parts.tensor_count,
                                       sn_snapshot_source(&snapshot), &error);
    if (status == SN_OK)
        status = sn_sealed_write_from(sn_buffer_sink(out), &parts, sn_snapshot_source(&snapshot),
                                      &(sn_age_file_key){{0}}, &error);
    sn_snapshot_clear(&snapshot);
    return status;
}

static bool try_export(const void *context, long spared)
{
    const saved_point *point = context;
    sn_session *session = story_until(point->index);
    sn_buffer before = story_file(session, SN_SNAPSHOT_CHECKPOINT), sealed = {0};

    faults_arm(spared);
    bool came = fault_came(seal(&sealed, session, point), SN_OK);
    story_assert_same(story_file(session, SN_SNAPSHOT_CHECKPOINT), &before);
    sn_buffer_free(&sealed);
    sn_buffer_free(&before);
    sn_session_free(session);
    return came;
}

static bool try_import(const void *context, long spared)
{
    const saved_point *point = context;
    const sn_sealed *file = &point->parsed;
    sn_session *session = story_new_session();

    faults_arm(spared);
    sn_status status = (point->kind == SN_SNAPSHOT_MODEL ? sn_session_import : sn_session_resume)(
        session, file->manifest, &file->body, &error);
    bool came = fault_came(status, SN_OK);
    if (!came)
        story_assert_same(story_file(session, point->kind), &point->file);
    sn_session_free(session);
    return came;
}

static void saving_and_loading_are_all_or_nothing(void **state)
{
    const size_t points[] = {2, 6, story_fullest, story_length};

    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(points); i++) {
        saved_point point = {.index = points[i / 2],
                             .kind = i % 2 ? SN_SNAPSHOT_MODEL : SN_SNAPSHOT_CHECKPOINT};
        sn_session *session = story_until(point.index);
        point.file = story_file(session, point.kind);
        assert_ok(sn_sealed_parse(&point.parsed, sn_buffer_bytes(&point.file), NULL, &error));
        sweep(try_export, &point);
        sweep(try_import, &point);
        sn_sealed_clear(&point.parsed);
        sn_buffer_free(&point.file);
        sn_session_free(session);
    }
}

typedef enum { FIRST_STEP, CONTRIBUTING, ADDING, RESUMING, AVERAGING, ROUND_STAGES } round_stage;

typedef struct {
    round_stage stage;
    sn_sealed contribution;
} round_point;

static const story_call round_step = {"{'input': [1, 2, 3, 4, 4, 3, 2, 1], 'labels': [0, 1]}",
                                      .command = SN_CMD_STEP};

static sn_session *federated(sn_session *session)
{
    session->policy.federation = (sn_federation){.site_count = 9, .min_sites = 1};
    return session;
}

static sn_status add_contribution(sn_session *session, const sn_sealed *contribution)
{
    sn_tally_summary summary;
    sn_work_report work;

    assert_true(sn_work_report_read(&work, json_object_get(contribution->manifest, "work")));
    return sn_tally_add(&summary, session, 8, &work, &contribution->body, &error);
}

static bool try_in_round(const void *context, long spared)
{
    const round_point *point = context;
    sn_session *session = federated(story_until(story_fullest)), *fresh = federated(story_new_session());
    sn_body request = story_request(&round_step), reply = {0};
    sn_buffer sealed = {0};
    sn_sealed stored;

    if (point->stage == CONTRIBUTING)
        story_run(session, &round_step, NULL);
    if (point->stage > ADDING)
        assert_ok(add_contribution(session, &point->contribution));
    sn_buffer before = story_file(session, SN_SNAPSHOT_CHECKPOINT);
    assert_ok(sn_sealed_parse(&stored, sn_buffer_bytes(&before), NULL, &error));
    const uint64_t rows = story_rows_counted();

    faults_arm(spared);
    const bool came = fault_came(
        point->stage == FIRST_STEP ? sn_session_execute(session, SN_CMD_STEP, &request, &reply, &error)
        : point->stage == CONTRIBUTING
            ? seal(&sealed, session, &(saved_point){.kind = SN_SNAPSHOT_CONTRIBUTION, .parsed = stored})
        : point->stage == ADDING   ? add_contribution(session, &point->contribution)
        : point->stage == RESUMING ? sn_session_resume(fresh, stored.manifest, &stored.body, &error)
                                   : sn_tally_average(session, &error),
        SN_OK);
    if (came) {
        assert_int_equal(story_rows_counted(), rows);
        story_assert_same(story_file(session, SN_SNAPSHOT_CHECKPOINT), &before);
    } else if (point->stage == RESUMING) {
        story_assert_same(story_file(fresh, SN_SNAPSHOT_CHECKPOINT), &before);
    }
    sn_sealed_clear(&stored);
    sn_buffer_free(&before);
    sn_buffer_free(&sealed);
    sn_body_clear(&reply);
    sn_body_clear(&request);
    sn_session_free(fresh);
    sn_session_free(session);
    return came;
}

static void each_part_of_a_round_is_all_or_nothing(void **state)
{
    sn_session *site = federated(story_until(story_fullest));
    round_point point;

    (void)state;
    story_run(site, &round_step, NULL);
    sn_buffer file = story_file(site, SN_SNAPSHOT_CONTRIBUTION);
    assert_ok(sn_sealed_parse(&point.contribution, sn_buffer_bytes(&file), NULL, &error));
    for (point.stage = 0; point.stage < ROUND_STAGES; point.stage++)
        sweep(try_in_round, &point);
    sn_sealed_clear(&point.contribution);
    sn_buffer_free(&file);
    sn_session_free(site);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_command_is_all_or_nothing),
        cmocka_unit_test(a_refused_call_does_not_end_building),
        cmocka_unit_test(saving_and_loading_are_all_or_nothing),
        cmocka_unit_test(each_part_of_a_round_is_all_or_nothing),
    };

    faults_start();
    int failures = cmocka_run_group_tests(tests, story_start, story_stop);
    print_message("%ld allocation faults tried\n", faults_tried);
    return failures;
}
