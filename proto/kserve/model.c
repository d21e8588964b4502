/* A session's description, as a model's metadata and readiness. */
#include "proto/kserve/kserve.h"

#include "proto/policy.h"

/* A tensor of any number of rows. Takes over `row`, the shape of one. */
static json_t *declare(const char *name, const char *datatype, json_t *row)
{
    if (json_array_insert_new(row, 0, json_integer(-1)) == 0)
        return json_pack("{ss ss so}", "name", name, "datatype", datatype, "shape", row);
    json_decref(row);
    return NULL;
}

static int count_top(const json_t *row)
{
    double classes = 1;

    for (size_t i = 0; i < json_array_size(row); i++)
        classes *= json_number_value(json_array_get(row, i));
    return classes >= 1 && classes < SN_TOP_COUNT ? (int)classes : SN_TOP_COUNT;
}

static json_t *declare_outputs(sn_output_policy allowed, json_t *row)
{
    json_t *labels = declare("labels", "INT64", json_array());

    if (allowed == SN_OUTPUT_LABEL)
        return json_pack("[o]", labels);
    return json_pack("[oo]", labels,
                     allowed == SN_OUTPUT_TOP ? declare("top", "INT64", json_pack("[i]", count_top(row)))
                                              : declare("scores", "FP32", json_copy(row)));
}

sn_status sn_kserve_metadata(json_t **out, const char *model, const json_t *description, sn_error *error)
{
    const json_t *shapes = json_object_get(description, "shapes");
    json_t *input = json_object_get(json_object_get(description, "network"), "input");
    sn_policy policy;

    *out = NULL;
    if (json_array_size(shapes) == 0)
        return sn_fail(error, SN_CONFLICT, "wrong_state", NULL,
                       "the session has no layers; add some, or load a model");
    sn_status status = sn_policy_from_json(&policy, NULL, json_object_get(description, "policy"), error);
    if (status != SN_OK)
        return status;
    *out = json_pack("{ss s[s] ss s[o] so}", "name", model, "versions", SN_KSERVE_MODEL_VERSION, "platform",
                     "sealnet", "inputs", declare("input", "FP32", json_copy(input)), "outputs",
                     declare_outputs(policy.output, json_array_get(shapes, json_array_size(shapes) - 1)));
    return *out ? SN_OK : sn_fail_memory(error);
}

/* Why a model should be sent no rows, or NULL. The first rows would end building, whatever is still missing.
 */
static const char *find_obstacle(const json_t *description, const sn_policy *policy)
{
    const char *state = json_string_value(json_object_get(description, "state"));
    const json_t *rows_left = json_object_get(description, "rows_left");

    if (!state || strcmp(state, "ready") != 0)
        return "the session is still building; load a model, or call its workspace route";
    if (sn_policy_has_expired(policy))
        return "its policy has expired";
    return json_is_integer(rows_left) && json_integer_value(rows_left) == 0 ? "its max_rows is used up"
                                                                            : NULL;
}

sn_status sn_kserve_readiness(json_t **out, const char *model, const json_t *description, sn_error *error)
{
    sn_policy policy;
    sn_status status = sn_policy_from_json(&policy, NULL, json_object_get(description, "policy"), error);

    *out = NULL;
    if (status != SN_OK)
        return status;
    const char *obstacle = find_obstacle(description, &policy);
    if (obstacle)
        return sn_fail(error, SN_CONFLICT, "not_ready", NULL, "the model is not ready: %s", obstacle);
    *out = json_pack("{ss sb}", "name", model, "ready", true);
    return *out ? SN_OK : sn_fail_memory(error);
}
