/* The privacy accountants: against other libraries' figures, against exact formulas, and through their route.
 */
#include <math.h>
#include <pthread.h>

#include "server/keeper/privacy/accountant.h"
#include "server/keeper/privacy/fft.h"
#include "server/keeper/privacy/loss.h"
#include "tests/daemon/operating.h"

#define assert_between(value, low, high) check_between(__LINE__, value, low, high)
#define assert_near(value, want, share) assert_between(value, (want) * (1 - (share)), (want) * (1 + (share)))

static void check_between(int line, double value, double low, double high)
{
    if (!(value >= low && value <= high))
        check_fail_at(__FILE__, line, "%.12g is not from %.12g to %.12g", value, low, high);
}

static double tight(const sn_dp_run *runs, size_t count, double delta)
{
    sn_error error;
    double epsilon;

    assert_int_equal(sn_dp_epsilon(&epsilon, runs, count, delta, &error), SN_OK);
    return epsilon;
}

static double renyi(const sn_dp_run *runs, size_t count, double delta)
{
    sn_error error;
    double epsilon;

    assert_int_equal(sn_dp_epsilon_rdp(&epsilon, runs, count, delta, &error), SN_OK);
    return epsilon;
}

static double log_uniform(test_rng *rng, double low, double high)
{
    return low * pow(high / low, rng_float(rng, 0, 1));
}

static sn_dp_run usual_run(test_rng *rng)
{
    sn_dp_run run = {.noise = log_uniform(rng, 0.7, 10)};

    run.rate = log_uniform(rng, 1e-3, 0.5);
    run.steps = (int64_t)log_uniform(rng, 10, 2000);
    return run;
}

static double normal_tail(double z)
{
    return erfc(z / sqrt(2)) / 2;
}

/* One step's δ in closed form. */
static double exact_delta(sn_dp_run step, sn_neighbour neighbour, double epsilon)
{
    const double odds = exp(neighbour * epsilon) - (1 - step.rate), shift = 1 / step.noise;
    const double z = step.noise * log(odds / step.rate) + shift / 2;

    if (neighbour == SN_REMOVE_ROW)
        return step.rate * normal_tail(z - shift) - odds * normal_tail(z);
    return odds > 0 ? exp(epsilon) * (odds * normal_tail(-z) - step.rate * normal_tail(shift - z)) : 0;
}

static void expect_just_above_exact(double epsilon, sn_dp_run step, double delta)
{
    assert_between(exact_delta(step, SN_REMOVE_ROW, epsilon), 0, delta);
    assert_between(exact_delta(step, SN_ADD_ROW, epsilon), 0, delta);
    if (epsilon > 1e-3)
        assert_between(exact_delta(step, SN_REMOVE_ROW, epsilon / 1.01), delta, 1);
}

/* From dp-accounting 0.6.0 and Opacus 1.6.0. The Rényi figures are from Opacus, with our orders. */
static void single_runs_agree_with_other_libraries(void **state)
{
    static const struct {
        sn_dp_run run;
        double delta, google_pld, opacus_prv, rdp;
    } cases[] = {
        {{1.5, 0.04, 2250}, 1e-5, 6.78168, 6.76933, 7.32911},
        {{2.15, 2048.0 / 60000, 1172}, 1e-5, 2.39278, 2.38972, 2.60548},
        {{1.1, 256.0 / 60000, 14063}, 1e-5, 2.38497, 2.38189, 2.59666},
        {{0.6, 1e-4, 50000}, 1e-7, 1.25818, 1.25719, 2.63051},
        {{30, 1e-3, 1000000}, 1e-5, 0.102857, NAN, 0.115765},
        {{0.8, 0.5, 60}, 1e-3, 32.9377, 32.9358, 36.4963},
        {{0.5, 0.01, 1}, 1e-9, 7.30338, 7.29733, 7.97912},
        {{12, 0.2, 300}, 1e-9, 1.64536, 1.64418, 1.73219},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const double epsilon = tight(&cases[i].run, 1, cases[i].delta);

        assert_near(epsilon, cases[i].google_pld, 0.003);
        if (!isnan(cases[i].opacus_prv))
            assert_near(epsilon, cases[i].opacus_prv, 0.003);
        assert_near(renyi(&cases[i].run, 1, cases[i].delta), cases[i].rdp, 1e-4);
    }
}

