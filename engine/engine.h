/* The engine: builds, runs and trains one network. It knows no JSON, keys, sockets or policy.
 *
 * Every array that crosses this interface is row-major in c, h, w order, whatever the engine uses inside.
 * A call that fails changes nothing, except as NN_DIVERGED says. A runtime and its models serve one
 * thread at a time. */
#ifndef NN_ENGINE_H
#define NN_ENGINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NN_MUST_USE __attribute__((warn_unused_result))

enum {
    NN_MAX_LAYERS = 2048,        /* those inside residual layers included */
    NN_MAX_NESTING = 6,          /* of residual layers */
    NN_MAX_SOURCES = 32,         /* of a concat layer */
    NN_MAX_ROW_VALUES = 1 << 28, /* in one row of any node, so that positions in it fit an int */
    NN_MAX_WINDOW = 1 << 14,     /* any size, stride, dilation or padding */
    NN_MAX_BATCH = 65536,
    NN_MAX_THREADS = 256,
    NN_MAX_SCHEDULE_STEPS = 64,
    NN_MAX_NAME = 96, /* bytes in a tensor's name, with its terminator */
    NN_MAX_SPAN_NAME = NN_MAX_NAME + 12,
};
#define NN_MOST_STEPS INT64_C(1000000000000000) /* in any field of a schedule */

/* ---- Errors ---- */

typedef enum {
    NN_OK,
    NN_INVALID,     /* an argument is wrong */
    NN_TOO_LARGE,   /* past a size limit, or the model's memory limit */
    NN_WRONG_ORDER, /* the call makes no sense in this state */
    NN_DIVERGED, /* NaN or infinity. In training, the model is back at its last update, with no gradients */
    NN_NO_MEMORY,
} nn_status;

/* Neither text ever holds a tensor's value. */
typedef struct {
    char field[NN_MAX_NAME]; /* its name on the wire, within the object passed: "size", "optimizer.lr"; or ""
                              */
    char message[256];
} nn_error;

/* ---- Runtime: a thread pool and one instruction set's kernels ---- */

typedef struct nn_runtime nn_runtime;

/* The back ends that this CPU can run, fastest first and ending with "portable"; NULL past the last. */
const char *nn_backend_name(size_t index);
/* Starts all its threads at once. A NULL `backend` takes the fastest. */
NN_MUST_USE nn_status nn_runtime_new(nn_runtime **out, int threads, const char *backend, nn_error *error);
const char *nn_runtime_backend(const nn_runtime *runtime);
void nn_runtime_free(nn_runtime *runtime);

/* ---- Describing a network ---- */

/* One row. A flat shape is [c], and has h = w = 1. */
typedef struct {
    int c, h, w;
    bool flat;
} nn_shape;

static inline size_t nn_shape_size(nn_shape shape)
{
    return (size_t)shape.c * (size_t)shape.h * (size_t)shape.w;
}

typedef enum {
    NN_LINEAR,
    NN_RELU,
    NN_LEAKY,
    NN_RELIE,
    NN_RAMP,
    NN_ELU,
    NN_SELU,
    NN_LOGISTIC,
    NN_LOGGY,
    NN_TANH,
    NN_HARDTAN,
    NN_LHTAN,
    NN_PLSE,
    NN_STAIR,
    NN_RELU6,
    NN_SILU,
    NN_GELU,
    NN_ACTIVATION_COUNT
} nn_activation;

typedef enum { NN_CROSS_ENTROPY, NN_SSE, NN_L1, NN_SMOOTH_L1, NN_MASKED, NN_LOSS_COUNT } nn_loss;
typedef enum { NN_ADD, NN_SUB, NN_MUL, NN_DIV, NN_ARITHMETIC_COUNT } nn_arithmetic;
typedef enum { NN_SGD, NN_ADAM, NN_ADAMW, NN_OPTIMIZER_COUNT } nn_optimizer_type;

typedef enum {
    NN_SCHEDULE_CONSTANT,
    NN_SCHEDULE_STEP,
    NN_SCHEDULE_STEPS,
    NN_SCHEDULE_EXP,
    NN_SCHEDULE_POLY,
    NN_SCHEDULE_SIGMOID,
    NN_SCHEDULE_COSINE, /* (1 + cos(pi * k / steps)) / 2, and 0 from k = steps on */
    NN_SCHEDULE_COUNT
} nn_schedule_type;

