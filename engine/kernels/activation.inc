/* The activations and their derivatives, a vector at a time. */

#define SELU_SCALE 1.05070099F
#define SELU_FLOOR (SELU_SCALE * 1.67326324F)

INLINE vf stair(vf x)
{
    const vf whole = v_floor(x), half = v_floor(x * 0.5F);
    return v_if_less(half + half, whole, half + (x - whole), half);
}

static vf curve(nn_activation activation, vf x)
{
    switch (activation) {
    case NN_RAMP:
        return v_axpy(0.1F, x, v_if_less(x, ZERO, ZERO, x));
    case NN_ELU:
        return v_if_less(x, ZERO, v_expm1(x), x);
    case NN_SELU:
        return v_if_less(x, ZERO, SELU_FLOOR * v_expm1(x), SELU_SCALE * x);
    case NN_LOGISTIC:
        return v_sigmoid(x);
    case NN_LOGGY:
        return v_tanh(0.5F * x);
    case NN_TANH:
        return v_tanh(x);
    case NN_HARDTAN:
        return v_clamp(x, -1, 1);
    case NN_LHTAN:
        return v_axpy(0.001F, x - v_clamp(x, 0, 1), v_clamp(x, 0, 1));
    case NN_PLSE:
        return v_axpy(0.01F, x - v_clamp(x, -4, 4), v_axpy(0.125F, v_clamp(x, -4, 4), v_set(0.5F)));
    case NN_STAIR:
        return stair(x);
    case NN_RELU6:
        return v_clamp(x, 0, 6);
    case NN_SILU:
        return x * v_sigmoid(x);
    case NN_GELU:
        return x * v_normal_cdf(x);
    default:
        return rectify(x, v_set(nn_rectifier_slope(activation)));
    }
}

/* The derivative from the output y. SiLU and GELU have none: see nn_activation_needs_input. */
static vf curve_slope_at_output(nn_activation activation, vf y)
{
    switch (activation) {
    case NN_RAMP:
        return v_if_less(ZERO, y, v_set(1.1F), v_set(0.1F));
    case NN_ELU:
        return v_if_less(y, ZERO, y + 1, v_set(1));
    case NN_SELU:
        return v_if_less(y, ZERO, y + SELU_FLOOR, v_set(SELU_SCALE));
    case NN_LOGISTIC:
        return y * (1 - y);
    case NN_LOGGY:
        return 0.5F * (1 - y * y);
    case NN_TANH:
        return 1 - y * y;
    case NN_HARDTAN:
        return v_if_between(y, -1, 1, 1, 0);
    case NN_LHTAN:
        return v_if_between(y, 0, 1, 1, 0.001F);
    case NN_PLSE:
        return v_if_less(y, ZERO, v_set(0.01F), v_if_less(v_set(1), y, v_set(0.01F), v_set(0.125F)));
    case NN_STAIR:
        return v_if_less(v_floor(y), y, v_set(1), ZERO);
    case NN_RELU6:
        return v_if_between(y, 0, 6, 1, 0);
    default:
        return v_if_less(ZERO, y, v_set(1), v_set(nn_rectifier_slope(activation)));
    }
}

static vf curve_slope_at_input(nn_activation activation, vf x)
{
    const float density_at_0 = (float)(M_2_SQRTPI * M_SQRT1_2 / 2);

    if (activation == NN_SILU) {
        const vf s = v_sigmoid(x);
        return s * v_fma(x, 1 - s, v_set(1));
    }
    if (activation == NN_GELU)
        return v_fma(x, density_at_0 * v_exp(-0.5F * x * x), v_normal_cdf(x));
    return curve_slope_at_output(activation, curve(activation, x));
}
