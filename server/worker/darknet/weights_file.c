#include "server/worker/darknet/weights_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/codec.h"
#include "proto/fields.h"
#include "server/worker/weights.h"

enum { HEADER_SIZE = 20 };

/* ---- Where each tensor stands ---- */

/* A run of floats that the file, the model or both have. The one that lacks it takes it for zeros. */
typedef struct {
    size_t layer, count;
    const nn_tensor_info *info; /* NULL if the model lacks it */
    size_t tensor;
    bool in_file, is_matrix;
} piece;

enum { MAX_PIECES = 5 };

typedef struct {
    piece pieces[MAX_PIECES];
    size_t count;
    size_t layer, first, end; /* the layer, and its tensors */
} layer_map;

static bool has_type(const sn_model *model, size_t layer, const char *type)
{
    return strcmp(json_string_value(json_object_get(json_array_get(model->layers, layer), "type")), type) ==
           0;
}

/* Adds the layer's tensor of this name, if it has one. */
static piece *map_tensor(layer_map *map, const sn_model *model, const char *name)
{
    for (size_t i = map->first; i < map->end; i++) {
        const nn_tensor_info *info = nn_tensor_describe(model->engine, i);
        if (strcmp(strchr(info->name, '.') + 1, name) != 0)
            continue;
        map->pieces[map->count] = (piece){map->layer, info->count, info, i, true, info->rank > 1};
        return &map->pieces[map->count++];
    }
    return NULL;
}

static void map_weighted(layer_map *map, const sn_model *model, bool weight_first)
{
    const size_t outputs = (size_t)nn_model_layer_shape(model->engine, map->layer).c;

    if (!map_tensor(map, model, "bn.bias") && !map_tensor(map, model, "bias"))
        map->pieces[map->count++] = (piece){.layer = map->layer, .count = outputs, .in_file = true};
    if (weight_first)
        map_tensor(map, model, "weight");
    for (const char *const *name = SN_NAMES("bn.weight", "bn.running_mean", "bn.running_var"); *name; name++)
        map_tensor(map, model, *name);
    if (!weight_first)
        map_tensor(map, model, "weight");
}

static void map_batchnorm(layer_map *map, const sn_model *model)
{
    piece *bias = map_tensor(map, model, "bias");

    if (bias)
        bias->in_file = false;
    for (const char *const *name = SN_NAMES("weight", "running_mean", "running_var"); *name; name++)
        map_tensor(map, model, *name);
}

/* Moves on to the next layer that has tensors, from a map that starts as all zeros. False past the last. A
 * layer that the format cannot hold has no pieces. */
static bool map_next_layer(layer_map *map, const sn_model *model)
{
    const size_t tensors = nn_tensor_count(model->engine);

    if (map->end == tensors)
        return false;
    const size_t layer = nn_tensor_describe(model->engine, map->end)->layer;
    const bool is_grouped =
        json_integer_value(json_object_get(json_array_get(model->layers, layer), "groups")) > 1;

    *map = (layer_map){.layer = layer, .first = map->end, .end = map->end};
    while (map->end < tensors && nn_tensor_describe(model->engine, map->end)->layer == layer)
        map->end++;
    if (has_type(model, layer, "conv") || (has_type(model, layer, "deconv") && !is_grouped))
        map_weighted(map, model, false);
    else if (has_type(model, layer, "dense"))
        map_weighted(map, model, true);
    else if (has_type(model, layer, "batchnorm"))
        map_batchnorm(map, model);
    return true;
}

int64_t sn_darknet_count_floats(const sn_model *model, size_t first, size_t end)
{
    int64_t floats = 0;

    for (layer_map map = {0}; map_next_layer(&map, model);)
        for (size_t i = 0; map.layer >= first && map.layer < end && i < map.count; i++)
            floats += map.pieces[i].in_file ? (int64_t)map.pieces[i].count : 0;
    return floats;
}

static sn_status cannot_hold(size_t layer, const char *what, sn_error *error)
{
    sn_error_set(error, SN_CONFLICT, "unsupported_format", NULL,
                 "a darknet weights file cannot hold layer %zu, as it has no %s; use safetensors", layer,
                 what);
    sn_error_within(error, "layers[%zu]", layer);
    return SN_CONFLICT;
}

