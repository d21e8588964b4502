/* Reads a JSON object into a struct, and writes it back, from a table of its members. It checks types, and
 * unknown and missing fields; whether the values make sense is the engine's to say. */
#ifndef SN_WORKER_RECORD_H
#define SN_WORKER_RECORD_H

#include "proto/fields.h"

typedef struct sn_member sn_member;

/* One kind of value. `place` is the member's place in the struct. */
typedef struct {
    sn_status (*read)(void *place, const json_t *object, const sn_member *member, sn_error *error);
    /* JSON null leaves the field out; NULL is memory that ran out. */
    json_t *(*write)(const void *place, const sn_member *member);
} sn_member_kind;

/* A table is an array of these that ends with a NULL name. */
struct sn_member {
    const char *name;
    const sn_member_kind *kind;
    size_t offset;
    bool required;
    bool is_size;               /* past `most` it is left to the engine, whose refusal is 413 */
    const char *const *choices; /* of an enum */
    int64_t least, most;        /* of whole numbers. A count may leave `most` out */
};

extern const sn_member_kind sn_kind_bool, sn_kind_double, sn_kind_enum;
extern const sn_member_kind sn_kind_option; /* a bool that is written only if true */
extern const sn_member_kind sn_kind_int;
extern const sn_member_kind sn_kind_count; /* an int64_t */

/* Leaves the members of absent fields as they are. Refuses any field that is neither in the table nor in
 * `others`, which may be NULL. */
SN_MUST_USE sn_status sn_record_read(void *record, const json_t *object, const sn_member *table,
                                     const char *const *others, sn_error *error);
/* A new object of every member, after "type" unless that is NULL. NULL if memory runs out. */
json_t *sn_record_write(const void *record, const sn_member *table, const char *type);

/* Reads `count` integers in the member's range from a list, or from one number that stands for them all. */
SN_MUST_USE sn_status sn_record_read_ints(int *out, const json_t *given, size_t count,
                                          const sn_member *member, sn_error *error);

/* Appends to a list, taking over both; gives the list, or NULL if either is NULL or memory runs out. */
json_t *sn_list_push(json_t *list, json_t *item);
/* A shallow copy, or an empty object for NULL. Unlike json_copy, it is NULL if any allocation fails. */
json_t *sn_object_copy(const json_t *object);

#endif
