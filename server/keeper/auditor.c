#include "server/keeper/auditor.h"

#include <sodium.h>
#include <stdio.h>

#include "server/common/clock.h"
#include "server/common/log.h"

enum { REPEAT_MS = 60000 };

void sn_audit(sn_auditor *auditor, const sn_principal *who, const char *action, const char *target,
              sn_status outcome)
{
    char actor[2 * SN_MAX_ID] = "daemon";
    sn_error error;

    if (who)
        snprintf(actor, sizeof actor, "%s%s%s", who->key, who->token[0] ? "/" : "", who->token);
    if (sn_store_append_audit(auditor->store, actor, action, target, outcome, &error) != SN_OK)
        sn_log_error("not audited: %s %s %s, status %d: %s", actor, action, target, outcome, error.message);
}

void sn_audit_sparingly(sn_auditor *auditor, const sn_principal *who, const char *action, const char *target,
                        sn_status outcome)
{
    const int64_t now = sn_now_ms();
    char entry[8 * SN_MAX_ID];
    uint64_t digest[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];

    snprintf(entry, sizeof entry, "%s %s %s %s %d", who->key, who->token, action, target, outcome);
    crypto_generichash((uint8_t *)digest, sizeof digest, (const uint8_t *)entry, strlen(entry), NULL, 0);

    const size_t slot = digest[0] % SN_AUDITOR_MEMORY;
    pthread_mutex_lock(&auditor->lock);
    const bool repeated = auditor->recent[slot].fingerprint == digest[1] && now < auditor->recent[slot].until;
    if (!repeated) {
        auditor->recent[slot].fingerprint = digest[1];
        auditor->recent[slot].until = now + REPEAT_MS;
    }
    pthread_mutex_unlock(&auditor->lock);
    if (!repeated)
        sn_audit(auditor, who, action, target, outcome);
}
