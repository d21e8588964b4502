/* The keeper's child processes. Each is a program of its own, so that it inherits no key. */
#ifndef SN_KEEPER_CHILD_H
#define SN_KEEPER_CHILD_H

#include <limits.h>
#include <sys/types.h>

#include "server/common/channel.h"

typedef struct {
    const char *name;
    char path[PATH_MAX];
} sn_program;

/* All zeros is none. */
typedef struct {
    const sn_program *program;
    pid_t pid;
    sn_channel channel;
} sn_child;

/* Looks beside this executable, as it lies in a build folder or once installed. */
SN_MUST_USE sn_status sn_program_find(sn_program *out, const char *name, sn_error *error);

/* The kernel kills a child when the *thread* that started it ends. So call this only from a thread that lasts
 * as long as the daemon. */
SN_MUST_USE sn_status sn_child_spawn(sn_child *out, const sn_program *program, sn_error *error);
bool sn_child_has_ended(const sn_child *child);
/* Tells the child to wipe its memory and exit, without waiting. */
void sn_child_dismiss(const sn_child *child);
/* Dismisses it, kills it if it lingers, and reaps it. Accepts none. */
void sn_child_stop(sn_child *child);

#endif
