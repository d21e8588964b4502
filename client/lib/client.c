/* The client handle: its options and its last error. */
#include <pthread.h>
#include <stdlib.h>

#include "client/lib/internal.h"

const char *sealnet_version(void)
{
    return SN_VERSION;
}

static void start_libraries(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    json_object_seed(0);
}

sealnet_client *sealnet_client_new(void)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_libraries);

    sealnet_client *client = calloc(1, sizeof *client);
    if (client && !(client->curl = curl_easy_init())) {
        free(client);
        return NULL;
    }
    return client;
}

sealnet_status sealnet_client_set(sealnet_client *client, sealnet_option option, const char *value)
{
    if (!client)
        return SEALNET_BAD_ARGUMENT;
    client->error = (sn_error){0};
    if (option < SEALNET_OPT_URL || (int)option >= SN_OPTION_END)
        return sn_client_fail_argument(client, "option", "libsealnet %s has no option %d", SN_VERSION,
                                       (int)option);
    char *copy = value ? strdup(value) : NULL;
    if (value && !copy)
        return sn_client_fail_memory(client);
    sn_wipe_text(client->options[option]);
    client->options[option] = copy;
    sn_endpoint_clear(&client->endpoint);
    return SEALNET_OK;
}

void sealnet_client_free(sealnet_client *client)
{
    if (!client)
        return;
    for (size_t i = 0; i < SN_OPTION_END; i++)
        sn_wipe_text(client->options[i]);
    sn_endpoint_clear(&client->endpoint);
    curl_easy_cleanup(client->curl);
    free(client);
}

const char *sealnet_error_message(const sealnet_client *client)
{
    return client ? client->error.message : "there is no client";
}

const char *sealnet_error_code(const sealnet_client *client)
{
    return client ? client->error.code : "bad_argument";
}

const char *sealnet_error_field(const sealnet_client *client)
{
    return client ? client->error.field : "client";
}

const char *sealnet_error_request_id(const sealnet_client *client)
{
    return client && client->error.status != SN_OK ? client->request_id : "";
}

void sn_wipe_text(char *text)
{
    if (text)
        explicit_bzero(text, strlen(text));
    free(text);
}
