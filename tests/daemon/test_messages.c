/* Messages between processes, well formed and not. Here the test plays the keeper and the front. */
#include <dirent.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/common/system.h"
#include "server/keeper/worker.h"
#include "tests/support/check.h"
#include "tests/support/daemon.h"

static sn_error error;

#define assert_ok(call) assert_int_equal(call, SN_OK)

static int count_open_files(void)
{
    DIR *listing = opendir("/proc/self/fd");
    int count = 0;

    if (!listing)
        check_fail("cannot list descriptors");
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

/* The bytes of a valid `predict`. */
static size_t sample_packet(uint8_t packet[SN_MAX_PACKET])
{
    const float row[] = {1, 2};
    sn_body body = {0};
    sn_channel channel;
    int peer;

    assert_ok(sn_body_borrow(&body, "input", SN_F32, 2, (size_t[]){1, 2}, row, &error));
    assert_ok(sn_channel_pair(&channel, &peer, &error));
    assert_ok(sn_send(
        &channel, &(sn_outgoing){.kind = SN_MSG_COMMAND, .command = SN_CMD_PREDICT, .body = &body}, &error));
    ssize_t size = recv(peer, packet, SN_MAX_PACKET, 0);
    assert_true(size > 0);
    sn_fd_close(&peer);
    sn_channel_close(&channel);
    sn_body_clear(&body);
    return size;
}

static sn_status receive_bytes(const uint8_t *packet, size_t size)
{
    sn_channel channel;
    sn_message message;
    int peer;

    assert_ok(sn_channel_pair(&channel, &peer, &error));
    assert_int_equal(send(peer, packet, size, 0), size);
    sn_status status = sn_receive(&channel, &message, &error);
    sn_message_clear(&message);
    sn_fd_close(&peer);
    sn_channel_close(&channel);
    return status;
}

#define IN_HEADER(field) offsetof(sn_header, field)
#define IN_DESCRIPTOR(field) (sizeof(sn_header) + sizeof(sn_payload_head) + offsetof(sn_descriptor, field))

static void every_size_and_label_is_checked(void **state)
{
    const size_t fields[] = {IN_HEADER(kind),        IN_HEADER(command),   IN_HEADER(fd_mask),
                             IN_HEADER(carrier),     IN_HEADER(note_size), IN_HEADER(payload_size),
                             IN_HEADER(room.offset), IN_HEADER(room.size), sizeof(sn_header),
                             sizeof(sn_header) + 8,  IN_DESCRIPTOR(dtype), IN_DESCRIPTOR(rank),
                             IN_DESCRIPTOR(shape),   IN_DESCRIPTOR(place), IN_DESCRIPTOR(offset)};
    uint8_t packet[SN_MAX_PACKET];
    size_t size = sample_packet(packet);

    (void)state;
    assert_ok(receive_bytes(packet, size));
    for (size_t cut = 0; cut < size; cut++)
        assert_int_not_equal(receive_bytes(packet, cut), SN_OK);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        sample_packet(packet);
        memset(packet + fields[i], 0xff, sizeof(uint32_t));
        assert_int_equal(receive_bytes(packet, size), SN_INTERNAL);
    }
    sample_packet(packet);
    memset(packet + IN_DESCRIPTOR(name), 'x', SN_MAX_TENSOR_NAME);
    assert_int_equal(receive_bytes(packet, size), SN_INTERNAL);
}

static void memory_that_could_change_is_refused_as_a_file(void **state)
{
    int files = count_open_files();
    sn_region unsealed, window;
    sn_channel sender, receiver = {0};
    sn_message message;

    (void)state;
    assert_ok(sn_channel_pair(&sender, &receiver.fd, &error));
    assert_ok(sn_region_new_file(&unsealed, &error));
    assert_ok(sn_region_new_window(&window, 4096, &error));
    const sn_region *offers[] = {&unsealed, &window};
    for (size_t i = 0; i < COUNT_OF(offers); i++) {
        assert_ok(sn_send(
            &sender, &(sn_outgoing){.kind = SN_MSG_OPEN, .file = offers[i], .output = window.fd}, &error));
        assert_int_equal(sn_receive(&receiver, &message, &error), SN_INTERNAL);
        sn_message_clear(&message);
    }
    assert_int_equal(ftruncate(window.fd, 0), -1);
    sn_region_free(&unsealed);
    sn_region_free(&window);
    sn_channel_close(&sender);
    sn_channel_close(&receiver);
    assert_int_equal(count_open_files(), files);
}

