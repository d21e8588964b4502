#include "server/front/tls.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>

#define TLS_1_3_ONLY "NORMAL:-VERS-ALL:+VERS-TLS1.3"

static struct MHD_OptionItem pem_option(enum MHD_OPTION option, const json_t *fields, const char *name)
{
    const char *pem = json_string_value(json_object_get(fields, name));

    return (struct MHD_OptionItem){pem ? option : MHD_OPTION_END, 0, (void *)pem};
}

sn_front_tls sn_front_tls_of(const json_t *fields)
{
    return (sn_front_tls){.on = json_object_get(fields, "cert") != NULL,
                          .checks_clients = json_object_get(fields, "client_ca") != NULL,
                          .options = {pem_option(MHD_OPTION_HTTPS_MEM_CERT, fields, "cert"),
                                      pem_option(MHD_OPTION_HTTPS_MEM_KEY, fields, "key"),
                                      {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_1_3_ONLY},
                                      pem_option(MHD_OPTION_HTTPS_MEM_TRUST, fields, "client_ca")}};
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
