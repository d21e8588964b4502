#include "server/keeper/datasets/intake.h"

#include <sodium.h>
#include <stdlib.h>

static bool is_labels(const sn_tensor *tensor)
{
    return strcmp(tensor->name, "labels") == 0;
}

static sn_status check_filled(const sn_tensor *tensor, sn_error *error)
{
    if (tensor->count > 0 && tensor->rank > 0)
        return SN_OK;
    return sn_fail(error, SN_INVALID, "wrong_shape", tensor->name, "%s must be a list of at least one row",
                   tensor->name);
}

static sn_status find_tensors(sn_intake *intake, const sn_body *request, sn_error *error)
{
    const sn_tensor *labels = sn_body_find(request, "labels"), *truth = sn_body_find(request, "truth");

    intake->input = sn_body_find(request, "input");
    intake->targets = labels ? labels : truth;
    if (!intake->input)
        return sn_fail(error, SN_INVALID, "missing_field", "input", "input is required");
    if (!intake->targets)
        return sn_fail(error, SN_INVALID, "missing_field", "labels", "labels or truth is required");
    if (labels && truth)
        return sn_fail(error, SN_INVALID, "invalid_value", "truth", "send labels or truth, not both");
    const sn_status status = check_filled(intake->input, error);
    return status == SN_OK ? check_filled(intake->targets, error) : status;
}

/* ---- Shapes ---- */

/* A flat tensor is cut into `rows` rows. */
static sn_status infer_part(sn_row_part *out, const sn_tensor *tensor, size_t rows, sn_error *error)
{
    *out = (sn_row_part){.rank = tensor->rank - 1, .is_bytes = tensor->dtype == SN_U8};
    memcpy(out->shape, tensor->shape + 1, (size_t)out->rank * sizeof *out->shape);
    if (tensor->rank == 1 && tensor->count % rows != 0)
        return sn_fail(error, SN_INVALID, "wrong_shape", tensor->name,
                       "%s has %zu values, which do not make %zu equal rows", tensor->name, tensor->count,
                       rows);
    if (tensor->rank == 1)
        out->shape[out->rank++] = tensor->count / rows;
    if (sn_row_part_values(out) > SN_MAX_ROW_VALUES)
        return sn_fail(error, SN_TOO_LARGE, "too_large", tensor->name,
                       "a row of %s has %zu values, and may have at most %d", tensor->name,
                       sn_row_part_values(out), SN_MAX_ROW_VALUES);
    return SN_OK;
}

static sn_status infer_layout(sn_intake *intake, sn_error *error)
{
    const sn_tensor *input = intake->input, *targets = intake->targets;

    if (input->rank == 1 && targets->rank == 1 && !is_labels(targets))
        return sn_fail(error, SN_INVALID, "wrong_shape", "input",
                       "input and truth are both flat, so their rows cannot be told apart; nest one of them");
    const size_t rows = (input->rank > 1 ? input : targets)->shape[0];
    const sn_status status = infer_part(&intake->layout.input, input, rows, error);
    return status != SN_OK || is_labels(targets) ? status
                                                 : infer_part(&intake->layout.truth, targets, rows, error);
}

static sn_status count_rows(size_t *rows, const sn_tensor *tensor, const sn_row_part *part, sn_error *error)
{
    *rows = tensor->count / sn_row_part_values(part);
    if (sn_tensor_holds_rows(tensor, part->shape, part->rank))
        return SN_OK;
    return sn_fail(error, SN_INVALID, "wrong_shape", tensor->name,
                   "%s has shape %s, but this dataset takes rows of shape %s", tensor->name,
                   sn_shape_print(tensor->shape, tensor->rank).text,
                   sn_shape_print(part->shape, part->rank).text);
}

static sn_status check_shapes(sn_intake *intake, sn_error *error)
{
    static const sn_row_part one_label = {.rank = 1, .shape = {1}};
    const sn_tensor *targets = intake->targets;
    const bool has_truth = intake->layout.truth.rank > 0;
    size_t rows;
    sn_status status;

    if (has_truth == is_labels(targets))
        return sn_fail(error, SN_INVALID, "wrong_targets", targets->name,
                       "this dataset's rows have %s; send that in place of %s",
                       has_truth ? "truth" : "labels", targets->name);
    if ((status = count_rows(&intake->rows, intake->input, &intake->layout.input, error)) != SN_OK ||
        (status = count_rows(&rows, targets, has_truth ? &intake->layout.truth : &one_label, error)) != SN_OK)
        return status;
    if (rows != intake->rows)
        return sn_fail(error, SN_INVALID, "wrong_shape", targets->name, "%s has %zu rows, but input has %zu",
                       targets->name, rows, intake->rows);
    return SN_OK;
}

/* ---- Values ---- */

