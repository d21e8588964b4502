/* Reads a JSON array of numbers straight into a tensor. */
#include "proto/json_scanner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/float_text.h"

typedef struct {
    sn_scanner *scanner;
    const char *name;
    sn_dtype dtype;
    int rank;
    size_t shape[SN_MAX_RANK]; /* set by the first array at each depth; SIZE_MAX until then */
    size_t index[SN_MAX_RANK]; /* where the reader is */
    void *data;
    size_t count, capacity;
} tensor_reader;

/* Refuses the element that the first `depth` indices name. */
static sn_status refuse(const tensor_reader *reader, int depth, const char *code, const char *problem,
                        sn_error *error)
{
    if (reader->scanner->at == reader->scanner->end && strcmp(code, "ragged_tensor") != 0)
        code = "invalid_json", problem = "is cut short: the text ends too soon";
    char place[SN_MAX_RANK * sizeof "[18446744073709551615]"] = "";
    for (int i = 0, used = 0; i < depth; i++)
        used += snprintf(place + used, sizeof place - used, "[%zu]", reader->index[i]);
    return sn_fail(error, SN_INVALID, code, reader->name, "%s%s %s", reader->name, place, problem);
}

static sn_status read_number(tensor_reader *reader, sn_error *error)
{
    sn_scanner *scanner = reader->scanner;
    if (sn_scan_peek(scanner) == '[')
        return refuse(reader, reader->rank, "ragged_tensor", "is an array, but those before it are numbers",
                      error);
    size_t left = reader->count < reader->capacity ? (size_t)(scanner->end - scanner->at) : 0, length;
    if (reader->dtype == SN_I64) {
        int64_t value;
        if (!(length = sn_integer_parse(&value, scanner->at, left)))
            return refuse(reader, reader->rank, "wrong_type", "must be a whole number that fits 64 bits",
                          error);
        ((int64_t *)reader->data)[reader->count++] = value;
    } else {
        float value;
        if (!(length = sn_float_parse(&value, scanner->at, left)))
            return refuse(reader, reader->rank, "wrong_type", "must be a finite number", error);
        if (isinf(value))
            return refuse(reader, reader->rank, "not_finite", "is too large for a 32-bit float", error);
        ((float *)reader->data)[reader->count++] = value;
    }
    scanner->at += length;
    return SN_OK;
}

static sn_status check_length(tensor_reader *reader, int depth, sn_error *error)
{
    if (reader->shape[depth] == SIZE_MAX)
        reader->shape[depth] = reader->index[depth];
    if (reader->shape[depth] == reader->index[depth])
        return SN_OK;
    char problem[128];
    (void)snprintf(problem, sizeof problem,
                   "has %zu elements, but those before it have %zu; all must be alike", reader->index[depth],
                   reader->shape[depth]);
    return refuse(reader, depth, "ragged_tensor", problem, error);
}

static sn_status read_array(tensor_reader *reader, int depth, sn_error *error)
{
    sn_scanner *scanner = reader->scanner;
    if (!sn_scan_accept(scanner, '['))
        return refuse(reader, depth, depth ? "ragged_tensor" : "wrong_type", "must be an array", error);
    reader->index[depth] = 0;
    if (sn_scan_accept(scanner, ']'))
        return check_length(reader, depth, error);
    do {
        sn_status status =
            depth + 1 < reader->rank ? read_array(reader, depth + 1, error) : read_number(reader, error);
        if (status != SN_OK)
            return status;
        reader->index[depth]++;
    } while (sn_scan_accept(scanner, ','));
    if (sn_scan_accept(scanner, ']'))
        return check_length(reader, depth, error);
    sn_scan_error(scanner, "expected ',' or ']'", error);
    sn_error_within(error, "%s", reader->name);
    return SN_INVALID;
}

/* The opening brackets give the rank. */
static int peek_rank(sn_scanner scanner)
{
    int rank = 0;
    while (rank <= SN_MAX_RANK && sn_scan_accept(&scanner, '['))
        rank++;
    return rank;
}

/* The array ends before the next key's quote, and each number takes two bytes with its comma. Reserving that
 * many saves a counting pass, and pages that are never written cost nothing. */
static size_t most_numbers(const sn_scanner *scanner)
{
    const char *quote = memchr(scanner->at, '"', (size_t)(scanner->end - scanner->at));
    return (size_t)((quote ? quote : scanner->end) - scanner->at) / 2 + 1;
}

sn_status sn_scan_tensor(sn_body *body, sn_scanner *scanner, const char *name, sn_dtype dtype,
                         sn_error *error)
{
    tensor_reader reader = {.scanner = scanner,
                            .name = name,
                            .dtype = dtype,
                            .rank = peek_rank(*scanner),
                            .capacity = most_numbers(scanner)};
    if (reader.rank > SN_MAX_RANK)
        return sn_fail(error, SN_INVALID, "invalid_tensor", name, "%s is nested more than %d deep", name,
                       SN_MAX_RANK);
    for (int i = 0; i < SN_MAX_RANK; i++)
        reader.shape[i] = SIZE_MAX;
    void *data = reallocarray(NULL, reader.capacity, sn_dtype_size(dtype));
    if (!data)
        return sn_fail_memory(error);
    reader.data = data;

    sn_tensor tensor;
    sn_status status = read_array(&reader, 0, error);
    if (status == SN_OK)
        status = sn_tensor_describe(&tensor, name, dtype, reader.rank, reader.shape, error);
    if (status == SN_OK) {
        tensor.data = data;
        tensor.owned = true;
        status = sn_body_append(body, &tensor, error);
    }
    if (status != SN_OK) {
        explicit_bzero(data, reader.count * sn_dtype_size(dtype));
        free(data);
    }
    return status;
}
