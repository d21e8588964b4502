/* A darknet .weights file, for one small network. A refused file changes nothing, and an accepted one comes
 * back with the same floats. */
#include "server/worker/darknet/import.h"
#include "server/worker/darknet/weights_file.h"
#include "tests/fuzz/fuzz.h"

/* The dense layer has one output, so its weights are the same when transposed. */
#define CFG                                                                                                  \
    "[net]\ninputs=2\n[conv]\nfilters=2\nbatch_normalize=1\nflipped=1\n[deconv]\nfilters=3\n[batchnorm]\n["  \
    "conn]"
enum { FLOAT_BYTES = 4 * (12 + 9 + 9 + 4) };

void fuzz_seeds(void)
{
    static const uint8_t current[20 + FLOAT_BYTES] = {[4] = 2}, old[16 + FLOAT_BYTES] = {[4] = 1},
                                      oldest[16 + FLOAT_BYTES] = {[3] = 0x3F};

    fuzz_seed((sn_bytes){current, sizeof current});
    fuzz_seed((sn_bytes){old, sizeof old});
    fuzz_seed((sn_bytes){oldest, sizeof oldest});
}

static const sn_darknet_import *network(void)
{
    static sn_darknet_import cfg;
    static nn_host host;

    if (!cfg.model) {
        json_t *fields = json_pack("{ss}", "cfg", CFG);
        REQUIRE(nn_runtime_new(&host.runtime, 1, NULL, &(nn_error){0}) == NN_OK);
        REQUIRE_OK(sn_darknet_import_cfg(&cfg, fields, &host, &fuzz_error));
        json_decref(fields);
    }
    return &cfg;
}

static sn_bytes floats_of(sn_bytes file)
{
    REQUIRE(file.size > FLOAT_BYTES);
    return (sn_bytes){file.data + file.size - FLOAT_BYTES, FLOAT_BYTES};
}

void fuzz_one(sn_bytes input)
{
    const sn_darknet_import *cfg = network();
    sn_body before = {0}, after = {0};

    REQUIRE_OK(sn_darknet_write_weights(&before, cfg->model, &cfg->layout, &fuzz_error));
    const bool taken = fuzz_accepted(sn_darknet_read_weights(cfg->model, &cfg->layout, input, &fuzz_error));
    REQUIRE_OK(sn_darknet_write_weights(&after, cfg->model, &cfg->layout, &fuzz_error));
    REQUIRE(fuzz_same_bytes(floats_of(sn_tensor_bytes(after.tensors)),
                            floats_of(taken ? input : sn_tensor_bytes(before.tensors))));
    sn_body_clear(&before);
    sn_body_clear(&after);
}
