#include "server/worker/results.h"

#include <string.h>

#include "server/worker/gate.h"
#include "server/worker/state.h"

enum { TOP_COUNT = 5 };

sn_status sn_reply_set(sn_body *reply, const char *name, json_t *value, sn_error *error)
{
    return json_object_set_new(reply->fields, name, value) == 0 ? SN_OK : sn_fail_memory(error);
}

sn_status sn_reply_set_all(sn_body *reply, json_t *fields, sn_error *error)
{
    return json_object_update_new(reply->fields, fields) == 0 ? SN_OK : sn_fail_memory(error);
}

/* The places of the `wanted` largest values, largest first. Ties keep their order. */
static void rank_row(int64_t *best, size_t wanted, const float *values, size_t count)
{
    size_t found = 0;

    for (size_t i = 0; i < count; i++) {
        size_t at = found < wanted ? found++ : wanted;
        for (; at > 0 && values[i] > values[best[at - 1]]; at--)
            if (at < wanted)
                best[at] = best[at - 1];
        if (at < wanted)
            best[at] = (int64_t)i;
    }
}

size_t sn_argmax(const float *values, size_t count)
{
    int64_t best = 0;

    rank_row(&best, 1, values, count);
    return (size_t)best;
}

/* Each row's best classes: [rows] of rank 1, or [rows, TOP_COUNT at most] of rank 2. */
static sn_status add_ranking(sn_body *reply, const char *name, int rank, const nn_model *engine,
                             sn_error *error)
{
    size_t classes = nn_shape_size(nn_model_output_shape(engine)), rows = nn_output_rows(engine);
    size_t wanted = rank == 1 ? 1 : classes < TOP_COUNT ? classes : TOP_COUNT;
    const float *output = nn_output(engine);
    void *data;
    sn_status status = sn_body_allocate(reply, &data, name, SN_I64, rank, (size_t[]){rows, wanted}, error);

    for (size_t row = 0; status == SN_OK && row < rows; row++)
        rank_row((int64_t *)data + row * wanted, wanted, output + row * classes, classes);
    return status;
}

/* A copy, because a step's update comes between the pass and the reply. */
static sn_status add_scores(sn_body *reply, const nn_model *engine, sn_error *error)
{
    nn_shape row = nn_model_output_shape(engine);
    size_t shape[4] = {nn_output_rows(engine)};
    int rank = 1 + sn_row_shape(shape + 1, row);
    void *data;
    sn_status status = sn_body_allocate(reply, &data, "scores", SN_F32, rank, shape, error);

    if (status == SN_OK)
        memcpy(data, nn_output(engine), shape[0] * nn_shape_size(row) * sizeof(float));
    return status;
}

sn_status sn_reply_output(const sn_session *session, sn_body *reply, sn_error *error)
{
    const nn_model *engine = session->model->engine;

    if (nn_output_rows(engine) == 0)
        return sn_fail(error, SN_CONFLICT, "wrong_order", NULL,
                       "there is no output; run a forward pass first");
    sn_status status = add_ranking(reply, "labels", 1, engine, error);
    if (status != SN_OK)
        return status;
    if (sn_gate_passes_tensor(&session->policy, SN_CMD_OUTPUT, "scores"))
        return add_scores(reply, engine, error);
    if (sn_gate_passes_tensor(&session->policy, SN_CMD_OUTPUT, "top"))
        return add_ranking(reply, "top", 2, engine, error);
    return SN_OK;
}

sn_status sn_reply_input_grad(const sn_session *session, sn_body *reply, sn_error *error)
{
    const sn_model *model = session->model;
    size_t shape[4] = {nn_input_grad_rows(model->engine)};
    int rank = 1 + sn_row_shape(shape + 1, model->network.values.input);

    if (shape[0] == 0)
        return sn_fail(error, SN_CONFLICT, "wrong_order", NULL,
                       "there is no input gradient; run a backward pass first");
    return sn_body_borrow(reply, "input_grad", SN_F32, rank, shape, nn_input_grad(model->engine), error);
}

sn_status sn_handle_output(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    (void)request;
    return sn_reply_output(session, reply, error);
}

sn_status sn_handle_input_grad(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    (void)request;
    return sn_reply_input_grad(session, reply, error);
}
