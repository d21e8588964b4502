/* Lists of image paths, alone or named by a .data file. As in darknet, an image's class is the one whose
 * label is part of its path. */
#include <errno.h>
#include <unistd.h>

#include "client/cli/data/darknet.h"
#include "client/cli/data/darknet_text.h"
#include "client/cli/data/image_set.h"
#include "client/cli/data/reader.h"
#include "client/cli/report.h"
#include "client/cli/text_file.h"

enum { MAX_LIST = 1 << 30, MAX_NAMES = 64 << 20 };

typedef struct {
    const char *path;      /* the list's */
    const char *data_path; /* NULL for a list alone */
    const json_t *labels;  /* to find in paths; NULL to leave the rows unlabelled */
    const json_t *names;   /* of the same classes */
    json_t *model_places;  /* NULL if the model names no classes */
} image_list;

/* ---- Finding files ---- */

static bool exists_beside(char out[PATH_MAX], const char *written, const char *neighbour)
{
    const char *slash = neighbour && *written != '/' ? strrchr(neighbour, '/') : NULL;
    int folder = slash ? (int)(slash + 1 - neighbour) : 0;
    if (snprintf(out, PATH_MAX, "%.*s%s", folder, slash ? neighbour : "", written) >= PATH_MAX)
        return false;
    if (access(out, F_OK) == 0)
        return true;
    for (char *at = out + folder; (at = strchr(at, '\\'));) /* written on Windows */
        *at = '/';
    return access(out, F_OK) == 0;
}

/* `written` stands in the file `place`. Looks from the working folder, then beside `place` and `other`. */
static bool locate(char out[PATH_MAX], const char *written, const char *place, size_t line, const char *other)
{
    return exists_beside(out, written, NULL) || exists_beside(out, written, place) ||
           (other && exists_beside(out, written, other)) ||
           fail("%s:%zu: cannot find %s%s: %s", place, line, written,
                *written == '/' ? "" : " from the working folder or beside this file", strerror(errno));
}

static bool read_named_file(sn_buffer *out, char path[PATH_MAX], const darknet_data *data, darknet_key key,
                            uint64_t limit)
{
    return locate(path, data->values[key].text, data->path, data->values[key].line, NULL) &&
           read_text_file(out, path, limit);
}

/* ---- Classes ---- */

/* Adds a line to `names`. A repeat is told apart by its entry in `labels`, or refused if there is none. */
static bool add_name(json_t *names, json_t *seen, const darknet_lines *line, const char *path,
                     const json_t *labels)
{
    const char *label = json_string_value(json_array_get(labels, json_array_size(names)));
    if (line->is_too_long)
        return fail("%s:%zu: this line is too long", path, line->number);
    json_t *name = label && json_object_get(seen, line->text) ? json_sprintf("%s (%s)", line->text, label)
                                                              : json_string(line->text);
    if (json_array_append_new(names, name) != 0)
        return fail_memory();
    const json_t *earlier = json_object_get(seen, json_string_value(name));
    if (earlier)
        return fail("%s:%zu: \"%s\" is also on line %lld", path, line->number, line->text,
                    json_integer_value(earlier));
    return json_object_set_new(seen, json_string_value(name), json_integer((json_int_t)line->number)) == 0 ||
           fail_memory();
}

static json_t *read_names(const darknet_data *data, darknet_key key, const json_t *labels)
{
    char path[PATH_MAX];
    sn_buffer text = {0};
    json_t *names = json_array(), *seen = json_object();
    bool ok = read_named_file(&text, path, data, key, MAX_NAMES);
    for (darknet_lines lines = {.rest = sn_reader_of(sn_buffer_bytes(&text))};
         ok && darknet_next_line(&lines);)
        ok = add_name(names, seen, &lines, path, labels);

    size_t count = json_array_size(names),
           wanted = labels ? json_array_size(labels) : data->values[DARKNET_CLASSES].number;
    if (ok && !count)
        ok = fail("%s names no class", path);
    if (ok && wanted && count != wanted)
        ok = fail("%s:%zu: %s names %zu classes, but there are %zu", data->path, data->values[key].line, path,
                  count, wanted);
    sn_buffer_free(&text);
    json_decref(seen);
    if (!ok)
        json_decref(names);
    return ok ? names : NULL;
}

/* Either file stands in for the other, and both lists are empty if there is neither. Release both in any
 * case. */
static bool read_classes(json_t **labels, json_t **names, const darknet_data *data)
{
    bool has_labels = data->values[DARKNET_LABELS].text, has_names = data->values[DARKNET_NAMES].text;
    if (has_labels || has_names)
        *labels = read_names(data, has_labels ? DARKNET_LABELS : DARKNET_NAMES, NULL);
    else
        *labels = json_array();
    *names =
        *labels && has_labels && has_names ? read_names(data, DARKNET_NAMES, *labels) : json_incref(*labels);
    return *names != NULL;
}

json_t *darknet_class_names(const darknet_data *data)
{
    json_t *labels, *names;
    read_classes(&labels, &names, data);
    json_decref(labels);
    return names;
}

