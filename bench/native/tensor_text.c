/* Prints the bytes a second at which a tensor is written and read as JSON, by proto/ and by jansson. */
#include <err.h>
#include <math.h>
#include <stdlib.h>

#include "bench/native/measure.h"
#include "proto/codec.h"

enum { ROWS = 128, COLUMNS = 784, ROUNDS = 3, FLOAT_DIGITS = 9 };

typedef struct {
    sn_body body;
    sn_buffer text;
    json_t *tree;
    size_t jansson_size; /* its text is longer, as it does not look for the fewest digits */
} sample;

static void require(sn_status status, const sn_error *error)
{
    if (status != SN_OK)
        errx(1, "%s", error->message);
}

static void write_text(void *context)
{
    sample *self = context;
    sn_error error;

    sn_buffer_free(&self->text);
    require(sn_body_encode_json(&self->text, &self->body, &error), &error);
}

static void read_text(void *context)
{
    const sample *self = context;
    sn_body body = {0};
    sn_error error;

    require(
        sn_body_decode_json(&body, sn_buffer_bytes(&self->text), &(sn_schema){.all_floats = true}, &error),
        &error);
    sn_body_clear(&body);
}

static void jansson_read(void *context)
{
    sample *self = context;

    json_decref(self->tree);
    self->tree = json_loadb((const char *)self->text.data, self->text.size, 0, NULL);
    if (!self->tree)
        errx(1, "jansson cannot read the text");
}

static void jansson_write(void *context)
{
    sample *self = context;
    self->jansson_size = json_dumpb(self->tree, NULL, 0, JSON_COMPACT | JSON_REAL_PRECISION(FLOAT_DIGITS));
}

int main(int argc, char **argv)
{
    /* Each needs what those before it have made. */
    static void (*const tasks[])(void *) = {write_text, read_text, jansson_read, jansson_write};
    double best[] = {INFINITY, INFINITY, INFINITY, INFINITY};
    sample self = {0};
    sn_error error;

    if (argc != 2)
        errx(2, "usage: tensor_text SECONDS");
    const double seconds = bench_positive(argv[1]);
    float *values = bench_random_floats((size_t)ROWS * COLUMNS);
    require(sn_body_borrow(&self.body, "input", SN_F32, 2, (size_t[]){ROWS, COLUMNS}, values, &error),
            &error);

    for (int turn = 0; turn < ROUNDS; turn++)
        for (size_t i = 0; i < sizeof best / sizeof *best; i++)
            best[i] = fmin(best[i], bench_mean((bench_task){tasks[i], &self}, seconds));
    const double size = (double)self.text.size;
    bench_print_json(json_pack("{s[ff] s[ff]}", "read", size / best[1], size / best[2], "written",
                               size / best[0], (double)self.jansson_size / best[3]));

    json_decref(self.tree);
    sn_buffer_free(&self.text);
    sn_body_clear(&self.body);
    free(values);
    return 0;
}
