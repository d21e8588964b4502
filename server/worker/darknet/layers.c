/* The sections after [net]. Each reader gives a new layer, or NULL if memory runs out. */
#include <limits.h>
#include <math.h>

#include "engine/engine.h"
#include "server/worker/darknet/sections.h"
#include "server/worker/record.h"

#define BATCHNORM_FIGURES "eps", 1e-5, "momentum", 0.01

typedef json_t *layer_reader(sn_cfg_section *section);

static layer_reader *reader_of(const sn_cfg_section *section);

static int index_of(const sn_cfg_section *section)
{
    return (int)(section - section->cfg->sections) - 1;
}

static bool is_last(const sn_cfg_section *section)
{
    return section == &section->cfg->sections[section->cfg->section_count - 1];
}

static void require_default(sn_cfg_section *section, const char *const *keys, double value)
{
    for (; *keys; keys++)
        if (sn_cfg_number(section, *keys, value) != value)
            sn_cfg_fail(section, *keys, "%s is not supported; leave it out, or set it to %g", *keys, value);
}

static const char *read_activation_name(sn_cfg_section *section, nn_activation fallback)
{
    return nn_activation_names[sn_cfg_choice(section, "activation", fallback, nn_activation_names,
                                             NN_STAIR + 1)];
}

/* ---- Layers with weights ---- */

static json_t *read_batch_normalize(sn_cfg_section *section)
{
    return sn_cfg_flag(section, "batch_normalize") ? json_pack("{sf sf}", BATCHNORM_FIGURES) : json_false();
}

static json_t *read_filters(sn_cfg_section *section, const char *type, int groups)
{
    const int filters = sn_cfg_int(section, "filters", 1, 1), size = sn_cfg_int(section, "size", 1, 1),
              stride = sn_cfg_int(section, "stride", 1, 1), padding = sn_cfg_int(section, "padding", 0, 0);
    const bool pad = sn_cfg_flag(section, "pad");
    const char *activation = read_activation_name(section, NN_LOGISTIC);

    sn_cfg_ignore(section, SN_NAMES("dot"));
    return json_pack("{ss si si si si si so ss}", "type", type, "filters", filters, "size", size, "stride",
                     stride, "padding", pad ? size / 2 : padding, "groups", groups, "batchnorm",
                     read_batch_normalize(section), "activation", activation);
}

static json_t *read_conv(sn_cfg_section *section)
{
    const bool binary = sn_cfg_flag(section, "binary"), xnor = sn_cfg_flag(section, "xnor");
    json_t *layer = read_filters(section, "conv", sn_cfg_int(section, "groups", 1, 1));

    sn_cfg_flag(section, "flipped");
    if ((binary && json_object_set_new(layer, "binary", json_true()) != 0) ||
        (xnor && json_object_set_new(layer, "xnor", json_true()) != 0)) {
        json_decref(layer);
        return NULL;
    }
    return layer;
}

bool sn_cfg_is_flipped(sn_cfg *cfg, size_t layer)
{
    sn_cfg_section *section = &cfg->sections[layer + 1];

    return reader_of(section) == read_conv && sn_cfg_flag(section, "flipped");
}

static json_t *read_deconv(sn_cfg_section *section)
{
    require_default(section, SN_NAMES("binary", "xnor"), 0);
    return read_filters(section, "deconv", 1);
}

static json_t *read_connected(sn_cfg_section *section)
{
    const int outputs = sn_cfg_int(section, "output", 1, 1);
    const char *activation = read_activation_name(section, NN_LOGISTIC);

    return json_pack("{ss si so ss}", "type", "dense", "outputs", outputs, "batchnorm",
                     read_batch_normalize(section), "activation", activation);
}

static json_t *read_batchnorm(sn_cfg_section *section)
{
    (void)section;
    return json_pack("{ss sf sf}", "type", "batchnorm", BATCHNORM_FIGURES);
}

/* ---- Layers without ---- */

/* darknet's `padding` is the sum of both sides. */
static json_t *read_maxpool(sn_cfg_section *section)
{
    const int stride = sn_cfg_int(section, "stride", 1, 1), size = sn_cfg_int(section, "size", stride, 1);
    const int padding = sn_cfg_int(section, "padding", size - 1, 0), before = padding / 2,
              after = padding - before;

    return json_pack("{ss si si s[iiii]}", "type", "maxpool", "size", size, "stride", stride, "padding",
                     before, after, before, after);
}

