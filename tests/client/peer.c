#include "tests/client/peer.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/check.h"

static bool read_request(peer *self, FILE *stream)
{
    char line[512];
    long length = 0;
    do {
        if (!fgets(line, sizeof line, stream))
            return false;
        strncat(self->heads, line, sizeof self->heads - strlen(self->heads) - 1);
        if (strncmp(line, "Content-Length:", 15) == 0)
            length = strtol(line + 15, NULL, 10);
    } while (strcmp(line, "\r\n") != 0);
    while (length > 0 && getc(stream) != EOF)
        length--;
    self->requests++;
    return true;
}

static void *serve(void *context)
{
    peer *self = context;
    for (int connection; (connection = accept(self->listener, NULL, NULL)) >= 0;) {
        FILE *stream = fdopen(connection, "r");
        self->connections++;
        while (read_request(self, stream)) {
            const char *reply = *self->script ? *self->script++ : NULL;
            if (reply && strcmp(reply, GO_AWAY) == 0) {
                shutdown(self->listener, SHUT_RDWR);
                break;
            }
            if (reply && send(connection, reply, strlen(reply), MSG_NOSIGNAL) <= 0)
                break;
            if (reply && strstr(reply, "Connection: close"))
                break;
        }
        fclose(stream);
    }
    return NULL;
}

void peer_start(peer *self, const char *const *script)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    *self =
        (peer){.script = script, .listener = socket(AF_INET, SOCK_STREAM, 0), .client = sealnet_client_new()};
    assert_int_equal(bind(self->listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(self->listener, 1), 0);
    assert_int_equal(getsockname(self->listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}),
                     0);
    snprintf(self->url, sizeof self->url, "http://127.0.0.1:%d", ntohs(address.sin_port));
    assert_int_equal(sealnet_client_set(self->client, SEALNET_OPT_URL, self->url), SEALNET_OK);
    assert_int_equal(sealnet_client_set(self->client, SEALNET_OPT_TOKEN, "secret\r\n"), SEALNET_OK);
    assert_int_equal(pthread_create(&self->thread, NULL, serve, self), 0);
}

void peer_stop(peer *self)
{
    sealnet_client_free(self->client);
    shutdown(self->listener, SHUT_RDWR);
    pthread_join(self->thread, NULL);
    close(self->listener);
}
