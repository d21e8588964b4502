#include "server/worker/tinymaix/export_graph.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/worker/layer_json.h"

/* No layer makes more than four, as a separable one with relu6 does in f32. The input and its normalisation
 * are the others. */
enum { MAX_OPS = 4 * NN_MAX_LAYERS + 2, INPUT = 0 };

typedef struct {
    tmdl_graph *graph;
    const sn_model *model;
    json_t *tensors, *spans; /* each from a name to an index */
    size_t last;             /* the operation whose output the next one reads */
    sn_scratch scratch;
    sn_error *error;
} builder;

sn_status tmdl_cannot_hold(const char *layer, const char *why, sn_error *error)
{
    sn_error_set(error, SN_CONFLICT, "unsupported_format", NULL,
                 "a TinyMaix file cannot hold layer %s, as %s", layer, why);
    sn_error_within(error, "layers[%lu]", strtoul(layer, NULL, 10));
    return SN_CONFLICT;
}

static sn_status lacks(const builder *b, const char *path, const char *what)
{
    char why[96];

    snprintf(why, sizeof why, "the format has no %s", what);
    return tmdl_cannot_hold(path, why, b->error);
}

/* ---- Reading the model ---- */

typedef struct {
    char text[NN_MAX_NAME];
} dotted;

/* The engine has refused any layer whose names would not fit. */
static dotted join(const char *path, const char *name)
{
    dotted joined;

    if (snprintf(joined.text, sizeof joined.text, "%s%s%s", path, *path ? "." : "", name) < 0)
        joined.text[0] = '\0';
    return joined;
}

/* Leaves `out` alone if there is no such tensor. */
static void read_tensor(float *out, const builder *b, const char *path, const char *name)
{
    const json_t *index = json_object_get(b->tensors, join(path, name).text);

    if (index)
        nn_tensor_read(b->model->engine, (size_t)json_integer_value(index), NN_VALUES, out);
}

static nn_span span_of(const builder *b, const char *name)
{
    const json_t *index = json_object_get(b->spans, name);

    return index ? nn_model_spans(b->model->engine)[json_integer_value(index)] : NN_UNKNOWN_SPAN;
}

static json_t *index_spans(const nn_model *engine)
{
    json_t *index = json_object();

    for (size_t i = 0; index && nn_model_spans(engine) && i < nn_span_count(engine); i++) {
        char name[NN_MAX_SPAN_NAME];
        nn_span_name(engine, i, name);
        if (json_object_set_new(index, name, json_integer((json_int_t)i)) != 0) {
            json_decref(index);
            return NULL;
        }
    }
    return index;
}

/* ---- Making operations ---- */

static const nn_window one_pixel = {.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};

static tmdl_op *last_op(const builder *b)
{
    return &b->graph->ops[b->last];
}

static size_t pixels(nn_shape shape)
{
    return (size_t)shape.h * (size_t)shape.w;
}

static bool is_padded(const nn_window *w)
{
    return w->padding[0] || w->padding[1] || w->padding[2] || w->padding[3];
}

static tmdl_op *append(builder *b, enum tmdl_layer_type type, const char *path, nn_shape shape)
{
    tmdl_op *op = &b->graph->ops[b->graph->count];

    *op = (tmdl_op){
        .type = type, .inputs = {b->last}, .shape = shape, .span = span_of(b, path), .window = one_pixel};
    snprintf(op->layer, sizeof op->layer, "%s", path);
    b->last = b->graph->count++;
    return op;
}

/* Gives it a bias of 0 and equal weights. */
static sn_status fill(const builder *b, tmdl_op *op, size_t fan_in, float weight)
{
    const size_t channels = (size_t)op->shape.c, count = channels * (fan_in + 1);
    const sn_status status = sn_scratch_reserve(&op->numbers, count * sizeof(float), b->error);

    op->fan_in = fan_in;
    for (size_t i = 0; status == SN_OK && i < count; i++)
        tmdl_op_bias(op)[i] = i < channels ? 0 : weight;
    return status;
}