typedef enum {
    NN_LAYER_CONV,
    NN_LAYER_DENSE,
    NN_LAYER_MAXPOOL,
    NN_LAYER_AVGPOOL,
    NN_LAYER_DROPOUT,
    NN_LAYER_SOFTMAX,
    NN_LAYER_COST,
    NN_LAYER_BATCHNORM,
    NN_LAYER_ACTIVATION,
    NN_LAYER_ADD,
    NN_LAYER_RESIDUAL,
    NN_LAYER_SEPARABLE,
    NN_LAYER_DECONV,
    NN_LAYER_GROUPNORM,
    NN_LAYER_CONCAT,
    NN_LAYER_ELEMENTWISE,
    NN_LAYER_CROP,
    NN_LAYER_COUNT
} nn_layer_type;

/* Wire names, indexed by the enums above and ended by NULL. */
extern const char *const nn_activation_names[],
    *const nn_loss_names[], *const nn_optimizer_names[], *const nn_schedule_names[],
                                                             *const nn_layer_names[],
                                                                 *const nn_arithmetic_names[];

typedef struct {
    int size[2], stride[2], dilation[2]; /* height, width */
    int padding[4];                      /* top, bottom, left, right */
} nn_window;

typedef struct {
    double eps, momentum;
    bool frozen;
} nn_batchnorm;

typedef struct {
    const struct nn_layer *items; /* borrowed for the call */
    size_t count;
} nn_layer_list;

/* A separable layer has a conv's fields, but for `groups`, `bias` and the dilation. */
typedef struct nn_layer {
    nn_layer_type type;
    int outputs;      /* a conv's `filters`, a dense layer's `outputs` */
    nn_window window; /* conv and pools. A pool's stride of 0 is its size; an avgpool of size 0 is global */
    int groups;       /* conv, groupnorm, softmax */
    nn_activation activation;
    nn_loss loss; /* cost */
    bool frozen;
    bool bias;              /* conv, dense; ignored with batchnorm */
    bool binary, xnor;      /* conv: the signs of its weights; and of its input too */
    nn_batchnorm batchnorm; /* also a batchnorm layer's `eps` and `momentum`, and a groupnorm's `eps` */
    double probability;     /* dropout */
    double temperature;     /* softmax */
    double scale;           /* cost */
    nn_layer_list layers, shortcut; /* residual */
    int from; /* add, elementwise: a layer of the same list, by its index; if negative, counted back from this
                 one */
    int source_count, sources[NN_MAX_SOURCES]; /* concat's `from`: each as that one */
    int output_padding[2];                     /* deconv, whose other fields are a conv's */
    nn_arithmetic op;                          /* elementwise */
    bool partial;                              /* add */
    bool flip, rescale;                        /* crop, which also has the window's size and padding */
    bool has_batchnorm;                        /* conv, deconv, dense, separable */
} nn_layer;

typedef struct {
    nn_optimizer_type type;
    double lr, momentum, decay, beta1, beta2, eps;
    double clip_norm; /* 0 is none */
} nn_optimizer;

typedef struct {
    nn_schedule_type type;
    int64_t burn_in, step;
    int64_t steps; /* poly, cosine */
    double power, scale, gamma;
    size_t count; /* the `steps` schedule: its lists `steps` and `scales` */
    int64_t milestones[NN_MAX_SCHEDULE_STEPS];
    double scales[NN_MAX_SCHEDULE_STEPS];
} nn_schedule;

/* DP-SGD: each row's gradient is clipped to the norm `clip`, and an update adds noise * clip * N(0, 1) to
 * their sum. */
typedef struct {
    double clip, noise; /* a clip of 0 is plain training */
} nn_privacy;

#define NN_LEAST_CLIP 1e-6
#define NN_MOST_CLIP 1e6
#define NN_MOST_NOISE 1e6

typedef enum { NN_F32, NN_BF16, NN_INT8, NN_DTYPE_COUNT } nn_dtype;
extern const char *const nn_dtype_names[];

/* The part of a network that may change at any time. */
typedef struct {
    int batch; /* the most rows in one pass */
    nn_optimizer optimizer;
    nn_schedule schedule;
    nn_privacy privacy;
    nn_dtype precision; /* of the products in training: f32 or bf16. DP-SGD ignores it, and runs in f32 */
} nn_settings;

