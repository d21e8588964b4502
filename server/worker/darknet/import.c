#include "server/worker/darknet/import.h"

#include <stdlib.h>

#include "server/worker/darknet/sections.h"
#include "server/worker/darknet/weights_file.h"
#include "server/worker/record.h"

typedef struct {
    sn_cfg cfg;
    json_t *network, *layers; /* the whole cfg's, and then the range's */
    size_t count;             /* of sections after [net] */
    size_t first, last;
} conversion;

/* ---- Errors that the engine finds ---- */

/* The cfg's key for a field of the API. */
static const char *key_of(const sn_cfg_section *section, const char *field)
{
    static const char *const fields[] = {"outputs", "lr", "beta1", "beta2", NULL};
    static const char *const keys[] = {"output", "learning_rate", "B1", "B2"};
    const char *dot = strrchr(field, '.'), *name = dot ? dot + 1 : field;
    const int found = sn_names_find(fields, name);

    if (strcmp(section->name, "route") == 0)
        return "layers";
    return found < 0 ? name : keys[found];
}

/* Turns an error in "layers[i]" of the layers from `first` on into one in that layer's section. */
static bool locate_layer(sn_error *error, const conversion *job, size_t first)
{
    static const char prefix[] = "layers[";

    if (!sn_bytes_start_with(sn_text_bytes(error->field), prefix))
        return false;
    const size_t layer = first + strtoul(error->field + strlen(prefix), NULL, 10);
    const sn_cfg_section *section = &job->cfg.sections[layer < job->count ? layer + 1 : job->count];
    sn_cfg_locate(error, section, key_of(section, error->field));
    return true;
}

/* It is only measured, and takes no memory for weights, so the session's limit does not bind it. */
static sn_status build_whole(sn_model **out, const conversion *job, nn_host host, sn_error *error)
{
    host.memory_limit = 0;
    sn_status status = sn_model_build(out, job->network, job->layers, NULL, &host, error);

    if (status != SN_OK && status != SN_UNAVAILABLE && !locate_layer(error, job, 0))
        sn_cfg_locate(error, job->cfg.sections, key_of(job->cfg.sections, error->field));
    return status;
}

/* ---- The range ---- */

static sn_status read_range(conversion *job, const json_t *range, sn_error *error)
{
    const sn_member index = {.name = "range", .most = (int64_t)job->count - 1};
    int ends[2] = {0, (int)job->count - 1};

    if (range && (json_array_size(range) != 2 ||
                  sn_record_read_ints(ends, range, 2, &index, error) != SN_OK || ends[0] > ends[1]))
        return sn_fail(error, SN_INVALID, "invalid_value", "range",
                       "range must be [first, last], in that order, among the cfg's layers 0 to %zu",
                       job->count - 1);
    job->first = (size_t)ends[0];
    job->last = (size_t)ends[1];
    return SN_OK;
}

/* Only one output may cross each end of a range, and no layer can name the range's input. */
static sn_status check_reference(const conversion *job, size_t layer, const json_t *back, sn_error *error)
{
    const size_t source = layer - (size_t)-json_integer_value(back);

    if (!(source < job->first && layer >= job->first) && !(source < job->last && layer > job->last))
        return SN_OK;
    const sn_cfg_section *section = &job->cfg.sections[layer + 1];
    return sn_fail(
        error, SN_INVALID, "invalid_value", "range",
        "the range [%zu, %zu] cuts through layer %zu, the [%s] at cfg line %zu, which reads layer %zu; "
        "take both in, or leave both out",
        job->first, job->last, layer, section->name, section->line, source);
}

static sn_status check_cuts(const conversion *job, sn_error *error)
{
    sn_status status = SN_OK;

    for (size_t layer = 0; status == SN_OK && layer < job->count; layer++) {
        const json_t *from = json_object_get(json_array_get(job->layers, layer), "from");
        if (json_is_integer(from))
            status = check_reference(job, layer, from, error);
        for (size_t i = 0; status == SN_OK && i < json_array_size(from); i++)
            status = check_reference(job, layer, json_array_get(from, i), error);
    }
    return status;
}

static bool is_cost_of_softmax(const json_t *layer)
{
    const char *loss = json_string_value(json_object_get(layer, "loss"));

    return loss && strcmp(loss, nn_loss_names[NN_CROSS_ENTROPY]) == 0;
}

