/* The options that hold a word, a name, a key or a SPEC. Checking them first makes a wrong one a usage error,
 * whether or not the files and the daemon are there. */
#ifndef SN_CLIENT_CLI_VALUES_H
#define SN_CLIENT_CLI_VALUES_H

#include "client/cli/options.h"

/* Reads no file. Says what is wrong if it fails. */
bool values_check(const arguments *args, const command *cmd);

#endif
