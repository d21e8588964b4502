/* Sends rows to a dataset in pieces, while the next piece is read. */
#include <inttypes.h>
#include <unistd.h>

#include "client/cli/data/feeder.h"
#include "client/cli/interrupt.h"
#include "client/cli/report.h"
#include "client/cli/resident/resident.h"

enum { PIECE_BYTES = 4 << 20 };

static bool send_piece(const remote *daemon, const char *id, const batch *piece, uint64_t expected_rows)
{
    char guard[64];
    sealnet_request *request = sealnet_request_new();
    batch_put_inputs(request, piece);
    batch_put_answers(request, piece);
    snprintf(guard, sizeof guard, "{\"expect_rows\": %" PRIu64 "}", expected_rows);
    sealnet_request_fields(request, guard);
    sealnet_status status = sealnet_dataset_append(daemon->client, id, request, NULL);
    sealnet_request_free(request);
    return remote_ok(daemon, status, piece->data->inputs.path);
}

static void show_progress(uint64_t sent, size_t total)
{
    char line[64];
    snprintf(line, sizeof line, "sent %" PRIu64 " of %zu rows", sent, total);
    if (isatty(STDERR_FILENO))
        report_status_line(line);
}

bool resident_upload(const remote *daemon, const char *id, const dataset *data, uint64_t before,
                     uint64_t *sent)
{
    size_t total = data->used.count;
    size_t row_bytes = table_row_bytes(&data->inputs) + (data->form.outputs + 1) * sizeof(float);
    row_list rest = {data->used.rows + *sent, total - *sent};
    if (!rest.count)
        return true;
    feed_plan plan = {.rows = &rest, .batch_rows = row_bytes < PIECE_BYTES ? PIECE_BYTES / row_bytes : 1};
    plan.count = batches_in(rest.count, plan.batch_rows);

    feeder *source = feeder_start(data, plan);
    while (source && *sent < total && !interrupt_requested()) {
        const batch *piece = feeder_next(source);
        if (!piece || !send_piece(daemon, id, piece, before + *sent))
            break;
        *sent += piece->rows;
        show_progress(*sent, total);
    }
    feeder_stop(source);
    report_status_line(NULL);
    return *sent == total;
}
