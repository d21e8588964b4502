/* δ(ε) is the mean of max(0, 1 − exp(ε − loss)) over the summed loss of all steps. Masses are never negative,
 * so what wraps around in the circular convolution only adds to it. Every other error is bounded and taken
 * out of δ. */
#include "server/keeper/privacy/pld.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "server/keeper/privacy/fft.h"
#include "server/keeper/privacy/rdp.h"
#include "server/keeper/privacy/window.h"

enum { MAX_PASSES = 3 };

static const double FIRST_TAIL_SHARE = 2e-3, MOST_TAIL_SHARE = 0.1;
static const double NEGLIGIBLE = 1e-40; /* a frequency this weak is dropped, and counted as error */

/* The summed loss of the runs so far. */
typedef struct {
    sn_window window;
    sn_complex *spectrum;   /* of its tilted masses, which sum to 1 */
    double *ceiling;        /* each frequency's magnitude, had every rounding raised it */
    double log_moment;      /* undoes the scaling of the tilted masses */
    double tail_log_moment; /* the same at the window's tail_tilt */
    double infinite;        /* the chance that some step's loss is past its grid */
    double drift;           /* how far rounding may have moved the loss */

    sn_complex *roots, *step_spectrum;
    sn_loss_grid step; /* with room for a window on each side of 0 */
} loss_sum;

static void sum_free(loss_sum *sum)
{
    free(sum->spectrum);
    free(sum->ceiling);
    free(sum->roots);
    free(sum->step_spectrum);
    free(sum->step.mass);
}

static bool sum_start(loss_sum *sum, sn_window window)
{
    const size_t size = window.size;

    *sum = (loss_sum){
        .window = window,
        .spectrum = calloc(size, sizeof(sn_complex)),
        .ceiling = calloc(size, sizeof(double)),
        .roots = calloc(size, sizeof(sn_complex)),
        .step_spectrum = calloc(size, sizeof(sn_complex)),
        .step = {.spacing = window.width / (double)size, .mass = calloc(2 * size + 1, sizeof(double))}};
    if (!sum->spectrum || !sum->ceiling || !sum->roots || !sum->step_spectrum || !sum->step.mass)
        return false;
    sn_fft_roots(sum->roots, size);
    for (size_t i = 0; i < size; i++)
        sum->spectrum[i].re = sum->ceiling[i] = 1;
    return true;
}

/* Lays the grid over the sketch's losses, as far as there is room. Gives the largest loss's size. */
static double place_step(loss_sum *sum, const sn_loss_sketch *sketch)
{
    sn_loss_grid *step = &sum->step;
    const double room = fmin((double)sum->window.size, floor(SN_MAX_LOSS / step->spacing));
    const double first = fmax(-room, fmin(0, floor(sketch->loss[0] / step->spacing)));
    const double last = fmin(room, fmax(0, ceil(sketch->loss[SN_SKETCH_POINTS - 1] / step->spacing)));

    step->first = (ptrdiff_t)first;
    step->count = (size_t)(last - first) + 1;
    return fmax(-first, last) * step->spacing;
}

/* Gives log E[exp(tilt × loss)]. Unless `folded` is NULL, adds the tilted masses to it, scaled to sum to 1.
 */
static double tilt_step(sn_complex *folded, size_t size, const sn_loss_grid *step, double tilt)
{
    const double rate = tilt * step->spacing;
    size_t last = step->count - 1;
    double total = 0;

    while (last > 0 && step->mass[last] == 0)
        last--;
    for (size_t i = 0; i <= last; i++) {
        const double tilted = step->mass[i] * exp(-rate * (double)(last - i));

        total += tilted;
        if (folded)
            folded[((size_t)step->first + i) & (size - 1)].re += tilted;
    }
    for (size_t i = 0; folded && i < size; i++)
        folded[i].re /= total;
    return log(total) + rate * (double)(step->first + (ptrdiff_t)last);
}

