/* The daemon's log, on standard error. Never give it a tensor, a loss, a token or a body. */
#ifndef SN_COMMON_LOG_H
#define SN_COMMON_LOG_H

/* Names this process in every later line. Call it before any thread starts. */
void sn_log_start(const char *process);
/* One line, in one write. Control bytes are replaced, so that no text can forge a line. */
void sn_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