/* Changes nothing, but can take a scale, a shift and an activation. */
static sn_status append_identity(builder *b, const char *path)
{
    return fill(b, append(b, TMDL_DEPTHWISE, path, last_op(b)->shape), 1, 1);
}

static sn_status append_sliding(builder *b, const char *path, nn_window w, int filters, bool is_depthwise)
{
    const nn_shape in = last_op(b)->shape;
    const nn_shape out = {filters, (in.h + w.padding[0] + w.padding[1] - w.size[0]) / w.stride[0] + 1,
                          (in.w + w.padding[2] + w.padding[3] - w.size[1]) / w.stride[1] + 1, false};
    const size_t taps = (size_t)w.size[0] * (size_t)w.size[1];
    tmdl_op *op = append(b, is_depthwise ? TMDL_DEPTHWISE : TMDL_CONV, path, out);

    op->window = w;
    return fill(b, op, is_depthwise ? taps : taps * (size_t)in.c, 1 / (float)taps);
}

/* ---- The input's `mean` and `std` ---- */

static float mean_of(const builder *b, size_t channel)
{
    return b->model->network.values.mean ? b->model->network.values.mean[channel] : 0;
}

static float std_of(const builder *b, size_t channel)
{
    return b->model->network.values.std ? b->model->network.values.std[channel] : 1;
}

static bool treats_all_channels_as(const builder *b, float mean, float std)
{
    for (size_t c = 0; c < (size_t)b->graph->ops[INPUT].shape.c; c++)
        if (mean_of(b, c) != mean || std_of(b, c) != std)
            return false;
    return true;
}

/* Has an unpadded operation that reads the input take it raw. Its weights are still in c, h, w order. */
static void fold_normalisation(const builder *b, const tmdl_op *op)
{
    const size_t inputs = (size_t)b->graph->ops[INPUT].shape.c, outputs = (size_t)op->shape.c;

    for (size_t o = 0; o < outputs; o++) {
        float *weights = tmdl_op_weights(op, o);
        double bias = tmdl_op_bias(op)[o];
        for (size_t i = 0; i < op->fan_in; i++) {
            const size_t c = op->type == TMDL_DEPTHWISE ? o / (outputs / inputs) : i / (op->fan_in / inputs);
            weights[i] /= std_of(b, c);
            bias -= (double)weights[i] * mean_of(b, c);
        }
        tmdl_op_bias(op)[o] = (float)bias;
    }
}

/* For a reader that cannot fold them: if it is to read the input, it reads a normalised copy. */
static sn_status normalise(builder *b, const char *path)
{
    if (b->last != INPUT || treats_all_channels_as(b, 0, 1))
        return SN_OK;
    const sn_status status = append_identity(b, path);
    if (status == SN_OK) {
        last_op(b)->span = span_of(b, "input");
        fold_normalisation(b, last_op(b));
    }
    return status;
}

/* Pixels get all of 0..1, as devices pass them without looking at the file's scale. */
static sn_status find_input_span(const builder *b)
{
    tmdl_op *input = &b->graph->ops[INPUT];
    const nn_span seen = span_of(b, "input");
    const bool is_uniform = treats_all_channels_as(b, mean_of(b, 0), std_of(b, 0));
    const float slack = 0.5F / 255;
    nn_span of_pixels = NN_UNKNOWN_SPAN;

    for (size_t c = 0; c < (size_t)input->shape.c; c++) {
        of_pixels.low = fminf(of_pixels.low, (-slack - mean_of(b, c)) / std_of(b, c));
        of_pixels.high = fmaxf(of_pixels.high, (1 + slack - mean_of(b, c)) / std_of(b, c));
    }
    if ((is_uniform || !input->shape.flat) && seen.low >= of_pixels.low && seen.high <= of_pixels.high)
        input->span = (nn_span){0, 1};
    else if (is_uniform)
        input->span =
            (nn_span){seen.low * std_of(b, 0) + mean_of(b, 0), seen.high * std_of(b, 0) + mean_of(b, 0)};
    else
        return tmdl_cannot_hold("0", "its int8 input has one scale, but mean or std differs by feature",
                                b->error);
    return SN_OK;
}

