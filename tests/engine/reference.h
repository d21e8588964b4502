/* The engine's maths written plainly, in double precision and c, h, w order. It shares no code with the
 * engine.
 *
 * A layer is lowered to nodes (reference.c), and each node's op is a pair of functions (reference_ops.c,
 * reference_shaping.c). */
#ifndef TESTS_ENGINE_REFERENCE_H
#define TESTS_ENGINE_REFERENCE_H

#include "tests/engine/spec.h"

enum { REF_MAX_NODES = 256, REF_MAX_TENSORS = 256, REF_MAX_INPUTS = 4 };

typedef struct {
    nn_tensor_info info;
    double *slot[3]; /* indexed by nn_slot */
    double *grad;    /* summed over the rows since the last update */
    double *anchor;  /* the values before the first update, under `proximal` */
} ref_tensor;

typedef struct ref_op ref_op;

/* Value 0 of a pass is the network's input, and value i + 1 is the output of node i. */
typedef struct {
    const ref_op *op;
    nn_layer layer;
    size_t inputs[REF_MAX_INPUTS];
    nn_shape in, other, out; /* `other` is the second input's */
    ref_tensor *weight, *bias, *mean, *variance;
} ref_node;

/* One node's share of a pass. Outputs start at zero, and `backward` adds to every gradient. */
typedef struct {
    const ref_node *node;
    size_t rows;
    bool train;
    const double *x[REF_MAX_INPUTS], *dy;
    double *y, *dx[REF_MAX_INPUTS];
    double *margin; /* `forward` lowers it: see ref_pass */
} ref_call;

struct ref_op {
    void (*forward)(const ref_call *);
    void (*backward)(const ref_call *);
    void (*track)(const ref_call *); /* moves running figures; optional */
};

extern const ref_op ref_conv, ref_dense, ref_bias, ref_batchnorm, ref_activate, ref_maxpool, ref_avgpool,
    ref_softmax, ref_groupnorm, ref_deconv, ref_gather, ref_elementwise, ref_sign;

typedef struct {
    net_spec spec;
    ref_node nodes[REF_MAX_NODES];
    ref_tensor tensors[REF_MAX_TENSORS];
    nn_shape shapes[REF_MAX_NODES + 1], layer_shapes[SPEC_MAX_LAYERS];
    size_t node_count, tensor_count, gradient_rows;
    bool has_loss;
    nn_loss loss;
    double loss_scale;
    int64_t step, optimizer_step;
} ref_model;

typedef struct {
    size_t rows;
    bool train;
    double *values[REF_MAX_NODES + 1], *grads[REF_MAX_NODES + 1]; /* grads[0] is as nn_input_grad */
    double loss;
    /* How near the pass came to a point where rounding changes a gradient by a jump: an activation's kink, a
     * tie in a max pool, or a vanishing variance. Single precision is comparable only well clear of those. */
    double margin;
} ref_pass;

/* Every tensor gets random values of a sensible size, exact in single precision. Dropout is the identity, and
 * a crop always takes the centre. */
ref_model *ref_new(const net_spec *spec, test_rng *rng);
void ref_free(ref_model *model);
ref_tensor *ref_find(ref_model *model, const char *name);
nn_shape ref_output_shape(const ref_model *model);

/* Replaces `pass`, which starts zeroed, and leaves the model alone. `truth` may be NULL. */
void ref_forward(ref_pass *pass, const ref_model *model, const float *input, const float *truth, size_t rows,
                 bool train);
/* Moves the running figures as that training pass should. */
void ref_track(ref_model *model, ref_pass *pass);
/* `grad` is NULL for a model with a loss. */
void ref_backward(ref_model *model, ref_pass *pass, const float *grad);
void ref_pass_clear(ref_pass *pass);

/* ---- reference_activations.c ---- */

typedef struct {
    double y, slope;
    double margin; /* distance to the nearest kink */
} ref_point;

ref_point ref_activation(nn_activation activation, double x);

/* ---- reference_train.c ---- */

/* One output's term of its row's loss. */
ref_point ref_loss(nn_loss loss, double output, double truth);
/* The rate of update k, counted from 1. */
double ref_rate(const nn_settings *settings, int64_t k);
/* As nn_model_configure and nn_update. */
void ref_configure(ref_model *model, const nn_settings *settings);
void ref_update(ref_model *model, const nn_optimizer *figures);

#endif
