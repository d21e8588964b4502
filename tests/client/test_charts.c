/* Training curves and confusion matrices. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/confusion.h"
#include "client/cli/plot.h"
#include "tests/client/shell.h"

static const char *drawn(const plot *chart, const char *title)
{
    assert_true(plot_write(chart, title, "curves.svg"));
    return run("cat curves.svg")->out;
}

static void points_stand_where_the_axes_say(void **state)
{
    (void)state;
    plot chart = {0};
    plot_add(&chart, PLOT_LOSS, 0, 3);
    plot_add(&chart, PLOT_LOSS, 300, 1.5);
    plot_add(&chart, PLOT_LOSS, 600, 0);
    plot_add(&chart, PLOT_HELD_OUT_ACCURACY, 1, 1);
    const char *svg = drawn(&chart, "a<b>&\033\xEF\xBF\xBF é");
    assert_contains(svg, "points='84.0,30.0 407.0,128.0 730.0,226.0'");
    assert_contains(svg, "x='407.0' y='245' text-anchor='middle'>300<");
    assert_contains(svg, "y='132.0' text-anchor='end'>1.5<");
    assert_contains(svg, "y='34.0' text-anchor='end'>100%<");
    assert_contains(svg, ">a&#60;b&#62;&#38;?? é<");
    assert_null(strstr(svg, "Held-out loss"));
}

static void hidden_figures_are_left_out(void **state)
{
    (void)state;
    plot chart = {0};
    plot_add(&chart, PLOT_LOSS, 1, NAN);
    plot_add(&chart, PLOT_HELD_OUT_LOSS, 1, INFINITY);
    assert_contains(drawn(&chart, "\xFF"), "Nothing to draw");
    assert_false(plot_write(&chart, "", "no/such/folder.svg"));
}

static void any_run_stays_small_and_inside_its_panel(void **state)
{
    (void)state;
    static const double scales[] = {0, 1e-40, 1e-9, 1, -5, 1e30};
    static const int lengths[] = {1, 2, PLOT_MAX_POINTS + 1, 100000};
    test_rng rng = {3};
    for (int trial = 0; trial < 40; trial++) {
        plot chart = {0};
        double base = RNG_PICK(&rng, scales), noise = RNG_PICK(&rng, scales);
        for (int step = RNG_PICK(&rng, lengths), x = 1; x <= step; x++)
            plot_add(&chart, PLOT_LOSS, x, base + noise * rng_float(&rng, 0, 1));
        const char *svg = drawn(&chart, "");
        assert_true(strlen(svg) < 12000);
        assert_contains(svg, "points='");
        for (char *at = strstr(svg, "points='") + 8; *at != '\'';) {
            double x = strtod(at, &at), y = strtod(at + 1, &at);
            assert_true(x >= 84 && x <= 730 && y >= 30 && y <= 226);
        }
    }
}

static const char *printed(const confusion *counts)
{
    static char text[8192];
    FILE *out = fmemopen(text, sizeof text, "w");
    confusion_print(counts, out);
    assert_int_equal(fclose(out), 0);
    return text;
}

static void a_few_classes_make_a_matrix(void **state)
{
    (void)state;
    json_t *names = json_pack("[sss]", "猫", "unseen", "a\nb");
    confusion *counts = confusion_new(4, names);
    json_decref(names);
    static const size_t pairs[][2] = {{2, 2}, {0, 3}, {0, 0}, {0, 0}, {0, 0}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_true(confusion_add(counts, pairs[i][0], pairs[i][1]));
    assert_false(confusion_add(counts, 0, 4));
    assert_string_equal(printed(counts), "class      rows   correct  accuracy  name\n"
                                         "    0         4         3    75.00%  猫\n"
                                         "    2         1         1   100.00%  a?b\n"
                                         "\nConfusion matrix (true class down, predicted class across):\n"
                                         "        0  2  3\n"
                                         "    0   3  .  1  猫\n"
                                         "    2   .  1  .  a?b\n"
                                         "    3   .  .  .\n");
    json_t *got = confusion_to_json(counts);
    char *text = json_dumps(got, JSON_COMPACT);
    assert_contains(
        text, "[{\"class\":0,\"name\":\"猫\",\"rows\":4,\"correct\":3,\"accuracy\":0.75},{\"class\":2,");
    assert_contains(text,
                    "\"confusion\":[{\"true\":0,\"predicted\":0,\"rows\":3},{\"true\":0,\"predicted\":3,");
    free(text);
    json_decref(got);
    confusion_free(counts);
}

static void many_classes_make_a_list_of_the_worst(void **state)
{
    (void)state;
    enum { CLASSES = 22000 };
    confusion *counts = confusion_new(CLASSES, NULL);
    for (size_t i = 0; i < CLASSES; i++)
        assert_true(confusion_add(counts, i, i) && confusion_add(counts, i, (i + 1) % CLASSES));
    assert_true(confusion_add(counts, 21000, 21001));
    const char *text = printed(counts);
    assert_contains(text, "of 22000 classes");
    assert_contains(text, "accuracy\n21000         3         1    33.33%\n    0 ");
    assert_contains(text, "predicted\n        2  21000 -> 21001\n        1  0 -> 1\n");
    json_t *got = confusion_to_json(counts);
    assert_int_equal(json_array_size(json_object_get(got, "per_class")), CLASSES);
    assert_int_equal(json_array_size(json_object_get(got, "confusion")), 2 * CLASSES);
    json_decref(got);
    confusion_free(counts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(points_stand_where_the_axes_say),
        cmocka_unit_test(hidden_figures_are_left_out),
        cmocka_unit_test(any_run_stays_small_and_inside_its_panel),
        cmocka_unit_test(a_few_classes_make_a_matrix),
        cmocka_unit_test(many_classes_make_a_list_of_the_worst),
    };
    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