static json_t *read_avgpool(sn_cfg_section *section)
{
    (void)section;
    return json_pack("{ss}", "type", "avgpool");
}

static json_t *read_dropout(sn_cfg_section *section)
{
    return json_pack("{ss sf}", "type", "dropout", "probability", sn_cfg_number(section, "probability", 0.5));
}

static json_t *read_activation(sn_cfg_section *section)
{
    return json_pack("{ss ss}", "type", "activation", "activation", read_activation_name(section, NN_LINEAR));
}

static json_t *read_crop(sn_cfg_section *section)
{
    const int height = sn_cfg_int(section, "crop_height", 1, 1),
              width = sn_cfg_int(section, "crop_width", 1, 1);
    const bool flip = sn_cfg_flag(section, "flip"), rescale = !sn_cfg_flag(section, "noadjust");

    sn_cfg_ignore(section, SN_NAMES("angle", "saturation", "exposure", "shift"));
    return json_pack("{ss s[ii] sb sb}", "type", "crop", "size", height, width, "flip", flip, "rescale",
                     rescale);
}

/* ---- Layers that read earlier ones ---- */

static int count_back(sn_cfg_section *section, const char *key, int source)
{
    const int index = index_of(section), back = source < 0 ? source : source - index;

    if (back >= 0 || back < -index)
        sn_cfg_fail(section, key, "%s names %d, which is none of the %d layers before this one", key, source,
                    index);
    return back;
}

static json_t *read_shortcut(sn_cfg_section *section)
{
    if (!sn_cfg_text(section, "from"))
        sn_cfg_fail(section, NULL, "from is missing");
    const int from = count_back(section, "from", sn_cfg_int(section, "from", -1, INT_MIN));

    require_default(section, SN_NAMES("alpha", "beta"), 1);
    return json_pack("{ss si sb ss}", "type", "add", "from", from, "partial", true, "activation",
                     read_activation_name(section, NN_LINEAR));
}

static json_t *read_route(sn_cfg_section *section)
{
    double sources[NN_MAX_SOURCES];
    const size_t count = sn_cfg_list(sources, NN_MAX_SOURCES, section, "layers", true);
    json_t *from = json_array();

    for (size_t i = 0; i < count; i++)
        from = sn_list_push(from, json_integer(count_back(section, "layers", (int)sources[i])));
    return json_pack("{ss so}", "type", "concat", "from", from);
}

/* ---- Losses ---- */

static double read_temperature(sn_cfg_section *section)
{
    return sn_cfg_number(section, "temperature", 1);
}

static json_t *make_cost(nn_loss loss, double scale)
{
    /* The engine refuses a scale this large, where JSON could not hold an infinite one. */
    return json_pack("{ss ss sf}", "type", "cost", "loss", nn_loss_names[loss], "scale",
                     isfinite(scale) ? scale : 1e38);
}

static json_t *read_cost(sn_cfg_section *section);

static json_t *read_softmax(sn_cfg_section *section)
{
    const int groups = sn_cfg_int(section, "groups", 1, 1);

    if (sn_cfg_text(section, "tree"))
        sn_cfg_fail(section, "tree", "a softmax over a tree of classes is not supported");
    require_default(section, SN_NAMES("spatial"), 0);
    if (sn_cfg_flag(section, "noloss") && is_last(section))
        sn_cfg_warn(section, "noloss", "noloss is ignored, as a last softmax always trains on cross-entropy");
    if (!is_last(section) && reader_of(section + 1) != read_cost)
        sn_cfg_warn(section, NULL,
                    "a softmax before other layers passes its true gradient here, unlike darknet's");
    return json_pack("{ss si sf}", "type", "softmax", "groups", groups, "temperature",
                     read_temperature(section));
}

/* The scales give darknet's very step. Its softmax has a cross-entropy of its own, leaves out the 1/T, and
 * passes a cost's delta straight to the logits, where that is the cross-entropy's again. */
