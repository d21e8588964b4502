/* Every kernel, over the vectors of the back end that includes this file. */

#include "engine/kernels/math.inc"

#include "engine/kernels/finish.inc"

#include "engine/kernels/activation.inc"
#include "engine/kernels/channels.inc"
#include "engine/kernels/depthwise.inc"
#include "engine/kernels/flat.inc"
#include "engine/kernels/pool.inc"
#include "engine/kernels/product.inc"
#include "engine/kernels/winograd.inc"

const nn_kernels KERNELS = {
    .name = KERNELS_NAME,
    .lanes = LANES,
    .panel = TILE_VECTORS * LANES,
    .multiply = multiply,
    .transpose = transpose,
    .depthwise = depthwise,
    .depthwise_input_grad = depthwise_input_grad,
    .depthwise_weight_grad = depthwise_weight_grad,
    .winograd_input = winograd_input,
    .winograd_input_adjoint = winograd_input_adjoint,
    .winograd_expand = winograd_expand,
    .winograd_reduce = winograd_reduce,
    .activate = activate,
    .activate_grad = activate_grad,
    .moments = moments,
    .normalize_grad = normalize_grad,
    .maxpool = maxpool,
    .maxpool_grad = maxpool_grad,
    .avgpool = avgpool,
    .avgpool_grad = avgpool_grad,
    .dropout = dropout,
    .operate = operate,
    .add = add,
    .exponentiate = exponentiate,
    .sum_squares = sum_squares,
    .sgd = sgd,
    .adam = adam,
};
