/* Calibration, and choosing the type that inference runs in. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/model.h"

#define LEAST_SCALE 1e-30 /* so that its inverse is a float too */

nn_quantization nn_span_quantization(nn_span span)
{
    const double low = fminf(span.low, 0), width = fmaxf(span.high, 0) - low;
    const double scale = fmax(width > 0 ? width / 255 : 1.0 / 255, LEAST_SCALE);

    return (nn_quantization){(float)scale, (int)lrint(-low / scale)};
}

size_t nn_span_count(const nn_model *model)
{
    return model->graph.node_count;
}

size_t nn_layer_span(const nn_model *model, size_t layer)
{
    return (size_t)model->graph.layer_outputs[layer];
}

void nn_span_name(const nn_model *model, size_t index, char name[NN_MAX_SPAN_NAME])
{
    const nn_node *nodes = model->graph.nodes;
    const char *layer = nodes[index].layer;
    int earlier = 0;

    while (index > 0 && strcmp(nodes[index - (size_t)earlier - 1].layer, layer) == 0)
        earlier++;
    if (index + 1 < model->graph.node_count && strcmp(nodes[index + 1].layer, layer) == 0)
        snprintf(name, NN_MAX_SPAN_NAME, "%s#%d", layer, earlier);
    else
        snprintf(name, NN_MAX_SPAN_NAME, "%s", index > 0 ? layer : "input");
}

/* ---- Calibration ---- */

typedef struct {
    const nn_plan *plan;
    nn_span *spans;
} survey;

static void widen_span(void *context, size_t index, bool backward)
{
    const survey *s = context;
    const nn_step *step = &s->plan->steps[index];

    if (backward || step->graph_node == NN_NONE)
        return;
    nn_span span = s->spans[step->graph_node];
    for (size_t i = s->plan->pass.batch.rows * nn_shape_size(step->node.out); i-- > 0;) {
        span.low = step->y[i] < span.low ? step->y[i] : span.low;
        span.high = step->y[i] > span.high ? step->y[i] : span.high;
    }
    s->spans[step->graph_node] = span;
}

/* On a plan of its own, in which every node keeps its whole output. */
static nn_status run_survey(nn_model *model, const nn_batch *batch, nn_span *spans, nn_error *error)
{
    const nn_plan inference = model->inference, *latest = model->latest;
    const nn_observer observer = model->observer;

    model->inference = (nn_plan){.bytes = inference.bytes}; /* which still count against the limit */
    model->observer = (nn_observer){widen_span, &(survey){&model->inference, spans}};
    model->is_calibrating = true;
    const nn_status status = nn_forward(model, batch, false, NULL, error);
    model->is_calibrating = false;
    nn_plan_wipe(&model->inference);
    nn_plan_free(&model->inference);
    model->inference = inference;
    model->observer = observer;
    model->latest = latest;
    return status;
}

nn_status nn_calibrate(nn_model *model, const nn_batch *batch, nn_span *spans, nn_error *error)
{
    const nn_status status = run_survey(model, batch, spans, error);

    for (size_t i = 0; status == NN_OK && i < model->graph.node_count; i++) {
        const nn_node *node = &model->graph.nodes[i];
        if (node->op->only_in_training)
            spans[i] = spans[node->inputs[0]];
        if (!isfinite(spans[i].low) || !isfinite(spans[i].high))
            return nn_fail(error, NN_DIVERGED, "", "calibration gave NaN or infinity; scale the data");
    }
    return status;
}

/* ---- The type ---- */

nn_dtype nn_model_dtype(const nn_model *model)
{
    return model->dtype;
}

const nn_span *nn_model_spans(const nn_model *model)
{
    return model->spans;
}

void nn_model_dequantize(nn_model *model)
{
    if (model->dtype == NN_F32)
        return;
    nn_model_drop_inference(model);
    if (model->spans)
        explicit_bzero(model->spans, model->graph.node_count * sizeof *model->spans);
    free(model->spans);
    model->spans = NULL;
    model->dtype = NN_F32;
}

nn_status nn_model_quantize(nn_model *model, nn_dtype dtype, const nn_span *spans, nn_error *error)
{
    const size_t count = dtype == NN_INT8 ? model->graph.node_count : 0;
    nn_span *copy = NULL;

    if ((unsigned)dtype >= NN_DTYPE_COUNT || (count > 0 && !spans))
        return nn_fail(error, NN_INVALID, "dtype", "dtype must be f32, bf16, or int8 with calibration");
    for (size_t i = 0; i < count; i++)
        if (nn_span_is_known(spans[i]) && !(isfinite(spans[i].low) && isfinite(spans[i].high)))
            return nn_fail(error, NN_INVALID, "", "a calibrated range is infinite");
    if (count > 0 && !(copy = malloc(count * sizeof *copy)))
        return nn_fail_memory(error);
    if (copy)
        memcpy(copy, spans, count * sizeof *copy);
    nn_model_dequantize(model);
    if (dtype != NN_F32) {
        nn_model_drop_inference(model);
        model->closed = true;
    }
    model->spans = copy;
    model->dtype = dtype;
    return NN_OK;
}