static int start_worker(void **state)
{
    static sn_worker_kind kind = {.program.name = "sealnet-worker",
                                  .setup = {.threads = 1, .memory_limit = 1 << 30}};
    sn_body creation = {.fields = json_pack("{s{s[i]} s[{ss si}]}", "network", "input", 2, "layers", "type",
                                            "dense", "outputs", 3)};
    sn_worker *worker;

    test_build_path(kind.program.path, "libexec/sealnet-worker");
    assert_ok(sn_worker_start(&worker, &kind, &(sn_session_record){.id = "test"}, &error));
    assert_ok(sn_worker_begin(worker, NULL, &creation, NULL, &error));
    sn_body_clear(&creation);
    *state = worker;
    return 0;
}

static int stop_worker(void **state)
{
    sn_worker_stop(*state);
    return 0;
}

static sn_status ask(sn_channel *front, sn_message_kind kind, sn_command command)
{
    return sn_call(front, &(sn_outgoing){.kind = kind, .command = command}, NULL, &error);
}

static void a_worker_does_not_take_the_fronts_word(void **state)
{
    sn_channel front;

    assert_ok(sn_worker_attach(*state, &front, (sn_grant){.role = SN_ROLE_SESSION}, &error));
    assert_int_equal(ask(&front, SN_MSG_COMMAND, SN_CMD_WEIGHTS_PUT), SN_FORBIDDEN);
    assert_int_equal(ask(&front, SN_MSG_COMMAND, SN_CMD_WEIGHTS_GET), SN_FORBIDDEN);
    assert_int_equal(ask(&front, SN_MSG_COMMAND, SN_CMD_MODEL_GET), SN_INTERNAL);
    assert_int_equal(ask(&front, SN_MSG_COMMAND, SN_CMD_CREATE), SN_INTERNAL);
    for (sn_message_kind kind = SN_MSG_DONE; kind < SN_MSG_KIND_END; kind++)
        assert_int_equal(ask(&front, kind, SN_CMD_DESCRIBE), kind == SN_MSG_COMMAND ? SN_OK : SN_INTERNAL);
    sn_channel_close(&front);
}

static void a_worker_outlasts_garbled_messages(void **state)
{
    uint8_t sample[SN_MAX_PACKET], packet[SN_MAX_PACKET];
    size_t size = sample_packet(sample);
    sn_channel front = {.broken = true};
    test_rng rng = {4};
    int refused = 0;

    for (int round = 0; round <= 1000; round++) {
        sn_message reply;
        if (front.broken) {
            sn_channel_close(&front);
            assert_ok(sn_worker_attach(*state, &front, (sn_grant){.role = SN_ROLE_KEY}, &error));
        }
        memcpy(packet, sample, size);
        for (int changes = round < 1000 ? rng_int(&rng, 1, 3) : 0; changes > 0; changes--)
            packet[rng_int(&rng, 0, (int)size - 1)] ^= 1 << rng_int(&rng, 0, 7);
        assert_int_equal(send(front.fd, packet, size, MSG_NOSIGNAL), size);
        sn_status status = sn_receive_reply(&front, &reply, &error);
        sn_message_clear(&reply);
        refused += status != SN_OK;
        assert_true(round < 1000 || status == SN_OK);
    }
    assert_true(refused > 100);
    sn_channel_close(&front);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_and_label_is_checked),
        cmocka_unit_test(memory_that_could_change_is_refused_as_a_file),
        cmocka_unit_test_setup_teardown(a_worker_does_not_take_the_fronts_word, start_worker, stop_worker),
        cmocka_unit_test_setup_teardown(a_worker_outlasts_garbled_messages, start_worker, stop_worker),
    };
    return sn_process_start("test") ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
