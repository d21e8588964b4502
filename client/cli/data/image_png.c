/* PNG through libpng. Samples keep their stored values: gamma and colour profiles are not applied. */
#include <png.h>
#include <stdlib.h>

#include "client/cli/data/image.h"

static void on_error(png_structp png, const char *message)
{
    image_refuse(png_get_error_ptr(png), "this PNG is damaged: %s", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *message)
{
    (void)png;
    (void)message;
}

static void read_bytes(png_structp png, png_bytep out, size_t size)
{
    if (!sn_take_copy(png_get_io_ptr(png), size, out))
        png_error(png, "it is cut short");
}

/* Drops the last channel, which is alpha. */
static void lay_on_white(image *self)
{
    size_t colours = --self->size.channels;
    const uint8_t *from = self->pixels;
    uint8_t *to = self->pixels;
    for (size_t i = 0; i < self->size.height * self->size.width; i++, from += colours + 1) {
        unsigned alpha = from[colours];
        for (size_t c = 0; c < colours; c++)
            *to++ = (uint8_t)((from[c] * alpha + 255 * (255 - alpha) + 127) / 255);
    }
}

static bool read_pixels(image *out, png_structp png, png_infop info)
{
    png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);         /* ours gives the clearer message */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1); /* inflates no text or profile */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(png, info);
    size_t width = png_get_image_width(png, info), height = png_get_image_height(png, info);
    if (!image_check_pixels(out, width, height))
        return false;

    png_set_expand(png);
    png_set_scale_16(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    out->size = (image_size){png_get_channels(png, info), height, width};
    size_t row_bytes = png_get_rowbytes(png, info);
    if (!(out->pixels = calloc(height, row_bytes)))
        return image_refuse(out, "out of memory");
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < height; y++)
            png_read_row(png, out->pixels + y * row_bytes, NULL);
    png_read_end(png, info);

    png_bytep exif;
    png_uint_32 exif_size;
    if (png_get_eXIf_1(png, info, &exif_size, &exif))
        image_read_exif(out, (sn_bytes){exif, exif_size});
    if (out->size.channels % 2 == 0)
        lay_on_white(out);
    return true;
}

static bool read_or_catch(image *out, png_structp png, png_infop info)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    return read_pixels(out, png, info);
}

bool image_decode_png(image *out, sn_bytes file)
{
    sn_reader input = sn_reader_of(file);
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, out, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &input, read_bytes);
    bool ok = info ? read_or_catch(out, png, info) : image_refuse(out, "out of memory");
    png_destroy_read_struct(&png, &info, NULL);
    return ok;
}
