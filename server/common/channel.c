#include "server/common/channel.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/common/system.h"

typedef union {
    struct cmsghdr alignment;
    uint8_t bytes[CMSG_SPACE(SN_FD_COUNT * sizeof(int))];
} control_data;

_Static_assert(sizeof(sn_session_terms) <= SN_MAX_NOTE, "the largest note must fit");

static sn_status fail_gone(sn_channel *channel, sn_error *error)
{
    channel->broken = true;
    return sn_fail(error, SN_UNAVAILABLE, "process_ended", NULL,
                   "a process of the daemon has ended; try again");
}

static sn_status fail_framing(sn_channel *channel, sn_error *error)
{
    channel->broken = true;
    return sn_fail_message(error);
}

static uint8_t *use_room(sn_channel *channel, const sn_header *header)
{
    if (header->payload_size > channel->room_used)
        channel->room_used = header->payload_size;
    return channel->window.data + header->room.offset;
}

sn_status sn_channel_pair(sn_channel *out, int *peer, sn_error *error)
{
    int ends[2];

    *out = (sn_channel){0};
    *peer = 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return sn_fail_system(error, "make a channel");
    out->fd = ends[0];
    *peer = ends[1];
    return SN_OK;
}

sn_status sn_channel_adopt(sn_channel *out, sn_message *message, sn_error *error)
{
    *out = (sn_channel){0};
    if (!message->fds[SN_FD_SOCKET] || !message->fds[SN_FD_WINDOW])
        return sn_fail_message(error);
    sn_status status = sn_region_map_window(&out->window, sn_fd_take(&message->fds[SN_FD_WINDOW]), error);
    if (status != SN_OK)
        return status;
    sn_fd_close(&out->window.fd);
    out->fd = sn_fd_take(&message->fds[SN_FD_SOCKET]);
    return SN_OK;
}

void sn_channel_close(sn_channel *channel)
{
    sn_fd_close(&channel->fd);
    sn_region_free(&channel->window);
    channel->broken = false;
}

/* ---- Sending ---- */

static sn_status send_packet(sn_channel *channel, sn_header *header, sn_bytes note, sn_bytes payload,
                             const int fds[SN_FD_COUNT], sn_error *error)
{
    struct iovec parts[] = {
        {header, sizeof *header}, {(void *)note.data, note.size}, {(void *)payload.data, payload.size}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = sizeof parts / sizeof *parts};
    control_data control = {.bytes = {0}};
    size_t fds_size = 0;

    for (int use = 0; use < SN_FD_COUNT; use++) {
        if (!fds[use])
            continue;
        header->fd_mask |= 1U << use;
        memcpy(control.bytes + CMSG_LEN(fds_size), &fds[use], sizeof(int));
        fds_size += sizeof(int);
    }
    if (fds_size) {
        control.alignment.cmsg_len = CMSG_LEN(fds_size);
        control.alignment.cmsg_level = SOL_SOCKET;
        control.alignment.cmsg_type = SCM_RIGHTS;
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(fds_size);
    }
    while (sendmsg(channel->fd, &packet, MSG_NOSIGNAL) < 0) {
        if (errno == EPIPE || errno == ECONNRESET || errno == ECONNREFUSED)
            return fail_gone(channel, error);
        if (errno != EINTR)
            return sn_fail_system(error, "send a message");
    }
    return SN_OK;
}

static sn_status write_own_file(sn_region *file, const sn_payload *payload, sn_error *error)
{
    sn_status status = sn_payload_write(sn_fd_sink(&file->fd), payload, error);

    return status == SN_OK ? sn_region_freeze(file, error) : status;
}

static sn_status open_pipe(int *reading, int *writing, size_t size, sn_error *error)
{
    int ends[2];

    if (size > SN_MAX_MODEL_BODY)
        return sn_fail(error, SN_TOO_LARGE, "too_large", NULL, "the reply would take more than %zu bytes",
                       (size_t)SN_MAX_MODEL_BODY);
    if (pipe2(ends, O_CLOEXEC) != 0)
        return sn_fail_system(error, "make a pipe");
    *reading = ends[0];
    *writing = ends[1];
    return SN_OK;
}

/* Writing fails only once the receiver has given the message up, so it must not be told of that again. */
static void fill_pipe(int writing, const sn_payload *payload)
{
    sn_error ignored;
    sn_status status = sn_payload_write(sn_fd_sink(&writing), payload, &ignored);

    (void)status;
}