typedef struct {
    nn_shape input;
    const float *mean, *std; /* input.c values each, copied; NULL is 0 and 1 */
    nn_settings settings;
} nn_network;

/* The documented defaults. Fields that have none are 0. */
nn_layer nn_layer_defaults(nn_layer_type type);
nn_settings nn_settings_defaults(void);

/* ---- Building a model ---- */

typedef struct nn_model nn_model;

typedef struct {
    nn_runtime *runtime;  /* outlives the model */
    size_t memory_limit;  /* bytes for weights, optimiser and activations together; 0 is none */
    bool input_gradients; /* whether nn_backward also finds the gradient at the input */
    /* FedProx's mu, or 0. Each update adds mu * (w - anchor) to the mean gradient, after DP-SGD's noise and
     * before `clip_norm`. The anchor is the trainable tensors as they were when any was last made or written.
     */
    double proximal;
    /* Plain training's randomness: the first `size` bytes of a numbered stream. A model repeats itself
     * exactly if each stream always gives the same bytes. */
    void (*random)(void *context, uint64_t stream, void *out, size_t size);
    void *random_context;
    /* DP-SGD's noise, dropout and crops: bytes that no one can predict. Several threads call it at once. */
    void (*secret_random)(void *out, size_t size);
} nn_host;

NN_MUST_USE nn_status nn_model_new(nn_model **out, const nn_network *network, const nn_host *host,
                                   nn_error *error);
/* Wipes the weights. Accepts NULL. */
void nn_model_free(nn_model *model);

/* Appends a layer, until the first nn_model_reserve or nn_forward. Its weights take no memory until used. */
NN_MUST_USE nn_status nn_model_add(nn_model *model, const nn_layer *layer, nn_error *error);
/* A new batch or precision drops the pass in hand, but no gradient. A change between SGD and Adam clears the
 * optimiser. The clip cannot change while there are gradients. */
NN_MUST_USE nn_status nn_model_configure(nn_model *model, const nn_settings *settings, nn_error *error);
/* Whether DP-SGD with these figures could train the model: its batchnorms must be frozen, as live ones mix
 * rows. Errors name "clip", "noise" or nothing. */
NN_MUST_USE nn_status nn_model_check_privacy(const nn_model *model, const nn_privacy *privacy,
                                             nn_error *error);

size_t nn_model_layer_count(const nn_model *model);
nn_shape nn_model_layer_shape(const nn_model *model, size_t index);
nn_shape nn_model_output_shape(const nn_model *model);
/* Whether it ends in a cost layer or a softmax. */
bool nn_model_has_loss(const nn_model *model);
bool nn_model_has_cross_entropy(const nn_model *model);

typedef struct {
    size_t bytes, nodes;
} nn_workspace;

/* Plans and takes the memory of training, or of inference, for a full batch. nn_forward does so if need be.
 */
NN_MUST_USE nn_status nn_model_reserve(nn_model *model, bool train, nn_workspace *out, nn_error *error);
/* Takes the optimiser's memory, after which nn_update needs none. */
NN_MUST_USE nn_status nn_model_reserve_update(nn_model *model, nn_error *error);
/* Undoes nn_model_reserve, dropping the pass in hand, so that the model takes layers again. */
void nn_model_reopen(nn_model *model);

/* ---- Its plans. Nothing here depends on a tensor's values ---- */

/* A node after the passes. */
typedef struct {
    const char *op;          /* "conv", "winograd", "depthwise", "dense", "maxpool", ... */
    char layer[NN_MAX_NAME]; /* where it came from: "3", "3.layers.1"; "" for the input and the output */
    const char *fused[4];    /* what is applied to its output, ended by NULL: "bias" or "batchnorm", "add", an
                                activation */
    int inputs[2];           /* earlier nodes, or -1 */
    nn_shape shape;
    nn_dtype dtype; /* of its arithmetic */
    size_t bytes;   /* of its buffers, which may share memory with other nodes' */
    double flops;   /* for one row, forward, counted as direct convolution */
    bool backward;  /* whether any gradient passes through it */
} nn_node_info;

typedef struct {
    nn_node_info *nodes; /* for the caller to free */
    size_t count;
    size_t arena_bytes, tensor_bytes;
} nn_plan_info;

/* What nn_model_reserve would plan, even past the memory limit. Takes none of that memory, and changes
 * nothing. */
