/* Chooses the type that inference runs in, and keeps that choice in files. */
#include "server/worker/quantize.h"

#include <float.h>

#include "server/worker/results.h"
#include "server/worker/state.h"

#define FIELD "quantization"

/* Fills the scratch with an unknown span for each node. */
static sn_status start_spans(sn_scratch *scratch, const nn_model *engine, sn_error *error)
{
    sn_status status = sn_scratch_reserve(scratch, nn_span_count(engine) * sizeof(nn_span), error);
    nn_span *spans = scratch->data;

    for (size_t i = 0; status == SN_OK && i < nn_span_count(engine); i++)
        spans[i] = NN_UNKNOWN_SPAN;
    return status;
}

static sn_status read_dtype(nn_dtype *dtype, const json_t *fields, sn_error *error)
{
    int choice = NN_F32;
    sn_status status = sn_fields_require(fields, SN_NAMES("dtype"), error);

    if (status == SN_OK)
        status = sn_field_enum(&choice, fields, "dtype", nn_dtype_names, error);
    *dtype = (nn_dtype)choice;
    return status;
}

static sn_status apply(nn_model *engine, nn_dtype dtype, const nn_span *spans, sn_error *error)
{
    nn_error cause;

    return sn_from_engine(nn_model_quantize(engine, dtype, spans, &cause), &cause, error);
}

/* ---- Calibration ---- */

/* At most a batch of the rows, from `first` on. */
static nn_batch piece_of(const nn_batch *rows, size_t first, const sn_row_format *format)
{
    const size_t row_bytes = nn_shape_size(format->input) * (rows->input_is_bytes ? 1 : sizeof(float));
    const size_t left = rows->rows - first;

    return (nn_batch){.rows = left < format->batch ? left : format->batch,
                      .input = (const char *)rows->input + first * row_bytes,
                      .input_is_bytes = rows->input_is_bytes};
}

/* Checks every row, and that the policy has room for them all. Counts none. */
static sn_status admit_rows(nn_batch *rows, sn_session *session, const sn_body *request, sn_error *error)
{
    const sn_row_format format = sn_session_row_format(session);
    sn_row_format unbounded = format;
    nn_error cause;

    unbounded.batch = SIZE_MAX;
    sn_status status = sn_rows_read_input(rows, &session->buffers.floats, request, &unbounded, error);
    for (size_t first = 0; status == SN_OK && first < rows->rows; first += format.batch) {
        const nn_batch piece = piece_of(rows, first, &format);
        status = sn_from_engine(nn_batch_check(session->model->engine, &piece, &cause), &cause, error);
        if (status != SN_OK && first > 0)
            return sn_fail(error, SN_INVALID, "invalid_value", "input", "counting from row %zu, %s", first,
                           cause.message);
    }
    if (status != SN_OK || !session->policy.has_max_rows)
        return status;
    return sn_meter_check(&session->meter, rows->rows, session->policy.max_rows, error);
}

/* Counts the rows once the first batch has found its memory, so that a refusal costs none. That batch's
 * outcome is told only if they could be counted. */
static sn_status calibrate(nn_span *spans, sn_session *session, const nn_batch *rows, sn_error *error)
{
    const sn_row_format format = sn_session_row_format(session);
    nn_batch piece = piece_of(rows, 0, &format);
    nn_error cause;
    nn_status status = nn_calibrate(session->model->engine, &piece, spans, &cause);

    /* Even a pass that diverges tells something of the weights. */
    if (status != NN_OK && status != NN_DIVERGED)
        return sn_from_engine(status, &cause, error);
    sn_session_end_building(session);
    if (session->policy.has_max_rows &&
        sn_meter_charge(&session->meter, rows->rows, session->policy.max_rows, error) != SN_OK)
        return error->status;
    for (size_t first = format.batch; status == NN_OK && first < rows->rows; first += format.batch) {
        piece = piece_of(rows, first, &format);
        status = nn_calibrate(session->model->engine, &piece, spans, &cause);
    }
    return sn_from_engine(status, &cause, error);
}

/* ---- The command ---- */

static sn_status quantize_to_int8(sn_session *session, const sn_body *request, sn_error *error)
{
    nn_model *engine = session->model->engine;
    sn_scratch spans = {0};
    nn_batch rows;
    sn_status status;

    if ((status = start_spans(&spans, engine, error)) == SN_OK &&
        (status = admit_rows(&rows, session, request, error)) == SN_OK &&
        (status = calibrate(spans.data, session, &rows, error)) == SN_OK)
        status = apply(engine, NN_INT8, spans.data, error);
    /* The spans are figures of the caller's rows, with no noise in them. */
    session->history.trained_openly |= status == SN_OK;
    sn_scratch_clear(&spans);
    return status;
}

