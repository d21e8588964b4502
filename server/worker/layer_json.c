#include "server/worker/layer_json.h"

#include <stdlib.h>
#include <string.h>

#include "server/worker/record.h"

/* ---- Kinds of value that only layers have ---- */

/* A number, or [height, width]. */
static sn_status read_axes(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    const json_t *value = json_object_get(object, member->name);

    if (json_array_size(value) != 2 && !json_is_number(value))
        return sn_fail(error, SN_INVALID, "wrong_type", member->name,
                       "%s must be a number or [height, width]", member->name);
    return sn_record_read_ints(place, value, 2, member, error);
}

static json_t *write_axes(const void *place, const sn_member *member)
{
    const int *pair = place;

    (void)member;
    return pair[0] == pair[1] ? json_integer(pair[0]) : json_pack("[ii]", pair[0], pair[1]);
}

/* Zero is the engine's mark of a pool's size or stride that was left out. */
static json_t *write_pair(const void *place, const sn_member *member)
{
    return *(const int *)place == 0 ? json_null() : write_axes(place, member);
}

/* A number, [height, width] or [top, bottom, left, right]. */
static sn_status read_padding(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    const json_t *value = json_object_get(object, member->name);
    const size_t count = json_is_number(value) ? 4 : json_array_size(value);
    int given[4] = {0}, *sides = place;

    if (count != 2 && count != 4)
        return sn_fail(error, SN_INVALID, "wrong_type", member->name,
                       "%s must be a number, [height, width] or [top, bottom, left, right]", member->name);
    const sn_status status = sn_record_read_ints(given, value, count, member, error);
    for (size_t i = 0; i < 4; i++)
        sides[i] = given[i * count / 4];
    return status;
}

static json_t *write_padding(const void *place, const sn_member *member)
{
    const int *sides = place;

    (void)member;
    if (sides[0] == sides[1] && sides[0] == sides[2] && sides[0] == sides[3])
        return json_integer(sides[0]);
    return json_pack("[iiii]", sides[0], sides[1], sides[2], sides[3]);
}

static const sn_member batchnorm_members[] = {
    {"eps", &sn_kind_double, .offset = offsetof(nn_batchnorm, eps)},
    {"momentum", &sn_kind_double, .offset = offsetof(nn_batchnorm, momentum)},
    {"frozen", &sn_kind_bool, .offset = offsetof(nn_batchnorm, frozen)},
    {0},
};

/* true, false or an object. Its place is the whole layer. */
static sn_status read_batchnorm(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    const json_t *value = json_object_get(object, member->name);
    nn_layer *layer = place;

    layer->has_batchnorm = !json_is_false(value);
    if (json_is_boolean(value))
        return SN_OK;
    if (!json_is_object(value))
        return sn_fail(error, SN_INVALID, "wrong_type", member->name,
                       "%s must be true, false, or an object of eps, momentum and frozen", member->name);
    sn_status status = sn_record_read(&layer->batchnorm, value, batchnorm_members, NULL, error);
    if (status != SN_OK)
        sn_error_within(error, "%s", member->name);
    return status;
}

static json_t *write_batchnorm(const void *place, const sn_member *member)
{
    const nn_layer *layer = place;

    (void)member;
    return layer->has_batchnorm ? sn_record_write(&layer->batchnorm, batchnorm_members, NULL) : json_false();
}

/* A list of indices. Its place is the whole layer. */
static sn_status read_sources(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    nn_layer *layer = place;
    json_t *list = NULL;
    sn_status status = sn_field_list(&list, object, member->name, 1, NN_MAX_SOURCES, error);

    if (status != SN_OK)
        return status;
    layer->source_count = (int)json_array_size(list);
    return sn_record_read_ints(layer->sources, list, json_array_size(list), member, error);
}

static json_t *write_sources(const void *place, const sn_member *member)
{
    const nn_layer *layer = place;
    json_t *list = json_array();

    (void)member;
    for (int i = 0; i < layer->source_count; i++)
        list = sn_list_push(list, json_integer(layer->sources[i]));
    return list;
}