NN_MUST_USE nn_status nn_model_describe_plan(const nn_model *model, bool train, nn_plan_info *out,
                                             nn_error *error);

/* For profiling: has `notify` called as each node finishes, forward or backward. A node that takes a few rows
 * at a time finishes once for each group that the calling thread took. NULL stops it. */
typedef struct {
    void (*notify)(void *context, size_t node, bool backward);
    void *context;
} nn_observer;

void nn_model_observe(nn_model *model, nn_observer observer);

/* ---- Its state ---- */

typedef struct {
    char name[NN_MAX_NAME]; /* "0.weight", "3.bn.running_mean" */
    int rank;
    size_t shape[4], count;
    size_t layer; /* tensors come in the order of their layers */
    bool trainable;
    bool is_live_statistic; /* of a batchnorm that is not frozen, so training passes move it */
} nn_tensor_info;

/* The arrays that a tensor may have. */
typedef enum {
    NN_VALUES,
    NN_MOMENT1,   /* SGD's velocity, or Adam's first moment */
    NN_MOMENT2,   /* Adam's second */
    NN_GRADIENT,  /* summed over the rows since the last update; it may have overflowed */
    NN_AT_UPDATE, /* a running statistic as of the last update. Writing its values sets this too */
    NN_ANCHOR,    /* FedProx's, from nn_model_anchor on. Write it after all values */
    NN_SLOT_COUNT
} nn_slot;

size_t nn_tensor_count(const nn_model *model);
const nn_tensor_info *nn_tensor_describe(const nn_model *model, size_t index);
/* How many moments each trainable tensor has now: 0 before the first update, then 1 or 2. */
int nn_moment_count(const nn_model *model);
/* Whether that array is now part of the model's state, and so may be read and written. */
bool nn_tensor_holds(const nn_model *model, size_t index, nn_slot slot);

/* Makes every tensor's initial values and, with `moments`, the optimiser's state (zeros), where they do not
 * exist yet. Call it before reading or writing, which then cannot fail. */
NN_MUST_USE nn_status nn_tensors_prepare(nn_model *model, bool moments, nn_error *error);
/* Under `proximal`, takes the anchor if there is none. nn_update and nn_model_reserve_update do so too. */
NN_MUST_USE nn_status nn_model_anchor(nn_model *model, nn_error *error);
/* `count` floats, which need not be aligned. The caller checks that what it writes is finite, and that
 * variances and second moments are not negative. Writing drops the pass in hand. */
void nn_tensor_read(const nn_model *model, size_t index, nn_slot slot, void *out);
void nn_tensor_write(nn_model *model, size_t index, nn_slot slot, const void *values);

/* With the tensors and their moments, all that training needs to resume exactly. */
typedef struct {
    int64_t step;           /* updates made */
    int64_t optimizer_step; /* those since the moments were last cleared */
    int64_t passes;         /* training passes, which number dropout's streams */
} nn_progress;

nn_progress nn_model_progress(const nn_model *model);
/* Drops the moments, and their count of updates. */
void nn_model_clear_optimizer(nn_model *model);
/* As just after an update. */
void nn_model_set_progress(nn_model *model, nn_progress progress);

/* What training has done since the last update. With NN_GRADIENT and NN_AT_UPDATE, it resumes between two. */
typedef struct {
    int64_t passes;        /* the part of nn_progress's that a divergence would take back */
    int64_t gradient_rows; /* summed in the gradients */
} nn_backlog;

nn_backlog nn_model_backlog(const nn_model *model);
/* Call it after nn_model_set_progress. If there are gradient rows, write every NN_GRADIENT next. */
NN_MUST_USE nn_status nn_model_set_backlog(nn_model *model, nn_backlog backlog, nn_error *error);

/* ---- Running and training ---- */

typedef struct {
    size_t rows;
    const void *input;     /* floats, which need not be aligned; or bytes */
    bool input_is_bytes;   /* each is divided by 255 */
    const int32_t *labels; /* a class per row, or NULL */
    const float *truth;    /* a whole output per row, or NULL */
} nn_batch;

/* Checks the row count, that values are finite and that labels are in range. */
NN_MUST_USE nn_status nn_batch_check(const nn_model *model, const nn_batch *batch, nn_error *error);
/* Runs a batch that has passed nn_batch_check. A pass for inference has its own
 * memory, so it may come between a training pass and its nn_backward. `loss` gets the mean loss of the rows,
 * or 0 without targets or a loss. */
