#include "server/front/headers.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t");
}

const char *sn_bearer_token(const char *authorization)
{
    static const char scheme[] = "Bearer ";

    if (!authorization || strncasecmp(authorization, scheme, sizeof scheme - 1) != 0)
        return NULL;
    return skip_spaces(authorization + sizeof scheme - 1);
}

bool sn_is_media_type(const char *content_type, const char *type)
{
    if (!content_type)
        return false;
    content_type = skip_spaces(content_type);
    return strcspn(content_type, " \t;,") == strlen(type) &&
           strncasecmp(content_type, type, strlen(type)) == 0;
}

double sn_accept_weight(const char *accept, const char *type)
{
    while (accept && !sn_is_media_type(accept, type))
        if ((accept = strchr(accept, ',')))
            accept++;
    if (!accept)
        return 0;
    for (accept += strcspn(accept, ";,"); *accept == ';'; accept += strcspn(accept, ";,")) {
        accept = skip_spaces(accept + 1);
        if (strncasecmp(accept, "q=", 2) == 0)
            return strtod(accept + 2, NULL);
    }
    return 1;
}
