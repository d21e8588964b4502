#include "server/keeper/privacy/window.h"

#include <math.h>

#include "server/keeper/privacy/rdp.h"

/* MAX_WORK bounds points × runs, and so the time that a long ledger takes. */
enum { MIN_SIZE = 1 << 12, MAX_SIZE = 1 << 18, MAX_WORK = 1 << 22, SEARCH_ROUNDS = 14 };

static const double GRID_ERROR = 1e-3; /* the share of ε that the spacing may add */
static const double WRAP_SHARE = 1e-4; /* the share of δ that the window's ends may add */
static const double LEAST_EPSILON = 1e-5, LEAST_TILT = 1e-4;
static const double MOST_EXPONENT = 500; /* of tilt × ε */

typedef struct {
    const sn_composition *whole;
    const sn_loss_sketch *sketches;
    double from_loss, from_tilt; /* for tail_distance */
} search;

static double log_moment(const search *s, double tilt)
{
    double total = 0;

    for (size_t run = 0; run < s->whole->count; run++) {
        const sn_loss_sketch *sketch = &s->sketches[run];
        double largest = -INFINITY, sum = 0;

        for (int i = 0; i < SN_SKETCH_POINTS; i++) {
            const double term = sketch->log_mass[i] + tilt * sketch->loss[i];

            largest = term > largest ? term : largest;
        }
        for (int i = 0; i < SN_SKETCH_POINTS; i++)
            sum += exp(sketch->log_mass[i] + tilt * sketch->loss[i] - largest);
        total += (double)s->whole->runs[run].steps * (largest + log(sum));
    }
    return total;
}

static double chernoff_epsilon(const search *s, double tilt)
{
    return sn_rdp_convert(log_moment(s, tilt), tilt, s->whole->delta);
}

/* How far past `from_loss` the mass stops mattering, when it is tilted by `from_tilt`. */
static double tail_distance(const search *s, double further_tilt)
{
    const double tilt = s->from_tilt + further_tilt;

    return (log_moment(s, tilt) - tilt * s->from_loss - log(WRAP_SHARE * s->whole->delta)) / further_tilt;
}

/* A golden-section search over the tilt's logarithm. Gives the least cost, and its tilt. */
static double minimise(double *tilt, double (*cost)(const search *, double), const search *s, double most)
{
    const double golden = (sqrt(5) - 1) / 2;
    double near = log(LEAST_TILT), far = log(most), best = near + golden * (far - near);
    double least = cost(s, exp(best));

    for (int round = 0; round < SEARCH_ROUNDS; round++) {
        const double probe = near + golden * (best - near), value = cost(s, exp(probe));

        if (value < least) {
            far = best;
            best = probe;
            least = value;
        } else {
            near = far;
            far = probe;
        }
    }
    *tilt = exp(best);
    return least;
}

sn_forecast sn_window_forecast(const sn_composition *whole, const sn_loss_sketch *sketches)
{
    const search s = {.whole = whole, .sketches = sketches};
    double tilt;
    const double epsilon = fmax(LEAST_EPSILON, minimise(&tilt, chernoff_epsilon, &s, 10 / LEAST_EPSILON));

    return (sn_forecast){epsilon, fmin(tilt, MOST_EXPONENT / epsilon)};
}

/* More tilt needs a wider window, so take only enough to hide the transform's rounding. */
static double choose_tilt(const search *s, sn_forecast forecast)
{
    const double allowed = log(1e8 * s->whole->delta / s->whole->steps);
    double best = forecast.tilt, least = INFINITY;

    for (int eighths = 4; eighths <= 8 && least > allowed; eighths++) {
        const double tilt = forecast.tilt * eighths / 8,
                     scale = log_moment(s, tilt) - tilt * forecast.epsilon;

        if (scale < least) {
            least = scale;
            best = tilt;
        }
    }
    return best;
}

/* Each step gains a variance of about spacing² / 6, which moves ε in proportion to the slope of log δ. */
static size_t choose_size(const sn_composition *whole, double width, double epsilon, double known)
{
    const double error = fmax(GRID_ERROR * epsilon, (known - epsilon) / 8);
    const double slope = 1 - 2 * log(whole->delta) / epsilon;
    const double spacing = sqrt(12 * error / (whole->steps * slope));
    size_t size = MIN_SIZE;

    while ((double)size * spacing < width && size < MAX_SIZE && 2 * size * whole->count <= MAX_WORK)
        size *= 2;
    return size;
}

sn_window sn_window_choose(const sn_composition *whole, const sn_loss_sketch *sketches, sn_forecast forecast,
                           double known)
{
    const double epsilon = forecast.epsilon, most_tilt = 2 * MOST_EXPONENT / epsilon;
    const double rarity = -log(WRAP_SHARE * whole->delta);
    search s = {.whole = whole, .sketches = sketches};
    sn_window window = {0};
    double unused;

    /* The window must hold the upper tail, and keep what wraps around from either side away from ε. */
    const double top = minimise(&window.tail_tilt, tail_distance, &s, most_tilt);
    window.tilt = fmax(choose_tilt(&s, forecast), rarity / (4 * fmax(top, epsilon)));
    const double from_below = rarity / window.tilt;
    s.from_loss = 0.8 * epsilon;
    s.from_tilt = window.tilt;
    const double from_above = minimise(&unused, tail_distance, &s, most_tilt);

    window.width = 1.15 * fmax(fmax(top, epsilon), fmax(from_below, from_above));
    window.size = choose_size(whole, window.width, epsilon, known);
    return window;
}
