/* A round of a federation: a site's contribution, and the aggregator's taking and averaging of them. */
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>

#include "server/common/clock.h"
#include "server/common/system.h"
#include "server/keeper/federation/contribution.h"
#include "server/keeper/handlers.h"

enum { AUDITED_SIGNER_LENGTH = 12 };

static sn_status find_federated(sn_worker **out, sn_keeper_request *call, sn_error *error)
{
    const sn_status status = sn_seat_worker(call->seat, out, error);

    if (status != SN_OK)
        return status;
    (*out)->touched = sn_now_ms();
    return sn_federation_exists(&(*out)->terms.policy.federation) ? SN_OK : sn_fail_no_federation(error);
}

static int64_t round_under_way(const sn_worker *worker)
{
    return worker->terms.round + 1;
}

/* The audit log's target is the round and, if there is a `site`, the end of its signer. */
static void name_target(sn_keeper_request *call, int64_t round, const char *site)
{
    snprintf(call->item, sizeof call->item, "round-%" PRId64 "%s%s", round, site ? "-" : "",
             site ? site + strlen(site) - AUDITED_SIGNER_LENGTH : "");
}

/* ---- At a site ---- */

sn_status sn_make_contribution(sn_keeper_request *call, sn_error *error)
{
    sn_key_source *keys = call->keeper->keys;
    sn_worker *worker;
    int64_t step;
    sn_status status = find_federated(&worker, call, error);

    if (status != SN_OK)
        return status;
    if (!keys->is_listed(keys, worker->policy_keys.sites))
        return sn_fail(error, SN_FORBIDDEN, "not_a_site", NULL,
                       "this daemon's signer is not among the policy's federation.sites");
    if ((status = sn_region_new_file(&call->file, error)) != SN_OK ||
        (status = sn_seal(sn_fd_sink(&call->file.fd), &step, SN_FILE_CONTRIBUTION, worker, keys, error)) !=
            SN_OK)
        return status;
    name_target(call, round_under_way(worker), NULL);
    return sn_region_freeze(&call->file, error);
}

/* ---- At the aggregator ---- */

static sn_status find_aggregator(sn_worker **out, sn_keeper_request *call, sn_error *error)
{
    sn_key_source *keys = call->keeper->keys;
    const sn_status status = find_federated(out, call, error);

    if (status == SN_OK && !keys->is_own_recipient(keys, &(*out)->terms.policy.federation.aggregator))
        return sn_fail(error, SN_FORBIDDEN, "not_the_aggregator", NULL,
                       "this daemon is not the policy's federation.aggregator");
    return status;
}

/* From here to `keep_or_undo`, no caller reaches the worker, and its checkpoint holds all that it does. */
static sn_status isolate(sn_keeper_request *call, sn_worker *worker, sn_error *error)
{
    const sn_status status = sn_worker_detach(worker, error);

    return status == SN_OK ? sn_seat_store(call->seat, error) : status;
}

/* After a change that could not be stored, the session goes back to its checkpoint. */
static sn_status keep_or_undo(sn_keeper_request *call, sn_status status)
{
    if (status != SN_OK)
        sn_seat_replace_worker(call->seat, NULL);
    return status;
}

/* A contribution that has been opened. */
typedef struct {
    sn_contribution content;
    sn_tally_order order;
    char signer[SN_SIGNER_TEXT_SIZE];
} arrival;

static sn_status open_arrival(arrival *out, sn_keeper_request *call, const sn_worker *worker, sn_error *error)
{
    sn_key_source *keys = call->keeper->keys;
    json_t *manifest = NULL;
    sn_signer signer;
    sn_status status = sn_inspect_contribution(&manifest, &signer, &out->order.key, &call->request.file,
                                               &call->access.session, worker->kind, keys, error);

    if (status == SN_OK && (out->order.site = sn_key_list_find(worker->policy_keys.sites, signer.bytes)) < 0)
        status = sn_fail(error, SN_FORBIDDEN, "not_a_site", NULL,
                         "the contribution's signer is not among the policy's federation.sites");
    if (status == SN_OK) {
        sn_signer_format(out->signer, &signer);
        status = sn_contribution_read(&out->content, manifest,
                                      keys->is_own_signer(keys, &signer) ? NULL : out->signer, error);
    }
    out->order.work = out->content.work;
    json_decref(manifest);
    if (status == SN_INVALID && strcmp(error->code, "newer_format") != 0)
        snprintf(error->code, sizeof error->code, "bad_contribution");
    return status;
}

/* A session that has narrowed its file's policy is at least as strict as the sites were promised. */
static bool has_policy(const sn_worker *worker, const sn_digest *digest)
{
    if (sn_digest_equal(digest, &worker->file_policy))
        return true;
    const sn_digest present = sn_policy_digest(&worker->terms.policy, &worker->policy_keys);
    return sn_digest_equal(digest, &present);
}

