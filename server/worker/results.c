#include "server/worker/results.h"

#include <string.h>

#include "server/worker/gate.h"
#include "server/worker/state.h"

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

/* Adds a tensor of `rows` rows of one shape. */
static sn_status reserve_rows(sn_body *reply, const char *name, size_t rows, nn_shape row, bool lent,
                              sn_error *error)
{
    size_t shape[4] = {rows};
    int rank = 1 + sn_row_shape(shape + 1, row);
    void *data;

    return lent ? sn_body_borrow(reply, name, SN_F32, rank, shape, NULL, error)
                : sn_body_allocate(reply, &data, name, SN_F32, rank, shape, error);
}

static sn_status reserve_output(sn_body *reply, const sn_session *session, size_t rows, sn_error *error)
{
    nn_shape row = nn_model_output_shape(session->model->engine);
    size_t ranking[] = {rows, nn_shape_size(row) < SN_TOP_COUNT ? nn_shape_size(row) : SN_TOP_COUNT};
    void *data;
    sn_status status = sn_body_allocate(reply, &data, "labels", SN_I64, 1, ranking, error);

    if (status != SN_OK)
        return status;
    if (sn_gate_passes_tensor(&session->policy, SN_CMD_OUTPUT, "scores"))
        return reserve_rows(reply, "scores", rows, row, false, error);
    if (sn_gate_passes_tensor(&session->policy, SN_CMD_OUTPUT, "top"))
        return sn_body_allocate(reply, &data, "top", SN_I64, 2, ranking, error);
    return SN_OK;
}

sn_status sn_results_reserve(sn_body *reply, const sn_session *session, unsigned want, size_t rows,
                             sn_error *error)
{
    sn_status status = want & SN_WANT_OUTPUT ? reserve_output(reply, session, rows, error) : SN_OK;

    if (status != SN_OK || !(want & SN_WANT_INPUT_GRAD))
        return status;
    return reserve_rows(reply, "input_grad", rows, session->model->network.values.input, true, error);
}

/* Each row's best classes, as many as the tensor has room for. */
static void fill_ranking(const sn_tensor *tensor, const nn_model *engine)
{
    size_t classes = nn_shape_size(nn_model_output_shape(engine));
    size_t rows = tensor->shape[0], wanted = tensor->count / rows;

    for (size_t row = 0; row < rows; row++)
        rank_row((int64_t *)tensor->data + row * wanted, wanted, nn_output(engine) + row * classes, classes);
}

void sn_results_fill(sn_body *reply, const nn_model *engine)
{
    for (size_t i = 0; i < reply->tensor_count; i++) {
        sn_tensor *tensor = &reply->tensors[i];
        if (strcmp(tensor->name, "input_grad") == 0)
            tensor->data = nn_input_grad(engine);
        else if (strcmp(tensor->name, "scores") == 0)
            memcpy((void *)tensor->data, nn_output(engine), tensor->count * sizeof(float));
        else
            fill_ranking(tensor, engine);
    }
}

static sn_status reply_latest(sn_body *reply, const sn_session *session, unsigned want, size_t rows,
                              sn_error *error)
{
    if (rows == 0)
        return sn_fail(error, SN_CONFLICT, "wrong_order", NULL, "%s",
                       want == SN_WANT_OUTPUT ? "there is no output; run a forward pass first"
                                              : "there is no input gradient; run a backward pass first");
    sn_status status = sn_results_reserve(reply, session, want, rows, error);
    if (status == SN_OK)
        sn_results_fill(reply, session->model->engine);
    return status;
}

sn_status sn_handle_output(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    (void)request;
    return reply_latest(reply, session, SN_WANT_OUTPUT, nn_output_rows(session->model->engine), error);
}

sn_status sn_handle_input_grad(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    (void)request;
    return reply_latest(reply, session, SN_WANT_INPUT_GRAD, nn_input_grad_rows(session->model->engine),
                        error);
}
