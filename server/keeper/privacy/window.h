/* Chooses the grid on which a composition is computed. A poor choice can make ε loose, but never too small.
 */
#ifndef SN_KEEPER_PRIVACY_WINDOW_H
#define SN_KEEPER_PRIVACY_WINDOW_H

#include "server/keeper/privacy/loss.h"

typedef struct {
    size_t size;  /* points, a power of two */
    double width; /* they cover the losses from 0 up to this */
    double tilt;  /* masses are held times exp(tilt × loss), so that those near ε stand above rounding */
    double tail_tilt; /* gives a good Chernoff bound on the mass past the window */
} sn_window;

typedef struct {
    double epsilon, tilt;
} sn_forecast;

/* A guess at ε, most often a little high, and the tilt that centres on it. There is a sketch for each run. */
sn_forecast sn_window_forecast(const sn_composition *whole, const sn_loss_sketch *sketches);

/* `known` is an ε that the answer need not get below. */
sn_window sn_window_choose(const sn_composition *whole, const sn_loss_sketch *sketches, sn_forecast forecast,
                           double known);

#endif