static sn_status check_layers(const sn_model *model, sn_error *error)
{
    for (layer_map map = {0}; map_next_layer(&map, model);) {
        const char *type =
            json_string_value(json_object_get(json_array_get(model->layers, map.layer), "type"));
        if (map.count == 0)
            return cannot_hold(map.layer, has_type(model, map.layer, "deconv") ? "deconv with groups" : type,
                               error);
    }
    return SN_OK;
}

/* ---- Moving the floats ---- */

typedef struct {
    sn_model *model;
    const sn_darknet_layout *layout;
    uint8_t *file; /* of the model's first layer; written only by export_piece */
    bool dense_is_transposed;
    sn_scratch values, transposed;
} transfer;

typedef sn_status piece_action(transfer *job, const piece *part, uint8_t *place, sn_error *error);

static sn_status for_each_piece(transfer *job, piece_action *act, sn_error *error)
{
    uint8_t *place = job->file;
    sn_status status = SN_OK;

    for (layer_map map = {0}; status == SN_OK && map_next_layer(&map, job->model);) {
        for (size_t i = 0; status == SN_OK && i < map.count; i++) {
            status = act(job, &map.pieces[i], place, error);
            place += map.pieces[i].in_file ? map.pieces[i].count * sizeof(float) : 0;
        }
    }
    return status;
}

static bool is_transposed(const transfer *job, const piece *part)
{
    return part->is_matrix &&
           (has_type(job->model, part->layer, "dense") ? job->dense_is_transposed
                                                       : job->layout->flipped[part->layer]);
}

/* From [rows, columns] to [columns, rows], a band of rows at a time so that both stay in the cache. */
static void transpose(uint8_t *out, const uint8_t *in, size_t rows, size_t columns)
{
    enum { BAND = 16 };

    for (size_t top = 0; top < rows; top += BAND)
        for (size_t column = 0; column < columns; column++)
            for (size_t row = top; row < rows && row < top + BAND; row++)
                memcpy(out + (column * rows + row) * sizeof(float),
                       in + (row * columns + column) * sizeof(float), sizeof(float));
}

static bool is_zero(const uint8_t *floats, size_t count)
{
    float value = 0;

    for (size_t i = 0; value == 0 && i < count; i++)
        memcpy(&value, floats + i * sizeof value, sizeof value);
    return value == 0;
}

static sn_status prepare(sn_model *model, sn_error *error)
{
    nn_error cause;

    return sn_from_engine(nn_tensors_prepare(model->engine, false, &cause), &cause, error);
}

/* ---- Reading ---- */

/* Leaves the piece's checked values in `job->values`. */
static sn_status check_piece(transfer *job, const piece *part, uint8_t *place, sn_error *error)
{
    const size_t size = part->count * sizeof(float);
    sn_tensor tensor;
    sn_status status;

    if (!part->info)
        return is_zero(place, part->count)
                   ? SN_OK
                   : sn_fail(error, SN_INVALID, "invalid_value", NULL,
                             "the file has a bias for layer %zu, which has none", part->layer);
    if (!part->in_file) {
        if ((status = sn_scratch_reserve(&job->values, size, error)) == SN_OK)
            memset(job->values.data, 0, size);
        return status;
    }
    if ((status = sn_tensor_describe(&tensor, part->info->name, SN_F32, 1, &part->count, error)) != SN_OK)
        return status;
    tensor.data = place;
    if (is_transposed(job, part)) {
        if ((status = sn_scratch_reserve(&job->transposed, size, error)) != SN_OK)
            return status;
        transpose(job->transposed.data, place, part->count / part->info->shape[0], part->info->shape[0]);
        tensor.data = job->transposed.data;
    }
    return sn_weights_convert(&job->values, &tensor, part->info, NN_VALUES, error);
}

static sn_status import_piece(transfer *job, const piece *part, uint8_t *place, sn_error *error)
{
    sn_status status = check_piece(job, part, place, error);

    if (status == SN_OK && part->info)
        nn_tensor_write(job->model->engine, part->tensor, NN_VALUES, job->values.data);
    return status;
}

/* The oldest files begin with three floats, which read as huge versions. */
static size_t read_header(bool *dense_is_transposed, sn_bytes file)
{
    sn_reader reader = sn_reader_of(file);
    int32_t version[2];

    if (!sn_take_copy(&reader, sizeof version, version))
        return HEADER_SIZE;
    const int64_t major = version[0], minor = version[1];
    *dense_is_transposed = major > 1000 || minor > 1000;
    return 10 * major + minor >= 2 && major < 1000 && minor < 1000 ? HEADER_SIZE
                                                                   : HEADER_SIZE - sizeof(int32_t);
}

