/* Lowers layers to nodes, and walks them. */
#include "tests/engine/reference.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    ref_model *model;
    test_rng *rng;
    size_t *latest;           /* the value that the next node reads */
    char prefix[NN_MAX_NAME]; /* of its tensors' names: "3.layers.1." */
} builder;

static void join(char out[NN_MAX_NAME], const char *prefix, const char *name, const char *suffix)
{
    if (snprintf(out, NN_MAX_NAME, "%s%s%s", prefix, name, suffix) >= NN_MAX_NAME)
        check_fail("a name under %s is too long", prefix);
}

static builder within(const builder *b, const char *name)
{
    builder inner = *b;
    join(inner.prefix, b->prefix, name, ".");
    return inner;
}

static nn_shape latest_shape(const builder *b)
{
    return b->model->shapes[*b->latest];
}

static ref_tensor *add_tensor(const builder *b, const char *name, nn_tensor_info info, float low, float high)
{
    assert_true(b->model->tensor_count < REF_MAX_TENSORS);
    ref_tensor *tensor = &b->model->tensors[b->model->tensor_count++];
    join(info.name, b->prefix, name, "");
    info.count = 1;
    for (int i = 0; i < info.rank; i++)
        info.count *= info.shape[i];
    tensor->info = info;
    tensor->grad = check_alloc(info.count, sizeof(double));
    for (size_t i = 0; i < COUNT_OF(tensor->slot); i++)
        tensor->slot[i] = check_alloc(info.count, sizeof(double));
    for (size_t i = 0; i < info.count; i++)
        tensor->slot[NN_VALUES][i] = rng_float(b->rng, low, high);
    return tensor;
}

static nn_tensor_info per_channel(const ref_node *node, bool trainable)
{
    return (nn_tensor_info){.rank = 1, .shape = {node->out.c}, .trainable = trainable};
}

/* Appends a node that reads the latest value. */
static ref_node *add_node(const builder *b, const ref_op *op, const nn_layer *layer, nn_shape out)
{
    ref_model *model = b->model;
    assert_true(model->node_count < REF_MAX_NODES);
    size_t at = model->node_count++;
    model->nodes[at] =
        (ref_node){.op = op, .layer = *layer, .inputs = {*b->latest}, .in = latest_shape(b), .out = out};
    model->shapes[at + 1] = out;
    *b->latest = at + 1;
    return &model->nodes[at];
}

static void lower_batchnorm(const builder *b, nn_layer layer)
{
    layer.batchnorm.frozen |= layer.frozen;
    ref_node *node = add_node(b, &ref_batchnorm, &layer, latest_shape(b));
    node->weight = add_tensor(b, "weight", per_channel(node, !layer.batchnorm.frozen), 0.5f, 1.5f);
    node->bias = add_tensor(b, "bias", per_channel(node, !layer.batchnorm.frozen), -0.5f, 0.5f);
    node->mean = add_tensor(b, "running_mean", per_channel(node, false), -0.5f, 0.5f);
    node->variance = add_tensor(b, "running_var", per_channel(node, false), 0.5f, 1.5f);
    /* A negative scale turns a pool's maximum into its minimum, which a fused kernel must notice. */
    for (int c = 1; c < node->out.c; c += 3)
        node->weight->slot[NN_VALUES][c] *= -1;
}

/* A conv, deconv or dense layer: its product, then a bias or batchnorm, then its activation. */
static void lower_linear(const builder *b, const ref_op *op, const nn_layer *layer, nn_shape out,
                         nn_tensor_info weight)
{
    size_t fan_in = 1;
    for (int i = 1; i < weight.rank; i++)
        fan_in *= weight.shape[i];
    if (op == &ref_deconv)
        fan_in = fan_in / weight.shape[1] * weight.shape[0] / layer->groups;
    float reach = sqrtf(4.0f / fan_in);
    weight.trainable = !layer->frozen;
    add_node(b, op, layer, out)->weight = add_tensor(b, "weight", weight, -reach, reach);
    if (layer->has_batchnorm) {
        builder norm = within(b, "bn");
        lower_batchnorm(&norm, *layer);
    } else if (layer->bias) {
        ref_node *node = add_node(b, &ref_bias, layer, out);
        node->bias = add_tensor(b, "bias", per_channel(node, !layer->frozen), -0.5f, 0.5f);
    }
    add_node(b, &ref_activate, layer, out);
}

