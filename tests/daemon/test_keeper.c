/* The keeper, called by a front that skips its own checks. */
#include <stdio.h>

#include "server/common/system.h"
#include "server/keeper/calls.h"
#include "server/keeper/tokens.h"
#include "tests/daemon/http.h"

static sn_error error;

static sn_status ask(sn_keeper *keeper, sn_message_kind kind, sn_command command, const char *token,
                     const char *session)
{
    sn_caller caller = {0};
    sn_channel channel;
    sn_message reply;
    int peer;

    snprintf(caller.token, sizeof caller.token, "%s", token);
    snprintf(caller.session, sizeof caller.session, "%s", session);
    assert_int_equal(sn_channel_pair(&channel, &peer, &error), SN_OK);
    sn_outgoing request = {.kind = kind, .command = command, .note = SN_NOTE(caller)};
    assert_int_equal(sn_send(&channel, &request, &error), SN_OK);
    sn_keeper_serve(keeper, peer);
    sn_status status = sn_receive_reply(&channel, &reply, &error);
    assert_int_equal(reply.fds[SN_FD_SOCKET], 0);
    sn_message_clear(&reply);
    sn_channel_close(&channel);
    return status;
}

static void nothing_is_done_on_the_fronts_word(void **state)
{
    test_daemon *daemon = *state;
    test_session own = session_create(daemon, "{}"), other = session_create(daemon, "{}");
    const char *id = strrchr(own.path, '/') + 1;
    sn_keeper keeper = {.sessions.lock = PTHREAD_MUTEX_INITIALIZER,
                        .auditor.lock = PTHREAD_MUTEX_INITIALIZER};
    sn_state_dir dir;

    test_daemon_stop(daemon);
    assert_int_equal(sn_state_dir_open(&dir, daemon->state_dir, &error), SN_OK);
    assert_int_equal(sn_store_open(&keeper.store, &dir, &error), SN_OK);
    keeper.sessions.store = keeper.auditor.store = keeper.store;

    assert_int_equal(ask(&keeper, SN_MSG_AUTHORIZE, 0, own.token, id), SN_OK);
    assert_int_equal(ask(&keeper, SN_MSG_CONNECT, 0, "", id), SN_UNAUTHORIZED);
    assert_int_equal(ask(&keeper, SN_MSG_CONNECT, 0, other.token, id), SN_NOT_FOUND);
    assert_int_equal(ask(&keeper, SN_MSG_CONNECT, 0, own.token, ""), SN_NOT_FOUND);
    assert_int_equal(ask(&keeper, SN_MSG_SETTLE, 0, other.token, id), SN_NOT_FOUND);
    assert_int_equal(ask(&keeper, SN_MSG_SEAL, 0, daemon->token, id), SN_INTERNAL);
    for (sn_command command = 0; command < SN_CMD_COUNT; command++) {
        const sn_command_info *info = sn_command_describe(command);
        const char *session = sn_command_has_session(command) ? id : "";

        assert_int_equal(ask(&keeper, SN_MSG_COMMAND, command, "sn_guess", session), SN_UNAUTHORIZED);
        assert_int_equal(ask(&keeper, SN_MSG_COMMAND, command, daemon->token, *session ? "" : id),
                         SN_INTERNAL);
        if (info->answerer == SN_BY_KEEPER) /* it would forge an entry of the audit log */
            assert_int_equal(ask(&keeper, SN_MSG_REPORT, command, daemon->token, session), SN_INTERNAL);
        if (info->answerer != SN_BY_KEEPER)
            assert_int_equal(ask(&keeper, SN_MSG_COMMAND, command, daemon->token, session), SN_INTERNAL);
        else if (!(info->roles & SN_ROLE_SESSION))
            assert_int_equal(ask(&keeper, SN_MSG_COMMAND, command, own.token, session), SN_FORBIDDEN);
    }
    sn_store_close(keeper.store);
    sn_fd_close(&dir.fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(nothing_is_done_on_the_fronts_word)};

    return sn_process_start("test") ? cmocka_run_group_tests(tests, test_daemon_setup, test_daemon_teardown)
                                    : 1;
}
