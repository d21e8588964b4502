/* The keeper's hold on one worker: the process, and the facts about its model that only the keeper may state.
 */
#ifndef SN_KEEPER_WORKER_H
#define SN_KEEPER_WORKER_H

#include "server/keeper/child.h"
#include "server/keeper/store.h"

enum { SN_MAX_WORKERS = 1024, SN_LINEAGE_SIZE = 65 };

/* What all workers are made from. */
typedef struct {
    sn_program program;
    sn_worker_setup setup;
    atomic_int running;
} sn_worker_kind;

typedef struct {
    sn_worker_kind *kind;
    sn_child process;
    sn_session_terms terms;
    char lineage[SN_LINEAGE_SIZE]; /* a secret that a model shares with its copies, and no worker is told */
} sn_worker;

/* Starts one worker and stops it, to learn the back end and to meet a wrong set-up at once. */
SN_MUST_USE sn_status sn_worker_kind_open(sn_worker_kind *out, const sn_worker_setup *setup, sn_error *error);

/* A process with no model yet. Its terms are those of a new lineage in this session. */
SN_MUST_USE sn_status sn_worker_start(sn_worker **out, sn_worker_kind *kind, const sn_session_record *record,
                                      sn_error *error);
/* Gives it its terms, and so its model: the file that it has open, or what `creation` describes.
 * `creation` and `reply` may be NULL. */
SN_MUST_USE sn_status sn_worker_begin(sn_worker *worker, const sn_body *creation, sn_message *reply,
                                      sn_error *error);
/* Gives it a new channel for callers of one role, and gives back the front's end. */
SN_MUST_USE sn_status sn_worker_attach(sn_worker *worker, sn_channel *front, sn_grant grant, sn_error *error);
void sn_worker_stop(sn_worker *worker); /* accepts NULL */

#endif
