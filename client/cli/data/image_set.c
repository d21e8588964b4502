#include "client/cli/data/image_set.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>

#include "client/cli/data/image.h"
#include "client/cli/interrupt.h"
#include "client/cli/report.h"

enum { MAX_CHECKERS = 8, MAX_REPORTED = 10, READ_PIECE = 1 << 16 };

typedef struct {
    char **paths;
    size_t capacity;
    image_size size;
    sn_buffer file; /* the bytes of a lone image, which may have come from a pipe */
} image_set;

static bool load(image *out, const image_set *set, size_t row, size_t least_side)
{
    return set->file.size ? image_decode(out, sn_buffer_bytes(&set->file), least_side)
                          : image_load(out, set->paths[row], least_side);
}

static bool load_or_report(image *out, const image_set *set, size_t row, size_t least_side)
{
    return load(out, set, row, least_side) || fail("%s: %s", set->paths[row], out->problem);
}

static bool read_row(const table *self, size_t row, void *out)
{
    const image_set *set = self->state;
    /* libjpeg's own reduction is fast but coarse, so the last halving is left to the filter. */
    size_t least_side = 2 * (set->size.height > set->size.width ? set->size.height : set->size.width);
    image picture;
    bool ok = load_or_report(&picture, set, row, least_side) &&
              (image_fit(out, set->size, &picture) || fail_memory());
    image_free(&picture);
    return ok;
}

static const char *row_name(const table *self, size_t row)
{
    return ((const image_set *)self->state)->paths[row];
}

static void close_set(table *self)
{
    image_set *set = self->state;
    for (size_t row = 0; row < self->rows; row++)
        free(set->paths[row]);
    free(set->paths);
    sn_buffer_free(&set->file);
    free(set);
}

bool image_set_start(table *out, const table_options *options)
{
    if (options->use == TABLE_ANSWERS)
        return fail("%s holds images, not labels", out->path);
    if (options->use == TABLE_LABELLED && options->label_column)
        return fail("%s holds images, so it has no column \"%s\"", out->path, options->label_column);
    if (options->use == TABLE_LABELLED && options->regression)
        return fail("%s holds images, whose regression targets must come from a file of labels", out->path);
    if (!(out->state = calloc(1, sizeof(image_set))))
        return fail_memory();
    out->dtype = SEALNET_U8;
    out->read_row = read_row;
    out->row_name = row_name;
    out->close = close_set;
    return true;
}

static bool grow(table *out, bool has_labels)
{
    image_set *set = out->state;
    size_t capacity = 2 * set->capacity + 16;
    char **paths = reallocarray(set->paths, capacity, sizeof *paths);
    if (!paths)
        return false;
    set->paths = paths;
    if (has_labels) {
        int32_t *labels = reallocarray(out->labels, capacity, sizeof *labels);
        if (!labels)
            return false;
        out->labels = labels;
    }
    set->capacity = capacity;
    return true;
}

bool image_set_add(table *out, const char *path, int32_t label)
{
    image_set *set = out->state;
    if ((out->rows == set->capacity && !grow(out, label >= 0)) || !(set->paths[out->rows] = strdup(path)))
        return fail_memory();
    if (label >= 0)
        out->labels[out->rows] = label;
    out->rows++;
    return true;
}

/* ---- The rows' shape ---- */

static bool can_hold(image_size size, size_t count)
{
    return (size.channels == 1 || size.channels == 3) && size.height && size.height <= count && size.width &&
           size.width <= count / size.height && size.channels * size.height * size.width == count;
}

static image_size recorded_size(const json_t *record)
{
    json_int_t channels, height, width;
    if (json_unpack((json_t *)record, "{s{s[III!]}}", "image", "shape", &channels, &height, &width) != 0)
        return (image_size){0};
    return (image_size){(size_t)channels, (size_t)height, (size_t)width};
}

static image_size square(size_t channels, size_t count)
{
    size_t side = (size_t)lround(sqrt((double)count / (double)channels));
    return (image_size){channels, side, side};
}

/* A flat input does not say how its pixels lie, so the first of these guesses that fills it stands. */
static bool choose_size(image_size *out, image_size first, const table_options *options)
{
    const row_shape *input = &options->input;
    size_t count = input->rank ? shape_count(input) : first.channels * first.height * first.width;
    if (input->rank > 1 && (input->sizes[0] != count || count == 3)) { /* [n, 1, 1] is flat, or one pixel */
        const size_t *plane = input->sizes + input->rank - 2;
        *out = (image_size){input->rank == 3 ? input->sizes[0] : 1, plane[0], plane[1]};
        return can_hold(*out, count);
    }
    const image_size guesses[] = {recorded_size(options->record),
                                  {1, first.height, first.width},
                                  {3, first.height, first.width},
                                  square(1, count),
                                  square(3, count)};
    for (size_t i = 0; i < sizeof guesses / sizeof *guesses; i++)
        if (can_hold(*out = guesses[i], count))
            return true;
    return false;
}