static nn_shape slide(const nn_window *window, nn_shape in, int channels)
{
    return image(channels, window_positions(window, 0, in.h), window_positions(window, 1, in.w));
}

static void lower_pool(const builder *b, const ref_op *op, nn_layer layer, nn_shape in)
{
    nn_window *window = &layer.window;
    bool global = window->size[0] == 0;
    if (global)
        *window = (nn_window){.size = {in.h, in.w}};
    for (int axis = 0; axis < 2; axis++) {
        window->dilation[axis] = 1;
        if (window->stride[axis] == 0)
            window->stride[axis] = window->size[axis];
    }
    add_node(b, op, &layer, global ? flat(in.c) : slide(window, in, in.c));
}

static void lower_conv(const builder *b, const nn_layer *layer)
{
    nn_shape in = latest_shape(b);
    const int *size = layer->window.size;
    if (layer->xnor)
        add_node(b, &ref_sign, layer, in);
    lower_linear(
        b, &ref_conv, layer, slide(&layer->window, in, layer->outputs),
        (nn_tensor_info){.rank = 4, .shape = {layer->outputs, in.c / layer->groups, size[0], size[1]}});
}

static void lower_deconv(const builder *b, const nn_layer *layer)
{
    const nn_window *w = &layer->window;
    nn_shape in = latest_shape(b);
    int extent[2] = {in.h, in.w};
    for (int axis = 0; axis < 2; axis++)
        extent[axis] = (extent[axis] - 1) * w->stride[axis] + (w->size[axis] - 1) * w->dilation[axis] + 1 +
                       layer->output_padding[axis] - w->padding[2 * axis] - w->padding[2 * axis + 1];
    lower_linear(
        b, &ref_deconv, layer, image(layer->outputs, extent[0], extent[1]),
        (nn_tensor_info){.rank = 4, .shape = {in.c, layer->outputs / layer->groups, w->size[0], w->size[1]}});
}

static void lower_groupnorm(const builder *b, const nn_layer *layer)
{
    ref_node *node = add_node(b, &ref_groupnorm, layer, latest_shape(b));
    node->weight = add_tensor(b, "weight", per_channel(node, !layer->frozen), 0.5f, 1.5f);
    add_node(b, &ref_bias, layer, node->out)->bias =
        add_tensor(b, "bias", per_channel(node, !layer->frozen), -0.5f, 0.5f);
    add_node(b, &ref_activate, layer, node->out);
}

static void lower_separable(const builder *b, const nn_layer *layer)
{
    builder first = within(b, "depthwise"), second = within(b, "pointwise");
    nn_layer half = *layer;
    half.bias = true;
    half.window.dilation[0] = half.window.dilation[1] = 1;
    half.outputs = half.groups = latest_shape(b).c;
    lower_conv(&first, &half);
    half.window = conv(1, 1).window;
    half.outputs = layer->outputs;
    half.groups = 1;
    lower_conv(&second, &half);
}

/* Appends a node that reads the latest value and an earlier one. */
static void add_join(const builder *b, const ref_op *op, const nn_layer *layer, size_t other, nn_shape out)
{
    ref_node *node = add_node(b, op, layer, out);
    node->inputs[1] = other;
    node->other = b->model->shapes[other];
}

static void lower_sum(const builder *b, const nn_layer *layer, size_t other)
{
    add_join(b, &ref_gather, layer, other, latest_shape(b));
    add_node(b, &ref_activate, layer, latest_shape(b));
}

static void lower_elementwise(const builder *b, const nn_layer *layer, size_t other)
{
    nn_shape first = latest_shape(b), second = b->model->shapes[other];
    nn_shape out = nn_shape_size(second) > nn_shape_size(first) ? second : first;
    out.flat = first.flat && second.flat;
    add_join(b, &ref_elementwise, layer, other, out);
    add_node(b, &ref_activate, layer, out);
}

static size_t value_from(const size_t *earlier, int index, int from)
{
    return earlier[from < 0 ? index + from : from];
}

static void lower_concat(const builder *b, const nn_layer *layer, const size_t *earlier, int index)
{
    *b->latest = value_from(earlier, index, layer->sources[0]);
    add_node(b, &ref_activate, layer, latest_shape(b)); /* a copy, so that the last node is the output */
    for (int i = 1; i < layer->source_count; i++) {
        size_t other = value_from(earlier, index, layer->sources[i]);
        nn_shape out = latest_shape(b);
        out.c += b->model->shapes[other].c;
        out.flat &= b->model->shapes[other].flat;
        add_join(b, &ref_gather, layer, other, out);
    }
}

