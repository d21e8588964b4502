#include "server/front/accounts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "server/common/clock.h"

struct sn_account {
    sn_account *next;
    char key[SN_MAX_ID];
    size_t charges;
    uint64_t memory;
    int64_t full_at; /* the token bucket, as the time when it will again hold a second's requests */
};

/* So that no key can take it all. */
static uint64_t share_of_a_key(const sn_accounts *accounts)
{
    return accounts->memory_limit / 2;
}

/* ---- With the lock held ---- */

/* Frees on its way the accounts that a new one would equal, so the table grows only with the keys in use. */
static sn_account *find_or_add(sn_accounts *accounts, const char key[SN_MAX_ID], int64_t now)
{
    sn_account **place = &accounts->buckets[sn_table_bucket(key)];

    while (*place && strcmp((*place)->key, key) != 0) {
        sn_account *other = *place;
        if (other->charges == 0 && other->full_at <= now) {
            *place = other->next;
            free(other);
        } else {
            place = &other->next;
        }
    }
    if (!*place && (*place = calloc(1, sizeof **place)))
        memcpy((*place)->key, key, SN_MAX_ID);
    return *place;
}

static bool take_token(sn_account *account, uint32_t rate, int64_t now)
{
    int64_t full_at = (account->full_at > now ? account->full_at : now) + SN_SECOND / rate;

    if (full_at > now + SN_SECOND)
        return false;
    account->full_at = full_at;
    return true;
}

static bool has_room(const sn_charge *charge, uint64_t more)
{
    return charge->account->memory + more <= share_of_a_key(charge->accounts) &&
           charge->accounts->memory_used + more <= charge->accounts->memory_limit;
}

static void set_memory(sn_charge *charge, uint64_t memory)
{
    charge->account->memory += memory - charge->memory;
    charge->accounts->memory_used += memory - charge->memory;
    charge->memory = memory;
}

/* ---- Charges ---- */

sn_status sn_charge_begin(sn_charge *out, sn_accounts *accounts, const sn_grant *grant, sn_error *error)
{
    int64_t now = sn_clock_now();

    pthread_mutex_lock(&accounts->lock);
    sn_account *account = find_or_add(accounts, grant->key, now);
    bool in_time = account && (grant->rate == 0 || take_token(account, grant->rate, now));
    if (account)
        account->charges++;
    pthread_mutex_unlock(&accounts->lock);

    *out = (sn_charge){.accounts = accounts, .account = account};
    if (!account)
        return sn_fail_memory(error);
    return in_time ? SN_OK
                   : sn_fail(error, SN_TOO_MANY, "rate_limited", NULL,
                             "this API key may make %" PRIu32 " requests a second; slow down", grant->rate);
}

static sn_status fail_full(sn_error *error)
{
    return sn_fail(error, SN_UNAVAILABLE, "body_memory_full", NULL,
                   "other bodies under way fill the memory that this API key may use; try again");
}

sn_status sn_charge_raise(sn_charge *charge, uint64_t memory, sn_error *error)
{
    if (memory <= SN_UNCOUNTED_BYTES || memory <= charge->memory)
        return SN_OK;
    if (!charge->account)
        return sn_fail(error, SN_TOO_LARGE, "body_too_large", NULL, "this route needs no body");
    if (memory > share_of_a_key(charge->accounts))
        return sn_fail(error, SN_TOO_LARGE, "body_too_large", NULL,
                       "this body needs %" PRIu64 " bytes of memory, and a key may use %" PRIu64
                       ", half of --body-memory; send less, or send safetensors rather than JSON",
                       memory, share_of_a_key(charge->accounts));

    pthread_mutex_lock(&charge->accounts->lock);
    bool fits = has_room(charge, memory - charge->memory);
    if (fits)
        set_memory(charge, memory);
    pthread_mutex_unlock(&charge->accounts->lock);
    return fits ? SN_OK : fail_full(error);
}

sn_status sn_charge_reply(sn_charge *charge, uint64_t memory, bool repeatable, sn_error *error)
{
    if (memory <= SN_UNCOUNTED_BYTES || !charge->account)
        return SN_OK;
    pthread_mutex_lock(&charge->accounts->lock);
    bool is_alone = charge->account->memory == charge->memory &&
                    charge->accounts->memory_used < charge->accounts->memory_limit;
    bool fits = !repeatable || is_alone || has_room(charge, memory);
    if (fits)
        set_memory(charge, charge->memory + memory);
    pthread_mutex_unlock(&charge->accounts->lock);
    return fits ? SN_OK : fail_full(error);
}

void sn_charge_end(sn_charge *charge)
{
    if (!charge->account)
        return;
    pthread_mutex_lock(&charge->accounts->lock);
    set_memory(charge, 0);
    charge->account->charges--;
    pthread_mutex_unlock(&charge->accounts->lock);
    *charge = (sn_charge){0};
}
