/* A worker's memory: its cap, its wiping, and how large replies travel without a file of its own. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/common/channel.h"
#include "server/common/sandbox.h"
#include "server/common/sanitizers.h"
#include "server/common/system.h"
#include "tests/sandbox/child.h"

#define CAP (SN_WORKER_MODEL_COPIES * (size_t)MODEL_LIMIT + SN_WORKER_ALLOWANCE)

static sn_region file;
static sn_channel to_receiver;
static uint8_t values[(3 << 20) + 5];

/* No page is touched, so the control costs nothing. */
static bool map_in_pieces(size_t total, int flags, int fd)
{
    for (size_t mapped = 0; mapped < total; mapped += MODEL_LIMIT)
        if (mmap(NULL, MODEL_LIMIT, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, fd, 0) == MAP_FAILED)
            return false;
    return true;
}

static bool map_up_to_the_cap(void)
{
    return map_in_pieces(CAP - MODEL_LIMIT, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static bool map_past_the_cap(void)
{
    return map_in_pieces(CAP + MODEL_LIMIT, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static bool share_past_the_cap(void)
{
    return map_in_pieces(CAP + MODEL_LIMIT, MAP_SHARED, file.fd);
}

static void expect_only_outside(act attempt)
{
    assert_int_equal(child_try(UNCONFINED, attempt), WORKED);
    assert_int_equal(child_try(AS_WORKER, attempt), REFUSED);
}

static int make_file(void **state)
{
    sn_error error;

    (void)state;
    return sn_region_new_file(&file, &error) == SN_OK ? 0 : -1;
}

static int free_file(void **state)
{
    (void)state;
    sn_region_free(&file);
    return 0;
}

static void private_and_shared_mappings_are_capped(void **state)
{
    (void)state;
    if (SN_SANITIZED)
        skip();
    assert_int_equal(child_try(AS_WORKER, map_up_to_the_cap), WORKED);
    expect_only_outside(map_past_the_cap);
    expect_only_outside(share_past_the_cap);
}

static bool append_a_byte(void)
{
    return write(file.fd, "x", 1) == 1;
}

static void a_lent_file_cannot_grow_past_the_cap(void **state)
{
    (void)state;
    assert_int_equal(child_try(AS_WORKER, append_a_byte), WORKED);
    assert_true(lseek(file.fd, MODEL_LIMIT + SN_WORKER_ALLOWANCE, SEEK_SET) > 0);
    expect_only_outside(append_a_byte);
}

static bool see_a_body_refused_as_too_large(void)
{
    sn_error error;

    return sn_region_freeze(&file, &error) == SN_TOO_LARGE;
}

static void a_body_past_the_cap_is_too_large(void **state)
{
    (void)state;
    if (SN_SANITIZED)
        skip();
    assert_int_equal(ftruncate(file.fd, 2 * CAP), 0);
    assert_int_equal(child_try(AS_WORKER, see_a_body_refused_as_too_large), WORKED);
}

static bool send_values_twice(void)
{
    sn_body body = {0};
    sn_outgoing reply = {.kind = SN_MSG_DONE, .body = &body};
    sn_error error;

    return sn_body_borrow(&body, "values", SN_U8, 1, (size_t[]){sizeof values}, values, &error) == SN_OK &&
           sn_send(&to_receiver, &reply, &error) == SN_OK && sn_send(&to_receiver, &reply, &error) == SN_OK;
}

/* Returns the receiving channel. */
static sn_channel begin_sender(pid_t *child, act sender)
{
    sn_channel channel;
    sn_error error;

    assert_int_equal(sn_channel_pair(&channel, &to_receiver.fd, &error), SN_OK);
    *child = child_begin(AS_WORKER, sender);
    sn_channel_close(&to_receiver);
    return channel;
}

static void a_large_reply_arrives_whole_even_after_a_dropped_one(void **state)
{
    sn_message reply;
    sn_header header;
    sn_error error;
    pid_t child;

    (void)state;
    rng_bytes(&(test_rng){3}, values, sizeof values);
    sn_channel channel = begin_sender(&child, send_values_twice);
    assert_int_equal(read(channel.fd, &header, sizeof header), sizeof header); /* drops its descriptor */
    assert_int_equal(header.carrier, SN_PAYLOAD_IN_PIPE);

    assert_int_equal(sn_receive_reply(&channel, &reply, &error), SN_OK);
    assert_int_equal(sn_tensor_bytes(&reply.body.tensors[0]).size, sizeof values);
    assert_memory_equal(reply.body.tensors[0].data, values, sizeof values);
    assert_int_equal(child_finish(child), WORKED);
    sn_message_clear(&reply);
    sn_channel_close(&channel);
}

static void a_sender_that_dies_halfway_breaks_the_channel(void **state)
{
    sn_message reply;
    sn_error error;
    pid_t child;

    (void)state;
    sn_channel channel = begin_sender(&child, send_values_twice);
    assert_int_equal(poll(&(struct pollfd){.fd = channel.fd, .events = POLLIN}, 1, -1), 1);
    kill(child, SIGKILL);
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_int_equal(sn_receive_reply(&channel, &reply, &error), SN_UNAVAILABLE);
    assert_true(channel.broken);
    sn_message_clear(&reply);
    sn_channel_close(&channel);
}

/* The kernel does the reading of the freed text. Its start is the allocator's to overwrite. */
static bool find_freed_json(void)
{
    json_t *text = json_sprintf("%64s%s", "", "secret");
    const char *place = json_string_value(text) + 64;
    char found[8] = "";

    json_decref(text);
    return pwrite(file.fd, place, 6, 0) == 6 && pread(file.fd, found, 6, 0) == 6 &&
           strcmp(found, "secret") == 0;
}

static bool find_freed_json_in_a_daemon(void)
{
    return !sn_process_start("test") || find_freed_json();
}

static void freed_json_is_wiped(void **state)
{
    (void)state;
    if (SN_SANITIZED)
        skip();
    assert_int_equal(child_try(UNCONFINED, find_freed_json), WORKED);
    assert_int_equal(child_try(UNCONFINED, find_freed_json_in_a_daemon), REFUSED);
}

static void *volatile lost;

static bool leak_and_exit(void)
{
    dup2(file.fd, STDERR_FILENO);
    child_confine(AS_WORKER);
    for (int i = 0; i < 100; i++)
        lost = malloc(777);
    exit(0);
}

static void leaks_are_still_reported(void **state)
{
    char report[4096] = "";

    (void)state;
    if (!SN_CHECKS_LEAKS)
        skip();
    fflush(NULL);
    assert_true(waitpid(child_begin(UNCONFINED, leak_and_exit), NULL, 0) > 0);
    assert_true(pread(file.fd, report, sizeof report - 1, 0) > 0);
    assert_non_null(strstr(report, "detected memory leaks"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(private_and_shared_mappings_are_capped, make_file, free_file),
        cmocka_unit_test_setup_teardown(a_lent_file_cannot_grow_past_the_cap, make_file, free_file),
        cmocka_unit_test_setup_teardown(a_body_past_the_cap_is_too_large, make_file, free_file),
        cmocka_unit_test_setup_teardown(freed_json_is_wiped, make_file, free_file),
        cmocka_unit_test_setup_teardown(leaks_are_still_reported, make_file, free_file),
        cmocka_unit_test(a_large_reply_arrives_whole_even_after_a_dropped_one),
        cmocka_unit_test(a_sender_that_dies_halfway_breaks_the_channel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
