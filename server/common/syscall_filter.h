/* The system calls that a worker and the front may make. Any other kills the whole process with SIGSYS. */
#ifndef SN_COMMON_SYSCALL_FILTER_H
#define SN_COMMON_SYSCALL_FILTER_H

#include <stdbool.h>

#include "proto/error.h"

typedef enum { SN_FILTER_WORKER, SN_FILTER_FRONT } sn_filter;

bool sn_filter_available(void);
/* Binds every thread of the process, for good. */
SN_MUST_USE sn_status sn_filter_enter(sn_filter filter, sn_error *error);

#endif
