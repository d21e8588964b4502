#include "client/cli/data/image.h"

#include <errno.h>
#include <fcntl.h>
#include <libexif/exif-data.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static const char png_signature[] = "\x89PNG", jpeg_signature[] = "\xFF\xD8\xFF";

bool image_has_signature(sn_bytes head)
{
    return sn_bytes_start_with(head, png_signature) || sn_bytes_start_with(head, jpeg_signature);
}

bool image_has_extension(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && (!strcasecmp(dot, ".png") || !strcasecmp(dot, ".jpg") || !strcasecmp(dot, ".jpeg"));
}

bool image_refuse(image *out, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(out->problem, sizeof out->problem, format, values);
    va_end(values);
    return false;
}

bool image_check_pixels(image *out, size_t width, size_t height)
{
    return (uint64_t)width * height <= IMAGE_MAX_PIXELS ||
           image_refuse(out, "it has %zu x %zu pixels, and the limit is %d in all", width, height,
                        IMAGE_MAX_PIXELS);
}

void image_read_exif(image *out, sn_bytes tiff)
{
    sn_buffer block = {0};
    sn_buffer_append(&block, "Exif\0", 6);
    sn_buffer_append(&block, tiff.data, tiff.size);
    ExifData *exif = block.failed ? NULL : exif_data_new_from_data(block.data, (unsigned)block.size);
    const ExifEntry *entry =
        exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : NULL;
    if (entry && entry->size >= 2) {
        ExifByteOrder order = exif_data_get_byte_order(exif);
        ExifLong value = entry->format == EXIF_FORMAT_LONG && entry->size >= 4
                             ? exif_get_long(entry->data, order)
                             : exif_get_short(entry->data, order);
        if (value >= 1 && value <= 8)
            out->orientation = (int)value;
    }
    if (exif)
        exif_data_unref(exif);
    sn_buffer_free(&block);
}

bool image_decode(image *out, sn_bytes file, size_t least_side)
{
    *out = (image){.orientation = 1};
    if (sn_bytes_start_with(file, png_signature))
        return image_decode_png(out, file);
    if (sn_bytes_start_with(file, jpeg_signature))
        return image_decode_jpeg(out, file, least_side);
    return image_refuse(out, file.size ? "it is not a PNG or JPEG image" : "it is empty");
}

static bool load_open_file(image *out, int descriptor, size_t least_side)
{
    struct stat info;
    if (fstat(descriptor, &info) != 0 || !S_ISREG(info.st_mode))
        return image_refuse(out, "it is not a file");
    if (info.st_size > IMAGE_MAX_FILE)
        return image_refuse(out, "it is larger than the limit of %d MiB", IMAGE_MAX_FILE >> 20);
    size_t size = 0, expected = (size_t)info.st_size;
    uint8_t *file = malloc(expected + 1);
    if (!file)
        return image_refuse(out, "out of memory");
    ssize_t got = 0;
    while (size < expected && (got = TEMP_FAILURE_RETRY(read(descriptor, file + size, expected - size))) > 0)
        size += (size_t)got;
    bool ok = got < 0 ? image_refuse(out, "cannot read it: %s", strerror(errno))
                      : image_decode(out, (sn_bytes){file, size}, least_side);
    free(file);
    return ok;
}

bool image_load(image *out, const char *path, size_t least_side)
{
    *out = (image){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a named pipe must not block */
    if (descriptor < 0)
        return image_refuse(out, "cannot read it: %s", strerror(errno));
    bool ok = load_open_file(out, descriptor, least_side);
    close(descriptor);
    return ok;
}

void image_free(image *self)
{
    free(self->pixels);
    self->pixels = NULL;
}
