/* A safetensors file of data: `input`, with `labels` or `truth`; or one tensor of any name. */
#include "proto/safetensors.h"

#include <errno.h>
#include <sys/mman.h>

#include "client/cli/data/array.h"
#include "client/cli/report.h"

typedef struct {
    const char *path;
    sn_bytes mapping;
    sn_body body;
} tensor_file;

/* No tensor leaves the array absent. */
static bool locate(array *out, const tensor_file *file, const sn_tensor *tensor)
{
    if (!tensor)
        return true;
    *out = (array){.offset = (size_t)((const uint8_t *)tensor->data - file->mapping.data),
                   .dtype = tensor->dtype};
    return array_set_sizes(out, tensor->shape, (size_t)tensor->rank, file->path);
}

static bool choose_arrays(array_set *out, const tensor_file *file, const table_options *options)
{
    const sn_body *body = &file->body;
    const sn_tensor *input = sn_body_find(body, "input"), *labels = sn_body_find(body, "labels"),
                    *truth = sn_body_find(body, "truth");
    const sn_tensor *only = body->tensor_count == 1 && !input && !labels && !truth ? body->tensors : NULL;
    out->answers_are_targets = options->regression || (truth && !labels);
    const sn_tensor *answers = out->answers_are_targets && truth ? truth : labels;

    if (options->use == TABLE_ANSWERS)
        return answers || only ? locate(&out->answers, file, answers ? answers : only)
                               : fail("%s has no tensor named `labels` or `truth`", file->path);
    if (!input && !only)
        return fail("%s has no tensor named `input`; is it a model, not data?", file->path);
    return locate(&out->inputs, file, input ? input : only) &&
           (options->use == TABLE_UNLABELLED || locate(&out->answers, file, answers));
}

/* The parser wants the whole file in view, but touches only the header's pages. */
static bool find_arrays(array_set *out, const store *bytes, const table_options *options)
{
    void *mapping = mmap(NULL, bytes->size, PROT_READ, MAP_PRIVATE, fileno(bytes->file), 0);
    if (mapping == MAP_FAILED)
        return fail("cannot read %s: %s", bytes->path, strerror(errno));
    tensor_file file = {.path = bytes->path, .mapping = {mapping, bytes->size}};
    sn_error error;
    bool ok = sn_safetensors_parse(&file.body, file.mapping, &error) == SN_OK
                  ? choose_arrays(out, &file, options)
                  : fail("%s: %s", file.path, error.message);
    sn_body_clear(&file.body);
    munmap(mapping, bytes->size);
    return ok;
}

static bool open_file(table *out, data_source *source, const table_options *options)
{
    store bytes = {0};
    array_set arrays = {0};
    bool ok = store_of_source(&bytes, source, SIZE_MAX) && find_arrays(&arrays, &bytes, options) &&
              array_table(out, &bytes, &arrays);
    store_close(&bytes);
    return ok;
}

/* The format has no magic word: only a plausible length, and then JSON. */
static bool recognises(const data_source *source)
{
    uint64_t header_size;
    memcpy(&header_size, source->head, sizeof header_size);
    uint8_t first = source->head[sizeof header_size];
    return source->head_size > sizeof header_size && header_size <= UINT32_MAX &&
           (first == '{' || first == ' ');
}

const data_reader safetensors_reader = {"safetensors", recognises, open_file};
