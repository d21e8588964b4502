#include "client/cli/owner/owner_key.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/files.h"
#include "client/cli/report.h"
#include "client/cli/text_file.h"
#include "proto/hkdf.h"

enum { MAX_KEY_FILE = 1 << 20 };

bool owner_key_locate(owner_key *key, const char *given)
{
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    *key = (owner_key){0};
    if (given)
        snprintf(key->path, sizeof key->path, "%s", given);
    else if (config && *config == '/')
        snprintf(key->path, sizeof key->path, "%s/sealnet/owner.key", config);
    else if (home && *home)
        snprintf(key->path, sizeof key->path, "%s/.config/sealnet/owner.key", home);
    return *key->path != '\0';
}

static bool locate(owner_key *key, const char *given)
{
    return owner_key_locate(key, given) ||
           fail("there is no place for a default owner key: set HOME or XDG_CONFIG_HOME, or name a key file");
}

/* An owner's signer stays the same only while this does. */
static void derive_public_keys(owner_key *key)
{
    sn_age_recipient recipient;
    sn_signer signer;
    sn_hkdf(key->signing_key.bytes, (sn_bytes){key->identities[0].bytes, sizeof key->identities[0].bytes},
            sn_text_bytes(""), "sealnet/v1/owner-signing-key");
    sn_signing_key_signer(&signer, &key->signing_key);
    sn_signer_format(key->signer, &signer);
    sn_age_identity_recipient(&recipient, &key->identities[0]);
    sn_age_recipient_format(key->recipient, &recipient);
}

/* No message quotes a line, which may be most of a secret. */
static bool parse_identities(owner_key *key, char *text)
{
    size_t number = 1;
    for (char *line; (line = strsep(&text, "\n")); number++) {
        line += strspn(line, " \t");
        line[strcspn(line, " \t")] = '\0';
        if (!*line || *line == '#')
            continue;
        if (key->identity_count == OWNER_MAX_IDENTITIES)
            return fail("%s holds more than %d identities", key->path, OWNER_MAX_IDENTITIES);
        if (!sn_age_identity_parse(&key->identities[key->identity_count++], line))
            return fail("%s:%zu: this is not an age identity (AGE-SECRET-KEY-1...)", key->path, number);
    }
    return key->identity_count || fail("%s holds no age identity", key->path);
}

bool owner_key_read(owner_key *key, const char *given)
{
    sn_buffer text = {0};
    if (!locate(key, given))
        return false;
    if (!given && access(key->path, F_OK) != 0)
        return fail("there is no owner key at %s; name yours with --owner, or make one with 'sealnet keygen'",
                    key->path);
    bool ok = read_text_file(&text, key->path, MAX_KEY_FILE);
    sn_buffer_append(&text, "", 1);
    ok = ok && (!text.failed || fail_memory()) && parse_identities(key, (char *)text.data);
    if (ok)
        derive_public_keys(key);
    sn_buffer_free(&text);
    return ok;
}

/* A folder that cannot be made is reported when the file is written. */
static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* Sets *existed, and writes nothing, if the path is taken. */
static bool write_new_key(owner_key *key, bool *existed)
{
    char secret[SN_AGE_IDENTITY_TEXT_SIZE], text[512];
    key->identity_count = 1;
    sn_age_identity_generate(&key->identities[0]);
    derive_public_keys(key);
    sn_age_identity_format(secret, &key->identities[0]);
    snprintf(text, sizeof text,
             "# A sealnet owner key. Keep it secret, and keep a copy.\n# public key: %s\n# signer: %s\n%s\n",
             key->recipient, key->signer, secret);
    bool ok = create_secret_file(key->path, sn_text_bytes(text), existed);
    sodium_memzero(secret, sizeof secret);
    sodium_memzero(text, sizeof text);
    return ok;
}

bool owner_key_create(owner_key *key, const char *given)
{
    bool existed = false;
    if (!locate(key, given))
        return false;
    if (!given)
        make_folders(key->path);
    return write_new_key(key, &existed) &&
           (!existed || fail("%s exists, and a key is never overwritten", key->path));
}

bool owner_key_obtain(owner_key *key, const char *given)
{
    bool existed = false; /* another run may make it first */
    if (!locate(key, given))
        return false;
    if (!given && access(key->path, F_OK) != 0) {
        make_folders(key->path);
        if (!write_new_key(key, &existed))
            return false;
        if (!existed)
            note("made your owner key, %s. It opens your models without the daemon, so keep a copy of it, "
                 "and keep it secret",
                 key->path);
    }
    return owner_key_read(key, given);
}

void owner_key_wipe(owner_key *key)
{
    sodium_memzero(key, sizeof *key);
}

static bool is_recipient(const json_t *entry, const char *recipient)
{
    return json_is_string(entry) && strcasecmp(json_string_value(entry), recipient) == 0;
}

bool policy_lists_recipient(const json_t *policy, const char *recipient)
{
    const json_t *list = json_object_get(policy, "recipients");
    for (size_t i = 0; i < json_array_size(list); i++)
        if (is_recipient(json_array_get(list, i), recipient))
            return true;
    return false;
}

json_t *policy_with_recipient(const json_t *policy, const char *recipient, bool listed)
{
    json_t *copy = !policy || json_is_null(policy) ? json_object()
                   : json_is_string(policy)        ? json_pack("{ss}", "profile", json_string_value(policy))
                                                   : json_deep_copy(policy);
    json_t *list = json_object_get(copy, "recipients");
    if (!json_is_object(copy))
        return copy;
    int failed = 0;
    if (!list || json_is_null(list))
        failed = json_object_set_new(copy, "recipients", list = json_array());
    for (size_t i = failed ? 0 : json_array_size(list); !listed && i--;)
        if (is_recipient(json_array_get(list, i), recipient))
            json_array_remove(list, i);
    if (!failed && listed && json_is_array(list) && !policy_lists_recipient(copy, recipient))
        failed = json_array_append_new(list, json_string(recipient));
    if (!failed)
        return copy;
    json_decref(copy);
    return NULL;
}
