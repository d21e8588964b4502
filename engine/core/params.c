#include "engine/core/params.h"

#include <stdlib.h>
#include <string.h>

/* Arrays made together share a block, so that even small ones sit on huge pages. */
struct nn_block {
    _Alignas(NN_ALIGNMENT) nn_block *next;
    size_t bytes;
};

typedef enum { VALUES, COMMITTED, GRAD, MOMENT1, MOMENT2, ANCHOR } array_kind;

/* Where the tensor keeps that array, or NULL if it has none. */
static float **array_of(nn_param *param, array_kind kind)
{
    if (kind == VALUES)
        return &param->values;
    if (kind == COMMITTED)
        return param->is_statistic ? &param->committed : NULL;
    if (!param->info.trainable)
        return NULL;
    if (kind == ANCHOR)
        return &param->anchor;
    return kind == GRAD ? &param->grad : &param->moments[kind - MOMENT1];
}

static void carve_missing(nn_params *params, nn_carver *carver, array_kind first, array_kind last)
{
    for (array_kind kind = first; kind <= last; kind++) {
        for (size_t i = 0; i < params->count; i++) {
            float **array = array_of(&params->items[i], kind);
            if (array && !*array)
                *array = nn_carve_floats(carver, params->items[i].info.count);
        }
    }
}

static nn_status make_missing(nn_params *params, array_kind first, array_kind last, nn_error *error)
{
    nn_carver carver = {0};

    carve_missing(params, &carver, first, last);
    if (carver.used == 0)
        return NN_OK;
    nn_block *block = nn_allocate(nn_plus(sizeof *block, carver.used));
    if (!block)
        return nn_fail_memory(error);
    *block = (nn_block){.next = params->blocks, .bytes = carver.used};
    params->blocks = block;
    params->bytes += block->bytes;
    carver = (nn_carver){.base = memset(block + 1, 0, block->bytes)};
    carve_missing(params, &carver, first, last);
    return NN_OK;
}

size_t nn_params_bytes(const nn_params *params, int extra_arrays)
{
    size_t bytes = 0;

    for (size_t i = 0; i < params->count; i++) {
        const nn_param *param = &params->items[i];
        const size_t arrays = 1 + param->is_statistic + (param->info.trainable ? (size_t)extra_arrays : 0);
        bytes = nn_plus(bytes, nn_times(arrays, nn_padded(nn_times(param->info.count, sizeof(float)))));
    }
    return bytes;
}

size_t nn_params_trainable(const nn_params *params)
{
    size_t count = 0;

    for (size_t i = 0; i < params->count; i++)
        count += params->items[i].info.trainable ? params->items[i].info.count : 0;
    return count;
}

/* Weights are drawn in the wire's order, so that a seed gives the same model on every back end. */
static void initialise(nn_param *param, size_t index, const nn_host *host, uint32_t *noise)
{
    const size_t count = param->info.count;

    if (!nn_is_weight(param)) {
        for (size_t i = 0; i < count; i++)
            param->values[i] = param->initial;
        if (param->is_statistic)
            memcpy(param->committed, param->values, count * sizeof(float));
        return;
    }
    host->random(host->random_context, index, noise, count * sizeof *noise);
    nn_param_pack(param, param->values, noise);
    for (size_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, &param->values[i], sizeof bits);
        param->values[i] = (float)bits * 0x1p-31F * param->initial;
    }
}

nn_status nn_params_make_values(nn_params *params, const nn_host *host, nn_error *error)
{
    size_t first = params->count, largest = 0;

    for (; first > 0 && !params->items[first - 1].values; first--)
        largest = nn_max(largest, params->items[first - 1].info.count);
    if (first == params->count)
        return NN_OK;

    uint32_t *noise = nn_allocate(largest * sizeof *noise);
    if (!noise)
        return nn_fail_memory(error);
    const nn_status status = make_missing(params, VALUES, COMMITTED, error);
    for (size_t i = first; status == NN_OK && i < params->count; i++)
        initialise(&params->items[i], i, host, noise);
    explicit_bzero(noise, largest * sizeof *noise);
    free(noise);
    params->version++;
    return status;
}

nn_status nn_params_make_grads(nn_params *params, nn_error *error)
{
    return make_missing(params, GRAD, GRAD, error);
}