/* ---- What follows an operation's sums ---- */

static sn_status fold_batchnorm(builder *b, const char *path, double eps)
{
    const tmdl_op *op = last_op(b);
    const size_t channels = (size_t)op->shape.c;
    const sn_status status = sn_scratch_reserve(&b->scratch, 4 * channels * sizeof(float), b->error);

    if (status != SN_OK)
        return status;
    float *gain = b->scratch.data, *shift = gain + channels, *mean = shift + channels,
          *variance = mean + channels;
    read_tensor(gain, b, path, "weight");
    read_tensor(shift, b, path, "bias");
    read_tensor(mean, b, path, "running_mean");
    read_tensor(variance, b, path, "running_var");
    for (size_t c = 0; c < channels; c++) {
        const float scale = (float)(gain[c] / sqrt(variance[c] + eps));
        tmdl_op_bias(op)[c] = (tmdl_op_bias(op)[c] - mean[c]) * scale + shift[c];
        for (size_t i = 0; i < op->fan_in; i++)
            tmdl_op_weights(op, c)[i] *= scale;
    }
    return SN_OK;
}

/* Turns the last operation's sums x into relu(6 - x). */
static void reflect(const builder *b)
{
    tmdl_op *op = last_op(b);

    for (size_t c = 0; c < (size_t)op->shape.c; c++) {
        tmdl_op_bias(op)[c] = 6 - tmdl_op_bias(op)[c];
        for (size_t i = 0; i < op->fan_in; i++)
            tmdl_op_weights(op, c)[i] *= -1;
    }
    op->activation = TMDL_RELU;
}

/* TinyMaix's float builds run relu6 as relu, so it is written as relu(6 - relu(6 - x)). */
static sn_status spell_out_relu6(builder *b, const char *path)
{
    reflect(b);
    const sn_status status = append_identity(b, path);
    if (status == SN_OK)
        reflect(b);
    return status;
}

static sn_status activate(builder *b, const char *path, nn_activation activation)
{
    tmdl_op *op = last_op(b);

    op->span = span_of(b, path);
    if (activation == NN_LINEAR)
        return SN_OK;
    if (activation != NN_RELU && activation != NN_RELU6)
        return lacks(b, path, nn_activation_names[activation]);
    op->activation = activation == NN_RELU ? TMDL_RELU : TMDL_RELU6;
    if (op->type == TMDL_DENSE) /* which has no activation */
        op->type = TMDL_CONV;
    return activation == NN_RELU6 && !b->graph->is_int8 ? spell_out_relu6(b, path) : SN_OK;
}

static sn_status take_weights(builder *b, const nn_layer *layer, const char *path, bool reads_input)
{
    const tmdl_op *op = last_op(b);
    sn_status status = SN_OK;

    read_tensor(tmdl_op_weights(op, 0), b, path, "weight");
    read_tensor(tmdl_op_bias(op), b, path, "bias");
    if (reads_input)
        fold_normalisation(b, op);
    if (layer->has_batchnorm)
        status = fold_batchnorm(b, join(path, "bn").text, layer->batchnorm.eps);
    return status == SN_OK ? activate(b, path, layer->activation) : status;
}

/* ---- Layers ---- */

static sn_status lower_conv(builder *b, const nn_layer *layer, const char *path)
{
    const nn_window *w = &layer->window;
    sn_status status;

    if (layer->binary || layer->xnor)
        return lacks(b, path, "binary convolution");
    if (w->dilation[0] != 1 || w->dilation[1] != 1)
        return lacks(b, path, "dilation");
    if (layer->groups != 1 && layer->groups != last_op(b)->shape.c)
        return lacks(b, path, "groups but depthwise ones");
    if (is_padded(w) && (status = normalise(b, path)) != SN_OK)
        return status;
    const bool reads_input = b->last == INPUT;
    status = append_sliding(b, path, *w, layer->outputs, layer->groups > 1);
    return status == SN_OK ? take_weights(b, layer, path, reads_input) : status;
}