static void ledgers_agree_with_dp_accounting(void **state)
{
    const sn_dp_run few[] = {{1.2, 0.01, 3000}, {0.9, 0.002, 10000}, {8, 1, 4}, {3, 0.1, 200}};
    sn_dp_run many[60];

    (void)state;
    assert_near(tight(few, COUNT_OF(few), 1e-6), 4.08108, 0.003);
    assert_near(renyi(few, COUNT_OF(few), 1e-6), 4.38273, 1e-4);
    for (int i = 0; i < (int)COUNT_OF(many); i++)
        many[i] = (sn_dp_run){1 + i % 17 / 8.0, 0.002 + i * 1e-5, 100 + i};
    assert_near(tight(many, COUNT_OF(many), 1e-6), 0.618195, 0.005);
    assert_near(renyi(many, COUNT_OF(many), 1e-6), 1.13916, 1e-4);
}

/* Unsampled Gaussians compose into one. The accountant does not know that, and takes its usual path. */
static void composed_gaussians_are_never_undercut(void **state)
{
    test_rng rng = {1};

    (void)state;
    for (int round = 0; round < 40; round++) {
        const size_t count = (size_t)rng_int(&rng, 1, 3);
        const double delta = log_uniform(&rng, SN_DP_MIN_DELTA, 0.1);
        sn_dp_run runs[3];
        double precision = 0;

        for (size_t i = 0; i < count; i++) {
            const double alone = log_uniform(&rng, 0.2, 50);
            const int64_t steps = (int64_t)log_uniform(&rng, 1, round % 10 ? 1e4 : 1e6);

            runs[i] = (sn_dp_run){alone * sqrt((double)steps), 1, steps};
            precision += 1 / (alone * alone);
        }
        expect_just_above_exact(tight(runs, count, delta), (sn_dp_run){1 / sqrt(precision), 1, 1}, delta);
    }
}

static void one_sampled_step_is_never_undercut(void **state)
{
    test_rng rng = {2};

    (void)state;
    for (int round = 0; round < 60; round++) {
        sn_dp_run step = {.noise = log_uniform(&rng, 0.1, 20), .steps = 1};

        step.rate = log_uniform(&rng, 1e-4, 1);
        const double delta = log_uniform(&rng, 1e-12, 1e-2);
        expect_just_above_exact(tight(&step, 1, delta), step, delta);
    }
}

static double grid_delta(const sn_loss_grid *grid, double epsilon)
{
    double delta = grid->infinite;

    for (size_t i = 0; i < grid->count; i++)
        delta +=
            grid->mass[i] * fmax(0, -expm1(epsilon - (double)(grid->first + (ptrdiff_t)i) * grid->spacing));
    return delta;
}

/* Adding a row seldom decides ε, so only this test would see a mistake in that direction. */
static void a_grid_meets_delta_at_its_points_and_passes_it_between(void **state)
{
    test_rng rng = {3};
    double mass[41];

    (void)state;
    for (int round = 0; round < 100; round++) {
        const sn_neighbour neighbour = round % 2 ? SN_ADD_ROW : SN_REMOVE_ROW;
        const sn_dp_run step = usual_run(&rng);
        sn_loss_grid grid = {step.rate / step.noise / 8, -20, COUNT_OF(mass), mass, 0};

        sn_loss_discretise(&grid, &step, neighbour);
        assert_near(grid_delta(&grid, -INFINITY), 1, 1e-12);
        for (int point = 0; point < 30; point++) {
            const double at = point * grid.spacing, between = at + grid.spacing / 2;
            const double gap = grid_delta(&grid, at) - exact_delta(step, neighbour, at);

            assert_between(gap, -1e-15, grid.infinite + 1e-9);
            assert_between(grid_delta(&grid, between), exact_delta(step, neighbour, between), 1);
        }
    }
}

static void the_transform_keeps_its_error_bound(void **state)
{
    enum { BITS = 12, SIZE = 1 << BITS };
    static sn_complex given[SIZE], values[SIZE], roots[SIZE];
    test_rng rng = {4};
    double total = 0;

    (void)state;
    for (size_t i = 0; i < SIZE; i++)
        total += values[i].re = given[i].re = log_uniform(&rng, 1e-30, 1);
    sn_fft_roots(roots, SIZE);
    sn_fft_forward(values, roots, SIZE);
    for (size_t place = 0; place < SIZE; place += 199) {
        long double re = 0, im = 0;
        size_t frequency = 0;

        for (int bit = 0; bit < BITS; bit++)
            frequency = frequency << 1 | (place >> bit & 1);
        for (size_t i = 0; i < SIZE; i++) {
            const long double angle = -2 * M_PIl * (long double)(i * frequency % SIZE) / SIZE;

            re += given[i].re * cosl(angle);
            im += given[i].re * sinl(angle);
        }
        assert_between((double)hypotl(values[place].re - re, values[place].im - im), 0,
                       sn_fft_error(SIZE) * total);
    }
    sn_fft_inverse(values, roots, SIZE);
    for (size_t i = 0; i < SIZE; i++)
        assert_close(values[i].re / SIZE, given[i].re, 1e-15);
}

