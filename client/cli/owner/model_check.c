#include "client/cli/owner/model_check.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define fail_model(error, ...) sn_fail(error, SN_INVALID, "invalid_model", __VA_ARGS__)

bool is_optimizer_state(const sn_tensor *tensor)
{
    return strncmp(tensor->name, "opt.", strlen("opt.")) == 0;
}

json_t *finite_schedule(const json_t *network)
{
    json_t *schedule = json_object_get(network, "schedule");
    const char *type = json_string_value(json_object_get(schedule, "type"));
    return type && (strcmp(type, "cosine") == 0 || strcmp(type, "poly") == 0) ? schedule : NULL;
}

static sn_status check_tensor(const sn_tensor *tensor, size_t layer_count, sn_error *error)
{
    char *end;
    size_t layer = strtoul(tensor->name, &end, 10);
    if (!is_optimizer_state(tensor) &&
        (!isdigit((unsigned char)*tensor->name) || *end != '.' || layer >= layer_count))
        return fail_model(error, NULL,
                          "the tensor %s is not named after one of the %zu layers, as 0.weight is",
                          tensor->name, layer_count);
    if (sn_dtype_is_integer(tensor->dtype) || tensor->dtype == SN_BOOL)
        return fail_model(error, NULL, "the tensor %s is %s, but weights are floats", tensor->name,
                          sn_dtype_name(tensor->dtype));
    for (size_t i = 0; i < tensor->count; i++)
        if (!isfinite((float)sn_tensor_real_at(tensor, i)))
            return fail_model(error, NULL, "the tensor %s holds NaN or infinity at index %zu", tensor->name,
                              i);
    return SN_OK;
}

sn_status model_check(const json_t *manifest, const sn_body *tensors, sn_error *error)
{
    const json_t *network = json_object_get(manifest, "network"), *schedule = finite_schedule(network);
    size_t layer_count = json_array_size(json_object_get(manifest, "layers"));
    sn_status status = SN_OK;

    if (!json_object_get(network, "input"))
        return fail_model(error, "network.input", "it is missing");
    if (!layer_count)
        return fail_model(error, "layers", "there are none");
    if (schedule && !json_object_get(schedule, "steps"))
        return fail_model(error, "network.schedule.steps",
                          "this schedule needs its length; give it in the network or with --schedule");
    for (size_t i = 0; status == SN_OK && i < tensors->tensor_count; i++)
        status = check_tensor(&tensors->tensors[i], layer_count, error);
    return status;
}
