#include "server/worker/record.h"

#include <assert.h>
#include <float.h>
#include <limits.h>

enum { MAX_FIELDS = 32 }; /* in one table, with its others */

static sn_status read_bool(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    return sn_field_bool(place, object, member->name, error);
}

static json_t *write_bool(const void *place, const sn_member *member)
{
    (void)member;
    return json_boolean(*(const bool *)place);
}

static json_t *write_if_true(const void *place, const sn_member *member)
{
    (void)member;
    return *(const bool *)place ? json_true() : json_null();
}

static sn_status read_one_int(int *out, const json_t *value, const sn_member *member, sn_error *error)
{
    const double given = json_number_value(value);
    const int64_t most = member->is_size && given > 0 && given <= INT_MAX ? INT_MAX : member->most;
    int64_t wide = 0;
    const sn_status status = sn_value_integer(&wide, value, member->name, member->least, most, error);

    if (status == SN_OK)
        *out = (int)wide;
    return status;
}

static sn_status read_int(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    return read_one_int(place, json_object_get(object, member->name), member, error);
}

static json_t *write_int(const void *place, const sn_member *member)
{
    (void)member;
    return json_integer(*(const int *)place);
}

static sn_status read_int64(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    return sn_field_integer(place, object, member->name, member->least,
                            member->most ? member->most : INT64_MAX, error);
}

static json_t *write_int64(const void *place, const sn_member *member)
{
    (void)member;
    return json_integer(*(const int64_t *)place);
}

/* The engine checks every one, and names its range. */
static sn_status read_double(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    return sn_field_number(place, object, member->name, -DBL_MAX, DBL_MAX, error);
}

static json_t *write_double(const void *place, const sn_member *member)
{
    (void)member;
    return json_real(*(const double *)place);
}

static sn_status read_enum(void *place, const json_t *object, const sn_member *member, sn_error *error)
{
    return sn_field_enum(place, object, member->name, member->choices, error);
}

static json_t *write_enum(const void *place, const sn_member *member)
{
    return json_string(member->choices[*(const int *)place]);
}

const sn_member_kind sn_kind_bool = {read_bool, write_bool};
const sn_member_kind sn_kind_option = {read_bool, write_if_true};
const sn_member_kind sn_kind_int = {read_int, write_int};
const sn_member_kind sn_kind_count = {read_int64, write_int64};
const sn_member_kind sn_kind_double = {read_double, write_double};
const sn_member_kind sn_kind_enum = {read_enum, write_enum};

static sn_status check_names(const json_t *object, const sn_member *table, const char *const *others,
                             sn_error *error)
{
    const char *names[MAX_FIELDS + 1] = {0};
    size_t count = 0;

    for (; others && *others && count < MAX_FIELDS; others++)
        names[count++] = *others;
    for (; table->name && count < MAX_FIELDS; table++)
        names[count++] = table->name;
    assert(!table->name);
    return sn_fields_known(object, names, error);
}

sn_status sn_record_read(void *record, const json_t *object, const sn_member *table,
                         const char *const *others, sn_error *error)
{
    sn_status status = check_names(object, table, others, error);

    for (const sn_member *member = table; status == SN_OK && member->name; member++) {
        if (json_object_get(object, member->name))
            status = member->kind->read((char *)record + member->offset, object, member, error);
        else if (member->required)
            status = sn_fields_require(object, SN_NAMES(member->name), error);
    }
    return status;
}

json_t *sn_record_write(const void *record, const sn_member *table, const char *type)
{
    /* Not with "s*", which would leave the type out if memory ran short. */
    json_t *object = type ? json_pack("{ss}", "type", type) : json_object();

    for (const sn_member *member = table; object && member->name; member++) {
        json_t *value = member->kind->write((const char *)record + member->offset, member);
        if (!json_is_null(value) && json_object_set_new(object, member->name, value) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

sn_status sn_record_read_ints(int *out, const json_t *given, size_t count, const sn_member *member,
                              sn_error *error)
{
    sn_status status = SN_OK;

    for (size_t i = 0; status == SN_OK && i < count; i++)
        status =
            read_one_int(&out[i], json_is_array(given) ? json_array_get(given, i) : given, member, error);
    return status;
}

json_t *sn_list_push(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

json_t *sn_object_copy(const json_t *object)
{
    json_t *copy = json_object();

    if (object && json_object_update(copy, (json_t *)object) != 0) {
        json_decref(copy);
        return NULL;
    }
    return copy;
}
