#include "tests/daemon/audit_log.h"

#include <inttypes.h>
#include <openssl/sha.h>

static bool follows(const json_t *entry, const char *previous)
{
    const char *lines =
        textf("%s\n%" PRId64 "\n%s\n%s\n%s\n%s\n%" PRId64 "\n", previous, member_integer(entry, "seq"),
              member_text(entry, "time"), member_text(entry, "actor"), member_text(entry, "action"),
              member_text(entry, "target"), member_integer(entry, "status"));
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char hex[2 * sizeof digest + 1];

    SHA256((const uint8_t *)lines, strlen(lines), digest);
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    return strcmp(hex, member_text(entry, "hash")) == 0;
}

int64_t audit_first_break(const test_daemon *daemon)
{
    char previous[65] = "";

    for (int64_t seq = 1;;) {
        const http_reply *page = admin_get(daemon, textf("/v1/audit/%" PRId64, seq));
        const json_t *head = json_object_get(page->json, "head");
        if (reply_count(page, "entries") == 0) {
            assert_int_equal(member_integer(head, "seq"), seq - 1);
            assert_string_equal(member_text(head, "hash"), previous);
            return 0;
        }
        for (size_t i = 0; i < reply_count(page, "entries"); i++, seq++) {
            const json_t *entry = json_array_get(json_object_get(page->json, "entries"), i);
            if (member_integer(entry, "seq") != seq || !follows(entry, previous))
                return seq;
            snprintf(previous, sizeof previous, "%s", member_text(entry, "hash"));
        }
    }
}

static bool says(const json_t *entry, const char *name, const char *text)
{
    return !text || strcmp(member_text(entry, name), text) == 0;
}

int audit_count(const test_daemon *daemon, const char *actor, const char *action, const char *target,
                int status)
{
    const http_reply *page = admin_get(daemon, "/v1/audit");
    int count = 0;

    for (size_t i = 0; i < reply_count(page, "entries"); i++) {
        const json_t *entry = json_array_get(json_object_get(page->json, "entries"), i);
        count += says(entry, "actor", actor) && says(entry, "action", action) &&
                 says(entry, "target", target) && member_integer(entry, "status") == status;
    }
    return count;
}
