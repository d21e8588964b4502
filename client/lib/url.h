/* The form of a daemon's URL. It is a header because the library hides its symbols from the command line. */
#ifndef SN_CLIENT_LIB_URL_H
#define SN_CLIENT_LIB_URL_H

#include <curl/curl.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "proto/command.h"

#define SN_URL_EXAMPLE "http://127.0.0.1:7878"

static inline bool sn_url_is_tls(const char *url)
{
    return strncasecmp(url, "https://", 8) == 0;
}

/* Its host, for curl_free, or NULL if it is no such URL. */
static inline char *sn_url_host(const char *url)
{
    char *host = NULL;
    if (!sn_is_word(url) || strpbrk(url, "@?#") ||
        (!sn_url_is_tls(url) && strncasecmp(url, "http://", 7) != 0))
        return NULL;
    CURLU *parts = curl_url();
    if (curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK)
        curl_url_get(parts, CURLUPART_HOST, &host, 0);
    curl_url_cleanup(parts);
    return host;
}

#endif
