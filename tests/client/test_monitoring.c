/* The command line's part in monitoring. */
#include <string.h>

#include "tests/client/shell.h"

static void health_serves_as_a_check(void **state)
{
    (void)state;
    assert_contains(run("sealnet health")->out, "ready");
    assert_contains(run("sealnet health live --json")->out, "\"ok\"");
    run("mkdir public; cp state/endpoint public; sealnet health --state-dir public");
    assert_contains(expect_exit(1, "sealnet health --state-dir nowhere")->err, "is sealnetd running");
    assert_contains(run("mv state/sealnet.db moved; sleep 0.3; sealnet health live\n"
                        "sealnet health || echo exit $? >&2; mv moved state/sealnet.db")
                        ->err,
                    "]\nexit 1");
}

static void promtool_accepts_the_metrics(void **state)
{
    (void)state;
    run(TRAIN_SAMPLE "--epochs 1 --out model.age");
    run("SEALNET_TOKEN=$(<state/metrics.token) sealnet metrics >page; promtool check metrics <page\n"
        "grep -qx 'sealnet_request_duration_seconds_count{route=\"step\"} %d' page",
        SAMPLE_STEPS);
}

static void an_error_leads_to_its_line_of_the_log(void **state)
{
    (void)state;
    assert_contains(
        run("id=$(sealnet keys revoke 123 2>&1 | sed -n 's/.*\\[request \\(.*\\)]$/\\1/p' || true)\n"
            "for try in $(seq 400); do grep \"request_id=$id \" daemon.log && break; sleep 0.05; done")
            ->out,
        "route=key_revoke status=404 code=no_such_key");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(health_serves_as_a_check),
        cmocka_unit_test(promtool_accepts_the_metrics),
        cmocka_unit_test(an_error_leads_to_its_line_of_the_log),
    };

    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
