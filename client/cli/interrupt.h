/* Ctrl-C, SIGTERM and SIGHUP as a request to wind up. The same signal a second time ends the program. */
#ifndef SN_CLIENT_CLI_INTERRUPT_H
#define SN_CLIENT_CLI_INTERRUPT_H

#include <stdbool.h>

/* Call before making anything that must be cleaned up. Also lets a closed pipe fail the write, not the
 * program. */
void interrupt_defer(void);
bool interrupt_requested(void);
/* Standard output's reader has gone, so the program is to end by SIGPIPE once it has cleaned up. */
void interrupt_note_closed_pipe(void);
/* Ends the program by the deferred signal, if one came, so that a calling shell stops too. */
void interrupt_pass_on(void);

#endif
