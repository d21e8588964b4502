#include "server/worker/meter.h"

#include <inttypes.h>

static uint64_t rows_used(const sn_row_meter *meter)
{
    return meter->shared ? atomic_load(&meter->shared->used) : UINT64_MAX;
}

/* A copy under a looser limit may have taken the count past this one's. */
static uint64_t left_after(uint64_t used, uint64_t max_rows)
{
    return used < max_rows ? max_rows - used : 0;
}

uint64_t sn_meter_rows_left(const sn_row_meter *meter, uint64_t max_rows)
{
    return left_after(rows_used(meter), max_rows);
}

static sn_status check_room(uint64_t left, uint64_t rows, sn_error *error)
{
    if (left > 0 && rows <= left)
        return SN_OK;
    return sn_fail(error, SN_FORBIDDEN, "rows_exhausted", "input",
                   "the policy's max_rows leaves %" PRIu64 " rows, and input has %" PRIu64, left, rows);
}

sn_status sn_meter_check(const sn_row_meter *meter, uint64_t rows, uint64_t max_rows, sn_error *error)
{
    return check_room(sn_meter_rows_left(meter, max_rows), rows, error);
}

sn_status sn_meter_charge(const sn_row_meter *meter, uint64_t rows, uint64_t max_rows, sn_error *error)
{
    for (;;) {
        uint_fast64_t used = rows_used(meter);
        sn_status status = check_room(left_after(used, max_rows), rows, error);

        if (status != SN_OK)
            return status;
        if (used + rows > atomic_load(&meter->shared->durable)) {
            status = meter->lease(meter->context, used + rows, error);
            if (status != SN_OK)
                return status;
        } else if (atomic_compare_exchange_weak(&meter->shared->used, &used, used + rows)) {
            return SN_OK;
        }
    }
}
