#include "server/keeper/tls.h"

#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "server/common/log.h"
#include "server/common/system.h"

#define PIN_PREFIX "sha256//"

enum { DAY = 24 * 60 * 60, VALID_DAYS = 3650, MAX_CERTIFICATES = 256 };

typedef STACK_OF(X509) certificates;

/* A PEM file, and the flag to blame for it. */
typedef struct {
    const char *path, *flag;
} pem_file;

static sn_status fail_file(pem_file file, const char *fault, sn_error *error)
{
    return sn_fail(error, SN_INVALID, "bad_tls_file", file.flag, "%s: %s", file.path, fault);
}

static sn_status fail_openssl(sn_error *error)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());

    return sn_fail(error, SN_UNAVAILABLE, "system_error", NULL, "cannot prepare the TLS certificate: %s",
                   reason ? reason : "out of memory");
}

static sn_bytes bytes_of(BIO *memory)
{
    char *data = NULL;
    long size = BIO_get_mem_data(memory, &data);

    return (sn_bytes){(const uint8_t *)data, size};
}

/* ---- Reading ---- */

static sn_status read_key(EVP_PKEY **out, pem_file file, sn_error *error)
{
    BIO *text = BIO_new_file(file.path, "re");

    if (!text)
        return fail_file(file, strerror(errno), error);
    /* The empty passphrase keeps OpenSSL from asking at the terminal. */
    *out = PEM_read_bio_PrivateKey(text, NULL, NULL, "");
    BIO_free(text);
    return *out ? SN_OK : fail_file(file, "must hold a private key in PEM, with no passphrase", error);
}

static sn_status read_certificates(certificates **out, pem_file file, sn_error *error)
{
    BIO *text = BIO_new_file(file.path, "re");
    X509 *next;

    if (!text)
        return fail_file(file, strerror(errno), error);
    ERR_clear_error();
    *out = sk_X509_new_null();
    while ((next = PEM_read_bio_X509(text, NULL, NULL, "")) && sk_X509_push(*out, next) > 0)
        continue;
    bool reached_end = !next && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    X509_free(next);
    BIO_free(text);
    if (!reached_end || sk_X509_num(*out) < 1 || sk_X509_num(*out) > MAX_CERTIFICATES)
        return fail_file(file, "must hold 1 to 256 whole certificates in PEM", error);
    return SN_OK;
}

/* ---- The daemon's own certificate ---- */

/* Stores what `written` says is in `text`, and frees that. */
static sn_status store(const sn_state_dir *dir, const char *name, BIO *text, bool written, sn_error *error)
{
    sn_status status = written ? sn_state_dir_write(dir, name, bytes_of(text), error) : fail_openssl(error);

    BIO_free(text);
    return status;
}

static bool write_key(BIO *text, const EVP_PKEY *key)
{
    return text && key && PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL);
}

static sn_status make_key(const sn_state_dir *dir, sn_error *error)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    BIO *text = BIO_new(BIO_s_secmem());
    bool written = write_key(text, key);

    EVP_PKEY_free(key);
    /* First, so that no crash leaves an earlier key's certificate beside this one. */
    unlinkat(dir->fd, SN_FILE_TLS_CERT, 0);
    return store(dir, SN_FILE_TLS_KEY, text, written, error);
}