/* Multiplies by the power of `factor`, which is within `doubt` of the truth, by repeated squaring. */
static void raise_frequency(sn_complex *value, double *ceiling, sn_complex factor, double doubt,
                            int64_t power)
{
    double most = sqrt(factor.re * factor.re + factor.im * factor.im) + doubt;

    for (; power > 0; power /= 2) {
        if (most * *ceiling < NEGLIGIBLE) {
            *value = (sn_complex){0, 0};
            *ceiling = 0;
            return;
        }
        if (power % 2) {
            *value = sn_complex_times(*value, factor);
            *ceiling *= most;
        }
        factor = sn_complex_times(factor, factor);
        most *= most;
    }
}

static void sum_add(loss_sum *sum, const sn_dp_run *run, const sn_loss_sketch *sketch, sn_neighbour neighbour)
{
    const size_t size = sum->window.size;
    const double steps = (double)run->steps, largest_loss = place_step(sum, sketch);
    const double doubt = sn_fft_error(size) + 8 * DBL_EPSILON; /* the transform's, and the products' */

    sn_loss_discretise(&sum->step, run, neighbour);
    memset(sum->step_spectrum, 0, size * sizeof(sn_complex));
    sum->log_moment += steps * tilt_step(sum->step_spectrum, size, &sum->step, sum->window.tilt);
    sum->tail_log_moment += steps * (tilt_step(NULL, size, &sum->step, sum->window.tail_tilt) +
                                     DBL_EPSILON * (double)sum->step.count);
    sum->infinite += steps * sum->step.infinite;
    sum->drift += steps * 8 * DBL_EPSILON * (1 + largest_loss);

    sn_fft_forward(sum->step_spectrum, sum->roots, size);
    for (size_t i = 0; i < size; i++)
        if (sum->ceiling[i] > 0)
            raise_frequency(&sum->spectrum[i], &sum->ceiling[i], sum->step_spectrum[i], doubt, run->steps);
}

/* Bounds the 2-norm of the error in the tilted masses, by Parseval's identity. */
static double transform_error(const loss_sum *sum)
{
    const double size = (double)sum->window.size;
    double errors = 0, values = 0;

    for (size_t i = 0; i < sum->window.size; i++) {
        const sn_complex value = sum->spectrum[i];
        const double square = value.re * value.re + value.im * value.im;
        const double error = sum->ceiling[i] - sqrt(square) + 2 * NEGLIGIBLE;

        errors += error * error;
        values += square;
    }
    return sqrt(errors / size) + sn_fft_error(sum->window.size) * sqrt(values / size);
}

typedef struct {
    double epsilon;
    double blur; /* the share of δ that went to the transform's rounding */
} bound;

/* Walks down the window until δ is used up, and solves between the last two points. It spends the spectrum.
 */
static bound read_window(loss_sum *sum, double delta)
{
    const size_t size = sum->window.size;
    const double spacing = sum->step.spacing, tilt = sum->window.tilt;
    const double gap = -expm1(-spacing), untilt = exp(-tilt * spacing), fade = exp(-(tilt + 1) * spacing);
    const double doubt = transform_error(sum) / sqrt(-expm1(-2 * tilt * spacing));
    const double log_allowed = log(delta) - sum->log_moment;
    double used = 0;      /* δ at this point, in the units of its tilted mass */
    double neighbour = 0; /* in the same units, the neighbour's mass from here up, times exp(loss) */

    sn_fft_inverse(sum->spectrum, sum->roots, size);
    for (size_t i = size - 1; i > 0; i--) {
        const double loss = (double)i * spacing, allowed = exp(log_allowed + tilt * loss);
        const double left = allowed - used - doubt;

        neighbour = neighbour * fade + fmax(0, sum->spectrum[i].re) / (double)size;
        if (!(gap * neighbour < left))
            return (bound){left > 0 ? loss + log1p(-left / neighbour) : loss, doubt / allowed};
        used = (used + gap * neighbour) * untilt;
    }
    return (bound){0, 0};
}

/* Takes out of δ what the window cannot show. The tail's moment gives a bound too, for when that leaves none.
 */
