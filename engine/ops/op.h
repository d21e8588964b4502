/* A primitive node, and what an op sees of it when it runs.
 *
 * Bias, batchnorm, a shortcut's sum and the activation are not ops of their own. They are the stages of a
 * node's tail, which an op applies to each piece of its output while that is still in the cache. */
#ifndef NN_OPS_OP_H
#define NN_OPS_OP_H

#include "engine/core/params.h"
#include "engine/core/runtime.h"

enum { NN_NONE = -1 };

typedef struct nn_op nn_op;

/* Batchnorm's tensors follow each other in this order. */
enum { NN_NORM_WEIGHT, NN_NORM_BIAS, NN_NORM_MEAN, NN_NORM_VARIANCE };

/* The stages, in the order in which they apply. */
typedef struct {
    int bias, norm; /* tensors, or NN_NONE */
    nn_batchnorm batchnorm;
    bool add; /* of the node's second input */
    nn_activation activation;
} nn_tail;

typedef struct {
    const nn_op *op;
    char layer[NN_MAX_NAME]; /* the path of the one it was lowered from */
    int inputs[2];           /* nodes, or NN_NONE */
    nn_shape in, other, out; /* `other` is the second input's, in an elementwise node */
    int weight;              /* a tensor, or NN_NONE */
    nn_window window;
    int groups;
    double probability, temperature, scale, eps;
    nn_loss loss;
    nn_arithmetic arithmetic;
    bool flip, rescale;
    bool binary; /* a convolution: see binary.h */
    nn_tail tail;
} nn_node;

/* Bytes that an op needs beside its inputs and output. */
typedef struct {
    size_t saved;             /* from its forward pass until its backward pass */
    size_t cache;             /* for as long as the plan lasts */
    size_t forward, backward; /* during that pass, shared by all parts */
    size_t part;              /* during either pass, for each part */
} nn_needs;

/* How a step computes, if not in f32. Where its input or output is bytes, `x` or `y` points at
 * those. */
typedef struct {
    nn_dtype dtype;
    const nn_low_kernels *kernels;
    bool reads_bytes[2], writes_bytes;
    nn_quantization in[2], out;
    nn_operands form; /* these three while it is seen as words: see low/staging.h */
    nn_shape real_input;
    nn_window real_window;
} nn_precision;

/* A node in a plan, bound to its memory. */
typedef struct nn_step {
    nn_node node;
    int graph_node; /* whose output it gives, or NN_NONE */
    size_t index, batch, bytes;
    const nn_kernels *kernels;
    bool train;
    nn_param *weight, *bias, *norm; /* NULL where the node has none */

    /* Batchnorm in training may leave its output unwritten, for its one reader to finish: see tail.h. */
    bool is_deferred;
    const struct nn_step *source; /* the deferred step that this one reads, or NULL */

    nn_precision precision;
    /* NULL, or what makes pixels of its input, for patches.h, and may write NN_SLACK bytes past them; and the
     * byte that padding is made of. */
    void (*stage_input)(const struct nn_step *step, float *to, size_t first, size_t pixels);
    uint8_t padding_byte;

    bool runs_backward;
    bool wants_dx[2];   /* whether anything needs the gradient at that input */
    bool adds_to_dx[2]; /* whether another node has written its share there first */
    bool isolates_rows; /* whether a row's dx must round alike wherever the row lies in the batch */

    const float *x[2];
    float *raw; /* the output before the tail; often the same memory as y */
    float *y, *dy, *dx[2];
    float *tail_figures;
    float *binary_weights; /* packed as the real ones, or NULL */
    void *saved, *cache, *forward_scratch, *backward_scratch;
    uint64_t cached_version; /* of the weights that `cache` and `binary_weights` were made from */
} nn_step;