static void epsilon_follows_steps_rate_noise_and_delta(void **state)
{
    test_rng rng = {5};

    (void)state;
    for (int round = 0; round < 20; round++) {
        const sn_dp_run run = usual_run(&rng);
        const double delta = log_uniform(&rng, 1e-12, 1e-4), epsilon = tight(&run, 1, delta);
        const sn_dp_run worse[] = {{run.noise / 1.05, run.rate, run.steps},
                                   {run.noise, run.rate * 1.05, run.steps},
                                   {run.noise, run.rate, run.steps * 5 / 4}};

        assert_between(epsilon, 1e-4, renyi(&run, 1, delta));
        assert_true(tight(&run, 1, delta / 2) > epsilon);
        for (size_t i = 0; i < COUNT_OF(worse); i++) {
            assert_true(tight(&worse[i], 1, delta) > epsilon);
            assert_true(renyi(&worse[i], 1, delta) >= renyi(&run, 1, delta));
        }
    }
}

static void splitting_or_reordering_jobs_gains_nothing(void **state)
{
    test_rng rng = {6};

    (void)state;
    for (int round = 0; round < 10; round++) {
        const sn_dp_run run = usual_run(&rng), other = usual_run(&rng);
        const int64_t some = rng_int(&rng, 0, (int)run.steps);
        const double whole = tight((sn_dp_run[]){run, other}, 2, 1e-6);
        sn_dp_run split[] = {{run.noise, run.rate, some}, other, {run.noise, run.rate, run.steps - some}};

        assert_true(tight(split, 3, 1e-6) == whole);
        split[0].noise *= 1 + 1e-9; /* so that the two parts are composed, not joined */
        assert_near(tight(split, 3, 1e-6), whole, 1e-3);
    }
}

static void solved_noise_spends_nearly_all_and_no_more(void **state)
{
    test_rng rng = {7};
    sn_error error;

    (void)state;
    for (int round = 0; round < 21; round++) {
        const size_t count = 1 + (size_t)round % 3;
        const double delta = log_uniform(&rng, 1e-10, 1e-4);
        sn_dp_run runs[3];
        double spent;

        for (size_t i = 0; i < count; i++)
            runs[i] = usual_run(&rng);
        const double wanted = tight(runs, count - 1, delta) + log_uniform(&rng, 0.1, 50);
        assert_int_equal(sn_dp_solve_noise(&spent, runs, count, wanted, delta, &error), SN_OK);
        assert_between(spent, 0.998 * wanted, wanted);
        assert_true(tight(runs, count, delta) == spent);
        assert_true((float)runs[count - 1].noise == runs[count - 1].noise);
    }
}

static void nothing_fits_after_a_spent_budget(void **state)
{
    sn_dp_run runs[] = {{1, 0.01, 1000}, {1, 0.01, 1}};
    sn_error error;
    double spent;

    (void)state;
    assert_int_equal(sn_dp_solve_noise(&spent, runs, 2, tight(runs, 1, 1e-5), 1e-5, &error), SN_INVALID);
    assert_string_equal(error.code, "epsilon_unreachable");
}

static void every_corner_has_a_finite_answer(void **state)
{
    (void)state;
    assert_true(tight(NULL, 0, 1e-5) == 0);
    for (int corner = 0; corner < 16; corner++) {
        const sn_dp_run run = {corner & 1 ? SN_DP_MIN_NOISE : SN_DP_MAX_NOISE,
                               corner & 2 ? SN_DP_MIN_RATE : 1, corner & 4 ? 1 : SN_DP_MAX_STEPS};
        const double delta = corner & 8 ? SN_DP_MIN_DELTA : SN_DP_MAX_DELTA, epsilon = tight(&run, 1, delta);
        const double mean_loss = (double)run.steps / (2 * run.noise * run.noise);

        assert_between(epsilon, run.rate == 1 ? mean_loss - 2 : 0, 1e13);
    }
}

static void the_longest_ledger_is_composed_and_a_longer_refused(void **state)
{
    static sn_dp_run runs[SN_DP_MAX_RUNS + 1];
    sn_error error;
    double precision = 0, epsilon;

    (void)state;
    for (int i = 0; i < SN_DP_MAX_RUNS; i++) {
        runs[i] = (sn_dp_run){30 + i / 10.0, 1, 1};
        precision += 1 / (runs[i].noise * runs[i].noise);
    }
    expect_just_above_exact(tight(runs, SN_DP_MAX_RUNS, 1e-6), (sn_dp_run){1 / sqrt(precision), 1, 1}, 1e-6);
    assert_int_equal(sn_dp_epsilon(&epsilon, runs, SN_DP_MAX_RUNS + 1, 1e-6, &error), SN_INVALID);
    assert_int_equal(sn_dp_epsilon(&epsilon, &(sn_dp_run){NAN, 1, 1}, 1, 1e-6, &error), SN_INVALID);
    assert_string_equal(error.field, "noise");
}

