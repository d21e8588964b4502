#include "server/worker/darknet/layout.h"

#include "server/worker/record.h"

#define FIELD "darknet"
#define MAX_FLOATS ((int64_t)1 << 60) /* as the engine allows; twice this many still fit 64 bits as bytes */

sn_status sn_darknet_layout_store(json_t *manifest, const sn_darknet_layout *layout, sn_error *error)
{
    json_t *flipped = json_array();

    for (int i = 0; i < NN_MAX_LAYERS; i++)
        if (layout->flipped[i])
            flipped = sn_list_push(flipped, json_integer(i));
    if (flipped && json_array_size(flipped) == 0 && layout->before == 0 && layout->after == 0) {
        json_decref(flipped);
        return SN_OK;
    }
    json_t *stored = json_pack("{sI sI so}", "before", (json_int_t)layout->before, "after",
                               (json_int_t)layout->after, "flipped", flipped);
    return json_object_set_new(manifest, FIELD, stored) == 0 ? SN_OK : sn_fail_memory(error);
}

sn_status sn_darknet_layout_restore(sn_darknet_layout *out, const json_t *manifest, sn_error *error)
{
    json_t *stored = NULL, *flipped = NULL;
    sn_status status;

    *out = (sn_darknet_layout){0};
    if ((status = sn_field_object(&stored, manifest, FIELD, error)) != SN_OK ||
        (status = sn_field_integer(&out->before, stored, "before", 0, MAX_FLOATS, error)) != SN_OK ||
        (status = sn_field_integer(&out->after, stored, "after", 0, MAX_FLOATS, error)) != SN_OK ||
        (status = sn_field_list(&flipped, stored, "flipped", 0, NN_MAX_LAYERS, error)) != SN_OK)
        return status;
    for (size_t i = 0; status == SN_OK && i < json_array_size(flipped); i++) {
        int64_t layer = 0;
        status = sn_value_integer(&layer, json_array_get(flipped, i), "flipped", 0, NN_MAX_LAYERS - 1, error);
        if (status == SN_OK)
            out->flipped[layer] = true;
    }
    return status;
}
