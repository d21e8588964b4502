/* The layout of a TinyMaix model file (.tmdl): a header, then the layers back to back, all little-endian.
 * Activations are in h, w, c order and live at offsets in one arena, which is all that implies the graph. */
#ifndef SN_WORKER_TINYMAIX_FORMAT_H
#define SN_WORKER_TINYMAIX_FORMAT_H

#include <stdint.h>

#define TMDL_MAGIC "MAIX"

enum {
    TMDL_MAGIC_SIZE = 4,
    TMDL_ALIGN = 8, /* layers and their arrays start at multiples of this */
};

enum tmdl_model_type { TMDL_INT8, TMDL_INT16, TMDL_FP32, TMDL_FP16, TMDL_FP8_143, TMDL_FP8_152 };

enum tmdl_layer_type {
    TMDL_CONV,
    TMDL_GLOBAL_AVERAGE,
    TMDL_DENSE,
    TMDL_SOFTMAX,
    TMDL_RESHAPE,
    TMDL_DEPTHWISE,
    TMDL_ADD,
};

/* The format names three more, which its runtime runs as linear. */
enum tmdl_activation { TMDL_LINEAR = 0, TMDL_RELU = 1, TMDL_RELU6 = 3 };

/* A vector of n values is {1, 1, 1, n}. */
typedef struct {
    uint16_t rank, h, w, c;
} tmdl_dims;

/* A byte q stands for scale * (q - zero). Float models hold 1 and 0. */
typedef struct {
    float scale;
    int32_t zero;
} tmdl_quant;

typedef struct {
    char magic[TMDL_MAGIC_SIZE];
    uint8_t type; /* enum tmdl_model_type */
    uint8_t dequantize_output;
    uint16_t inputs, outputs, layers;
    uint32_t arena_size, second_buffer_size;
    tmdl_dims in, out;
    uint8_t reserved[28];
} tmdl_header;

/* How every layer starts, and the whole of a global average, a softmax and a reshape. */
typedef struct {
    uint16_t type; /* enum tmdl_layer_type */
    uint16_t is_output;
    uint32_t size;          /* of the layer, arrays included */
    uint32_t in_at, out_at; /* offsets in the arena */
    tmdl_dims in, out;
    tmdl_quant in_quant, out_quant;
} tmdl_layer;

/* Offsets from the layer's first byte. Scales are f32, one for each output, and only int8 models have them;
 * a dense layer uses the first alone. An int8 bias is i32, less the input's zero times the sum of its
 * weights. */
typedef struct {
    uint32_t scales, weights, bias;
} tmdl_arrays;

/* A convolution, plain or depthwise. */
typedef struct {
    tmdl_layer layer;
    uint8_t kernel_w, kernel_h, stride_w, stride_h, dilation_w, dilation_h;
    uint16_t activation; /* enum tmdl_activation */
    uint8_t pad_top, pad_bottom, pad_left, pad_right;
    uint32_t depth_multiplier; /* 0 in a plain one */
    uint32_t reserved;
    tmdl_arrays arrays;
} tmdl_conv;

typedef struct {
    tmdl_layer layer;
    tmdl_arrays arrays;
    uint32_t reserved;
} tmdl_dense;

typedef struct {
    tmdl_layer layer;
    uint32_t second_at;
    tmdl_quant second_quant;
    uint32_t reserved;
} tmdl_add;

_Static_assert(sizeof(tmdl_header) == 64 && sizeof(tmdl_layer) == 48 && sizeof(tmdl_conv) == 80 &&
                   sizeof(tmdl_dense) == 64 && sizeof(tmdl_add) == 64,
               "the structs are the file's bytes");

#endif
