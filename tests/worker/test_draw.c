/* Poisson draws have the distribution that the accountant assumes, and shuffles take every row once. */
#include <math.h>
#include <sodium.h>
#include <stdlib.h>

#include "server/worker/draw.h"
#include "tests/support/check.h"

static const uint8_t key[SN_DRAW_KEY_SIZE] = {1}, other_key[SN_DRAW_KEY_SIZE] = {2};

static void assert_near(const char *what, double got, double mean, double variance)
{
    if (!(fabs(got - mean) <= 4.5 * sqrt(variance)))
        check_fail("%s is %g, but should be %g give or take %g", what, got, mean, sqrt(variance));
}

static unsigned draw_as_bits(sn_poisson *sampler)
{
    unsigned bits = 0;

    for (uint64_t row; sn_poisson_next(sampler, &row); bits |= 1U << row)
        assert_true(row < sampler->rows && bits >> row == 0);
    return bits;
}

/* That covers each row's rate, their independence and the empty draw. */
static void every_subset_of_a_small_dataset_has_its_exact_chance(void **state)
{
    enum { MOST_ROWS = 7, DRAWS = 40000 };

    (void)state;
    for (int rows = 1; rows <= MOST_ROWS; rows++) {
        for (int batch = 1; batch <= rows; batch++) {
            const double p = (double)batch / rows;
            int counts[1 << MOST_ROWS] = {0};
            sn_poisson sampler;

            sn_poisson_init(&sampler, rows, batch, key);
            for (int i = 0; i < DRAWS; i++)
                counts[draw_as_bits(&sampler)]++;
            for (unsigned bits = 0; bits < 1U << rows; bits++) {
                const int taken = __builtin_popcount(bits);
                const double chance = pow(p, taken) * pow(1 - p, rows - taken);
                assert_near("a subset's count", counts[bits], DRAWS * chance,
                            DRAWS * chance * (1 - chance) + (batch < rows));
            }
        }
    }
}

static void check_large_draws(uint64_t rows, uint64_t batch)
{
    enum { BINS = 16, TOTAL = 300000 };
    const double draws = floor((double)TOTAL / (double)batch);
    const double variance = (double)batch * (1 - (double)batch / (double)rows);
    double places[BINS] = {0}, sum = 0, squares = 0;
    sn_poisson sampler;

    sn_poisson_init(&sampler, rows, batch, key);
    for (int i = 0; i < (int)draws; i++) {
        double excess = -(double)batch;
        for (uint64_t row; sn_poisson_next(&sampler, &row); excess++)
            places[row * BINS / rows]++;
        sum += excess;
        squares += excess * excess;
    }
    assert_near("the excess over batch", sum, 0, draws * variance);
    assert_near("the size's variance", squares / draws, variance, (2 * variance + 1) * variance / draws);
    for (int bin = 0; bin < BINS; bin++)
        assert_near("a bin's rows", places[bin], draws * (double)batch / BINS, draws * variance / BINS);
    assert_true(sampler.refills * COUNT_OF(sampler.words) < 32 * TOTAL); /* work goes by the rows drawn */
}

static void large_draws_are_binomial_and_even_and_cost_nothing_for_rows_passed_over(void **state)
{
    (void)state;
    check_large_draws(60000, 2048);
    check_large_draws(1600, 1000);
    check_large_draws(INT32_MAX, 1);
    check_large_draws(UINT32_MAX / 4 * 3, 100); /* where a plain remainder would be far from uniform */
}

static void each_epoch_takes_every_row_once(void **state)
{
    static const uint64_t sizes[] = {1, 2, 3, 63, 64, 65, 1000, 4097};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const uint64_t rows = sizes[i];
        uint8_t *visits = check_alloc(rows, 1);
        sn_shuffle shuffle;

        sn_shuffle_init(&shuffle, rows, key, 0);
        for (uint64_t place = 0; place < 3 * rows; place++) {
            const uint64_t row = sn_shuffle_row(&shuffle, place);
            assert_true(row < rows);
            assert_int_equal(visits[row]++, place / rows);
        }
        free(visits);
    }
}

static void an_order_is_unrelated_to_the_files_and_to_any_other(void **state)
{
    enum { ROWS = 3000 };
    sn_shuffle first, salted, rekeyed;
    double drift = 0, repeats = 0;

    (void)state;
    sn_shuffle_init(&first, ROWS, key, 0);
    sn_shuffle_init(&salted, ROWS, key, 1);
    sn_shuffle_init(&rekeyed, ROWS, other_key, 0);
    for (uint64_t place = 0; place < ROWS; place++) {
        const uint64_t row = sn_shuffle_row(&first, place);
        drift += ((double)row / ROWS - 0.5) * ((double)place / ROWS - 0.5);
        repeats += (row == sn_shuffle_row(&first, place + ROWS)) + (row == sn_shuffle_row(&salted, place)) +
                   (row == sn_shuffle_row(&rekeyed, place));
    }
    assert_near("the covariance of row and place", drift, 0, ROWS / 144.0);
    assert_near("the places that repeat", repeats, 3, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_subset_of_a_small_dataset_has_its_exact_chance),
        cmocka_unit_test(large_draws_are_binomial_and_even_and_cost_nothing_for_rows_passed_over),
        cmocka_unit_test(each_epoch_takes_every_row_once),
        cmocka_unit_test(an_order_is_unrelated_to_the_files_and_to_any_other),
    };

    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
