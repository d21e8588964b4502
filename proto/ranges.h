/* Ranges that the daemon holds a request to, and the command line its options. Each includes its ends. */
#ifndef SN_PROTO_RANGES_H
#define SN_PROTO_RANGES_H

#include <stdint.h>

#define SN_DP_MIN_NOISE 1e-2
#define SN_DP_MAX_NOISE 1e6
#define SN_DP_MIN_CLIP 1e-6
#define SN_DP_MAX_CLIP 1e6
#define SN_DP_MIN_DELTA 1e-30
#define SN_DP_MAX_DELTA 0.5
#define SN_DP_MIN_EPSILON 1e-3 /* of an ε that is asked for */
#define SN_DP_MAX_EPSILON 1e6

#define SN_MAX_QUOTA_BYTES (INT64_C(1) << 50)
enum { SN_MAX_QUOTA_RATE = 1000000000 };

enum { SN_MAX_TITLE = 200 }; /* bytes in the name of a key or a dataset */

#endif