nn_status nn_params_make_moments(nn_params *params, int count, nn_error *error)
{
    return make_missing(params, MOMENT1, count == 1 ? MOMENT1 : MOMENT2, error);
}

nn_status nn_params_anchor(nn_params *params, nn_error *error)
{
    const nn_status status = make_missing(params, ANCHOR, ANCHOR, error);

    for (size_t i = 0; status == NN_OK && i < params->count; i++) {
        const nn_param *param = &params->items[i];
        if (param->anchor)
            memcpy(param->anchor, param->values, param->info.count * sizeof(float));
    }
    return status;
}

static void clear(nn_params *params, array_kind kind)
{
    for (size_t i = 0; i < params->count; i++) {
        float **array = array_of(&params->items[i], kind);
        if (array && *array)
            memset(*array, 0, params->items[i].info.count * sizeof(float));
    }
}

void nn_params_clear_grads(nn_params *params)
{
    clear(params, GRAD);
}

void nn_params_clear_moments(nn_params *params)
{
    clear(params, MOMENT1);
    clear(params, MOMENT2);
}

static void copy_statistics(nn_params *params, array_kind to, array_kind from)
{
    for (size_t i = 0; i < params->count; i++) {
        nn_param *param = &params->items[i];
        if (param->is_statistic && param->values)
            memcpy(*array_of(param, to), *array_of(param, from), param->info.count * sizeof(float));
    }
}

void nn_params_commit_statistics(nn_params *params)
{
    copy_statistics(params, COMMITTED, VALUES);
}

void nn_params_restore_statistics(nn_params *params)
{
    copy_statistics(params, VALUES, COMMITTED);
}

/* Within a group. On the wire a conv's weights are [output][input][tap], and a deconv's [input][filter][tap].
 */
static size_t wire_index(const nn_packing *p, size_t output, size_t input, size_t tap)
{
    if (!p->spread)
        return (output * p->inputs + input) * p->taps + tap;
    const size_t filters = p->outputs / p->spread;
    return (input * filters + output % filters) * p->spread + output / filters;
}

/* Copies the group's panel that starts at output `first`. It goes by blocks of inputs, so that both sides use
 * whole cache lines however far apart the columns lie. */
static void reorder_panel(const nn_packing *p, bool packing, char *to, const char *from, size_t group,
                          size_t first)
{
    enum { BLOCK = 64 };
    const size_t start = group * p->outputs * p->taps * p->inputs,
                 width = nn_min(p->panel, p->outputs - first);
    const size_t wire_step = wire_index(p, 0, 1, 0);
    const size_t to_step = (packing ? width : wire_step) * sizeof(float);
    const size_t from_step = (packing ? wire_step : width) * sizeof(float);

    for (size_t input = 0; input < p->inputs; input += BLOCK) {
        const size_t count = nn_min(BLOCK, p->inputs - input);
        for (size_t tap = 0; tap < p->taps; tap++) {
            for (size_t column = 0; column < width; column++) {
                const size_t wire = start + wire_index(p, first + column, input, tap);
                const size_t packed =
                    start + first * p->taps * p->inputs + (tap * p->inputs + input) * width + column;
                char *out = to + (packing ? packed : wire) * sizeof(float);
                const char *in = from + (packing ? wire : packed) * sizeof(float);
                for (size_t i = 0; i < count; i++)
                    memcpy(out + i * to_step, in + i * from_step, sizeof(float));
            }
        }
    }
}

static void reorder(const nn_param *param, bool packing, void *to, const void *from)
{
    const nn_packing *p = &param->packing;

    if (!nn_is_weight(param)) {
        memcpy(to, from, param->info.count * sizeof(float));
        return;
    }
    for (size_t group = 0; group < p->groups; group++)
        for (size_t first = 0; first < p->outputs; first += p->panel)
            reorder_panel(p, packing, to, from, group, first);
}

void nn_param_pack(const nn_param *param, float *packed, const void *wire)
{
    reorder(param, true, packed, wire);
}

void nn_param_unpack(const nn_param *param, void *wire, const float *packed)
{
    reorder(param, false, wire, packed);
}

void nn_params_free(nn_params *params)
{
    while (params->blocks) {
        nn_block *block = params->blocks;
        params->blocks = block->next;
        explicit_bzero(block + 1, block->bytes);
        free(block);
    }
    free(params->items);
    *params = (nn_params){0};
}