/* ---- Lists ---- */

static bool label_of(int32_t *out, const image_list *list, const darknet_labels *labels,
                     const darknet_lines *line)
{
    int32_t found[2];
    size_t count = darknet_labels_find(labels, line->text, found);
    if (!count)
        return fail("%s:%zu: no class's label, such as \"%s\", is part of %s", list->path, line->number,
                    json_string_value(json_array_get(list->labels, 0)), line->text);
    const char *label = json_string_value(json_array_get(list->labels, found[0]));
    if (count > 1)
        return fail("%s:%zu: the labels \"%s\" and \"%s\" are both part of %s; only one may be", list->path,
                    line->number, label, json_string_value(json_array_get(list->labels, found[1])),
                    line->text);
    *out = found[0];
    if (!list->model_places)
        return true;
    const char *name = json_string_value(json_array_get(list->names, found[0]));
    if ((*out = class_place(list->model_places, name)) < 0)
        *out = class_place(list->model_places, label);
    return *out >= 0 || fail("%s:%zu: the model has no class \"%s\"", list->path, line->number, name);
}

static bool add_line(table *out, const image_list *list, const darknet_labels *labels,
                     const darknet_lines *line)
{
    char path[PATH_MAX];
    int32_t label = -1;
    if (darknet_is_comment(line->text))
        return true;
    if (line->is_too_long)
        return fail("%s:%zu: this line is too long", list->path, line->number);
    return locate(path, line->text, list->path, line->number, list->data_path) &&
           (!list->labels || label_of(&label, list, labels, line)) && image_set_add(out, path, label);
}

static bool open_list(table *out, image_list list, sn_bytes text, const table_options *options)
{
    darknet_labels labels = {0};
    bool ok = image_set_start(out, options);
    if (!json_array_size(list.labels))
        list.labels = list.names = options->classes;
    if (options->use != TABLE_LABELLED)
        list.labels = NULL;
    if (ok && list.labels) {
        out->classes = json_deep_copy(options->classes ? options->classes : list.names);
        ok = (out->classes || fail_memory()) && darknet_labels_start(&labels, list.labels) &&
             (!options->classes || (list.model_places = class_places(options->classes)));
    }
    for (darknet_lines lines = {.rest = sn_reader_of(text)}; ok && darknet_next_line(&lines);)
        ok = add_line(out, &list, &labels, &lines);
    darknet_labels_free(&labels);
    json_decref(list.model_places);
    return ok && (out->rows || fail("%s lists no image", list.path)) && image_set_finish(out, options);
}

bool darknet_open_list(table *out, const darknet_data *data, darknet_key list, const table_options *options)
{
    *out = (table){.path = data->path};
    if (list >= DARKNET_KEYS || !data->values[list].text)
        return fail("%s names no list of images: add a line \"%s = FILE\"", data->path,
                    list == DARKNET_TRAIN ? "train" : "valid");
    char path[PATH_MAX];
    sn_buffer text = {0};
    json_t *labels = NULL, *names = NULL;
    bool ok =
        (options->use != TABLE_LABELLED || read_classes(&labels, &names, data)) &&
        read_named_file(&text, path, data, list, MAX_LIST) &&
        open_list(out, (image_list){path, data->path, labels, names, NULL}, sn_buffer_bytes(&text), options);
    json_decref(labels);
    json_decref(names);
    sn_buffer_free(&text);
    return ok;
}

/* ---- The reader ---- */

static bool recognises(const data_source *source)
{
    return darknet_format_of((sn_bytes){source->head, source->head_size}) != DARKNET_NEITHER;
}

static bool read_text(sn_buffer *out, data_source *source)
{
    text_decoder decoder = {.path = source->path};
    sn_buffer raw = {0};
    bool ok = read_whole_source(&raw, source, MAX_LIST) && text_decode(&decoder, out, &raw, true);
    text_decoder_close(&decoder);
    sn_buffer_free(&raw);
    return ok;
}

/* Labelled rows come from the training list, and others from the held-out one, if the file has that list. */
static bool open_data(table *out, sn_bytes text, const table_options *options)
{
    darknet_data data;
    bool ok = darknet_data_parse(&data, text, out->path);
    darknet_key list = darknet_held_out_list(&data);
    if (list == DARKNET_KEYS || (options->use == TABLE_LABELLED && data.values[DARKNET_TRAIN].text))
        list = DARKNET_TRAIN;
    ok = ok && darknet_open_list(out, &data, list, options);
    darknet_data_free(&data);
    return ok;
}

static bool open_darknet(table *out, data_source *source, const table_options *options)
{
    sn_buffer text = {0};
    bool ok = read_text(&text, source);
    if (ok && darknet_format_of((sn_bytes){source->head, source->head_size}) == DARKNET_DATA)
        ok = open_data(out, sn_buffer_bytes(&text), options);
    else if (ok)
        ok = open_list(out, (image_list){.path = source->path}, sn_buffer_bytes(&text), options);
    sn_buffer_free(&text);
    return ok;
}

const data_reader darknet_reader = {"darknet's .data or image list", recognises, open_darknet};
