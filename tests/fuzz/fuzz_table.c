/* CSV, .npy and IDX. Every row of an accepted file can be read and is finite, and each label has a class. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/cli/data/table.h"
#include "tests/fuzz/fuzz.h"

#define SEED(text) fuzz_seed((sn_bytes){(const uint8_t *)(text), sizeof(text) - 1})

void fuzz_seeds(void)
{
    SEED("Title\r\n\r\n,a,b,label\r\n0,1.5,2e3,\"x \"\"y\"\"\"\r\n1,-1,TRUE,z\r\n");
    SEED("sep=;\na;label;\n1.234,5;3,0;\n");
    SEED("\xFF\xFE"
         "1\0\t\0"
         "2\0\n\0");
    SEED("\x93NUMPY\1\0\x33\0{'descr':'>i2','fortran_order':True,'shape':(2,2)}\n\0\1\0\2\0\3\0\4");
    SEED("\0\0\x0D\1\0\0\0\1\x3F\x80\0\0");
}

static void check_rows(const table *data, table_use use)
{
    size_t count = shape_count(&data->shape);
    float *values = calloc(count + data->target_count + 1, sizeof *values);
    REQUIRE(values && data->rows);
    for (size_t row = 0; row < data->rows; row++) {
        REQUIRE(use == TABLE_ANSWERS || data->read_row(data, row, values));
        REQUIRE(!data->target_count || data->read_targets(data, row, values + count));
        for (size_t i = 0; data->dtype == SEALNET_F32 && i < count + data->target_count; i++)
            REQUIRE(isfinite(values[i]));
        if (data->labels && data->classes)
            REQUIRE((size_t)data->labels[row] < json_array_size(data->classes));
    }
    free(values);
}

void fuzz_one(sn_bytes input)
{
    static const table_options ways[] = {{0}, {.regression = true}, {.use = TABLE_ANSWERS}};
    char path[32];
    int file = memfd_create("table", 0);
    REQUIRE(file >= 0 && write(file, input.data, input.size) == (ssize_t)input.size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        table data;
        if (table_open(&data, path, &ways[i]) && !data.row_name)
            check_rows(&data, ways[i].use);
        table_close(&data);
    }
    close(file);
}
