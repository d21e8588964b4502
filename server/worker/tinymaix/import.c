#include "server/worker/tinymaix/import.h"

#include <math.h>
#include <stdlib.h>

#include "server/worker/layer_json.h"
#include "server/worker/state.h"
#include "server/worker/tinymaix/import_graph.h"

enum {
    BATCH = 64, /* the file names none */
    THE_INPUT = -1,
};

typedef struct {
    tmdl_graph graph;
    sn_model *model;
    int *places; /* for each node, the model's layer that gives its output, or THE_INPUT */
} importer;

bool sn_tinymaix_detect(sn_bytes file)
{
    return sn_bytes_start_with(file, TMDL_MAGIC);
}

/* ---- The network ---- */

static bool set_for_each_channel(json_t *network, const char *name, double value, size_t channels)
{
    json_t *list = json_array();
    bool whole = json_object_set_new(network, name, list) == 0;

    while (whole && channels-- > 0)
        whole = json_array_append_new(list, json_real(value)) == 0;
    return whole;
}

/* An int8 model is fed pixel - 128, whatever values its first layer takes those bytes for. */
static bool set_normalisation(json_t *network, tmdl_quant input, size_t channels)
{
    const double mean = (input.zero - INT8_MIN) / 255.0, std = 1 / (255.0 * input.scale);

    return (mean == 0 && fabs(std - 1) < 1e-6) || (set_for_each_channel(network, "mean", mean, channels) &&
                                                   set_for_each_channel(network, "std", std, channels));
}

static sn_status start_model(sn_model **out, const tmdl_graph *graph, const nn_host *host, sn_error *error)
{
    const tmdl_dims in = graph->header.in;
    const nn_shape shape = {in.c, in.h, in.w, .flat = tmdl_pixels(in) == 1};
    json_t *network = json_pack("{so si}", "input", sn_shape_to_json(shape), "batch", BATCH);
    const bool whole = network && (graph->header.type != TMDL_INT8 ||
                                   set_normalisation(network, graph->nodes[0].layer.out_quant, in.c));
    const sn_status status =
        whole ? sn_model_build(out, network, NULL, NULL, host, error) : sn_fail_memory(error);

    json_decref(network);
    return status == SN_OK ? SN_OK : tmdl_blame(1, error);
}

/* ---- Layers ---- */

static nn_layer weighted_layer(const tmdl_node *node)
{
    const tmdl_conv *conv = &node->conv;
    nn_layer layer = nn_layer_defaults(tmdl_is_dense(node) ? NN_LAYER_DENSE : NN_LAYER_CONV);

    layer.outputs = node->layer.out.c;
    if (tmdl_is_conv(node) && conv->activation != TMDL_LINEAR)
        layer.activation = conv->activation == TMDL_RELU ? NN_RELU : NN_RELU6;
    if (layer.type == NN_LAYER_CONV) {
        layer.groups = node->layer.type == TMDL_DEPTHWISE ? node->layer.in.c : 1;
        layer.window =
            (nn_window){.size = {conv->kernel_h, conv->kernel_w},
                        .stride = {conv->stride_h, conv->stride_w},
                        .dilation = {1, 1},
                        .padding = {conv->pad_top, conv->pad_bottom, conv->pad_left, conv->pad_right}};
    }
    return layer;
}

static int last_place(const importer *self)
{
    return (int)nn_model_layer_count(self->model->engine) - 1;
}

static sn_status append(importer *self, nn_layer layer, sn_error *error)
{
    json_t *json = sn_layer_to_json(&layer);
    const sn_status status = json ? sn_model_add_layer(self->model, json, error) : sn_fail_memory(error);

    json_decref(json);
    return status;
}

/* A layer reads the one before it, so a branch starts with a concat of one source. */
static sn_status go_to(importer *self, int place, sn_error *error)
{
    nn_layer route = nn_layer_defaults(NN_LAYER_CONCAT);

    route.source_count = 1;
    route.sources[0] = place;
    return place == last_place(self) ? SN_OK : append(self, route, error);
}

static sn_status append_sum(importer *self, const tmdl_node *node, sn_error *error)
{
    const int first = self->places[node->sources[0]], second = self->places[node->sources[1]];
    const sn_status status = go_to(self, first > second ? first : second, error);
    nn_layer sum = nn_layer_defaults(NN_LAYER_ADD);

    sum.from = first > second ? second : first;
    return status != SN_OK ? status : append(self, sum, error);
}

static sn_status append_node(importer *self, const tmdl_node *node, sn_error *error)
{
    if (node->layer.type == TMDL_ADD)
        return append_sum(self, node, error);

    const sn_status status = go_to(self, self->places[node->sources[0]], error);
    if (status != SN_OK || node->layer.type == TMDL_RESHAPE)
        return status;
    if (node->weights.count > 0)
        return append(self, weighted_layer(node), error);
    return append(self,
                  nn_layer_defaults(node->layer.type == TMDL_SOFTMAX ? NN_LAYER_SOFTMAX : NN_LAYER_AVGPOOL),
                  error);
}

/* Whether the input is read after a layer has been added, or by an add. */
static bool input_needs_a_name(const tmdl_graph *graph)
{
    size_t alias = 0; /* the last of the reshapes that the file may start with */

    while (alias + 1 < graph->count && graph->nodes[alias + 1].layer.type == TMDL_RESHAPE)
        alias++;
    for (size_t i = alias + 1; i < graph->count; i++) {
        const tmdl_node *node = &graph->nodes[i];
        if ((i > alias + 1 && node->sources[0] <= alias) ||
            (node->layer.type == TMDL_ADD && node->sources[1] <= alias))
            return true;
    }
    return alias + 1 == graph->count;
}

