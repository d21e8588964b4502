/* Loading, saving and describing a chain. */
#include "client/cli/model/chain.h"

#include "client/cli/files.h"
#include "client/cli/report.h"

bool chain_connect(chain *model, const arguments *args)
{
    *model = (chain){.first = PART_SEALED, .last = PART_SEALED};
    if (!args->text[OPT_CFG] && (args->text[OPT_WEIGHTS] || args->text[OPT_PARTITION]))
        return fail_usage("--weights and --partition go with --cfg; a saved model has its own");
    return remote_connect(&model->parts[PART_SEALED], args);
}

remote *chain_extend(chain *model, int part, const arguments *args)
{
    *(part == PART_BEFORE ? &model->first : &model->last) = part;
    return remote_connect(&model->parts[part], args) ? &model->parts[part] : NULL;
}

const char *chain_suffix(int part)
{
    static const char *const suffixes[PART_COUNT] = {".before", "", ".after"};
    return suffixes[part];
}

json_t *chain_field(const chain *model, int part, const char *name)
{
    return json_object_get(model->parts[part].description, name);
}

static json_t *record_of(const chain *model, int part)
{
    return json_object_get(chain_field(model, part, "network"), "data");
}

json_t *chain_record(const chain *model)
{
    return record_of(model, PART_SEALED);
}

/* The parts of one model share a record, with a random name in it, and a step. */
static bool load_beside(chain *model, int part, const arguments *args, const char *sealed_path)
{
    const char *suffix = chain_suffix(part);
    if (!json_is_true(json_object_get(json_object_get(chain_record(model), "split"), suffix + 1)))
        return true;
    char path[PATH_MAX];
    model_file file = {0};
    snprintf(path, sizeof path, "%s%s", sealed_path, suffix);
    remote *daemon = chain_extend(model, part, args);
    bool ok = daemon && model_file_read(&file, path) && remote_load(daemon, &file, NULL);
    model_file_free(&file);
    if (!ok)
        return fail("%s is the sealed range of a split model, and needs %s beside it", sealed_path, path);
    return (json_equal(record_of(model, part), chain_record(model)) &&
            json_equal(chain_field(model, part, "step"), chain_field(model, PART_SEALED, "step"))) ||
           fail("%s and %s were not saved together", sealed_path, path);
}

bool chain_load(chain *model, const arguments *args, const model_file *file, const json_t *plain_policy)
{
    return remote_load(&model->parts[PART_SEALED], file, plain_policy) &&
           load_beside(model, PART_BEFORE, args, file->path) &&
           load_beside(model, PART_AFTER, args, file->path);
}

bool chain_open(chain *model, const arguments *args)
{
    const char *const *given = args->text;
    model_file file = {0};
    json_t *policy = NULL;
    bool ok;
    if (!chain_connect(model, args))
        return false;
    if (given[OPT_CFG])
        ok = (given[OPT_WEIGHTS] ||
              fail_usage("--cfg needs --weights, or the network would answer at random")) &&
             (!given[OPT_POLICY] || (policy = read_spec(given[OPT_POLICY], "policy", "profile"))) &&
             chain_from_cfg(model, args, policy, false);
    else if (given[OPT_POLICY])
        ok = fail_usage("--policy goes with --cfg; a saved model has its own");
    else if (given[OPT_MODEL])
        ok = model_file_read(&file, given[OPT_MODEL]) && chain_load(model, args, &file, NULL);
    else
        ok = remote_attach(&model->parts[PART_SEALED], given[OPT_SESSION]);
    json_decref(policy);
    model_file_free(&file);
    return ok;
}

bool chain_open_data(const chain *model, dataset *data, const arguments *args, data_purpose purpose)
{
    const json_t *last = chain_field(model, model->last, "network");
    if (!dataset_open(data, args, purpose, chain_field(model, model->first, "network"), last))
        return false;
    if (data->answers && data->answers->classes && !json_object_get(last, "classes") && !args->text[OPT_CFG])
        note("warning: the model has no class names, so %s alone decides each name's number",
             data->answers->path);
    return true;
}

