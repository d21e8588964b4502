/* How every part but the engine reports failure: a status, and an error that a caller can act on. */
#ifndef SN_PROTO_ERROR_H
#define SN_PROTO_ERROR_H

#define SN_MUST_USE __attribute__((warn_unused_result))

/* A failure's value is its HTTP status. */
typedef enum {
    SN_OK = 0,
    SN_INVALID = 400,
    SN_UNAUTHORIZED = 401,
    SN_FORBIDDEN = 403,
    SN_NOT_FOUND = 404,
    SN_WRONG_METHOD = 405,
    SN_CONFLICT = 409,
    SN_TOO_LARGE = 413,
    SN_DIVERGED = 422,
    SN_TOO_MANY = 429,
    SN_INTERNAL = 500,
    SN_UNAVAILABLE = 503,
} sn_status;

/* No part of an error ever holds a tensor's value, a token or decrypted text. */
typedef struct {
    sn_status status;
    char code[32];     /* snake_case, for programs */
    char field[128];   /* "layers[2].size", or "" */
    char message[384]; /* what is wrong, and how to mend it */
} sn_error;

/* Fills `error`. `field` may be NULL. Texts are cut to fit, and are left valid UTF-8 with no control bytes.
 */
void sn_error_set(sn_error *error, sn_status status, const char *code, const char *field, const char *format,
                  ...) __attribute__((format(printf, 5, 6)));

/* `return sn_fail(...)`. A macro, so that static analysis sees which status is returned. */
#define sn_fail(error, status, ...) (sn_error_set(error, status, __VA_ARGS__), (status))
#define sn_fail_memory(error)                                                                                \
    sn_fail(error, SN_UNAVAILABLE, "out_of_memory", NULL, "out of memory; try again")

/* Places the error within an object: "layers[2]" turns the field "size" into "layers[2].size". */
void sn_error_within(sn_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
