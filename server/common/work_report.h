/* What a site has done in one round: the field `work` of its contributions and checkpoints. */
#ifndef SN_COMMON_WORK_REPORT_H
#define SN_COMMON_WORK_REPORT_H

#include "proto/sealed.h"

/* Of rows, steps or passes: far past any real count, and far from overflowing as training goes on. */
#define SN_MAX_COUNT ((int64_t)1 << 53)

typedef struct {
    sn_digest start;             /* of the graph and weights that the round began with */
    int64_t rows, steps, passes; /* behind the updates made since */
    bool trained_openly;         /* by anything but a DP job */
} sn_work_report;

/* NULL if memory runs out. */
json_t *sn_work_report_write(const sn_work_report *report);
/* False unless every field is there, and each count is from 0 to SN_MAX_COUNT. */
SN_MUST_USE bool sn_work_report_read(sn_work_report *out, const json_t *json);

#endif
