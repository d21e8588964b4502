/* Finds the noise for a wanted ε, by secants within a bracket. Only a noise whose ε was computed is returned.
 */
#include <math.h>

#include "server/keeper/privacy/accountant.h"

enum { MAX_TRIALS = 24 };

static const double TOLERANCE = 4e-4; /* of the logarithms of ε and of the noise */

typedef struct {
    double log_noise;
    double miss; /* the log of the last run's part of ε over the part that it may have */
} trial;

/* The part of `total` that came after `earlier`, if they add as Gaussians' do. */
static double later_part(double total, double earlier)
{
    return sqrt(fmax(0, total * total - earlier * earlier));
}

/* By the central limit theorem, many steps act as one Gaussian of sensitivity `shift`. */
static double first_guess(const sn_dp_run *run, double epsilon, double delta)
{
    const double rarity = -1.4 * log(delta), shift = sqrt(rarity + 2 * epsilon) - sqrt(rarity);
    const double each = shift / (run->rate * sqrt((double)run->steps));

    return -log(log1p(each * each)) / 2;
}

/* Aims just under the wanted ε. The answer lies between `low` and `high`, either of which may be infinite. */
static double next_guess(trial now, trial before, double low, double high)
{
    const double secant = (now.miss - before.miss) / (now.log_noise - before.log_noise);
    const double slope = isfinite(secant) && secant < 0 ? secant : -2;
    const double guess = now.log_noise + fmax(-2, fmin(2, -(now.miss + TOLERANCE / 2) / slope));

    if (!isfinite(high - low))
        return guess;
    return guess > low && guess < high && fabs(now.miss) < 0.7 * fabs(before.miss) ? guess : (low + high) / 2;
}

/* A float, so that the engine adds exactly the noise that was accounted. */
static double noise_at(double log_noise)
{
    return fmax(SN_DP_MIN_NOISE, (float)fmin(SN_DP_MAX_NOISE, exp(log_noise)));
}

/* Leaves `*epsilon` infinite if no noise is enough. */
static sn_status search(double *epsilon, sn_dp_run *runs, size_t count, double wanted, double earlier,
                        double delta, sn_error *error)
{
    sn_dp_run *run = &runs[count - 1];
    const double allowed = later_part(wanted, earlier);
    double low = -INFINITY, high = INFINITY, enough = SN_DP_MAX_NOISE,
           guess = first_guess(run, allowed, delta);
    trial before = {NAN, NAN};

    for (int i = 0; i < MAX_TRIALS && high - low > TOLERANCE / 4; i++) {
        double spent;

        run->noise = noise_at(guess);
        const sn_status status = sn_dp_epsilon(&spent, runs, count, delta, error);
        if (status != SN_OK)
            return status;
        const trial now = {log(run->noise), log(later_part(spent, earlier) / allowed)};
        if (spent <= wanted) {
            *epsilon = spent;
            enough = run->noise;
            high = now.log_noise;
        } else {
            low = now.log_noise;
        }
        if (spent <= wanted ? now.miss > -TOLERANCE || enough == SN_DP_MIN_NOISE
                            : run->noise == SN_DP_MAX_NOISE)
            break;
        guess = next_guess(now, before, low, high);
        before = now;
    }
    run->noise = enough;
    return SN_OK;
}

sn_status sn_dp_solve_noise(double *epsilon, sn_dp_run *runs, size_t count, double wanted, double delta,
                            sn_error *error)
{
    double earlier;
    sn_status status = sn_dp_check_range(wanted, "epsilon", SN_DP_MIN_EPSILON, SN_DP_MAX_EPSILON, error);

    *epsilon = INFINITY;
    if (status == SN_OK)
        status =
            sn_dp_check_range(count ? (double)runs[count - 1].steps : 0, "steps", 1, SN_DP_MAX_STEPS, error);
    if (status == SN_OK)
        status = sn_dp_epsilon(&earlier, runs, count - 1, delta, error);
    if (status == SN_OK && earlier < wanted)
        status = search(epsilon, runs, count, wanted, earlier, delta, error);
    if (status == SN_OK && *epsilon > wanted)
        return sn_fail(
            error, SN_INVALID, "epsilon_unreachable", "epsilon",
            "no noise up to %g keeps epsilon within %g; allow more, or take fewer steps or a smaller batch",
            SN_DP_MAX_NOISE, wanted);
    return status;
}
