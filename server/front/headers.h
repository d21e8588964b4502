/* Reading the values of HTTP headers. Each accepts NULL, for a header that is absent. */
#ifndef SN_FRONT_HEADERS_H
#define SN_FRONT_HEADERS_H

#include <stdbool.h>

/* The token of an Authorization header, or NULL. */
const char *sn_bearer_token(const char *authorization);
/* Whether a Content-Type is this one, whatever its case and parameters. */
bool sn_is_media_type(const char *content_type, const char *type);
/* The weight that an Accept header gives to just this type, from 0 to 1; 0 if it is not named. */
double sn_accept_weight(const char *accept, const char *type);

#endif
