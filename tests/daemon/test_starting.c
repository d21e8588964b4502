/* Flags, and the state folder from one start to the next. */
#include <stdio.h>
#include <stdlib.h>

#include "server/keeper/cpus.h"
#include "server/keeper/options.h"
#include "tests/daemon/operating.h"

#define START "timeout 20 \"$D\" --state-dir \"$S\""

static void bad_flags_are_named(void **state)
{
    shell_expect(*state, "\"$D\" --version", 0, "sealnetd " SN_VERSION "\n");
    shell_expect(*state, "\"$D\" --help", 0, "SEALNET_SESSION_MEMORY");
    shell_expect(*state, "\"$D\"", 2, "--state-dir: is required");
    shell_expect(*state, START " --thread 2", 2, "--thread: there is no such flag");
    shell_expect(*state, START " --threads", 2, "--threads: needs a value");
    shell_expect(*state, START " --threads=-1", 2, "--threads: must be");
    shell_expect(*state, "SEALNET_THREADS=2x " START, 2, "SEALNET_THREADS: must be");
    shell_expect(*state, START " --session-memory 99999999999T", 2, "--session-memory: must be");
    shell_expect(*state, START " --listen 127.0.0.1:65536", 2, "--listen: must be");
    shell_expect(*state, START " --tls off", 2, "--tls: must be auto|on|proxy");
    shell_expect(*state, START " --tls-cert a.pem", 2, "--tls-key: is missing");
    shell_expect(*state, START " --tls proxy --tls-client-ca a.pem", 2, "--tls: proxy serves plain HTTP");
    shell_expect(*state, "SEALNET_IDLE_SECONDS=0 " START, 2, "SEALNET_IDLE_SECONDS: must be");
    shell_expect(*state, START " --backend abacus", 2, "--backend: this CPU cannot");
    shell_expect(*state, "SEALNET_BACKEND=abacus " START, 2, "SEALNET_BACKEND: this CPU cannot");
    shell_expect(*state, START, 1, "another sealnetd");
}

/* No path under /dev/null can exist, and it is no number, address or choice either. */
static void every_variable_is_named_when_wrong(void **state)
{
    shell_expect(*state,
                 "export SEALNET_STATE_DIR=\"$S.variables\" SEALNET_LISTEN=127.0.0.1:0;"
                 " openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -keyout - -out - >\"$S.pem\" 2>&1;"
                 " for flag in $(\"$D\" --help | grep -oE '^  --[a-z-]+' |"
                 "               grep -vE -- '--(backup|restore|help|version)$'); do"
                 "   name=SEALNET_$(echo \"${flag#--}\" | tr a-z- A-Z_) partner=;"
                 "   case $flag in --tls-cert) partner=--tls-key;; --tls-key) partner=--tls-cert;; esac;"
                 "   env \"$name=/dev/null/x\" timeout 20 \"$D\" ${partner:+$partner \"$S.pem\"} 2>&1 |"
                 "     grep -q \"$name: \" || { echo \"$name is not named\"; exit 1; };"
                 " done; echo \"checked up to $name\"",
                 0, "checked up to SEALNET_");
}

static void stray_variables_are_named(void **state)
{
    shell_expect(*state, "SEALNET_THRAEDS=2 " START, 1, "SEALNET_THRAEDS is ignored");
    shell_expect(*state, "SEALNET_PORT=8080 " START, 1, "SEALNET_PORT is ignored");
    shell_expect(*state, "SEALNET_BACKUP=copy " START, 1, "SEALNET_BACKUP is ignored");
    shell_expect(*state, "! SEALNET_TOKN=hush " START " 2>&1 | grep hush", 0, "");
    shell_expect(
        *state,
        "! SEALNET_THREADS=2 SEALNET_URL=u SEALNET_TOKEN=t SEALNET_RETRY_WAIT_MS=1 SEALNET_SERVICE_HOST=h"
        " SEALNET_PORT=tcp://h:1 SEALNET_PORT_7878_TCP_ADDR=h " START " 2>&1 | grep ignored",
        0, "");
}

static bool wants_tls(char *listen, char *mode)
{
    char *argv[] = {"sealnetd", "--state-dir", "unused", "--listen", listen, "--tls", mode, NULL};
    sn_options options;
    sn_error error;

    assert_int_equal(sn_options_read(&options, COUNT_OF(argv) - 1, argv, &error), SN_OK);
    return sn_options_want_tls(&options);
}

static void only_a_proxy_turns_tls_off_beyond_loopback(void **state)
{
    (void)state;
    assert_false(wants_tls("127.0.0.2:1", "auto"));
    assert_false(wants_tls("[::1]:1", "auto"));
    assert_true(wants_tls("localhost:1", "on"));
    assert_true(wants_tls("0.0.0.0:1", "auto"));
    assert_true(wants_tls("[::]:1", "auto"));
    assert_true(wants_tls("192.0.2.1:1", "auto"));
    assert_false(wants_tls("0.0.0.0:1", "proxy"));
}

static void flags_reach_the_workers(void **state)
{
    test_daemon *daemon = test_daemon_start(
        (const char *[]){"--backend=portable", "--session-memory", "1M", "--drain-seconds=0", NULL});
    const char *large =
        "{\"network\": {\"input\": [1000]}, \"layers\": [{\"type\": \"dense\", \"outputs\": 1000}]}";

    (void)state;
    const http_reply *info =
        http_expect(daemon, 200, (http_request){.method = "GET", .path = "/v1/info", .token = daemon->token});
    assert_string_equal(reply_text(info, "backend"), "portable");
    http_expect(daemon, 413,
                (http_request){"POST", "/v1/sessions", daemon->token, NULL, sn_text_bytes(large)});
    test_daemon_free(daemon);
}

