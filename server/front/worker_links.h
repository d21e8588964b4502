/* The front's channels to workers, and the queue of calls at each session. Any thread may call it. */
#ifndef SN_FRONT_WORKER_LINKS_H
#define SN_FRONT_WORKER_LINKS_H

#include "server/front/keeper_link.h"
#include "server/front/table.h"

typedef struct sn_link sn_link; /* one session */
typedef struct sn_line sn_line; /* a channel to its worker, for one role */

typedef struct {
    pthread_mutex_t lock; /* over every link and line; never held while waiting for another process */
    sn_keeper_link *keeper;
    size_t queue_limit; /* calls that have one session's turn or wait for it */
    int epoll_fd; /* reports, as `u32`, the bucket of a line whose worker has gone: then call sn_links_sweep
                   */
    int timer_fd; /* makes it report SN_LINKS_COOL: then call sn_links_cool */
    bool cooling;
    sn_link *buckets[SN_TABLE_BUCKETS];
} sn_links;

SN_MUST_USE sn_status sn_links_start(sn_links *out, sn_keeper_link *keeper, int connections, sn_error *error);
/* Lets go of the bucket's lines whose workers have gone. */
void sn_links_sweep(sn_links *links, size_t bucket);
/* Gives back the pages of large bodies once they have lain unused for a second or two. To do so after each
 * call would cost a busy session more than receiving the body does. */
void sn_links_cool(sn_links *links);

enum { SN_LINKS_COOL = SN_TABLE_BUCKETS };

/* A slot of a line's window, which one call has to itself. All zeros is none. */
typedef struct {
    sn_line *line;
    uint8_t *data; /* SN_SLOT_SIZE bytes */
    size_t used;   /* from the start; wiped when the slot is given back */
} sn_slot;

/* One call's dealings with a session. All zeros is none. */
typedef struct {
    sn_links *links;
    sn_link *link;
    sn_role role;
    sn_slot slot;  /* the caller may receive a body into it, and add the size to `used` */
    sn_line *line; /* the one that was called, held for as long as the reply is */
} sn_visit;

/* Waits for nothing, and refuses a session whose queue is full. With `wants_slot`, takes a slot if the
 * session has a line with one free. End the visit whatever the result. */
SN_MUST_USE sn_status sn_visit_begin(sn_visit *out, sn_links *links, const char *session, sn_role role,
                                     bool wants_slot, sn_error *error);
/* Calls get the session's turn in the order in which they ask. Fails at once if the queue is full. */
SN_MUST_USE sn_status sn_visit_take_turn(sn_visit *visit, sn_error *error);
void sn_visit_pass_turn(sn_visit *visit);
/* During the turn: calls the worker, connecting through the keeper if need be. Clear `reply`, which starts
 * empty, before the visit ends. */
SN_MUST_USE sn_status sn_visit_call(sn_visit *visit, const sn_caller *caller, sn_outgoing request,
                                    sn_message *reply, sn_error *error);
void sn_visit_end(sn_visit *visit);

#endif
