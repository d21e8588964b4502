#include "tests/worker/story.h"

#include <sodium.h>
#include <stdio.h>

#include "proto/codec.h"
#include "proto/fields.h"

#define INPUT "'input': [[0.1, 0.9, -0.4, 0.3], [0.7, -0.2, 0.5, 0.8], [-0.6, 0.2, 0.1, -0.9]]"
#define ROWS INPUT ", 'labels': [0, 2, 1]"
#define OVERFLOWING "'input': [[3e38, -3e38, 3e38, 3e38], [-3e38, 3e38, 3e38, 3e38]], 'labels': [0, 1]"
#define CALL(name, ...)                                                                                      \
    {                                                                                                        \
        .command = SN_CMD_##name, .json = __VA_ARGS__                                                        \
    }

/* clang-format off */
const story_call story[] = {
    CALL(CREATE, "{'network': {'input': [1, 2, 2], 'mean': [0.1], 'std': [0.5], 'batch': 4, 'seed': 5, "
                 "'classes': ['no', 'yes'], 'data': {'columns': ['a']}, "
                 "'optimizer': {'type': 'adam', 'lr': 0.05}}, "
                 "'layers': [{'type': 'conv', 'filters': 3, 'size': 1, 'batchnorm': true}, {'type': 'dropout'}]}"),
    CALL(LAYER, "{'type': 'dense', 'outputs': 3}"),
    CALL(WEIGHTS_PUT, "{'2.bias': [0.1, 0.2, 0.3]}"),
    CALL(NETWORK, "{'schedule': {'type': 'steps', 'steps': [2], 'scales': [0.5]}}"),
    CALL(LAYER, "{'type': 'softmax'}"),
    CALL(TRUTH, "{'labels': [2, 2, 0]}"),
    CALL(DESCRIBE, "{}"),
    CALL(STEP, "{" INPUT ", 'want': ['output', 'input_grad']}"),
    CALL(LOSS, "{}"),
    CALL(STEP, "{" ROWS "}"),
    CALL(FORWARD, "{" ROWS ", 'train': true, 'want': ['output']}"),
    CALL(BACKWARD, "{'want': ['output', 'input_grad']}", .needs_the_pass = true),
    CALL(INPUT_GRAD, "{}", .needs_the_pass = true),
    CALL(TRUTH, "{'truth': [[0, 1, 0], [0.5, 0.5, 0], [0, 0, 1]]}"),
    CALL(FORWARD, "{" INPUT ", 'train': true}"),
    CALL(BACKWARD, "{}", .needs_the_pass = true),
    CALL(UPDATE, "{'lr': 0.01}"),
    CALL(FORWARD, "{" ROWS ", 'train': true}"),
    CALL(PREDICT, "{" INPUT "}"),
    CALL(OUTPUT, "{}", .needs_the_pass = true),
    CALL(STEP, "{" OVERFLOWING "}", .status = SN_DIVERGED),
    CALL(STEP, "{" ROWS "}"),
    CALL(LOSS, "{}"),
    CALL(EVALUATE, "{" ROWS "}"),
    CALL(NETWORK, "{'batch': 3, 'optimizer': {'lr': 0.02}}"),
    CALL(WORKSPACE, "{}"),
    CALL(WEIGHTS_PUT, "{'2.bias': [0, 0, 0]}"),
    CALL(LAYERS_PUT, "{'from': 2, 'freeze': true, 'layers': [{'type': 'dense', 'outputs': 4}, {'type': 'softmax'}]}"),
    CALL(STEP, "{" ROWS "}"),
    CALL(LAYERS_PUT, "{'from': 1, 'layers': [{'type': 'residual', "
                     "'layers': [{'type': 'batchnorm'}, {'type': 'residual', 'layers': [{'type': 'dropout'}]}], "
                     "'shortcut': [{'type': 'separable', 'filters': 3, 'size': 1}]}, {'type': 'add', 'from': 0}, "
                     "{'type': 'activation', 'activation': 'tanh'}, {'type': 'softmax'}]}"),
    CALL(PLAN, "{}"),
    CALL(STEP, "{" ROWS "}"),
    CALL(WEIGHTS_GET, "{}"),
};
/* clang-format on */
const size_t story_length = COUNT_OF(story), story_fullest = 14;

static nn_runtime *runtime;
static sn_meter meter = {.durable = UINT64_MAX};
static sn_error error;

