/* What a cfg becomes, what it is refused for, and its ranges. */
#include <string.h>

#include "tests/darknet/files.h"

#define RESIDUAL                                                                                             \
    NET "[conv]|filters=2|[conv]|filters=2|[conv]|filters=2|[shortcut]|from=1|[route]|layers=-1,3|[avg]"
#define BODY "[net]|inputs=6|batch=8|learning_rate=.1|[conn]|output=5|[conn]|output=7|activation=linear|"

static sealnet_reply *create(const char *cfg, const char *more)
{
    return api_send(NULL, "POST /v1/sessions", "{'policy': 'open', %s%s}", cfg_field(cfg), more);
}

static sealnet_reply *describe(const char *cfg, const char *more)
{
    return api_ok(cfg_session(cfg, more), "GET", "{}");
}

static void sections_take_darknets_defaults(void **state)
{
    static const char *const cases[][3] = {
        {"[conv]", "network.batch", "1"},
        {"[conv]", "network.optimizer.decay", "0.0001"},
        {"batch=9|subdivisions=2|[conv]", "network.batch", "4"},
        {"adam=1|B1=.5|[conv]", "network.optimizer.beta1", "0.5"},
        {"policy=poly|max_batches=70|[conv]", "network.schedule.steps", "70"},
        {"policy=steps|steps=-1, 9|scales=.5,2|[conv]", "network.schedule.steps", "[0,9]"},
        {"[conv]", "layers[0].activation", "'logistic'"},
        {"[conv]|size=3|pad=1|padding=2", "layers[0].padding", "1"},
        {"[conv]|size=3|padding=2", "shapes", "[[1,6,6]]"},
        {"[conv]|filters=3|filters=5", "shapes", "[[3,4,4]]"},
        {"[conv]|binary=1", "layers[0].binary", "true"},
        {"[conv]|xnor=1", "layers[0].xnor", "true"},
        {"[deconv]|size=2|stride=2", "shapes", "[[1,8,8]]"},
        {"[max]|stride=2", "layers[0].padding", "[0,1,0,1]"},
        {"[max]|size=2", "shapes", "[[2,4,4]]"},
        {"[avg]|[conv]", "shapes", "[[2],[1,1,1]]"},
        {"[crop]|crop_height=2|crop_width=3", "layers[0].rescale", "true"},
        {"[conv]|[conv]|stopbackward=1|[conv]", "layers[0].frozen", "true"},
        {"[conv]|[conv]|stopbackward=1|[conv]", "layers[2].frozen", "false"},
        {"[conn]|[soft]|temperature=2.5", "layers[2].scale", "2.5"},
        {"[conn]|[soft]|[cost]|scale=.5", "layers[2].scale", "1.5"},
        {"[conn]|[soft]|noloss=1|temperature=3|[cost]|scale=.5", "layers[2].scale", "1.5"},
        {"[conn]|[cost]", "layers[1].scale", "0.5"},
        {"[conn]|[cost]|type=smooth", "layers[1].loss", "'smooth_l1'"},
        {"[conn]|[cost]|type=L1|scale=.25", "layers[1].scale", "0.25"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_field(describe(api_text(NET "%s", cases[i][0]), ""), cases[i][1], cases[i][2]);
}

static void a_cfg_reads_the_same_however_it_was_saved(void **state)
{
    static const char *const forms[] = {
        "\\ufeff[net]\\r|inputs=3\\r|[conn]\\r|output=2\\r|",
        "[net]\\rinputs=3\\r[conn]\\routput=2",
        "# a=b|| [ network ] ; c|\\tinputs = 3 # d|[connected]|output=\\u00a02.0||",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_field(describe(forms[i], ""), "parameters", "8");
}

static void errors_name_the_section_and_line(void **state)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {"batch=1|[net]", "line 1"},
        {"[conv]", "line 1, [conv]: the first"},
        {"[net]|[conv]", "line 1, [net]: give channels"},
        {NET, "no layer"},
        {NET "policy=random|[conv]", "line 5, [net]"},
        {NET "policy=poly|[conv]", "max_batches"},
        {NET "learning_rate=0,1|[conv]", "line 5, [net]"},
        {NET "learning_rate=-1|[conv]", "line 5, [net]"},
        {NET "time_steps=2|[conv]", "line 5, [net]"},
        {NET "[conv]\\r|\\r|filters=six", "line 7, [conv] (layer 0): filters"},
        {NET "[conv]|filters", "line 6, [conv]"},
        {NET "[conv]|size=9", "line 6, [conv] (layer 0): the window"},
        {NET "[conv]|activation=gelu", "line 6"},
        {NET "[deconv]|xnor=1", "line 6, [deconv] (layer 0): xnor"},
        {NET "[conv]|dontload=1", "dontload"},
        {NET "[conv]|[yolo]", "line 6, [yolo] (layer 1)"},
        {NET "[conv]|[shortcut]|from=-2", "line 7, [shortcut]"},
        {NET "[conv]|[shortcut]|from=0|alpha=2", "line 8"},
        {NET "[conv]|[max]|stride=2|[route]|layers=0,1", "line 9, [route] (layer 2)"},
        {NET "[soft]|tree=names", "line 6, [soft] (layer 0)"},
        {NET "[soft]|[cost]|type=L1", "line 7"},
        {NET "[cost]|[conv]", "line 5, [cost]"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_error(create(cases[i][0], ""), 400, cases[i][1]);
    expect_error(create(NET "[conv]", ", 'layers': []"), 400, "not both");
    api_refused(NULL, 400, "cfg", "POST /v1/sessions", "{'range': [0, 0]}");
    api_refused(NULL, 400, "network.batch", "POST /v1/sessions", "{%s, 'network': {'batch': 0}}",
                cfg_field(RESIDUAL));
}

static void warnings_name_their_lines(void **state)
{
    sealnet_reply *reply = create(NET "hue=1|angle=2|seen=0|[conv]|size=1|size=3", "");
    const char *warnings = sealnet_reply_json(reply, "warnings");

    (void)state;
    assert_field(reply, "cfg_layers", "1");
    assert_non_null(strstr(warnings, "line 6, [net]: angle"));
    assert_non_null(strstr(warnings, "line 7, [net]: seen"));
    assert_non_null(strstr(warnings, "line 10, [conv] (layer 0): size is repeated"));
    assert_false(api_has(reply, "warnings[3]"));
}

static void a_range_is_renumbered_and_may_cut_nothing(void **state)
{
    sealnet_reply *range = describe(RESIDUAL, ", 'range': [1, 4], 'network': {'batch': 3}");

    (void)state;
    assert_field(range, "shapes", "[[2,4,4],[2,4,4],[2,4,4],[4,4,4]]");
    assert_field(range, "network.batch", "3");
    assert_field(describe(RESIDUAL, ", 'range': [5, 5]"), "network.input", "[4,4,4]");
    expect_error(create(RESIDUAL, ", 'range': [2, 5]"), 400, "layer 3, the [shortcut]");
    expect_error(create(RESIDUAL, ", 'range': [0, 2]"), 400, "layer 3, the [shortcut]");
    expect_error(create(RESIDUAL, ", 'range': [4, 5]"), 400, "layer 4, the [route]");
    expect_error(create(RESIDUAL, ", 'range': [0, 6]"), 400, "0 to 5");
    expect_error(create(RESIDUAL, ", 'range': [1, 0]"), 400, "0 to 5");
}

static const float *first_weights(sealnet_session *session)
{
    return sealnet_reply_floats(API_CALL(sealnet_get_weights, session), "0.weight", NULL);
}

static void expect_split_equals_whole(const char *cfg, int last)
{
    const weights_file file = counting_file(0, 2, 20, 77, 0.01F);
    sealnet_session *whole = cfg_session(cfg, ""), *front = cfg_session(cfg, ", 'range': [0, 0]"),
                    *head = cfg_session(cfg, api_text(", 'range': [1, %d]", last));

    API_CALL(sealnet_put_darknet_weights, whole, file.bytes, file.size);
    API_CALL(sealnet_put_darknet_weights, front, file.bytes, file.size);
    API_CALL(sealnet_put_darknet_weights, head, file.bytes, file.size);
    const float before = first_weights(whole)[0];
    api_ok(whole, "POST /step", "{%s}", api_rows(2, 6, 0));
    sealnet_reply *hidden =
        api_ok(front, "POST /forward", "{%s, 'train': true, 'want': ['output']}", api_inputs(2, 6, 0));
    sealnet_reply *back =
        api_ok(head, "POST /step", "{'input': %s, 'labels': [0, 1], 'want': ['input_grad']}",
               sealnet_reply_json(hidden, "scores"));
    api_ok(front, "POST /backward", "{'grad': %s}", sealnet_reply_json(back, "input_grad"));
    api_ok(front, "POST /update", "{}");
    assert_false(is_close(first_weights(whole)[0], before, 1e-4));
    assert_floats_close(first_weights(front), first_weights(whole), 30, 1e-6);
}

static void split_training_equals_whole_wherever_the_loss_is_cut(void **state)
{
    sealnet_session *cost = cfg_session(BODY "[softmax]|[cost]", ", 'range': [3, 3]");

    (void)state;
    expect_split_equals_whole(BODY "[softmax]|[cost]", 3);
    expect_split_equals_whole(BODY "[softmax]|[cost]", 2);
    expect_split_equals_whole(BODY "[softmax]|temperature=2", 2);
    expect_split_equals_whole(BODY "[cost]", 2);
    assert_field(api_ok(cost, "POST /predict", "{'input': [[0, 0, 0, 1, 0, 0, 0]]}"), "labels", "[3]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(sections_take_darknets_defaults),
        api_test(a_cfg_reads_the_same_however_it_was_saved),
        api_test(errors_name_the_section_and_line),
        api_test(warnings_name_their_lines),
        api_test(a_range_is_renumbered_and_may_cut_nothing),
        api_test(split_training_equals_whole_wherever_the_loss_is_cut),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
