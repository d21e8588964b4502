/* A folder of images. Each folder in it is a class, and holds that class's images at any depth. */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "client/cli/data/image.h"
#include "client/cli/data/image_set.h"
#include "client/cli/data/reader.h"
#include "client/cli/report.h"

enum { NAMED_STRAYS = 3 };

static const char *const system_folders[] = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found", NULL};
static const char *const split_names[] = {"train", "training", "test",       "testing",
                                          "val",   "valid",    "validation", NULL};
static const char *const foreign_extensions[] = {".avif", ".bmp", ".gif",  ".heic", ".pgm",
                                                 ".ppm",  ".tif", ".tiff", ".webp", NULL};

typedef enum { ENTRY_STRAY, ENTRY_IMAGE, ENTRY_FOLDER } entry_kind;

/* A folder being read, and those that led to it. */
typedef struct folder {
    const struct folder *parent;
    const char *path;
    char *real_path;
    struct dirent **entries;
    int count;
} folder;

typedef struct {
    table *out;
    size_t strays, foreign_images;
    sn_buffer stray_names; /* the first few */
} search;

static bool is_among(const char *name, const char *const *list)
{
    while (name && *list && strcasecmp(name, *list) != 0)
        list++;
    return name && *list;
}

static void skip(search *self, const char *path)
{
    self->foreign_images += is_among(strrchr(path, '.'), foreign_extensions);
    if (self->strays++ >= NAMED_STRAYS)
        return;
    sn_buffer_append_text(&self->stray_names, self->strays > 1 ? ", " : "");
    path += strlen(self->out->path);
    sn_buffer_append_text(&self->stray_names, path + (*path == '/'));
}

static void report_strays(const search *self)
{
    char foreign[80] = "";
    if (self->foreign_images)
        snprintf(foreign, sizeof foreign, "; %zu of them in image formats other than PNG and JPEG",
                 self->foreign_images);
    if (self->strays && self->stray_names.data)
        note("%s: skipped %zu stray, hidden or empty %s (%.*s%s)%s", self->out->path, self->strays,
             self->strays == 1 ? "entry" : "entries", (int)self->stray_names.size,
             (const char *)self->stray_names.data, self->strays > NAMED_STRAYS ? ", ..." : "", foreign);
}

static int is_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* Whole numbers come first, by value. The rest go by their bytes, whatever the locale. */
static int by_name(const struct dirent **first, const struct dirent **second)
{
    const char *a = (*first)->d_name, *b = (*second)->d_name;
    bool a_is_number = !a[strspn(a, "0123456789")], b_is_number = !b[strspn(b, "0123456789")];
    if (a_is_number != b_is_number)
        return a_is_number ? -1 : 1;
    unsigned long long x = a_is_number ? strtoull(a, NULL, 10) : 0,
                       y = b_is_number ? strtoull(b, NULL, 10) : 0;
    return x == y ? strcmp(a, b) : x < y ? -1 : 1;
}

/* A link back to a folder that is being read, or to one above it. */
static bool is_loop(const folder *self)
{
    size_t size = strlen(self->real_path);
    for (const folder *above = self->parent; above; above = above->parent)
        if (strncmp(above->real_path, self->real_path, size) == 0 &&
            (size == 1 || above->real_path[size] == '/' || !above->real_path[size]))
            return true;
    return false;
}

/* A loop reads as an empty folder. Close it in any case. */
static bool folder_open(folder *self, const char *path, const folder *parent)
{
    *self = (folder){.parent = parent, .path = path, .real_path = realpath(path, NULL)};
    if (self->real_path && is_loop(self))
        return true;
    if (!self->real_path || (self->count = scandir(path, &self->entries, is_entry, by_name)) < 0)
        return fail("cannot read %s: %s", path, strerror(errno));
    return true;
}

static void folder_close(folder *self)
{
    for (int i = 0; i < self->count; i++)
        free(self->entries[i]);
    free(self->entries);
    free(self->real_path);
}

static bool starts_as_image(const char *path)
{
    uint8_t head[IMAGE_SIGNATURE_SIZE];
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    size_t size = fread(head, 1, sizeof head, file);
    fclose(file);
    return image_has_signature((sn_bytes){head, size});
}

