#include "client/cli/text_file.h"

#include <errno.h>

#include "client/cli/files.h"
#include "client/cli/report.h"
#include "proto/command.h"

typedef struct {
    const char *name, *mark;
    size_t mark_size;
} encoding;

/* The first whose mark fits. */
static const encoding encodings[] = {
    {"UTF-32LE", "\xFF\xFE\0\0", 4}, {"UTF-32BE", "\0\0\xFE\xFF", 4}, {"UTF-16LE", "\xFF\xFE", 2},
    {"UTF-16BE", "\xFE\xFF", 2},     {"UTF-8", "\xEF\xBB\xBF", 3},    {"UTF-8", "", 0},
};

enum { MOST_GROWTH = 3 }; /* UTF-8 bytes from one byte: Windows-1252's euro sign */

static encoding encoding_of(sn_bytes head)
{
    const encoding *found = encodings;
    while (found->mark_size &&
           (head.size < found->mark_size || memcmp(head.data, found->mark, found->mark_size) != 0))
        found++;
    /* Unmarked UTF-16 shows in the zero halves of its first two characters. */
    const uint8_t *at = head.data;
    if (!found->mark_size && head.size >= 4 && !at[0] == !at[2] && !at[1] == !at[3] && !at[0] != !at[1])
        return (encoding){at[0] ? "UTF-16LE" : "UTF-16BE", "", 0};
    return *found;
}

bool looks_like_text(sn_bytes head)
{
    return strcmp(encoding_of(head).name, "UTF-8") != 0 || (head.size && !memchr(head.data, '\0', head.size));
}

size_t text_line_at(sn_bytes text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset && i < text.size; i++)
        line += text.data[i] == '\n';
    return line;
}

void text_decoder_close(text_decoder *decoder)
{
    if (decoder->encoding)
        iconv_close(decoder->converter);
    decoder->encoding = NULL;
}

static bool use_encoding(text_decoder *decoder, const char *name)
{
    text_decoder_close(decoder);
    decoder->converter = iconv_open("UTF-8", name);
    if ((intptr_t)decoder->converter == -1)
        return fail("cannot read %s as %s: %s", decoder->path, name, strerror(errno));
    decoder->encoding = name;
    return true;
}

static bool fail_not_text(const text_decoder *decoder)
{
    return fail("%s:%zu: this is not %s text; save the file as UTF-8", decoder->path, decoder->lines + 1,
                decoder->encoding);
}

/* Adds the `size` converted bytes that stand after the end of `out`, with their line ends made LF. */
static bool accept_text(text_decoder *decoder, sn_buffer *out, size_t size)
{
    const uint8_t *fresh = out->data + out->size;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = fresh[i];
        if (!byte)
            return fail_not_text(decoder);
        bool ends_crlf = byte == '\n' && decoder->after_cr;
        decoder->after_cr = byte == '\r';
        decoder->is_settled |= byte >= 0x80;
        if (ends_crlf)
            continue;
        decoder->lines += byte == '\r' || byte == '\n';
        out->data[out->size++] = byte == '\r' ? '\n' : byte;
    }
    return true;
}

bool text_decode(text_decoder *decoder, sn_buffer *out, sn_buffer *raw, bool is_last)
{
    size_t used = 0;
    if (!decoder->encoding) {
        encoding found = encoding_of(sn_buffer_bytes(raw));
        used = found.mark_size;
        decoder->is_settled = used || strcmp(found.name, "UTF-8") != 0;
        if (!use_encoding(decoder, found.name))
            return false;
    }
    size_t left = raw->size - used;
    char *source = (char *)raw->data + used;
    for (;;) {
        size_t room = MOST_GROWTH * left + 1;
        char *start = (char *)sn_buffer_reserve(out, room), *target = start;
        if (!start)
            return fail_memory();
        bool is_faulty = iconv(decoder->converter, &source, &left, &target, &room) == (size_t)-1 &&
                         (is_last || errno != EINVAL);
        if (!accept_text(decoder, out, (size_t)(target - start)))
            return false;
        if (!is_faulty)
            break;
        if (decoder->is_settled)
            return fail_not_text(decoder);
        decoder->is_settled = true;
        if (!use_encoding(decoder, "Windows-1252"))
            return false;
    }
    memmove(raw->data, source, raw->size = left);
    return true;
}

bool read_text_file(sn_buffer *out, const char *path, uint64_t limit)
{
    sn_buffer raw = {0};
    text_decoder decoder = {.path = path};
    bool ok = read_file(&raw, path, limit) && text_decode(&decoder, out, &raw, true);
    text_decoder_close(&decoder);
    sn_buffer_free(&raw);
    return ok;
}

json_t *parse_json(sn_bytes text, const char *place)
{
    json_error_t error;
    json_t *value = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, &error);
    if (!value)
        note("%s:%d:%d: this is not valid JSON: %s", place, error.line, error.column, error.text);
    return value;
}

json_t *read_json_file(const char *path)
{
    sn_buffer text = {0};
    json_t *value =
        read_text_file(&text, path, SN_MAX_CONTROL_BODY) ? parse_json(sn_buffer_bytes(&text), path) : NULL;
    sn_buffer_free(&text);
    return value;
}
