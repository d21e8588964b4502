#include "server/front/upload.h"

#include "proto/codec.h"
#include "proto/fields.h"
#include "proto/safetensors.h"
#include "server/common/system.h"

enum {
    TENSOR_VALUE_COST = 16, /* an I64, and its copy for the worker */
    FIELD_VALUE_COST = 256, /* jansson's largest, an empty object */
};

/* How many of a body's first `size` bytes belong in `text`. */
static uint64_t text_share(const sn_upload *upload, uint64_t size)
{
    return upload->encoding == SN_ENCODING_JSON || size < upload->json_size ? size : upload->json_size;
}

static uint64_t binary_size(const sn_upload *upload)
{
    return upload->size - text_share(upload, upload->size);
}

static sn_status move_to_file(sn_upload *upload, sn_error *error)
{
    sn_bytes so_far = {upload->slot ? upload->slot->data : NULL, binary_size(upload)};
    sn_status status = sn_region_new_file(&upload->file, error);

    upload->slot = NULL;
    return status == SN_OK ? sn_fd_write(upload->file.fd, so_far, error) : status;
}

sn_status sn_upload_expect(sn_upload *upload, size_t size, sn_error *error)
{
    const size_t text = text_share(upload, size);

    return text == 0 || sn_buffer_reserve(&upload->text, text) ? SN_OK : sn_fail_memory(error);
}

static sn_status append_binary(sn_upload *upload, sn_bytes piece, sn_error *error)
{
    sn_status status = SN_OK;

    if (upload->slot && piece.size <= SN_SLOT_SIZE - binary_size(upload)) {
        memcpy(upload->slot->data + binary_size(upload), piece.data, piece.size);
        upload->slot->used += piece.size;
    } else if (upload->file.fd || (status = move_to_file(upload, error)) == SN_OK) {
        status = sn_fd_write(upload->file.fd, piece, error);
    }
    upload->size += piece.size;
    return status;
}

sn_status sn_upload_append(sn_upload *upload, sn_bytes piece, sn_error *error)
{
    const size_t text = text_share(upload, upload->size + piece.size) - text_share(upload, upload->size);

    if (text > 0)
        sn_buffer_append(&upload->text, piece.data, text);
    upload->size += text;
    sn_status status = sn_buffer_status(&upload->text, error);
    if (status != SN_OK || text == piece.size)
        return status;
    return append_binary(upload, (sn_bytes){piece.data + text, piece.size - text}, error);
}

uint64_t sn_upload_receiving_cost(const sn_upload *upload, uint64_t size)
{
    /* A buffer that grows holds its contents twice for a moment. */
    return size + text_share(upload, size);
}

sn_bytes sn_upload_binary(const sn_upload *upload)
{
    return upload->slot ? (sn_bytes){upload->slot->data, binary_size(upload)}
                        : sn_region_bytes(&upload->file);
}

/* At least as many as there are values and names in the JSON. */
static uint64_t count_values(sn_bytes text)
{
    uint64_t count = text.size > 0;
    sn_reader rest = sn_reader_of(text);

    /* In blocks of a fixed size, which compilers turn into vector code. */
    for (uint8_t block[128]; rest.left > 0;) {
        uint8_t marks = 0;
        size_t size = rest.left < sizeof block ? rest.left : sizeof block;
        memset(block + size, 0, sizeof block - size);
        if (!sn_take_copy(&rest, size, block))
            break;
        for (size_t i = 0; i < sizeof block; i++)
            marks += (block[i] == ',') | (block[i] == ':') | (block[i] == '[') | (block[i] == '{');
        count += marks;
    }
    return count;
}

static sn_bytes json_of(const sn_upload *upload)
{
    sn_reader file = sn_reader_of(sn_upload_binary(upload));
    sn_bytes header;
    uint64_t size;

    if (upload->encoding == SN_ENCODING_JSON || upload->encoding == SN_ENCODING_MIXED)
        return sn_buffer_bytes(&upload->text);
    bool has_header = upload->encoding == SN_ENCODING_SAFETENSORS && sn_take_u64(&file, &size) &&
                      size <= SN_MAX_HEADER_SIZE && sn_take(&file, size, &header);
    return has_header ? header : (sn_bytes){0};
}

sn_status sn_upload_finish(sn_upload *upload, uint64_t *cost, sn_error *error)
{
    sn_status status = upload->file.fd ? sn_region_freeze(&upload->file, error) : SN_OK;
    sn_bytes json = status == SN_OK ? json_of(upload) : (sn_bytes){0};
    uint64_t values = count_values(json);

    /* Which of them belong to tensors is not known yet, so each counts as both while it could be either. */
    *cost = upload->size + json.size + values * TENSOR_VALUE_COST +
            (values < SN_MAX_JSON_VALUES ? values : SN_MAX_JSON_VALUES) * FIELD_VALUE_COST;
    return status;
}

sn_status sn_upload_decode(sn_upload *upload, sn_body *out, sn_command command, sn_error *error)
{
    const sn_command_info *info = sn_command_describe(command);
    sn_schema schema = {.floats = info->tensor_fields,
                        .integers =
                            sn_names_find(info->tensor_fields, "labels") >= 0 ? SN_NAMES("labels") : NULL,
                        .all_floats = info->body == SN_BODY_TENSORS};

    if (upload->encoding == SN_ENCODING_FILE) {
        const sn_bytes file = sn_upload_binary(upload);
        return info->body == SN_BODY_FILE || file.size == 0
                   ? SN_OK
                   : sn_body_borrow(out, SN_FILE_TENSOR, SN_U8, 1, &file.size, file.data, error);
    }
    if (upload->encoding == SN_ENCODING_SAFETENSORS)
        return sn_body_decode_safetensors(out, sn_upload_binary(upload), &schema, error);
    sn_status status = sn_body_decode_json(out, sn_buffer_bytes(&upload->text), &schema, error);
    sn_buffer_free(&upload->text);
    return status;
}

void sn_upload_free(sn_upload *upload)
{
    sn_buffer_free(&upload->text);
    sn_region_free(&upload->file);
}