sn_status sn_send(sn_channel *channel, const sn_outgoing *message, sn_error *error)
{
    uint8_t small[SN_MAX_PACKET];
    size_t small_size = 0;
    sn_payload payload = {.body = message->body, .window = &channel->window, .file = message->file};
    sn_region own_file = {0}; /* or a pipe's reading end */
    int own_pipe = 0;
    sn_header header = {.kind = message->kind,
                        .command = message->command,
                        .note_size = message->note.size,
                        .room = message->room};

    sn_status status = sn_payload_measure(&payload, error);
    if (status != SN_OK)
        goto done;
    header.payload_size = payload.size;
    if (payload.size <= sizeof small - sizeof header - message->note.size) {
        small_size = payload.size;
        status = sn_payload_write(sn_span_sink(&(sn_span){small, small_size}), &payload, error);
    } else if (payload.size <= message->room.size) {
        header.carrier = SN_PAYLOAD_IN_ROOM;
        sn_span room = {use_room(channel, &header), payload.size};
        status = sn_payload_write(sn_span_sink(&room), &payload, error);
    } else if (sn_region_new_file(&own_file, &(sn_error){0}) == SN_OK) {
        header.carrier = SN_PAYLOAD_IN_OWN_FILE;
        status = write_own_file(&own_file, &payload, error);
    } else {
        header.carrier = SN_PAYLOAD_IN_PIPE;
        status = open_pipe(&own_file.fd, &own_pipe, payload.size, error);
    }
    if (status == SN_OK) {
        const int fds[SN_FD_COUNT] = {[SN_FD_PAYLOAD] = own_file.fd,
                                      [SN_FD_FILE] = message->file ? message->file->fd : 0,
                                      [SN_FD_SOCKET] = message->socket,
                                      [SN_FD_WINDOW] = message->window,
                                      [SN_FD_OUTPUT] = message->output};
        status = send_packet(channel, &header, message->note, (sn_bytes){small, small_size}, fds, error);
    }
done:
    sodium_memzero(small, small_size);
    sn_region_free(&own_file);
    if (status == SN_OK && own_pipe)
        fill_pipe(own_pipe, &payload);
    sn_fd_close(&own_pipe);
    sn_buffer_free(&payload.fields);
    return status;
}

void sn_answer(sn_channel *channel, sn_status status, sn_outgoing reply, sn_error *error)
{
    sn_error text = {0};

    reply.kind = SN_MSG_DONE;
    if (status == SN_OK && sn_send(channel, &reply, error) == SN_OK)
        return;
    /* Built afresh, so that no stale byte of the stack travels behind a terminator. */
    text.status = error->status;
    memcpy(text.code, error->code, strnlen(error->code, sizeof text.code - 1));
    memcpy(text.field, error->field, strnlen(error->field, sizeof text.field - 1));
    memcpy(text.message, error->message, strnlen(error->message, sizeof text.message - 1));
    if (sn_send(channel, &(sn_outgoing){.kind = SN_MSG_FAILED, .note = SN_NOTE(text)}, error) != SN_OK)
        channel->broken = true;
}

/* ---- Receiving ---- */

/* Files the descriptors by their use, and closes any beyond. False unless they are those of the mask. */
static bool take_fds(sn_message *message, struct msghdr *packet, uint32_t mask)
{
    const struct cmsghdr *rights = CMSG_FIRSTHDR(packet);
    bool expected = mask < 1U << SN_FD_COUNT;

    if (!rights || rights->cmsg_level != SOL_SOCKET || rights->cmsg_type != SCM_RIGHTS)
        return mask == 0;
    for (size_t at = CMSG_LEN(0); at + sizeof(int) <= rights->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, (const uint8_t *)rights + at, sizeof fd);
        expected = expected && mask != 0;
        if (expected) {
            message->fds[__builtin_ctz(mask)] = fd;
            mask &= mask - 1;
        } else {
            sn_fd_close(&fd);
        }
    }
    return expected && mask == 0;
}

