/* Writes PNG and JPEG files for tests, with libpng and libjpeg. */
#ifndef SN_TESTS_CLIENT_PICTURES_H
#define SN_TESTS_CLIENT_PICTURES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include <jpeglib.h>
#include <png.h>

typedef struct {
    int width, height;
    const uint8_t *samples; /* a byte each; two, the high one first, at a depth of 16 */
    int orientation;        /* 0 for no EXIF data */
    bool interlaced;        /* or progressive */

    int colour_type, depth;   /* of a PNG; a depth of 0 is 8 */
    const png_color *palette; /* as many as the depth allows */
    bool first_is_clear;      /* tRNS makes the first palette entry, or black, transparent */

    J_COLOR_SPACE space; /* of a JPEG */
} picture;

/* It declares a gamma of 1, which a reader that obeyed it would show. */
void write_png(const char *path, picture source);
void write_jpeg(const char *path, picture source);

#endif