/* What is named as an image counts as one, so that a broken file or link is reported rather than skipped. */
static entry_kind classify(const char *path, const char *name)
{
    struct stat info;
    if (*name == '.' || is_among(name, system_folders))
        return ENTRY_STRAY;
    if (stat(path, &info) != 0)
        return image_has_extension(name) ? ENTRY_IMAGE : ENTRY_STRAY;
    if (S_ISDIR(info.st_mode))
        return ENTRY_FOLDER;
    if (!S_ISREG(info.st_mode) || !info.st_size)
        return ENTRY_STRAY;
    return image_has_extension(name) || starts_as_image(path) ? ENTRY_IMAGE : ENTRY_STRAY;
}

/* For the caller to free. */
static char *entry_path(const folder *self, int index)
{
    char *path;
    const char *slash = self->path[strlen(self->path) - 1] == '/' ? "" : "/";
    return asprintf(&path, "%s%s%s", self->path, slash, self->entries[index]->d_name) < 0 ? NULL : path;
}

static bool add_folder(search *self, const char *path, const folder *parent, int32_t label)
{
    folder here;
    bool ok = folder_open(&here, path, parent);
    if (ok && !here.count && parent)
        skip(self, path);
    for (int i = 0; ok && i < here.count; i++) {
        char *child = entry_path(&here, i);
        entry_kind kind = child ? classify(child, here.entries[i]->d_name) : ENTRY_STRAY;
        if (!child)
            ok = fail_memory();
        else if (kind == ENTRY_FOLDER)
            ok = add_folder(self, child, &here, label);
        else if (kind == ENTRY_IMAGE)
            ok = image_set_add(self->out, child, label);
        else
            skip(self, child);
        free(child);
    }
    folder_close(&here);
    return ok;
}

/* A folder without images is no class. `places` holds the model's classes, or is NULL. */
static bool add_class(search *self, const char *path, const folder *root, json_t *places)
{
    table *out = self->out;
    const char *name = strrchr(path, '/') + 1;
    size_t rows_before = out->rows;
    int32_t label = places ? class_place(places, name) : (int32_t)json_array_size(out->classes);
    if (!add_folder(self, path, root, label < 0 ? 0 : label))
        return false;
    if (out->rows == rows_before)
        return true;
    if (places)
        return label >= 0 || fail("%s: the model has no class \"%s\"", path, name);
    return json_array_append_new(out->classes, json_string(name)) == 0 ||
           fail("%s: a class's name must be UTF-8; rename the folder", path);
}

static bool add_classes(search *self, const json_t *known)
{
    folder root;
    json_t *places = NULL;
    self->out->classes = known ? json_deep_copy(known) : json_array();
    bool ok = folder_open(&root, self->out->path, NULL) && (self->out->classes || fail_memory()) &&
              (!known || (places = class_places(known)));
    for (int i = 0; ok && i < root.count; i++) {
        char *child = entry_path(&root, i);
        if (!child)
            ok = fail_memory();
        else if (classify(child, root.entries[i]->d_name) == ENTRY_FOLDER)
            ok = add_class(self, child, &root, places);
        else
            skip(self, child);
        free(child);
    }
    json_decref(places);
    folder_close(&root);
    return ok;
}

/* Catches the folder above the one that was meant. */
static bool check_new_classes(const table *self)
{
    size_t count = json_array_size(self->classes), splits = 0;
    const char *first = json_string_value(json_array_get(self->classes, 0));
    for (size_t i = 0; i < count; i++)
        splits += is_among(json_string_value(json_array_get(self->classes, i)), split_names);
    if (count == 1)
        return fail("%s has one class, \"%s\"; give the folder that holds a folder for each class",
                    self->path, first);
    return splits < count ||
           fail("%s holds parts of a data set, such as \"%s\", not classes; give one of those folders",
                self->path, first);
}

static bool find_images(search *self, const table_options *options)
{
    table *out = self->out;
    if (options->use == TABLE_LABELLED) {
        if (!add_classes(self, options->classes))
            return false;
        if (out->rows)
            return options->classes || check_new_classes(out);
        /* A flat folder, which has no labels. */
        json_decref(out->classes);
        out->classes = NULL;
        sn_buffer_free(&self->stray_names);
        *self = (search){.out = out};
    }
    return add_folder(self, out->path, NULL, -1);
}

static bool recognises(const data_source *source)
{
    return source->is_folder;
}

static bool open_folder(table *out, data_source *source, const table_options *options)
{
    search self = {.out = out};
    bool ok = image_set_start(out, options) && find_images(&self, options);
    if (ok)
        report_strays(&self);
    sn_buffer_free(&self.stray_names);
    return ok && (out->rows || fail("%s holds no PNG or JPEG image", source->path)) &&
           image_set_finish(out, options);
}

const data_reader folder_reader = {"a folder of images", recognises, open_folder};