static sn_status lower_separable(builder *b, const nn_layer *layer, const char *path)
{
    nn_layer depthwise = *layer, pointwise = *layer;

    depthwise.outputs = depthwise.groups = last_op(b)->shape.c;
    pointwise.groups = 1;
    pointwise.window = one_pixel;
    const sn_status status = lower_conv(b, &depthwise, join(path, "depthwise").text);
    return status == SN_OK ? lower_conv(b, &pointwise, join(path, "pointwise").text) : status;
}

static sn_status put_channels_last(builder *b, const tmdl_op *op, nn_shape in)
{
    const sn_status status = sn_scratch_reserve(&b->scratch, op->fan_in * sizeof(float), b->error);
    float *ours = b->scratch.data;

    for (size_t o = 0; status == SN_OK && o < (size_t)op->shape.c; o++) {
        float *weights = tmdl_op_weights(op, o);
        memcpy(ours, weights, op->fan_in * sizeof(float));
        for (size_t i = 0; i < op->fan_in; i++)
            weights[i % pixels(in) * (size_t)in.c + i / pixels(in)] = ours[i];
    }
    return status;
}

static sn_status lower_dense(builder *b, const nn_layer *layer, const char *path)
{
    const nn_shape in = last_op(b)->shape;
    const bool reads_input = b->last == INPUT;
    sn_status status;

    if (!in.flat)
        append(b, TMDL_RESHAPE, path, (nn_shape){(int)nn_shape_size(in), 1, 1, true});
    tmdl_op *op = append(b, TMDL_DENSE, path, (nn_shape){layer->outputs, 1, 1, true});
    if ((status = fill(b, op, nn_shape_size(in), 0)) != SN_OK ||
        (status = take_weights(b, layer, path, reads_input)) != SN_OK)
        return status;
    return put_channels_last(b, op, in);
}

static sn_status lower_average(builder *b, nn_window w, const char *path)
{
    const int channels = last_op(b)->shape.c;

    if (w.size[0] == 0) {
        append(b, TMDL_GLOBAL_AVERAGE, path, (nn_shape){channels, 1, 1, true});
        return SN_OK;
    }
    if (w.size[0] > UINT8_MAX || w.size[1] > UINT8_MAX) /* before its weights take memory */
        return lacks(b, path, "window past 255");
    for (int axis = 0; axis < 2; axis++)
        w.stride[axis] = w.stride[axis] ? w.stride[axis] : w.size[axis];
    return append_sliding(b, path, w, channels, true);
}

static sn_status lower_softmax(builder *b, const nn_layer *layer, const char *path)
{
    const nn_shape in = last_op(b)->shape;

    if (layer->groups != 1 || layer->temperature != 1 || pixels(in) > 1)
        return lacks(b, path, "softmax with groups, a temperature or several pixels");
    append(b, TMDL_SOFTMAX, path, in);
    return SN_OK;
}

/* A batchnorm or activation layer. */
static sn_status lower_tail(builder *b, const nn_layer *layer, const char *path, bool may_fold)
{
    sn_status status = SN_OK;

    if (layer->type == NN_LAYER_ACTIVATION && layer->activation == NN_LINEAR)
        return SN_OK;
    if (!may_fold || last_op(b)->activation != TMDL_LINEAR)
        status = append_identity(b, path);
    if (status == SN_OK && layer->type == NN_LAYER_BATCHNORM)
        status = fold_batchnorm(b, path, layer->batchnorm.eps);
    return status == SN_OK ? activate(b, path, layer->activation) : status;
}

