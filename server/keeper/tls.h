/* The certificate that the front serves: the operator's, or one made at the first start. */
#ifndef SN_KEEPER_TLS_H
#define SN_KEEPER_TLS_H

#include "server/keeper/state_dir.h"

#define SN_FILE_TLS_KEY "tls.key"
#define SN_FILE_TLS_CERT "tls.crt"
#define SN_FILE_TLS_PIN "tls.pin"

enum { SN_TLS_PIN_SIZE = 64 }; /* "sha256//" and base64, as curl takes it */

/* Paths. With no `cert` and `key` the state folder's are used, and made if need be. */
typedef struct {
    const char *cert, *key;
    const char *client_ca; /* NULL asks for no client certificate */
} sn_tls_options;

/* Checks the files, naming the flag at fault, and gives what SN_MSG_LISTEN carries as a new object.
 * Also writes the pin to SN_FILE_TLS_PIN. */
SN_MUST_USE sn_status sn_tls_load(json_t **fields, char pin[SN_TLS_PIN_SIZE], const sn_tls_options *options,
                                  const sn_state_dir *dir, sn_error *error);

#endif
