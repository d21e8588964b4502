/* JPEG through libjpeg-turbo, which would fill a damaged image with grey and only warn. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

#include <jerror.h>

#include "client/cli/data/image.h"

enum { MAX_SCANS = 500, MAX_REDUCTION = 8, MAX_SLACK_BYTES = 7, EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct {
    struct jpeg_decompress_struct jpeg; /* first, so that a callback can cast it */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    sn_bytes file;
    image *out;
} decoder;

static void on_error(j_common_ptr jpeg)
{
    decoder *self = (decoder *)jpeg;
    char message[JMSG_LENGTH_MAX] = "it is cut short";
    if (jpeg->err->msg_code != JWRN_JPEG_EOF)
        jpeg->err->format_message(jpeg, message);
    image_refuse(self->out, "this JPEG is damaged or of an unusual kind: %s", message);
    longjmp(self->escape, 1);
}

/* Cameras pad the headers, or a scan's end. Other data after a scan means that its decoding went astray. */
static bool skipped_only_padding(const decoder *self)
{
    size_t skipped = (size_t)self->errors.msg_parm.i[0],
           end = self->file.size - self->jpeg.src->bytes_in_buffer;
    if (!self->jpeg.input_scan_number || skipped <= MAX_SLACK_BYTES)
        return true;
    for (size_t i = MAX_SLACK_BYTES; i < skipped && i - MAX_SLACK_BYTES < end; i++)
        if (self->file.data[end - 1 - (i - MAX_SLACK_BYTES)] != 0)
            return false;
    return true;
}

static void on_message(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;
    bool is_harmless = level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                       code == JWRN_NOT_SEQUENTIAL ||
                       (code == JWRN_EXTRANEOUS_DATA && skipped_only_padding((decoder *)jpeg));
    if (!is_harmless)
        on_error(jpeg);
}

/* Each scan of a progressive file costs a pass over the image, however few bytes it has. */
static void limit_scans(j_common_ptr jpeg)
{
    decoder *self = (decoder *)jpeg;
    if (self->jpeg.input_scan_number <= MAX_SCANS)
        return;
    image_refuse(self->out, "this JPEG has more than the limit of %d scans", MAX_SCANS);
    longjmp(self->escape, 1);
}

static void read_orientation(image *out, jpeg_saved_marker_ptr marker)
{
    while (marker && (marker->data_length < 6 || memcmp(marker->data, "Exif\0", 6) != 0))
        marker = marker->next;
    if (marker)
        image_read_exif(out, (sn_bytes){marker->data + 6, marker->data_length - 6});
}

/* Adobe's files store the paper that each ink leaves, and others the ink. */
static void cmyk_to_rgb(image *self, bool is_adobe)
{
    unsigned flip = is_adobe ? 0 : 255;
    for (size_t i = 0; i < self->size.height * self->size.width; i++) {
        unsigned light = self->pixels[4 * i + 3] ^ flip;
        for (size_t c = 0; c < 3; c++)
            self->pixels[3 * i + c] = (uint8_t)(((self->pixels[4 * i + c] ^ flip) * light + 127) / 255);
    }
    self->size.channels = 3;
}

static bool read_pixels(image *out, j_decompress_ptr jpeg, size_t least_side)
{
    jpeg_save_markers(jpeg, EXIF_MARKER, 0xFFFF);
    jpeg_read_header(jpeg, TRUE);
    if (!image_check_pixels(out, jpeg->image_width, jpeg->image_height))
        return false;
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return image_refuse(out, "this JPEG is not grey, RGB or CMYK");
    read_orientation(out, jpeg->marker_list);

    size_t side = jpeg->image_width < jpeg->image_height ? jpeg->image_width : jpeg->image_height;
    while (least_side && jpeg->scale_denom < MAX_REDUCTION && side / (2 * jpeg->scale_denom) >= least_side)
        jpeg->scale_denom *= 2;
    jpeg_start_decompress(jpeg);
    out->size = (image_size){(size_t)jpeg->output_components, jpeg->output_height, jpeg->output_width};
    size_t row_bytes = out->size.width * out->size.channels;
    if (!(out->pixels = calloc(out->size.height, row_bytes)))
        return image_refuse(out, "out of memory");
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg, &(JSAMPROW){out->pixels + jpeg->output_scanline * row_bytes}, 1);
    if (jpeg->out_color_space == JCS_CMYK)
        cmyk_to_rgb(out, jpeg->saw_Adobe_marker);
    jpeg_finish_decompress(jpeg);
    return true;
}

static bool read_or_catch(decoder *self, size_t least_side)
{
    if (setjmp(self->escape))
        return false;
    jpeg_create_decompress(&self->jpeg);
    self->jpeg.progress = &self->progress;
    jpeg_mem_src(&self->jpeg, self->file.data, self->file.size);
    return read_pixels(self->out, &self->jpeg, least_side);
}

bool image_decode_jpeg(image *out, sn_bytes file, size_t least_side)
{
    decoder self = {.progress.progress_monitor = limit_scans, .file = file, .out = out};
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = on_error;
    self.errors.emit_message = on_message;
    bool ok = read_or_catch(&self, least_side);
    jpeg_destroy_decompress(&self.jpeg);
    return ok;
}
