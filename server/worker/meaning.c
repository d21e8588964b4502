#include "server/worker/meaning.h"

#include "server/worker/state.h"

typedef struct {
    const char *field, *key;
    bool is_in_data;
    json_type type;
} aspect;

static const aspect aspects[] = {
    {"classes", "classes", false, JSON_ARRAY},
    {"data.columns", "columns", true, JSON_ARRAY},
    {"data.targets", "targets", true, JSON_ARRAY},
    {"data.target_scaling", "target_scaling", true, JSON_OBJECT},
};

/* `about` and `data` may hold anything, so a value of another type, or an empty one, names nothing. */
static json_t *find(const json_t *owner, const aspect *wanted)
{
    json_t *value = json_object_get(wanted->is_in_data ? json_object_get(owner, "data") : owner, wanted->key);

    return (wanted->type == JSON_ARRAY ? json_array_size(value) : json_object_size(value)) ? value : NULL;
}

/* As json_equal, but 1 is 1.0. It goes no deeper than the network's own value. */
static bool same(json_t *ours, const json_t *theirs)
{
    if (json_is_number(ours) && json_is_number(theirs))
        return json_number_value(ours) == json_number_value(theirs);
    if (!theirs || json_typeof(ours) != json_typeof(theirs) ||
        json_array_size(ours) != json_array_size(theirs) ||
        json_object_size(ours) != json_object_size(theirs))
        return false;
    for (size_t i = 0; i < json_array_size(ours); i++)
        if (!same(json_array_get(ours, i), json_array_get(theirs, i)))
            return false;
    for (void *at = json_object_iter(ours); at; at = json_object_iter_next(ours, at))
        if (!same(json_object_iter_value(at), json_object_get(theirs, json_object_iter_key(at))))
            return false;
    return !json_is_string(ours) || json_equal(ours, theirs);
}

/* One column has no order to agree on, but one class still needs its number. */
static bool needs_agreement(const aspect *named, const json_t *value)
{
    return !named->is_in_data || json_array_size(value) != 1;
}

sn_status sn_meaning_check(const sn_session *session, const json_t *about, bool is_site, sn_error *error)
{
    for (const aspect *each = aspects; each < aspects + sizeof aspects / sizeof *aspects; each++) {
        json_t *ours = find(session->model->network.json, each), *theirs = find(about, each);
        if (ours && theirs && !same(ours, theirs))
            return sn_fail(error, SN_INVALID, "dataset_mismatch", each->field,
                           "the dataset has other %s than the model, and its rows cannot be rearranged; "
                           "make the dataset's `about` and the network agree",
                           each->field);
        if (!ours && theirs && is_site && needs_agreement(each, theirs))
            return sn_fail(
                error, SN_INVALID, "dataset_mismatch", each->field,
                "the dataset has its own %s, but the model has none, so the sites could read their "
                "rows differently; start again from a network that has what all agree on",
                each->field);
    }
    return SN_OK;
}
