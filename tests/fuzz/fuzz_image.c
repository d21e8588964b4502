/* PNG and JPEG files. A refused one says why, and an accepted one can be fitted to any input. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "client/cli/data/image.h"
#include "tests/client/pictures.h"
#include "tests/fuzz/fuzz.h"

enum { WIDTH = 17, HEIGHT = 9, MOST_PIXELS = 1 << 14, PNG_CHUNK_FRAME = 12 };

static void seed(void (*write_picture)(const char *, picture), picture source)
{
    static uint8_t samples[WIDTH * HEIGHT * 8];
    char path[32];
    int file = memfd_create("picture", 0);

    for (size_t i = 0; i < sizeof samples; i++)
        samples[i] = (uint8_t)(source.palette ? i % 4 : i * 7);
    source.width = WIDTH, source.height = HEIGHT, source.samples = samples;
    REQUIRE(file >= 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    write_picture(path, source);
    sn_buffer bytes = fuzz_read_file(path);
    image decoded;
    REQUIRE(image_decode(&decoded, sn_buffer_bytes(&bytes), 0));
    fuzz_seed(sn_buffer_bytes(&bytes));
    image_free(&decoded);
    sn_buffer_free(&bytes);
    close(file);
}

void fuzz_seeds(void)
{
    static const png_color palette[4] = {{255, 0, 0}, {0, 255, 0}, {0, 0, 255}, {9, 9, 9}};

    seed(write_png, (picture){.colour_type = PNG_COLOR_TYPE_GRAY, .orientation = 6});
    seed(write_png, (picture){.colour_type = PNG_COLOR_TYPE_GA, .depth = 16});
    seed(write_png, (picture){.colour_type = PNG_COLOR_TYPE_RGB, .first_is_clear = true, .orientation = 3});
    seed(write_png, (picture){.colour_type = PNG_COLOR_TYPE_RGBA, .interlaced = true});
    seed(write_png, (picture){.colour_type = PNG_COLOR_TYPE_PALETTE, .depth = 2, .palette = palette});
    seed(write_jpeg, (picture){.space = JCS_GRAYSCALE, .orientation = 7});
    seed(write_jpeg, (picture){.space = JCS_RGB, .interlaced = true, .orientation = 2});
    seed(write_jpeg, (picture){.space = JCS_CMYK});
}

/* Otherwise libpng would refuse nearly every change at its checksum. */
static void mend_checksums(uint8_t *file, size_t size)
{
    for (size_t at = IMAGE_SIGNATURE_SIZE; at + PNG_CHUNK_FRAME <= size;) {
        const size_t length = png_get_uint_32(file + at);
        if (length > size - at - PNG_CHUNK_FRAME)
            return;
        png_save_uint_32(file + at + 8 + length, (png_uint_32)crc32(0, file + at + 4, (uInt)length + 4));
        at += length + PNG_CHUNK_FRAME;
    }
}

/* The pixels that a PNG's header, or a JPEG's start of frame, would declare if one began here. */
static uint64_t declared_pixels(const uint8_t at[PNG_CHUNK_FRAME])
{
    if (memcmp(at, "IHDR", 4) == 0)
        return (uint64_t)png_get_uint_32(at + 4) * png_get_uint_32(at + 8);
    if (at[0] == 0xFF && at[1] >> 4 == 0xC && at[1] != 0xC4) /* C4 is a Huffman table */
        return (uint64_t)png_get_uint_16(at + 5) * png_get_uint_16(at + 7);
    return 0;
}

/* A large image takes seconds and reaches no further code. One past the limit is refused at once. */
static bool may_be_slow(sn_bytes file)
{
    for (size_t at = 0; at + PNG_CHUNK_FRAME <= file.size; at++) {
        const uint64_t pixels = declared_pixels(file.data + at);
        if (pixels > MOST_PIXELS && pixels <= IMAGE_MAX_PIXELS)
            return true;
    }
    return false;
}

static void check_fit(const image *decoded, image_size size)
{
    uint8_t *out = malloc(size.channels * size.height * size.width);

    REQUIRE(out && image_fit(out, size, decoded));
    if (decoded->orientation == 1 && memcmp(&size, &decoded->size, sizeof size) == 0)
        for (size_t i = 0, plane = size.height * size.width; i < plane * size.channels; i++)
            REQUIRE(out[i] == decoded->pixels[i % plane * size.channels + i / plane]);
    free(out);
}

static bool check_file(sn_bytes file, size_t least_side)
{
    image decoded;
    const bool accepted = image_decode(&decoded, file, least_side);

    REQUIRE(accepted != (decoded.problem[0] != '\0'));
    if (accepted) {
        REQUIRE(decoded.size.channels == 1 || decoded.size.channels == 3);
        REQUIRE(decoded.size.height && decoded.size.width);
        REQUIRE(decoded.orientation >= 1 && decoded.orientation <= 8);
        check_fit(&decoded,
                  least_side ? (image_size){4 - decoded.size.channels, 2, 3} : image_upright_size(&decoded));
    }
    image_free(&decoded);
    return accepted;
}

void fuzz_one(sn_bytes input)
{
    uint8_t *copy = fuzz_copy(input);
    const sn_bytes file = {copy, input.size};

    if (sn_bytes_start_with(file, "\x89PNG"))
        mend_checksums(copy, file.size);
    if (!may_be_slow(file) && check_file(file, 0))
        check_file(file, 2);
    free(copy);
}
