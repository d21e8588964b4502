/* The Rényi accountant. */
#ifndef SN_KEEPER_PRIVACY_RDP_H
#define SN_KEEPER_PRIVACY_RDP_H

#include "server/keeper/privacy/accountant.h"

double sn_rdp_epsilon(const sn_dp_run *runs, size_t count, double delta);

/* The ε that follows from `log_moment`, which is log E[exp(tilt × loss)] of the whole composition. */
double sn_rdp_convert(double log_moment, double tilt, double delta);

#endif
