#include "server/worker/model.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "server/worker/layer_json.h"

_Static_assert(SN_RANDOM_KEY_SIZE == crypto_stream_chacha20_KEYBYTES, "the random key is ChaCha20's");

sn_status sn_from_engine(nn_status status, const nn_error *cause, sn_error *error)
{
    switch (status) {
    case NN_OK:
        return SN_OK;
    case NN_INVALID:
        return sn_fail(error, SN_INVALID, "invalid_value", cause->field, "%s", cause->message);
    case NN_TOO_LARGE:
        return sn_fail(error, SN_TOO_LARGE, "too_large", cause->field, "%s", cause->message);
    case NN_WRONG_ORDER:
        return sn_fail(error, SN_CONFLICT, "wrong_order", cause->field, "%s", cause->message);
    case NN_DIVERGED:
        return sn_fail(error, SN_DIVERGED, "diverged", cause->field, "%s", cause->message);
    case NN_NO_MEMORY:
        break;
    }
    return sn_fail_memory(error);
}

static void store_le64(uint8_t out[8], uint64_t value)
{
    for (int i = 0; i < 8; i++)
        out[i] = (uint8_t)(value >> (8 * i));
}

/* The stream's number is the nonce, so no stream tells anything of another: a caller who sees dropout's masks
 * learns nothing of the initial weights. */
static void random_stream(void *key, uint64_t stream, void *out, size_t size)
{
    uint8_t nonce[crypto_stream_chacha20_NONCEBYTES];

    store_le64(nonce, stream);
    crypto_stream_chacha20(out, size, nonce, key);
}

/* Asking the system for every byte would be slow, so each call expands a fresh key of the system's. */
static void secret_random(void *out, size_t size)
{
    uint8_t key[SN_RANDOM_KEY_SIZE];

    randombytes_buf(key, sizeof key);
    random_stream(key, 0, out, size);
    sodium_memzero(key, sizeof key);
}

/* Seeded runs repeat across releases only while this stays as it is. */
static void key_from_seed(uint8_t key[SN_RANDOM_KEY_SIZE], int64_t seed)
{
    static const char purpose[] = "sealnet model seed";
    uint8_t bytes[8];

    store_le64(bytes, (uint64_t)seed);
    crypto_generichash(key, SN_RANDOM_KEY_SIZE, bytes, sizeof bytes, (const uint8_t *)purpose,
                       sizeof purpose - 1);
}

static sn_status start_engine(sn_model *model, nn_host host, sn_error *error)
{
    nn_error cause;

    host.random = random_stream;
    host.random_context = model->random_key;
    host.secret_random = secret_random;
    return sn_from_engine(nn_model_new(&model->engine, &model->network.values, &host, &cause), &cause, error);
}

sn_status sn_model_new(sn_model **out, sn_network *network, const uint8_t *random_key, const nn_host *host,
                       sn_error *error)
{
    sn_model *model = calloc(1, sizeof *model);

    *out = NULL;
    if (!model) {
        sn_network_clear(network);
        return sn_fail_memory(error);
    }
    model->network = *network;
    *network = (sn_network){0};
    if (random_key)
        memcpy(model->random_key, random_key, SN_RANDOM_KEY_SIZE);
    else if (model->network.has_seed)
        key_from_seed(model->random_key, model->network.seed);
    else
        randombytes_buf(model->random_key, SN_RANDOM_KEY_SIZE);

    model->layers = json_array();
    model->given = json_object();
    sn_status status =
        model->layers && model->given ? start_engine(model, *host, error) : sn_fail_memory(error);
    if (status != SN_OK) {
        sn_model_free(model);
        return status;
    }
    *out = model;
    return SN_OK;
}

sn_status sn_model_build(sn_model **out, const json_t *network, const json_t *layers,
                         const uint8_t *random_key, const nn_host *host, sn_error *error)
{
    sn_network parsed;
    sn_status status = sn_network_from_json(&parsed, network, error);

    *out = NULL;
    if (status != SN_OK || (status = sn_model_new(out, &parsed, random_key, host, error)) != SN_OK) {
        sn_error_within(error, "network");
        return status;
    }
    if ((status = sn_model_add_layers(*out, layers, error)) != SN_OK) {
        sn_model_free(*out);
        *out = NULL;
    }
    return status;
}

