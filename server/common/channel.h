/* Messages between two processes that distrust each other. A message is one packet: a header, a note (a small
 * struct from protocol.h), and descriptors. Its body rides in the packet if small, else in the channel's
 * window, else in a frozen file of its own. A worker may make no file, since one would hold memory past its
 * cap, so it sends such a body through a pipe and the receiver makes the file. */
#ifndef SN_COMMON_CHANNEL_H
#define SN_COMMON_CHANNEL_H

#include "server/common/payload.h"
#include "server/common/protocol.h"

enum { SN_MAX_PACKET = 16 << 10, SN_MAX_NOTE = 4 << 10 };

typedef struct {
    int fd;
    sn_region window;   /* may be none */
    size_t room_used;   /* the largest payload in a room, sent or received, since this was last zeroed */
    atomic_bool broken; /* the peer has gone, or has broken the framing */
} sn_channel;

typedef enum { SN_FD_PAYLOAD, SN_FD_FILE, SN_FD_SOCKET, SN_FD_WINDOW, SN_FD_OUTPUT, SN_FD_COUNT } sn_fd_use;

/* A part of the window that is set aside for one request's payload, and then for its reply's. */
typedef struct {
    uint64_t offset, size;
} sn_room;

typedef enum {
    SN_PAYLOAD_IN_PACKET,
    SN_PAYLOAD_IN_ROOM,
    SN_PAYLOAD_IN_OWN_FILE,
    SN_PAYLOAD_IN_PIPE
} sn_payload_carrier;

typedef struct {
    uint32_t kind, command;
    uint32_t fd_mask; /* a bit for each sn_fd_use that is attached, in that order */
    uint32_t carrier;
    uint64_t note_size, payload_size;
    sn_room room;
} sn_header;

/* A message to send. It borrows everything, and all but `kind` is optional. */
typedef struct {
    sn_message_kind kind;
    sn_command command;
    sn_bytes note;
    const sn_body *body;
    const sn_region *file; /* frozen. Tensors that lie in it, or in the window, are not copied */
    int socket, window, output;
    sn_room room;
} sn_outgoing;

#define SN_NOTE(object) ((sn_bytes){(const uint8_t *)&(object), sizeof(object)})

/* A message received. It owns its descriptors; take one with sn_fd_take. All zeros is an empty message. */
typedef struct {
    sn_message_kind kind;
    sn_command command;
    sn_room room;
    sn_bytes note;
    sn_body body;
    sn_region file, payload;
    int fds[SN_FD_COUNT];
    size_t packet_size;
    _Alignas(64) uint8_t packet[SN_MAX_PACKET];
} sn_message;

/* Makes a channel, and the descriptor of its other end. */
SN_MUST_USE sn_status sn_channel_pair(sn_channel *out, int *peer, sn_error *error);
/* Makes a channel of the socket and window that a message brought. */
SN_MUST_USE sn_status sn_channel_adopt(sn_channel *out, sn_message *message, sn_error *error);
void sn_channel_close(sn_channel *channel);

/* After a failure the peer has received nothing. */
SN_MUST_USE sn_status sn_send(sn_channel *channel, const sn_outgoing *message, sn_error *error);
/* Waits for a message. `out` need not be initialised; clear it afterwards, whatever the result. */
SN_MUST_USE sn_status sn_receive(sn_channel *channel, sn_message *out, sn_error *error);
/* The same for a reply. SN_MSG_FAILED becomes this call's failure. */
SN_MUST_USE sn_status sn_receive_reply(sn_channel *channel, sn_message *out, sn_error *error);
/* Sends a request and receives its reply. `reply` may be NULL; otherwise clear it afterwards. */
SN_MUST_USE sn_status sn_call(sn_channel *channel, const sn_outgoing *request, sn_message *reply,
                              sn_error *error);
/* Answers a request: with `reply` if `status` is SN_OK and it can be sent, and else with the error. */
void sn_answer(sn_channel *channel, sn_status status, sn_outgoing reply, sn_error *error);

/* Copies the note, which must have just this size. The caller checks its fields. */
SN_MUST_USE sn_status sn_message_note(void *out, size_t size, const sn_message *message, sn_error *error);
/* Wipes and releases what the message holds. */
void sn_message_clear(sn_message *message);

#endif
