/* Whether a dataset's rows mean what a model takes them to mean. Rows cannot be rearranged, so classes or
 * columns in another order would train nonsense, and spend a budget on it. */
#ifndef SN_WORKER_MEANING_H
#define SN_WORKER_MEANING_H

#include "server/worker/session.h"

/* Refuses a dataset's `about` that names the classes, columns, targets or their scaling otherwise than
 * the session's network does, which it must have. At a federation's site the network must name all that
 * `about` does, since nothing else holds the sites to one reading. `about` may be NULL. */
SN_MUST_USE sn_status sn_meaning_check(const sn_session *session, const json_t *about, bool is_site,
                                       sn_error *error);

#endif
