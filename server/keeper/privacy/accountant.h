/* What DP-SGD spends: ε at a given δ for runs of the Poisson-subsampled Gaussian mechanism, where
 * neighbouring datasets differ by one row added or removed. docs/accounting.md has the method.
 *
 * Any thread may call these, and the same question always gets the same answer. One may take a second, so
 * hold no lock that others wait for. Figures outside the limits below and in proto/ranges.h are SN_INVALID,
 * and the error names the field. */
#ifndef SN_KEEPER_PRIVACY_ACCOUNTANT_H
#define SN_KEEPER_PRIVACY_ACCOUNTANT_H

#include <stddef.h>
#include <stdint.h>

#include "proto/error.h"
#include "proto/ranges.h"

/* Each range includes its ends. */
#define SN_DP_MIN_RATE 1e-12
enum { SN_DP_MAX_STEPS = 1000000000, SN_DP_MAX_RUNS = 1000 };

typedef struct {
    double noise;  /* the noise's standard deviation, as a multiple of the clipping norm */
    double rate;   /* each row's chance of being in a step, up to 1 */
    int64_t steps; /* 0 spends nothing */
} sn_dp_run;

/* The tight bound for all of `runs` together. It is finite, never below the truth and never above Rényi's. */
SN_MUST_USE sn_status sn_dp_epsilon(double *epsilon, const sn_dp_run *runs, size_t count, double delta,
                                    sn_error *error);
/* The bound from Rényi divergences. */
SN_MUST_USE sn_status sn_dp_epsilon_rdp(double *epsilon, const sn_dp_run *runs, size_t count, double delta,
                                        sn_error *error);

/* Sets the noise of the last of `runs` to about the least with which all of them together spend at most
 * `wanted`, and gives what sn_dp_epsilon then says of them. So one run alone gets the noise for its own ε,
 * and a run after a dataset's earlier ones gets the most that their budget still allows. SN_INVALID with the
 * code "epsilon_unreachable" if no noise is enough. */
SN_MUST_USE sn_status sn_dp_solve_noise(double *epsilon, sn_dp_run *runs, size_t count, double wanted,
                                        double delta, sn_error *error);

/* Refuses a figure outside its limits, or one that is not a number. */
SN_MUST_USE sn_status sn_dp_check_range(double value, const char *field, double least, double most,
                                        sn_error *error);

#endif
