#include "tests/daemon/dataset_calls.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "proto/codec.h"
#include "server/common/system.h"
#include "server/keeper/datasets/datasets.h"

test_dataset dataset_create(const test_daemon *daemon, const char *token, const char *json)
{
    test_dataset dataset = {.daemon = daemon};

    snprintf(dataset.token, sizeof dataset.token, "%s", token);
    snprintf(dataset.id, sizeof dataset.id, "%s",
             reply_text(call_as(daemon, token, 201, "POST", "/v1/datasets", json), "id"));
    return dataset;
}

const http_reply *dataset_as(const test_dataset *dataset, const char *token, int status, const char *method,
                             const char *route, const char *json)
{
    return call_as(dataset->daemon, token, status, method, textf("/v1/datasets/%s%s", dataset->id, route),
                   json);
}

const http_reply *dataset_show(const test_dataset *dataset)
{
    return dataset_as(dataset, dataset->token, 200, "GET", "", "");
}

const http_reply *dataset_append(const test_dataset *dataset, int status, const char *json)
{
    return dataset_as(dataset, dataset->token, status, "POST", "/rows", json);
}

sn_tensor tensor_of(const char *name, sn_dtype dtype, const void *data, const size_t *shape, int rank)
{
    sn_tensor tensor;
    sn_error error;

    assert_int_equal(sn_tensor_describe(&tensor, name, dtype, rank, shape, &error), SN_OK);
    tensor.data = data;
    return tensor;
}

int dataset_begin_append(const test_dataset *dataset, sn_tensor input, sn_tensor targets)
{
    const sn_body body = {.tensors = (sn_tensor[]){input, targets}, .tensor_count = 2};
    sn_buffer file = {0};
    sn_error error;

    assert_int_equal(sn_body_encode_safetensors(&file, &body, &error), SN_OK);
    const int fd =
        http_begin(dataset->daemon, &(http_request){"POST", textf("/v1/datasets/%s/rows", dataset->id),
                                                    dataset->token, BINARY, sn_buffer_bytes(&file)});
    sn_buffer_free(&file);
    return fd;
}

static void pattern_fill(uint8_t row[PATTERN_WIDTH], size_t number)
{
    test_rng rng = {number};

    for (size_t i = 0; i < PATTERN_WIDTH; i += sizeof(uint64_t))
        memcpy(row + i, &(uint64_t){rng_next(&rng)}, sizeof(uint64_t));
}

int dataset_begin_pattern(const test_dataset *dataset, size_t first, size_t count)
{
    uint8_t *input = check_alloc(count, PATTERN_WIDTH);
    int32_t *labels = check_alloc(count, sizeof *labels);

    for (size_t i = 0; i < count; i++) {
        pattern_fill(input + i * PATTERN_WIDTH, first + i);
        labels[i] = (int32_t)(first + i);
    }
    const int fd = dataset_begin_append(dataset, TENSOR("input", SN_U8, input, count, PATTERN_WIDTH),
                                        TENSOR("labels", SN_I32, labels, count));
    free(input);
    free(labels);
    return fd;
}

void dataset_expect_rows(const test_dataset *dataset, const void *wanted, size_t size)
{
    sn_buffer rows = {0};

    assert_string_equal(dataset_decrypt(&rows, dataset), "");
    assert_int_equal(rows.size, size);
    assert_memory_equal(rows.data, wanted, size);
    sn_buffer_free(&rows);
}

void dataset_expect_pattern(const test_dataset *dataset, size_t count)
{
    enum { ROW = PATTERN_WIDTH + sizeof(int32_t) };
    uint8_t *rows = check_alloc(count, ROW);

    for (size_t i = 0; i < count; i++) {
        pattern_fill(rows + i * ROW, i);
        memcpy(rows + i * ROW + PATTERN_WIDTH, &(int32_t){(int32_t)i}, sizeof(int32_t));
    }
    dataset_expect_rows(dataset, rows, count * ROW);
    free(rows);
    assert_int_equal(reply_integer(dataset_show(dataset), "bytes"), dataset_file_size(dataset));
}

static sn_status read_rows(sn_buffer *rows, int fd, const sn_row_access *access, sn_error *error)
{
    const size_t input_size = sn_row_part_size(&access->layout.input);
    const size_t targets = access->layout.truth.rank ? sn_row_part_values(&access->layout.truth) : 1;
    float *input = check_alloc(input_size, 1), *target = check_alloc(targets, sizeof *target);
    sn_row_reader *reader;
    sn_status status = sn_row_reader_open(&reader, fd, access, error);

    for (uint64_t i = 0; status == SN_OK && i < access->rows; i++) {
        status = sn_row_read(reader, input, target, i, error);
        sn_buffer_append(rows, input, input_size);
        sn_buffer_append(rows, target, targets * sizeof *target);
    }
    sn_row_reader_free(reader);
    free(input);
    free(target);
    return status;
}

const char *dataset_decrypt(sn_buffer *rows, const test_dataset *dataset)
{
    sn_state_dir dir;
    sn_datasets datasets = {.dir = &dir};
    sn_row_access access;
    sn_error error;
    int fd;

    assert_int_equal(sn_state_dir_visit(&dir, dataset->daemon->state_dir, &error), SN_OK);
    assert_int_equal(sn_key_file_open(&datasets.keys, &dir, true, &error), SN_OK);
    assert_int_equal(sn_store_open(&datasets.store, &dir, &error), SN_OK);
    sn_status status = sn_dataset_open(&fd, &access, &datasets, dataset->id, &error);
    if (status == SN_OK)
        status = read_rows(rows, fd, &access, &error);
    sn_fd_close(&fd);
    sn_store_close(datasets.store);
    datasets.keys->close(datasets.keys);
    sn_fd_close(&dir.fd);
    return status == SN_OK ? "" : textf("%s", error.code);
}

const char *dataset_file(const test_dataset *dataset)
{
    return textf("%s/datasets/%s.rows", dataset->daemon->state_dir, dataset->id);
}

int64_t dataset_file_size(const test_dataset *dataset)
{
    struct stat file;

    return stat(dataset_file(dataset), &file) == 0 ? file.st_size : -1;
}