static bool extend(X509 *certificate, int kind, const char *value)
{
    X509V3_CTX context = {0};

    X509V3_set_ctx(&context, certificate, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, kind, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool add_names(X509 *certificate)
{
    static const char legal[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
    char host[HOST_NAME_MAX + 1] = "", names[sizeof host + 64];
    bool has_name = gethostname(host, sizeof host - 1) == 0 && host[0] && !host[strspn(host, legal)];

    snprintf(names, sizeof names, "DNS:localhost,IP:127.0.0.1,IP:::1%s%s", has_name ? ",DNS:" : "",
             has_name ? host : "");
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                      (const uint8_t *)"sealnetd", -1, -1, 0) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(certificate)) &&
           extend(certificate, NID_subject_alt_name, names);
}

static sn_status make_certificate(const sn_state_dir *dir, EVP_PKEY *key, sn_error *error)
{
    X509 *made = X509_new();
    BIO *text = BIO_new(BIO_s_mem());
    uint64_t serial;

    randombytes_buf(&serial, sizeof serial);
    /* Valid from yesterday, for a client whose clock is behind. */
    bool written =
        made && text && X509_set_version(made, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
        X509_gmtime_adj(X509_getm_notBefore(made), -DAY) &&
        X509_gmtime_adj(X509_getm_notAfter(made), (long)VALID_DAYS * DAY) && X509_set_pubkey(made, key) &&
        add_names(made) && extend(made, NID_basic_constraints, "critical,CA:FALSE") &&
        extend(made, NID_ext_key_usage, "serverAuth") && extend(made, NID_subject_key_identifier, "hash") &&
        X509_sign(made, key, EVP_sha256()) && PEM_write_bio_X509(text, made);
    X509_free(made);
    return store(dir, SN_FILE_TLS_CERT, text, written, error);
}

/* ---- What the front gets: written afresh, so that GnuTLS reads just what OpenSSL has checked ---- */

/* Frees `text`. */
static sn_status set_field(json_t *fields, const char *name, BIO *text, bool written, sn_error *error)
{
    sn_bytes pem = written ? bytes_of(text) : (sn_bytes){0};
    bool set =
        written && json_object_set_new(fields, name, json_stringn((const char *)pem.data, pem.size)) == 0;

    BIO_free(text);
    return set ? SN_OK : fail_openssl(error);
}

static sn_status set_certificates(json_t *fields, const char *name, const certificates *list, sn_error *error)
{
    BIO *text = BIO_new(BIO_s_mem());
    bool written = text != NULL;

    for (int i = 0; written && i < sk_X509_num(list); i++)
        written = PEM_write_bio_X509(text, sk_X509_value(list, i));
    return set_field(fields, name, text, written, error);
}

static sn_status set_client_ca(json_t *fields, const char *path, sn_error *error)
{
    certificates *list = NULL;
    sn_status status = read_certificates(&list, (pem_file){path, "--tls-client-ca"}, error);

    if (status == SN_OK)
        status = set_certificates(fields, "client_ca", list, error);
    sk_X509_pop_free(list, X509_free);
    return status;
}

static sn_status write_pin(char pin[SN_TLS_PIN_SIZE], const X509 *leaf, const sn_state_dir *dir,
                           sn_error *error)
{
    uint8_t *public_key = NULL, hash[crypto_hash_sha256_BYTES];
    char base64[sodium_base64_ENCODED_LEN(sizeof hash, sodium_base64_VARIANT_ORIGINAL)];
    char line[SN_TLS_PIN_SIZE + 1];
    int size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(leaf), &public_key);

    if (size <= 0)
        return fail_openssl(error);
    crypto_hash_sha256(hash, public_key, size);
    OPENSSL_free(public_key);
    sodium_bin2base64(base64, sizeof base64, hash, sizeof hash, sodium_base64_VARIANT_ORIGINAL);
    snprintf(pin, SN_TLS_PIN_SIZE, PIN_PREFIX "%s", base64);
    snprintf(line, sizeof line, PIN_PREFIX "%s\n", base64);
    return sn_state_dir_write(dir, SN_FILE_TLS_PIN, sn_text_bytes(line), error);
}

static sn_status set_identity(json_t *fields, const certificates *chain, const EVP_PKEY *key,
                              pem_file key_file, sn_error *error)
{
    const X509 *leaf = sk_X509_value(chain, 0);

    if (X509_check_private_key(leaf, key) != 1)
        return fail_file(key_file, "is not the key of the first certificate in the chain", error);
    if (X509_cmp_current_time(X509_get0_notAfter(leaf)) < 0)
        sn_log_warning("the TLS certificate has expired; only clients that pin its key will connect");

    BIO *text = BIO_new(BIO_s_secmem());
    sn_status status = set_field(fields, "key", text, write_key(text, key), error);
    return status == SN_OK ? set_certificates(fields, "cert", chain, error) : status;
}

static sn_status load(json_t *fields, char pin[SN_TLS_PIN_SIZE], const sn_tls_options *options,
                      const sn_state_dir *dir, sn_error *error)
{
    char own_cert[PATH_MAX], own_key[PATH_MAX];
    bool own = !options->cert;
    pem_file cert_file = own ? (pem_file){own_cert, NULL} : (pem_file){options->cert, "--tls-cert"};
    pem_file key_file = own ? (pem_file){own_key, NULL} : (pem_file){options->key, "--tls-key"};
    certificates *chain = NULL;
    EVP_PKEY *key = NULL;

    snprintf(own_cert, sizeof own_cert, "%s/" SN_FILE_TLS_CERT, dir->path);
    snprintf(own_key, sizeof own_key, "%s/" SN_FILE_TLS_KEY, dir->path);
    sn_status status = options->client_ca ? set_client_ca(fields, options->client_ca, error) : SN_OK;
    if (status == SN_OK && own && !sn_state_dir_has(dir, SN_FILE_TLS_KEY))
        status = make_key(dir, error);
    if (status == SN_OK)
        status = read_key(&key, key_file, error);
    if (status == SN_OK && own && !sn_state_dir_has(dir, SN_FILE_TLS_CERT))
        status = make_certificate(dir, key, error);
    if (status == SN_OK)
        status = read_certificates(&chain, cert_file, error);
    if (status == SN_OK)
        status = set_identity(fields, chain, key, key_file, error);
    if (status == SN_OK)
        status = write_pin(pin, sk_X509_value(chain, 0), dir, error);
    sk_X509_pop_free(chain, X509_free);
    EVP_PKEY_free(key);
    return status;
}

sn_status sn_tls_load(json_t **fields, char pin[SN_TLS_PIN_SIZE], const sn_tls_options *options,
                      const sn_state_dir *dir, sn_error *error)
{
    *fields = NULL;
    if (!options->cert != !options->key)
        return sn_fail(error, SN_INVALID, "bad_tls_file", options->cert ? "--tls-key" : "--tls-cert",
                       "--tls-cert and --tls-key must be given together");
    json_t *loaded = json_object();
    sn_status status = loaded ? load(loaded, pin, options, dir, error) : sn_fail_memory(error);
    if (status == SN_OK)
        *fields = loaded;
    else
        json_decref(loaded);
    return status;
}
