/* Training in bf16, against the reference on rounded operands. Every test runs twice: on each back end's own
 * kernels, and with AVX-512 BF16's product emulated in their place. */
#include <float.h>
#include <stdlib.h>

#include "engine/core/runtime.h"
#include "tests/engine/lockstep.h"

/* ---- The stand-in: the real template, tile and layout around a plain dot product ---- */

#define LANES 16
#define TILE_VECTORS 4
#include "engine/kernels/low/words.h"

#undef NN_UNROLL
#define NN_UNROLL /* it need not be fast */
#include "engine/kernels/vectors/portable.inc"

#include "engine/kernels/low/words.inc"

#define STORE_TILE finish_tile
#define MULTIPLIER emulated_pairs
#define FORM NN_BF16_PAIRS
#define DOT(sums, a, b)                                                                                      \
    (vu)((vf)(sums) + (vf)((a)&0xffff0000U) * (vf)((b)&0xffff0000U) + (vf)((a) << 16) * (vf)((b) << 16))
#include "engine/kernels/low/product.inc"

INLINE void put_halves(void *to, size_t step, vf values)
{
    uint16_t halves[LANES];

    nn_low_portable.floats_to_bf16(halves, (const float *)&values, LANES, NN_BF16_PAIRS);
    for (size_t i = 0; i < LANES; i++)
        memcpy((uint16_t *)to + i * step, &halves[i], sizeof *halves);
}

#define store_paired(to, values) put_halves(to, 1, values)
#define store_stacked(to, values, upper)                                                                     \
    put_halves((upper) ? (void *)((uint16_t *)(to) + 1) : memset(to, 0, sizeof(vf)), 2, values)
#include "engine/kernels/low/planes.inc"

static int start_with_pairs(void **state)
{
    const int failed = runtimes_start(state);

    for (size_t r = 0; r < runtime_count; r++) {
        nn_low_kernels *low = (nn_low_kernels *)nn_runtime_low_kernels(runtimes[r]);
        low->bf16 = &emulated_pairs;
        low->round_input = round_input;
        low->round_output_grad = round_output_grad;
    }
    return failed;
}

/* ---- The reference's products, on rounded operands ---- */

/* For `free`. */
static double *rounded(const double *values, size_t count)
{
    double *copy = check_alloc(count, sizeof *copy);

    for (size_t i = 0; values && i < count; i++) {
        int exponent;
        const double fraction = frexp((float)values[i], &exponent);
        copy[i] = ldexp(nearbyint(fraction * 256), exponent - 8);
    }
    return copy;
}

static void run_rounded(const ref_call *call, bool backward)
{
    const nn_layer_type type = call->node->layer.type;
    const ref_op *op = type == NN_LAYER_DENSE    ? &ref_dense
                       : type == NN_LAYER_DECONV ? &ref_deconv
                                                 : &ref_conv;
    ref_call copy = *call;
    ref_node node = *call->node;
    ref_tensor weight = *node.weight;
    double *x = rounded(call->x[0], call->rows * nn_shape_size(node.in));
    double *dy = rounded(backward ? call->dy : NULL, call->rows * nn_shape_size(node.out));

    weight.slot[NN_VALUES] = rounded(weight.slot[NN_VALUES], weight.info.count);
    node.weight = &weight;
    copy.node = &node;
    copy.x[0] = x;
    copy.dy = dy;
    (backward ? op->backward : op->forward)(call->train ? &copy : call);
    free(weight.slot[NN_VALUES]);
    free(x);
    free(dy);
}

static void rounded_forward(const ref_call *call)
{
    run_rounded(call, false);
}

static void rounded_backward(const ref_call *call)
{
    run_rounded(call, true);
}

static const ref_op rounded_product = {.forward = rounded_forward, .backward = rounded_backward};

static net_spec mixed(net_spec spec)
{
    spec.network.settings.precision = NN_BF16;
    spec.network.settings.optimizer.lr = 0.01;
    return spec;
}

/* Each of the network's products must be one that has a bf16 form. A tolerance of 0 keeps f32's. */
static void assert_matches_rounded(net_spec spec, double tolerance)
{
    const size_t batch = (size_t)spec.network.settings.batch;

    spec = mixed(spec);
    lockstep *run = lockstep_new(&spec, batch + (uint64_t)spec.layers[0].outputs);
    for (ref_node *node = run->reference->nodes; node < run->reference->nodes + run->reference->node_count;
         node++)
        if (node->op == &ref_conv || node->op == &ref_dense || node->op == &ref_deconv)
            node->op = &rounded_product;
    run->tolerance = fmax(run->tolerance, tolerance);
    for (int update = 0; update < 2; update++) {
        lockstep_forward(run, batch, true);
        lockstep_backward(run);
        lockstep_step(run, (batch + 1) / 2);
        lockstep_copy_tensors(run); /* a weight's last bit can decide which way it rounds */
    }
    lockstep_forward(run, batch, false);
    lockstep_free(run);
}

