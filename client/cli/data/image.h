/* PNG and JPEG files as a network's input. Nothing here prints, and all of it is safe on any thread. */
#ifndef SN_CLIENT_CLI_DATA_IMAGE_H
#define SN_CLIENT_CLI_DATA_IMAGE_H

#include "proto/buffer.h"

enum { IMAGE_MAX_PIXELS = 1 << 27, IMAGE_MAX_FILE = 1 << 30, IMAGE_SIGNATURE_SIZE = 8 };

typedef struct {
    size_t channels, height, width; /* 1 channel is grey, and 3 are RGB */
} image_size;

/* All zeros is an empty one. */
typedef struct {
    image_size size;   /* as stored */
    uint8_t *pixels;   /* height, width, channels */
    int orientation;   /* EXIF's, from 1 to 8 */
    char problem[256]; /* why it could not be had */
} image;

/* Whether a file starts as a PNG or a JPEG does. */
bool image_has_signature(sn_bytes head);
/* Whether a name ends as a PNG's or a JPEG's does, in any letter case. */
bool image_has_extension(const char *name);

/* Each reads the whole file. A JPEG may come reduced, but no side falls below `least_side`; 0 keeps its size.
 * Free the image in any case. */
bool image_decode(image *out, sn_bytes file, size_t least_side);
bool image_load(image *out, const char *path, size_t least_side);
void image_free(image *self);

image_size image_upright_size(const image *self);
/* Turns the image upright, scales it to cover `size`, and writes its centre as channels, height, width. False
 * if memory runs out. */
bool image_fit(uint8_t *out, image_size size, const image *self);

/* For the decoders. */
bool image_decode_png(image *out, sn_bytes file);
bool image_decode_jpeg(image *out, sn_bytes file, size_t least_side);
/* Sets `problem`, and returns false. */
bool image_refuse(image *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool image_check_pixels(image *out, size_t width, size_t height);
/* Takes the orientation from EXIF data that starts at its TIFF header, if it holds a valid one. */
void image_read_exif(image *out, sn_bytes tiff);

#endif
