/* One HTTP exchange on the client's kept-alive connection. */
#include <stdio.h>
#include <stdlib.h>

#include "client/lib/internal.h"

enum { TRANSFER_BUFFER = 512 << 10, CONNECT_SECONDS = 10 };

/* A place within an exchange's body, which is sent from the caller's own memory. */
typedef struct {
    const sn_exchange *exchange;
    sn_reader piece;
    size_t next_tensor;
    bool has_started; /* the daemon may have seen the request */
} upload;

static sn_bytes tensor_bytes(const sn_tensor *tensor)
{
    return (sn_bytes){tensor->data, tensor->count * sn_dtype_size(tensor->dtype)};
}

static size_t body_size(const sn_exchange *exchange)
{
    size_t size = exchange->bytes.size;
    for (size_t i = 0; i < exchange->tensor_count; i++)
        size += tensor_bytes(&exchange->tensors[i]).size;
    return size;
}

static size_t send_body(char *out, size_t one, size_t room, void *context)
{
    upload *from = context;
    size_t filled = 0;
    (void)one;
    while (filled < room) {
        size_t size = from->piece.left < room - filled ? from->piece.left : room - filled;
        if (size && sn_take_copy(&from->piece, size, out + filled))
            filled += size;
        else if (from->next_tensor < from->exchange->tensor_count)
            from->piece = sn_reader_of(tensor_bytes(&from->exchange->tensors[from->next_tensor++]));
        else
            break;
    }
    return filled;
}

/* libcurl sends a request again when a kept-alive connection dies under it. The daemon may have acted on the
 * first, so only a read goes along with that. */
static int start_request(void *context, char *peer, char *local, int peer_port, int local_port)
{
    upload *from = context;
    (void)peer, (void)local, (void)peer_port, (void)local_port;
    if (from->has_started && strcmp(from->exchange->method, "GET") != 0)
        return CURL_PREREQFUNC_ABORT;
    from->has_started = true;
    return CURL_PREREQFUNC_OK;
}

/* libcurl asks for this before it repeats a request, and also at the next call if that repeat could not
 * connect. */
static int rewind_body(void *context, curl_off_t offset, int origin)
{
    upload *from = context;
    if (offset != 0 || origin != SEEK_SET)
        return CURL_SEEKFUNC_FAIL;
    from->piece = sn_reader_of(from->exchange->bytes);
    from->next_tensor = 0;
    return CURL_SEEKFUNC_OK;
}

static size_t receive_body(char *data, size_t one, size_t size, void *context)
{
    sn_buffer *bytes = context;
    (void)one;
    sn_buffer_append(bytes, data, size);
    return bytes->failed ? 0 : size;
}

static size_t receive_header(char *line, size_t one, size_t size, void *context)
{
    sn_buffer *headers = context;
    const char *colon = memchr(line, ':', size), *end = line + size;
    (void)one;
    if (!colon || memchr(line, '\0', size))
        return size;
    const char *value = colon + 1;
    while (value < end && strchr(" \t", *value))
        value++;
    while (end > value && strchr(" \t\r\n", end[-1]))
        end--;
    sn_buffer_append(headers, line, colon - line);
    sn_buffer_append(headers, "", 1);
    sn_buffer_append(headers, value, end - value);
    sn_buffer_append(headers, "", 1);
    return headers->failed ? 0 : size;
}

/* With no value, the header that libcurl would add by itself is left out. */
static bool add_header(struct curl_slist **headers, const char *name, const char *prefix, const char *value)
{
    char *line;
    if (asprintf(&line, "%s:%s%s", name, value ? prefix : "", value ? value : "") < 0)
        return false;
    struct curl_slist *longer = curl_slist_append(*headers, line);
    sn_wipe_text(line);
    if (longer)
        *headers = longer;
    return longer != NULL;
}

static bool list_headers(struct curl_slist **headers, const sn_endpoint *endpoint,
                         const sn_exchange *exchange)
{
    bool has_token = endpoint->token && *endpoint->token;
    return add_header(headers, "Authorization", " Bearer ", has_token ? endpoint->token : NULL) &&
           add_header(headers, "Content-Type", " ", exchange->content_type) &&
           add_header(headers, "Accept", " ", exchange->accept) &&
           (!endpoint->is_loopback || add_header(headers, "Expect", "", NULL));
}

static void free_headers(struct curl_slist *headers)
{
    for (struct curl_slist *header = headers; header; header = header->next)
        explicit_bzero(header->data, strlen(header->data));
    curl_slist_free_all(headers);
}

static bool set_connection(CURL *curl, const sn_endpoint *endpoint)
{
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, endpoint->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_BUFFER);
    return curl_easy_setopt(curl, CURLOPT_USERAGENT, "libsealnet/" SN_VERSION) == CURLE_OK &&
           (!endpoint->is_loopback || curl_easy_setopt(curl, CURLOPT_PROXY, "") == CURLE_OK);
}

