/* What the paths through a list of layers do to a signal, as far as their description tells. */
#ifndef SN_WORKER_PATHS_H
#define SN_WORKER_PATHS_H

#include <jansson.h>
#include <stdbool.h>

typedef struct {
    double gain; /* the most that a path multiplies gradients by, which acts as the rate does */
    bool bare;   /* whether a path leads from below the head through no randomly drawn weights */
} sn_paths;

/* `layers` is a model's own description, and `head` the index of its head's first layer. */
sn_paths sn_paths_trace(const json_t *layers, size_t head);
/* Whether a layer from `first` on, or one within it, multiplies or divides two signals. The gain of that
 * depends on their values, so no description bounds it. */
bool sn_paths_multiply(const json_t *layers, size_t first);

#endif
