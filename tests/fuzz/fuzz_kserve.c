/* Open Inference Protocol requests: JSON, then a NUL and the binary part. What we accept, jansson accepts,
 * with the same shape; a binary tensor is exactly the binary part; and the reply is JSON of the size it
 * claims. */
#include <stdlib.h>

#include "proto/kserve/kserve.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    static const char binary[] =
        "{\"parameters\":{\"binary_data_output\":true},\"inputs\":[{\"name\":\"input\",\"shape\":[1,2],"
        "\"datatype\":\"FP16\",\"parameters\":{\"binary_data_size\":4}}]}\0abcd";

    fuzz_seed((sn_bytes){(const uint8_t *)binary, sizeof binary - 1});
    fuzz_seed(
        sn_text_bytes("{\"id\":\"a\\\"\",\"inputs\":[{\"data\":[[1,2],[3,255]],\"name\":\"input\","
                      "\"shape\":[2,2],\"datatype\":\"UINT8\",\"parameters\":null}],\"outputs\":["
                      "{\"name\":\"scores\",\"parameters\":{\"binary_data\":true}},{\"name\":\"top\"}]}"));
    fuzz_seed(sn_text_bytes("{\"inputs\":[{\"name\":\"input\",\"shape\":[1,1,3],\"datatype\":\"FP32\","
                            "\"data\":[0.5,-1e3,2]}],\"outputs\":[{\"name\":\"labels\"}]}"));
}

static json_t *parse(sn_bytes text)
{
    size_t mark = sn_bytes_start_with(text, "\xEF\xBB\xBF") ? 3 : 0;
    json_t *value = json_loadb((const char *)text.data + mark, text.size - mark,
                               JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    REQUIRE(value);
    return value;
}

static void check_input(const sn_body *predict, const json_t *request, sn_bytes binary)
{
    const json_t *input = json_array_get(json_object_get(request, "inputs"), 0);
    const json_t *shape = json_object_get(input, "shape");
    const sn_tensor *tensor = sn_body_find(predict, "input");
    size_t count = 1;

    REQUIRE(tensor && predict->tensor_count == 1 && (size_t)tensor->rank == json_array_size(shape));
    for (int i = 0; i < tensor->rank; i++) {
        REQUIRE((double)tensor->shape[i] == json_number_value(json_array_get(shape, i)));
        count *= tensor->shape[i];
    }
    REQUIRE(count == tensor->count);
    REQUIRE(tensor->owned ? binary.size == 0 : fuzz_same_bytes(sn_tensor_bytes(tensor), binary));
}

static void check_reply(const sn_kserve_wishes *wishes, const json_t *request)
{
    static const int64_t zeros[2];
    const size_t shape[] = {1, 2};
    sn_body prediction = {0};
    sn_buffer bytes = {0};
    size_t json_size;

    REQUIRE_OK(sn_body_borrow(&prediction, "labels", SN_I64, 1, shape, zeros, &fuzz_error));
    REQUIRE_OK(sn_body_borrow(&prediction, "scores", SN_F32, 2, shape, zeros, &fuzz_error));
    REQUIRE_OK(sn_body_borrow(&prediction, "top", SN_I64, 2, shape, zeros, &fuzz_error));
    REQUIRE_OK(sn_kserve_encode(&bytes, &json_size, "model", &prediction, wishes, &fuzz_error));

    size_t end = json_size ? json_size : bytes.size;
    json_t *reply = parse((sn_bytes){bytes.data, end}), *outputs = json_object_get(reply, "outputs");
    const json_t *id = json_object_get(request, "id");
    REQUIRE(json_is_string(id) ? json_equal(id, json_object_get(reply, "id"))
                               : !json_object_get(reply, "id"));
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *parameters = json_object_get(json_array_get(outputs, i), "parameters");
        end += (size_t)json_number_value(json_object_get(parameters, "binary_data_size"));
    }
    REQUIRE(end == bytes.size);
    json_decref(reply);
    sn_buffer_free(&bytes);
    sn_body_clear(&prediction);
}

void fuzz_one(sn_bytes input)
{
    const uint8_t *nul = input.size ? memchr(input.data, '\0', input.size) : NULL;
    sn_bytes json = {input.data, nul ? (size_t)(nul - input.data) : input.size};
    const sn_bytes binary = nul ? (sn_bytes){nul + 1, input.size - json.size - 1} : (sn_bytes){0};
    uint8_t *guarded = fuzz_copy(json);
    sn_kserve_wishes wishes;
    sn_body predict = {0};

    json.data = guarded;
    if (fuzz_accepted(sn_kserve_decode(&predict, &wishes, json, binary, &fuzz_error))) {
        json_t *request = parse(json);
        check_input(&predict, request, binary);
        check_reply(&wishes, request);
        json_decref(request);
        sn_body_clear(&predict);
    }
    REQUIRE(!predict.fields && !predict.tensors);
    free(guarded);
}
