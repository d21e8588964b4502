#include "server/front/tls.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <string.h>

#include "server/front/linger.h"

#define TLS_1_3_ONLY "NORMAL:-VERS-ALL:+VERS-TLS1.3"

sn_front_tls sn_front_tls_of(const json_t *fields)
{
    char *cert = (char *)json_string_value(json_object_get(fields, "cert"));
    char *key = (char *)json_string_value(json_object_get(fields, "key"));
    char *client_ca = (char *)json_string_value(json_object_get(fields, "client_ca"));

    if (!cert || !key)
        return (sn_front_tls){.options = {{.option = MHD_OPTION_END}}};
    return (sn_front_tls){
        .on = true,
        .checks_clients = client_ca != NULL,
        .cert = cert,
        .key = key,
        .options = {{MHD_OPTION_HTTPS_MEM_CERT, 0, cert},
                    {MHD_OPTION_HTTPS_MEM_KEY, 0, key},
                    {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_1_3_ONLY},
                    {client_ca ? MHD_OPTION_HTTPS_MEM_TRUST : MHD_OPTION_END, 0, client_ca}}};
}

sn_status sn_tls_check(const sn_front_tls *tls, sn_error *error)
{
    gnutls_certificate_credentials_t trial;

    if (!tls->on)
        return SN_OK;
    if (gnutls_certificate_allocate_credentials(&trial) < 0)
        return sn_fail_memory(error);
    gnutls_datum_t cert = {(unsigned char *)tls->cert, strlen(tls->cert)};
    gnutls_datum_t key = {(unsigned char *)tls->key, strlen(tls->key)};
    int result = gnutls_certificate_set_x509_key_mem(trial, &cert, &key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(trial);
    if (result < 0)
        return sn_fail(error, SN_INVALID, "bad_tls_file", "--tls-cert", "GnuTLS cannot serve it: %s",
                       gnutls_strerror(result));
    return SN_OK;
}

static gnutls_session_t session_of(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);

    return info ? info->tls_session : NULL;
}

/* False, with the reason as an alert, unless the client's certificate is good. */
static bool is_vouched_for(gnutls_session_t session, gnutls_alert_description_t *alert)
{
    gnutls_typed_vdata_st purpose = {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT, 0};
    unsigned faults = 0;
    int result = gnutls_certificate_verify_peers(session, &purpose, 1, &faults);

    if (result == GNUTLS_E_NO_CERTIFICATE_FOUND)
        *alert = GNUTLS_A_CERTIFICATE_REQUIRED;
    else if (faults & GNUTLS_CERT_SIGNER_NOT_FOUND)
        *alert = GNUTLS_A_UNKNOWN_CA;
    else
        *alert = faults & GNUTLS_CERT_EXPIRED ? GNUTLS_A_CERTIFICATE_EXPIRED : GNUTLS_A_BAD_CERTIFICATE;
    return result == GNUTLS_E_SUCCESS && faults == 0;
}

/* libmicrohttpd would close without an alert, and the client would not learn why. */
static int verify(gnutls_session_t session)
{
    gnutls_alert_description_t alert;

    if (is_vouched_for(session, &alert))
        return 0;
    gnutls_alert_send(session, GNUTLS_AL_FATAL, alert);
    sn_linger(gnutls_transport_get_int(session));
    return GNUTLS_E_CERTIFICATE_ERROR;
}

void sn_tls_require_certificate(struct MHD_Connection *connection)
{
    gnutls_session_t session = session_of(connection);

    if (session)
        gnutls_session_set_verify_function(session, verify);
}

time_t sn_tls_client_expiry(struct MHD_Connection *connection)
{
    gnutls_session_t session = session_of(connection);
    gnutls_alert_description_t alert;
    gnutls_x509_crt_t certificate;
    time_t expiry = 0;

    if (!session || !is_vouched_for(session, &alert) || gnutls_x509_crt_init(&certificate) < 0)
        return 0;
    if (gnutls_x509_crt_import(certificate, gnutls_certificate_get_peers(session, &(unsigned){0}),
                               GNUTLS_X509_FMT_DER) >= 0)
        expiry = gnutls_x509_crt_get_expiration_time(certificate);
    gnutls_x509_crt_deinit(certificate);
    return expiry > 0 ? expiry : 0;
}