static json_t *read_cost(sn_cfg_section *section)
{
    static const char *const types[] = {"sse", "masked", "smooth", "L1", NULL};
    static const nn_loss losses[] = {NN_SSE, NN_MASKED, NN_SMOOTH_L1, NN_L1};
    const nn_loss loss = losses[sn_cfg_choice(section, "type", 0, types, sizeof losses / sizeof *losses)];
    const double scale = sn_cfg_number(section, "scale", 1);
    sn_cfg_section *before = section - 1;

    for (const char *const *key = SN_NAMES("ratio", "noobj", "thresh"); *key; key++)
        if (sn_cfg_text(section, *key))
            sn_cfg_warn(section, *key, "%s, which darknet uses only on a GPU, is ignored", *key);
    if (!is_last(section))
        sn_cfg_fail(section, NULL, "a cost must be the last section");
    if (reader_of(before) != read_softmax)
        return make_cost(loss, loss == NN_L1 ? scale : scale / 2);
    if (loss == NN_L1)
        sn_cfg_fail(section, "type", "an L1 cost after a softmax is not supported");
    return make_cost(NN_CROSS_ENTROPY,
                     read_temperature(before) * (sn_cfg_flag(before, "noloss") ? scale : 1 + scale));
}

/* ---- Any section ---- */

static layer_reader *reader_of(const sn_cfg_section *section)
{
    /* clang-format off */
    static const struct { const char *name, *alias; layer_reader *read; } kinds[] = {
        {"convolutional", "conv", read_conv},
        {"deconvolutional", "deconv", read_deconv},
        {"connected", "conn", read_connected},
        {"batchnorm", NULL, read_batchnorm},
        {"maxpool", "max", read_maxpool},
        {"avgpool", "avg", read_avgpool},
        {"dropout", NULL, read_dropout},
        {"activation", NULL, read_activation},
        {"crop", NULL, read_crop},
        {"shortcut", NULL, read_shortcut},
        {"route", NULL, read_route},
        {"softmax", "soft", read_softmax},
        {"cost", NULL, read_cost},
    };
    /* clang-format on */

    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (sn_names_find(SN_NAMES(kinds[i].name, kinds[i].alias), section->name) >= 0)
            return kinds[i].read;
    return NULL;
}

static void append(sn_cfg *cfg, json_t *layers, json_t *layer)
{
    if (json_array_append_new(layers, layer) != 0)
        sn_cfg_made(cfg, NULL);
}

static void read_layer(json_t *layers, sn_cfg_section *section)
{
    layer_reader *read = reader_of(section);

    if (!read) {
        sn_cfg_fail(section, NULL, "this is not a kind of layer that sealnet runs");
        return;
    }
    append(section->cfg, layers, read(section));
    require_default(section, SN_NAMES("learning_rate"), 1);
    require_default(
        section,
        SN_NAMES("dontload", "dontsave", "numload", "dontloadscales", "truth", "onlyforward", "smooth"), 0);
}

json_t *sn_cfg_layers(sn_cfg *cfg)
{
    sn_cfg_section *last = &cfg->sections[cfg->section_count - 1];
    json_t *layers = sn_cfg_made(cfg, json_array());
    size_t frozen = 0;

    if (cfg->section_count == 1)
        sn_cfg_fail(last, NULL, "no layer follows");
    if (cfg->section_count > NN_MAX_LAYERS + 1)
        sn_cfg_fail(&cfg->sections[NN_MAX_LAYERS + 1], NULL, "a network has at most %d layers",
                    NN_MAX_LAYERS);
    for (size_t i = 1; cfg->status == SN_OK && i < cfg->section_count; i++) {
        read_layer(layers, &cfg->sections[i]);
        if (sn_cfg_flag(&cfg->sections[i], "stopbackward"))
            frozen = i;
        sn_cfg_warn_of_rest(&cfg->sections[i]);
    }
    for (size_t i = 0; i < frozen; i++)
        if (json_object_set_new(json_array_get(layers, i), "frozen", json_true()) != 0)
            sn_cfg_made(cfg, NULL);
    if (reader_of(last) == read_softmax && read_temperature(last) != 1)
        append(cfg, layers, make_cost(NN_CROSS_ENTROPY, read_temperature(last)));
    return layers;
}
