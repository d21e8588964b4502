/* What a model file's signer says of the privacy that was spent on it. */
#ifndef SN_CLIENT_CLI_OWNER_STATEMENT_H
#define SN_CLIENT_CLI_OWNER_STATEMENT_H

#include "client/cli/owner/model_file.h"

/* A new object with `jobs` and `other_training`, or NULL if the file is unsigned or states nothing. */
json_t *statement_of(const model_file *file);
/* Prints an object as print_fields does, and then its `privacy` in words. */
void statement_print_with_fields(json_t *facts);

#endif
