#include "proto/fields.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

int sn_names_find(const char *const *names, const char *name)
{
    for (int i = 0; names && names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

typedef struct {
    char text[256];
} name_list;

static name_list join(const char *const *names)
{
    name_list list = {""};
    for (size_t i = 0, used = 0; names && names[i] && used < sizeof list.text; i++)
        used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s%s", i ? ", " : "", names[i]);
    return list;
}

static sn_status wrong_type(const char *field, const char *wanted, sn_error *error)
{
    return sn_fail(error, SN_INVALID, "wrong_type", field, "%s must be %s", field, wanted);
}

sn_status sn_fields_known(const json_t *object, const char *const *names, sn_error *error)
{
    if (object && !json_is_object(object))
        return sn_fail(error, SN_INVALID, "wrong_type", NULL, "expected an object of fields");
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value)
    {
        if (sn_names_find(names, key) >= 0)
            continue;
        name_list known = join(names);
        return sn_fail(error, SN_INVALID, "unknown_field", key, "unknown field \"%.64s\"; %s%s", key,
                       known.text[0] ? "the fields here are " : "remove it", known.text);
    }
    return SN_OK;
}

sn_status sn_fields_require(const json_t *object, const char *const *names, sn_error *error)
{
    for (; *names; names++)
        if (!json_object_get(object, *names))
            return sn_fail(error, SN_INVALID, "missing_field", *names, "%s is required", *names);
    return SN_OK;
}

sn_status sn_value_integer(int64_t *out, const json_t *value, const char *field, int64_t min, int64_t max,
                           sn_error *error)
{
    double real = json_real_value(value);
    if (!json_is_number(value) || real != floor(real))
        return wrong_type(field, "a whole number", error);
    bool fits = real >= -0x1p63 && real < 0x1p63;
    int64_t whole = json_is_real(value) && fits ? (int64_t)real : json_integer_value(value);
    if (!fits || whole < min || whole > max)
        return sn_fail(error, SN_INVALID, "out_of_range", field, "%s must be from %" PRId64 " to %" PRId64,
                       field, min, max);
    *out = whole;
    return SN_OK;
}

sn_status sn_value_number(double *out, const json_t *value, const char *field, double min, double max,
                          sn_error *error)
{
    if (!json_is_number(value))
        return wrong_type(field, "a number", error);
    double number = json_number_value(value);
    if (number < min || number > max)
        return sn_fail(error, SN_INVALID, "out_of_range", field, "%s must be from %.9g to %.9g", field, min,
                       max);
    *out = number;
    return SN_OK;
}

sn_status sn_value_enum(int *out, const json_t *value, const char *field, const char *const *choices,
                        sn_error *error)
{
    int index = json_is_string(value) ? sn_names_find(choices, json_string_value(value)) : -1;
    if (index < 0) {
        name_list list = join(choices);
        return sn_fail(error, SN_INVALID, "unknown_choice", field, "%s must be one of %s", field, list.text);
    }
    *out = index;
    return SN_OK;
}

sn_status sn_value_string(const char **out, const json_t *value, const char *field, size_t max_bytes,
                          sn_error *error)
{
    if (!json_is_string(value))
        return wrong_type(field, "a string", error);
    if (json_string_length(value) > max_bytes)
        return sn_fail(error, SN_INVALID, "out_of_range", field, "%s may have at most %zu bytes", field,
                       max_bytes);
    *out = json_string_value(value);
    return SN_OK;
}

sn_status sn_field_integer(int64_t *out, const json_t *object, const char *name, int64_t min, int64_t max,
                           sn_error *error)
{
    const json_t *value = json_object_get(object, name);
    return value ? sn_value_integer(out, value, name, min, max, error) : SN_OK;
}

sn_status sn_field_int(int *out, const json_t *object, const char *name, int min, int max, sn_error *error)
{
    const json_t *value = json_object_get(object, name);
    int64_t wide = 0;
    sn_status status = value ? sn_value_integer(&wide, value, name, min, max, error) : SN_OK;
    if (value && status == SN_OK)
        *out = (int)wide;
    return status;
}

sn_status sn_field_number(double *out, const json_t *object, const char *name, double min, double max,
                          sn_error *error)
{
    const json_t *value = json_object_get(object, name);
    return value ? sn_value_number(out, value, name, min, max, error) : SN_OK;
}

sn_status sn_field_bool(bool *out, const json_t *object, const char *name, sn_error *error)
{
    const json_t *value = json_object_get(object, name);
    if (!value)
        return SN_OK;
    if (!json_is_boolean(value))
        return wrong_type(name, "true or false", error);
    *out = json_is_true(value);
    return SN_OK;
}

sn_status sn_field_enum(int *out, const json_t *object, const char *name, const char *const *choices,
                        sn_error *error)
{
    const json_t *value = json_object_get(object, name);
    return value ? sn_value_enum(out, value, name, choices, error) : SN_OK;
}

sn_status sn_field_string(const char **out, const json_t *object, const char *name, size_t max_bytes,
                          sn_error *error)
{
    const json_t *value = json_object_get(object, name);
    return value ? sn_value_string(out, value, name, max_bytes, error) : SN_OK;
}

sn_status sn_field_list(json_t **out, const json_t *object, const char *name, size_t min_count,
                        size_t max_count, sn_error *error)
{
    json_t *value = json_object_get(object, name);
    if (!value)
        return SN_OK;
    if (!json_is_array(value))
        return wrong_type(name, "a list", error);
    if (json_array_size(value) < min_count || json_array_size(value) > max_count)
        return sn_fail(error, SN_INVALID, "out_of_range", name, "%s must have from %zu to %zu elements", name,
                       min_count, max_count);
    *out = value;
    return SN_OK;
}

sn_status sn_field_object(json_t **out, const json_t *object, const char *name, sn_error *error)
{
    json_t *value = json_object_get(object, name);
    if (!value)
        return SN_OK;
    if (!json_is_object(value))
        return wrong_type(name, "an object", error);
    *out = value;
    return SN_OK;
}
