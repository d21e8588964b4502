#include "server/worker/network_json.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "server/worker/notes.h"
#include "server/worker/record.h"

/* ---- The two lists of a `steps` schedule. Their place is the whole schedule. ---- */

static sn_status read_milestones(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    nn_schedule *schedule = place;
    json_t *list = NULL;
    sn_status status = sn_field_list(&list, object, member->name, 1, NN_MAX_SCHEDULE_STEPS, error);

    schedule->count = status == SN_OK ? json_array_size(list) : 0;
    for (size_t i = 0; status == SN_OK && i < schedule->count; i++)
        status = sn_value_integer(&schedule->milestones[i], json_array_get(list, i), member->name, 0,
                                  NN_MOST_STEPS, error);
    return status;
}

static json_t *write_milestones(const void *place, const sn_member *member)
{
    const nn_schedule *schedule = place;
    json_t *list = json_array();

    (void)member;
    for (size_t i = 0; i < schedule->count; i++)
        list = sn_list_push(list, json_integer(schedule->milestones[i]));
    return list;
}

static sn_status read_scales(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    nn_schedule *schedule = place;
    const json_t *list = json_object_get(object, member->name);
    sn_status status = SN_OK;

    if (json_array_size(list) != schedule->count)
        return sn_fail(error, SN_INVALID, "invalid_value", member->name,
                       "scales must be a list of one number for each of the %zu steps", schedule->count);
    for (size_t i = 0; status == SN_OK && i < schedule->count; i++)
        status = sn_value_number(&schedule->scales[i], json_array_get(list, i), member->name, -DBL_MAX,
                                 DBL_MAX, error);
    return status;
}

static json_t *write_scales(const void *place, const sn_member *member)
{
    const nn_schedule *schedule = place;
    json_t *list = json_array();

    (void)member;
    for (size_t i = 0; i < schedule->count; i++)
        list = sn_list_push(list, json_real(schedule->scales[i]));
    return list;
}

static const sn_member_kind kind_milestones = {read_milestones, write_milestones};
static const sn_member_kind kind_scales = {read_scales, write_scales};

/* ---- Optimisers and schedules ---- */

/* clang-format off */
#define FIGURE(member) {#member, &sn_kind_double, .offset = offsetof(nn_optimizer, member)}
#define OPTIMIZER(...) (const sn_member[]){FIGURE(lr), __VA_ARGS__, FIGURE(decay), FIGURE(clip_norm), {0}}

static const sn_member *const optimizer_members[NN_OPTIMIZER_COUNT] = {
    [NN_SGD] = OPTIMIZER(FIGURE(momentum)),
    [NN_ADAM] = OPTIMIZER(FIGURE(beta1), FIGURE(beta2), FIGURE(eps)),
    [NN_ADAMW] = OPTIMIZER(FIGURE(beta1), FIGURE(beta2), FIGURE(eps)),
};

#define NUMBER(member) {#member, &sn_kind_double, .offset = offsetof(nn_schedule, member)}
#define COUNT(member, from, needed) {#member, &sn_kind_count, offsetof(nn_schedule, member), \
                                     .required = (needed), .least = (from), .most = NN_MOST_STEPS}
#define LIST(name, kind) {name, &(kind), .required = true}
#define BURN_IN COUNT(burn_in, 0, false), NUMBER(power)
#define SCHEDULE(...) (const sn_member[]){__VA_ARGS__, {0}}

static const sn_member *const schedule_members[NN_SCHEDULE_COUNT] = {
    [NN_SCHEDULE_CONSTANT] = SCHEDULE(BURN_IN),
    [NN_SCHEDULE_STEP] = SCHEDULE(COUNT(step, 1, false), NUMBER(scale), BURN_IN),
    [NN_SCHEDULE_STEPS] = SCHEDULE(LIST("steps", kind_milestones), LIST("scales", kind_scales), BURN_IN),
    [NN_SCHEDULE_EXP] = SCHEDULE(NUMBER(gamma), BURN_IN),
    [NN_SCHEDULE_POLY] = SCHEDULE(COUNT(steps, 1, true), BURN_IN),
    [NN_SCHEDULE_SIGMOID] = SCHEDULE(NUMBER(gamma), COUNT(step, 0, false), BURN_IN),
    [NN_SCHEDULE_COSINE] = SCHEDULE(COUNT(steps, 1, true), BURN_IN),
};
/* clang-format on */

sn_status sn_optimizer_override(nn_optimizer *optimizer, const json_t *object, const char *const *others,
                                sn_error *error)
{
    return sn_record_read(optimizer, object, optimizer_members[optimizer->type], others, error);
}

