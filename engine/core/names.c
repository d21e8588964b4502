/* The names and defaults that callers see. */
#include "engine/engine.h"

const char *const nn_activation_names[NN_ACTIVATION_COUNT + 1] = {
    [NN_LINEAR] = "linear", [NN_RELU] = "relu",   [NN_LEAKY] = "leaky",     [NN_RELIE] = "relie",
    [NN_RAMP] = "ramp",     [NN_ELU] = "elu",     [NN_SELU] = "selu",       [NN_LOGISTIC] = "logistic",
    [NN_LOGGY] = "loggy",   [NN_TANH] = "tanh",   [NN_HARDTAN] = "hardtan", [NN_LHTAN] = "lhtan",
    [NN_PLSE] = "plse",     [NN_STAIR] = "stair", [NN_RELU6] = "relu6",     [NN_SILU] = "silu",
    [NN_GELU] = "gelu",
};

const char *const nn_dtype_names[NN_DTYPE_COUNT + 1] = {
    [NN_F32] = "f32", [NN_BF16] = "bf16", [NN_INT8] = "int8"};

const char *const nn_loss_names[NN_LOSS_COUNT + 1] = {
    [NN_CROSS_ENTROPY] = "cross_entropy", [NN_SSE] = "sse",       [NN_L1] = "l1",
    [NN_SMOOTH_L1] = "smooth_l1",         [NN_MASKED] = "masked",
};

const char *const nn_optimizer_names[NN_OPTIMIZER_COUNT + 1] = {
    [NN_SGD] = "sgd",
    [NN_ADAM] = "adam",
    [NN_ADAMW] = "adamw",
};

const char *const nn_schedule_names[NN_SCHEDULE_COUNT + 1] = {
    [NN_SCHEDULE_CONSTANT] = "constant", [NN_SCHEDULE_STEP] = "step", [NN_SCHEDULE_STEPS] = "steps",
    [NN_SCHEDULE_EXP] = "exp",           [NN_SCHEDULE_POLY] = "poly", [NN_SCHEDULE_SIGMOID] = "sigmoid",
    [NN_SCHEDULE_COSINE] = "cosine",
};

const char *const nn_arithmetic_names[NN_ARITHMETIC_COUNT + 1] = {
    [NN_ADD] = "add",
    [NN_SUB] = "sub",
    [NN_MUL] = "mul",
    [NN_DIV] = "div",
};

const char *const nn_layer_names[NN_LAYER_COUNT + 1] = {
    [NN_LAYER_CONV] = "conv",
    [NN_LAYER_DENSE] = "dense",
    [NN_LAYER_MAXPOOL] = "maxpool",
    [NN_LAYER_AVGPOOL] = "avgpool",
    [NN_LAYER_DROPOUT] = "dropout",
    [NN_LAYER_SOFTMAX] = "softmax",
    [NN_LAYER_COST] = "cost",
    [NN_LAYER_BATCHNORM] = "batchnorm",
    [NN_LAYER_ACTIVATION] = "activation",
    [NN_LAYER_ADD] = "add",
    [NN_LAYER_RESIDUAL] = "residual",
    [NN_LAYER_SEPARABLE] = "separable",
    [NN_LAYER_DECONV] = "deconv",
    [NN_LAYER_GROUPNORM] = "groupnorm",
    [NN_LAYER_CONCAT] = "concat",
    [NN_LAYER_ELEMENTWISE] = "elementwise",
    [NN_LAYER_CROP] = "crop",
};

nn_layer nn_layer_defaults(nn_layer_type type)
{
    const int stride = type == NN_LAYER_MAXPOOL || type == NN_LAYER_AVGPOOL ? 0 : 1;

    return (nn_layer){.type = type,
                      .window = {.stride = {stride, stride}, .dilation = {1, 1}},
                      .groups = 1,
                      .bias = true,
                      .batchnorm = {.eps = 1e-5, .momentum = 0.1},
                      .probability = 0.5,
                      .temperature = 1,
                      .scale = 1};
}

nn_settings nn_settings_defaults(void)
{
    return (nn_settings){
        .batch = 64,
        .optimizer =
            {.type = NN_SGD, .lr = 0.001, .momentum = 0.9, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8},
        .schedule = {.type = NN_SCHEDULE_CONSTANT, .step = 1, .power = 4, .scale = 1, .gamma = 1},
    };
}
