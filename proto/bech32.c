#include "proto/bech32.h"

#include <sodium.h>
#include <string.h>

enum { KEY_DIGITS = 52, CHECK_DIGITS = 6, DIGITS = KEY_DIGITS + CHECK_DIGITS };

static bool is_upper(char letter)
{
    return letter >= 'A' && letter <= 'Z';
}

static const char *alphabet_for(const char *prefix)
{
    return is_upper(prefix[0]) ? "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L" : "qpzry9x8gf2tvdw0s3jn54khce6mua7l";
}

static uint32_t checksum_step(uint32_t sum, uint32_t digit)
{
    static const uint32_t generator[] = {0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3};
    uint32_t next = (sum & 0x1FFFFFF) << 5 ^ digit;
    for (int i = 0; i < 5; i++)
        next ^= generator[i] & (0 - (sum >> (25 + i) & 1));
    return next;
}

/* Valid digits give 1. The prefix counts in lower case. */
static uint32_t checksum(const char *prefix, const uint8_t digits[DIGITS])
{
    uint32_t sum = 1;
    for (const char *at = prefix; *at; at++)
        sum = checksum_step(sum, ((uint8_t)*at >> 5) + is_upper(*at));
    sum = checksum_step(sum, 0);
    for (const char *at = prefix; *at; at++)
        sum = checksum_step(sum, *at & 31);
    for (int i = 0; i < DIGITS; i++)
        sum = checksum_step(sum, digits[i]);
    return sum;
}

/* Regroups a key's 256 bits, most significant first, into a zeroed `out`. */
static void regroup(uint8_t *out, int out_width, const uint8_t *in, int in_width)
{
    for (int bit = 0; bit < 8 * SN_BECH32_KEY_SIZE; bit++)
        out[bit / out_width] |= (in[bit / in_width] >> (in_width - 1 - bit % in_width) & 1)
                                << (out_width - 1 - bit % out_width);
}

void sn_bech32_encode(char *out, const char *prefix, const uint8_t key[SN_BECH32_KEY_SIZE])
{
    uint8_t digits[DIGITS] = {0};
    regroup(digits, 5, key, 8);
    uint32_t sum = checksum(prefix, digits) ^ 1;
    for (int i = 0; i < CHECK_DIGITS; i++)
        digits[DIGITS - 1 - i] = sum >> 5 * i & 31;
    out = stpcpy(out, prefix);
    *out++ = '1';
    for (int i = 0; i < DIGITS; i++)
        *out++ = alphabet_for(prefix)[digits[i]];
    *out = '\0';
    sodium_memzero(digits, sizeof digits);
}

bool sn_bech32_decode(uint8_t key[SN_BECH32_KEY_SIZE], const char *prefix, const char *text)
{
    size_t length = strlen(prefix);
    memset(key, 0, SN_BECH32_KEY_SIZE);
    if (strlen(text) != length + 1 + DIGITS || strncmp(text, prefix, length) != 0 || text[length] != '1')
        return false;
    const char *alphabet = alphabet_for(prefix);
    uint8_t digits[DIGITS] = {0};
    bool valid = true;
    for (int i = 0; i < DIGITS; i++) {
        const char *found = strchr(alphabet, text[length + 1 + i]);
        valid &= found != NULL;
        digits[i] = found ? (uint8_t)(found - alphabet) : 0;
    }
    uint8_t padding = digits[KEY_DIGITS - 1] & 15;
    valid = valid && padding == 0 && checksum(prefix, digits) == 1;
    if (valid)
        regroup(key, 8, digits, 5);
    sodium_memzero(digits, sizeof digits);
    return valid;
}
