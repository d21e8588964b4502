/* docs/formats.md gives these bytes. Sites and aggregator must agree on them, whatever their versions. */
#include "server/worker/federation/start.h"

#include <sodium.h>

#define MODEL_DOMAIN "sealnet/v1/start"

static void append_head(sn_buffer *out, const char *tag, size_t size)
{
    sn_buffer_append_text(out, tag);
    sn_buffer_append_u64(out, size);
}

static void append_string(sn_buffer *out, const char *text)
{
    append_head(out, "s", strlen(text));
    sn_buffer_append_text(out, text);
}

/* Not as text, since how a number is spelled depends on the JSON library's version. */
static void append_value(sn_buffer *out, json_t *value)
{
    const double number = json_is_true(value) ? 1 : json_number_value(value);
    const char *key;
    json_t *member;

    if (json_is_object(value)) {
        append_head(out, "o", json_object_size(value));
        json_object_foreach(value, key, member)
        {
            append_string(out, key);
            append_value(out, member);
        }
    } else if (json_is_array(value)) {
        append_head(out, "a", json_array_size(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            append_value(out, json_array_get(value, i));
    } else if (json_is_string(value)) {
        append_string(out, json_string_value(value));
    } else {
        sn_buffer_append_text(out, "n");
        sn_buffer_append(out, &number, sizeof number);
    }
}

static void describe_graph(sn_buffer *out, const sn_model *model)
{
    const nn_network *network = &model->network.values;
    const nn_shape input = network->input;

    sn_buffer_append(out, MODEL_DOMAIN, sizeof MODEL_DOMAIN);
    sn_buffer_append_u64(out, (uint64_t)input.c);
    sn_buffer_append_u64(out, (uint64_t)input.h);
    sn_buffer_append_u64(out, (uint64_t)input.w);
    for (int c = 0; c < input.c; c++) {
        const float scaling[] = {network->mean ? network->mean[c] : 0, network->std ? network->std[c] : 1};
        sn_buffer_append(out, scaling, sizeof scaling);
    }
    append_value(out, model->layers);
}

/* The moments count, since an update at a rate of 0 leaves its rows in them alone. Saved and loaded again,
 * they would pass into a contribution that states nothing of those rows. */
static sn_status hash_tensors(crypto_generichash_state *state, const nn_model *engine, sn_error *error)
{
    sn_scratch values = {0};
    sn_status status = SN_OK;

    for (size_t i = 0; i < nn_tensor_count(engine); i++) {
        const size_t size = nn_tensor_describe(engine, i)->count * sizeof(float);
        if ((status = sn_scratch_reserve(&values, size, error)) != SN_OK)
            break;
        for (nn_slot slot = NN_VALUES; slot <= NN_MOMENT2 && nn_tensor_holds(engine, i, slot); slot++) {
            nn_tensor_read(engine, i, slot, values.data);
            crypto_generichash_update(state, values.data, size);
        }
    }
    sn_scratch_clear(&values);
    return status;
}

sn_status sn_model_digest(sn_digest *out, const sn_model *model, sn_error *error)
{
    crypto_generichash_state state;
    sn_buffer graph = {0};
    nn_error cause;
    sn_status status;

    describe_graph(&graph, model);
    crypto_generichash_init(&state, NULL, 0, sizeof out->bytes);
    if ((status = sn_buffer_status(&graph, error)) == SN_OK &&
        (status = sn_from_engine(nn_tensors_prepare(model->engine, false, &cause), &cause, error)) == SN_OK) {
        crypto_generichash_update(&state, graph.data, graph.size);
        status = hash_tensors(&state, model->engine, error);
    }
    crypto_generichash_final(&state, out->bytes, sizeof out->bytes);
    sodium_memzero(&state, sizeof state);
    sn_buffer_free(&graph);
    return status;
}
