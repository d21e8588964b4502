#include "tests/client/pictures.h"

#include <string.h>

#include "tests/support/check.h"

enum { EXIF_PREFIX = 6, EXIF_SIZE = 32, EXIF_VALUE_AT = 25 };

static void make_exif(uint8_t out[EXIF_SIZE], int orientation)
{
    static const uint8_t blank[EXIF_SIZE] = "Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1";
    memcpy(out, blank, EXIF_SIZE);
    out[EXIF_VALUE_AT] = (uint8_t)orientation;
}

void write_png(const char *path, picture source)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    int depth = source.depth ? source.depth : 8;
    uint8_t exif[EXIF_SIZE];
    png_init_io(png, file);
    png_set_IHDR(png, info, source.width, source.height, depth, source.colour_type, source.interlaced, 0, 0);
    png_set_gAMA(png, info, 1);
    if (source.palette)
        png_set_PLTE(png, info, source.palette, 1 << depth);
    if (source.first_is_clear)
        png_set_tRNS(png, info, &(png_byte){0}, 1, &(png_color_16){0});
    make_exif(exif, source.orientation);
    if (source.orientation)
        png_set_eXIf_1(png, info, EXIF_SIZE - EXIF_PREFIX, exif + EXIF_PREFIX);
    png_write_info(png, info);
    png_set_packing(png);
    size_t row_bytes = (size_t)source.width * png_get_channels(png, info) * (depth == 16 ? 2 : 1);
    for (int passes = png_set_interlace_handling(png); passes > 0; passes--)
        for (int y = 0; y < source.height; y++)
            png_write_row(png, source.samples + y * row_bytes);
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    assert_int_equal(fclose(file), 0);
}

void write_jpeg(const char *path, picture source)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    uint8_t exif[EXIF_SIZE];
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_width = source.width;
    jpeg.image_height = source.height;
    jpeg.in_color_space = source.space;
    jpeg.input_components = source.space == JCS_GRAYSCALE ? 1 : source.space == JCS_CMYK ? 4 : 3;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 100, TRUE);
    if (source.interlaced)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    make_exif(exif, source.orientation);
    if (source.orientation)
        jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif, EXIF_SIZE);
    for (size_t y = 0; y < jpeg.image_height; y++)
        jpeg_write_scanlines(
            &jpeg, &(JSAMPROW){(JSAMPROW)source.samples + y * source.width * jpeg.input_components}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    assert_int_equal(fclose(file), 0);
}