/* One run through a plan. */
typedef struct {
    nn_runtime *runtime;
    nn_batch batch;
    const float *mean, *inverse_std; /* per input channel, or both NULL */
    const float *output_grad;
    uint64_t dropout_key, weights_version;
    bool accumulate; /* whether the weights' gradients hold earlier passes */
    char *scratch;   /* per part: the tail's, its source's, then the op's */
    size_t scratch_stride, tail_scratch;

    nn_observer observer;

    float *output, *input_grad; /* results, in the wire's order */
    double loss;
    bool diverged;
} nn_pass;

struct nn_op {
    const char *name;
    bool has_tail;
    bool finishes_source; /* it can read a deferred step */
    bool backward_reads_input, backward_reads_output;
    bool only_in_training;                               /* in inference it is the identity */
    nn_needs (*needs)(const nn_step *step);              /* may be NULL */
    void (*prepare)(nn_step *step, const nn_pass *pass); /* what depends on no row; may be NULL */
    void (*forward)(const nn_step *step, nn_pass *pass);
    /* An op with tensors leaves `dy` as its tail did, since clipping reads that again. */
    void (*backward)(const nn_step *step, nn_pass *pass);
};

extern const nn_op nn_op_input, nn_op_output, nn_op_loss, nn_op_conv, nn_op_winograd, nn_op_depthwise,
    nn_op_dense, nn_op_pointwise, nn_op_maxpool, nn_op_avgpool, nn_op_dropout, nn_op_softmax, nn_op_fold,
    nn_op_groupnorm, nn_op_concat, nn_op_arithmetic, nn_op_crop, nn_op_resample, nn_op_sign;
/* Forms in low precision, which plan/precision.c chooses. Only bf16 has a backward pass. */
extern const nn_op nn_op_low_conv, nn_op_low_dense, nn_op_int8_winograd, nn_op_int8_depthwise,
    nn_op_int8_maxpool, nn_op_int8_avgpool, nn_op_int8_pointwise;

static inline size_t nn_value_bytes(bool is_quantized)
{
    return is_quantized ? 1 : sizeof(float);
}

/* For one row. */
static inline size_t nn_output_bytes(const nn_step *step)
{
    return nn_shape_size(step->node.out) * nn_value_bytes(step->precision.writes_bytes);
}

/* What a convolution multiplies by. */
static inline const float *nn_step_weights(const nn_step *step)
{
    return step->node.binary ? step->binary_weights : step->weight->values;
}

/* Whether a conv node would be faster as nn_op_winograd. */
bool nn_winograd_pays(const nn_step *step);

/* One thread's part of a step. */
typedef struct {
    const nn_step *step;
    const nn_pass *pass;
    const nn_kernels *kernels;
    int index, count;
} nn_part;

void nn_run_parts(const nn_step *step, const nn_pass *pass, int count, void (*task)(const nn_part *part));
/* Runs `task` over `units` of work, each of which passes over about `floats` values. Returns the parts. */
int nn_run_spread(const nn_step *step, const nn_pass *pass, size_t units, size_t floats,
                  void (*task)(const nn_part *part));

static inline nn_range nn_part_share(const nn_part *part, size_t count)
{
    return nn_share(count, part->index, part->count);
}

static inline nn_carver nn_part_scratch(const nn_pass *pass, int index)
{
    return (nn_carver){.base = pass->scratch + (size_t)index * pass->scratch_stride + 2 * pass->tail_scratch};
}

static inline bool nn_is_trained(const nn_param *param)
{
    return param && param->info.trainable;
}

/* Random bits for one row of a step in this training pass, and a way to draw more from them. */
uint64_t nn_row_key(const nn_part *part, size_t row);
uint64_t nn_scramble(uint64_t bits);

/* y = x or y += x. */
void nn_copy_or_add(const nn_kernels *kernels, float *y, const float *x, size_t count, bool add);
/* table[i] = i * stride */
size_t *nn_offsets(size_t *table, size_t count, size_t stride);
/* One row between the wire's c, h, w order and channels last. */
void nn_channels_last(const nn_kernels *kernels, float *to, const float *from, nn_shape shape);
void nn_channels_first(const nn_kernels *kernels, float *to, const float *from, nn_shape shape);

#endif