static bound read_bound(loss_sum *sum, const sn_composition *whole)
{
    const double rounding = 2 * SN_LOSS_ROUNDING * whole->steps + 1e-8;
    const double delta = whole->delta * exp(-rounding) - sum->infinite;
    const double past_window = exp(sum->tail_log_moment - sum->window.tail_tilt * sum->window.width);
    bound found = {INFINITY, 0};

    if (!(delta > 0 && isfinite(sum->log_moment) && isfinite(sum->tail_log_moment)))
        return found;
    if (delta > past_window)
        found = read_window(sum, delta - past_window);
    found.epsilon = fmin(found.epsilon, sn_rdp_convert(sum->tail_log_moment, sum->window.tail_tilt, delta));
    found.epsilon = fmax(0, found.epsilon) + sum->drift;
    return found;
}

static sn_status compose(bound *out, const sn_composition *whole, const sn_loss_sketch *sketches,
                         sn_window window, sn_error *error)
{
    loss_sum sum;

    if (!sum_start(&sum, window)) {
        sum_free(&sum);
        return sn_fail_memory(error);
    }
    for (size_t i = 0; i < whole->count; i++)
        sum_add(&sum, &whole->runs[i], &sketches[i], whole->neighbour);
    *out = read_bound(&sum, whole);
    sum_free(&sum);
    return SN_OK;
}

/* Raises `*epsilon` to this direction's bound. Rare, large losses make the forecast too high and hold the
 * tilt down, so a pass that suffers from either is followed by one that knows better, or cuts more of them.
 */
static sn_status bound_direction(double *epsilon, sn_composition whole, sn_loss_sketch *sketches,
                                 sn_error *error)
{
    double best = INFINITY;
    sn_window last = {0};

    for (int pass = 0; pass < MAX_PASSES; pass++) {
        bound found;

        for (size_t i = 0; i < whole.count; i++)
            sn_loss_sketch_of(&sketches[i], &whole, &whole.runs[i]);
        sn_forecast forecast = sn_window_forecast(&whole, sketches);
        forecast.epsilon = fmin(forecast.epsilon, best);
        const sn_window window = sn_window_choose(&whole, sketches, forecast, *epsilon);
        if (pass > 0 && window.size <= last.size && window.tilt == last.tilt)
            break;
        const sn_status status = compose(&found, &whole, sketches, window, error);
        if (status != SN_OK)
            return status;
        best = fmin(best, found.epsilon);
        if (best <= fmax(*epsilon, SN_DP_MIN_EPSILON / 10))
            break;
        if (found.blur > 4 * whole.tail_share && whole.tail_share < MOST_TAIL_SHARE)
            whole.tail_share *= 10;
        else if (best > 0.6 * forecast.epsilon)
            break;
        last = window;
    }
    *epsilon = fmax(*epsilon, best);
    return SN_OK;
}

/* An output is at least 1 − rate times as likely with the row as without it. */
static double largest_loss_of_adding(const sn_dp_run *runs, size_t count)
{
    double loss = 0;

    for (size_t i = 0; i < count; i++)
        loss -= (double)runs[i].steps * log1p(-runs[i].rate);
    return loss * (1 + SN_LOSS_ROUNDING);
}

sn_status sn_pld_epsilon(double *epsilon, const sn_dp_run *runs, size_t count, double delta, sn_error *error)
{
    sn_composition whole = {.runs = runs,
                            .count = count,
                            .delta = delta,
                            .tail_share = FIRST_TAIL_SHARE,
                            .neighbour = SN_REMOVE_ROW};
    sn_loss_sketch *sketches = calloc(count, sizeof *sketches);
    const double adding = largest_loss_of_adding(runs, count);

    if (!sketches)
        return sn_fail_memory(error);
    for (size_t i = 0; i < count; i++)
        whole.steps += (double)runs[i].steps;
    *epsilon = 0;
    sn_status status = bound_direction(epsilon, whole, sketches, error);
    if (status == SN_OK && *epsilon < adding) {
        whole.neighbour = SN_ADD_ROW;
        status = bound_direction(epsilon, whole, sketches, error);
        *epsilon = fmin(*epsilon, adding);
    }
    free(sketches);
    return status;
}
