/* The fixed buffers of a default TinyMaix build, two of which it overruns in silence. */
#ifndef SN_WORKER_TINYMAIX_EXPORT_LIMITS_H
#define SN_WORKER_TINYMAIX_EXPORT_LIMITS_H

#include "server/worker/tinymaix/export_graph.h"

/* If the graph needs larger ones, adds one line to the reply's `warnings` that names each, its size and its
 * layer. */
SN_MUST_USE sn_status tmdl_warn_of_limits(sn_body *reply, const tmdl_graph *graph, sn_error *error);

#endif
