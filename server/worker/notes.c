#include "server/worker/notes.h"

#include "proto/fields.h"

/* These leave a manifest room for the layers, within the limits on any JSON. */
enum {
    MAX_CLASSES = 65536,
    MAX_CLASS_NAME = 1024,
    MAX_DATA_SIZE = 512 << 10,
    MAX_DATA_VALUES = 1 << 17,
    MAX_DATA_DEPTH = 16,
};

/* `seen` has the earlier names as its keys. */
static sn_status check_class(json_t *seen, const json_t *classes, size_t index, sn_error *error)
{
    const char *name = NULL;
    sn_status status =
        sn_value_string(&name, json_array_get(classes, index), "classes", MAX_CLASS_NAME, error);

    if (status != SN_OK)
        return status;
    if (json_object_get(seen, name))
        return sn_fail(error, SN_INVALID, "invalid_value", "classes",
                       "classes[%zu] repeats an earlier name; each class needs its own", index);
    return json_object_set_new(seen, name, json_null()) == 0 ? SN_OK : sn_fail_memory(error);
}

static sn_status read_classes(json_t *description, const json_t *given, sn_error *error)
{
    json_t *classes = NULL;
    sn_status status = sn_field_list(&classes, given, "classes", 0, MAX_CLASSES, error);

    if (status != SN_OK || json_array_size(classes) == 0)
        return status;
    json_t *seen = json_object();
    for (size_t i = 0; status == SN_OK && i < json_array_size(classes); i++)
        status = seen ? check_class(seen, classes, i, error) : sn_fail_memory(error);
    json_decref(seen);
    if (status == SN_OK && json_object_set(description, "classes", classes) != 0)
        return sn_fail_memory(error);
    return status;
}

/* Whether `value` has at most `depth` levels and `*values` values, which it counts down. */
static bool fits(json_t *value, int depth, size_t *values)
{
    if (*values == 0 || (depth == 0 && (json_is_array(value) || json_is_object(value))))
        return false;
    --*values;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!fits(json_array_get(value, i), depth - 1, values))
            return false;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!fits(json_object_iter_value(at), depth - 1, values))
            return false;
    return true;
}

static sn_status check_data_size(json_t *data, sn_error *error)
{
    sn_buffer text = {0};

    sn_json_append(&text, data);
    const size_t size = text.size;
    const sn_status status = sn_buffer_status(&text, error);
    sn_buffer_free(&text);
    if (status == SN_OK && (size > MAX_DATA_SIZE || !fits(data, MAX_DATA_DEPTH, &(size_t){MAX_DATA_VALUES})))
        return sn_fail(error, SN_TOO_LARGE, "too_large", "data",
                       "data may have at most %d bytes of compact JSON, %d values and %d levels",
                       MAX_DATA_SIZE, MAX_DATA_VALUES, MAX_DATA_DEPTH);
    return status;
}

static sn_status read_data(json_t *description, const json_t *given, sn_error *error)
{
    json_t *data = NULL;
    sn_status status = sn_field_object(&data, given, "data", error);

    if (status != SN_OK || !data || (status = check_data_size(data, error)) != SN_OK)
        return status;
    return json_object_set(description, "data", data) == 0 ? SN_OK : sn_fail_memory(error);
}

sn_status sn_notes_read(json_t *description, const json_t *given, sn_error *error)
{
    const sn_status status = read_classes(description, given, error);

    return status != SN_OK ? status : read_data(description, given, error);
}

sn_status sn_notes_check_unchanged(const json_t *proposed, const json_t *current, sn_error *error)
{
    for (const char *const *field = SN_NAMES("classes", "data"); *field; field++) {
        const json_t *is = json_object_get(proposed, *field), *was = json_object_get(current, *field);
        if ((is || was) && !json_equal(is, was))
            return sn_fail(error, SN_CONFLICT, "wrong_state", *field, "%s is fixed once the session is ready",
                           *field);
    }
    return SN_OK;
}