NN_MUST_USE nn_status nn_forward(nn_model *model, const nn_batch *batch, bool train, double *loss,
                                 nn_error *error);
/* The latest pass: its rows (0 if there is none) and its output, valid until the model's next change. */
size_t nn_output_rows(const nn_model *model);
const float *nn_output(const nn_model *model);

/* Rows of the training pass that waits for its nn_backward, or 0. */
size_t nn_pending_rows(const nn_model *model);
/* Adds that pass to the gradients, and makes it the latest again. `grad` is dL/d(output) if the model has no
 * loss, and else NULL. */
NN_MUST_USE nn_status nn_backward(nn_model *model, const float *grad, nn_error *error);
/* dL/d(input) of the latest nn_backward, until the next training pass: its rows (0 if none) and values. */
size_t nn_input_grad_rows(const nn_model *model);
const float *nn_input_grad(const nn_model *model);

/* Checks figures that will be passed to nn_update. Errors name the bare field: "lr". */
NN_MUST_USE nn_status nn_optimizer_check(const nn_optimizer *optimizer, nn_error *error);
/* The rate that the schedule gives the next update. */
double nn_next_rate(const nn_model *model);
/* Applies the mean gradient and clears it; a pass that waits for nn_backward is dropped. `figures` may be
 * NULL, or stand in for the model's optimiser (but for its type) this once: its lr is then the final rate,
 * which the schedule does not scale. */
NN_MUST_USE nn_status nn_update(nn_model *model, const nn_optimizer *figures, nn_error *error);

/* ---- Training on rows that no result may tell of. The model needs a loss, and settings with a clip ---- */

/* Forward and backward on up to a batch of rows with targets, which need no nn_batch_check. A row whose label
 * is out of range, or whose gradient is not finite, adds nothing. It fails only as nn_model_reserve would,
 * and leaves no output, loss or count to read. */
NN_MUST_USE nn_status nn_private_add(nn_model *model, const nn_batch *batch, nn_error *error);
/* nn_update on what was added, even if that is nothing, taken as the sum of `expected_rows`. Only the noised
 * sum can make it diverge. */
NN_MUST_USE nn_status nn_private_update(nn_model *model, size_t expected_rows, nn_error *error);
/* Wipes every activation and gradient, and goes back to the last update. Any model takes it. */
void nn_model_forget_rows(nn_model *model);

/* ---- Low precision, for inference. The f32 weights stay the master copy ---- */

/* The values that one node's output takes. int8 needs one for each node of the graph; those around a node
 * whose span is not known run in f32. */
typedef struct {
    float low, high;
} nn_span;

#define NN_UNKNOWN_SPAN ((nn_span){__builtin_inff(), -__builtin_inff()})

static inline bool nn_span_is_known(nn_span span)
{
    return span.low <= span.high;
}

/* A byte q, from 0 to 255, stands for scale * (q - zero). */
typedef struct {
    float scale;
    int zero;
} nn_quantization;

/* The bytes cover the span and 0. The scale is above 0 even for a span of one value. */
nn_quantization nn_span_quantization(nn_span span);

size_t nn_span_count(const nn_model *model);
/* The span of a layer's output. The input's is 0. */
size_t nn_layer_span(const nn_model *model, size_t layer);
/* For files: "input"; a layer's path, such as "3" or "3.layers.1", for its last node; "3#0" for an earlier
 * one. */
void nn_span_name(const nn_model *model, size_t index, char name[NN_MAX_SPAN_NAME]);

/* Runs a batch that has passed nn_batch_check in f32, and widens the caller's spans, which start unknown, to
 * cover it. The model is left as it was, but takes no more layers. */
NN_MUST_USE nn_status nn_calibrate(nn_model *model, const nn_batch *batch, nn_span *spans, nn_error *error);
/* Inference runs in that type until an update or a written tensor returns it to f32. Copies `spans`, which
 * only int8 reads. It drops the latest inference pass. */
NN_MUST_USE nn_status nn_model_quantize(nn_model *model, nn_dtype dtype, const nn_span *spans,
                                        nn_error *error);
nn_dtype nn_model_dtype(const nn_model *model);
/* NULL unless it is in int8. They are as secret as the weights. */
const nn_span *nn_model_spans(const nn_model *model);

#endif