static void lower_list(const builder *outer, nn_layer_list list, bool frozen, size_t *outputs);

static void lower_residual(const builder *b, const nn_layer *layer)
{
    builder body = within(b, "layers"), shortcut = within(b, "shortcut");
    size_t input = *b->latest, outputs[SPEC_MAX_LAYERS];
    lower_list(&shortcut, layer->shortcut, layer->frozen, outputs);
    size_t other = *b->latest;
    *b->latest = input;
    lower_list(&body, layer->layers, layer->frozen, outputs);
    lower_sum(b, layer, other);
}

/* `earlier` has the values that the `index` layers before it in its list gave. */
static void lower(const builder *b, const nn_layer *layer, const size_t *earlier, int index)
{
    ref_model *model = b->model;
    nn_shape in = latest_shape(b);
    model->has_loss = layer->type == NN_LAYER_SOFTMAX || layer->type == NN_LAYER_COST;
    switch (layer->type) {
    case NN_LAYER_CONV:
        lower_conv(b, layer);
        break;
    case NN_LAYER_SEPARABLE:
        lower_separable(b, layer);
        break;
    case NN_LAYER_BATCHNORM:
        lower_batchnorm(b, *layer);
        add_node(b, &ref_activate, layer, in);
        break;
    case NN_LAYER_ACTIVATION:
        add_node(b, &ref_activate, layer, in);
        break;
    case NN_LAYER_ADD:
        lower_sum(b, layer, value_from(earlier, index, layer->from));
        break;
    case NN_LAYER_ELEMENTWISE:
        lower_elementwise(b, layer, value_from(earlier, index, layer->from));
        break;
    case NN_LAYER_CONCAT:
        lower_concat(b, layer, earlier, index);
        break;
    case NN_LAYER_CROP:
        add_node(b, &ref_gather, layer, image(in.c, layer->window.size[0], layer->window.size[1]));
        break;
    case NN_LAYER_DECONV:
        lower_deconv(b, layer);
        break;
    case NN_LAYER_GROUPNORM:
        lower_groupnorm(b, layer);
        break;
    case NN_LAYER_RESIDUAL:
        lower_residual(b, layer);
        model->has_loss = false;
        break;
    case NN_LAYER_DENSE:
        lower_linear(b, &ref_dense, layer, flat(layer->outputs),
                     (nn_tensor_info){.rank = 2, .shape = {layer->outputs, nn_shape_size(in)}});
        break;
    case NN_LAYER_MAXPOOL:
        lower_pool(b, &ref_maxpool, *layer, in);
        break;
    case NN_LAYER_AVGPOOL:
        lower_pool(b, &ref_avgpool, *layer, in);
        break;
    case NN_LAYER_SOFTMAX:
        add_node(b, &ref_softmax, layer, in);
        break;
    case NN_LAYER_COST:
        model->loss = layer->loss;
        model->loss_scale = layer->scale;
        break;
    case NN_LAYER_DROPOUT:
        break;
    default:
        check_fail("the reference has no %s layer", nn_layer_names[layer->type]);
    }
}

static void lower_list(const builder *outer, nn_layer_list list, bool frozen, size_t *outputs)
{
    assert_true(list.count <= SPEC_MAX_LAYERS);
    for (int i = 0; i < (int)list.count; i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", i);
        builder b = within(outer, number);
        nn_layer layer = list.items[i];
        layer.frozen |= frozen;
        lower(&b, &layer, outputs, i);
        outputs[i] = *b.latest;
    }
}

ref_model *ref_new(const net_spec *spec, test_rng *rng)
{
    ref_model *model = check_alloc(1, sizeof *model);
    model->spec = *spec;
    model->shapes[0] = spec->network.input;
    model->loss = NN_CROSS_ENTROPY;
    model->loss_scale = 1;
    size_t latest = 0, outputs[SPEC_MAX_LAYERS] = {0};
    lower_list(&(builder){model, rng, &latest, ""}, (nn_layer_list){spec->layers, spec->count}, false,
               outputs);
    for (size_t i = 0; i < spec->count; i++)
        model->layer_shapes[i] = model->shapes[outputs[i]];
    return model;
}

