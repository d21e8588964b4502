/* Networks described briefly, for the engine and the reference to build alike. */
#ifndef TESTS_ENGINE_SPEC_H
#define TESTS_ENGINE_SPEC_H

#include "engine/engine.h"
#include "tests/support/check.h"

enum { SPEC_MAX_LAYERS = 16 };

typedef struct {
    nn_network network;
    nn_layer layers[SPEC_MAX_LAYERS];
    size_t count;
    bool no_input_gradients;
    size_t memory_limit;
    double proximal;
} net_spec;

/* SPEC(image(3, 8, 8), 4, conv(16, 3), softmax()): an input, a batch and layers, trained by SGD at 0.1. */
#define SPEC(input, batch, ...)                                                                              \
    spec_of(input, batch, (nn_layer[]){__VA_ARGS__}, sizeof((nn_layer[]){__VA_ARGS__}) / sizeof(nn_layer))
net_spec spec_of(nn_shape input, int batch, const nn_layer *layers, size_t count);
void spec_add(net_spec *spec, nn_layer layer);
/* Enough to rebuild a failing case by hand. */
void spec_print(const net_spec *spec);

nn_shape image(int c, int h, int w);
nn_shape flat(int c);

/* A conv is padded by size / 2. */
nn_layer conv(int filters, int size);
nn_layer dense(int outputs);
nn_layer maxpool(int size);
nn_layer avgpool(int size);
nn_layer dropout(double probability);
nn_layer softmax(void);
nn_layer cost(nn_loss loss);
nn_layer batchnorm(void);
nn_layer activation(nn_activation kind);
nn_layer add(int from);
nn_layer separable(int filters, int size);
nn_layer depthwise_conv(int channels, int stride);
nn_layer deconv(int filters, int size);
nn_layer groupnorm(int groups);
nn_layer partial_add(int from);
nn_layer elementwise(nn_arithmetic op, int from);
nn_layer crop(int height, int width);
#define CONCAT(...) concat_of((int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__}) / sizeof(int))
nn_layer concat_of(const int *sources, int count);

/* residual(LAYERS(conv(4, 3)), NO_LAYERS). A list lasts as long as the block that it is written in. */
#define LAYERS(...)                                                                                          \
    ((nn_layer_list){(nn_layer[]){__VA_ARGS__}, sizeof((nn_layer[]){__VA_ARGS__}) / sizeof(nn_layer)})
#define NO_LAYERS ((nn_layer_list){NULL, 0})
nn_layer residual(nn_layer_list layers, nn_layer_list shortcut);

/* Each returns its layer with one thing changed. */
nn_layer activated(nn_layer layer, nn_activation activation);
nn_layer normalised(nn_layer layer);
/* With batchnorm and relu. */
nn_layer block(nn_layer layer);
nn_layer frozen(nn_layer layer);
nn_layer strided(nn_layer layer, int stride);
nn_layer padded(nn_layer layer, int padding);
nn_layer grouped(nn_layer layer, int groups);
nn_layer binarized(nn_layer layer);
nn_layer xnor(nn_layer layer);
nn_layer rescaled(nn_layer layer);
nn_layer flipped(nn_layer layer);

/* Positions of the window along one axis (0 is height); below 1 if it does not fit. */
int window_positions(const nn_window *window, int axis, int extent);

#endif