void sn_model_free(sn_model *model)
{
    if (!model)
        return;
    nn_model_free(model->engine);
    sn_network_clear(&model->network);
    json_decref(model->layers);
    json_decref(model->given);
    sodium_memzero(model, sizeof *model);
    free(model);
}

/* A network may end at either of these layers, and neither changes the shape. */
static sn_status check_classes(const sn_model *model, nn_layer_type next, sn_error *error)
{
    const size_t classes = json_array_size(json_object_get(model->network.json, "classes"));
    const size_t outputs = nn_shape_size(nn_model_output_shape(model->engine));

    if ((next == NN_LAYER_SOFTMAX || next == NN_LAYER_COST) && classes > outputs)
        return sn_fail(error, SN_INVALID, "too_many_classes", NULL,
                       "the network names %zu classes, but this %s has only %zu outputs", classes,
                       nn_layer_names[next], outputs);
    return SN_OK;
}

static sn_status add_parsed(sn_model *model, const nn_layer *layer, sn_error *error)
{
    nn_error cause;

    /* The description goes first, because only that can be taken back. */
    if (json_array_append_new(model->layers, sn_layer_to_json(layer)) != 0)
        return sn_fail_memory(error);
    sn_status status = sn_from_engine(nn_model_add(model->engine, layer, &cause), &cause, error);
    if (status != SN_OK)
        json_array_remove(model->layers, json_array_size(model->layers) - 1);
    return status;
}

sn_status sn_model_add_layer(sn_model *model, const json_t *layer, sn_error *error)
{
    nn_layer parsed;
    sn_status status = sn_layer_from_json(&parsed, layer, error);

    if (status != SN_OK)
        return status;
    if ((status = check_classes(model, parsed.type, error)) == SN_OK)
        status = add_parsed(model, &parsed, error);
    sn_layer_clear(&parsed);
    return status;
}

sn_status sn_model_add_layers(sn_model *model, const json_t *layers, sn_error *error)
{
    if (layers && !json_is_array(layers))
        return sn_fail(error, SN_INVALID, "wrong_type", "layers", "layers must be a list of objects");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        sn_status status = sn_model_add_layer(model, json_array_get(layers, i), error);
        if (status != SN_OK) {
            sn_error_within(error, "layers[%zu]", i);
            return status;
        }
    }
    return SN_OK;
}

sn_status sn_model_carry_tensor(sn_model *fresh, const sn_model *old, size_t index, sn_scratch *scratch,
                                sn_error *error)
{
    const nn_tensor_info *was = nn_tensor_describe(old->engine, index);
    const nn_tensor_info *is = nn_tensor_describe(fresh->engine, index);
    nn_error cause;

    if (!sn_shapes_agree(was->shape, was->rank, is->shape, is->rank))
        return sn_fail(error, SN_CONFLICT, "wrong_state", "input",
                       "%s has been set with shape %s, but this input would make it %s; start a new session",
                       was->name, sn_shape_print(was->shape, was->rank).text,
                       sn_shape_print(is->shape, is->rank).text);
    sn_status status = sn_from_engine(nn_tensors_prepare(fresh->engine, false, &cause), &cause, error);
    if (status != SN_OK || (status = sn_scratch_reserve(scratch, was->count * sizeof(float), error)) != SN_OK)
        return status;
    nn_tensor_read(old->engine, index, NN_VALUES, scratch->data);
    nn_tensor_write(fresh->engine, index, NN_VALUES, scratch->data);
    return SN_OK;
}

json_t *sn_model_index_tensors(const sn_model *model)
{
    json_t *index = json_object();

    for (size_t i = 0; index && i < nn_tensor_count(model->engine); i++) {
        const char *name = nn_tensor_describe(model->engine, i)->name;
        if (json_object_set_new(index, name, json_integer((json_int_t)i)) != 0) {
            json_decref(index);
            return NULL;
        }
    }
    return index;
}
