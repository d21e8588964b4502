/* A dataset's rows on disk (docs/datasets.md): a header, then records of one size. Each is sealed on its own
 * and bound to its dataset, layout and index, so a reader decrypts only the rows that it draws. The keeper
 * writes the file; a job's worker gets a read-only descriptor and an sn_row_access. */
#ifndef SN_COMMON_ROW_FILE_H
#define SN_COMMON_ROW_FILE_H

#include "proto/buffer.h"
#include "proto/command.h"

enum {
    SN_ROW_FILE_HEADER = 16,
    SN_MAX_ROW_RANK = SN_MAX_RANK - 1,
    SN_MAX_ROW_VALUES = 1 << 24, /* in one row's input, and in its truth */
    SN_MAX_DATASET_ROWS = INT32_MAX,
};

/* One row's input, or its truth. */
typedef struct {
    int rank; /* 0 for none */
    size_t shape[SN_MAX_ROW_RANK];
    bool is_bytes; /* U8, which stands for value / 255; else finite F32 */
} sn_row_part;

/* A row is its input and then its truth or, if that has rank 0, its label: an int32_t of 0 or more. */
typedef struct {
    sn_row_part input, truth;
} sn_row_layout;

/* All that it takes to use a row file. It holds a secret: wipe it after use. */
typedef struct {
    char dataset[SN_MAX_ID];
    sn_row_layout layout;
    uint64_t rows; /* the file may hold more, from an append that did not finish */
    uint8_t key[32];
} sn_row_access;

size_t sn_row_part_values(const sn_row_part *part);
/* In bytes: of one part, of the label or truth, and of a row in the file. */
size_t sn_row_part_size(const sn_row_part *part);
size_t sn_row_target_size(const sn_row_layout *layout);
size_t sn_row_record_size(const sn_row_layout *layout);
uint64_t sn_row_file_size(const sn_row_layout *layout, uint64_t rows);

/* Of system calls a reader needs only pread. One thread at a time may use it. */
typedef struct sn_row_reader sn_row_reader;

/* Copies `access`, and borrows `fd`. Checks the header and the last row, so it refuses a file that is cut
 * short, newer or another dataset's. */
SN_MUST_USE sn_status sn_row_reader_open(sn_row_reader **out, int fd, const sn_row_access *access,
                                         sn_error *error);
/* Fills `input` with the row's input as it is stored, and `target` with its int32_t label or with its truth
 * as floats, however that is stored. The code is "damaged_dataset" for damage, and no error names the row. */
SN_MUST_USE sn_status sn_row_read(sn_row_reader *reader, void *input, void *target, uint64_t index,
                                  sn_error *error);
/* Wipes the key and the last row. Accepts NULL. */
void sn_row_reader_free(sn_row_reader *reader);

/* Gives a row's bytes, as the layout has them. */
typedef struct {
    void (*fill)(const void *context, uint8_t *row, size_t index);
    const void *context;
} sn_row_source;

/* Gives `sink` what follows the first `access->rows` rows: the header if there are none, and then `count`
 * records. Each call draws new nonces, so the same rows may be written again after a failure. */
SN_MUST_USE sn_status sn_rows_seal(sn_sink sink, const sn_row_access *access, sn_row_source source,
                                   size_t count, sn_error *error);

#endif
