#include "client/cli/text_file.h"

#include <errno.h>
#include <iconv.h>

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

size_t text_line_at(sn_bytes text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset && i < text.size; i++)
        line += text.data[i] == '\n';
    return line;
}

static void unify_line_ends(sn_buffer *text)
{
    size_t kept = 0;
    for (size_t i = 0; i < text->size; i++) {
        bool is_cr = text->data[i] == '\r';
        if (!is_cr || i + 1 == text->size || text->data[i + 1] != '\n')
            text->data[kept++] = is_cr ? '\n' : text->data[i];
    }
    text->size = kept;
}

static bool decode(sn_buffer *out, sn_buffer *raw, const char *path)
{
    const encoding *from = encodings;
    while (raw->size < from->mark_size || memcmp(raw->data, from->mark, from->mark_size) != 0)
        from++;
    size_t left = raw->size - from->mark_size, room = 2 * left + 1;
    char *source = (char *)raw->data + from->mark_size, *target = (char *)sn_buffer_reserve(out, room);
    if (!target)
        return fail_memory();
    iconv_t converter = iconv_open("UTF-8", from->name);
    if ((intptr_t)converter == -1)
        return fail("cannot read %s as %s: %s", path, from->name, strerror(errno));
    iconv(converter, &source, &left, &target, &room);
    iconv_close(converter);
    out->size = (uint8_t *)target - out->data;
    unify_line_ends(out);

    const uint8_t *nul = memchr(out->data, '\0', out->size);
    if (!left && !nul)
        return true;
    return fail("%s:%zu: this is not %s text; save the file as UTF-8", path,
                text_line_at(sn_buffer_bytes(out), nul ? (size_t)(nul - out->data) : out->size), from->name);
}

bool read_text_file(sn_buffer *out, const char *path, uint64_t limit)
{
    sn_buffer raw = {0};
    bool ok = read_file(&raw, path, limit) && decode(out, &raw, path);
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