/* ---- Tests. One linear layer has exact operands, so it meets f32's tolerance, 100 times below rounding ----
 */

static void dense_layers_of_every_size(void **state)
{
    static const int cases[][3] = {{1, 1, 1},   {2, 2, 2},   {7, 5, 3},     {16, 64, 4},
                                   {65, 33, 9}, {3, 131, 7}, {301, 70, 21}, {9, 6, 1601}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_matches_rounded(SPEC(flat(cases[i][0]), cases[i][2], dense(cases[i][1])), 0);
    assert_matches_rounded(SPEC(image(3, 5, 3), 5, dense(17)), 0);
}

static void convolutions_of_many_chunks_and_panels(void **state)
{
    (void)state;
    assert_matches_rounded(SPEC(image(3, 41, 37), 5, strided(conv(16, 3), 2)), 0);
    assert_matches_rounded(SPEC(image(5, 19, 17), 7, conv(32, 1)), 0);
    assert_matches_rounded(SPEC(image(67, 5, 4), 3, strided(conv(69, 3), 2)), 0);
    assert_matches_rounded(SPEC(image(130, 3, 3), 4, conv(129, 1)), 0);
    assert_matches_rounded(SPEC(image(5, 4, 3), 3, strided(deconv(7, 3), 2)), 0);
    assert_matches_rounded(SPEC(image(1, 3, 1100), 3, conv(4, 5)), 0);
}

static void convolutions_of_random_shapes(void **state)
{
    test_rng rng = {8};

    (void)state;
    for (int i = 0; i < 40; i++) {
        const int groups = i % 4 == 0 ? rng_int(&rng, 2, 3) : 1;
        const int inputs = groups > 1 ? 4 * rng_int(&rng, 1, 2) : rng_int(&rng, 2, 19);
        nn_layer layer = grouped(conv(groups * rng_int(&rng, 2, 21), 1), groups);
        for (int axis = 0; axis < 2; axis++) {
            layer.window.size[axis] = rng_int(&rng, 1, 2 + 2 * axis); /* never Winograd's 3x3 */
            layer.window.stride[axis] = rng_int(&rng, 1, 3);
            layer.window.dilation[axis] = rng_int(&rng, 1, 2);
        }
        for (int side = 0; side < 4; side++)
            layer.window.padding[side] = i % 3 ? rng_int(&rng, 0, 2) : 0;
        const nn_shape input = image(groups * inputs, rng_int(&rng, 3, 9), 7 + i % 3);
        net_spec spec = SPEC(input, rng_int(&rng, 1, 7), layer);
        spec.no_input_gradients = i % 5 == 4;
        assert_matches_rounded(spec, 0);
    }
}

/* Here an operand's last bit can decide which way it rounds. */
static void networks_with_tails_branches_and_frozen_layers(void **state)
{
    const nn_layer smooth = activated(normalised(conv(6, 1)), NN_TANH);

    (void)state;
    assert_matches_rounded(SPEC(image(3, 6, 6), 5, smooth, strided(conv(6, 3), 2),
                                residual(LAYERS(smooth, conv(6, 1)), NO_LAYERS), normalised(conv(4, 1)),
                                avgpool(0), activated(dense(9), NN_SILU), dense(4), softmax()),
                           1e-2);
    assert_matches_rounded(SPEC(flat(7), 9, activated(normalised(dense(5)), NN_TANH), frozen(dense(5)),
                                dense(5), add(1), cost(NN_SSE)),
                           1e-2);
}

/* Its pixels are shorter than a piece of the input, or longer. The odd batches leave a stacked row half
 * empty. */
static void a_convolution_finishes_the_batchnorm_before_it(void **state)
{
    static const int cases[][3] = {{3, 21, 5}, {24, 13, 7}, {1031, 3, 3}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const nn_layer source = activated(normalised(conv(cases[i][0], 1)), NN_TANH);
        const nn_shape input = image(12, cases[i][1], cases[i][1]);
        assert_matches_rounded(SPEC(input, cases[i][2], source, strided(conv(5, 3), 2)), 1e-2);
        assert_matches_rounded(SPEC(input, cases[i][2], source, frozen(conv(18, 1))), 1e-2);
    }
}

/* The largest float rounds to infinity. Here it lies only between the windows, in the words that they start.
 */
static void a_value_outside_a_window_never_reaches_its_sum(void **state)
{
    const net_spec spec = SPEC(image(1, 1, 8), 1, strided(conv(2, 1), 2));
    const float input[8] = {1, FLT_MAX, 1, -FLT_MAX, 1, FLT_MAX, 1, -FLT_MAX};

    (void)state;
    for (size_t r = 0; r < runtime_count; r++) {
        nn_model *model = model_of(&spec, runtimes[r]);
        assert_ok(nn_model_quantize(model, NN_BF16, NULL, &engine_error));
        assert_ok(nn_forward(model, &(nn_batch){.rows = 1, .input = input}, false, NULL, &engine_error));
        const float *got = nn_output(model);
        for (int i = 0; i < 8; i++)
            assert_true(isfinite(got[i]) && got[i] == got[i - i % 4]);
        nn_model_free(model);
    }
}

static void assert_types(const nn_model *model, bool train, const char *want)
{
    nn_plan_info plan;
    char got[32] = "";

    assert_ok(nn_model_describe_plan(model, train, &plan, &engine_error));
    for (size_t i = 0; i < plan.count && i + 1 < sizeof got; i++)
        got[i] = nn_dtype_names[plan.nodes[i].dtype][0];
    free(plan.nodes);
    assert_string_equal(got, want);
}

/* Odd numbers of tiles, part tiles, and more channels than a panel on either side. */
static void winograd_on_rounded_planes_is_near_the_exact_result(void **state)
{
    const net_spec specs[] = {SPEC(image(32, 12, 11), 3, conv(32, 3)),
                              SPEC(image(80, 12, 12), 3, conv(16, 3)),
                              SPEC(image(32, 10, 9), 3, conv(80, 5))};
    const bool has_pairs = nn_runtime_low_kernels(runtimes[0])->bf16->form == NN_BF16_PAIRS &&
                           nn_runtime_kernels(runtimes[0])->panel % LANES == 0;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        const net_spec spec = mixed(specs[i]);
        lockstep *run = lockstep_new(&spec, i);
        assert_types(run->models[0], true, has_pairs ? "fbf" : "fff");
        run->tolerance = 0.03;
        lockstep_step(run, 3);
        lockstep_copy_tensors(run);
        for (size_t r = 0; r < runtime_count; r++)
            assert_ok(nn_model_quantize(run->models[r], NN_BF16, NULL, &engine_error));
        lockstep_forward(run, 3, false);
        lockstep_free(run);
    }
}