static void constant_bytes(void *out, size_t size)
{
    memset(out, 7, size);
}

int story_start(void **state)
{
    static randombytes_implementation constant = {.buf = constant_bytes};
    nn_error cause;

    (void)state;
    return sodium_init() < 0 || randombytes_set_implementation(&constant) != 0 ||
           nn_runtime_new(&runtime, 1, NULL, &cause) != NN_OK;
}

int story_stop(void **state)
{
    (void)state;
    nn_runtime_free(runtime);
    return 0;
}

sn_session *story_new_session(void)
{
    sn_policy policy = sn_policy_profile(SN_PROFILE_OPEN);
    sn_session *session;

    policy.has_max_rows = true;
    policy.max_rows = INT64_MAX;
    assert_ok(sn_session_new(&session, &policy, runtime, 1 << 28, &error));
    sn_session_set_meter(session, (sn_row_meter){.shared = &meter});
    return session;
}

uint64_t story_rows_counted(void)
{
    return meter.used;
}

sn_body story_request(const story_call *call)
{
    sn_schema schema = {SN_NAMES("input", "truth", "grad"), SN_NAMES("labels"),
                        .all_floats = call->command == SN_CMD_WEIGHTS_PUT};
    char text[1024];
    sn_body request = {0};

    snprintf(text, sizeof text, "%s", call->json);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    assert_ok(sn_body_decode_json(&request, sn_text_bytes(text), &schema, &error));
    return request;
}

void story_run(sn_session *session, const story_call *call, sn_buffer *transcript)
{
    sn_body request = story_request(call), reply = {0};
    sn_status status = sn_session_execute(session, call->command, &request, &reply, &error);

    if (status != call->status)
        check_fail("%s %s gave %d: %s", sn_command_describe(call->command)->name, call->json, status,
                   status == SN_OK ? "" : error.message);
    /* These depend on other sessions, and on which memory has been planned. */
    json_object_del(reply.fields, "rows_left");
    json_object_del(reply.fields, "bytes");
    if (transcript)
        assert_ok(sn_body_encode_json(transcript, &reply, &error));
    sn_body_clear(&reply);
    sn_body_clear(&request);
}

sn_session *story_until(size_t end)
{
    sn_session *session = story_new_session();

    for (size_t i = 0; i < end; i++)
        story_run(session, &story[i], NULL);
    return session;
}

static void append_file(sn_buffer *out, sn_session *session, sn_snapshot_kind kind)
{
    sn_snapshot snapshot;
    sn_buffer manifest = {0};

    assert_ok(sn_snapshot_take(&snapshot, session, kind, &error));
    assert_ok(sn_manifest_encode(&manifest, kind == SN_SNAPSHOT_MODEL ? SN_KIND_MODEL : SN_KIND_CHECKPOINT,
                                 snapshot.parts.fields, &error));
    sn_sealed_parts parts = {sn_buffer_bytes(&manifest), NULL, snapshot.parts.tensors,
                             snapshot.parts.tensor_count};
    assert_ok(sn_sealed_write_from(sn_buffer_sink(out), &parts, sn_snapshot_source(&snapshot), NULL, &error));
    sn_buffer_free(&manifest);
    sn_snapshot_clear(&snapshot);
}

sn_buffer story_finish(sn_session *session, size_t first)
{
    sn_buffer transcript = {0};

    for (size_t i = first; i < story_length; i++)
        story_run(session, &story[i], &transcript);
    append_file(&transcript, session, SN_SNAPSHOT_CHECKPOINT);
    return transcript;
}

sn_buffer story_file(sn_session *session, sn_snapshot_kind kind)
{
    sn_buffer file = {0};

    append_file(&file, session, kind);
    return file;
}

sn_session *story_resume(const sn_buffer *file)
{
    sn_session *session = story_new_session();
    sn_sealed parsed;

    assert_ok(sn_sealed_parse(&parsed, sn_buffer_bytes(file), SN_KIND_CHECKPOINT, &error));
    if (sn_session_resume(session, parsed.manifest, &parsed.body, &error) != SN_OK)
        check_fail("cannot resume: %s", error.message);
    sn_sealed_clear(&parsed);
    return session;
}

void story_assert_same(sn_buffer got, const sn_buffer *wanted)
{
    assert_int_equal(got.size, wanted->size);
    assert_memory_equal(got.data, wanted->data, got.size);
    sn_buffer_free(&got);
}
