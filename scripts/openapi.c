/* Prints the OpenAPI document that this build would serve. */
#include <stdio.h>

#include "proto/openapi/openapi.h"

int main(void)
{
    json_t *document;
    sn_error error;

    if (sn_openapi_document(&document, &error) != SN_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const int failed = json_dumpf(document, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
    json_decref(document);
    return failed || putchar('\n') == EOF || fflush(stdout) != 0;
}
