/* The `keys` file: a line that gives its format, then an age identity and a signing key for each generation
 * of keys, the oldest first. */
#include "server/keeper/keys.h"

#include <pthread.h>
#include <sodium.h>
#include <stdio.h>

#include "proto/bech32.h"
#include "server/common/system.h"

#define FORMAT_PREFIX "sealnet-keys "
#define FORMAT_LINE FORMAT_PREFIX "1"
#define SIGNING_PREFIX "SEALNET-SIGNING-KEY-"

enum { MAX_GENERATIONS = 100, MAX_TEXT = 200 * MAX_GENERATIONS }; /* a stranger's file is tried with each */

/* All of it is locked in memory, the file's text too. */
typedef struct {
    sn_key_source source;
    const sn_state_dir *dir;
    pthread_rwlock_t lock;
    size_t count;
    sn_public_keys public_keys[MAX_GENERATIONS];
    sn_age_identity identities[MAX_GENERATIONS];
    sn_signing_key signing_keys[MAX_GENERATIONS];
    char text[MAX_TEXT];
} key_file;

static key_file *begin_reading(sn_key_source *self)
{
    key_file *keys = (key_file *)self;

    pthread_rwlock_rdlock(&keys->lock);
    return keys;
}

static sn_public_keys current(sn_key_source *self)
{
    key_file *keys = begin_reading(self);
    const sn_public_keys found = keys->public_keys[keys->count - 1];

    pthread_rwlock_unlock(&keys->lock);
    return found;
}

static bool is_own_signer(sn_key_source *self, const sn_signer *signer)
{
    key_file *keys = begin_reading(self);
    bool found = false;

    for (size_t i = 0; i < keys->count; i++)
        found |= memcmp(keys->public_keys[i].signer.bytes, signer->bytes, sizeof signer->bytes) == 0;
    pthread_rwlock_unlock(&keys->lock);
    return found;
}

static bool is_own_recipient(sn_key_source *self, const sn_age_recipient *recipient)
{
    key_file *keys = begin_reading(self);
    bool found = false;

    for (size_t i = 0; i < keys->count; i++)
        found |= memcmp(keys->public_keys[i].recipient.bytes, recipient->bytes, sizeof recipient->bytes) == 0;
    pthread_rwlock_unlock(&keys->lock);
    return found;
}

/* With the lock held. NULL if there is none. */
static const sn_signing_key *newest_listed(const key_file *keys, const sn_key_list *signers)
{
    for (size_t i = keys->count; i-- > 0;)
        if (sn_key_list_find(signers, keys->public_keys[i].signer.bytes) >= 0)
            return &keys->signing_keys[i];
    return NULL;
}

static bool is_listed(sn_key_source *self, const sn_key_list *signers)
{
    key_file *keys = begin_reading(self);
    const bool found = newest_listed(keys, signers) != NULL;

    pthread_rwlock_unlock(&keys->lock);
    return found;
}

static sn_status unwrap(sn_key_source *self, sn_age_file_key *out, sn_bytes file, sn_error *error)
{
    key_file *keys = begin_reading(self);
    const sn_status status = sn_age_header_open(out, file, keys->identities, keys->count, error);

    pthread_rwlock_unlock(&keys->lock);
    return status;
}

static sn_status sign(sn_key_source *self, sn_signature *out, sn_bytes manifest, const sn_digest *digest,
                      const sn_key_list *signers, sn_error *error)
{
    key_file *keys = begin_reading(self);
    const sn_signing_key *listed = newest_listed(keys, signers);

    (void)error;
    sn_sealed_sign(out, manifest, digest, listed ? listed : &keys->signing_keys[keys->count - 1]);
    pthread_rwlock_unlock(&keys->lock);
    return SN_OK;
}

static void admit_generation(key_file *keys)
{
    const size_t i = keys->count++;

    sn_age_identity_recipient(&keys->public_keys[i].recipient, &keys->identities[i]);
    sn_signing_key_signer(&keys->public_keys[i].signer, &keys->signing_keys[i]);
}

static sn_status write_generations(key_file *keys, size_t count, sn_error *error)
{
    char *end = stpcpy(keys->text, FORMAT_LINE "\n");

    for (size_t i = 0; i < count; i++) {
        sn_age_identity_format(end, &keys->identities[i]);
        end = stpcpy(end + strlen(end), "\n");
        sn_bech32_encode(end, SIGNING_PREFIX, keys->signing_keys[i].bytes);
        end = stpcpy(end + strlen(end), "\n");
    }
    const sn_status status = sn_state_dir_write(keys->dir, SN_FILE_KEYS, sn_text_bytes(keys->text), error);
    sodium_memzero(keys->text, sizeof keys->text);
    return status;
}