bool sn_optimizer_has_figure(const char *name)
{
    for (int type = 0; type < NN_OPTIMIZER_COUNT; type++)
        for (const sn_member *member = optimizer_members[type]; member->name; member++)
            if (strcmp(member->name, name) == 0)
                return true;
    return false;
}

_Static_assert(offsetof(nn_optimizer, type) == 0 && offsetof(nn_schedule, type) == 0, "the type comes first");

/* An object whose `type`, the first member of its struct, chooses its table. */
static sn_status read_typed(void *place, const json_t *parent, const sn_member *member,
                            const sn_member *const *tables, const char *const *others, sn_error *error)
{
    json_t *object = NULL;
    int *type = place;
    sn_status status = sn_field_object(&object, parent, member->name, error);

    if (status != SN_OK)
        return status;
    if ((status = sn_field_enum(type, object, "type", member->choices, error)) != SN_OK ||
        (status = sn_record_read(place, object, tables[*type], others, error)) != SN_OK)
        sn_error_within(error, "%s", member->name);
    return status;
}

static const sn_member privacy_members[] = {
    {"clip", &sn_kind_double, offsetof(nn_privacy, clip), .required = true},
    {"noise", &sn_kind_double, offsetof(nn_privacy, noise), .required = true},
    {0},
};

/* A null `dp` is how an amendment turns it off, so a clip of 0 must not do that unnoticed. */
static sn_status read_privacy(nn_privacy *privacy, const json_t *optimizer, sn_error *error)
{
    json_t *object = json_object_get(optimizer, "dp");
    sn_status status;

    if (!object || json_is_null(object))
        return SN_OK;
    if ((status = sn_field_object(&object, optimizer, "dp", error)) != SN_OK)
        return status;
    if ((status = sn_record_read(privacy, object, privacy_members, NULL, error)) != SN_OK ||
        (status = sn_field_number(&privacy->clip, object, "clip", NN_LEAST_CLIP, NN_MOST_CLIP, error)) !=
            SN_OK)
        sn_error_within(error, "dp");
    return status;
}

/* Its place is all of the settings. */
static sn_status read_optimizer(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    nn_settings *settings = place;
    sn_status status =
        read_typed(&settings->optimizer, object, member, optimizer_members, SN_NAMES("type", "dp"), error);

    if (status == SN_OK &&
        (status = read_privacy(&settings->privacy, json_object_get(object, member->name), error)) != SN_OK)
        sn_error_within(error, "%s", member->name);
    return status;
}

static json_t *write_optimizer(const void *place, const sn_member *member)
{
    const nn_settings *settings = place;
    const nn_optimizer_type type = settings->optimizer.type;
    json_t *object = sn_record_write(&settings->optimizer, optimizer_members[type], member->choices[type]);

    if (settings->privacy.clip > 0 &&
        json_object_set_new(object, "dp", sn_record_write(&settings->privacy, privacy_members, NULL)) != 0) {
        json_decref(object);
        return NULL;
    }
    return object;
}

static sn_status read_schedule(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    return read_typed(place, object, member, schedule_members, SN_NAMES("type"), error);
}

static json_t *write_schedule(const void *place, const sn_member *member)
{
    const nn_schedule *schedule = place;

    return sn_record_write(schedule, schedule_members[schedule->type], member->choices[schedule->type]);
}

/* ---- The network ---- */

static sn_status read_shape(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    const json_t *list = json_object_get(object, member->name);
    size_t rank = json_array_size(list);
    int sizes[3] = {1, 1, 1};

    if (rank != 1 && rank != 3)
        return sn_fail(error, SN_INVALID, "invalid_value", member->name,
                       "%s must be [channels, height, width] or [features]", member->name);
    sn_status status = sn_record_read_ints(sizes, list, rank, member, error);
    *(nn_shape *)place = (nn_shape){sizes[0], sizes[1], sizes[2], rank == 1};
    return status;
}

json_t *sn_shape_to_json(nn_shape shape)
{
    return shape.flat ? json_pack("[i]", shape.c) : json_pack("[iii]", shape.c, shape.h, shape.w);
}

static json_t *write_shape(const void *place, const sn_member *member)
{
    (void)member;
    return sn_shape_to_json(*(const nn_shape *)place);
}

/* Its place is the whole network. */
static sn_status read_seed(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    sn_network *network = place;

    network->has_seed = true;
    return sn_field_integer(&network->seed, object, member->name, INT64_MIN, INT64_MAX, error);
}

static json_t *write_seed(const void *place, const sn_member *member)
{
    const sn_network *network = place;

    (void)member;
    return network->has_seed ? json_integer(network->seed) : json_null();
}

static sn_status read_precision(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    return sn_kind_enum.read(place, object, member, error);
}

