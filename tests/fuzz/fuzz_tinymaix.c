/* A TinyMaix file. An accepted one becomes a model with the input and output that its header names. */
#include "server/worker/state.h"
#include "server/worker/tinymaix/import.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/tinymaix_sample.h"

enum { MEMORY_LIMIT = 1 << 24 };

void fuzz_seeds(void)
{
    static const enum tmdl_model_type types[] = {TMDL_INT8, TMDL_FP32, TMDL_FP16};

    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        const tm_sample file = tm_sample_file(types[i]);
        fuzz_seed((sn_bytes){file.bytes, file.size});
    }
}

static bool agree(nn_shape shape, tmdl_dims dims)
{
    return nn_shape_size(shape) == (size_t)dims.h * dims.w * dims.c;
}

void fuzz_one(sn_bytes input)
{
    static nn_runtime *runtime;
    sn_session *session;
    tmdl_header header;

    REQUIRE(runtime || nn_runtime_new(&runtime, 1, NULL, &(nn_error){0}) == NN_OK);
    REQUIRE_OK(sn_session_new(&session, &(sn_policy){0}, runtime, MEMORY_LIMIT, &fuzz_error));
    if (fuzz_accepted(sn_tinymaix_import(session, input, &fuzz_error))) {
        const sn_model *model = session->model;
        memcpy(&header, input.data, sizeof header);
        REQUIRE(agree(model->network.values.input, header.in));
        REQUIRE(agree(nn_model_output_shape(model->engine), header.out));
        REQUIRE(nn_model_dtype(model->engine) == (header.type == TMDL_INT8 ? NN_INT8 : NN_F32));
    }
    sn_session_free(session);
}