static sn_status check_belongs(const sn_contribution *contribution, const sn_worker *worker, sn_store *store,
                               sn_error *error)
{
    const int64_t round = round_under_way(worker);
    sn_round last;

    if (sodium_memcmp(contribution->lineage, worker->lineage, SN_LINEAGE_SIZE) != 0)
        return sn_fail(error, SN_CONFLICT, "wrong_model", NULL,
                       "the contribution is to a model of another lineage than the session's");
    if (contribution->round != round)
        return sn_fail(error, SN_CONFLICT, "wrong_round", NULL,
                       "the session is in round %" PRId64 ", and the contribution is to %s one", round,
                       contribution->round < round ? "an earlier" : "a later");
    if (!has_policy(worker, &contribution->policy))
        return sn_fail(error, SN_CONFLICT, "wrong_model", NULL,
                       "the contribution began from a model under another policy than the session's");

    const sn_status status = sn_store_last_round(store, &last, worker->lineage, error);
    if (status == SN_OK && last.number >= round)
        return sn_fail(error, SN_CONFLICT, "round_averaged", NULL,
                       "this daemon has averaged the model's round %" PRId64 "; go on from the latest mean",
                       round);
    return status;
}

static sn_status take(sn_tally_summary *tally, sn_keeper_request *call, sn_worker *worker,
                      const arrival *given, sn_error *error)
{
    const sn_outgoing request = {
        .kind = SN_MSG_TALLY_ADD, .note = SN_NOTE(given->order), .file = &call->request.file};
    sn_status status;

    if ((status = isolate(call, worker, error)) != SN_OK ||
        (status = sn_worker_ask(worker, tally, sizeof *tally, &request, error)) != SN_OK)
        return status;
    if (tally->sites == 1) /* any earlier tally has made way */
        sn_statement_clear(&worker->tally_privacy);
    if ((status = sn_statement_merge(&worker->tally_privacy, &given->content.privacy, error)) == SN_OK)
        status = sn_seat_settle(call->seat, error);
    return keep_or_undo(call, status);
}

sn_status sn_add_contribution(sn_keeper_request *call, sn_error *error)
{
    arrival given = {0};
    sn_tally_summary tally;
    sn_worker *worker;
    sn_status status;

    if ((status = find_aggregator(&worker, call, error)) == SN_OK &&
        (status = open_arrival(&given, call, worker, error)) == SN_OK &&
        (status = check_belongs(&given.content, worker, call->keeper->store, error)) == SN_OK &&
        (status = take(&tally, call, worker, &given, error)) == SN_OK) {
        name_target(call, given.content.round, given.signer);
        status = sn_reply_with(call, json_pack("{si}", "sites", tally.sites), error);
    }
    sn_contribution_clear(&given.content);
    sodium_memzero(&given, sizeof given);
    return status;
}

static sn_status order_average(sn_worker *worker, sn_error *error)
{
    sn_body body = {.fields = json_object()};
    sn_status status;

    if ((status = sn_statement_merge(&worker->privacy, &worker->tally_privacy, error)) == SN_OK &&
        (status = sn_worker_state_privacy(worker, body.fields, error)) == SN_OK)
        status = sn_call(&worker->process.channel, &(sn_outgoing){.kind = SN_MSG_AVERAGE, .body = &body},
                         NULL, error);
    sn_statement_clear(&worker->tally_privacy);
    worker->terms.round++;
    sn_body_clear(&body);
    return status;
}

/* Two means of one round would give away the difference between their sites. So the store has the round
 * before any caller can reach the mean. It is asked first too, to spare a late session its worker. */
static sn_status make_mean(sn_keeper_request *call, sn_worker *worker, const sn_digest *mark, sn_error *error)
{
    sn_store *store = call->keeper->store;
    sn_round round = {.number = round_under_way(worker)}, last;
    sn_status status;

    sodium_bin2hex(round.tally, sizeof round.tally, mark->bytes, sizeof mark->bytes);
    if ((status = sn_store_check_round(store, &last, worker->lineage, &round, error)) != SN_OK)
        return status;
    if ((status = order_average(worker, error)) == SN_OK)
        status = sn_checkpoint_write_mean(&call->keeper->sessions.checkpoints, store, worker, &round, error);
    return keep_or_undo(call, status);
}

sn_status sn_average_round(sn_keeper_request *call, sn_error *error)
{
    const sn_outgoing check = {.kind = SN_MSG_TALLY_CHECK};
    sn_tally_summary tally;
    sn_worker *worker;
    sn_status status;

    if ((status = find_aggregator(&worker, call, error)) != SN_OK ||
        (status = isolate(call, worker, error)) != SN_OK ||
        (status = sn_worker_ask(worker, &tally, sizeof tally, &check, error)) != SN_OK ||
        (status = make_mean(call, worker, &tally.mark, error)) != SN_OK)
        return status;

    const int64_t round = worker->terms.round;
    name_target(call, round, NULL);
    return sn_reply_with(call, json_pack("{sI si}", "round", (json_int_t)round, "sites", tally.sites), error);
}
