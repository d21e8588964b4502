/* TLS as `curl` and `openssl` meet it. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/daemon/operating.h"

/* Shell functions, in the scratch folder: `root NAME`, and `issue NAME ISSUER DAYS EXTENSION`. */
#define CERTIFY                                                                                              \
    "cd \"$T\"; new='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes';"                                   \
    " root() { openssl req -x509 $new -subj /CN=$1 -keyout $1.key -out $1.crt; };"                           \
    " issue() { echo $4 > ext && openssl req $new -subj /CN=$1 -keyout $1.key |"                             \
    " openssl x509 -req -CA $2.crt -CAkey $2.key -days $3 -extfile ext -out $1.crt; }; "
#define CLIENT "extendedKeyUsage=clientAuth"
#define OWN_CA "--cacert \"$S/tls.crt\""
#define PINNED "-k --pinnedpubkey \"$(cat \"$S/tls.pin\")\""

enum { CURL_HANDSHAKE = 35, CURL_NOT_RECEIVED = 56, CURL_UNTRUSTED = 60, CURL_WRONG_PIN = 90 };

static void expect_curl(const test_daemon *daemon, const char *options, const char *path, int status,
                        const char *wanted)
{
    shell_expect(daemon,
                 textf("cd \"$T\"; curl -sS -m 20 --noproxy '*' -H \"Authorization: Bearer $(cat "
                       "\"$S/admin.token\")\" %s %s%s",
                       options, daemon->url, path),
                 status, wanted);
}

/* Gives the next start a further flag, which names a file of the scratch folder. */
static void add_file_flag(test_daemon *daemon, const char *flag, const char *file)
{
    size_t count = 0;

    while (daemon->flags[count])
        count++;
    daemon->flags[count] = strdup(textf("%s=%s/%s", flag, daemon->folder, file));
}

static void its_own_certificate_verifies_and_lasts(void **state)
{
    test_daemon *daemon = *state;

    assert_memory_equal(daemon->url, "https://", strlen("https://"));
    expect_curl(daemon, OWN_CA, "/v1/info", 0, "\"recipient\"");
    expect_curl(daemon, "", "/v1/info", CURL_UNTRUSTED, "");
    expect_curl(daemon, "-k --pinnedpubkey sha256//AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=", "/v1/info",
                CURL_WRONG_PIN, "");
    shell_expect(daemon,
                 "for name in '-verify_hostname localhost' '-verify_ip ::1' \"-verify_hostname $(uname -n)\";"
                 " do openssl verify -CAfile \"$S/tls.crt\" $name \"$S/tls.crt\" || exit; done;"
                 " stat -c %a \"$S/tls.key\"",
                 0, "600");

    /* A lost certificate is made again for the same key, so pins hold. */
    shell_expect(daemon, "cp \"$S/tls.pin\" \"$T/pin\" && rm \"$S/tls.crt\"", 0, "");
    test_daemon_restart(daemon);
    expect_curl(daemon, OWN_CA " --pinnedpubkey \"$(cat pin)\"", "/healthz", 0, "\"ok\"");
}

static void nothing_older_than_1_3_is_spoken(void **state)
{
    const test_daemon *daemon = *state;

    expect_curl(daemon, PINNED " --tlsv1.3", "/healthz", 0, "\"ok\"");
    expect_curl(daemon, PINNED " --tls-max 1.2", "/healthz", CURL_HANDSHAKE, "");

    int fd = http_begin(daemon, &(http_request){.method = "GET", .path = "/healthz"});
    assert_true(recv(fd, &(char){0}, 1, 0) <= 0);
    close(fd);
}

static void a_model_travels_both_ways(void **state)
{
    expect_curl(*state, PINNED " -o made -d '" LARGE_SESSION "'", "/v1/sessions", 0, "");
    const char *path = "/v1/sessions/$(sed 's/.*\"id\": *\"\\([^\"]*\\)\".*/\\1/' made)/model";
    expect_curl(*state, PINNED " -f -o model", path, 0, "");
    expect_curl(*state, PINNED " -w '%{http_code}' -T model", path, 0, "}200");
}

static void a_stalled_handshake_is_cut_off(void **state)
{
    const uint8_t start_of_hello[] = {0x16, 3, 1, 0x20, 0};
    int fd = http_connect(*state);

    http_write(fd, (sn_bytes){start_of_hello, sizeof start_of_hello});
    for (int round = 0; send(fd, "x", 1, MSG_NOSIGNAL) == 1; round++)
        keep_waiting(round);
    close(fd);
}

