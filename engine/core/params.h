/* A model's named tensors, with their gradients and the optimiser's moments. */
#ifndef NN_CORE_PARAMS_H
#define NN_CORE_PARAMS_H

#include "engine/core/util.h"

/* Weights stay in the form that the product kernel reads. Each group is a matrix with a row per tap and input
 * channel and a column per output, cut into panels of `panel` columns that are stored one after another.
 * The last panel is as narrow as it needs to be, so this is only a reordering. */
typedef struct {
    size_t groups, taps, inputs, outputs; /* inputs and outputs of one group */
    size_t panel;
    size_t spread; /* a deconv's taps, which here count among the outputs, the tap changing slowest; else 0 */
} nn_packing;

typedef struct {
    nn_tensor_info info;
    nn_packing packing; /* weights only: `panel` is 0 for a plain vector */
    float initial;      /* a vector's value, or the bound of uniform weights */
    bool is_statistic;  /* training passes change it, so its last good values are kept */
    float *values, *grad, *moments[2], *committed, *anchor;
} nn_param;

typedef struct nn_block nn_block;

typedef struct {
    nn_param *items;
    size_t count;
    nn_block *blocks;
    size_t bytes;     /* in the blocks */
    uint64_t version; /* changes whenever weights do */
} nn_params;

static inline bool nn_is_weight(const nn_param *param)
{
    return param->packing.panel != 0;
}

/* What the tensors take with this many further arrays for each trainable one. */
size_t nn_params_bytes(const nn_params *params, int extra_arrays);

/* The values in all trainable tensors. */
size_t nn_params_trainable(const nn_params *params);

/* Each makes what does not exist yet: initial values, or zeros. */
NN_MUST_USE nn_status nn_params_make_values(nn_params *params, const nn_host *host, nn_error *error);
NN_MUST_USE nn_status nn_params_make_grads(nn_params *params, nn_error *error);
NN_MUST_USE nn_status nn_params_make_moments(nn_params *params, int count, nn_error *error);
/* Copies the trainable tensors to their anchors. */
NN_MUST_USE nn_status nn_params_anchor(nn_params *params, nn_error *error);
void nn_params_clear_grads(nn_params *params);
void nn_params_clear_moments(nn_params *params);

void nn_params_commit_statistics(nn_params *params);
void nn_params_restore_statistics(nn_params *params);

/* Between the wire's order and the engine's. The wire's floats need not be aligned. */
void nn_param_pack(const nn_param *param, float *packed, const void *wire);
void nn_param_unpack(const nn_param *param, void *wire, const float *packed);

void nn_params_free(nn_params *params);

#endif
