#include "tests/engine/reference.h"

#include <math.h>

static ref_point smooth(double y, double slope)
{
    return (ref_point){y, slope, INFINITY};
}

static ref_point hinge(double x, double below, double above)
{
    double slope = x > 0 ? above : below;
    return (ref_point){slope * x, slope, fabs(x)};
}

/* Slope `inside` strictly between low and high, and `outside` elsewhere. */
static ref_point band(double x, double low, double high, double inside, double outside)
{
    double clamped = fmin(fmax(x, low), high);
    return (ref_point){inside * clamped + outside * (x - clamped), x > low && x < high ? inside : outside,
                       fmin(fabs(x - low), fabs(x - high))};
}

static ref_point exponential(double x, double scale, double alpha)
{
    if (x >= 0)
        return (ref_point){scale * x, scale, x};
    return (ref_point){scale * alpha * expm1(x), scale * alpha * exp(x), -x};
}

static ref_point plse(double x)
{
    ref_point point = band(x, -4, 4, 0.125, 0.01);
    return (ref_point){point.y + 0.5, fabs(x) <= 4 ? 0.125 : 0.01, point.margin};
}

static ref_point stair(double x)
{
    double y = floor(x / 2) + (fmod(floor(x), 2) == 0 ? 0 : x - floor(x));
    return (ref_point){y, y != floor(y), fabs(x - round(x))};
}

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static ref_point gelu(double x)
{
    double below = erfc(-x / sqrt(2)) / 2, density = exp(-x * x / 2) / sqrt(2 * M_PI);
    return smooth(x * below, below + x * density);
}

ref_point ref_activation(nn_activation activation, double x)
{
    switch (activation) {
    case NN_LINEAR:
        return smooth(x, 1);
    case NN_RELU:
        return hinge(x, 0, 1);
    case NN_LEAKY:
        return hinge(x, 0.1, 1);
    case NN_RELIE:
        return hinge(x, 0.01, 1);
    case NN_RAMP:
        return hinge(x, 0.1, 1.1);
    case NN_ELU:
        return exponential(x, 1, 1);
    case NN_SELU:
        return exponential(x, 1.05070099, 1.67326324);
    case NN_LOGISTIC:
        return smooth(logistic(x), logistic(x) * logistic(-x));
    case NN_LOGGY:
        return smooth(2 * logistic(x) - 1, 2 * logistic(x) * logistic(-x));
    case NN_TANH:
        return smooth(tanh(x), 1 - tanh(x) * tanh(x));
    case NN_HARDTAN:
        return band(x, -1, 1, 1, 0);
    case NN_LHTAN:
        return band(x, 0, 1, 1, 0.001);
    case NN_PLSE:
        return plse(x);
    case NN_STAIR:
        return stair(x);
    case NN_RELU6:
        return band(x, 0, 6, 1, 0);
    case NN_SILU:
        return smooth(x * logistic(x), logistic(x) * (1 + x * logistic(-x)));
    case NN_GELU:
        return gelu(x);
    default:
        check_fail("the reference has no activation %d", (int)activation);
    }
}
