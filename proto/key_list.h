/* A list of distinct public keys, too long to copy about: a policy's recipients, or a federation's sites.
 * NULL is an empty one. */
#ifndef SN_PROTO_KEY_LIST_H
#define SN_PROTO_KEY_LIST_H

#include <jansson.h>

#include "proto/sealed.h"

enum {
    SN_MAX_RECIPIENTS = SN_AGE_MAX_RECIPIENTS - 1, /* in a list; a file is sealed to the daemon too */
    SN_MAX_SITES = 10000,                          /* signers in a list */
    SN_PUBLIC_KEY_SIZE = 32,
};

typedef enum { SN_KEY_RECIPIENT, SN_KEY_SIGNER } sn_key_kind;
typedef struct sn_key_list sn_key_list;

/* Reads one key, in either case. The error names no field, and never quotes the text, which may be a secret
 * key given by mistake. */
SN_MUST_USE sn_status sn_key_from_json(uint8_t out[SN_PUBLIC_KEY_SIZE], sn_key_kind kind, const json_t *value,
                                       sn_error *error);
json_t *sn_key_to_json(const uint8_t key[SN_PUBLIC_KEY_SIZE], sn_key_kind kind);
/* The same for a field that must be there, which the error names. */
SN_MUST_USE sn_status sn_field_recipient(sn_age_recipient *out, const json_t *object, const char *name,
                                         sn_error *error);

/* Reads the field `name` of `object`, which may be absent, or else has at least `min_count` keys. A repeated
 * recipient is kept once, and a repeated signer is refused. */
SN_MUST_USE sn_status sn_key_list_read(sn_key_list **out, sn_key_kind kind, const json_t *object,
                                       const char *name, size_t min_count, sn_error *error);
/* In the order given. NULL if memory runs out. */
json_t *sn_key_list_to_json(const sn_key_list *list);
void sn_key_list_free(sn_key_list *list);

size_t sn_key_list_count(const sn_key_list *list);
/* A key's place among the sorted keys, which is the same in any list of the same keys; or -1. */
int sn_key_list_find(const sn_key_list *list, const uint8_t key[SN_PUBLIC_KEY_SIZE]);
const uint8_t *sn_key_list_at(const sn_key_list *list, size_t place);
bool sn_key_list_covers(const sn_key_list *list, const sn_key_list *part);
/* Drops the keys that `other` lacks. */
void sn_key_list_intersect(sn_key_list *list, const sn_key_list *other);
/* Of the keys as a set. */
sn_digest sn_key_list_digest(const sn_key_list *list);

#endif