static const sn_dp_run shared_question = {1.1, 0.004, 15000};

static void *answer_shared_question(void *epsilon)
{
    sn_error error;

    return sn_dp_epsilon(epsilon, &shared_question, 1, 1e-5, &error) == SN_OK ? epsilon : NULL;
}

static void more_threads_than_places_get_the_same_answer(void **state)
{
    const double alone = tight(&shared_question, 1, 1e-5);
    pthread_t threads[12];
    double answers[COUNT_OF(threads)] = {0};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, answer_shared_question, &answers[i]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_true(answers[i] == alone);
}

static const http_reply *ask(const test_daemon *daemon, int status, const char *rate, const char *steps,
                             const char *rest)
{
    return call_as(daemon, daemon->token, status, "POST", "/v1/privacy",
                   textf("{\"sample_rate\": %s, \"steps\": %s, %s}", rate, steps, rest));
}

static double reply_number(const http_reply *reply, const char *field)
{
    return json_number_value(json_object_get(reply->json, field));
}

static void the_route_plans_either_way(void **state)
{
    const http_reply *reply = ask(*state, 200, "0.04", "2250", "\"delta\": 1e-5, \"epsilon\": 6.78");
    const double noise = reply_number(reply, "noise"), epsilon = reply_number(reply, "epsilon");

    assert_near(noise, 1.5, 0.002);
    assert_between(epsilon, 6.77, 6.78);
    reply = ask(*state, 200, "0.04", "2250", textf("\"delta\": 1e-5, \"noise\": %.17g", noise));
    assert_true(reply_number(reply, "epsilon") == epsilon);
    assert_near(reply_number(reply, "epsilon_rdp"), 7.329, 0.003);
}

static void the_route_names_what_is_wrong(void **state)
{
    static const char *const cases[][4] = {
        {"sample_rate", "0", "10", "\"delta\": 1e-5, \"noise\": 1"},
        {"sample_rate", "1.5", "10", "\"delta\": 1e-5, \"noise\": 1"},
        {"steps", "0.1", "0", "\"delta\": 1e-5, \"noise\": 1"},
        {"steps", "0.1", "1e10", "\"delta\": 1e-5, \"noise\": 1"},
        {"delta", "0.1", "10", "\"noise\": 1"},
        {"delta", "0.1", "10", "\"delta\": 1, \"noise\": 1"},
        {"noise", "0.1", "10", "\"delta\": 1e-5, \"noise\": 0"},
        {"noise", "0.1", "10", "\"delta\": 1e-5"},
        {"noise", "0.1", "10", "\"delta\": 1e-5, \"noise\": 1, \"epsilon\": 1"},
        {"epsilon", "0.1", "10", "\"delta\": 1e-5, \"epsilon\": -1"},
        {"epsilon", "1", "1e9", "\"delta\": 1e-5, \"epsilon\": 0.001"},
        {"clip", "0.1", "10", "\"delta\": 1e-5, \"noise\": 1, \"clip\": 1"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(reply_text(ask(*state, 400, cases[i][1], cases[i][2], cases[i][3]), "field"),
                            cases[i][0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(single_runs_agree_with_other_libraries),
        cmocka_unit_test(ledgers_agree_with_dp_accounting),
        cmocka_unit_test(composed_gaussians_are_never_undercut),
        cmocka_unit_test(one_sampled_step_is_never_undercut),
        cmocka_unit_test(a_grid_meets_delta_at_its_points_and_passes_it_between),
        cmocka_unit_test(the_transform_keeps_its_error_bound),
        cmocka_unit_test(epsilon_follows_steps_rate_noise_and_delta),
        cmocka_unit_test(splitting_or_reordering_jobs_gains_nothing),
        cmocka_unit_test(solved_noise_spends_nearly_all_and_no_more),
        cmocka_unit_test(nothing_fits_after_a_spent_budget),
        cmocka_unit_test(every_corner_has_a_finite_answer),
        cmocka_unit_test(the_longest_ledger_is_composed_and_a_longer_refused),
        cmocka_unit_test(more_threads_than_places_get_the_same_answer),
        DAEMON_TEST(the_route_plans_either_way, NULL),
        DAEMON_TEST(the_route_names_what_is_wrong, NULL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
