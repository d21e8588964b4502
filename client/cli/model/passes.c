/* Rows through a chain: each part's output is the next one's input, and gradients go back the same way. */
#include <inttypes.h>

#include "client/cli/model/chain.h"

typedef sealnet_status route(sealnet_session *, const sealnet_request *, sealnet_reply **);

static sealnet_session *ask(chain *model, int part)
{
    model->asked = &model->parts[part];
    return model->asked->session;
}

/* Sends and frees the request. Its reply then replaces *carried, from which the request may borrow. */
static sealnet_status call(chain *model, int part, route *send, sealnet_request *request, const char *fields,
                           sealnet_reply **carried)
{
    sealnet_reply *reply = NULL;
    sealnet_request_fields(request, fields);
    sealnet_status status = send(ask(model, part), request, &reply);
    sealnet_request_free(request);
    sealnet_reply_free(*carried);
    *carried = reply;
    return status;
}

/* A request that holds the reply's tensor `from` as `to`. */
static sealnet_request *pass_on(sealnet_reply *reply, const char *from, const char *to, size_t rows)
{
    sealnet_request *request = sealnet_request_new();
    size_t count = 0;
    const float *values = sealnet_reply_floats(reply, from, &count);
    sealnet_request_tensor(request, to, SEALNET_F32, 2, (size_t[]){rows, count / rows}, values);
    return request;
}

/* A part's input, and for the last one any labels or targets. */
static sealnet_request *request_for(const chain *model, int part, const batch *rows, sealnet_reply *before)
{
    sealnet_request *request =
        before ? pass_on(before, "scores", "input", rows->rows) : sealnet_request_new();
    if (!before)
        batch_put_inputs(request, rows);
    if (part == model->last)
        batch_put_answers(request, rows);
    return request;
}

static bool infer(chain *model, route *at_end, const batch *rows, const char *what, sealnet_reply **reply)
{
    sealnet_status status = SEALNET_OK;
    *reply = NULL;
    for (int part = model->first; status == SEALNET_OK && part <= model->last; part++)
        status = call(model, part, part == model->last ? at_end : sealnet_predict,
                      request_for(model, part, rows, *reply), "{}", reply);
    return remote_ok(model->asked, status, what);
}

bool chain_predict(chain *model, const batch *rows, sealnet_reply **reply)
{
    batch inputs = {.data = rows->data, .rows = rows->rows, .inputs = rows->inputs};
    return infer(model, sealnet_predict, &inputs, "cannot predict", reply);
}

bool chain_evaluate(chain *model, const batch *rows, sealnet_reply **reply)
{
    return infer(model, sealnet_evaluate, rows, "cannot evaluate", reply);
}

static sealnet_status add_gradients(chain *model, const batch *rows)
{
    sealnet_status status = SEALNET_OK;
    sealnet_reply *carried = NULL;
    for (int part = model->first; status == SEALNET_OK && part <= model->last; part++)
        status = call(model, part, sealnet_forward, request_for(model, part, rows, carried),
                      part == model->last ? "{\"train\": true}" : "{\"train\": true, \"want\": [\"output\"]}",
                      &carried);
    for (int part = model->last; status == SEALNET_OK && part >= model->first; part--)
        status = call(model, part, sealnet_backward,
                      part == model->last ? sealnet_request_new()
                                          : pass_on(carried, "input_grad", "grad", rows->rows),
                      part == model->first ? "{}" : "{\"want\": [\"input_grad\"]}", &carried);
    sealnet_reply_free(carried);
    return status;
}

/* An update whose reply was lost is sent again, and refused if the first one arrived. */
static sealnet_status settle(const chain *model, sealnet_status status, uint64_t step)
{
    if (status != SEALNET_CONFLICT || strcmp(sealnet_error_code(model->asked->client), "wrong_step") != 0)
        return status;
    return remote_step(model->asked) == (int64_t)step + 1 ? SEALNET_OK : CHAIN_LOST_STEPS;
}

static sealnet_status train_in_pieces(chain *model, const batch *rows, uint64_t step, const char *fields)
{
    sealnet_status status = SEALNET_OK;
    for (size_t first = 0; status == SEALNET_OK && first < rows->rows; first += rows->data->form.batch) {
        batch piece = batch_slice(rows, first, rows->data->form.batch);
        status = add_gradients(model, &piece);
    }
    for (int part = model->first; status == SEALNET_OK && part <= model->last; part++)
        status = settle(model, sealnet_update(ask(model, part), fields, NULL), step);
    return status;
}

static bool shows_loss(const chain *model)
{
    const char *loss = json_string_value(json_object_get(chain_field(model, model->last, "policy"), "loss"));
    return loss && strcmp(loss, "none") != 0;
}

sealnet_status chain_train(chain *model, const batch *rows, uint64_t step, double *loss)
{
    char fields[64];
    sealnet_reply *reply = NULL;
    sealnet_status status;
    snprintf(fields, sizeof fields, "{\"expect_step\": %" PRIu64 "}", step);
    if (model->first == model->last && chain_subdivisions(model) == 1) {
        sealnet_request *request = request_for(model, model->last, rows, NULL);
        status = settle(model, call(model, model->last, sealnet_step, request, fields, &reply), step);
    } else if ((status = train_in_pieces(model, rows, step, fields)) == SEALNET_OK && shows_loss(model)) {
        sealnet_loss(ask(model, model->last), &reply); /* the update stands even if this fails */
    }
    *loss = sealnet_reply_number(reply, "loss");
    sealnet_reply_free(reply);
    return status;
}