static sn_status append_layers(importer *self, sn_error *error)
{
    /* `from` can name only a layer, so one that changes nothing stands for the input. */
    if (input_needs_a_name(&self->graph) &&
        append(self, nn_layer_defaults(NN_LAYER_ACTIVATION), error) != SN_OK)
        return tmdl_blame(1, error);
    self->places[0] = last_place(self);
    for (size_t i = 1; i < self->graph.count; i++) {
        if (append_node(self, &self->graph.nodes[i], error) != SN_OK)
            return tmdl_blame(i, error);
        self->places[i] = last_place(self);
    }
    return SN_OK;
}

/* ---- Weights ---- */

/* Widens one output's weights, moving a dense layer's from the h, w, c order of `read` to c, h, w. Gives its
 * bias, from which an int8 file has taken the input's zero point times the weights' sum. */
static float widen_output(float *row, const tmdl_node *node, size_t output, tmdl_dims read)
{
    const size_t width = node->weights.count / node->bias.count;
    const size_t pixels = tmdl_is_dense(node) ? tmdl_pixels(read) : 1, channels = width / pixels;
    const bool is_int8 = node->scales.count > 0;
    const double scale = is_int8 ? sn_tensor_real_at(&node->scales, output % node->scales.count) : 1;
    const double bias = sn_tensor_real_at(&node->bias, output);
    const tmdl_quant in = node->layer.in_quant;
    double sum = 0;

    for (size_t i = 0; i < width; i++) {
        const double weight = sn_tensor_real_at(&node->weights, output * width + i);
        row[i % channels * pixels + i / channels] = (float)(scale * weight);
        sum += weight;
    }
    return (float)(is_int8 ? scale * in.scale * (bias + in.zero * sum) : bias);
}

/* The node's weights are tensor `first`, and its bias the next. */
static sn_status write_node(importer *self, const tmdl_node *node, size_t first, sn_scratch *scratch,
                            sn_error *error)
{
    const size_t outputs = node->bias.count, count = node->weights.count;
    const sn_status status = sn_scratch_reserve(scratch, (count + outputs) * sizeof(float), error);
    float *values = scratch->data;

    if (status != SN_OK)
        return status;
    if (nn_tensor_describe(self->model->engine, first)->count != count ||
        nn_tensor_describe(self->model->engine, first + 1)->count != outputs)
        return tmdl_fail(error, "its weights do not fit its input");
    for (size_t i = 0; i < outputs; i++)
        values[count + i] = widen_output(values + i * (count / outputs), node, i,
                                         self->graph.nodes[node->sources[0]].unflattened);
    for (size_t i = 0; i < count + outputs; i++)
        if (!isfinite(values[i]))
            return tmdl_fail(error, "a weight or bias is NaN or infinite");
    nn_tensor_write(self->model->engine, first, NN_VALUES, values);
    nn_tensor_write(self->model->engine, first + 1, NN_VALUES, values + count);
    return SN_OK;
}

static sn_status write_weights(importer *self, sn_error *error)
{
    sn_scratch scratch = {0};
    nn_error cause;
    sn_status status = sn_from_engine(nn_tensors_prepare(self->model->engine, false, &cause), &cause, error);

    for (size_t i = 1, tensor = 0; status == SN_OK && i < self->graph.count; i++) {
        if (self->graph.nodes[i].weights.count == 0)
            continue;
        if (write_node(self, &self->graph.nodes[i], tensor, &scratch, error) != SN_OK)
            status = tmdl_blame(i, error);
        tensor += 2;
    }
    sn_scratch_clear(&scratch);
    return status;
}

/* ---- Calibration ---- */

static nn_span span_of(tmdl_quant quant)
{
    return (nn_span){quant.scale * (float)(INT8_MIN - quant.zero),
                     quant.scale * (float)(INT8_MAX - quant.zero)};
}

/* A layer's earlier nodes take its output's span, since the file's activations only clamp. */
static sn_status quantize(importer *self, sn_error *error)
{
    nn_model *engine = self->model->engine;
    const size_t count = nn_span_count(engine);
    nn_span *spans = calloc(count, sizeof *spans);
    nn_error cause;

    if (!spans)
        return sn_fail_memory(error);
    for (size_t i = 0, filled = 0; i < self->graph.count; i++) {
        const size_t last = self->places[i] == THE_INPUT ? 0 : nn_layer_span(engine, (size_t)self->places[i]);
        while (filled <= last)
            spans[filled++] = span_of(self->graph.nodes[i].layer.out_quant);
    }
    const nn_status status = nn_model_quantize(engine, NN_INT8, spans, &cause);
    explicit_bzero(spans, count * sizeof *spans);
    free(spans);
    return sn_from_engine(status, &cause, error);
}

static sn_status build(importer *self, sn_session *session, sn_error *error)
{
    sn_status status;

    if (!(self->places = calloc(self->graph.count, sizeof *self->places)))
        return sn_fail_memory(error);
    if ((status = start_model(&session->model, &self->graph, &session->host, error)) != SN_OK)
        return status;
    self->model = session->model;
    if ((status = append_layers(self, error)) != SN_OK || (status = write_weights(self, error)) != SN_OK)
        return status;
    return self->graph.header.type == TMDL_INT8 ? quantize(self, error) : SN_OK;
}

sn_status sn_tinymaix_import(sn_session *session, sn_bytes file, sn_error *error)
{
    importer self = {0};
    sn_status status = tmdl_read_graph(&self.graph, file, error);

    if (status == SN_OK)
        status = build(&self, session, error);
    session->ready = status == SN_OK;
    free(self.places);
    free(self.graph.nodes);
    return status;
}
