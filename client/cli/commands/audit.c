/* sealnet audit. The chain is computed here, so the daemon's word is not taken for it. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/commands/commands.h"
#include "client/cli/remote.h"
#include "client/cli/report.h"
#include "proto/audit.h"

/* An entry, and with it the whole log up to there. `seq` 0 is the empty log. */
typedef struct {
    int64_t seq;
    char hash[SN_AUDIT_HASH_SIZE];
} log_head;

typedef struct {
    log_head verified;
    log_head claimed; /* by the first page; what is logged later is left for another run */
    log_head earlier; /* --head */
    bool json;
} audit;

static bool set_head(log_head *head, int64_t seq, const char *hash)
{
    size_t length = hash ? strlen(hash) : 0;
    if (seq < 0 ||
        (seq > 0 && (length != SN_AUDIT_HASH_SIZE - 1 || strspn(hash, "0123456789abcdef") != length)))
        return false;
    head->seq = seq;
    snprintf(head->hash, sizeof head->hash, "%s", seq ? hash : "");
    return true;
}

static bool parse_head(log_head *head, const char *text)
{
    char *end;
    int64_t seq = strtoll(text, &end, 10);
    return (end != text && *end == ':' && set_head(head, seq, end + 1)) ||
           fail_usage("--head must be SEQ:HASH, as the last line of an earlier 'sealnet audit' gives it");
}

/* A line feed would let two different entries share a hash. */
static bool parse_entry(sn_audit_entry *entry, const char **hash, json_t *json)
{
    json_int_t seq = 0, status = 0;
    if (json_unpack(json, "{sI ss ss ss ss sI ss}", "seq", &seq, "time", &entry->time, "actor", &entry->actor,
                    "action", &entry->action, "target", &entry->target, "status", &status, "hash", hash) != 0)
        return false;
    entry->seq = seq;
    entry->status = status;
    return !strchr(entry->time, '\n') && !strchr(entry->actor, '\n') && !strchr(entry->action, '\n') &&
           !strchr(entry->target, '\n');
}

static void print_entry(const sn_audit_entry *entry)
{
    const char *const texts[] = {entry->time, entry->actor, entry->action,
                                 *entry->target ? entry->target : "-"};
    printf("%" PRId64, entry->seq);
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        fputs("  ", stdout);
        put_text(stdout, texts[i]);
    }
    if (entry->status)
        printf("  %" PRId64 "\n", entry->status);
    else
        puts("  ok");
}

static bool fail_at(int64_t seq, const char *problem)
{
    fflush(stdout);
    return fail("the audit log is broken: entry %" PRId64 " %s", seq, problem);
}

static bool fail_without_earlier_head(int64_t seq, const char *problem)
{
    fail_at(seq, problem);
    return fail(
        "a restore from a backup older than --head looks the same: ask the operator whether there was one");
}

static bool contradicts(const log_head *head, const log_head *verified)
{
    return head->seq == verified->seq && strcmp(head->hash, verified->hash) != 0;
}

static bool take_entry(audit *log, json_t *json)
{
    log_head *verified = &log->verified;
    int64_t seq = ++verified->seq;
    sn_audit_entry entry;
    const char *hash;

    if (!parse_entry(&entry, &hash, json))
        return fail_at(seq, "is malformed");
    if (entry.seq != seq)
        return fail_at(seq, "is missing");
    sn_audit_hash(verified->hash, verified->hash, &entry);
    if (strcmp(verified->hash, hash) != 0)
        return fail_at(seq, "does not match its hash");
    if (contradicts(&log->earlier, verified))
        return fail_without_earlier_head(seq,
                                         "is not the one in --head, so it or an earlier one was rewritten");
    if (contradicts(&log->claimed, verified))
        return fail_at(seq, "is not the head that the daemon names");
    if (log->json)
        print_json(stdout, json_incref(json));
    else
        print_entry(&entry);
    return true;
}

static bool take_page(audit *log, const json_t *page)
{
    const json_t *entries = json_object_get(page, "entries"), *head = json_object_get(page, "head"),
                 *seq = json_object_get(head, "seq");
    if (log->verified.seq == 0 &&
        !(json_is_integer(seq) &&
          set_head(&log->claimed, json_integer_value(seq), json_string_value(json_object_get(head, "hash")))))
        return fail("the daemon did not name the audit log's head");
    if (!json_array_size(entries) && log->verified.seq < log->claimed.seq)
        return fail_at(log->verified.seq + 1, "is missing");
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (!take_entry(log, json_array_get(entries, i)))
            return false;
    return true;
}

static bool read_log(audit *log, const remote *daemon)
{
    bool ok;
    do {
        sealnet_reply *reply;
        if (!remote_ok(daemon, sealnet_audit(daemon->client, log->verified.seq + 1, &reply),
                       "cannot read the audit log"))
            return false;
        json_t *page = remote_take_fields(reply);
        ok = take_page(log, page);
        json_decref(page);
    } while (ok && log->verified.seq < log->claimed.seq);
    if (ok && log->verified.seq < log->earlier.seq)
        return fail_without_earlier_head(log->verified.seq + 1,
                                         "is missing: the log ends before --head, so it was cut short");
    return ok;
}

static bool run_audit(const arguments *args)
{
    audit log = {.json = args->text[OPT_JSON] != NULL};
    remote daemon = {0};
    char head[32 + SN_AUDIT_HASH_SIZE];
    bool ok = (!args->text[OPT_HEAD] || parse_head(&log.earlier, args->text[OPT_HEAD])) &&
              remote_connect(&daemon, args) && read_log(&log, &daemon);
    snprintf(head, sizeof head, "%" PRId64 ":%s", log.verified.seq, log.verified.hash);
    if (ok && log.json)
        print_json(stdout, json_pack("{sI ss}", "verified", (json_int_t)log.verified.seq, "head", head));
    else if (ok)
        printf("verified %" PRId64 " entries; head %s\n", log.verified.seq, head);
    remote_close(&daemon);
    return ok;
}

const command audit_command = {
    .name = "audit",
    .optional = OPT(HEAD) | DAEMON_OPTIONS,
    .run = run_audit,
    .summary = "Print the audit log, and verify its hash chain",
    .details = "Keep the last line's head on another machine. Only --head shows a log that was cut short or "
               "rewritten whole.\n",
};
