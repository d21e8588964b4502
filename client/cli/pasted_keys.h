/* Public keys as people paste and save them: with spaces, line ends or a byte-order mark around them. */
#ifndef SN_CLIENT_CLI_PASTED_KEYS_H
#define SN_CLIENT_CLI_PASTED_KEYS_H

#include <jansson.h>

/* Cuts `text` short in place, and gives where its key starts. */
char *trim_key(char *text);
/* Trims the keys in a policy, in what a site accepts, or in a daemon's description, and gives it back. What
 * is not text is left for its parser to refuse. Accepts NULL. */
json_t *trim_keys(json_t *terms);

#endif
