#include "client/cli/data/table.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/data/reader.h"
#include "client/cli/report.h"

static const data_reader *const readers[] = {&folder_reader,      &image_reader,   &idx_reader, &npy_reader,
                                             &safetensors_reader, &darknet_reader, &csv_reader, NULL};

enum { INFLATE_BUFFER = 128 << 10 };

bool data_source_read(data_source *source, void *out, size_t size, size_t *got)
{
    size_t replayed =
        source->head_size - source->head_used < size ? source->head_size - source->head_used : size;
    memcpy(out, source->head + source->head_used, replayed);
    source->head_used += replayed;
    *got = replayed + gzfread((uint8_t *)out + replayed, 1, size - replayed, source->stream);

    int problem;
    gzerror(source->stream, &problem);
    if (problem == Z_ERRNO)
        return fail("cannot read %s: %s", source->path, strerror(errno));
    if (problem == Z_MEM_ERROR)
        return fail_memory();
    if (problem != Z_OK)
        return fail("%s: its gzip data is %s", source->path,
                    problem == Z_BUF_ERROR ? "cut short" : "damaged");
    return true;
}

/* Mistakes that are worth naming. */
static const char *hint_for(const data_source *source)
{
    if (memcmp(source->head, "PK\3\4", 4) == 0)
        return "; it is a zip archive: save a workbook as CSV, and unpack .npz or .zip";
    if (memcmp(source->head, "\xD0\xCF\x11\xE0", 4) == 0)
        return "; save a workbook as CSV";
    return "";
}

static bool read_by_format(table *out, data_source *source, const table_options *options)
{
    char names[256] = "";
    for (const data_reader *const *reader = readers; *reader; reader++) {
        if ((*reader)->recognises(source))
            return (*reader)->open(out, source, options);
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", *names ? ", " : "",
                 (*reader)->name);
    }
    return fail("%s is not in a data format that sealnet reads (%s)%s", source->path, names,
                hint_for(source));
}

static bool read_head(data_source *source)
{
    uint8_t head[sizeof source->head];
    size_t size;
    gzbuffer(source->stream, INFLATE_BUFFER);
    if (!data_source_read(source, head, sizeof head, &size))
        return false;
    memcpy(source->head, head, source->head_size = size);
    return size || fail("%s is empty", source->path);
}

bool table_open(table *out, const char *path, const table_options *options)
{
    struct stat status;
    *out = (table){.path = path};
    data_source source = {.path = path, .is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode)};
    if (source.is_folder)
        return read_by_format(out, &source, options);
    if ((source.descriptor = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        return fail("cannot read %s: %s", path, strerror(errno));
    if (!(source.stream = gzdopen(source.descriptor, "rb"))) {
        close(source.descriptor);
        return fail_memory();
    }
    bool ok = read_head(&source) && read_by_format(out, &source, options);
    gzclose(source.stream);
    return ok;
}

void table_close(table *self)
{
    if (self->close)
        self->close(self);
    free(self->labels);
    json_decref(self->classes);
    json_decref(self->record);
    json_decref(self->row_of_image);
    *self = (table){0};
}

size_t table_row_bytes(const table *self)
{
    return shape_count(&self->shape) * (self->dtype == SEALNET_U8 ? 1 : sizeof(float));
}

size_t shape_count(const row_shape *shape)
{
    size_t count = 1;
    for (size_t i = 0; i < shape->rank; i++)
        count *= shape->sizes[i];
    return count;
}

static row_shape without_ones(const row_shape *shape)
{
    row_shape kept = {0};
    for (size_t i = 0; i < shape->rank; i++)
        if (shape->sizes[i] != 1)
            kept.sizes[kept.rank++] = shape->sizes[i];
    return kept;
}

bool shapes_agree(const row_shape *a, const row_shape *b)
{
    row_shape first = without_ones(a), second = without_ones(b);
    return shape_count(a) == shape_count(b) &&
           (first.rank <= 1 || second.rank <= 1 || memcmp(&first, &second, sizeof first) == 0);
}

shape_text shape_format(const row_shape *shape)
{
    shape_text out = {"["};
    size_t used = 1;
    for (size_t i = 0; i < shape->rank; i++)
        used += snprintf(out.text + used, sizeof out.text - used, "%s%zu", i ? ", " : "", shape->sizes[i]);
    snprintf(out.text + used, sizeof out.text - used, "%s]", shape->rank ? "" : "1");
    return out;
}
