/* Describes the engine's plans, which follow from the network's description alone. */
#include <stdlib.h>

#include "server/worker/record.h"
#include "server/worker/results.h"
#include "server/worker/state.h"

static json_t *describe_node(const nn_node_info *node)
{
    json_t *fused = json_array(), *inputs = json_array();

    for (size_t i = 0; i < sizeof node->fused / sizeof *node->fused && node->fused[i]; i++)
        fused = sn_list_push(fused, json_string(node->fused[i]));
    for (size_t i = 0; i < sizeof node->inputs / sizeof *node->inputs; i++)
        if (node->inputs[i] >= 0)
            inputs = sn_list_push(inputs, json_integer(node->inputs[i]));
    return json_pack("{ss ss so so so sI sf sb ss}", "op", node->op, "layer", node->layer, "fused", fused,
                     "inputs", inputs, "shape", sn_shape_to_json(node->shape), "bytes",
                     (json_int_t)node->bytes, "flops", node->flops, "backward", node->backward, "dtype",
                     nn_dtype_names[node->dtype]);
}

static json_t *describe_plan(const nn_plan_info *plan)
{
    json_t *nodes = json_array();

    for (size_t i = 0; nodes && i < plan->count; i++)
        nodes = sn_list_push(nodes, describe_node(&plan->nodes[i]));
    return json_pack("{sI sI so}", "arena_bytes", (json_int_t)plan->arena_bytes, "tensor_bytes",
                     (json_int_t)plan->tensor_bytes, "nodes", nodes);
}

static sn_status set_plan(sn_body *reply, const char *name, const nn_model *engine, bool train,
                          sn_error *error)
{
    nn_plan_info plan;
    nn_error cause;
    sn_status status = sn_from_engine(nn_model_describe_plan(engine, train, &plan, &cause), &cause, error);

    if (status != SN_OK)
        return status;
    status = sn_reply_set(reply, name, describe_plan(&plan), error);
    free(plan.nodes);
    return status;
}

sn_status sn_handle_plan(sn_session *session, const sn_body *request, sn_body *reply, sn_error *error)
{
    const nn_model *engine = session->model->engine;
    sn_status status = session->policy.train ? set_plan(reply, "training", engine, true, error)
                                             : sn_reply_set(reply, "training", json_null(), error);

    (void)request;
    return status != SN_OK ? status : set_plan(reply, "inference", engine, false, error);
}
