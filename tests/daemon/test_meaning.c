/* A job's dataset must name its classes and columns as the model does. */
#include "tests/daemon/jobs.h"
#include "tests/daemon/rounds.h"

static test_session session_naming(const test_daemon *daemon, bool is_federated, const char *members)
{
    const char *model = textf("\"network\": {\"input\": [2], %s}, \"layers\": [{\"type\": \"dense\", "
                              "\"outputs\": 3}, {\"type\": \"softmax\"}]",
                              members);

    return is_federated ? federated_session(daemon, "", "", model)
                        : job_session(daemon, textf("{%s}", model));
}

static void a_job_on_rows_of_another_meaning_is_refused_before_its_charge(void **state)
{
#define CLASSES(names) "\"classes\": [" names "]"
#define DATA(key, value) "\"data\": {\"" key "\": " value "}"
#define A_B "\"a\", \"b\""
#define B_A "\"b\", \"a\""
#define NOTHING "\"batch\": 8"
    enum { ALONE, AT_SITE, AT_HUB };
    static const struct {
        int place;
        const char *about, *network, *field; /* NULL if the job runs */
    } cases[] = {
        {ALONE, CLASSES(A_B), CLASSES(B_A), "classes"},
        {ALONE, CLASSES(A_B), CLASSES(A_B ", \"c\""), "classes"},
        {ALONE, DATA("columns", "[" A_B "]"), DATA("columns", "[" B_A "]"), "data.columns"},
        {ALONE, DATA("targets", "[\"a\"]"), DATA("targets", "[\"b\"]"), "data.targets"},
        {ALONE, DATA("target_scaling", "{\"std\": [2]}"), DATA("target_scaling", "{\"std\": [3]}"),
         "data.target_scaling"},
        {ALONE, DATA("target_scaling", "{\"std\": [2]}"), DATA("target_scaling", "{\"std\": [2.0]}"), NULL},
        {ALONE, "\"classes\": 3, \"data\": \"visits\"", CLASSES(A_B), NULL},
        {ALONE, CLASSES(A_B), NOTHING, NULL},
        {AT_HUB, CLASSES(A_B), NOTHING, NULL},
        {AT_SITE, CLASSES("\"a\""), NOTHING, "classes"},
        {AT_SITE, DATA("columns", "[" A_B "]"), NOTHING, "data.columns"},
        {AT_SITE, DATA("targets", "[\"a\"]"), CLASSES(A_B), NULL},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const test_daemon *daemon = cases[i].place == AT_HUB ? federation.hub : federation.sites[0];
        const test_item data = job_data(
            daemon, daemon->token,
            textf("{\"budget\": {\"epsilon\": 9, \"delta\": 1e-5}, \"about\": {%s}}", cases[i].about));
        const test_session session = session_naming(daemon, cases[i].place != ALONE, cases[i].network);
        if (!cases[i].field) {
            job_run(&session, &data, SHORT_DP_JOB);
            continue;
        }
        assert_string_equal(
            reply_text(job_refused(&session, &data, SHORT_DP_JOB, 400, "dataset_mismatch"), "field"),
            cases[i].field);
        assert_true(job_data_spent(daemon, &data) == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_on_rows_of_another_meaning_is_refused_before_its_charge),
    };

    return cmocka_run_group_tests(tests, federation_start, federation_stop);
}
