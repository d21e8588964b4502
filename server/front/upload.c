#include "server/front/upload.h"

#include "proto/codec.h"
#include "proto/fields.h"
#include "server/common/system.h"

static sn_status move_to_file(sn_upload *upload, sn_error *error)
{
    sn_bytes so_far = {upload->slot ? upload->slot->data : NULL, upload->size};
    sn_status status = sn_region_new_file(&upload->file, error);

    upload->slot = NULL;
    return status == SN_OK ? sn_fd_write(upload->file.fd, so_far, error) : status;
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

sn_status sn_upload_decode(sn_upload *upload, sn_body *out, sn_command command, sn_error *error)
{
    const sn_command_info *info = sn_command_describe(command);
    sn_schema schema = {.floats = info->tensor_fields,
                        .integers =
                            sn_names_find(info->tensor_fields, "labels") >= 0 ? SN_NAMES("labels") : NULL,
                        .all_floats = info->body == SN_BODY_TENSORS};
    sn_status status = upload->file.fd ? sn_region_freeze(&upload->file, error) : SN_OK;

    if (status != SN_OK || upload->encoding == SN_ENCODING_FILE)
        return status;
    if (upload->encoding == SN_ENCODING_SAFETENSORS) {
        sn_bytes bytes =
            upload->slot ? (sn_bytes){upload->slot->data, upload->size} : sn_region_bytes(&upload->file);
        return sn_body_decode_safetensors(out, bytes, &schema, error);
    }
    status = sn_body_decode_json(out, sn_buffer_bytes(&upload->text), &schema, error);
    sn_buffer_free(&upload->text);
    return status;
}

void sn_upload_free(sn_upload *upload)
{
    sn_buffer_free(&upload->text);
    sn_region_free(&upload->file);
}