static bool choose_shape(table *out, const table_options *options)
{
    image_set *set = out->state;
    image first;
    bool ok = load_or_report(&first, set, 0, 0);
    image_free(&first);
    if (!ok)
        return false;
    if (!choose_size(&set->size, image_upright_size(&first), options))
        return fail("%s holds images, which cannot fill the network's input of %s; give it the shape "
                    "[1 or 3, height, width]",
                    out->path, shape_format(&options->input).text);
    image_size size = set->size;
    out->shape = (row_shape){3, {size.channels, size.height, size.width}};
    out->record = json_pack("{s{s[III]}}", "image", "shape", (json_int_t)size.channels,
                            (json_int_t)size.height, (json_int_t)size.width);
    return out->record || fail_memory();
}

/* ---- Checking every file ---- */

typedef struct {
    const table *images;
    atomic_size_t next;
    bool *is_broken;
} inspection;

static void *inspect(void *context)
{
    inspection *job = context;
    for (size_t row; !interrupt_requested() && (row = job->next++) < job->images->rows;) {
        image picture;
        job->is_broken[row] = !load(&picture, job->images->state, row, 1);
        image_free(&picture);
    }
    return NULL;
}

static void inspect_on_all_cores(inspection *job)
{
    cpu_set_t cores;
    int wanted = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1, started = 0;
    pthread_t threads[MAX_CHECKERS];
    while (started + 1 < wanted && started + 1 < MAX_CHECKERS &&
           pthread_create(threads + started, NULL, inspect, job) == 0)
        started++;
    inspect(job);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

static bool check_files(const table *self)
{
    inspection job = {.images = self, .is_broken = calloc(self->rows, sizeof(bool))};
    if (!job.is_broken)
        return fail_memory();
    inspect_on_all_cores(&job);
    size_t broken = 0;
    for (size_t row = 0; row < self->rows; row++) {
        if (job.is_broken[row] && broken++ < MAX_REPORTED) {
            image picture;
            load_or_report(&picture, self->state, row, 1);
            image_free(&picture);
        }
    }
    free(job.is_broken);
    if (interrupt_requested())
        return fail("interrupted while checking %s", self->path);
    return !broken || fail("%s: %zu of its %zu images cannot be read", self->path, broken, self->rows);
}

bool image_set_finish(table *out, const table_options *options)
{
    return (out->rows == 1 || check_files(out)) && choose_shape(out, options);
}

/* ---- Class names ---- */

json_t *class_places(const json_t *names)
{
    json_t *places = json_object();
    for (size_t i = 0; places && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (name && json_object_set_new(places, name, json_integer((json_int_t)i)) != 0) {
            json_decref(places);
            places = NULL;
        }
    }
    if (!places)
        note("out of memory");
    return places;
}

int32_t class_place(json_t *places, const char *name)
{
    const json_t *found = json_object_get(places, name);
    for (void *at = found ? NULL : json_object_iter(places); at; at = json_object_iter_next(places, at)) {
        if (strcasecmp(json_object_iter_key(at), name) != 0)
            continue;
        if (found)
            return -1;
        found = json_object_iter_value(at);
    }
    return found ? (int32_t)json_integer_value(found) : -1;
}

/* ---- A lone image ---- */

static bool recognises(const data_source *source)
{
    return image_has_signature((sn_bytes){source->head, source->head_size});
}

bool read_whole_source(sn_buffer *out, data_source *source, size_t limit)
{
    for (size_t got = READ_PIECE; got == READ_PIECE; out->size += got) {
        if (out->size > limit)
            return fail("%s is larger than the limit of %zu MiB", source->path, limit >> 20);
        uint8_t *room = sn_buffer_reserve(out, READ_PIECE);
        if (!room)
            return fail_memory();
        if (!data_source_read(source, room, READ_PIECE, &got))
            return false;
    }
    return true;
}

static bool open_image(table *out, data_source *source, const table_options *options)
{
    return image_set_start(out, options) &&
           read_whole_source(&((image_set *)out->state)->file, source, IMAGE_MAX_FILE) &&
           image_set_add(out, source->path, -1) && image_set_finish(out, options);
}

const data_reader image_reader = {"PNG or JPEG", recognises, open_image};
