/* Safetensors, as a file, as a body and as the inside of a sealed file. The tensors lie within the input and
 * survive our encoder, and no signature holds for anything but what was signed. */
#include <math.h>
#include <stdlib.h>

#include "proto/codec.h"
#include "proto/fields.h"
#include "proto/safetensors.h"
#include "proto/sealed.h"
#include "tests/fuzz/fuzz.h"

#define MANIFEST "{\"format\":1,\"kind\":\"model\"}"

static const sn_schema schema = {.floats = SN_NAMES("input", "truth"), .integers = SN_NAMES("labels")};
static const sn_signing_key signing_key = {{1}};

static void seed_sealed(bool is_signed)
{
    sn_body body = fuzz_sample_body(SN_F32);
    sn_buffer file = {0};
    sn_digest digest;
    sn_signature signature;
    sn_sealed_parts parts = {sn_text_bytes(MANIFEST), is_signed ? &signature : NULL, body.tensors,
                             body.tensor_count};
    REQUIRE_OK(sn_sealed_digest(&digest, body.tensors, body.tensor_count, &fuzz_error));
    sn_sealed_sign(&signature, parts.manifest_text, &digest, &signing_key);
    REQUIRE_OK(sn_sealed_write(sn_buffer_sink(&file), &parts, NULL, &fuzz_error));
    fuzz_seed(sn_buffer_bytes(&file));
    sn_buffer_free(&file);
    sn_body_clear(&body);
}

void fuzz_seeds(void)
{
    sn_buffer file = fuzz_read_file("tests/fixtures/model-format-1.safetensors");
    fuzz_seed(sn_buffer_bytes(&file));
    for (int dtype = 0; dtype < SN_DTYPE_COUNT; dtype++) {
        sn_body body = fuzz_sample_body(dtype);
        file.size = 0;
        REQUIRE_OK(sn_body_encode_safetensors(&file, &body, &fuzz_error));
        fuzz_seed(sn_buffer_bytes(&file));
        sn_body_clear(&body);
    }
    sn_buffer_free(&file);
    seed_sealed(false);
    seed_sealed(true);
}

static void try_conversions(const sn_tensor *tensor)
{
    enum { CLASSES = 10 };
    float *floats = calloc(tensor->count + 1, sizeof *floats);
    int32_t *labels = calloc(tensor->count + 1, sizeof *labels);
    REQUIRE(floats && labels);
    if (fuzz_accepted(sn_tensor_to_floats(floats, tensor, &fuzz_error)))
        for (size_t i = 0; i < tensor->count; i++)
            REQUIRE(isfinite(floats[i]));
    if (fuzz_accepted(sn_tensor_to_labels(labels, tensor, CLASSES, &fuzz_error)))
        for (size_t i = 0; i < tensor->count; i++)
            REQUIRE(labels[i] >= 0 && labels[i] < CLASSES);
    free(floats);
    free(labels);
}

static void try_file(sn_bytes input)
{
    sn_body body = {0}, again = {0};
    sn_buffer file = {0};
    size_t data_size;
    uint64_t header_size;
    if (!fuzz_accepted(sn_safetensors_parse(&body, input, &fuzz_error)))
        return;
    for (size_t i = 0; i < body.tensor_count; i++)
        try_conversions(&body.tensors[i]);
    REQUIRE_OK(
        sn_safetensors_header(&file, &data_size, body.tensors, body.tensor_count, body.fields, &fuzz_error));
    memcpy(&header_size, input.data, sizeof header_size);
    REQUIRE(sizeof header_size + header_size + data_size == input.size);
    REQUIRE_OK(
        sn_safetensors_write_data(sn_buffer_sink(&file), body.tensors, body.tensor_count, &fuzz_error));
    REQUIRE_OK(sn_safetensors_parse(&again, sn_buffer_bytes(&file), &fuzz_error));
    fuzz_require_same_body(&body, &again);
    sn_body_clear(&body);
    sn_body_clear(&again);
    sn_buffer_free(&file);
}

static void try_body(sn_bytes input)
{
    sn_body body = {0}, again = {0};
    sn_buffer file = {0};
    if (!fuzz_accepted(sn_body_decode_safetensors(&body, input, &schema, &fuzz_error)))
        return;
    REQUIRE_OK(sn_body_encode_safetensors(&file, &body, &fuzz_error));
    REQUIRE_OK(sn_body_decode_safetensors(&again, sn_buffer_bytes(&file), &schema, &fuzz_error));
    fuzz_require_same_body(&body, &again);
    sn_body_clear(&body);
    sn_body_clear(&again);
    sn_buffer_free(&file);
}

static void try_sealed(sn_bytes input)
{
    sn_sealed sealed;
    if (!fuzz_accepted(sn_sealed_open(&sealed, input, "model", &fuzz_error))) {
        REQUIRE(!fuzz_error.field[0]); /* a field would name something inside the file */
        return;
    }
    sn_signer signer;
    sn_signing_key_signer(&signer, &signing_key);
    if (sealed.is_signed && memcmp(&sealed.signature.signer, &signer, sizeof signer) == 0) {
        sn_body sample = fuzz_sample_body(SN_F32), found = sealed.body;
        found.fields = sample.fields;
        REQUIRE(fuzz_same_bytes(sealed.manifest_text, sn_text_bytes(MANIFEST)));
        fuzz_require_same_body(&found, &sample);
        sn_body_clear(&sample);
    }
    sn_sealed_clear(&sealed);
}

static void try_all(sn_bytes input)
{
    try_file(input);
    try_body(input);
    try_sealed(input);
}

/* A mutation that changes the header's length seldom mends the number before it, so the input is tried again
 * with that number set to where the JSON ends. */
void fuzz_one(sn_bytes input)
{
    uint64_t size;
    json_error_t place;
    try_all(input);
    if (input.size <= sizeof size)
        return;
    const char *text = (const char *)input.data + sizeof size;
    json_t *header = json_loadb(text, input.size - sizeof size, JSON_DISABLE_EOF_CHECK, &place);
    if (!header)
        return;
    json_decref(header);
    for (size = (uint64_t)place.position; size < input.size - sizeof size && text[size] == ' ';)
        size++;
    uint8_t *mended = fuzz_copy(input);
    memcpy(mended, &size, sizeof size);
    if (memcmp(mended, input.data, sizeof size) != 0)
        try_all((sn_bytes){mended, input.size});
    free(mended);
}
