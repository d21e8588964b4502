#include "proto/hkdf.h"

#include <sodium.h>

void sn_hkdf(uint8_t out[SN_HKDF_SIZE], sn_bytes secret, sn_bytes salt, const char *info)
{
    static const uint8_t first_block = 1;
    uint8_t extracted[SN_HKDF_SIZE];
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, salt.data, salt.size);
    crypto_auth_hmacsha256_update(&state, secret.data, secret.size);
    crypto_auth_hmacsha256_final(&state, extracted);
    crypto_auth_hmacsha256_init(&state, extracted, sizeof extracted);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)info, strlen(info));
    crypto_auth_hmacsha256_update(&state, &first_block, 1);
    crypto_auth_hmacsha256_final(&state, out);
    sodium_memzero(extracted, sizeof extracted);
    sodium_memzero(&state, sizeof state);
}
