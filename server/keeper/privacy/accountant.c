/* Checks a question, and puts it to the two accountants. */
#include "server/keeper/privacy/accountant.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "server/keeper/privacy/pld.h"
#include "server/keeper/privacy/rdp.h"

/* A tight bound takes a core and up to 20 MB, so only this many are worked out at once. */
enum { PLACES = 4 };

static sem_t free_places;

static void open_places(void)
{
    sem_init(&free_places, 0, PLACES);
}

static void take_place(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, open_places);
    while (sem_wait(&free_places) != 0)
        continue; /* a signal came */
}

sn_status sn_dp_check_range(double value, const char *field, double least, double most, sn_error *error)
{
    if (value >= least && value <= most)
        return SN_OK;
    return sn_fail(error, SN_INVALID, "out_of_range", field, "%s must be from %.9g to %.9g", field, least,
                   most);
}

static sn_status check_run(const sn_dp_run *run, sn_error *error)
{
    sn_status status = sn_dp_check_range(run->noise, "noise", SN_DP_MIN_NOISE, SN_DP_MAX_NOISE, error);

    if (status == SN_OK)
        status = sn_dp_check_range(run->rate, "sample_rate", SN_DP_MIN_RATE, 1, error);
    return status == SN_OK ? sn_dp_check_range((double)run->steps, "steps", 0, SN_DP_MAX_STEPS, error)
                           : status;
}

static sn_status check_question(const sn_dp_run *runs, size_t count, double delta, sn_error *error)
{
    if (count > SN_DP_MAX_RUNS)
        return sn_fail(error, SN_INVALID, "out_of_range", NULL, "at most %d jobs can be composed",
                       SN_DP_MAX_RUNS);
    sn_status status = sn_dp_check_range(delta, "delta", SN_DP_MIN_DELTA, SN_DP_MAX_DELTA, error);
    for (size_t i = 0; i < count && status == SN_OK; i++)
        status = check_run(&runs[i], error);
    return status;
}

static int compare_runs(const void *first, const void *second)
{
    const sn_dp_run *a = first, *b = second;

    if (a->noise != b->noise)
        return a->noise < b->noise ? -1 : 1;
    return (a->rate > b->rate) - (a->rate < b->rate);
}

/* Sorts the runs, joins those that are alike and drops the empty, so that neither order nor splitting changes
 * ε. Gives how many are left. */
static size_t merge_runs(sn_dp_run *merged, const sn_dp_run *runs, size_t count)
{
    size_t used = 0, kinds = 0;

    for (size_t i = 0; i < count; i++)
        if (runs[i].steps > 0)
            merged[used++] = runs[i];
    qsort(merged, used, sizeof *merged, compare_runs);
    for (size_t i = 0; i < used; i++)
        if (kinds > 0 && compare_runs(&merged[kinds - 1], &merged[i]) == 0)
            merged[kinds - 1].steps += merged[i].steps;
        else
            merged[kinds++] = merged[i];
    return kinds;
}

sn_status sn_dp_epsilon_rdp(double *epsilon, const sn_dp_run *runs, size_t count, double delta,
                            sn_error *error)
{
    sn_dp_run merged[SN_DP_MAX_RUNS];
    const sn_status status = check_question(runs, count, delta, error);

    if (status != SN_OK)
        return status;
    count = merge_runs(merged, runs, count);
    *epsilon = count ? sn_rdp_epsilon(merged, count, delta) : 0;
    return SN_OK;
}

sn_status sn_dp_epsilon(double *epsilon, const sn_dp_run *runs, size_t count, double delta, sn_error *error)
{
    sn_dp_run merged[SN_DP_MAX_RUNS];
    double tight;
    sn_status status = sn_dp_epsilon_rdp(epsilon, runs, count, delta, error);

    if (status != SN_OK || *epsilon == 0)
        return status;
    take_place();
    status = sn_pld_epsilon(&tight, merged, merge_runs(merged, runs, count), delta, error);
    sem_post(&free_places);
    if (status == SN_OK)
        *epsilon = fmin(*epsilon, tight);
    return status;
}
