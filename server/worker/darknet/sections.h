/* A cfg's sections as the API's JSON, with darknet's defaults written out. Failures go to the cfg's `status`.
 */
#ifndef SN_WORKER_DARKNET_SECTIONS_H
#define SN_WORKER_DARKNET_SECTIONS_H

#include "server/worker/darknet/text.h"

/* The network object, from the first section. The caller frees it, even after a failure. */
json_t *sn_cfg_network(sn_cfg *cfg);
/* The layers: one for each further section, and a last cost layer if the loss needs one that the cfg lacks.
 * Each `from` counts back, so that any run of them can stand alone. The caller frees the list, even after a
 * failure. */
json_t *sn_cfg_layers(sn_cfg *cfg);
/* Whether the layer's weights are transposed in a .weights file. */
bool sn_cfg_is_flipped(sn_cfg *cfg, size_t layer);

#endif
