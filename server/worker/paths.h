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

#endif
