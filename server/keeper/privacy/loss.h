/* The privacy loss of one step. In units of the noise, its output z is N(0, 1) without the row, and with the
 * row is N(1 / noise, 1) at the sampling rate. The loss is the log of the two densities' ratio. */
#ifndef SN_KEEPER_PRIVACY_LOSS_H
#define SN_KEEPER_PRIVACY_LOSS_H

#include "server/keeper/privacy/accountant.h"

/* Bounds the relative error of a Gaussian tail or an exponential as computed here, with its argument's. */
#define SN_LOSS_ROUNDING 1e-12
/* Past this, the exponential of a loss is too near overflow. */
#define SN_MAX_LOSS 600

/* Whether the dataset that was really used has the row, which its neighbour removes, or lacks it. */
typedef enum { SN_REMOVE_ROW = 1, SN_ADD_ROW = -1 } sn_neighbour;

/* A question for the tight accountant, in one direction. */
typedef struct {
    const sn_dp_run *runs;
    size_t count;
    double steps; /* of all the runs */
    double delta;
    double tail_share; /* of δ, that cutting the steps' far tails may cost */
    sn_neighbour neighbour;
} sn_composition;

enum { SN_SKETCH_POINTS = 64 };

/* A rough picture of a step's loss without its far tails, in rising order. It serves only to choose a grid.
 */
typedef struct {
    double loss[SN_SKETCH_POINTS], log_mass[SN_SKETCH_POINTS];
} sn_loss_sketch;

void sn_loss_sketch_of(sn_loss_sketch *sketch, const sn_composition *whole, const sn_dp_run *run);

/* A step's loss on multiples of `spacing`: mass[i] lies at (first + i) × spacing. */
typedef struct {
    double spacing;
    ptrdiff_t first;
    size_t count;
    double *mass;
    double infinite; /* the mass past the last point */
} sn_loss_grid;

/* Fills `mass` and `infinite` so that the grid's δ is at least the step's at every ε. No point may lie past
 * SN_MAX_LOSS on either side. */
void sn_loss_discretise(sn_loss_grid *grid, const sn_dp_run *run, sn_neighbour neighbour);

#endif