static sn_status add_generation(key_file *keys, sn_error *error)
{
    if (keys->count == MAX_GENERATIONS)
        return sn_fail(
            error, SN_CONFLICT, "too_many_keys", NULL,
            "the daemon keeps at most %d generations of keys; retire old ones from its `keys` file",
            MAX_GENERATIONS);
    sn_age_identity_generate(&keys->identities[keys->count]);
    sn_signing_key_generate(&keys->signing_keys[keys->count]);

    const sn_status status = write_generations(keys, keys->count + 1, error);
    if (status == SN_OK)
        admit_generation(keys);
    return status;
}

static sn_status rotate(sn_key_source *self, sn_error *error)
{
    key_file *keys = (key_file *)self;

    pthread_rwlock_wrlock(&keys->lock);
    const sn_status status = add_generation(keys, error);
    pthread_rwlock_unlock(&keys->lock);
    return status;
}

static void close_source(sn_key_source *self)
{
    sodium_free(self);
}

static sn_status create(key_file *keys, sn_error *error)
{
    /* New keys beside an old store would quietly cut the daemon off from all that it has sealed. */
    if (sn_state_dir_has(keys->dir, SN_FILE_STORE))
        return sn_fail(error, SN_INVALID, "state_dir", NULL,
                       "%s/" SN_FILE_KEYS " is missing; restore it, or name a new state folder",
                       keys->dir->path);
    return add_generation(keys, error);
}

static bool read_generations(key_file *keys, char **rest)
{
    for (const char *identity; (identity = strtok_r(NULL, "\r\n", rest));) {
        const char *signing_key = strtok_r(NULL, "\r\n", rest);
        if (keys->count == MAX_GENERATIONS || !signing_key ||
            !sn_age_identity_parse(&keys->identities[keys->count], identity) ||
            !sn_bech32_decode(keys->signing_keys[keys->count].bytes, SIGNING_PREFIX, signing_key))
            return false;
        admit_generation(keys);
    }
    return keys->count > 0;
}

static sn_status load(key_file *keys, sn_error *error)
{
    char *rest = NULL;
    sn_status status = sn_state_dir_read(keys->text, MAX_TEXT, keys->dir, SN_FILE_KEYS, error);

    if (status != SN_OK)
        return status;
    const char *format = strtok_r(keys->text, "\r\n", &rest);
    const bool is_key_file = format && sn_bytes_start_with(sn_text_bytes(format), FORMAT_PREFIX);

    if (is_key_file && strcmp(format, FORMAT_LINE) != 0)
        status = sn_fail(error, SN_INVALID, "newer_format", NULL,
                         "%s/" SN_FILE_KEYS " is from a newer sealnetd; upgrade this one", keys->dir->path);
    else if (!is_key_file || !read_generations(keys, &rest))
        status = sn_fail(error, SN_INVALID, "state_dir", NULL, "%s/" SN_FILE_KEYS " is damaged; restore it",
                         keys->dir->path);
    sodium_memzero(keys->text, sizeof keys->text);
    return status;
}

sn_status sn_key_file_open(sn_key_source **out, const sn_state_dir *dir, bool may_swap, sn_error *error)
{
    key_file *keys = sodium_malloc(sizeof *keys);
    sn_status status;

    *out = NULL;
    if (!keys)
        return sn_fail_memory(error);
    *keys = (key_file){
        .source = {current, is_own_signer, is_own_recipient, is_listed, rotate, unwrap, sign, close_source},
        .dir = dir,
        .lock = PTHREAD_RWLOCK_INITIALIZER};
    if (sodium_mlock(keys, sizeof *keys) != 0 && !may_swap) /* sodium_malloc tries too, but does not tell */
        status =
            sn_fail(error, SN_UNAVAILABLE, "weak_sandbox", NULL,
                    "cannot lock the keys in memory: %s; raise `ulimit -l` to 64, or pass --weak-sandbox yes",
                    strerror(errno));
    else
        status = sn_state_dir_has(dir, SN_FILE_KEYS) ? load(keys, error) : create(keys, error);
    if (status == SN_OK)
        *out = &keys->source;
    else
        sodium_free(keys);
    return status;
}
