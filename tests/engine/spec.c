#include "tests/engine/spec.h"

net_spec spec_of(nn_shape input, int batch, const nn_layer *layers, size_t count)
{
    net_spec spec = {.network = {.input = input, .settings = nn_settings_defaults()}};
    spec.network.settings.batch = batch;
    spec.network.settings.optimizer.lr = 0.1;
    for (size_t i = 0; i < count; i++)
        spec_add(&spec, layers[i]);
    return spec;
}

void spec_add(net_spec *spec, nn_layer layer)
{
    if (spec->count == SPEC_MAX_LAYERS)
        check_fail("a spec holds at most %d layers", SPEC_MAX_LAYERS);
    spec->layers[spec->count++] = layer;
}

static void print_layers(nn_layer_list list, int indent);

static void print_layer(const nn_layer *layer, int indent)
{
    const nn_window *w = &layer->window;
    print_error("%*s%s%s", indent, "", layer->frozen ? "frozen " : "", nn_layer_names[layer->type]);
    if (layer->outputs)
        print_error(" %d, groups %d, bias %d, batchnorm %d", layer->outputs, layer->groups, layer->bias,
                    layer->has_batchnorm);
    if (layer->type == NN_LAYER_ADD || layer->type == NN_LAYER_ELEMENTWISE)
        print_error(" from %d, op %s", layer->from, nn_arithmetic_names[layer->op]);
    for (int i = 0; i < layer->source_count; i++)
        print_error(" %d", layer->sources[i]);
    if (layer->type == NN_LAYER_GROUPNORM)
        print_error(" %d", layer->groups);
    if (layer->type == NN_LAYER_DECONV)
        print_error(", output padding %dx%d", layer->output_padding[0], layer->output_padding[1]);
    if (layer->activation != NN_LINEAR)
        print_error(", %s", nn_activation_names[layer->activation]);
    if (w->size[0])
        print_error(", size %dx%d, stride %dx%d, dilation %dx%d, padding %d %d %d %d", w->size[0], w->size[1],
                    w->stride[0], w->stride[1], w->dilation[0], w->dilation[1], w->padding[0], w->padding[1],
                    w->padding[2], w->padding[3]);
    if (layer->type == NN_LAYER_SOFTMAX)
        print_error(", groups %d, temperature %g", layer->groups, layer->temperature);
    if (layer->type == NN_LAYER_COST)
        print_error(" %s, scale %g", nn_loss_names[layer->loss], layer->scale);
    print_error("\n");
    print_layers(layer->layers, indent + 4);
    if (layer->shortcut.count)
        print_error("%*s  shortcut\n", indent, "");
    print_layers(layer->shortcut, indent + 4);
}

static void print_layers(nn_layer_list list, int indent)
{
    for (size_t i = 0; i < list.count; i++)
        print_layer(&list.items[i], indent);
}

void spec_print(const net_spec *spec)
{
    const nn_network *network = &spec->network;
    print_error("input %dx%dx%d, batch %d, %s, input gradients %d\n", network->input.c, network->input.h,
                network->input.w, network->settings.batch,
                nn_optimizer_names[network->settings.optimizer.type], !spec->no_input_gradients);
    print_layers((nn_layer_list){spec->layers, spec->count}, 2);
}

nn_shape image(int c, int h, int w)
{
    return (nn_shape){c, h, w, false};
}

nn_shape flat(int c)
{
    return (nn_shape){c, 1, 1, true};
}

static nn_layer windowed(nn_layer_type type, int size)
{
    nn_layer layer = nn_layer_defaults(type);
    layer.window.size[0] = layer.window.size[1] = size;
    return layer;
}

nn_layer conv(int filters, int size)
{
    nn_layer layer = windowed(NN_LAYER_CONV, size);
    layer.outputs = filters;
    return padded(layer, size / 2);
}

nn_layer dense(int outputs)
{
    nn_layer layer = nn_layer_defaults(NN_LAYER_DENSE);
    layer.outputs = outputs;
    return layer;
}

nn_layer maxpool(int size)
{
    return windowed(NN_LAYER_MAXPOOL, size);
}

nn_layer avgpool(int size)
{
    return windowed(NN_LAYER_AVGPOOL, size);
}

