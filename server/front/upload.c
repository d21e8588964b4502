#include "server/front/upload.h"

#include "proto/codec.h"
#include "proto/fields.h"
#include "proto/safetensors.h"
#include "server/common/system.h"

enum {
    TENSOR_VALUE_COST = 16, /* an I64, and its copy for the worker */
    FIELD_VALUE_COST = 256, /* jansson's largest, an empty object */
};

static sn_status move_to_file(sn_upload *upload, sn_error *error)
{
    sn_bytes so_far = {upload->slot ? upload->slot->data : NULL, upload->size};
    sn_status status = sn_region_new_file(&upload->file, error);

    upload->slot = NULL;
    return status == SN_OK ? sn_fd_write(upload->file.fd, so_far, error) : status;
}

sn_status sn_upload_expect(sn_upload *upload, size_t size, sn_error *error)
{
    const bool has_room =
        upload->encoding != SN_ENCODING_JSON || size == 0 || sn_buffer_reserve(&upload->text, size);

    return has_room ? SN_OK : sn_fail_memory(error);
}

sn_status sn_upload_append(sn_upload *upload, sn_bytes piece, sn_error *error)
{
    sn_status status = SN_OK;

    if (upload->encoding == SN_ENCODING_JSON) {
        sn_buffer_append(&upload->text, piece.data, piece.size);
        status = sn_buffer_status(&upload->text, error);
    } else if (upload->slot && piece.size <= SN_SLOT_SIZE - upload->size) {
        memcpy(upload->slot->data + upload->size, piece.data, piece.size);
        upload->slot->used += piece.size;
    } else if (upload->file.fd || (status = move_to_file(upload, error)) == SN_OK) {
        status = sn_fd_write(upload->file.fd, piece, error);
    }
    upload->size += piece.size;
    return status;
}

uint64_t sn_upload_receiving_cost(const sn_upload *upload, uint64_t size)
{
    /* A buffer that grows holds its contents twice for a moment. */
    return upload->encoding == SN_ENCODING_JSON ? 2 * size : size;
}

static sn_bytes bytes_of(const sn_upload *upload)
{
    if (upload->encoding == SN_ENCODING_JSON)
        return sn_buffer_bytes(&upload->text);
    return upload->slot ? (sn_bytes){upload->slot->data, upload->size} : sn_region_bytes(&upload->file);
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
    sn_reader file = sn_reader_of(bytes_of(upload));
    sn_bytes header;
    uint64_t size;

    if (upload->encoding == SN_ENCODING_JSON)
        return bytes_of(upload);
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
        const sn_bytes file = bytes_of(upload);
        return info->body == SN_BODY_FILE || file.size == 0
                   ? SN_OK
                   : sn_body_borrow(out, SN_FILE_TENSOR, SN_U8, 1, &file.size, file.data, error);
    }
    if (upload->encoding == SN_ENCODING_SAFETENSORS)
        return sn_body_decode_safetensors(out, bytes_of(upload), &schema, error);
    sn_status status = sn_body_decode_json(out, bytes_of(upload), &schema, error);
    sn_buffer_free(&upload->text);
    return status;
}

void sn_upload_free(sn_upload *upload)
{
    sn_buffer_free(&upload->text);
    sn_region_free(&upload->file);
}