static sn_tensor row_of(const sn_tensor *tensor, const sn_row_part *part, size_t index)
{
    sn_tensor row = *tensor;

    row.count = sn_row_part_values(part);
    row.data = (const uint8_t *)tensor->data + index * row.count * sn_dtype_size(tensor->dtype);
    return row;
}

static sn_status check_values(const sn_intake *intake, const sn_tensor *tensor, const sn_row_part *part,
                              sn_error *error)
{
    const char *name = tensor->name;

    /* Pixels may join floats. Bytes in float truth are far more likely a one-hot that 255 would ruin. */
    if (part->is_bytes != (tensor->dtype == SN_U8) && (part->is_bytes || tensor != intake->input))
        return sn_fail(error, SN_INVALID, "wrong_dtype", name, "%s is %s, but this dataset holds it as %s",
                       name, sn_dtype_name(tensor->dtype),
                       part->is_bytes ? "U8; send it so, in safetensors" : "floats; send those");
    for (size_t index = 0; tensor->dtype != SN_U8 && index < intake->rows; index++) {
        const sn_tensor row = row_of(tensor, part, index);
        if (sn_tensor_to_floats(intake->scratch, &row, error) == SN_OK)
            continue;
        if (strcmp(error->code, "not_finite") != 0)
            return SN_INVALID;
        return sn_fail(error, SN_INVALID, "not_finite", name,
                       "%s[%zu] holds NaN, infinity or a number too large for a 32-bit float; mend that row, "
                       "or leave it out",
                       name, index);
    }
    return SN_OK;
}

static sn_status check_labels(const sn_tensor *labels, sn_error *error)
{
    if (!sn_dtype_is_integer(labels->dtype))
        return sn_fail(error, SN_INVALID, "wrong_dtype", "labels", "labels is %s; it must be an integer type",
                       sn_dtype_name(labels->dtype));
    for (size_t i = 0; i < labels->count; i++)
        if ((uint64_t)sn_tensor_integer_at(labels, i) > INT32_MAX)
            return sn_fail(error, SN_INVALID, "label_out_of_range", "labels",
                           "labels[%zu] is out of range; a label must be from 0 to %d", i, INT32_MAX);
    return SN_OK;
}

static sn_status reserve_scratch(sn_intake *intake, sn_error *error)
{
    const size_t input = sn_row_part_values(&intake->layout.input);
    const size_t truth = sn_row_part_values(&intake->layout.truth);

    intake->scratch_size = (input > truth ? input : truth) * sizeof(float);
    intake->scratch = malloc(intake->scratch_size);
    return intake->scratch ? SN_OK : sn_fail_memory(error);
}

sn_status sn_intake_read(sn_intake *out, const sn_body *request, const sn_row_layout *layout, sn_error *error)
{
    sn_status status;

    *out = (sn_intake){.layout = *layout};
    if ((status = find_tensors(out, request, error)) != SN_OK ||
        (layout->input.rank == 0 && (status = infer_layout(out, error)) != SN_OK) ||
        (status = check_shapes(out, error)) != SN_OK || (status = reserve_scratch(out, error)) != SN_OK ||
        (status = check_values(out, out->input, &out->layout.input, error)) != SN_OK)
        return status;
    return is_labels(out->targets) ? check_labels(out->targets, error)
                                   : check_values(out, out->targets, &out->layout.truth, error);
}

/* Through the scratch, since `out` is not aligned. */
static void copy_part(uint8_t *out, float *scratch, const sn_tensor *tensor, const sn_row_part *part,
                      size_t index)
{
    const sn_tensor row = row_of(tensor, part, index);
    const bool is_as_stored = part->is_bytes || tensor->dtype == SN_F32;
    sn_error checked_before;

    if (!is_as_stored)
        (void)!sn_tensor_to_floats(scratch, &row, &checked_before);
    memcpy(out, is_as_stored ? row.data : scratch, sn_row_part_size(part));
}

static void fill(const void *context, uint8_t *row, size_t index)
{
    const sn_intake *intake = context;
    uint8_t *target = row + sn_row_part_size(&intake->layout.input);

    copy_part(row, intake->scratch, intake->input, &intake->layout.input, index);
    if (intake->layout.truth.rank)
        copy_part(target, intake->scratch, intake->targets, &intake->layout.truth, index);
    else
        memcpy(target, &(int32_t){(int32_t)sn_tensor_integer_at(intake->targets, index)}, sizeof(int32_t));
}

sn_row_source sn_intake_source(const sn_intake *intake)
{
    return (sn_row_source){fill, intake};
}

void sn_intake_clear(sn_intake *intake)
{
    if (intake->scratch)
        sodium_memzero(intake->scratch, intake->scratch_size);
    free(intake->scratch);
    *intake = (sn_intake){0};
}
