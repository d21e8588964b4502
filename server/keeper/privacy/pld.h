/* The tight accountant, which composes privacy loss distributions by Fourier transform. */
#ifndef SN_KEEPER_PRIVACY_PLD_H
#define SN_KEEPER_PRIVACY_PLD_H

#include "server/keeper/privacy/accountant.h"

/* An upper bound, which is infinite where the losses fit no grid. There is at least one run, and each has
 * steps. Fails only for want of memory. */
SN_MUST_USE sn_status sn_pld_epsilon(double *epsilon, const sn_dp_run *runs, size_t count, double delta,
                                     sn_error *error);

#endif
