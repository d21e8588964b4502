#include "server/worker/rows.h"

#include <sodium.h>
#include <stdlib.h>

sn_status sn_scratch_reserve(sn_scratch *scratch, size_t size, sn_error *error)
{
    if (size <= scratch->capacity)
        return SN_OK;
    void *data = malloc(size);
    if (!data)
        return sn_fail_memory(error);
    sn_scratch_clear(scratch);
    *scratch = (sn_scratch){data, size};
    return SN_OK;
}

void sn_scratch_clear(sn_scratch *scratch)
{
    if (scratch->data)
        sodium_memzero(scratch->data, scratch->capacity);
    free(scratch->data);
    *scratch = (sn_scratch){0};
}

int sn_row_shape(size_t out[3], nn_shape shape)
{
    out[0] = shape.c;
    out[1] = shape.h;
    out[2] = shape.w;
    return shape.flat ? 1 : 3;
}

bool sn_row_fits(const size_t *shape, int rank, nn_shape row)
{
    size_t wanted[3];
    const int wanted_rank = sn_row_shape(wanted, row);

    return sn_shape_fits(shape, rank, wanted, wanted_rank);
}

static sn_status count_rows(size_t *rows, const sn_tensor *tensor, nn_shape row, size_t batch,
                            sn_error *error)
{
    const char *name = tensor->name;
    size_t shape[3];
    const int rank = sn_row_shape(shape, row);

    if (tensor->count == 0)
        return sn_fail(error, SN_INVALID, "wrong_shape", name, "%s is empty; send at least one row", name);
    if (!sn_tensor_holds_rows(tensor, shape, rank))
        return sn_fail(error, SN_INVALID, "wrong_shape", name,
                       "%s has shape %s, but must be rows of shape %s", name,
                       sn_shape_print(tensor->shape, tensor->rank).text, sn_shape_print(shape, rank).text);
    *rows = tensor->count / nn_shape_size(row);
    if (*rows > batch)
        return sn_fail(error, SN_TOO_LARGE, "too_many_rows", name,
                       "%s has %zu rows, but the network's batch is %zu; send fewer, or raise batch", name,
                       *rows, batch);
    return SN_OK;
}

sn_status sn_scratch_take_floats(sn_scratch *scratch, const sn_tensor *tensor, bool is_image, sn_error *error)
{
    if (tensor->dtype == SN_U8 && !is_image)
        return sn_fail(error, SN_INVALID, "wrong_dtype", tensor->name,
                       "U8 is for pixels, and is divided by 255; send %s as floats", tensor->name);
    sn_status status = sn_scratch_reserve(scratch, tensor->count * sizeof(float), error);
    return status != SN_OK ? status : sn_tensor_to_floats(scratch->data, tensor, error);
}

static sn_status copy_labels(sn_scratch *scratch, const sn_tensor *tensor, size_t classes, sn_error *error)
{
    sn_status status = sn_scratch_reserve(scratch, tensor->count * sizeof(int32_t), error);

    return status != SN_OK ? status : sn_tensor_to_labels(scratch->data, tensor, classes, error);
}

sn_status sn_rows_read_input(nn_batch *out, sn_scratch *scratch, const sn_body *request,
                             const sn_row_format *format, sn_error *error)
{
    const sn_tensor *input = sn_body_find(request, "input");

    if (!input)
        return sn_fail(error, SN_INVALID, "missing_field", "input", "input is required");
    *out = (nn_batch){.input = input->data, .input_is_bytes = input->dtype == SN_U8};
    sn_status status = count_rows(&out->rows, input, format->input, format->batch, error);
    if (status != SN_OK || input->dtype == SN_F32 || input->dtype == SN_U8)
        return status;
    status = sn_scratch_take_floats(scratch, input, true, error);
    out->input = scratch->data;
    return status;
}

sn_status sn_rows_read_targets(sn_targets *out, const sn_body *request, const sn_row_format *format,
                               sn_error *error)
{
    static const nn_shape one_label = {1, 1, 1, true};
    const sn_tensor *labels = sn_body_find(request, "labels"), *truth = sn_body_find(request, "truth");
    size_t rows = 0;

    out->rows = 0;
    out->dense = truth != NULL;
    if (labels && truth)
        return sn_fail(error, SN_INVALID, "invalid_value", "truth", "send labels or truth, not both");
    if (!labels && !truth)
        return SN_OK;
    sn_status status =
        count_rows(&rows, truth ? truth : labels, truth ? format->output : one_label, format->batch, error);
    if (status == SN_OK)
        status = truth ? sn_scratch_take_floats(&out->values, truth, !format->truth_is_probability, error)
                       : copy_labels(&out->values, labels, nn_shape_size(format->output), error);
    if (status == SN_OK)
        out->rows = rows;
    return status;
}

sn_status sn_rows_attach(nn_batch *batch, const sn_targets *targets, sn_error *error)
{
    const char *name = targets->dense ? "truth" : "labels";

    if (targets->rows == 0)
        return SN_OK;
    if (targets->rows != batch->rows)
        return sn_fail(error, SN_INVALID, "wrong_shape", name, "%s has %zu rows, but input has %zu", name,
                       targets->rows, batch->rows);
    if (targets->dense)
        batch->truth = targets->values.data;
    else
        batch->labels = targets->values.data;
    return SN_OK;
}

sn_status sn_rows_read_grad(sn_scratch *scratch, const sn_tensor *grad, size_t rows,
                            const sn_row_format *format, sn_error *error)
{
    size_t given = 0;
    sn_status status = count_rows(&given, grad, format->output, SIZE_MAX, error);

    if (status != SN_OK)
        return status;
    if (given != rows)
        return sn_fail(error, SN_INVALID, "wrong_shape", "grad",
                       "grad has %zu rows, but the forward pass had %zu", given, rows);
    return sn_scratch_take_floats(scratch, grad, false, error);
}
