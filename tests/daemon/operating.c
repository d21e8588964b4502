#include "tests/daemon/operating.h"

#include <fts.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int flagged_daemon_setup(void **state)
{
    *state = test_daemon_start(*state);
    return 0;
}

const char *textf(const char *format, ...)
{
    static char texts[16][4096];
    static size_t next;
    char *text = texts[next++ % COUNT_OF(texts)];
    va_list arguments;

    va_start(arguments, format);
    int size = vsnprintf(text, sizeof *texts, format, arguments);
    va_end(arguments);
    assert_in_range(size, 0, sizeof *texts - 1);
    return text;
}

void keep_waiting(int round)
{
    if (round >= 2000)
        check_fail("waited in vain");
    usleep(10000);
}

/* ---- Calls ---- */

const http_reply *call_as(const test_daemon *daemon, const char *token, int status, const char *method,
                          const char *path, const char *json)
{
    const http_reply *reply =
        reply_of(http_begin(daemon, &(http_request){method, path, token, NULL, sn_text_bytes(json)}));

    if (reply->status != status)
        check_fail("%s %s %.80s gave %d, not %d: %s", method, path, json, reply->status, status,
                   reply_text(reply, "error"));
    return reply;
}

const http_reply *admin_get(const test_daemon *daemon, const char *path)
{
    return call_as(daemon, daemon->token, 200, "GET", path, "");
}

const http_reply *session_as(const test_session *session, const char *token, int status, const char *method,
                             const char *route, const char *json)
{
    return call_as(session->daemon, token, status, method, textf("%s%s", session->path, route), json);
}

int session_begin(const test_session *session, const char *method, const char *route, const char *json)
{
    http_request request = session_request(session, method, route, sn_text_bytes(json));

    return http_begin(session->daemon, &request);
}

const http_reply *reply_of(int fd)
{
    const http_reply *reply = http_read(fd);

    close(fd);
    return reply;
}

bool reply_holds(const http_reply *reply, const char *text)
{
    return memmem(reply->body.data, reply->body.size, text, strlen(text)) != NULL;
}

sn_buffer reply_copy(const http_reply *reply)
{
    sn_buffer copy = {0};

    sn_buffer_append(&copy, reply->body.data, reply->body.size);
    return copy;
}

const json_t *reply_item(const http_reply *reply, const char *list, const char *id)
{
    for (size_t i = 0; i < reply_count(reply, list); i++) {
        const json_t *item = json_array_get(json_object_get(reply->json, list), i);
        if (strcmp(member_text(item, "id"), id) == 0)
            return item;
    }
    return NULL;
}

size_t reply_count(const http_reply *reply, const char *list)
{
    assert_true(json_is_array(json_object_get(reply->json, list)));
    return json_array_size(json_object_get(reply->json, list));
}

const char *member_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));

    if (!text)
        check_fail("there is no text `%s`", name);
    return text;
}

int64_t member_integer(const json_t *object, const char *name)
{
    if (!json_is_integer(json_object_get(object, name)))
        check_fail("there is no integer `%s`", name);
    return json_integer_value(json_object_get(object, name));
}

static test_credential credential_in(const http_reply *reply)
{
    test_credential credential;

    snprintf(credential.id, sizeof credential.id, "%s", member_text(reply->json, "id"));
    snprintf(credential.token, sizeof credential.token, "%s", member_text(reply->json, "token"));
    return credential;
}

test_credential key_create(const test_daemon *daemon, const char *json)
{
    return credential_in(call_as(daemon, daemon->token, 201, "POST", "/v1/keys", json));
}

test_credential token_create(const test_session *session, const char *key_token, const char *scope)
{
    return credential_in(
        session_as(session, key_token, 201, "POST", "/tokens", textf("{\"scope\": \"%s\"}", scope)));
}

test_session session_create_as(const test_daemon *daemon, const char *key_token, const char *json)
{
    test_daemon tenants_view = *daemon;

    snprintf(tenants_view.token, sizeof tenants_view.token, "%s", key_token);
    test_session session = session_create(&tenants_view, json);
    session.daemon = daemon;
    return session;
}

const char *session_id(const test_session *session)
{
    return strrchr(session->path, '/') + 1;
}

int64_t session_figure(const test_session *session, const char *name)
{
    return member_integer(admin_get(session->daemon, session->path)->json, name);
}

int64_t session_step(const test_session *session)
{
    return reply_integer(session_as(session, session->daemon->token, 200, "POST", "/step", ONE_ROW), "step");
}