static sn_status quantize_to_bf16(sn_session *session, sn_error *error)
{
    nn_model *engine = session->model->engine;
    nn_error cause;
    sn_status status = sn_from_engine(nn_tensors_prepare(engine, false, &cause), &cause, error);

    if (status == SN_OK && (status = apply(engine, NN_BF16, NULL, error)) == SN_OK)
        sn_session_end_building(session);
    return status;
}

sn_status sn_handle_quantize(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    nn_dtype dtype;
    sn_status status;

    if ((status = read_dtype(&dtype, request->fields, error)) != SN_OK ||
        (status = sn_reply_set(reply, "dtype", json_string(nn_dtype_names[dtype]), error)) != SN_OK)
        return status;
    if (dtype == NN_INT8)
        return quantize_to_int8(session, request, error);
    if (sn_body_find(request, "input"))
        return sn_fail(error, SN_INVALID, "invalid_value", "input",
                       "only int8 is calibrated, so %s takes no input", nn_dtype_names[dtype]);
    return dtype == NN_BF16 ? quantize_to_bf16(session, error)
                            : apply(session->model->engine, NN_F32, NULL, error);
}

/* ---- Files ---- */

/* A new object that maps each known span's name to [low, high]. NULL if memory runs out. */
static json_t *spans_to_json(const nn_model *engine)
{
    const nn_span *spans = nn_model_spans(engine);
    json_t *object = json_object();
    char name[NN_MAX_SPAN_NAME];

    for (size_t i = 0; object && spans && i < nn_span_count(engine); i++) {
        nn_span_name(engine, i, name);
        if (nn_span_is_known(spans[i]) &&
            json_object_set_new(object, name, json_pack("[ff]", spans[i].low, spans[i].high)) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

sn_status sn_quantization_store(json_t *manifest, const nn_model *engine, sn_error *error)
{
    const nn_dtype dtype = nn_model_dtype(engine);

    if (dtype == NN_F32)
        return SN_OK;
    json_t *stored = json_pack("{ss so}", "dtype", nn_dtype_names[dtype], "spans", spans_to_json(engine));
    return json_object_set_new(manifest, FIELD, stored) == 0 ? SN_OK : sn_fail_memory(error);
}

static sn_status read_span(nn_span *span, const json_t *pair, sn_error *error)
{
    double low = 0, high = 0;
    sn_status status;

    if (json_array_size(pair) != 2)
        return sn_fail(error, SN_INVALID, "invalid_value", "spans", "a span is a list of two numbers");
    if ((status = sn_value_number(&low, json_array_get(pair, 0), "spans", -FLT_MAX, FLT_MAX, error)) == SN_OK)
        status = sn_value_number(&high, json_array_get(pair, 1), "spans", low, FLT_MAX, error);
    *span = (nn_span){(float)low, (float)high};
    return status;
}

static sn_status read_spans(nn_span *spans, const nn_model *engine, const json_t *named, sn_error *error)
{
    char name[NN_MAX_SPAN_NAME];
    sn_status status = SN_OK;
    size_t found = 0;

    for (size_t i = 0; status == SN_OK && i < nn_span_count(engine); i++) {
        nn_span_name(engine, i, name);
        const json_t *pair = json_object_get(named, name);
        if (pair)
            status = read_span(&spans[i], pair, error);
        found += pair != NULL;
    }
    if (status == SN_OK && found < json_object_size(named))
        return sn_fail(error, SN_INVALID, "invalid_value", "spans", "a span belongs to no node");
    return status;
}

sn_status sn_quantization_restore(nn_model *engine, const json_t *manifest, sn_error *error)
{
    const json_t *stored = json_object_get(manifest, FIELD);
    json_t *named = NULL;
    sn_scratch spans = {0};
    nn_dtype dtype;
    sn_status status;

    if (!stored)
        return SN_OK;
    if ((status = sn_fields_known(stored, SN_NAMES("dtype", "spans"), error)) == SN_OK &&
        (status = read_dtype(&dtype, stored, error)) == SN_OK &&
        (status = sn_field_object(&named, stored, "spans", error)) == SN_OK &&
        (status = start_spans(&spans, engine, error)) == SN_OK &&
        (status = read_spans(spans.data, engine, named, error)) == SN_OK)
        status = apply(engine, dtype, spans.data, error);
    sn_scratch_clear(&spans);
    return status;
}
