/* Counts rows against a policy's max_rows, in the meter that all copies of a model share. */
#ifndef SN_WORKER_METER_H
#define SN_WORKER_METER_H

#include "server/common/protocol.h"

/* All zeros is none, under which a limit admits no row. */
typedef struct {
    sn_meter *shared;
    /* Raises the meter's `durable` to at least `rows`. */
    sn_status (*lease)(void *context, uint64_t rows, sn_error *error);
    void *context;
} sn_row_meter;

uint64_t sn_meter_rows_left(const sn_row_meter *meter, uint64_t max_rows);
/* 403 if `rows` would pass `max_rows`. Counts none. */
SN_MUST_USE sn_status sn_meter_check(const sn_row_meter *meter, uint64_t rows, uint64_t max_rows,
                                     sn_error *error);
/* Counts all of `rows`, durably, or none: 403 if they would pass `max_rows`. */
SN_MUST_USE sn_status sn_meter_charge(const sn_row_meter *meter, uint64_t rows, uint64_t max_rows,
                                      sn_error *error);

#endif