bool chain_open_with_data(chain *model, dataset *data, const arguments *args, data_purpose purpose)
{
    return chain_open(model, args) && chain_open_data(model, data, args, purpose) &&
           chain_bind(model, data, purpose) &&
           remote_check_rows(&model->parts[PART_SEALED], data->used.count);
}

bool chain_save(const chain *model, const char *path)
{
    sealnet_reply *files[PART_COUNT] = {0};
    bool ok = true;
    for (int part = model->first; ok && part <= model->last; part++)
        ok = remote_ok(&model->parts[part], sealnet_save_model(model->parts[part].session, &files[part]),
                       "cannot seal the model");
    for (int part = model->first; part <= model->last; part++) {
        char name[PATH_MAX];
        sn_bytes content;
        snprintf(name, sizeof name, "%s%s", path, chain_suffix(part));
        content.data = sealnet_reply_bytes(files[part], &content.size);
        ok = ok && write_file(name, content);
        sealnet_reply_free(files[part]);
    }
    return ok;
}

void chain_close(chain *model)
{
    for (int part = 0; part < PART_COUNT; part++)
        remote_close(&model->parts[part]);
}

json_t *chain_classes(const chain *model, const dataset *data)
{
    json_t *own = json_object_get(chain_field(model, model->last, "network"), "classes");
    return own ? own : (data->answers ? data->answers : &data->inputs)->classes;
}

bool chain_shows_scores(const chain *model, int part)
{
    const char *output = json_string_value(json_object_get(chain_field(model, part, "policy"), "output"));
    return output && strcmp(output, "scores") == 0;
}

size_t chain_subdivisions(const chain *model)
{
    json_int_t count = json_integer_value(json_object_get(chain_record(model), "subdivisions"));
    return count > 1 && count <= INT32_MAX ? (size_t)count : 1;
}

size_t chain_layers_before_cost(const chain *model, int part)
{
    const json_t *layers = chain_field(model, part, "layers");
    size_t count = json_array_size(layers);
    const char *type = json_string_value(json_object_get(json_array_get(layers, count - 1), "type"));
    return type && strcmp(type, "cost") == 0 ? count - 1 : count;
}

/* The output is that of the last layer that is not a cost. */
static row_shape output_shape(const chain *model)
{
    size_t count = chain_layers_before_cost(model, model->last);
    return shape_from_json(json_array_get(chain_field(model, model->last, "shapes"), count ? count - 1 : 0));
}

static bool check_place(const chain *model, data_purpose purpose)
{
    bool has_gradients =
        json_is_true(json_object_get(chain_field(model, PART_SEALED, "policy"), "gradients"));
    bool lacks_gradients = purpose == DATA_TO_TRAIN && !has_gradients;
    if (model->last == PART_AFTER && (lacks_gradients || !chain_shows_scores(model, PART_SEALED)))
        return fail("the open layers after the sealed range need its %s, which its policy forbids; give "
                    "--policy split, or seal the network to its end",
                    purpose == DATA_TO_TRAIN ? "output, and send it gradients" : "output");
    if (model->first == PART_BEFORE && lacks_gradients)
        return fail(
            "the open layers before the sealed range learn from its gradients, which its policy hides; "
            "give --policy '{\"gradients\": true}' or --policy split, or seal the network from layer 0");
    return true;
}

bool chain_bind(const chain *model, dataset *data, data_purpose purpose)
{
    const json_t *network = chain_field(model, model->first, "network");
    row_shape output = output_shape(model);
    model_form form = {.input = shape_from_json(json_object_get(network, "input")),
                       .outputs = shape_count(&output),
                       .batch = json_integer_value(json_object_get(network, "batch"))};
    if (!form.input.rank || !output.rank || !form.batch)
        return fail("session %s has no network and layers yet",
                    sealnet_session_id(model->parts[PART_SEALED].session));
    return check_place(model, purpose) && dataset_bind(data, &form, chain_record(model));
}
