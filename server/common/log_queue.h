/* The way from the log to standard error. A thread of its own does the writing, so that a reader who has
 * stopped, or a full disk, costs lines and holds up no request. */
#ifndef SN_COMMON_LOG_QUEUE_H
#define SN_COMMON_LOG_QUEUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Below PIPE_BUF, so that the lines of several processes never mix. */
enum { SN_MAX_LOG_LINE = 2048 };

/* Until then, and if no thread can be had, callers write their own lines. Call it before any other thread
 * starts, but after the sandbox, since Landlock confines only the threads that start later. */
void sn_log_queue_start(void);
/* One line, with its newline. False if it was dropped. */
bool sn_log_queue_push(const char *line, size_t size);
/* Waits until all has been written, for half a second at most. It also runs at exit. */
void sn_log_queue_flush(void);

/* The count of dropped lines that the log has yet to tell of. */
void sn_log_queue_add_losses(uint64_t lines);
uint64_t sn_log_queue_take_losses(void);

#endif