static void keys_and_tokens_outlast_a_crash(void **state)
{
    test_daemon *daemon = *state;
    test_session session = session_classifier(daemon, 2, 3, 4);
    sn_buffer saved = session_save(&session);

    test_daemon_crash(daemon);
    setenv("TOKEN", session.token, 1);
    shell_expect(daemon, "grep -r \"$TOKEN\" \"$S/..\"", 1, "");
    shell_expect(daemon, "find \"$S\" -perm /077 | grep .", 1, "");

    test_daemon_restart(daemon);
    session_load(&session, 200, sn_buffer_bytes(&saved));
    http_expect(daemon, 200, (http_request){.method = "GET", .path = session.path, .token = session.token});
    sn_buffer_free(&saved);
}

static void a_deleted_admin_token_is_replaced(void **state)
{
    test_daemon *daemon = *state;
    test_daemon before = *daemon;

    shell_expect(daemon, "rm \"$S/admin.token\"", 0, "");
    test_daemon_restart(daemon);
    http_expect(daemon, 401, (http_request){.method = "GET", .path = "/v1/sessions", .token = before.token});
    http_expect(daemon, 200, (http_request){.method = "GET", .path = "/v1/sessions", .token = daemon->token});
}

#define RESTORE_FIXTURE "rm -r \"$S\" && cp -r tests/fixtures/state-1 \"$S\" && "

static void the_first_format_still_opens(void **state)
{
    test_daemon *daemon = *state;
    test_session session = {.daemon = daemon};
    char path[PATH_MAX];
    uint8_t model[4096];

    test_daemon_stop(daemon);
    shell_expect(daemon, RESTORE_FIXTURE "true", 0, "");
    test_daemon_restart(daemon);
    const http_reply *list = http_expect(
        daemon, 200, (http_request){.method = "GET", .path = "/v1/sessions", .token = daemon->token});
    const json_t *first = json_array_get(json_object_get(list->json, "sessions"), 0);
    assert_non_null(first);
    snprintf(session.path, sizeof session.path, "/v1/sessions/%s",
             json_string_value(json_object_get(first, "id")));

    snprintf(path, sizeof path, "%s/model.age", daemon->state_dir);
    FILE *file = fopen(path, "re");
    if (!file)
        check_fail("the fixture lacks its model");
    size_t size = fread(model, 1, sizeof model, file);
    fclose(file);
    session_load(&session, 200, (sn_bytes){model, size});
    session_expect(&session, 200, "GET", "/weights", "");
}

static void newer_or_damaged_state_is_refused(void **state)
{
    test_daemon_stop(*state);
    /* SQLite keeps the store's version in bytes 60 to 63. */
    shell_expect(*state,
                 RESTORE_FIXTURE "printf z | dd of=\"$S/sealnet.db\" bs=1 seek=63 conv=notrunc && " START, 1,
                 "from a newer sealnetd");
    shell_expect(*state, RESTORE_FIXTURE "sed -i '1s/1/2/' \"$S/keys\" && " START, 1,
                 "from a newer sealnetd");
    shell_expect(*state, RESTORE_FIXTURE "sed -i '$d' \"$S/keys\" && " START, 1, "keys is damaged");
    shell_expect(*state, RESTORE_FIXTURE "rm \"$S/keys\" && " START, 1, "keys is missing");
    shell_expect(*state, RESTORE_FIXTURE "echo > \"$S/admin.token\" && " START, 1, "must hold one token");
    shell_expect(*state,
                 RESTORE_FIXTURE "printf %040d 7 | tee \"$S/admin.token\" > \"$S/metrics.token\" && " START,
                 1, "metrics.token holds the admin token");
    shell_expect(*state, RESTORE_FIXTURE "rm \"$S/sealnet.db\" && chmod 755 \"$S\" && " START, 1,
                 "holds other files");
}

static void the_tightest_cpu_quota_counts(void **state)
{
    const test_daemon *daemon = *state;

    shell_expect(daemon,
                 "cd \"$S/..\" && mkdir -p a/b old tiny && echo '350000 100000' > a/cpu.max &&"
                 " echo 'max 100000' > a/b/cpu.max && echo '100 100000' > tiny/cpu.max &&"
                 " echo 200000 > old/cpu.cfs_quota_us && echo 100000 > old/cpu.cfs_period_us",
                 0, "");
    assert_int_equal(sn_cgroup_cpus(daemon->folder, "/a/b"), 3);
    assert_int_equal(sn_cgroup_cpus(daemon->folder, "/old"), 2);
    assert_int_equal(sn_cgroup_cpus(daemon->folder, "/tiny"), 1);
    assert_int_equal(sn_cgroup_cpus(daemon->folder, "/"), INT_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_flags_are_named),
        cmocka_unit_test(every_variable_is_named_when_wrong),
        cmocka_unit_test(stray_variables_are_named),
        cmocka_unit_test(only_a_proxy_turns_tls_off_beyond_loopback),
        cmocka_unit_test(flags_reach_the_workers),
        cmocka_unit_test(keys_and_tokens_outlast_a_crash),
        cmocka_unit_test(a_deleted_admin_token_is_replaced),
        cmocka_unit_test(the_first_format_still_opens),
        cmocka_unit_test(newer_or_damaged_state_is_refused),
        cmocka_unit_test(the_tightest_cpu_quota_counts),
    };
    return cmocka_run_group_tests(tests, test_daemon_setup, test_daemon_teardown);
}
