#include "tests/daemon/points.h"

const char *const travelling[] = {"2.weight",       "2.bias",        "3.weight", "3.bias",
                                  "3.running_mean", "3.running_var", "4.weight", "4.bias"};

point point_of(const opened_file *file)
{
    point values;
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(travelling); i++) {
        const sn_tensor *tensor = opened_tensor(file, travelling[i]);
        assert_true(count + tensor->count <= TRAVELLING_VALUES);
        for (size_t k = 0; k < tensor->count; k++)
            values.at[count++] = sn_tensor_real_at(tensor, k);
    }
    assert_int_equal(count, TRAVELLING_VALUES);
    return values;
}

point point_at(const test_session *session)
{
    opened_file model = open_model(session);
    const point values = point_of(&model);

    opened_free(&model);
    return values;
}

void expect_point(const test_session *session, const point *wanted)
{
    const point got = point_at(session);

    for (size_t k = 0; k < TRAVELLING_VALUES; k++)
        assert_close(got.at[k], wanted->at[k], 1e-7);
}

point blend(const point *a, const point *b, double share_of_a)
{
    point mean;

    for (size_t k = 0; k < TRAVELLING_VALUES; k++)
        mean.at[k] = share_of_a * a->at[k] + (1 - share_of_a) * b->at[k];
    return mean;
}