static void the_operators_chain_is_served(void **state)
{
    test_daemon *daemon = *state;

    /* Saved as an editor on Windows would, with a note between the certificates. */
    shell_expect(daemon,
                 CERTIFY "root ca && issue middle ca 1 basicConstraints=CA:TRUE &&"
                         " issue leaf middle 1 subjectAltName=IP:127.0.0.1 &&"
                         " { printf '\\357\\273\\277'; cat leaf.crt; echo note; cat middle.crt; } |"
                         " sed 's/$/\\r/' > chain.crt",
                 0, "");
    add_file_flag(daemon, "--tls-cert", "chain.crt");
    add_file_flag(daemon, "--tls-key", "leaf.key");
    test_daemon_restart(daemon);
    expect_curl(daemon, "--cacert ca.crt", "/v1/info", 0, "\"recipient\"");
    expect_curl(daemon, PINNED, "/healthz", 0, "\"ok\"");
}

static void bad_files_are_refused_at_the_start(void **state)
{
    const char *cases[][2] = {
        {"--tls-cert a.crt --tls-key b.key", "--tls-key: b.key: is not the key"},
        {"--tls-cert a.crt --tls-key locked.key", "--tls-key: locked.key: must hold a private key"},
        {"--tls-cert a.crt --tls-key none", "--tls-key: none: No such file"},
        {"--tls-cert a.key --tls-key a.key", "--tls-cert: a.key: must hold"},
        {"--tls-cert cut.crt --tls-key a.key", "--tls-cert: cut.crt: must hold"},
        {"--tls-cert a.crt", "--tls-key"},
        {"--tls on --tls-client-ca /dev/null", "--tls-client-ca: /dev/null: must hold"},
    };

    shell_expect(*state,
                 CERTIFY
                 "root a && root b && openssl pkey -in a.key -aes128 -passout pass:word -out locked.key"
                 " && { cat a.crt; head -n 3 b.crt; } > cut.crt",
                 0, "");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        shell_expect(*state,
                     textf("cd \"$T\"; timeout 20 \"$D\" --state-dir other --listen 127.0.0.1:0 %s;"
                           " case $? in 1 | 2) ;; *) false;; esac",
                           cases[i][0]),
                     0, cases[i][1]);
}

static void client_certificates_are_enforced(void **state)
{
    test_daemon *daemon = *state;
    const char *refused[][2] = {
        {"", "certificate required"},
        {"--cert foreign.crt --key foreign.key", "unknown ca"},
        {"--cert forged.crt --key forged.key", "alert"},
        {"--cert expired.crt --key expired.key", "certificate expired"},
        {"--cert server.crt --key server.key", "bad certificate"},
    };
    const char *paths[] = {"/healthz", "/v1/info", "/nothing"};

    shell_expect(daemon,
                 CERTIFY "root ca && issue forged ca 1 " CLIENT " && root ca && root other &&"
                         " issue good ca 1 " CLIENT " && issue foreign other 1 " CLIENT " &&"
                         " issue expired ca -1 " CLIENT " && issue server ca 1 extendedKeyUsage=serverAuth",
                 0, "");
    add_file_flag(daemon, "--tls-client-ca", "ca.crt");
    test_daemon_restart(daemon);
    expect_curl(daemon, OWN_CA " --cert good.crt --key good.key", "/v1/info", 0, "\"recipient\"");
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        for (size_t path = 0; path < COUNT_OF(paths); path++)
            expect_curl(daemon, textf(OWN_CA " %s", refused[i][0]), paths[path], CURL_NOT_RECEIVED,
                        refused[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(its_own_certificate_verifies_and_lasts, "--tls", "on"),
        DAEMON_TEST(nothing_older_than_1_3_is_spoken, "--tls", "on"),
        DAEMON_TEST(a_model_travels_both_ways, "--tls", "on"),
        DAEMON_TEST(a_stalled_handshake_is_cut_off, "--tls", "on", "--request-seconds", "1"),
        DAEMON_TEST(the_operators_chain_is_served, NULL),
        DAEMON_TEST(bad_files_are_refused_at_the_start, NULL),
        DAEMON_TEST(client_certificates_are_enforced, "--tls", "on"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
