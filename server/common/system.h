/* Descriptors, and the start that every process of the daemon makes.
 *
 * Each process keeps its standard streams open, so throughout the server the descriptor 0 means "none", and a
 * struct of zeros holds nothing. */
#ifndef SN_COMMON_SYSTEM_H
#define SN_COMMON_SYSTEM_H

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/types.h>

#include "proto/buffer.h"

/* Where the front and a worker find their channel to the keeper. */
enum { SN_KEEPER_FD = 3 };

/* `return sn_fail_system(error, "start a worker")`, with the reason from errno. */
#define sn_fail_system(error, action)                                                                        \
    sn_fail(error, SN_UNAVAILABLE, "system_error", NULL, "cannot %s: %s", action, strerror(errno))

/* Closes `*fd`, unless it is 0, and makes it 0. */
void sn_fd_close(int *fd);
/* Gives `*fd` to the caller, and makes it 0. */
int sn_fd_take(int *fd);
SN_MUST_USE sn_status sn_fd_write(int fd, sn_bytes bytes, sn_error *error);
sn_sink sn_fd_sink(int *fd);

/* poll, with no time limit. Waking a sleeping core can take longer than a small call does. So if the last
 * wait was short, which `was_short` remembers, it watches for a moment before it sleeps, yielding to whoever
 * needs the core. */
int sn_poll_eagerly(struct pollfd *waits, nfds_t count, bool *was_short);

/* The columns of /proc/PID/statm. Reserved memory is private and writable, whether touched or not. */
typedef enum { SN_MEMORY_MAPPED = 0, SN_MEMORY_RESIDENT = 1, SN_MEMORY_RESERVED = 5 } sn_memory_kind;
/* In bytes; 0 if the process has gone, or there is no /proc. */
size_t sn_process_memory(pid_t pid, sn_memory_kind kind);

/* Readies the log and the libraries, and turns off core dumps and tracing. False if the process must not go
 * on. */
SN_MUST_USE bool sn_process_start(const char *name);
/* The same for the front or a worker, which from now on also dies with the keeper. */
SN_MUST_USE bool sn_child_start(const char *name);

#endif
