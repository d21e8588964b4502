#include "client/cli/data/scaling.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/interrupt.h"
#include "client/cli/report.h"

/* Welford's running figures, which stay exact for a small spread around a large mean. */
typedef struct {
    double count, mean, squares;
} moments;

static void add_value(moments *so_far, double value)
{
    double distance = value - so_far->mean;
    so_far->count++;
    so_far->mean += distance / so_far->count;
    so_far->squares += distance * (value - so_far->mean);
}

static json_t *describe(const moments *channels, size_t count)
{
    json_t *means = json_array(), *deviations = json_array();
    json_t *scaling = json_pack("{so so}", "mean", means, "std", deviations);
    bool ok = scaling != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        double deviation = sqrt(channels[i].squares / channels[i].count);
        ok = json_array_append_new(means, json_real(channels[i].mean)) == 0 &&
             json_array_append_new(deviations, json_real(deviation >= FLT_MIN ? deviation : 1)) == 0;
    }
    if (ok || fail_memory())
        return scaling;
    json_decref(scaling);
    return NULL;
}

typedef bool row_source(const dataset *data, size_t row, float *out);

static bool read_inputs(const dataset *data, size_t row, float *out)
{
    const table *inputs = &data->inputs;
    if (!inputs->read_row(inputs, row, out))
        return false;
    /* From the end, each float overwrites only bytes that are done with. */
    for (size_t i = shape_count(&inputs->shape); inputs->dtype == SEALNET_U8 && i--;)
        out[i] = (float)((const uint8_t *)out)[i] / 255;
    return true;
}

static bool read_targets(const dataset *data, size_t row, float *out)
{
    return data->answers->read_targets(data->answers, dataset_answer_row(data, row), out);
}

static json_t *measure(const dataset *data, row_source *read, size_t width, size_t count)
{
    moments *channels = calloc(count, sizeof *channels);
    float *values = calloc(width, sizeof *values);
    bool ok = (channels && values) || fail_memory();
    for (size_t i = 0, area = width / count; ok && i < data->used.count; i++) {
        ok = !interrupt_requested() && read(data, data->used.rows[i], values);
        for (size_t at = 0; ok && at < area * count; at++)
            add_value(&channels[at / area], values[at]);
    }
    json_t *scaling = ok ? describe(channels, count) : NULL;
    free(channels);
    free(values);
    return scaling;
}

json_t *scaling_of_inputs(const dataset *data, size_t channels)
{
    return measure(data, read_inputs, shape_count(&data->inputs.shape), channels);
}

json_t *scaling_of_targets(const dataset *data)
{
    return measure(data, read_targets, data->answers->target_count, data->answers->target_count);
}

static double figure(const json_t *scaling, const char *name, size_t column, double fallback)
{
    const json_t *value = json_array_get(json_object_get(scaling, name), column);
    return json_is_number(value) ? json_number_value(value) : fallback;
}

double scaling_apply(const json_t *scaling, size_t column, double value)
{
    return (value - figure(scaling, "mean", column, 0)) / figure(scaling, "std", column, 1);
}

double scaling_undo(const json_t *scaling, size_t column, double value)
{
    return value * figure(scaling, "std", column, 1) + figure(scaling, "mean", column, 0);
}
