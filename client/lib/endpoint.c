/* Finds the daemon: from the options, the environment or a state folder. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "client/lib/internal.h"

enum { MAX_STATE_FILE = 1024 };

#define fail_setting(client, ...)                                                                            \
    sn_client_fail(client, SEALNET_NOT_CONFIGURED, "not_configured", __VA_ARGS__)

static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static sealnet_status copy_trimmed(sealnet_client *client, char **out, const char *text)
{
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t length = strlen(text);
    while (length && strchr(blanks, text[length - 1]))
        length--;
    return (*out = strndup(text, length)) ? SEALNET_OK : sn_client_fail_memory(client);
}

static sealnet_status read_state_file(sealnet_client *client, char **out, const char *folder,
                                      const char *name)
{
    char path[PATH_MAX], text[MAX_STATE_FILE] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? -1 : read(file, text, sizeof text - 1);
    int cause = errno;
    if (file >= 0)
        close(file);
    if (size < 0)
        return fail_setting(client, "state_dir", "cannot read %s: %s%s", path, strerror(cause),
                            cause == ENOENT ? "; is sealnetd running on that folder?" : "");
    sealnet_status status = copy_trimmed(client, out, text);
    explicit_bzero(text, sizeof text);
    return status;
}

/* Options win over the environment; within each, a value wins over a state folder. *out may be left NULL. */
static sealnet_status look_up(sealnet_client *client, char **out, sealnet_option option, const char *variable,
                              const char *state_file)
{
    const char *value = client->options[option], *folder = client->options[SEALNET_OPT_STATE_DIR];
    if (!value && !folder) {
        value = from_environment(variable);
        folder = from_environment("SEALNET_STATE_DIR");
    }
    if (value)
        return copy_trimmed(client, out, value);
    return folder ? read_state_file(client, out, folder, state_file) : SEALNET_OK;
}

static bool is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

static sealnet_status check_url(sealnet_client *client, sn_endpoint *endpoint)
{
    char *url = endpoint->url, *host = NULL;
    if (!url)
        return fail_setting(client, "url",
                            "no daemon is named: set SEALNET_URL and SEALNET_TOKEN, or SEALNET_STATE_DIR");
    for (size_t length = strlen(url); length && url[length - 1] == '/';)
        url[--length] = '\0';

    CURLU *parts = curl_url();
    bool valid = (strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0) &&
                 sn_is_word(url) && !strpbrk(url, "@?#") &&
                 curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK &&
                 curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    endpoint->is_loopback = valid && is_loopback(host);
    curl_free(host);
    curl_url_cleanup(parts);
    return valid ? SEALNET_OK
                 : fail_setting(client, "url", "the daemon's URL must look like http://127.0.0.1:7878");
}

static sealnet_status read_timeout(sealnet_client *client, long *milliseconds)
{
    const char *text = client->options[SEALNET_OPT_TIMEOUT_MS];
    if (!text)
        return SEALNET_OK;
    char *end;
    *milliseconds = strtol(text, &end, 10);
    if (end == text || *end || *milliseconds < 0 || *milliseconds > INT_MAX)
        return fail_setting(client, "timeout_ms", "the timeout must be 0 to %d milliseconds", INT_MAX);
    return SEALNET_OK;
}

sealnet_status sn_endpoint_resolve(sealnet_client *client)
{
    sn_endpoint *endpoint = &client->endpoint;
    sealnet_status status;

    if (endpoint->url)
        return SEALNET_OK;
    if ((status = look_up(client, &endpoint->url, SEALNET_OPT_URL, "SEALNET_URL", "endpoint")) ||
        (status = check_url(client, endpoint)) ||
        (status = look_up(client, &endpoint->token, SEALNET_OPT_TOKEN, "SEALNET_TOKEN", "admin.token")) ||
        (status = read_timeout(client, &endpoint->timeout_ms)))
        goto failed;
    if (!endpoint->token || sn_is_word(endpoint->token))
        return SEALNET_OK;
    status = fail_setting(client, "token", "the token may hold only printable ASCII, with no spaces");
failed:
    sn_endpoint_clear(endpoint);
    return status;
}

void sn_endpoint_clear(sn_endpoint *endpoint)
{
    free(endpoint->url);
    sn_wipe_text(endpoint->token);
    *endpoint = (sn_endpoint){0};
}