static sn_status receive_packet(sn_channel *channel, sn_header *header, sn_message *out, sn_error *error)
{
    control_data control;
    struct iovec parts[] = {{header, sizeof *header}, {out->packet, sizeof out->packet}};
    struct msghdr packet = {
        .msg_iov = parts, .msg_iovlen = 2, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t size;

    while ((size = recvmsg(channel->fd, &packet, MSG_CMSG_CLOEXEC)) < 0)
        if (errno != EINTR)
            return fail_gone(channel, error);
    bool has_its_fds = take_fds(out, &packet, header->fd_mask);
    if (size == 0)
        return fail_gone(channel, error);
    if ((size_t)size < sizeof *header)
        return fail_framing(channel, error);
    out->packet_size = size - sizeof *header;
    if (packet.msg_flags & MSG_CTRUNC)
        return sn_fail(error, SN_UNAVAILABLE, "too_many_files", NULL, "too many files are open; try again");
    return has_its_fds && !(packet.msg_flags & MSG_TRUNC) ? SN_OK : fail_framing(channel, error);
}

static bool is_well_framed(const sn_header *header, const sn_message *message, size_t window_size)
{
    if (header->kind < SN_MSG_DONE || header->kind >= SN_MSG_KIND_END || header->command >= SN_CMD_COUNT ||
        header->note_size > message->packet_size || header->room.offset > window_size ||
        header->room.size > window_size - header->room.offset)
        return false;

    size_t rest = message->packet_size - header->note_size;
    bool has_own_file = message->fds[SN_FD_PAYLOAD] != 0;
    switch (header->carrier) {
    case SN_PAYLOAD_IN_PACKET:
        return !has_own_file && rest == header->payload_size;
    case SN_PAYLOAD_IN_ROOM:
        return !has_own_file && rest == 0 && header->payload_size > 0 &&
               header->payload_size <= header->room.size;
    case SN_PAYLOAD_IN_OWN_FILE:
        return has_own_file && rest == 0;
    case SN_PAYLOAD_IN_PIPE:
        return has_own_file && rest == 0 && header->payload_size <= SN_MAX_MODEL_BODY;
    default:
        return false;
    }
}

/* Closes the pipe whatever happens, which frees the sender. */
static sn_status drain_pipe(sn_channel *channel, size_t left, sn_message *out, sn_error *error)
{
    sn_status status = sn_region_new_file(&out->payload, error);

    fcntl(out->fds[SN_FD_PAYLOAD], F_SETPIPE_SZ, 1 << 20); /* only to take turns less often */
    while (status == SN_OK && left > 0) {
        ssize_t moved = splice(out->fds[SN_FD_PAYLOAD], NULL, out->payload.fd, NULL, left, 0);
        if (moved > 0)
            left -= moved;
        else if (moved == 0)
            status = fail_gone(channel, error);
        else if (errno != EINTR)
            status = sn_fail_system(error, "receive a message");
    }
    sn_fd_close(&out->fds[SN_FD_PAYLOAD]);
    return status == SN_OK ? sn_region_freeze(&out->payload, error) : status;
}

static sn_status read_body(sn_channel *channel, const sn_header *header, sn_message *out, sn_error *error)
{
    sn_bytes payload = {out->packet + header->note_size, header->payload_size};
    sn_status status = SN_OK;

    if (header->carrier == SN_PAYLOAD_IN_ROOM) {
        payload.data = use_room(channel, header);
    } else if (header->carrier == SN_PAYLOAD_IN_OWN_FILE) {
        status = sn_region_map_file(&out->payload, sn_fd_take(&out->fds[SN_FD_PAYLOAD]), error);
        payload = sn_region_bytes(&out->payload);
    } else if (header->carrier == SN_PAYLOAD_IN_PIPE) {
        status = drain_pipe(channel, header->payload_size, out, error);
        payload = sn_region_bytes(&out->payload);
    }
    if (status == SN_OK && out->fds[SN_FD_FILE])
        status = sn_region_map_file(&out->file, sn_fd_take(&out->fds[SN_FD_FILE]), error);
    if (status != SN_OK)
        return status;

    const sn_bytes places[SN_PLACE_COUNT] = {[SN_IN_PAYLOAD] = payload,
                                             [SN_IN_WINDOW] = sn_region_bytes(&channel->window),
                                             [SN_IN_FILE] = sn_region_bytes(&out->file)};
    return sn_payload_read(&out->body, places, error);
}

static void make_empty(sn_message *message)
{
    memset(message, 0, offsetof(sn_message, packet));
}

sn_status sn_receive(sn_channel *channel, sn_message *out, sn_error *error)
{
    sn_header header = {0};

    make_empty(out);
    sn_status status = receive_packet(channel, &header, out, error);
    if (status != SN_OK)
        return status;
    if (!is_well_framed(&header, out, channel->window.size))
        return fail_framing(channel, error);
    out->kind = header.kind;
    out->command = header.command;
    out->room = header.room;
    out->note = (sn_bytes){out->packet, header.note_size};
    return read_body(channel, &header, out, error);
}

sn_status sn_receive_reply(sn_channel *channel, sn_message *out, sn_error *error)
{
    sn_status status = sn_receive(channel, out, error);
    sn_error told;

    if (status != SN_OK || out->kind == SN_MSG_DONE)
        return status;
    if (out->kind != SN_MSG_FAILED || sn_message_note(&told, sizeof told, out, error) != SN_OK ||
        told.status < SN_INVALID || told.status > SN_UNAVAILABLE)
        return fail_framing(channel, error);
    told.code[sizeof told.code - 1] = told.field[sizeof told.field - 1] = '\0';
    return sn_fail(error, told.status, told.code, told.field, "%.*s", (int)sizeof told.message - 1,
                   told.message);
}

sn_status sn_call(sn_channel *channel, const sn_outgoing *request, sn_message *reply, sn_error *error)
{
    sn_message unwanted;
    sn_message *target = reply ? reply : &unwanted;

    make_empty(target);
    sn_status status = sn_send(channel, request, error);
    if (status == SN_OK)
        status = sn_receive_reply(channel, target, error);
    if (!reply)
        sn_message_clear(&unwanted);
    return status;
}

sn_status sn_message_note(void *out, size_t size, const sn_message *message, sn_error *error)
{
    if (message->note.size != size || !message->note.data)
        return sn_fail_message(error);
    memcpy(out, message->note.data, size);
    return SN_OK;
}

void sn_message_clear(sn_message *message)
{
    sn_body_clear(&message->body);
    sn_region_free(&message->file);
    sn_region_free(&message->payload);
    for (int use = 0; use < SN_FD_COUNT; use++)
        sn_fd_close(&message->fds[use]);
    sodium_memzero(message->packet, message->packet_size);
    make_empty(message);
}