/* A pin alone names the one key to accept, so no CA need vouch for it. Beside a CA, both must hold. */
static bool set_tls(CURL *curl, const sn_endpoint *endpoint)
{
    if (endpoint->pin && !endpoint->ca) {
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    }
    if ((endpoint->pin || endpoint->ca) &&
        (curl_easy_setopt(curl, CURLOPT_CAINFO, endpoint->ca) != CURLE_OK ||
         curl_easy_setopt(curl, CURLOPT_CAPATH, NULL) != CURLE_OK))
        return false;
    return curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_3) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_PINNEDPUBLICKEY, endpoint->pin) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_SSLCERT, endpoint->client_cert) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_SSLKEY, endpoint->client_key) == CURLE_OK;
}

static bool set_transfer(CURL *curl, upload *from, sealnet_reply *reply)
{
    const char *method = from->exchange->method;
    size_t size = body_size(from->exchange);
    if (size || strcmp(method, "POST") == 0 || strcmp(method, "PUT") == 0) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)size);
    } else if (strcmp(method, "HEAD") == 0) {
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    }
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, send_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, from);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, rewind_body);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, from);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, start_request);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, from);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply->bytes);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &reply->headers);
    return curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method) == CURLE_OK;
}

static sealnet_status explain_miss(sealnet_client *client, CURLcode outcome, bool has_started,
                                   const char *detail)
{
    const sn_endpoint *endpoint = &client->endpoint;
    const char *code = "no_reply", *advice = "";

    if (outcome == CURLE_SSL_PINNEDPUBKEYNOTMATCH || outcome == CURLE_PEER_FAILED_VERIFICATION)
        return sn_client_fail(
            client, SEALNET_TRANSPORT, "untrusted_daemon", NULL,
            "cannot trust %s (%s); check SEALNET_PIN or SEALNET_CA against the daemon's own", endpoint->url,
            detail);
    if (outcome == CURLE_SSL_CONNECT_ERROR)
        return sn_client_fail(client, SEALNET_TRANSPORT, code, NULL,
                              "%s does not answer in TLS 1.3; if it serves plain HTTP, use http://",
                              endpoint->url);
    if (outcome == CURLE_OPERATION_TIMEDOUT)
        code = "timeout";
    else if (has_started)
        client->miss = SN_MISS_LOST;
    else if (outcome == CURLE_COULDNT_CONNECT)
        client->miss = SN_MISS_UNSENT;

    bool hung_up = outcome == CURLE_RECV_ERROR || outcome == CURLE_SEND_ERROR || outcome == CURLE_GOT_NOTHING;
    bool not_http = outcome == CURLE_UNSUPPORTED_PROTOCOL || outcome == CURLE_WEIRD_SERVER_REPLY;
    if (outcome == CURLE_ABORTED_BY_CALLBACK)
        detail = "The connection was lost";
    else if (endpoint->is_tls && hung_up)
        advice = "; if it asks for a client certificate, check SEALNET_CLIENT_CERT";
    else if (!endpoint->is_tls && (hung_up || not_http))
        advice = "; if it serves TLS, use https://";
    return sn_client_fail(client, SEALNET_TRANSPORT, code, NULL, "no reply from the daemon at %s: %s%s",
                          endpoint->url, detail, advice);
}

static sealnet_status perform(sealnet_client *client, const upload *from, sealnet_reply *reply)
{
    char detail[CURL_ERROR_SIZE] = "";
    curl_easy_setopt(client->curl, CURLOPT_ERRORBUFFER, detail);
    CURLcode outcome = curl_easy_perform(client->curl);
    curl_easy_setopt(client->curl, CURLOPT_ERRORBUFFER, NULL);
    long http_status = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &http_status);
    reply->http_status = (int)http_status;

    uint8_t *terminator = sn_buffer_reserve(&reply->bytes, 1);
    if (!terminator || reply->headers.failed || outcome == CURLE_OUT_OF_MEMORY)
        return sn_client_fail_memory(client);
    *terminator = '\0';
    /* The daemon refuses some requests by their headers, and hangs up on the body. */
    bool refused_early = outcome == CURLE_SEND_ERROR && http_status >= SEALNET_INVALID;
    if (outcome == CURLE_OK || refused_early)
        return SEALNET_OK;
    return explain_miss(client, outcome, from->has_started, *detail ? detail : curl_easy_strerror(outcome));
}

sealnet_status sn_http_exchange(sealnet_client *client, const sn_exchange *exchange, sealnet_reply *reply)
{
    upload from = {.exchange = exchange, .piece = sn_reader_of(exchange->bytes)};
    struct curl_slist *headers = NULL;
    char *url;

    if (asprintf(&url, "%s%s", client->endpoint.url, exchange->path) < 0)
        return sn_client_fail_memory(client);
    bool prepared = list_headers(&headers, &client->endpoint, exchange) &&
                    set_connection(client->curl, &client->endpoint) &&
                    (!client->endpoint.is_tls || set_tls(client->curl, &client->endpoint)) &&
                    set_transfer(client->curl, &from, reply) &&
                    curl_easy_setopt(client->curl, CURLOPT_URL, url) == CURLE_OK &&
                    curl_easy_setopt(client->curl, CURLOPT_HTTPHEADER, headers) == CURLE_OK;
    sealnet_status status = prepared ? perform(client, &from, reply) : sn_client_fail_memory(client);
    curl_easy_reset(client->curl); /* forgets this call's pointers, and keeps the connection */
    free_headers(headers);
    free(url);
    return status;
}