static void only_products_of_whole_vectors_or_direct_ones_are_bf16(void **state)
{
    net_spec spec = mixed(SPEC(image(3, 24, 24), 8, conv(60, 1), conv(64, 3), depthwise_conv(64, 2),
                               binarized(conv(4, 1)), dense(3)));
    nn_model *model = model_of(&spec, runtimes[0]);

    (void)state;
    assert_types(model, true, "fbfffbf");
    assert_types(model, false, "fffffff");
    spec.network.settings.precision = NN_INT8;
    assert_refused(nn_model_configure(model, &spec.network.settings, &engine_error), NN_INVALID, "precision");
    nn_model_free(model);
}

static void dp_sgd_and_a_return_to_f32_give_the_bits_of_f32(void **state)
{
    (void)state;
    for (int clip = 0; clip < 2; clip++) {
        net_spec spec = mixed(SPEC(image(3, 4, 4), 5, conv(4, 1), dense(3), softmax()));
        spec.network.settings.privacy.clip = clip;
        nn_model *model = model_of(&spec, runtimes[0]);
        assert_ok(nn_model_reserve(model, true, NULL, &engine_error));
        spec.network.settings.precision = NN_F32;
        if (!clip)
            assert_ok(nn_model_configure(model, &spec.network.settings, &engine_error));

        nn_model *plain = model_of(&spec, runtimes[0]);
        sample data = sample_of(&spec, plain, 5, 1);
        train_step(model, &data);
        train_step(plain, &data);
        assert_same_state(model, plain);
        sample_free(&data);
        nn_model_free(model);
        nn_model_free(plain);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dense_layers_of_every_size),
        cmocka_unit_test(convolutions_of_many_chunks_and_panels),
        cmocka_unit_test(convolutions_of_random_shapes),
        cmocka_unit_test(networks_with_tails_branches_and_frozen_layers),
        cmocka_unit_test(a_convolution_finishes_the_batchnorm_before_it),
        cmocka_unit_test(a_value_outside_a_window_never_reaches_its_sum),
        cmocka_unit_test(winograd_on_rounded_planes_is_near_the_exact_result),
        cmocka_unit_test(only_products_of_whole_vectors_or_direct_ones_are_bf16),
        cmocka_unit_test(dp_sgd_and_a_return_to_f32_give_the_bits_of_f32),
    };

    return cmocka_run_group_tests_name("own kernels", tests, runtimes_start, runtimes_stop) +
           cmocka_run_group_tests_name("emulated pairs", tests, start_with_pairs, runtimes_stop);
}