bool session_is_live(const test_session *session)
{
    const json_t *item =
        reply_item(admin_get(session->daemon, "/v1/sessions"), "sessions", session_id(session));

    assert_true(json_is_boolean(json_object_get(item, "live")));
    return json_is_true(json_object_get(item, "live"));
}

void expect_same_reply(const test_session *one, const test_session *other, const char *method,
                       const char *route, const char *json)
{
    sn_buffer first = reply_copy(session_as(one, one->daemon->token, 200, method, route, json));
    const http_reply *second = session_as(other, other->daemon->token, 200, method, route, json);
    bool same = first.size == second->body.size && memcmp(first.data, second->body.data, first.size) == 0;

    sn_buffer_free(&first);
    if (!same)
        check_fail("%s %s differs between the two sessions", method, route);
}

const char *owner_create(sn_age_identity *out)
{
    char text[SN_AGE_RECIPIENT_TEXT_SIZE];
    sn_age_recipient recipient;

    sn_age_identity_generate(out);
    sn_age_identity_recipient(&recipient, out);
    sn_age_recipient_format(text, &recipient);
    return textf("%s", text);
}

/* ---- Files and processes ---- */

const char *checkpoint_path(const test_session *session)
{
    return textf("%s/checkpoints/%s.age", session->daemon->state_dir, session_id(session));
}

static FILE *file_open(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);

    if (!file)
        check_fail("cannot open %s", path);
    return file;
}

sn_buffer file_read(const char *path)
{
    FILE *file = file_open(path, "re");
    sn_buffer bytes = {0};
    char piece[4096];

    for (size_t size; (size = fread(piece, 1, sizeof piece, file)) > 0;)
        sn_buffer_append(&bytes, piece, size);
    fclose(file);
    return bytes;
}

void file_write(const char *path, sn_bytes bytes)
{
    FILE *file = file_open(path, "we");

    assert_int_equal(fwrite(bytes.data, 1, bytes.size, file), bytes.size);
    assert_int_equal(fclose(file), 0);
}

bool daemon_files_hold(const test_daemon *daemon, sn_bytes bytes)
{
    FTS *tree = fts_open((char *[]){(char *)daemon->state_dir, (char *)daemon->log_path, NULL},
                         FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    bool found = false;

    for (const FTSENT *entry; !found && (entry = fts_read(tree));) {
        sn_buffer file = entry->fts_info == FTS_F ? file_read(entry->fts_path) : (sn_buffer){0};
        found = file.size > 0 && memmem(file.data, file.size, bytes.data, bytes.size);
        sn_buffer_free(&file);
    }
    fts_close(tree);
    return found;
}

void store_edit(const test_daemon *daemon, const char *sql)
{
    sqlite3 *db;

    if (sqlite3_open(textf("%s/sealnet.db", daemon->state_dir), &db) != SQLITE_OK ||
        sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
        check_fail("%s: %s", sql, sqlite3_errmsg(db));
    assert_true(sqlite3_total_changes(db) > 0);
    sqlite3_close(db);
}

FILE *shell_begin(const test_daemon *daemon, const char *command)
{
    char program[PATH_MAX];

    test_build_path(program, "sealnetd");
    setenv("D", program, 1);
    setenv("S", daemon->state_dir, 1);
    setenv("T", daemon->folder, 1);
    FILE *shell = popen(textf("export SEALNET_LISTEN=127.0.0.1:0; { %s; } 2>&1", command), "re");
    if (!shell)
        check_fail("cannot run `%s`", command);
    return shell;
}

void shell_finish(FILE *shell, int status, const char *wanted)
{
    char output[4096] = "";
    size_t size = fread(output, 1, sizeof output - 1, shell);
    int ending = pclose(shell);

    if (!WIFEXITED(ending) || WEXITSTATUS(ending) != status || !strstr(output, wanted) ||
        strstr(output, "Sanitizer"))
        check_fail("wanted %d and \"%s\", but got %d and \"%.*s\"", status, wanted, WEXITSTATUS(ending),
                   (int)size, output);
}

void shell_expect(const test_daemon *daemon, const char *command, int status, const char *wanted)
{
    shell_finish(shell_begin(daemon, command), status, wanted);
}

void kill_only_child(const test_daemon *daemon, const char *name)
{
    pid_t children[2];

    assert_int_equal(test_daemon_children(children, COUNT_OF(children), daemon, name), 1);
    assert_int_equal(kill(children[0], SIGKILL), 0);
    for (int round = 0; kill(children[0], 0) == 0; round++)
        keep_waiting(round);
}

void crash_and_restart(test_daemon *daemon)
{
    test_daemon_crash(daemon);
    test_daemon_restart(daemon);
}
