/* A darknet cfg. The first two bytes choose a range. The parts of a weights file that a range tells of must
 * add up to the whole cfg's. */
#include "server/worker/darknet/import.h"
#include "server/worker/darknet/text.h"
#include "server/worker/darknet/weights_file.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed(sn_text_bytes(
        "12[net]\r\ninputs = 4 # n\nadam=1\npolicy=steps\nsteps=1,2\nscales=.1,.1\n[conn]\n"
        "output=3\nbatch_normalize=1\n[dropout]\n[soft]\ntemperature=2\n[cost]\ntype=masked\n"));
    fuzz_seed(
        sn_text_bytes("15[net]\nchannels=2\nheight=6\nwidth=6\nbatch=4\nsubdivisions=2\npolicy=poly\n"
                      "max_batches=9\n[crop]\ncrop_height=4\ncrop_width=4\n[conv]\nfilters=4\nsize=3\npad=1\n"
                      "flipped=1\n[max]\nstride=2\n[shortcut]\nfrom=-2\n[deconv]\nsize=1\nstopbackward=1\n"
                      "[route]\nlayers=-1,3\n[batchnorm]\n[activation]\nactivation=relu\n[avg]\n"));
}

/* The floats in its weights file, or -1 if it is refused. */
static int64_t try_import(json_t *fields)
{
    static nn_host host;
    sn_darknet_import cfg;
    int64_t floats = -1;

    if (!host.runtime)
        REQUIRE(nn_runtime_new(&host.runtime, 1, NULL, &(nn_error){0}) == NN_OK);
    if (fuzz_accepted(sn_darknet_import_cfg(&cfg, fields, &host, &fuzz_error)))
        floats = cfg.layout.before + sn_darknet_count_floats(cfg.model, 0, SIZE_MAX) + cfg.layout.after;
    sn_model_free(cfg.model);
    json_decref(cfg.warnings);
    json_decref(fields);
    return floats;
}

void fuzz_one(sn_bytes input)
{
    sn_reader reader = sn_reader_of(input);
    uint8_t ends[2];
    sn_cfg lines;

    if (!sn_take_copy(&reader, sizeof ends, ends))
        return;
    fuzz_accepted(sn_cfg_parse(&lines, (sn_bytes){reader.at, reader.left}, &fuzz_error));
    sn_cfg_clear(&lines);

    json_t *text = json_stringn((const char *)reader.at, reader.left);
    const int64_t whole = try_import(json_pack("{sO*}", "cfg", text));
    const int64_t part =
        try_import(json_pack("{so* s[ii]}", "cfg", text, "range", ends[0] % 16, ends[1] % 16));
    REQUIRE(part < 0 || part == whole);
}
