#include "server/worker/paths.h"
#include "proto/fields.h"

#include <math.h>
#include <string.h>

#include "server/worker/layer_json.h"

/* One layer's output. */
typedef struct {
    sn_paths paths;
    const json_t *origin; /* the latest layer that mixed it with weights or with another signal */
} flow;

/* The layers with weights whose output has gone into a join. */
typedef struct {
    const json_t *origins[NN_MAX_LAYERS];
    size_t count;
} joined;

static bool is_type(const json_t *layer, nn_layer_type type)
{
    return strcmp(json_string_value(json_object_get(layer, "type")), nn_layer_names[type]) == 0;
}

static double factor(const json_t *layer, const char *name)
{
    const json_t *value = json_object_get(layer, name);

    return value ? json_number_value(value) : 1;
}

static bool has_weights(const json_t *layer)
{
    return is_type(layer, NN_LAYER_CONV) || is_type(layer, NN_LAYER_DENSE) ||
           is_type(layer, NN_LAYER_SEPARABLE) || is_type(layer, NN_LAYER_DECONV);
}

/* Batchnorm and groupnorm have tensors too, but everyone knows how they start. */
static flow pass_through(flow in, const json_t *layer)
{
    in.paths.gain *= factor(layer, "scale") / factor(layer, "temperature");
    if (json_is_true(json_object_get(layer, "rescale")))
        in.paths.gain *= 2;
    if (has_weights(layer))
        return (flow){{in.paths.gain, false}, layer};
    return in;
}

/* Whether it comes straight from weights whose output has not been joined to anything yet. It has, now. */
static bool use_if_fresh(flow f, joined *seen)
{
    if (!f.origin || !has_weights(f.origin))
        return false;
    for (size_t i = 0; i < seen->count; i++)
        if (seen->origins[i] == f.origin)
            return false;
    seen->origins[seen->count++] = f.origin;
    return true;
}

/* Two signals that may share a part add up. Otherwise the stronger counts, so that damping one path earns the
 * other nothing. */
static flow join(flow a, flow b, const json_t *layer, joined *seen)
{
    const bool a_is_fresh = use_if_fresh(a, seen), b_is_fresh = use_if_fresh(b, seen);
    const bool apart = a.origin != b.origin && (a_is_fresh || b_is_fresh);
    const double gain = apart ? fmax(a.paths.gain, b.paths.gain) : a.paths.gain + b.paths.gain;

    return (flow){{gain, a.paths.bare || b.paths.bare}, layer};
}

static flow gather(const json_t *layer, size_t index, const flow *flows, joined *seen)
{
    const sn_sources sources = sn_layer_sources(layer, index);
    flow all = flows[sources.places[0] + 1];

    for (size_t i = 1; i < sources.count; i++)
        all = join(all, flows[sources.places[i] + 1], layer, seen);
    return all;
}

/* flows[0] is the list's input, and flows[i + 1] becomes layer i's output. A nested list works in the places
 * that are still free, so a model needs one more than it has layers. */
static flow trace(const json_t *layers, size_t head, flow *flows, joined *seen)
{
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        flow out;
        if (is_type(layer, NN_LAYER_RESIDUAL)) {
            out = trace(json_object_get(layer, "layers"), 0, flows + i, seen);
            out = join(out, trace(json_object_get(layer, "shortcut"), 0, flows + i, seen), layer, seen);
        } else {
            out = pass_through(gather(layer, i, flows, seen), layer);
        }
        out.paths.bare = out.paths.bare || i < head;
        flows[i + 1] = out;
    }
    return flows[json_array_size(layers)];
}

sn_paths sn_paths_trace(const json_t *layers, size_t head)
{
    flow flows[NN_MAX_LAYERS + 1] = {{{.gain = 1, .bare = true}, NULL}};

    return trace(layers, head, flows, &(joined){0}).paths;
}

bool sn_paths_multiply(const json_t *layers, size_t first)
{
    for (size_t i = first; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const int op =
            is_type(layer, NN_LAYER_ELEMENTWISE)
                ? sn_names_find(nn_arithmetic_names, json_string_value(json_object_get(layer, "op")))
                : NN_ADD;
        if (op == NN_MUL || op == NN_DIV || sn_paths_multiply(json_object_get(layer, "layers"), 0) ||
            sn_paths_multiply(json_object_get(layer, "shortcut"), 0))
            return true;
    }
    return false;
}