static sn_status lower_sum(builder *b, const nn_layer *layer, const char *path, size_t other)
{
    const nn_shape shape = last_op(b)->shape, second = b->graph->ops[other].shape;
    char before_activation[NN_MAX_SPAN_NAME];

    if (shape.c != second.c || shape.h != second.h || shape.w != second.w)
        return lacks(b, path, "sum of different shapes");
    tmdl_op *sum = append(b, TMDL_ADD, path, shape);
    sum->inputs[1] = other;
    if (layer->activation == NN_LINEAR)
        return SN_OK;
    snprintf(before_activation, sizeof before_activation, "%.*s#0", NN_MAX_NAME, path);
    sum->span = span_of(b, before_activation);
    const sn_status status = append_identity(b, path);
    return status == SN_OK ? activate(b, path, layer->activation) : status;
}

/* ---- Lists of layers ---- */

static sn_status lower_list(builder *b, nn_layer_list list, const char *path);

static sn_status lower_residual(builder *b, const nn_layer *layer, const char *path)
{
    const size_t input = b->last;
    sn_status status = lower_list(b, layer->shortcut, join(path, "shortcut").text);
    const size_t shortcut = b->last;

    b->last = input;
    if (status == SN_OK)
        status = lower_list(b, layer->layers, join(path, "layers").text);
    return status == SN_OK ? lower_sum(b, layer, path, shortcut) : status;
}

static bool is_sum(const nn_layer *layer)
{
    return layer->type == NN_LAYER_ADD || (layer->type == NN_LAYER_ELEMENTWISE && layer->op == NN_ADD);
}

/* It only leads back to an earlier output. */
static bool is_branch(const nn_layer *layer)
{
    return layer->type == NN_LAYER_CONCAT && layer->source_count == 1;
}

/* Of a sum or a branch. */
static size_t source_of(nn_layer_list list, size_t index)
{
    const nn_layer *layer = &list.items[index];
    const int from = is_branch(layer) ? layer->sources[0] : layer->from;

    return from < 0 ? index - (size_t)-from : (size_t)from;
}

static bool has_weights(const nn_layer *layer)
{
    return layer->type == NN_LAYER_CONV || layer->type == NN_LAYER_DENSE || layer->type == NN_LAYER_SEPARABLE;
}

/* Whether the layer before this one has weights, and an output that no other reads. */
static bool may_fold_back(nn_layer_list list, size_t index)
{
    if (index == 0)
        return false;
    for (size_t i = index; i < list.count; i++)
        if ((is_sum(&list.items[i]) || is_branch(&list.items[i])) && source_of(list, i) == index - 1)
            return false;
    return has_weights(&list.items[index - 1]) || list.items[index - 1].type == NN_LAYER_BATCHNORM;
}

static sn_status lower_item(builder *b, nn_layer_list list, size_t index, const size_t *outputs,
                            const char *path)
{
    const nn_layer *layer = &list.items[index];
    const sn_status status = has_weights(layer) ? SN_OK : normalise(b, path);

    if (status != SN_OK)
        return status;
    if (is_sum(layer))
        return lower_sum(b, layer, path, outputs[source_of(list, index)]);
    switch (layer->type) {
    case NN_LAYER_CONV:
        return lower_conv(b, layer, path);
    case NN_LAYER_SEPARABLE:
        return lower_separable(b, layer, path);
    case NN_LAYER_DENSE:
        return lower_dense(b, layer, path);
    case NN_LAYER_AVGPOOL:
        return lower_average(b, layer->window, path);
    case NN_LAYER_SOFTMAX:
        return lower_softmax(b, layer, path);
    case NN_LAYER_BATCHNORM:
    case NN_LAYER_ACTIVATION:
        return lower_tail(b, layer, path, may_fold_back(list, index));
    case NN_LAYER_RESIDUAL:
        return lower_residual(b, layer, path);
    case NN_LAYER_CONCAT:
        if (!is_branch(layer))
            return lacks(b, path, "concat of several sources");
        b->last = outputs[source_of(list, index)];
        return SN_OK;
    case NN_LAYER_DROPOUT:
    case NN_LAYER_COST:
        return SN_OK;
    default:
        return lacks(b, path, nn_layer_names[layer->type]);
    }
}

