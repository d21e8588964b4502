#include "server/keeper/privacy/loss.h"

#include <math.h>
#include <stdbool.h>

/* The log of the density with the row over that without it. */
static double log_ratio(const sn_dp_run *run, double z)
{
    const double exponent = (z - 0.5 / run->noise) / run->noise;

    if (fabs(exponent) < 1)
        return log1p(run->rate * expm1(exponent));
    const double absent = log1p(-run->rate), present = log(run->rate) + exponent;
    return fmax(absent, present) + log1p(exp(-fabs(absent - present)));
}

/* A z past which N(0, 1) has about `mass`, which is under a half. */
static double reach(double mass)
{
    const double rough = sqrt(-2 * log(2 * mass));

    return rough < 2 ? rough : sqrt(-2 * log(mass * rough * sqrt(2 * M_PI)));
}

void sn_loss_sketch_of(sn_loss_sketch *sketch, const sn_composition *whole, const sn_dp_run *run)
{
    const double tail = whole->tail_share * whole->delta / whole->steps, start = -reach(tail) - 1;
    const bool has_row = whole->neighbour == SN_REMOVE_ROW;
    double end = reach(tail), total = 0;

    if (has_row && 2 * tail < run->rate)
        end = fmax(end, 1 / run->noise + reach(tail / run->rate));
    for (int i = 0; i < SN_SKETCH_POINTS; i++) {
        const double z = whole->neighbour * (start + (end - start) * i / (SN_SKETCH_POINTS - 1));

        sketch->loss[i] = whole->neighbour * log_ratio(run, z);
        sketch->log_mass[i] = -z * z / 2 + (has_row ? sketch->loss[i] : 0);
        total += exp(sketch->log_mass[i]);
    }
    for (int i = 0; i < SN_SKETCH_POINTS; i++)
        sketch->log_mass[i] -= log(total);
}

/* A point of N(0, 1), with the smaller of its two tails, which keeps its precision. */
typedef struct {
    double z, tail;
} cut;

static cut cut_at(double z)
{
    return (cut){z, erfc(fabs(z) * M_SQRT1_2) / 2};
}

static double mass_between(cut a, cut b)
{
    return (a.z < 0) == (b.z < 0) ? fabs(a.tail - b.tail) : 1 - a.tail - b.tail;
}

/* Where the loss has a given value, as each of the two Gaussians sees it. */
typedef struct {
    double odds; /* the row's Gaussian, times the rate, over the other */
    cut absent, present;
} edge;

static edge edge_at(const sn_dp_run *run, double ratio_log)
{
    const double rate = run->rate, odds = rate < 0.5 ? expm1(ratio_log) + rate : exp(ratio_log) - (1 - rate);
    const double z = odds > 0 ? run->noise * log(odds / rate) + 0.5 / run->noise : -INFINITY;

    return (edge){odds, cut_at(z), cut_at(z - 1 / run->noise)};
}

static double real_mass(const sn_dp_run *run, sn_neighbour neighbour, const edge *low, const edge *high)
{
    const double rate = neighbour == SN_REMOVE_ROW ? run->rate : 0;

    return (1 - rate) * mass_between(low->absent, high->absent) +
           rate * mass_between(low->present, high->present);
}

/* The real mass between two edges, less exp(loss) times the neighbour's, rounded up. `loss` is that of `low`.
 */
static double excess_mass(const sn_dp_run *run, sn_neighbour neighbour, const edge *low, const edge *high,
                          double loss)
{
    const double present = mass_between(low->present, high->present);
    const double absent = mass_between(low->absent, high->absent);
    const double excess = run->rate * present - low->odds * absent;
    const double doubt =
        SN_LOSS_ROUNDING * (run->rate * (present + low->present.tail + high->present.tail) +
                            fabs(low->odds) * (absent + low->absent.tail + high->absent.tail));

    return neighbour == SN_REMOVE_ROW ? doubt + excess : (doubt - excess) * exp(loss);
}

/* "Connect the dots" (Doroshenko et al., 2022): the mass between two points is shared between them so that
 * both datasets keep their totals. The true step is then a post-processing of the grid's. */
void sn_loss_discretise(sn_loss_grid *grid, const sn_dp_run *run, sn_neighbour neighbour)
{
    const double gap = -expm1(-grid->spacing);
    const edge bottom = edge_at(run, -neighbour * (double)INFINITY),
               top = edge_at(run, neighbour * (double)INFINITY);
    double loss = (double)grid->first * grid->spacing;
    edge low = edge_at(run, neighbour * loss);

    grid->mass[0] = real_mass(run, neighbour, &bottom, &low);
    for (size_t i = 1; i < grid->count; i++) {
        const double next = (double)(grid->first + (ptrdiff_t)i) * grid->spacing;
        const edge high = edge_at(run, neighbour * next);
        const double mass = real_mass(run, neighbour, &low, &high);

        grid->mass[i] = fmin(mass, fmax(0, excess_mass(run, neighbour, &low, &high, loss) / gap));
        grid->mass[i - 1] += mass - grid->mass[i];
        low = high;
        loss = next;
    }
    grid->infinite = real_mass(run, neighbour, &low, &top);
}
