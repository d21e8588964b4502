#include "server/worker/draw.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

_Static_assert(SN_DRAW_KEY_SIZE == crypto_stream_chacha20_KEYBYTES, "the sampler's key is ChaCha20's");
_Static_assert(sizeof((sn_shuffle){0}.key) == crypto_shorthash_KEYBYTES, "the shuffle's key is SipHash's");

/* ---- Poisson sampling ----
 *
 * The gaps between the rows taken are geometric. The usual log(u) / log(1 - p) rounds, and so samples at a
 * rate that is not the accountant's. Here every chance is a ratio of integers. */

void sn_poisson_init(sn_poisson *sampler, uint64_t rows, uint64_t batch, const uint8_t key[SN_DRAW_KEY_SIZE])
{
    *sampler = (sn_poisson){.rows = rows, .batch = batch};
    memcpy(sampler->key, key, sizeof sampler->key);
}

static uint32_t random_word(sn_poisson *sampler)
{
    if (sampler->words_left == 0) {
        const uint64_t nonce = sampler->refills++;
        crypto_stream_chacha20((uint8_t *)sampler->words, sizeof sampler->words, (const uint8_t *)&nonce,
                               sampler->key);
        sampler->words_left = sizeof sampler->words / sizeof *sampler->words;
    }
    return sampler->words[--sampler->words_left];
}

static uint32_t uniform_below(sn_poisson *sampler, uint32_t bound)
{
    const uint32_t surplus = -bound % bound; /* 2^32 mod bound: the words that would favour low values */
    uint32_t word;

    do
        word = random_word(sampler);
    while (word < surplus);
    return word % bound;
}

/* True with chance (1 - p)^n, for np <= 1. Trial j succeeds with chance (n - j + 1)p / j, so the first j all
 * do with chance C(n, j)p^j, and the chance of an even run of successes is the binomial series of (1 - p)^n.
 */
static bool passes_over(sn_poisson *sampler, uint64_t n)
{
    uint32_t run = 0;

    while (uniform_below(sampler, sampler->rows) < (n - run) * sampler->batch &&
           uniform_below(sampler, run + 1) == 0)
        run++;
    return run % 2 == 0;
}

/* A gap is a geometric number of whole strides, and then m rows with a chance in proportion to (1 - p)^m. */
bool sn_poisson_next(sn_poisson *sampler, uint64_t *row)
{
    const uint64_t stride = sampler->rows / sampler->batch;
    uint64_t start = sampler->next, rest;

    while (start < sampler->rows && passes_over(sampler, stride))
        start += stride;
    do
        rest = uniform_below(sampler, stride);
    while (!passes_over(sampler, rest));

    *row = start + rest;
    sampler->next = *row < sampler->rows ? *row + 1 : 0;
    return *row < sampler->rows;
}

/* ---- Shuffling: a Feistel network on the indices, applied again until it lands on a row ---- */

enum { FEISTEL_ROUNDS = 6, LEAST_HALF_BITS = 3 /* narrower halves mix poorly */ };

void sn_shuffle_init(sn_shuffle *shuffle, uint64_t rows, const uint8_t key[SN_DRAW_KEY_SIZE], uint64_t salt)
{
    *shuffle = (sn_shuffle){.rows = rows, .half_bits = LEAST_HALF_BITS};
    while (rows > UINT64_C(1) << 2 * shuffle->half_bits)
        shuffle->half_bits++;
    crypto_kdf_derive_from_key(shuffle->key, sizeof shuffle->key, salt, "shuffles", key);
}

static uint64_t permute(const sn_shuffle *shuffle, uint64_t epoch, uint64_t index)
{
    const uint64_t mask = (UINT64_C(1) << shuffle->half_bits) - 1;
    uint64_t left = index >> shuffle->half_bits, right = index & mask;

    for (uint64_t round = 0; round < FEISTEL_ROUNDS; round++) {
        const uint64_t input[] = {htole64(epoch), htole64(round << 32 | right)};
        uint64_t hash;
        crypto_shorthash((uint8_t *)&hash, (const uint8_t *)input, sizeof input, shuffle->key);
        const uint64_t mixed = left ^ (le64toh(hash) & mask);
        left = right;
        right = mixed;
    }
    return left << shuffle->half_bits | right;
}

uint64_t sn_shuffle_row(const sn_shuffle *shuffle, uint64_t place)
{
    uint64_t row = place % shuffle->rows;

    do
        row = permute(shuffle, place / shuffle->rows, row);
    while (row >= shuffle->rows);
    return row;
}
