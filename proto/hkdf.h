/* HKDF-SHA-256 (RFC 5869) with 32 bytes of output, which libsodium 1.0.18 lacks. */
#ifndef SN_PROTO_HKDF_H
#define SN_PROTO_HKDF_H

#include "proto/buffer.h"

enum { SN_HKDF_SIZE = 32 };

void sn_hkdf(uint8_t out[SN_HKDF_SIZE], sn_bytes secret, sn_bytes salt, const char *info);

#endif