nn_layer dropout(double probability)
{
    nn_layer layer = nn_layer_defaults(NN_LAYER_DROPOUT);
    layer.probability = probability;
    return layer;
}

nn_layer softmax(void)
{
    return nn_layer_defaults(NN_LAYER_SOFTMAX);
}

nn_layer cost(nn_loss loss)
{
    nn_layer layer = nn_layer_defaults(NN_LAYER_COST);
    layer.loss = loss;
    return layer;
}

nn_layer batchnorm(void)
{
    return nn_layer_defaults(NN_LAYER_BATCHNORM);
}

nn_layer activation(nn_activation kind)
{
    return activated(nn_layer_defaults(NN_LAYER_ACTIVATION), kind);
}

nn_layer add(int from)
{
    nn_layer layer = nn_layer_defaults(NN_LAYER_ADD);
    layer.from = from;
    return layer;
}

nn_layer separable(int filters, int size)
{
    nn_layer layer = windowed(NN_LAYER_SEPARABLE, size);
    layer.outputs = filters;
    return padded(layer, size / 2);
}

nn_layer depthwise_conv(int channels, int stride)
{
    return strided(grouped(conv(channels, 3), channels), stride);
}

nn_layer deconv(int filters, int size)
{
    nn_layer layer = windowed(NN_LAYER_DECONV, size);
    layer.outputs = filters;
    return layer;
}

nn_layer groupnorm(int groups)
{
    return grouped(nn_layer_defaults(NN_LAYER_GROUPNORM), groups);
}

nn_layer partial_add(int from)
{
    nn_layer layer = add(from);
    layer.partial = true;
    return layer;
}

nn_layer elementwise(nn_arithmetic op, int from)
{
    nn_layer layer = nn_layer_defaults(NN_LAYER_ELEMENTWISE);
    layer.op = op;
    layer.from = from;
    return layer;
}

nn_layer crop(int height, int width)
{
    nn_layer layer = windowed(NN_LAYER_CROP, height);
    layer.window.size[1] = width;
    return layer;
}

nn_layer concat_of(const int *sources, int count)
{
    nn_layer layer = nn_layer_defaults(NN_LAYER_CONCAT);
    for (; layer.source_count < count; layer.source_count++)
        layer.sources[layer.source_count] = sources[layer.source_count];
    return layer;
}

nn_layer residual(nn_layer_list layers, nn_layer_list shortcut)
{
    nn_layer layer = nn_layer_defaults(NN_LAYER_RESIDUAL);
    layer.layers = layers;
    layer.shortcut = shortcut;
    return layer;
}

nn_layer activated(nn_layer layer, nn_activation activation)
{
    layer.activation = activation;
    return layer;
}

nn_layer normalised(nn_layer layer)
{
    layer.has_batchnorm = true;
    return layer;
}

nn_layer block(nn_layer layer)
{
    return activated(normalised(layer), NN_RELU);
}

nn_layer frozen(nn_layer layer)
{
    layer.frozen = true;
    return layer;
}

nn_layer strided(nn_layer layer, int stride)
{
    layer.window.stride[0] = layer.window.stride[1] = stride;
    return layer;
}

nn_layer padded(nn_layer layer, int padding)
{
    for (int side = 0; side < 4; side++)
        layer.window.padding[side] = padding;
    return layer;
}

nn_layer grouped(nn_layer layer, int groups)
{
    layer.groups = groups;
    return layer;
}

nn_layer binarized(nn_layer layer)
{
    layer.binary = true;
    return layer;
}

nn_layer xnor(nn_layer layer)
{
    layer.xnor = true;
    return layer;
}

nn_layer rescaled(nn_layer layer)
{
    layer.rescale = true;
    return layer;
}

nn_layer flipped(nn_layer layer)
{
    layer.flip = true;
    return layer;
}

int window_positions(const nn_window *window, int axis, int extent)
{
    int span = (window->size[axis] - 1) * window->dilation[axis] + 1;
    int slack = extent + window->padding[2 * axis] + window->padding[2 * axis + 1] - span;
    return slack < 0 ? 0 : slack / window->stride[axis] + 1;
}
