/* Strict reading of control fields. Every failure is SN_INVALID and names the field.
 *
 * `object` may be NULL, for no fields. A field that is absent leaves `*out` as it is, so set the default
 * first, and call sn_fields_require for those that have none. `null` is a wrong type like any other. */
#ifndef SN_PROTO_FIELDS_H
#define SN_PROTO_FIELDS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "proto/buffer.h"

enum { SN_MAX_JSON_SIZE = 4 << 20, SN_MAX_JSON_DEPTH = 32, SN_MAX_JSON_VALUES = 1 << 18 };

typedef struct {
    size_t bytes, values;
} sn_json_limits;

#define SN_JSON_LIMITS ((sn_json_limits){SN_MAX_JSON_SIZE, SN_MAX_JSON_VALUES})

/* A NULL-terminated list, in place: SN_NAMES("sgd", "adam"). */
#define SN_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The place of `name` in a NULL-terminated list (which may itself be NULL), or -1. */
int sn_names_find(const char *const *names, const char *name);

/* Parses a JSON object, after a byte-order mark if there is one. Refuses duplicate keys, NUL in strings and
 * text past the limits above (SN_TOO_LARGE for size). Errors give a line and column, and never quote the
 * text. */
SN_MUST_USE sn_status sn_json_parse(json_t **out, sn_bytes text, sn_error *error);
SN_MUST_USE sn_status sn_json_parse_within(json_t **out, sn_bytes text, sn_json_limits limits,
                                           sn_error *error);
/* Makes jansson wipe what it frees, in the whole process. For programs that handle manifests; call it at
 * start. */
void sn_json_wipe_on_free(void);
/* Appends `value` as compact JSON, with numbers no longer than they need to be: 0.1, not 0.10000000000000001.
 */
void sn_json_append(sn_buffer *out, const json_t *value);
/* Appends `key` in quotes, and a colon. */
void sn_json_append_key(sn_buffer *out, const char *key);

/* Refuses a value that is not an object, and any field that is not in `names`. */
SN_MUST_USE sn_status sn_fields_known(const json_t *object, const char *const *names, sn_error *error);
SN_MUST_USE sn_status sn_fields_require(const json_t *object, const char *const *names, sn_error *error);

/* Ranges include both ends. 2.0 is an integer; 2.5 and "2" are not. */
SN_MUST_USE sn_status sn_field_integer(int64_t *out, const json_t *object, const char *name, int64_t min,
                                       int64_t max, sn_error *error);
SN_MUST_USE sn_status sn_field_int(int *out, const json_t *object, const char *name, int min, int max,
                                   sn_error *error);
SN_MUST_USE sn_status sn_field_number(double *out, const json_t *object, const char *name, double min,
                                      double max, sn_error *error);
SN_MUST_USE sn_status sn_field_bool(bool *out, const json_t *object, const char *name, sn_error *error);
/* Gives the index of the field's text within the NULL-terminated `choices`. */
SN_MUST_USE sn_status sn_field_enum(int *out, const json_t *object, const char *name,
                                    const char *const *choices, sn_error *error);
/* These three borrow from `object`. */
SN_MUST_USE sn_status sn_field_string(const char **out, const json_t *object, const char *name,
                                      size_t max_bytes, sn_error *error);
SN_MUST_USE sn_status sn_field_list(json_t **out, const json_t *object, const char *name, size_t min_count,
                                    size_t max_count, sn_error *error);
SN_MUST_USE sn_status sn_field_object(json_t **out, const json_t *object, const char *name, sn_error *error);

/* The same for a value in hand, such as a list's element. `field` names it in errors. */
SN_MUST_USE sn_status sn_value_integer(int64_t *out, const json_t *value, const char *field, int64_t min,
                                       int64_t max, sn_error *error);
SN_MUST_USE sn_status sn_value_number(double *out, const json_t *value, const char *field, double min,
                                      double max, sn_error *error);
SN_MUST_USE sn_status sn_value_enum(int *out, const json_t *value, const char *field,
                                    const char *const *choices, sn_error *error);
SN_MUST_USE sn_status sn_value_string(const char **out, const json_t *value, const char *field,
                                      size_t max_bytes, sn_error *error);

#endif