void ref_free(ref_model *model)
{
    for (size_t i = 0; i < model->tensor_count; i++) {
        ref_tensor *tensor = &model->tensors[i];
        for (size_t slot = 0; slot < COUNT_OF(tensor->slot); slot++)
            free(tensor->slot[slot]);
        free(tensor->grad);
        free(tensor->anchor);
    }
    free(model);
}

ref_tensor *ref_find(ref_model *model, const char *name)
{
    for (size_t i = 0; i < model->tensor_count; i++)
        if (strcmp(model->tensors[i].info.name, name) == 0)
            return &model->tensors[i];
    check_fail("the reference has no tensor %s", name);
}

nn_shape ref_output_shape(const ref_model *model)
{
    return model->shapes[model->node_count];
}

static ref_call call_of(const ref_model *model, ref_pass *pass, size_t index)
{
    ref_call call = {.node = &model->nodes[index],
                     .rows = pass->rows,
                     .train = pass->train,
                     .y = pass->values[index + 1],
                     .dy = pass->grads[index + 1],
                     .margin = &pass->margin};
    for (int i = 0; i < REF_MAX_INPUTS; i++) {
        call.x[i] = pass->values[call.node->inputs[i]];
        call.dx[i] = pass->grads[call.node->inputs[i]];
    }
    return call;
}

/* The input's `mean` or `std` at element i of a batch. */
static double input_figure(const ref_model *model, const float *figures, size_t i, double fallback)
{
    nn_shape in = model->shapes[0];
    return figures ? figures[i / (in.h * in.w) % in.c] : fallback;
}

/* Also leaves the gradient of the summed loss at the output. */
static void find_loss(ref_pass *pass, const ref_model *model, const float *truth)
{
    size_t last = model->node_count;
    for (size_t i = 0; i < pass->rows * nn_shape_size(model->shapes[last]); i++) {
        ref_point term = ref_loss(model->loss, pass->values[last][i], truth[i]);
        pass->loss += term.y / pass->rows;
        pass->grads[last][i] = term.slope * model->loss_scale;
        pass->margin = fmin(pass->margin, term.margin);
    }
}

void ref_forward(ref_pass *pass, const ref_model *model, const float *input, const float *truth, size_t rows,
                 bool train)
{
    const nn_network *network = &model->spec.network;
    ref_pass_clear(pass);
    *pass = (ref_pass){.rows = rows, .train = train, .margin = INFINITY};
    for (size_t i = 0; i <= model->node_count; i++) {
        pass->values[i] = check_alloc(rows * nn_shape_size(model->shapes[i]), sizeof(double));
        pass->grads[i] = check_alloc(rows * nn_shape_size(model->shapes[i]), sizeof(double));
    }
    for (size_t i = 0; i < rows * nn_shape_size(network->input); i++)
        pass->values[0][i] =
            (input[i] - input_figure(model, network->mean, i, 0)) / input_figure(model, network->std, i, 1);
    for (size_t i = 0; i < model->node_count; i++) {
        ref_call call = call_of(model, pass, i);
        call.node->op->forward(&call);
    }
    if (truth && model->has_loss)
        find_loss(pass, model, truth);
}

void ref_track(ref_model *model, ref_pass *pass)
{
    for (size_t i = 0; i < model->node_count; i++) {
        ref_call call = call_of(model, pass, i);
        if (call.node->op->track)
            call.node->op->track(&call);
    }
}

/* Nodes pass back the gradient of the summed loss, so that tensors add up unequal batches rightly. */
void ref_backward(ref_model *model, ref_pass *pass, const float *grad)
{
    for (size_t i = 0; grad && i < pass->rows * nn_shape_size(ref_output_shape(model)); i++)
        pass->grads[model->node_count][i] = (double)grad[i] * pass->rows;
    for (size_t i = model->node_count; i-- > 0;) {
        ref_call call = call_of(model, pass, i);
        call.node->op->backward(&call);
    }
    for (size_t i = 0; i < pass->rows * nn_shape_size(model->shapes[0]); i++)
        pass->grads[0][i] /= pass->rows * input_figure(model, model->spec.network.std, i, 1);
    model->gradient_rows += pass->rows;
}

void ref_pass_clear(ref_pass *pass)
{
    for (size_t i = 0; i <= REF_MAX_NODES; i++) {
        free(pass->values[i]);
        free(pass->grads[i]);
    }
    *pass = (ref_pass){0};
}
