/* A number that is out of range is refused with its real range, from whichever side and however far. */
#include <string.h>

#include "tests/api/calls.h"

#define ROW "268435456"
#define WINDOW "from 1 to 16384"
#define MARGIN "from 0 to 16384"

/* `json` has an @ where the number goes. */
typedef struct {
    const char *json, *field, *range;
    const char *values[6];
} sweep;

static void expect_range(sealnet_session *session, const char *route, const sweep *cases, size_t count)
{
    for (const sweep *one = cases; one < cases + count; one++) {
        const char *mark = strchr(one->json, '@');
        for (const char *const *value = one->values; *value; value++) {
            const char *json = api_text("%.*s%s%s", (int)(mark - one->json), one->json, *value, mark + 1);
            const char *body = api_body(api_send(session, route, "%s", json));
            if (!strstr(body, api_text("\"%s must be %s\"", one->field, one->range)))
                check_fail("%s gives %s", json, body);
        }
    }
}

static void sweep_layers(const sweep *cases, size_t count)
{
    sealnet_session *session =
        api_session("{'network': {'input': [2, 8, 8]}, 'layers': [{'type': 'dropout'}]}");

    expect_range(session, "POST /layers", cases, count);
}

static void sweep_window(const char *layer, const char *field, bool may_be_zero)
{
    static const char *const forms[] = {"@", "[@, 1]", "[1, @]"};
    const char *size = strcmp(field, "size") == 0 ? "" : "'size': 1, ";

    for (size_t i = 0; i < COUNT_OF(forms); i++)
        sweep_layers(&(sweep){api_text("{%s, %s'%s': %s}", layer, size, field, forms[i]),
                              field,
                              may_be_zero ? MARGIN : WINDOW,
                              {"-1", "16385", "2147483648", may_be_zero ? NULL : "0"}},
                     1);
}

static void windows_name_their_range(void **state)
{
    static const struct {
        const char *json;
        bool strides, dilates;
    } layers[] = {
        {"'type': 'conv', 'filters': 1", true, true},
        {"'type': 'deconv', 'filters': 1", true, true},
        {"'type': 'separable', 'filters': 1", true, false},
        {"'type': 'maxpool'", true, false},
        {"'type': 'avgpool'", true, false},
        {"'type': 'crop'", false, false},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        sweep_window(layers[i].json, "size", false);
        sweep_window(layers[i].json, "padding", true);
        if (layers[i].strides)
            sweep_window(layers[i].json, "stride", false);
        if (layers[i].dilates)
            sweep_window(layers[i].json, "dilation", false);
    }
}

/* clang-format off */
#define COUNT(json, field) {json, field, "from 1 to " ROW, {"0", "-1", "2147483648"}}
#define INDEX(json) {json, "from", "from -2048 to 2048", {"-2049", "2049", "2147483648"}}
#define SHARE(json, field) {json, field, "from 0 to 1", {"-1", "1.01", "1e39", "-1e39"}}
#define EPS(json) {json, "eps", "from 1e-30 to 1000000", {"0", "-1", "1000001", "1e39"}}
#define HUGE_FIGURE(json, field) {json, field, "from 0 to 3e+38", {"-1", "3.1e38", "1e39"}}
#define FACTOR(json, field) {json, field, "from 0 to 1000000", {"-1", "1000001", "1e39"}}
#define STEPS(json, field, least) {json, field, "from " least " to 1000000000000000", {"-1", "1000000000000001", "1e19"}}
#define NETWORK(fields) "{'input': [1], " fields "}"

static const sweep layer_figures[] = {
    COUNT("{'type': 'conv', 'size': 1, 'filters': @}", "filters"),
    COUNT("{'type': 'deconv', 'size': 1, 'filters': @}", "filters"),
    COUNT("{'type': 'separable', 'size': 1, 'filters': @}", "filters"),
    COUNT("{'type': 'dense', 'outputs': @}", "outputs"),
    COUNT("{'type': 'conv', 'size': 1, 'filters': 2, 'groups': @}", "groups"),
    COUNT("{'type': 'deconv', 'size': 1, 'filters': 2, 'groups': @}", "groups"),
    COUNT("{'type': 'softmax', 'groups': @}", "groups"),
    COUNT("{'type': 'groupnorm', 'groups': @}", "groups"),
    INDEX("{'type': 'add', 'from': @}"),
    INDEX("{'type': 'elementwise', 'op': 'mul', 'from': @}"),
    INDEX("{'type': 'concat', 'from': [0, @]}"),
    SHARE("{'type': 'dropout', 'probability': @}", "probability"),
    SHARE("{'type': 'batchnorm', 'momentum': @}", "momentum"),
    SHARE("{'type': 'dense', 'outputs': 1, 'batchnorm': {'momentum': @}}", "momentum"),
    EPS("{'type': 'batchnorm', 'eps': @}"),
    EPS("{'type': 'groupnorm', 'groups': 1, 'eps': @}"),
    EPS("{'type': 'separable', 'size': 1, 'filters': 1, 'batchnorm': {'eps': @}}"),
    {"{'type': 'softmax', 'temperature': @}", "temperature", "from 1e-12 to 1e+12", {"0", "-1", "2e12", "1e39"}},
    {"{'type': 'cost', 'loss': 'sse', 'scale': @}", "scale", "from 0 to 1e+30", {"-1", "2e30", "1e39"}},
    {"{'type': 'deconv', 'size': 1, 'filters': 1, 'output_padding': @}", "output_padding", "from 0 to 16383",
     {"-1", "16384", "2147483648"}},
};