/* The limit on JSON's depth bounds the recursion, and the engine refuses what is nested too deep for it. */
static sn_status read_list(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    nn_layer_list *list = place;
    json_t *given = NULL;
    sn_status status =
        sn_field_list(&given, object, member->name, member->required ? 1 : 0, NN_MAX_LAYERS, error);
    size_t count = json_array_size(given);

    if (status != SN_OK || count == 0)
        return status;
    nn_layer *items = calloc(count, sizeof *items);
    if (!items)
        return sn_fail_memory(error);
    for (list->items = items; list->count < count; list->count++) {
        status = sn_layer_from_json(&items[list->count], json_array_get(given, list->count), error);
        if (status != SN_OK) {
            sn_error_within(error, "%s[%zu]", member->name, list->count);
            break;
        }
    }
    return status;
}

static json_t *write_list(const void *place, const sn_member *member)
{
    const nn_layer_list *list = place;
    json_t *json = json_array();

    (void)member;
    for (size_t i = 0; json && i < list->count; i++)
        json = sn_list_push(json, sn_layer_to_json(&list->items[i]));
    return json;
}

static const sn_member_kind kind_sources = {read_sources, write_sources};
static const sn_member_kind kind_margin = {read_axes, write_axes};
static const sn_member_kind kind_list = {read_list, write_list};
static const sn_member_kind kind_pair = {read_axes, write_pair};
static const sn_member_kind kind_padding = {read_padding, write_padding};
static const sn_member_kind kind_batchnorm = {read_batchnorm, write_batchnorm};

/* ---- The layers ---- */

/* clang-format off */
#define AT(member) .offset = offsetof(nn_layer, member)
#define IN_ROW .least = 1, .most = NN_MAX_ROW_VALUES
#define IN_WINDOW(from) .least = (from), .most = NN_MAX_WINDOW
#define IN_LIST .least = -NN_MAX_LAYERS, .most = NN_MAX_LAYERS
#define OUTPUTS(name) {name, &sn_kind_int, AT(outputs), .required = true, IN_ROW, .is_size = true}
#define SIZE(needed) {"size", &kind_pair, AT(window.size), .required = (needed), IN_WINDOW(1)}
#define PADDING {"padding", &kind_padding, AT(window.padding), IN_WINDOW(0)}
#define WINDOW(needs_size) SIZE(needs_size), {"stride", &kind_pair, AT(window.stride), IN_WINDOW(1)}, PADDING
#define DILATION {"dilation", &kind_pair, AT(window.dilation), IN_WINDOW(1)}
#define GROUPS {"groups", &sn_kind_int, AT(groups), IN_ROW}
#define FLAG(member) {#member, &sn_kind_bool, AT(member)}
#define OPTION(member) {#member, &sn_kind_option, AT(member)}
#define BATCHNORM {"batchnorm", &kind_batchnorm, .offset = 0}
#define NORM(member) {#member, &sn_kind_double, AT(batchnorm.member)}
#define ACTIVATION {"activation", &sn_kind_enum, AT(activation), .choices = nn_activation_names}
#define FROM {"from", &sn_kind_int, AT(from), .required = true, IN_LIST}
#define LIST(member, needed) {#member, &kind_list, AT(member), .required = (needed)}
#define LOSS {"loss", &sn_kind_enum, AT(loss), .required = true, .choices = nn_loss_names}
#define NUMBER(member) {#member, &sn_kind_double, AT(member)}
#define CONV OUTPUTS("filters"), WINDOW(true), DILATION, GROUPS, FLAG(bias), BATCHNORM, ACTIVATION
#define FIELDS(...) (const sn_member[]){__VA_ARGS__, FLAG(frozen), {0}}

