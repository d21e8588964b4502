/* 32-byte keys as Bech32 text (BIP 173). */
#ifndef SN_PROTO_BECH32_H
#define SN_PROTO_BECH32_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/error.h"

enum {
    SN_BECH32_KEY_SIZE = 32,
    SN_BECH32_EXTRA = 60, /* what follows the prefix: "1", 52 digits, 6 of checksum, and NUL */
};

/* `out` holds strlen(prefix) + SN_BECH32_EXTRA bytes. The text takes the case of the prefix. */
void sn_bech32_encode(char *out, const char *prefix, const uint8_t key[SN_BECH32_KEY_SIZE]);
/* Accepts only what sn_bech32_encode gives for this prefix. */
SN_MUST_USE bool sn_bech32_decode(uint8_t key[SN_BECH32_KEY_SIZE], const char *prefix, const char *text);

#endif
