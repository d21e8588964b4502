#include "proto/key_list.h"

#include <ctype.h>
#include <sodium.h>
#include <stdlib.h>

#include "proto/fields.h"

typedef struct {
    uint8_t key[SN_PUBLIC_KEY_SIZE];
    size_t given_at;
} entry;

struct sn_key_list {
    sn_key_kind kind;
    size_t given_count; /* every `given_at` is below it */
    size_t count;
    entry entries[]; /* sorted by key */
};

sn_status sn_key_from_json(uint8_t out[SN_PUBLIC_KEY_SIZE], sn_key_kind kind, const json_t *value,
                           sn_error *error)
{
    char text[SN_SIGNER_TEXT_SIZE] = "";
    sn_age_recipient recipient;
    sn_signer signer;

    if (json_string_length(value) < sizeof text)
        for (size_t i = 0; i < json_string_length(value); i++)
            text[i] = (char)tolower((unsigned char)json_string_value(value)[i]);
    if (kind == SN_KEY_RECIPIENT && !sn_age_recipient_parse(&recipient, text))
        return sn_fail(error, SN_INVALID, "invalid_value", NULL,
                       "a recipient must be an age public key, \"age1...\", as `age-keygen -y` prints it");
    if (kind != SN_KEY_RECIPIENT && !sn_signer_parse(&signer, text))
        return sn_fail(error, SN_INVALID, "invalid_value", NULL,
                       "a signer must be a public key, \"sealnetsigner1...\", as GET /v1/info shows one");
    memcpy(out, kind == SN_KEY_RECIPIENT ? recipient.bytes : signer.bytes, SN_PUBLIC_KEY_SIZE);
    return SN_OK;
}

json_t *sn_key_to_json(const uint8_t key[SN_PUBLIC_KEY_SIZE], sn_key_kind kind)
{
    char text[SN_SIGNER_TEXT_SIZE];
    sn_age_recipient recipient;
    sn_signer signer;

    memcpy(recipient.bytes, key, SN_PUBLIC_KEY_SIZE);
    memcpy(signer.bytes, key, SN_PUBLIC_KEY_SIZE);
    if (kind == SN_KEY_RECIPIENT)
        sn_age_recipient_format(text, &recipient);
    else
        sn_signer_format(text, &signer);
    return json_string(text);
}

sn_status sn_field_recipient(sn_age_recipient *out, const json_t *object, const char *name, sn_error *error)
{
    const sn_status status =
        sn_key_from_json(out->bytes, SN_KEY_RECIPIENT, json_object_get(object, name), error);

    if (status != SN_OK)
        sn_error_within(error, "%s", name);
    return status;
}

static int by_key(const void *a, const void *b)
{
    return memcmp(a, b, SN_PUBLIC_KEY_SIZE);
}

static int by_key_then_place(const void *a, const void *b)
{
    const entry *first = a, *second = b;
    const int order = by_key(a, b);

    return order ? order : (first->given_at > second->given_at) - (first->given_at < second->given_at);
}

/* A repeated recipient does no harm, but a repeated site most likely stands in the place of another. */
static sn_status sort_without_repeats(sn_key_list *list, const char *name, sn_error *error)
{
    qsort(list->entries, list->given_count, sizeof(entry), by_key_then_place);
    for (size_t i = 0; i < list->given_count; i++) {
        const entry *next = &list->entries[i];
        if (list->count == 0 || by_key(next, &list->entries[list->count - 1]) != 0) {
            list->entries[list->count++] = *next;
        } else if (list->kind == SN_KEY_SIGNER) {
            sn_error_set(error, SN_INVALID, "invalid_value", NULL,
                         "this signer is listed already, at index %zu", next[-1].given_at);
            sn_error_within(error, "%s[%zu]", name, next->given_at);
            return SN_INVALID;
        }
    }
    return SN_OK;
}

sn_status sn_key_list_read(sn_key_list **out, sn_key_kind kind, const json_t *object, const char *name,
                           size_t min_count, sn_error *error)
{
    json_t *given = NULL;
    sn_status status = sn_field_list(&given, object, name, min_count,
                                     kind == SN_KEY_RECIPIENT ? SN_MAX_RECIPIENTS : SN_MAX_SITES, error);
    const size_t count = json_array_size(given);

    *out = NULL;
    if (status != SN_OK || count == 0)
        return status;
    sn_key_list *list = malloc(sizeof *list + count * sizeof(entry));
    if (!list)
        return sn_fail_memory(error);
    *list = (sn_key_list){.kind = kind, .given_count = count};
    for (size_t i = 0; status == SN_OK && i < count; i++) {
        list->entries[i].given_at = i;
        if ((status = sn_key_from_json(list->entries[i].key, kind, json_array_get(given, i), error)) != SN_OK)
            sn_error_within(error, "%s[%zu]", name, i);
    }
    if (status == SN_OK && (status = sort_without_repeats(list, name, error)) == SN_OK)
        *out = list;
    else
        free(list);
    return status;
}

json_t *sn_key_list_to_json(const sn_key_list *list)
{
    if (!list)
        return json_array();

    const uint8_t **given = calloc(list->given_count, sizeof *given);
    json_t *json = given ? json_array() : NULL;

    for (size_t i = 0; json && i < list->count; i++)
        given[list->entries[i].given_at] = list->entries[i].key;
    for (size_t i = 0; json && i < list->given_count; i++) {
        if (given[i] && json_array_append_new(json, sn_key_to_json(given[i], list->kind)) != 0) {
            json_decref(json);
            json = NULL;
        }
    }
    free((void *)given);
    return json;
}

void sn_key_list_free(sn_key_list *list)
{
    free(list);
}

size_t sn_key_list_count(const sn_key_list *list)
{
    return list ? list->count : 0;
}

const uint8_t *sn_key_list_at(const sn_key_list *list, size_t place)
{
    return list->entries[place].key;
}

int sn_key_list_find(const sn_key_list *list, const uint8_t key[SN_PUBLIC_KEY_SIZE])
{
    const entry *found = list ? bsearch(key, list->entries, list->count, sizeof(entry), by_key) : NULL;

    return found ? (int)(found - list->entries) : -1;
}

bool sn_key_list_covers(const sn_key_list *list, const sn_key_list *part)
{
    for (size_t i = 0; i < sn_key_list_count(part); i++)
        if (sn_key_list_find(list, part->entries[i].key) < 0)
            return false;
    return true;
}

void sn_key_list_intersect(sn_key_list *list, const sn_key_list *other)
{
    size_t kept = 0;

    if (!list)
        return;
    for (size_t i = 0; i < list->count; i++)
        if (sn_key_list_find(other, list->entries[i].key) >= 0)
            list->entries[kept++] = list->entries[i];
    list->count = kept;
}

sn_digest sn_key_list_digest(const sn_key_list *list)
{
    crypto_generichash_state state;
    sn_digest digest;

    crypto_generichash_init(&state, NULL, 0, sizeof digest.bytes);
    for (size_t i = 0; i < sn_key_list_count(list); i++)
        crypto_generichash_update(&state, list->entries[i].key, SN_PUBLIC_KEY_SIZE);
    crypto_generichash_final(&state, digest.bytes, sizeof digest.bytes);
    return digest;
}