static const sn_member *const layer_members[NN_LAYER_COUNT] = {
    [NN_LAYER_CONV] = FIELDS(CONV, OPTION(binary), OPTION(xnor)),
    [NN_LAYER_DENSE] = FIELDS(OUTPUTS("outputs"), FLAG(bias), BATCHNORM, ACTIVATION),
    [NN_LAYER_MAXPOOL] = FIELDS(WINDOW(true)),
    [NN_LAYER_AVGPOOL] = FIELDS(WINDOW(false)),
    [NN_LAYER_DROPOUT] = FIELDS(NUMBER(probability)),
    [NN_LAYER_SOFTMAX] = FIELDS(GROUPS, NUMBER(temperature)),
    [NN_LAYER_COST] = FIELDS(LOSS, NUMBER(scale)),
    [NN_LAYER_BATCHNORM] = FIELDS(NORM(eps), NORM(momentum), ACTIVATION),
    [NN_LAYER_ACTIVATION] = FIELDS({"activation", &sn_kind_enum, AT(activation), .required = true,
                                    .choices = nn_activation_names}),
    [NN_LAYER_ADD] = FIELDS(FROM, FLAG(partial), ACTIVATION),
    [NN_LAYER_RESIDUAL] = FIELDS(LIST(layers, true), LIST(shortcut, false), ACTIVATION),
    [NN_LAYER_SEPARABLE] = FIELDS(OUTPUTS("filters"), WINDOW(true), BATCHNORM, ACTIVATION),
    [NN_LAYER_DECONV] = FIELDS(CONV, {"output_padding", &kind_margin, AT(output_padding),
                                      .most = NN_MAX_WINDOW - 1}),
    [NN_LAYER_GROUPNORM] = FIELDS({"groups", &sn_kind_int, AT(groups), .required = true, IN_ROW}, NORM(eps),
                                  ACTIVATION),
    [NN_LAYER_CONCAT] = FIELDS({"from", &kind_sources, .required = true, IN_LIST}),
    [NN_LAYER_ELEMENTWISE] = FIELDS({"op", &sn_kind_enum, AT(op), .required = true,
                                     .choices = nn_arithmetic_names}, FROM, ACTIVATION),
    [NN_LAYER_CROP] = FIELDS(SIZE(true), PADDING, FLAG(flip), FLAG(rescale)),
};
/* clang-format on */

static sn_status read_type(int *type, const json_t *json, sn_error *error)
{
    const char *name = json_string_value(json_object_get(json, "type"));

    if (json && !json_is_object(json))
        return sn_fail(error, SN_INVALID, "wrong_type", NULL, "a layer must be an object");
    if (name && strcmp(name, "connected") == 0) { /* darknet's name */
        *type = NN_LAYER_DENSE;
        return SN_OK;
    }
    sn_status status = sn_fields_require(json, SN_NAMES("type"), error);
    return status != SN_OK ? status : sn_field_enum(type, json, "type", nn_layer_names, error);
}

sn_status sn_layer_from_json(nn_layer *out, const json_t *json, sn_error *error)
{
    int type = 0;
    sn_status status = read_type(&type, json, error);

    if (status != SN_OK)
        return status;
    *out = nn_layer_defaults(type);
    status = sn_record_read(out, json, layer_members[type], SN_NAMES("type"), error);
    if (status != SN_OK)
        sn_layer_clear(out);
    return status;
}

void sn_layer_clear(nn_layer *layer) /* NOLINT(misc-no-recursion): as deep as read_list went */
{
    nn_layer_list *lists[] = {&layer->layers, &layer->shortcut, NULL};

    for (size_t i = 0; lists[i]; i++) {
        nn_layer *items = (nn_layer *)lists[i]->items;
        for (size_t j = 0; j < lists[i]->count; j++)
            sn_layer_clear(&items[j]);
        free(items);
        *lists[i] = (nn_layer_list){0};
    }
}

static ptrdiff_t resolve(const json_t *from, size_t index)
{
    const ptrdiff_t given = (ptrdiff_t)json_integer_value(from);

    return given < 0 ? (ptrdiff_t)index + given : given;
}

sn_sources sn_layer_sources(const json_t *layer, size_t index)
{
    const json_t *from = json_object_get(layer, "from");
    sn_sources sources = {0};

    if (!json_is_array(from))
        sources.places[sources.count++] = (ptrdiff_t)index - 1;
    if (json_is_integer(from))
        sources.places[sources.count++] = resolve(from, index);
    for (size_t i = 0; i < json_array_size(from); i++)
        sources.places[sources.count++] = resolve(json_array_get(from, i), index);
    return sources;
}

json_t *sn_layer_to_json(const nn_layer *layer)
{
    return sn_record_write(layer, layer_members[layer->type], nn_layer_names[layer->type]);
}
