/* Which rows of a dataset a step takes. Neither way needs memory or time for the rows that it passes over. */
#ifndef SN_WORKER_DRAW_H
#define SN_WORKER_DRAW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SN_DRAW_KEY_SIZE = 32 };

/* Takes each row independently, with a chance of exactly batch / rows. It is as secret as the rows. */
typedef struct {
    uint64_t rows, batch;
    uint64_t next; /* the first row that the draw under way has not decided */
    uint8_t key[SN_DRAW_KEY_SIZE];
    uint64_t refills;
    uint32_t words[512];
    size_t words_left;
} sn_poisson;

/* 1 <= batch <= rows < 2^32. The key must be secret, and never used again. */
void sn_poisson_init(sn_poisson *sampler, uint64_t rows, uint64_t batch, const uint8_t key[SN_DRAW_KEY_SIZE]);
/* Gives the draw's next row, in rising order. False ends the draw, and the next call starts another. */
bool sn_poisson_next(sn_poisson *sampler, uint64_t *row);

/* Goes through all the rows again and again, each time in a new order. */
typedef struct {
    uint64_t rows;
    unsigned half_bits;
    uint8_t key[16];
} sn_shuffle;

/* 1 <= rows < 2^32. The same key and `salt` give the same orders, which tell nothing of the key. */
void sn_shuffle_init(sn_shuffle *shuffle, uint64_t rows, const uint8_t key[SN_DRAW_KEY_SIZE], uint64_t salt);
/* The row at that place in the endless sequence. */
uint64_t sn_shuffle_row(const sn_shuffle *shuffle, uint64_t place);

#endif
