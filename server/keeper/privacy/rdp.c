/* With P the mixture of two Gaussians and Q the one without the row, a step's moment of order α is
 * E_Q[(P/Q)^α]. Mironov, Talwar and Zhang (2019) give its series, and show that the other direction's is
 * never larger. */
#include "server/keeper/privacy/rdp.h"

#include <float.h>
#include <math.h>

enum { TENTHS = 99, WHOLES = 53, DOUBLINGS = 4, ORDERS = TENTHS + WHOLES + DOUBLINGS, MAX_TERMS = 256 };

/* 1.1 to 10.9, 11 to 63, and 128 to 1024: those of dp-accounting, so that figures can be compared. */
static double order_at(int index)
{
    if (index < TENTHS)
        return (11 + index) / 10.0;
    return index < TENTHS + WHOLES ? 11 + index - TENTHS : 128 << (index - TENTHS - WHOLES);
}

static double log_add(double a, double b)
{
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

/* The log of the binomial term in which the row's Gaussian has the power k, without its coefficient. */
static double log_term(const sn_dp_run *run, double order, double k)
{
    return k * log(run->rate) + (order - k) * log1p(-run->rate) + k * (k - 1) / (2 * run->noise * run->noise);
}

static double whole_log_moment(const sn_dp_run *run, int order)
{
    double sum = log_term(run, order, 0), log_binomial = 0;

    for (int k = 1; k <= order; k++) {
        log_binomial += log((double)(order - k + 1) / k);
        sum = log_add(sum, log_binomial + log_term(run, order, k));
    }
    return sum;
}

/* log P(N(0, 1) > z). Where erfc would underflow, the tail's expansion is cut where it errs upward. */
static double log_normal_tail(double z)
{
    if (z < 37)
        return log(erfc(z * M_SQRT1_2) / 2);
    const double r = 1 / (z * z);
    return -z * z / 2 - log(z * sqrt(2 * M_PI)) + log1p(-r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r))));
}

/* One binomial series on each side of the point where the mixture's parts are equal. Past the order their
 * terms shrink and alternate, so a sum that stops before a negative one is an upper bound. */
static double fractional_log_moment(const sn_dp_run *run, double order)
{
    const double noise = run->noise, split = noise * noise * (log1p(-run->rate) - log(run->rate)) + 0.5;
    double sum = -INFINITY, binomial = 1;

    for (int k = 0;; k++) {
        const double below = log_term(run, order, k) + log_normal_tail((k - split) / noise);
        const double above = log_term(run, order, order - k) + log_normal_tail((split - order + k) / noise);
        const double term = log(fabs(binomial)) + log_add(below, above);

        if (binomial > 0)
            sum = log_add(sum, term);
        else if (k >= MAX_TERMS || exp(term - sum) < 1e-7 * sum + DBL_EPSILON)
            return sum;
        else
            sum += log1p(-exp(term - sum));
        binomial *= (order - k) / (k + 1);
    }
}

static double log_moment(const sn_dp_run *run, double order)
{
    const double unsampled = order * (order - 1) / (2 * run->noise * run->noise);
    const double rounding = 2 * DBL_EPSILON * (order + 16) * (order + 16);
    double moment = unsampled;

    if (run->rate < 1) {
        const double sampled =
            order == floor(order) ? whole_log_moment(run, (int)order) : fractional_log_moment(run, order);

        moment = fmin(moment, sampled + rounding);
    }
    return moment * (1 + 1e-9);
}

/* Balle et al. (2020), "Hypothesis testing interpretations and Rényi differential privacy". */
double sn_rdp_convert(double log_moment, double tilt, double delta)
{
    return (log_moment - log(delta) - log1p(tilt)) / tilt - log1p(1 / tilt);
}

static double epsilon_at(int index, const sn_dp_run *runs, size_t count, double delta)
{
    const double order = order_at(index);
    double total = 0;

    for (size_t i = 0; i < count; i++)
        total += (double)runs[i].steps * log_moment(&runs[i], order);
    return sn_rdp_convert(total, order - 1, delta);
}

/* ε falls and then rises with the order, so bisection finds the best. Any order's is a true bound. */
double sn_rdp_epsilon(const sn_dp_run *runs, size_t count, double delta)
{
    double best = INFINITY;

    for (int low = 0, high = ORDERS - 1; low < high;) {
        const int middle = (low + high) / 2;
        const double here = epsilon_at(middle, runs, count, delta);
        const double next = epsilon_at(middle + 1, runs, count, delta);

        best = fmin(best, fmin(here, next));
        if (here <= next)
            high = middle;
        else
            low = middle + 1;
    }
    return fmax(best, 0);
}