static sn_status find_own_floats(transfer *job, sn_bytes file, sn_error *error)
{
    const sn_darknet_layout *layout = job->layout;
    const uint64_t header = read_header(&job->dense_is_transposed, file);
    const uint64_t floats =
        (uint64_t)(layout->before + sn_darknet_count_floats(job->model, 0, SIZE_MAX) + layout->after);
    const uint64_t needed = header + floats * sizeof(float);

    if (file.size != needed)
        return sn_fail(error, SN_INVALID, "wrong_size", NULL,
                       "the weights file has %zu bytes, but %s needs %" PRIu64 ": a header of %" PRIu64
                       ", and %" PRIu64 " floats",
                       file.size, layout->before || layout->after ? "the whole cfg" : "the network", needed,
                       header, floats);
    job->file = (uint8_t *)file.data + header + (uint64_t)layout->before * sizeof(float);
    return SN_OK;
}

/* Converting twice keeps it all or nothing, in the memory of the largest tensor. */
sn_status sn_darknet_read_weights(sn_model *model, const sn_darknet_layout *layout, sn_bytes file,
                                  sn_error *error)
{
    transfer job = {.model = model, .layout = layout};
    json_t *every_tensor = sn_model_index_tensors(model);
    sn_status status = every_tensor ? check_layers(model, error) : sn_fail_memory(error);

    if (status == SN_OK && (status = find_own_floats(&job, file, error)) == SN_OK &&
        (status = prepare(model, error)) == SN_OK &&
        (status = for_each_piece(&job, check_piece, error)) == SN_OK &&
        (status = for_each_piece(&job, import_piece, error)) == SN_OK) {
        json_decref(model->given);
        model->given = json_incref(every_tensor);
    }
    json_decref(every_tensor);
    sn_scratch_clear(&job.values);
    sn_scratch_clear(&job.transposed);
    return status;
}

/* ---- Writing ---- */

static sn_status export_piece(transfer *job, const piece *part, uint8_t *place, sn_error *error)
{
    const size_t size = part->count * sizeof(float);

    if (!part->info) {
        memset(place, 0, size);
        return SN_OK;
    }
    if (part->in_file && !is_transposed(job, part)) {
        nn_tensor_read(job->model->engine, part->tensor, NN_VALUES, place);
        return SN_OK;
    }
    sn_status status = sn_scratch_reserve(&job->values, size, error);
    if (status != SN_OK)
        return status;
    nn_tensor_read(job->model->engine, part->tensor, NN_VALUES, job->values.data);
    if (part->in_file)
        transpose(place, job->values.data, part->info->shape[0], part->count / part->info->shape[0]);
    else if (!is_zero(job->values.data, part->count))
        return cannot_hold(part->layer, "bias for a batchnorm layer, and this one's is not 0", error);
    return SN_OK;
}

/* darknet divides the rows seen by the batch, to find its place in the schedule. */
static void write_header(uint8_t *out, const sn_model *model)
{
    static const int32_t version[] = {0, 2, 0};
    const uint64_t seen =
        (uint64_t)nn_model_progress(model->engine).step * (uint64_t)model->network.values.settings.batch;

    memcpy(out, version, sizeof version);
    memcpy(out + sizeof version, &seen, sizeof seen);
}

sn_status sn_darknet_write_weights(sn_body *reply, sn_model *model, const sn_darknet_layout *layout,
                                   sn_error *error)
{
    const size_t size = HEADER_SIZE + (size_t)sn_darknet_count_floats(model, 0, SIZE_MAX) * sizeof(float);
    void *file;
    sn_status status;

    if ((status = check_layers(model, error)) != SN_OK || (status = prepare(model, error)) != SN_OK ||
        (status = sn_body_allocate(reply, &file, SN_FILE_TENSOR, SN_U8, 1, &size, error)) != SN_OK)
        return status;
    write_header(file, model);

    transfer job = {.model = model, .layout = layout, .file = (uint8_t *)file + HEADER_SIZE};
    status = for_each_piece(&job, export_piece, error);
    sn_scratch_clear(&job.values);
    return status;
}
