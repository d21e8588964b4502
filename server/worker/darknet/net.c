/* The [net] section. */
#include <math.h>

#include "engine/engine.h"
#include "server/worker/darknet/sections.h"
#include "server/worker/record.h"

static json_t *read_input(sn_cfg_section *net)
{
    const int c = sn_cfg_int(net, "channels", 0, 0), h = sn_cfg_int(net, "height", 0, 0),
              w = sn_cfg_int(net, "width", 0, 0), inputs = sn_cfg_int(net, "inputs", 0, 0);
    const bool is_image = c && h && w;

    if (!is_image && !inputs)
        sn_cfg_fail(net, NULL, "give channels, height and width, or else inputs");
    if (is_image && inputs && (double)c * h * w != inputs)
        sn_cfg_fail(net, "inputs", "inputs must be channels x height x width");
    return is_image ? json_pack("[iii]", c, h, w) : json_pack("[i]", inputs);
}

static int read_batch(sn_cfg_section *net)
{
    const int batch = sn_cfg_int(net, "batch", 1, 0), parts = sn_cfg_int(net, "subdivisions", 1, 1);
    const int rows = batch > parts ? batch / parts : 1;

    if (parts > 1)
        sn_cfg_warn(net, "subdivisions",
                    "subdivisions makes the batch %d; to train as darknet does, update once for every %d "
                    "backward passes",
                    rows, parts);
    return rows;
}

static json_t *read_optimizer(sn_cfg_section *net)
{
    const double lr = sn_cfg_number(net, "learning_rate", 0.001),
                 momentum = sn_cfg_number(net, "momentum", 0.9), decay = sn_cfg_number(net, "decay", 0.0001),
                 beta1 = sn_cfg_number(net, "B1", 0.9), beta2 = sn_cfg_number(net, "B2", 0.999),
                 eps = sn_cfg_number(net, "eps", 1e-7);

    if (sn_cfg_flag(net, "adam"))
        return json_pack("{ss sf sf sf sf sf}", "type", "adam", "lr", lr, "decay", decay, "beta1", beta1,
                         "beta2", beta2, "eps", eps);
    return json_pack("{ss sf sf sf}", "type", "sgd", "lr", lr, "decay", decay, "momentum", momentum);
}

/* A step below 0, which cfgs use for "from the start", is step 0. */
static json_t *read_milestones(sn_cfg_section *net)
{
    double steps[NN_MAX_SCHEDULE_STEPS], scales[NN_MAX_SCHEDULE_STEPS];
    const size_t count = sn_cfg_list(steps, NN_MAX_SCHEDULE_STEPS, net, "steps", true);
    const bool paired = sn_cfg_list(scales, NN_MAX_SCHEDULE_STEPS, net, "scales", false) == count;
    json_t *step_list = json_array(), *scale_list = json_array();

    if (!paired)
        sn_cfg_fail(net, "scales", "scales must list one number for each of the %zu steps", count);
    for (size_t i = 0; paired && i < count; i++) {
        step_list = sn_list_push(step_list, json_integer((json_int_t)fmax(steps[i], 0)));
        scale_list = sn_list_push(scale_list, json_real(scales[i]));
    }
    return json_pack("{so so}", "steps", step_list, "scales", scale_list);
}

static json_t *read_policy_figures(sn_cfg_section *net, nn_schedule_type policy)
{
    const int step = sn_cfg_int(net, "step", 1, 0), batches = sn_cfg_int(net, "max_batches", 0, 0);
    const double scale = sn_cfg_number(net, "scale", 1), gamma = sn_cfg_number(net, "gamma", 1);

    sn_cfg_ignore(net, SN_NAMES("steps", "scales"));
    switch (policy) {
    case NN_SCHEDULE_STEP:
        return json_pack("{si sf}", "step", step, "scale", scale);
    case NN_SCHEDULE_STEPS:
        return read_milestones(net);
    case NN_SCHEDULE_EXP:
        return json_pack("{sf}", "gamma", gamma);
    case NN_SCHEDULE_POLY:
        if (batches == 0)
            sn_cfg_fail(net, "policy", "the poly policy needs max_batches");
        return json_pack("{si}", "steps", batches);
    case NN_SCHEDULE_SIGMOID:
        return json_pack("{sf si}", "gamma", gamma, "step", step);
    default:
        return json_object();
    }
}

static json_t *read_schedule(sn_cfg_section *net)
{
    const int policy =
        sn_cfg_choice(net, "policy", NN_SCHEDULE_CONSTANT, nn_schedule_names, NN_SCHEDULE_SIGMOID + 1);
    const int burn_in = sn_cfg_int(net, "burn_in", 0, 0);
    const double power = sn_cfg_number(net, "power", 4);
    json_t *schedule =
        json_pack("{ss si sf}", "type", nn_schedule_names[policy], "burn_in", burn_in, "power", power);

    if (json_object_update_new(schedule, read_policy_figures(net, policy)) == 0)
        return schedule;
    json_decref(schedule);
    return NULL;
}

static void pass_over_unused(sn_cfg_section *net)
{
    const char *augmentation =
        sn_cfg_ignore(net, SN_NAMES("max_crop", "min_crop", "max_ratio", "min_ratio", "center", "angle",
                                    "aspect", "saturation", "exposure", "hue", "random"));

    if (augmentation)
        sn_cfg_warn(net, augmentation,
                    "%s and any other image augmentation are left to whatever loads the images",
                    augmentation);
    if (sn_cfg_number(net, "clip", 0) != 0)
        sn_cfg_warn(net, "clip", "clip, which clamps weights on a GPU, is ignored");
    if (sn_cfg_int(net, "time_steps", 1, 0) > 1)
        sn_cfg_fail(net, "time_steps",
                    "time_steps above 1 is for recurrent networks, which are not supported");
    sn_cfg_ignore(net, SN_NAMES("notruth"));
    sn_cfg_warn_of_rest(net);
}

json_t *sn_cfg_network(sn_cfg *cfg)
{
    sn_cfg_section *net = &cfg->sections[0];

    if (sn_names_find(SN_NAMES("net", "network"), net->name) < 0)
        sn_cfg_fail(net, NULL, "the first section must be [net]");

    json_t *input = read_input(net);
    const int batch = read_batch(net);
    json_t *optimizer = read_optimizer(net);
    json_t *schedule = read_schedule(net);
    pass_over_unused(net);
    return sn_cfg_made(cfg, json_pack("{so si so so}", "input", input, "batch", batch, "optimizer", optimizer,
                                      "schedule", schedule));
}
