/* Landlock: the kernel's refusal of files, TCP ports and other processes, whatever system call asks. */
#ifndef SN_COMMON_LANDLOCK_H
#define SN_COMMON_LANDLOCK_H

#include <stdbool.h>

#include "proto/error.h"

bool sn_landlock_available(void);
/* Gives up every right that the running kernel knows, for this thread and those that it starts.
 * Descriptors that are open, or arrive later, keep working. */
SN_MUST_USE sn_status sn_landlock_enter(sn_error *error);

#endif
