/* The daemon's log: logfmt lines on standard error (docs/monitoring.md). Never give it a tensor, a loss, a
 * token or a body. Any thread may call it. */
#ifndef SN_COMMON_LOG_H
#define SN_COMMON_LOG_H

#include <stdbool.h>

typedef enum { SN_LOG_ERROR, SN_LOG_WARNING, SN_LOG_INFO, SN_LOG_DEBUG } sn_log_level;
extern const char *const sn_log_level_names[]; /* ended by NULL */

/* Names this process in every later line. Call both before any thread starts. */
void sn_log_start(const char *process);
void sn_log_set_level(sn_log_level level);
bool sn_log_wants(sn_log_level level);

/* `fields` is a name, its value, and so on, ended by NULL. One with an empty value is left out. Values are
 * quoted and escaped, so that no text can forge a field or a line. */
void sn_log_event(sn_log_level level, const char *message, const char *const *fields);

void sn_log_at(sn_log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define sn_log_error(...) sn_log_at(SN_LOG_ERROR, __VA_ARGS__)
#define sn_log_warning(...) sn_log_at(SN_LOG_WARNING, __VA_ARGS__)
#define sn_log(...) sn_log_at(SN_LOG_INFO, __VA_ARGS__)

#endif
