/* A small TinyMaix file with most of what the format can say, for tests and the fuzz target. Its layers are a
 * padded conv, an add of the input, a depthwise that doubles the channels, a reshape, a dense and a softmax.
 */
#ifndef TESTS_SUPPORT_TINYMAIX_SAMPLE_H
#define TESTS_SUPPORT_TINYMAIX_SAMPLE_H

#include <string.h>

#include "server/worker/tinymaix/format.h"

enum { TM_CONV, TM_ADD, TM_DEPTHWISE, TM_RESHAPE, TM_DENSE, TM_SOFTMAX, TM_LAYERS };
enum { TM_UNIT = 64 }; /* weights and biases are multiples of its inverse, which every type holds exactly */

typedef struct {
    _Alignas(TMDL_ALIGN) uint8_t bytes[2048];
    size_t size, starts[TM_LAYERS];
    enum tmdl_model_type type;
} tm_sample;

static inline int tm_weight(size_t index)
{
    return (int)(index * index % 61) - 25;
}

static inline int tm_bias(size_t output)
{
    return 9 - 7 * (int)output;
}

static inline void tm_append(tm_sample *file, const void *data, size_t size)
{
    memcpy(file->bytes + file->size, data, size);
    file->size += size;
}

/* Gives the new offset within the layer. */
static inline uint32_t tm_align(tm_sample *file, int layer)
{
    file->size += -file->size % TMDL_ALIGN;
    return (uint32_t)(file->size - file->starts[layer]);
}

static inline void tm_append_value(tm_sample *file, int units)
{
    const float single = (float)units / TM_UNIT;
    uint32_t bits;

    memcpy(&bits, &single, sizeof bits);
    const uint16_t half =
        units ? (uint16_t)((bits >> 16 & 0x8000) | (((bits >> 13) - (112 << 10)) & 0x7FFF)) : 0;
    if (file->type == TMDL_INT8)
        tm_append(file, &(int8_t){(int8_t)units}, 1);
    else if (file->type == TMDL_FP16)
        tm_append(file, &half, sizeof half);
    else
        tm_append(file, &single, sizeof single);
}

/* `width` is the count of weights for one output. */
static inline tmdl_arrays tm_append_arrays(tm_sample *file, int index, const tmdl_layer *layer, size_t width)
{
    tmdl_arrays at = {.scales = tm_align(file, index)};

    for (size_t o = 0; file->type == TMDL_INT8 && o < layer->out.c; o++)
        tm_append(file, &(float){o > 0 && index == TM_DENSE ? 0 : 1.0F / TM_UNIT}, sizeof(float));
    at.weights = tm_align(file, index);
    for (size_t i = 0; i < layer->out.c * width; i++)
        tm_append_value(file, tm_weight(i));
    at.bias = tm_align(file, index);
    for (size_t o = 0; o < layer->out.c; o++) {
        int32_t bias = (int32_t)((float)tm_bias(o) / layer->in_quant.scale);
        for (size_t i = 0; i < width; i++)
            bias -= layer->in_quant.zero * tm_weight(o * width + i);
        if (file->type == TMDL_INT8)
            tm_append(file, &bias, sizeof bias);
        else
            tm_append_value(file, tm_bias(o));
    }
    return at;
}

/* In int8, the input's real values are (pixel - 108) / 128. */
static inline tm_sample tm_sample_file(enum tmdl_model_type type)
{
    const tmdl_dims image = {3, 3, 4, 2}, small = {3, 2, 2, 4}, flat = {1, 1, 1, 16}, scores = {1, 1, 1, 3};
    const tmdl_quant none = {1, 0}, in = type == TMDL_INT8 ? (tmdl_quant){0x1p-7F, -20} : none,
                     mid = type == TMDL_INT8 ? (tmdl_quant){0x1p-5F, -30} : none;
    const tmdl_header header = {
        {'M', 'A', 'I', 'X'}, (uint8_t)type, 1, 1, 1, TM_LAYERS, 768, 0, image, scores, {0}};
    union {
        tmdl_layer layer;
        tmdl_conv conv;
        tmdl_add add;
        tmdl_dense dense;
    } layers[TM_LAYERS] = {
        {.conv = {{TMDL_CONV, 0, 80, 0, 256, image, image, in, mid},
                  3,
                  2,
                  1,
                  1,
                  1,
                  1,
                  TMDL_RELU6,
                  0,
                  1,
                  1,
                  1,
                  0,
                  0,
                  {0}}},
        {.add = {{TMDL_ADD, 0, 64, 256, 512, image, image, in, mid}, 0, mid, 0}}, /* its scales are swapped */
        {.conv = {{TMDL_DEPTHWISE, 0, 80, 512, 0, image, small, mid, mid},
                  2,
                  2,
                  2,
                  1,
                  1,
                  1,
                  TMDL_RELU,
                  0,
                  0,
                  0,
                  0,
                  2,
                  0,
                  {0}}},
        {.layer = {TMDL_RESHAPE, 0, 48, 0, 0, small, flat, mid, mid}},
        {.layer = {TMDL_DENSE, 0, 64, 0, 256, flat, scores, mid, mid}},
        {.layer = {TMDL_SOFTMAX, 1, 48, 256, 512, scores, scores, mid, {0x1p-8F, -128}}},
    };
    tm_sample file = {.type = type};

    tm_append(&file, &header, sizeof header);
    for (int i = 0; i < TM_LAYERS; i++) {
        const size_t fixed = layers[i].layer.size;
        file.starts[i] = file.size;
        file.size += fixed;
        if (i == TM_CONV || i == TM_DEPTHWISE)
            layers[i].conv.arrays = tm_append_arrays(&file, i, &layers[i].layer, i == TM_CONV ? 12 : 4);
        if (i == TM_DENSE)
            layers[i].dense =
                (tmdl_dense){layers[i].layer, tm_append_arrays(&file, i, &layers[i].layer, 16), 0};
        layers[i].layer.size = tm_align(&file, i);
        memcpy(file.bytes + file.starts[i], &layers[i], fixed);
    }
    return file;
}

#endif
