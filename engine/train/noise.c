#include "engine/train/noise.h"

#include <math.h>
#include <string.h>

#include "engine/core/runtime.h"

#define TAIL_START 3.6541528853610088 /* at which 256 strips of equal area just cover the bell */
#define LEAST_DEVIATION 1e-60         /* so that the grid is a normal number */
#define ROUNDER 0x1.8p52              /* adding it leaves no bit for a fraction */

enum {
    STRIPS = 256,
    DRAW_BYTES = 6, /* 8 bits choose a strip, and 40 others a place in it */
    BLOCK_BYTES = 4096 * DRAW_BYTES,
    RUN = 128, /* values made at a time */
    GRID_BITS = 10,
    CYCLES_PER_VALUE = 16,
};

/* Marsaglia and Tsang's ziggurat. Its places are evenly spaced, so unlike a transform of one uniform number
 * it grows no gaps toward the tails. */
typedef struct {
    double width[STRIPS + 1], height[STRIPS + 1];
    double spacing[STRIPS]; /* of the places across a strip */
} ziggurat;

typedef struct {
    const nn_host *host;
    const nn_params *params;
    ziggurat strips;
    double deviation, grid;
} job;

typedef struct {
    const nn_host *host;
    size_t used;
    uint8_t block[BLOCK_BYTES + sizeof(uint64_t)];
} source;

static double bell(double x)
{
    return exp(-x * x / 2);
}

static void build_ziggurat(ziggurat *z)
{
    const double area = TAIL_START * bell(TAIL_START) + sqrt(M_PI / 2) * erfc(TAIL_START / M_SQRT2);

    z->width[0] = area / bell(TAIL_START); /* the part past TAIL_START stands for the tail */
    z->height[0] = 0;
    z->width[1] = TAIL_START;
    z->height[1] = bell(TAIL_START);
    for (int i = 1; i < STRIPS - 1; i++) {
        z->height[i + 1] = z->height[i] + area / z->width[i];
        z->width[i + 1] = sqrt(-2 * log(z->height[i + 1]));
    }
    z->width[STRIPS] = 0;
    z->height[STRIPS] = 1;
    for (int i = 0; i < STRIPS; i++)
        z->spacing[i] = z->width[i] * 0x1p-39;
}

/* Random bytes, followed by enough to read a whole word at any of them. */
static const uint8_t *take(source *s, size_t size)
{
    if (s->used + size > BLOCK_BYTES) {
        s->host->secret_random(s->block, BLOCK_BYTES);
        s->used = 0;
    }
    s->used += size;
    return s->block + s->used - size;
}

static inline uint64_t draw_at(const uint8_t *bytes)
{
    uint64_t bits;

    memcpy(&bits, bytes, sizeof bits);
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? bits << 16 >> 16 : bits >> 16;
}

static uint64_t draw(source *s)
{
    return draw_at(take(s, DRAW_BYTES));
}

/* Between 0 and 1, and never either. */
static double uniform(source *s)
{
    return ((double)(int64_t)draw(s) + 0.5) * 0x1p-48;
}

static double tail(source *s)
{
    for (;;) {
        const double beyond = -log(uniform(s)) / TAIL_START;
        if (-2 * log(uniform(s)) > beyond * beyond)
            return TAIL_START + beyond;
    }
}

static inline double place_in(const ziggurat *z, uint64_t bits)
{
    return ((double)(int64_t)(bits / STRIPS) + (0.5 - 0x1p39)) * z->spacing[bits % STRIPS];
}

/* The whole method, from its first draw. */
static double gaussian(const ziggurat *z, source *s, uint64_t bits)
{
    for (;; bits = draw(s)) {
        const uint64_t strip = bits % STRIPS;
        const double x = place_in(z, bits);

        if (fabs(x) < z->width[strip + 1])
            return x;
        if (strip == 0)
            return copysign(tail(s), x);
        if (z->height[strip] + uniform(s) * (z->height[strip + 1] - z->height[strip]) < bell(x))
            return x;
    }
}

/* All but one draw in seventy lie wholly under the bell, so the first loop takes those and only notes the
 * rest. */
static void fill(double *restrict out, size_t count, const ziggurat *z, source *s)
{
    const uint8_t *bytes = take(s, count * DRAW_BYTES);
    uint64_t doubtful[RUN]; /* each one's place in `out`, above its draw */
    size_t doubts = 0;

    for (size_t i = 0; i < count; i++) {
        const uint64_t bits = draw_at(bytes + i * DRAW_BYTES);
        out[i] = place_in(z, bits);
        doubtful[doubts] = (uint64_t)i << 48 | bits;
        doubts += fabs(out[i]) >= z->width[bits % STRIPS + 1];
    }
    for (size_t i = 0; i < doubts; i++)
        out[doubtful[i] >> 48] = gaussian(z, s, doubtful[i] << 16 >> 16);
}

static void add_snapped(float *restrict grad, const double *restrict noise, size_t count, const job *j)
{
    const double grid = j->grid, per_grid = 1 / grid, spread = j->deviation / grid;

    for (size_t i = 0; i < count; i++)
        grad[i] = (float)((grad[i] * per_grid + spread * noise[i] + ROUNDER - ROUNDER) * grid);
}

static void add_to_share(void *context, int part, int parts)
{
    const job *j = context;
    source s = {.host = j->host, .used = BLOCK_BYTES};
    double noise[RUN];

    for (size_t i = 0; i < j->params->count; i++) {
        const nn_param *param = &j->params->items[i];
        const nn_range share = nn_share(param->info.trainable ? param->info.count : 0, part, parts);
        for (size_t at = share.first; at < share.end; at += RUN) {
            const size_t count = nn_min(RUN, share.end - at);
            fill(noise, count, &j->strips, &s);
            add_snapped(param->grad + at, noise, count, j);
        }
    }
    explicit_bzero(s.block, sizeof s.block);
    explicit_bzero(noise, sizeof noise);
}

void nn_noise_add(nn_params *params, double deviation, const nn_host *host)
{
    job j = {.host = host, .params = params, .deviation = fmax(deviation, LEAST_DEVIATION)};

    j.grid = ldexp(1, ilogb(j.deviation) - GRID_BITS);
    build_ziggurat(&j.strips);
    nn_parallel(host->runtime, nn_parts(host->runtime, nn_params_trainable(params), CYCLES_PER_VALUE),
                add_to_share, &j);
}