/* f32 is left out, so that a daemon that lacks this field can open such a model. */
static json_t *write_precision(const void *place, const sn_member *member)
{
    return *(const nn_dtype *)place == NN_F32 ? json_null() : sn_kind_enum.write(place, member);
}

static const char *const precision_names[] = {[NN_F32] = "f32", [NN_BF16] = "bf16", NULL};

static const sn_member_kind kind_precision = {read_precision, write_precision};
static const sn_member_kind kind_optimizer = {read_optimizer, write_optimizer};
static const sn_member_kind kind_schedule = {read_schedule, write_schedule};
static const sn_member_kind kind_shape = {read_shape, write_shape};
static const sn_member_kind kind_seed = {read_seed, write_seed};

#define AT(member) .offset = offsetof(sn_network, values.member)

static const sn_member network_members[] = {
    {"input", &kind_shape, AT(input), .required = true, .least = 1, .most = NN_MAX_ROW_VALUES,
     .is_size = true},
    {"batch", &sn_kind_int, AT(settings.batch), .least = 1, .most = NN_MAX_BATCH, .is_size = true},
    {"seed", &kind_seed, .offset = 0},
    {"optimizer", &kind_optimizer, AT(settings), .choices = nn_optimizer_names},
    {"schedule", &kind_schedule, AT(settings.schedule), .choices = nn_schedule_names},
    {"precision", &kind_precision, AT(settings.precision), .choices = precision_names},
    {0},
};

/* Reads `mean` or `std`. The description keeps the numbers as given, where floats would show 0.4 as
 * 0.40000001. */
static sn_status read_channels(const float **out, sn_network *network, const json_t *json, const char *name,
                               sn_error *error)
{
    const json_t *list = json_object_get(json, name);
    size_t channels = (size_t)network->values.input.c;

    if (!list)
        return SN_OK;
    if (json_array_size(list) != channels)
        return sn_fail(error, SN_INVALID, "invalid_value", name,
                       "%s must be a list of one number for each of the input's %zu channels", name,
                       channels);
    float *values = calloc(channels, sizeof *values);
    *out = values;
    if (!values || json_object_set_new(network->json, name, json_array()) != 0)
        return sn_fail_memory(error);
    for (size_t i = 0; i < channels; i++) {
        double value = 0;
        sn_status status = sn_value_number(&value, json_array_get(list, i), name, -DBL_MAX, DBL_MAX, error);
        if (status != SN_OK)
            return status;
        if (json_array_append_new(json_object_get(network->json, name), json_real(value)) != 0)
            return sn_fail_memory(error);
        values[i] = (float)fmax(-FLT_MAX, fmin(value, FLT_MAX)); /* the engine refuses either end */
    }
    return SN_OK;
}

sn_status sn_network_from_json(sn_network *out, const json_t *json, sn_error *error)
{
    *out = (sn_network){.values.settings = nn_settings_defaults()};
    sn_status status =
        sn_record_read(out, json, network_members, SN_NAMES("mean", "std", "classes", "data"), error);

    if (status == SN_OK && !(out->json = sn_record_write(out, network_members, NULL)))
        status = sn_fail_memory(error);
    if (status == SN_OK)
        status = read_channels(&out->values.mean, out, json, "mean", error);
    if (status == SN_OK)
        status = read_channels(&out->values.std, out, json, "std", error);
    if (status == SN_OK)
        status = sn_notes_read(out->json, json, error);
    if (status != SN_OK)
        sn_network_clear(out);
    return status;
}

static bool amend_field(json_t *network, const char *name, json_t *change)
{
    json_t *current = json_object_get(network, name);

    if (strcmp(name, "data") != 0 && json_is_object(current) && json_is_object(change) &&
        !json_object_get(change, "type"))
        return json_object_update(current, change) == 0;
    return json_object_set(network, name, change) == 0;
}

sn_status sn_network_amend(sn_network *out, const sn_network *base, const json_t *changes, sn_error *error)
{
    json_t *amended = json_deep_copy(base->json), *change;
    bool whole = amended != NULL;
    const char *name;

    *out = (sn_network){0};
    json_object_foreach((json_t *)changes, name, change)
    {
        whole = whole && amend_field(amended, name, change);
    }
    sn_status status = whole ? sn_network_from_json(out, amended, error) : sn_fail_memory(error);
    json_decref(amended);
    return status;
}

void sn_network_clear(sn_network *network)
{
    free((void *)network->values.mean);
    free((void *)network->values.std);
    json_decref(network->json);
    *network = (sn_network){0};
}

bool sn_networks_agree(const sn_network *a, const sn_network *b, const char *field)
{
    const json_t *in_a = json_object_get(a->json, field), *in_b = json_object_get(b->json, field);

    return (!in_a && !in_b) || json_equal(in_a, in_b);
}
