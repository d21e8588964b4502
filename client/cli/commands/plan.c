/* sealnet plan */
#include <inttypes.h>

#include "client/cli/commands/commands.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/model/chain.h"
#include "client/cli/owner/model_check.h"
#include "client/cli/report.h"

enum { CELL = 96 };

/* A node of the reply, as text. */
typedef struct {
    char op[CELL], layer[CELL], fused[CELL], inputs[CELL], shape[CELL], dtype[CELL];
    int64_t bytes;
    double flops;
    bool backward;
} node_text;

/* Adds a name or a number. Only characters that mean nothing to a terminal or to Graphviz are kept. */
static void append(char cell[CELL], const char *separator, const json_t *value)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.,+-";
    size_t used = strlen(cell);
    if (json_is_integer(value))
        snprintf(cell + used, CELL - used, "%s%" JSON_INTEGER_FORMAT, used ? separator : "",
                 json_integer_value(value));
    else if (json_is_string(value))
        snprintf(cell + used, CELL - used, "%s%s", used ? separator : "", json_string_value(value));
    for (char *at = cell + used; *(at += strspn(at, plain));)
        *at++ = '?';
}

static void join(char cell[CELL], const char *separator, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        append(cell, separator, json_array_get(list, i));
}

static node_text read_node(const json_t *node)
{
    node_text text = {.bytes = json_integer_value(json_object_get(node, "bytes")),
                      .flops = json_number_value(json_object_get(node, "flops")),
                      .backward = json_is_true(json_object_get(node, "backward"))};
    append(text.op, "", json_object_get(node, "op"));
    append(text.layer, "", json_object_get(node, "layer"));
    append(text.dtype, "", json_object_get(node, "dtype"));
    join(text.fused, "+", json_object_get(node, "fused"));
    join(text.inputs, ",", json_object_get(node, "inputs"));
    join(text.shape, "x", json_object_get(node, "shape"));
    return text;
}

static const char *or_dash(const char *cell)
{
    return *cell ? cell : "-";
}

static int wider(int width, const char *cell)
{
    return (int)strlen(cell) > width ? (int)strlen(cell) : width;
}

static void print_table(json_t *plan)
{
    const json_t *nodes = json_object_get(plan, "nodes");
    int layer_width = wider(0, "layer"), fused_width = wider(0, "fused");
    double flops = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        node_text node = read_node(json_array_get(nodes, i));
        layer_width = wider(layer_width, node.layer);
        fused_width = wider(fused_width, node.fused);
        flops += node.flops;
    }
    printf("node  %-*s  %-10s  %-*s  %-7s  %-12s  dtype  %11s  %11s  backward\n", layer_width, "layer", "op",
           fused_width, "fused", "inputs", "shape", "bytes", "flops");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        node_text node = read_node(json_array_get(nodes, i));
        printf("%4zu  %-*s  %-10s  %-*s  %-7s  %-12s  %-5s  %11" PRId64 "  %11.0f  %s\n", i, layer_width,
               or_dash(node.layer), node.op, fused_width, or_dash(node.fused), or_dash(node.inputs),
               node.shape, or_dash(node.dtype), node.bytes, node.flops, node.backward ? "yes" : "no");
    }
    printf("total: %zu nodes, %.0f flops a row, %" JSON_INTEGER_FORMAT
           " bytes of arena, %" JSON_INTEGER_FORMAT " bytes of tensors\n",
           json_array_size(nodes), flops, json_integer_value(json_object_get(plan, "arena_bytes")),
           json_integer_value(json_object_get(plan, "tensor_bytes")));
}

static void print_dot_node(FILE *out, size_t index, const json_t *json)
{
    node_text node = read_node(json);
    const json_t *inputs = json_object_get(json, "inputs");
    fprintf(out, "  n%zu [label=\"%s%s%s%s%s\\n%s\\n%" PRId64 " bytes\"];\n", index, node.layer,
            *node.layer ? ": " : "", node.op, *node.fused ? "+" : "", node.fused, node.shape, node.bytes);
    for (size_t i = 0; i < json_array_size(inputs); i++)
        fprintf(out, "  n%" JSON_INTEGER_FORMAT " -> n%zu;\n", json_integer_value(json_array_get(inputs, i)),
                index);
}

static bool write_dot(const char *path, const json_t *plan)
{
    const json_t *nodes = json_object_get(plan, "nodes");
    output_file file = {0};
    interrupt_defer();
    if (!output_open(&file, path))
        return false;
    fputs("digraph plan {\n  node [shape=box];\n", file.stream);
    for (size_t i = 0; i < json_array_size(nodes); i++)
        print_dot_node(file.stream, i, json_array_get(nodes, i));
    fputs("}\n", file.stream);
    return output_commit(&file);
}

/* A file may leave its schedule's length to `train`. No plan depends on it. */
static bool complete_schedule(const network_file *file)
{
    json_t *schedule = finite_schedule(file->network);
    return !schedule || json_object_get(schedule, "steps") ||
           json_object_set_new(schedule, "steps", json_integer(INT32_MAX)) == 0 || fail_memory();
}

/* A new network's memory is not reserved, so one that is too large to run can still be planned. */
static bool open_source(chain *model, const arguments *args)
{
    remote *daemon = &model->parts[PART_SEALED];
    network_file file = {0};
    if (args->text[OPT_CFG])
        return chain_connect(model, args) && chain_from_cfg(model, args, NULL, false);
    if (!args->text[OPT_NETWORK])
        return remote_open_model(daemon, args);
    bool ok = network_file_read(&file, args->text[OPT_NETWORK]) && complete_schedule(&file) &&
              remote_connect(daemon, args) && remote_build(daemon, &file, NULL);
    network_file_free(&file);
    return ok;
}

static bool fetch_plan(json_t **out, const remote *daemon, bool inference)
{
    sealnet_reply *reply;
    if (!remote_ok(daemon, sealnet_plan(daemon->session, &reply), "cannot plan"))
        return false;
    json_t *plans = remote_take_fields(reply);
    *out = json_incref(json_object_get(plans, inference ? "inference" : "training"));
    json_decref(plans);
    if (json_is_null(*out) && !inference)
        return fail("this model cannot train, so it has no plan for that; give --inference");
    return json_is_array(json_object_get(*out, "nodes")) || fail("the daemon gave no plan");
}

static bool run_plan(const arguments *args)
{
    const char *dot = args->text[OPT_DOT],
               *inputs[] = {args->text[OPT_NETWORK], args->text[OPT_MODEL], args->text[OPT_CFG]};
    chain model = {0};
    json_t *plan = NULL;
    bool ok = (!dot || output_check(dot, inputs, sizeof inputs / sizeof *inputs)) &&
              open_source(&model, args) &&
              fetch_plan(&plan, &model.parts[PART_SEALED], args->text[OPT_INFERENCE] != NULL) &&
              (!dot || write_dot(dot, plan));
    chain_close(&model);
    if (ok)
        print_result(args->text[OPT_JSON], json_incref(plan), print_table);
    json_decref(plan);
    return ok;
}

const command plan_command = {
    .name = "plan",
    .one_of = OPT(NETWORK) | OPT(MODEL) | OPT(SESSION) | OPT(CFG),
    .optional = OPT(INFERENCE) | OPT(DOT) | DAEMON_OPTIONS,
    .run = run_plan,
    .summary = "List the nodes that a network runs as, with shapes, fusions and bytes",
    .details = "It shows no weight or activation, and spends no rows.\n",
    .example = "--network lenet.json --inference --dot lenet.dot",
};