static const sweep network_figures[] = {
    COUNT("{'input': [@]}", "input"),
    COUNT("{'input': [1, 1, @]}", "input"),
    {NETWORK("'batch': @"), "batch", "from 1 to 65536", {"0", "-1", "65537", "2147483648"}},
    {NETWORK("'mean': [@]"), "mean", "from -1e+30 to 1e+30", {"-2e30", "2e30", "1e39", "-1e39"}},
    {NETWORK("'std': [@]"), "std", "from 1e-30 to 1e+30", {"0", "-1", "2e30", "1e39"}},
    HUGE_FIGURE(NETWORK("'optimizer': {'lr': @}"), "lr"),
    HUGE_FIGURE(NETWORK("'optimizer': {'decay': @}"), "decay"),
    HUGE_FIGURE(NETWORK("'optimizer': {'clip_norm': @}"), "clip_norm"),
    SHARE(NETWORK("'optimizer': {'momentum': @}"), "momentum"),
    EPS(NETWORK("'optimizer': {'type': 'adam', 'eps': @}")),
    {NETWORK("'optimizer': {'type': 'adam', 'beta1': @}"), "beta1", "from 0 to 0.999999999", {"-1", "1", "1e39"}},
    {NETWORK("'optimizer': {'type': 'adam', 'beta2': @}"), "beta2", "from 0 to 0.999999999", {"-1", "1", "1e39"}},
    {NETWORK("'optimizer': {'dp': {'clip': @, 'noise': 1}}"), "clip", "from 1e-06 to 1000000", {"0", "2e6", "1e39"}},
    FACTOR(NETWORK("'optimizer': {'dp': {'clip': 1, 'noise': @}}"), "noise"),
    FACTOR(NETWORK("'schedule': {'power': @}"), "power"),
    FACTOR(NETWORK("'schedule': {'type': 'step', 'scale': @}"), "scale"),
    FACTOR(NETWORK("'schedule': {'type': 'exp', 'gamma': @}"), "gamma"),
    FACTOR(NETWORK("'schedule': {'type': 'steps', 'steps': [1], 'scales': [@]}"), "scales"),
    STEPS(NETWORK("'schedule': {'burn_in': @}"), "burn_in", "0"),
    STEPS(NETWORK("'schedule': {'type': 'step', 'step': @}"), "step", "1"),
    STEPS(NETWORK("'schedule': {'type': 'sigmoid', 'step': @}"), "step", "0"),
    STEPS(NETWORK("'schedule': {'type': 'poly', 'steps': @}"), "steps", "1"),
    STEPS(NETWORK("'schedule': {'type': 'cosine', 'steps': @}"), "steps", "1"),
    STEPS(NETWORK("'schedule': {'type': 'steps', 'steps': [@], 'scales': [1]}"), "steps", "0"),
};
/* clang-format on */

static void the_other_figures_of_layers_name_their_range(void **state)
{
    (void)state;
    sweep_layers(layer_figures, COUNT_OF(layer_figures));
}

static void the_figures_of_a_network_name_their_range(void **state)
{
    (void)state;
    expect_range(api_session("{}"), "PUT /network", network_figures, COUNT_OF(network_figures));
}

/* These hold the limits that the JSON reader names to those that the engine keeps. */
static void the_named_limits_are_the_engines(void **state)
{
    sealnet_session *session = api_session("{'network': {'input': [1]}}");

    (void)state;
    api_refused(session, 413, "batch", "PUT /network", "{'input': [1], 'batch': 65537}");
    api_refused(session, 413, "outputs", "POST /layers", "{'type': 'dense', 'outputs': 268435457}");
    assert_non_null(strstr(api_body(api_send(session, "PUT /network", "{'input': [268435457]}")), ROW));
    api_ok(session, "POST /layers",
           "{'type': 'deconv', 'filters': 1, 'size': 1, 'stride': 16384, 'output_padding': [16383, 0]}");
    api_ok(session, "POST /layers", "{'type': 'maxpool', 'size': [16384, 1]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(windows_name_their_range),
        api_test(the_other_figures_of_layers_name_their_range),
        api_test(the_figures_of_a_network_name_their_range),
        api_test(the_named_limits_are_the_engines),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
