#include "tests/worker/job_rig.h"

#include <sodium.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/common/system.h"

int rig_start(void **state)
{
    return story_start(state) || randombytes_set_implementation(&randombytes_sysrandom_implementation);
}

void rig_fill(rig_row rows[RIG_ROWS])
{
    test_rng rng = {5};

    for (int i = 0; i < RIG_ROWS; i++) {
        rng_floats(&rng, rows[i].input, RIG_WIDTH, -1, 1);
        rows[i].label = i % RIG_CLASSES;
    }
}

static void copy_row(const void *rows, uint8_t *out, size_t index)
{
    memcpy(out, (const rig_row *)rows + index, sizeof(rig_row));
}

void rig_open(job_rig *rig, const char *layers, const rig_row *rows)
{
    rig_row usual[RIG_ROWS];
    char json[512];

    *rig = (job_rig){.session = story_new_session(),
                     .order = {.id = "j1", .steps = 1, .batch = RIG_ROWS},
                     .file = memfd_create("rows", MFD_CLOEXEC)};
    rig->order.dataset = (sn_row_access){.dataset = "d1", .layout.input = {1, {RIG_WIDTH}}, .key = {9}};
    rig_fill(usual);
    assert_ok(sn_rows_seal(sn_fd_sink(&rig->file), &rig->order.dataset,
                           (sn_row_source){copy_row, rows ? rows : usual}, RIG_ROWS, &rig->error));
    rig->order.dataset.rows = RIG_ROWS;
    snprintf(json, sizeof json,
             "{'network': {'input': [%d], 'batch': 2, 'seed': 1, "
             "'optimizer': {'lr': 1, 'momentum': 0, 'decay': 0}}, 'layers': [%s]}",
             RIG_WIDTH, layers);
    rig_call(rig, SN_CMD_CREATE, json, SN_OK);
}

void rig_close(job_rig *rig)
{
    sn_job_free(rig->job);
    sn_session_free(rig->session);
    sn_fd_close(&rig->file);
}

void rig_call(job_rig *rig, sn_command command, const char *json, sn_status status)
{
    story_run(rig->session, &(story_call){json, command, .status = status}, NULL);
}

void rig_begin(job_rig *rig)
{
    if (sn_job_begin(&rig->job, rig->session, &rig->order, rig->file, &rig->pulse, &rig->error) != SN_OK)
        check_fail("the job does not begin: %s", rig->error.message);
}

sn_status rig_run(job_rig *rig)
{
    rig_begin(rig);
    return sn_job_run(rig->job, &rig->error);
}

void rig_resume(job_rig *rig, const sn_buffer *checkpoint)
{
    sn_buffer own = story_file(rig->session, SN_SNAPSHOT_CHECKPOINT);

    sn_job_free(rig->job);
    sn_session_free(rig->session);
    rig->job = NULL;
    rig->session = story_resume(checkpoint ? checkpoint : &own);
    sn_buffer_free(&own);
}

void rig_damage(job_rig *rig, uint64_t row)
{
    const off_t last = (off_t)sn_row_file_size(&rig->order.dataset.layout, row + 1) - 1;
    uint8_t byte = 0;

    assert_int_equal(pread(rig->file, &byte, 1, last), 1);
    byte ^= 1;
    assert_int_equal(pwrite(rig->file, &byte, 1, last), 1);
}

void rig_read_weights(const job_rig *rig, float out[RIG_CLASSES * RIG_WIDTH])
{
    nn_model *engine = rig->session->model->engine;
    nn_error cause;

    assert_int_equal(nn_tensor_describe(engine, 0)->count, RIG_CLASSES * RIG_WIDTH);
    assert_int_equal(nn_tensors_prepare(engine, false, &cause), NN_OK);
    nn_tensor_read(engine, 0, NN_VALUES, out);
}
