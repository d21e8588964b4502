#ifndef NN_CORE_MODEL_H
#define NN_CORE_MODEL_H

#include "engine/plan/plan.h"

struct nn_model {
    nn_host host;
    nn_settings settings;
    float *mean, *inverse_std; /* one block, or both NULL */
    nn_graph graph;
    bool closed;                 /* to more layers */
    nn_plan training, inference; /* each made when first needed */
    nn_dtype dtype;              /* of inference */
    nn_span *spans;              /* under int8 */
    bool is_calibrating, is_anchored;

    nn_observer observer;
    nn_progress progress;
    int64_t passes_at_update;
    int moment_count;
    double magnitude_bound; /* see nn_optimizer_apply */

    const nn_plan *latest; /* the plan that holds the output, or NULL */
    size_t pending_rows, input_grad_rows, gradient_rows;
};

static inline bool nn_is_private(const nn_settings *settings)
{
    return settings->privacy.clip != 0;
}

/* What training keeps for each trainable tensor beside its values. */
int nn_model_training_arrays(const nn_model *model);
nn_plan_goal nn_model_goal(const nn_model *model, bool train);

/* Forgets every pass, as after a change to the weights or the batch. Gradients stay. */
void nn_model_drop_passes(nn_model *model);
/* Forgets the inference plan, and its pass. */
void nn_model_drop_inference(nn_model *model);
/* Back to f32, as after a change to the weights. */
void nn_model_dequantize(nn_model *model);

#endif
