/* Whom the client trusts with its token. */
#include <string.h>

#include "client/lib/sealnet.h"
#include "tests/client/shell.h"

#define WRONG_PIN "sha256//AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
#define NO_FOLDER                                                                                            \
    "export SEALNET_URL=$(<$d/endpoint) SEALNET_TOKEN=$(<$d/admin.token); unset SEALNET_STATE_DIR\n"

static test_daemon *secure;

static int setup(void **state)
{
    shell_setup(state);
    run("new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$1 -keyout "
        "$1.key -out $1.crt \"${@:2}\"; }\n"
        "leaf() { new \"$@\" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE; }\n"
        "new ca; new stranger; leaf server -addext subjectAltName=IP:127.0.0.1; leaf client; chmod 600 "
        "*.key");
    return 0;
}

static int stop_secure(void **state)
{
    (void)state;
    test_daemon_free(secure);
    secure = NULL;
    return 0;
}

/* `sealnet info` with these variables, which names `problem` or, if that is NULL, succeeds. */
static void call_with(const char *variables, const char *problem)
{
    const outcome *result =
        expect_exit(problem != NULL, "d=%s; " NO_FOLDER "SEALNET_RETRIES=0 %s sealnet info",
                    secure->state_dir, variables);
    if (problem)
        assert_contains(result->err, problem);
}

static void a_self_made_certificate_is_trusted_by_its_pin(void **state)
{
    (void)state;
    secure = test_daemon_start((const char *[]){"--tls", "on", NULL});
    run(TRAIN_SAMPLE "--out m.age --state-dir %s", secure->state_dir);
    call_with("SEALNET_PIN=$(<$d/tls.pin)", NULL);
    call_with("", "cannot trust https://");
    call_with("SEALNET_URL=${SEALNET_URL/https/http}", "if it serves TLS, use https://");
    call_with("SEALNET_PIN=" WRONG_PIN, "cannot trust");
    call_with("SEALNET_PIN=$d/tls.pin", "starts with sha256//");
    call_with("SEALNET_CA=missing", "cannot read missing");

    /* A new pin also holds for a connection that is already open. */
    sealnet_client *client = sealnet_client_new();
    assert_int_equal(sealnet_client_set(client, SEALNET_OPT_STATE_DIR, secure->state_dir), SEALNET_OK);
    assert_int_equal(sealnet_info(client, NULL), SEALNET_OK);
    assert_int_equal(sealnet_client_set(client, SEALNET_OPT_PIN, WRONG_PIN), SEALNET_OK);
    assert_int_equal(sealnet_info(client, NULL), SEALNET_TRANSPORT);
    assert_string_equal(sealnet_error_code(client), "untrusted_daemon");
    sealnet_client_free(client);
}

#define AS_CLIENT "SEALNET_CLIENT_CERT=client.crt SEALNET_CLIENT_KEY=client.key "

static void a_ca_vouches_for_both_sides(void **state)
{
    (void)state;
    secure = test_daemon_start((const char *[]){"--tls-cert", "server.crt", "--tls-key", "server.key",
                                                "--tls-client-ca", "ca.crt", NULL});
    call_with(AS_CLIENT "SEALNET_CA=ca.crt", NULL);
    call_with(AS_CLIENT "SEALNET_CA=ca.crt SEALNET_PIN=$(<$d/tls.pin)", NULL);
    call_with(AS_CLIENT "SEALNET_CA=stranger.crt SEALNET_PIN=$(<$d/tls.pin)", "cannot trust");
    call_with(AS_CLIENT "SEALNET_CA=ca.crt SEALNET_PIN=" WRONG_PIN, "cannot trust");
    call_with(AS_CLIENT "SEALNET_CA=ca.crt SEALNET_URL=${SEALNET_URL/127.0.0.1/localhost}", "cannot trust");
    call_with("SEALNET_CA=ca.crt", "client certificate");
}

static void plain_http_takes_no_pin_or_ca(void **state)
{
    (void)state;
    expect_refusal("SEALNET_PIN=" WRONG_PIN " sealnet info", "has no TLS");
    expect_refusal("SEALNET_CA=ca.crt sealnet info", "has no TLS");
    expect_refusal("sealnet info --url $(sed s/http/https/ state/endpoint)",
                   "if it serves plain HTTP, use http://");
}

/* The pin makes a second refusal, so that nothing is sent even if the first should fail. */
static void a_token_leaves_the_host_in_plain_only_if_allowed(void **state)
{
    (void)state;
#define OFF_LOOPBACK "SEALNET_PIN=" WRONG_PIN " sealnet info --url http://daemon.invalid"
    expect_refusal(OFF_LOOPBACK, "will not send a token in plain");
    expect_refusal("SEALNET_ALLOW_HTTP=0 " OFF_LOOPBACK, "will not send a token in plain");
    expect_refusal("SEALNET_ALLOW_HTTP=1 " OFF_LOOPBACK, "has no TLS");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_self_made_certificate_is_trusted_by_its_pin, stop_secure),
        cmocka_unit_test_teardown(a_ca_vouches_for_both_sides, stop_secure),
        cmocka_unit_test(plain_http_takes_no_pin_or_ca),
        cmocka_unit_test(a_token_leaves_the_host_in_plain_only_if_allowed),
    };
    return cmocka_run_group_tests(tests, setup, test_daemon_teardown);
}