static sn_status lower_list(builder *b, nn_layer_list list, const char *path)
{
    size_t *outputs = calloc(list.count + 1, sizeof *outputs);
    sn_status status = outputs ? SN_OK : sn_fail_memory(b->error);

    for (size_t i = 0; status == SN_OK && i < list.count; i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i);
        status = lower_item(b, list, i, outputs, join(path, number).text);
        outputs[i] = b->last;
    }
    free(outputs);
    return status;
}

static sn_status lower_model(builder *b)
{
    const size_t count = json_array_size(b->model->layers);
    nn_layer *layers = calloc(count + 1, sizeof *layers);
    sn_status status = layers ? SN_OK : sn_fail_memory(b->error);
    size_t parsed = 0;

    while (status == SN_OK && parsed < count) {
        status = sn_layer_from_json(&layers[parsed], json_array_get(b->model->layers, parsed), b->error);
        parsed += status == SN_OK;
    }
    if (status == SN_OK)
        status = lower_list(b, (nn_layer_list){layers, count}, "");
    if (status == SN_OK && b->last == INPUT)
        status = tmdl_cannot_hold("0", "the network computes nothing", b->error);
    while (b->graph->count > b->last + 1) /* what a final branch has passed over */
        sn_scratch_clear(&b->graph->ops[--b->graph->count].numbers);
    while (parsed > 0)
        sn_layer_clear(&layers[--parsed]);
    free(layers);
    return status;
}

/* A 1 x 1 kernel can be neither padded nor depthwise, but a 1 x 2 one whose second weight is 0 can. */
static sn_status widen_kernel(const builder *b, tmdl_op *op)
{
    const bool is_single = op->window.size[0] == 1 && op->window.size[1] == 1;

    if (op->fan_in == 0 || !is_single || (op->type != TMDL_DEPTHWISE && !is_padded(&op->window)))
        return SN_OK;
    tmdl_op narrow = *op;
    op->numbers = (sn_scratch){0};
    op->window.size[1]++;
    op->window.padding[3]++;
    const sn_status status = fill(b, op, 2 * narrow.fan_in, 0);
    for (size_t o = 0; status == SN_OK && o < (size_t)op->shape.c; o++) {
        tmdl_op_bias(op)[o] = tmdl_op_bias(&narrow)[o];
        for (size_t i = 0; i < narrow.fan_in; i++)
            tmdl_op_weights(op, o)[2 * i] = tmdl_op_weights(&narrow, o)[i];
    }
    sn_scratch_clear(&narrow.numbers);
    return status;
}

sn_status tmdl_graph_build(tmdl_graph *out, sn_model *model, sn_error *error)
{
    nn_model *engine = model->engine;
    builder b = {.graph = out,
                 .model = model,
                 .tensors = sn_model_index_tensors(model),
                 .spans = index_spans(engine),
                 .error = error};
    nn_error cause;

    *out = (tmdl_graph){calloc(MAX_OPS, sizeof *out->ops), 0, nn_model_dtype(engine) == NN_INT8};
    sn_status status = out->ops && b.tensors && b.spans
                           ? sn_from_engine(nn_tensors_prepare(engine, false, &cause), &cause, error)
                           : sn_fail_memory(error);
    if (status == SN_OK) {
        append(&b, TMDL_RESHAPE, "0", model->network.values.input);
        status = lower_model(&b);
    }
    if (status == SN_OK && out->is_int8)
        status = find_input_span(&b);
    for (size_t i = 0; status == SN_OK && i < out->count; i++)
        status = widen_kernel(&b, &out->ops[i]);
    sn_scratch_clear(&b.scratch);
    json_decref(b.tensors);
    json_decref(b.spans);
    return status;
}

void tmdl_graph_free(tmdl_graph *graph)
{
    for (size_t i = 0; i < graph->count; i++)
        sn_scratch_clear(&graph->ops[i].numbers);
    free(graph->ops);
    *graph = (tmdl_graph){0};
}
