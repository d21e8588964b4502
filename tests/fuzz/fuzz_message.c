/* Messages between processes, over a real socket pair. An input is an envelope, the packet, and then the
 * bytes of the window and of every attached file. What is accepted can be passed on unchanged, and no
 * descriptor stays open. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/common/channel.h"
#include "server/common/system.h"
#include "tests/fuzz/fuzz.h"

enum { WINDOW_SIZE = 32 << 10, MOST_FILES = SN_FD_COUNT + 2 };
enum { FILES_UNFROZEN = 1, IS_REPLY = 2 };

typedef struct {
    uint8_t file_count, flags;
    uint16_t packet_size;
} envelope;

static sn_channel sender, receiver;

static void connect_once(void)
{
    if (receiver.fd)
        return;
    REQUIRE_OK(sn_channel_pair(&receiver, &sender.fd, &fuzz_error));
    REQUIRE_OK(sn_region_new_window(&receiver.window, WINDOW_SIZE, &fuzz_error));
    sender.window = receiver.window;
}

/* Makes a seed of the packet that sn_send writes, with its payload moved to the given carrier. */
static void seed_from(const sn_outgoing *message, sn_payload_carrier moved_to, uint8_t flags)
{
    static struct {
        envelope envelope;
        uint8_t packet[SN_MAX_PACKET];
    } seed;
    sn_header header;
    REQUIRE_OK(sn_send(&sender, message, &fuzz_error));
    ssize_t size = recv(receiver.fd, seed.packet, sizeof seed.packet, 0);
    REQUIRE(size >= (ssize_t)sizeof header);
    seed.envelope = (envelope){.flags = flags, .packet_size = size};
    memcpy(&header, seed.packet, sizeof header);
    if (moved_to != SN_PAYLOAD_IN_PACKET) {
        seed.envelope.packet_size -= header.payload_size;
        seed.envelope.file_count = moved_to == SN_PAYLOAD_IN_OWN_FILE ? 2 : 0;
        header.carrier = moved_to;
        header.fd_mask = seed.envelope.file_count ? 1U << SN_FD_PAYLOAD | 1U << SN_FD_FILE : 0;
        memcpy(seed.packet, &header, sizeof header);
    }
    fuzz_seed((sn_bytes){(const uint8_t *)&seed, sizeof seed.envelope + size});
}

void fuzz_seeds(void)
{
    sn_body body = fuzz_sample_body(SN_F32);
    sn_error refusal = {SN_FORBIDDEN, "forbidden", "input", "the policy forbids it"};
    uint64_t note = 7;
    connect_once();
    REQUIRE_OK(
        sn_body_borrow(&body, "shared", SN_U8, 1, (size_t[]){16}, sender.window.data + 64, &fuzz_error));
    sn_outgoing message = {
        .kind = SN_MSG_DONE, .note = SN_NOTE(note), .body = &body, .room = {0, WINDOW_SIZE / 2}};
    for (int carrier = SN_PAYLOAD_IN_PACKET; carrier <= SN_PAYLOAD_IN_OWN_FILE; carrier++)
        seed_from(&message, carrier, 0);
    seed_from(&(sn_outgoing){.kind = SN_MSG_FAILED, .note = SN_NOTE(refusal)}, SN_PAYLOAD_IN_PACKET,
              IS_REPLY);
    sn_body_clear(&body);
}

static void send_raw(sn_bytes packet, int file, size_t copies)
{
    _Alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(MOST_FILES * sizeof file)] = {0};
    struct iovec part = {(void *)packet.data, packet.size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (copies > 0) {
        struct cmsghdr rights = {
            .cmsg_len = CMSG_LEN(copies * sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control, &rights, sizeof rights);
        for (size_t i = 0; i < copies; i++)
            memcpy(control + CMSG_LEN(i * sizeof file), &file, sizeof file);
        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(copies * sizeof file);
    }
    REQUIRE(sendmsg(sender.fd, &message, 0) == (ssize_t)packet.size);
}

static void deliver(const envelope *outside, sn_bytes packet, sn_bytes shared)
{
    sn_region file = {0};
    size_t copies = outside->file_count % (MOST_FILES + 1);
    memset(receiver.window.data, 0, WINDOW_SIZE);
    memcpy(receiver.window.data, shared.data, shared.size < WINDOW_SIZE ? shared.size : WINDOW_SIZE);
    if (copies > 0) {
        REQUIRE_OK(sn_region_new_file(&file, &fuzz_error));
        REQUIRE_OK(sn_sink_write(sn_fd_sink(&file.fd), shared, &fuzz_error));
        if (!(outside->flags & FILES_UNFROZEN))
            REQUIRE_OK(sn_region_freeze(&file, &fuzz_error));
    }
    send_raw(packet, file.fd, copies);
    sn_region_free(&file);
}

static void pass_on(const sn_message *message)
{
    static sn_message again;
    sn_outgoing copy = {.kind = message->kind, .command = message->command, .body = &message->body};
    if (message->note.size <= SN_MAX_NOTE)
        copy.note = message->note;
    REQUIRE_OK(sn_send(&sender, &copy, &fuzz_error));
    REQUIRE_OK(sn_receive(&receiver, &again, &fuzz_error));
    REQUIRE(again.kind == copy.kind && again.command == copy.command &&
            fuzz_same_bytes(again.note, copy.note));
    fuzz_require_same_body(&message->body, &again.body);
    sn_message_clear(&again);
}

/* ASan cannot see the end of a mapping or of a packet, so the payload is also read from the heap. */
static void try_payload(sn_bytes payload, sn_bytes others)
{
    sn_body body = {0};
    uint8_t *exact = fuzz_copy(payload);
    const sn_bytes places[SN_PLACE_COUNT] = {{exact, payload.size}, others, others};
    if (fuzz_accepted(sn_payload_read(&body, places, &fuzz_error)))
        for (size_t i = 0; i < body.tensor_count; i++)
            free(fuzz_copy(sn_tensor_bytes(&body.tensors[i])));
    sn_body_clear(&body);
    free(exact);
}

static uint32_t open_descriptors(void)
{
    uint32_t open = 0;
    for (int i = 0; i < 2 * MOST_FILES; i++)
        open |= (uint32_t)(fcntl(receiver.window.fd + i, F_GETFD) >= 0) << i;
    return open;
}

void fuzz_one(sn_bytes input)
{
    static sn_message message;
    sn_reader reader = sn_reader_of(input);
    envelope outside;
    sn_bytes packet;
    if (!sn_take_copy(&reader, sizeof outside, &outside) ||
        !sn_take(&reader, outside.packet_size < reader.left ? outside.packet_size : reader.left, &packet))
        return;
    connect_once();
    sn_bytes shared = {reader.at, reader.left};
    try_payload(shared, input);

    uint32_t open_before = open_descriptors();
    deliver(&outside, packet, shared);
    receiver.broken = false;
    if (fuzz_accepted(
            (outside.flags & IS_REPLY ? sn_receive_reply : sn_receive)(&receiver, &message, &fuzz_error)))
        pass_on(&message);
    sn_message_clear(&message);
    REQUIRE(open_descriptors() == open_before);
}