/* A softmax and its cost are one loss, so a range that ends in the softmax gets the cost too. The cost
 * without its softmax can only pass the scores on. */
static json_t *layers_in_range(conversion *job)
{
    const size_t end = job->last + 1 + is_cost_of_softmax(json_array_get(job->layers, job->last + 1));
    json_t *layers = json_array();

    if (!is_cost_of_softmax(json_array_get(job->layers, job->first))) {
        for (size_t i = job->first; i < end; i++)
            layers = sn_list_push(layers, json_incref(json_array_get(job->layers, i)));
        return layers;
    }
    sn_cfg_warn(&job->cfg.sections[job->first + 1], NULL,
                "this range only passes the scores on; send labels to the range that holds the softmax");
    return sn_list_push(layers, json_pack("{ss ss}", "type", "activation", "activation", "linear"));
}

static sn_status narrow(conversion *job, sn_darknet_layout *layout, const sn_model *whole, sn_error *error)
{
    json_t *layers = sn_cfg_made(&job->cfg, layers_in_range(job));

    json_decref(job->layers);
    job->layers = layers;
    layout->before = sn_darknet_count_floats(whole, 0, job->first);
    layout->after = sn_darknet_count_floats(whole, job->last + 1, SIZE_MAX);
    for (size_t i = job->first; i <= job->last; i++)
        layout->flipped[i - job->first] = sn_cfg_is_flipped(&job->cfg, i);
    if (job->first > 0 &&
        json_object_set_new(job->network, "input",
                            sn_shape_to_json(nn_model_layer_shape(whole->engine, job->first - 1))) != 0)
        return sn_fail_memory(error);
    return job->cfg.status;
}

/* ---- The model ---- */

static sn_status build_range(sn_model **out, const conversion *job, const json_t *changes,
                             const nn_host *host, sn_error *error)
{
    sn_network given, amended = {0};
    sn_status status = sn_network_from_json(&given, job->network, error);

    if (status != SN_OK || (status = sn_network_amend(&amended, &given, changes, error)) != SN_OK)
        sn_error_within(error, "network");
    else if ((status = sn_model_build(out, amended.json, job->layers, NULL, host, error)) != SN_OK)
        locate_layer(error, job, job->first);
    sn_network_clear(&given);
    sn_network_clear(&amended);
    return status;
}

static sn_status convert(conversion *job, const json_t *fields, sn_error *error)
{
    const char *text = "";
    sn_status status;

    if (json_object_get(fields, "layers"))
        return sn_fail(error, SN_INVALID, "invalid_value", "layers", "give either cfg or layers, not both");
    if ((status = sn_fields_require(fields, SN_NAMES("cfg"), error)) != SN_OK ||
        (status = sn_field_string(&text, fields, "cfg", SN_MAX_JSON_SIZE, error)) != SN_OK ||
        (status = sn_cfg_parse(&job->cfg, sn_text_bytes(text), error)) != SN_OK)
        return status;
    job->count = job->cfg.section_count - 1;
    job->network = sn_cfg_network(&job->cfg);
    job->layers = sn_cfg_layers(&job->cfg);
    return job->cfg.status;
}

sn_status sn_darknet_import_cfg(sn_darknet_import *out, const json_t *fields, const nn_host *host,
                                sn_error *error)
{
    conversion job = {0};
    json_t *changes = NULL;
    sn_model *whole = NULL;
    sn_status status;

    *out = (sn_darknet_import){0};
    if ((status = sn_field_object(&changes, fields, "network", error)) == SN_OK &&
        (status = convert(&job, fields, error)) == SN_OK &&
        (status = build_whole(&whole, &job, *host, error)) == SN_OK &&
        (status = read_range(&job, json_object_get(fields, "range"), error)) == SN_OK &&
        (status = check_cuts(&job, error)) == SN_OK &&
        (status = narrow(&job, &out->layout, whole, error)) == SN_OK)
        status = build_range(&out->model, &job, changes, host, error);
    out->warnings = json_incref(job.cfg.warnings);
    out->cfg_layers = job.count;
    sn_model_free(whole);
    json_decref(job.network);
    json_decref(job.layers);
    sn_cfg_clear(&job.cfg);
    return status;
}
