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
    GRID_BITS = 10,
    CYCLES_PER_VALUE = 16,
};

/* Marsaglia and Tsang's ziggurat. Its places are evenly spaced, so unlike a transform of one uniform number
 * it grows no gaps toward the tails. */
typedef struct {
    double width[STRIPS + 1], height[STRIPS + 1];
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
}

static inline uint64_t draw(source *s)
{
    uint64_t bits;

    if (s->used == BLOCK_BYTES) {
        s->host->secret_random(s->block, BLOCK_BYTES);
        s->used = 0;
    }
    memcpy(&bits, s->block + s->used, sizeof bits);
    s->used += DRAW_BYTES;
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? bits << 16 >> 16 : bits >> 16;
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

static inline double gaussian(const ziggurat *z, source *s)
{
    for (;;) {
        const uint64_t bits = draw(s), strip = bits % STRIPS;
        const double x = ((double)(int64_t)(bits / STRIPS) + (0.5 - 0x1p39)) * 0x1p-39 * z->width[strip];

        if (fabs(x) < z->width[strip + 1])
            return x;
        if (strip == 0)
            return copysign(tail(s), x);
        if (z->height[strip] + uniform(s) * (z->height[strip + 1] - z->height[strip]) < bell(x))
            return x;
    }
}

static void add_to_share(void *context, int part, int parts)
{
    const job *j = context;
    const double grid = j->grid, per_grid = 1 / grid, spread = j->deviation / grid;
    source s = {.host = j->host, .used = BLOCK_BYTES};

    for (size_t i = 0; i < j->params->count; i++) {
        const nn_param *param = &j->params->items[i];
        const nn_range share = nn_share(param->info.trainable ? param->info.count : 0, part, parts);
        for (size_t at = share.first; at < share.end; at++) {
            const double sum = param->grad[at] * per_grid + spread * gaussian(&j->strips, &s);
            param->grad[at] = (float)((sum + ROUNDER - ROUNDER) * grid);
        }
    }
    explicit_bzero(s.block, sizeof s.block);
}

void nn_noise_add(nn_params *params, double deviation, const nn_host *host)
{
    job j = {.host = host, .params = params, .deviation = fmax(deviation, LEAST_DEVIATION)};

    j.grid = ldexp(1, ilogb(j.deviation) - GRID_BITS);
    build_ziggurat(&j.strips);
    nn_parallel(host->runtime, nn_parts(host->runtime, nn_params_trainable(params), CYCLES_PER_VALUE),
                add_to_share, &j);
}
