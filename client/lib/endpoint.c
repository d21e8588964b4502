/* Finds the daemon, and how to trust it: from the options, the environment or a state folder. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "client/lib/internal.h"
#include "client/lib/url.h"
#include "proto/command.h"

#define PIN_FILE "tls.pin"
#define PIN_PREFIX "sha256//"

enum { MAX_STATE_FILE = 1024 };

#define fail_setting(client, ...)                                                                            \
    sn_client_fail(client, SEALNET_NOT_CONFIGURED, "not_configured", __VA_ARGS__)

static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *setting(const sealnet_client *client, sealnet_option option, const char *variable)
{
    const char *value = client->options[option];
    if (value)
        return *value ? value : NULL;
    return variable ? from_environment(variable) : NULL;
}

sealnet_status sn_setting_number(sealnet_client *client, long *out, sealnet_option option,
                                 const char *variable)
{
    const char *text = setting(client, option, variable);
    if (!text)
        return SEALNET_OK;
    char *end;
    *out = strtol(text, &end, 10);
    if (end == text || *end || *out < 0 || *out > INT_MAX)
        return fail_setting(client, variable ? variable : "timeout_ms",
                            "%s must be a whole number from 0 to %d",
                            variable ? variable : "the timeout, in milliseconds,", INT_MAX);
    return SEALNET_OK;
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
    if (size < 0 && cause == ENOENT && strcmp(name, PIN_FILE) == 0)
        return SEALNET_OK;
    if (size < 0) {
        client->miss = cause == ENOENT ? SN_MISS_UNSENT : SN_MISS_FINAL; /* the daemon may be starting */
        return fail_setting(client, "state_dir", "cannot read %s: %s%s", path, strerror(cause),
                            cause == ENOENT ? "; is sealnetd running on that folder?" : "");
    }
    sealnet_status status = copy_trimmed(client, out, text);
    explicit_bzero(text, sizeof text);
    return status;
}

/* Options win over the environment; within each, a value wins over a state folder. But any token wins over a
 * folder's, so that no tenant acts as the admin unawares. *out may be left NULL. Sets *used_folder if it
 * reads one. */
static sealnet_status look_up(sealnet_client *client, char **out, const char **used_folder,
                              sealnet_option option, const char *variable, const char *state_file)
{
    const char *value = client->options[option], *folder = client->options[SEALNET_OPT_STATE_DIR];
    if (!value && (!folder || option == SEALNET_OPT_TOKEN))
        value = from_environment(variable);
    if (!folder)
        folder = from_environment("SEALNET_STATE_DIR");
    if (value)
        return copy_trimmed(client, out, value);
    if (!folder)
        return SEALNET_OK;
    *used_folder = folder;
    return read_state_file(client, out, folder, state_file);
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
    char *url = endpoint->url;
    if (!url)
        return fail_setting(client, "url",
                            "no daemon is named: set SEALNET_URL and SEALNET_TOKEN, or SEALNET_STATE_DIR");
    for (size_t length = strlen(url); length && url[length - 1] == '/';)
        url[--length] = '\0';

    char *host = sn_url_host(url);
    const bool valid = host != NULL;
    endpoint->is_tls = sn_url_is_tls(url);
    endpoint->is_loopback = valid && is_loopback(host);
    curl_free(host);
    return valid ? SEALNET_OK
                 : fail_setting(client, "url", "the daemon's URL must look like " SN_URL_EXAMPLE);
}

static sealnet_status check_token(sealnet_client *client, const sn_endpoint *endpoint)
{
    const char *allow_http = setting(client, SEALNET_OPT_ALLOW_HTTP, "SEALNET_ALLOW_HTTP");
    if (!endpoint->token || !*endpoint->token)
        return SEALNET_OK;
    if (!sn_is_word(endpoint->token))
        return fail_setting(client, "token", "the token may hold only printable ASCII, with no spaces");
    if (!endpoint->is_tls && !endpoint->is_loopback && !(allow_http && strcmp(allow_http, "1") == 0))
        return fail_setting(client, "url",
                            "will not send a token in plain to %s: use https://, or set SEALNET_ALLOW_HTTP=1 "
                            "if you trust that network",
                            endpoint->url);
    return SEALNET_OK;
}

static sealnet_status find_file(sealnet_client *client, char **out, sealnet_option option,
                                const char *variable)
{
    const char *path = setting(client, option, variable);
    if (!path)
        return SEALNET_OK;
    if (access(path, R_OK) != 0)
        return fail_setting(client, variable, "cannot read %s (%s): %s", path, variable, strerror(errno));
    return (*out = strdup(path)) ? SEALNET_OK : sn_client_fail_memory(client);
}

/* `folder` is the state folder that gave the URL or the token, or NULL. */
static sealnet_status find_trust(sealnet_client *client, sn_endpoint *endpoint, const char *folder)
{
    const char *pin = setting(client, SEALNET_OPT_PIN, "SEALNET_PIN");
    sealnet_status status;

    if ((status = find_file(client, &endpoint->ca, SEALNET_OPT_CA, "SEALNET_CA")) ||
        (status =
             find_file(client, &endpoint->client_cert, SEALNET_OPT_CLIENT_CERT, "SEALNET_CLIENT_CERT")) ||
        (status = find_file(client, &endpoint->client_key, SEALNET_OPT_CLIENT_KEY, "SEALNET_CLIENT_KEY")))
        return status;
    if (!endpoint->is_tls && (pin || endpoint->ca || endpoint->client_cert))
        return fail_setting(client, "url",
                            "a pin, a CA or a client certificate is set, but %s has no TLS; use https://",
                            endpoint->url);
    if (endpoint->client_key && !endpoint->client_cert)
        return fail_setting(client, "SEALNET_CLIENT_CERT",
                            "a client key needs its certificate: set SEALNET_CLIENT_CERT");

    if (pin)
        status = copy_trimmed(client, &endpoint->pin, pin);
    else if (endpoint->is_tls && !endpoint->ca && folder)
        status = read_state_file(client, &endpoint->pin, folder, PIN_FILE);
    if (endpoint->pin && !sn_bytes_start_with(sn_text_bytes(endpoint->pin), PIN_PREFIX))
        return fail_setting(client, "SEALNET_PIN",
                            "a pin is the text of the daemon's " PIN_FILE ", which starts with " PIN_PREFIX);
    return status;
}

sealnet_status sn_endpoint_resolve(sealnet_client *client)
{
    sn_endpoint *endpoint = &client->endpoint;
    const char *folder = NULL;
    sealnet_status status;

    if (endpoint->url)
        return SEALNET_OK;
    if ((status = look_up(client, &endpoint->url, &folder, SEALNET_OPT_URL, "SEALNET_URL", "endpoint")) ||
        (status = check_url(client, endpoint)) ||
        (status =
             look_up(client, &endpoint->token, &folder, SEALNET_OPT_TOKEN, "SEALNET_TOKEN", "admin.token")) ||
        (status = check_token(client, endpoint)) || (status = find_trust(client, endpoint, folder)) ||
        (status = sn_setting_number(client, &endpoint->timeout_ms, SEALNET_OPT_TIMEOUT_MS, NULL)))
        sn_endpoint_clear(endpoint);
    return status;
}

void sn_endpoint_clear(sn_endpoint *endpoint)
{
    free(endpoint->url);
    sn_wipe_text(endpoint->token);
    free(endpoint->ca);
    free(endpoint->pin);
    free(endpoint->client_cert);
    free(endpoint->client_key);
    *endpoint = (sn_endpoint){0};
}
