#include "engine/ops/low/requantize.h"

#include <math.h>

#include "engine/ops/tail.h"

bool nn_requantizes(nn_activation activation)
{
    return nn_is_rectifier(activation) || activation == NN_RELU6 || activation == NN_HARDTAN;
}

nn_requantizer nn_carve_requantizer(const nn_step *step, nn_carver *carver)
{
    const size_t channels = (size_t)step->node.out.c;
    nn_requantizer r;

    r.gain = nn_carve(carver, channels, sizeof *r.gain);
    r.offset = nn_carve(carver, channels, sizeof *r.offset);
    r.scale = nn_carve_floats(carver, channels);
    r.shift = nn_carve_floats(carver, channels);
    return r;
}

static double output_unit(const nn_precision *p)
{
    return p->writes_bytes ? p->out.scale : 1;
}

void nn_requantizer_prepare(const nn_step *step, const nn_pass *pass)
{
    const nn_precision *p = &step->precision;
    const nn_requantizer r = nn_carve_requantizer(step, &(nn_carver){.base = step->cache});
    const size_t channels = (size_t)step->node.out.c;
    const nn_affine tail = step->node.op->has_tail ? nn_tail_affine(step) : (nn_affine){0};
    const double addend_zero = p->reads_bytes[1] ? (double)p->in[1].scale * p->in[1].zero : 0;

    /* Running statistics move without a new version of the weights. */
    if (step->cached_version == pass->weights_version && !step->norm)
        return;
    for (size_t c = 0; c < channels; c++) {
        r.scale[c] = (float)(r.gain[c] * p->in[0].scale * (tail.scale ? tail.scale[c] : 1) / output_unit(p));
        r.shift[c] = (float)(((tail.shift ? tail.shift[c] : 0) - addend_zero) / output_unit(p));
    }
}

nn_requantization nn_requantization_of(const nn_step *step)
{
    const nn_requantizer r = nn_carve_requantizer(step, &(nn_carver){.base = step->cache});
    const nn_precision *p = &step->precision;
    const nn_activation activation = step->node.tail.activation;
    const double unit = output_unit(p);
    const double low = activation == NN_HARDTAN                          ? -1
                       : activation == NN_RELU || activation == NN_RELU6 ? 0
                                                                         : -INFINITY;
    const double high = activation == NN_HARDTAN ? 1 : activation == NN_RELU6 ? 6 : INFINITY;

    return (nn_requantization){.offset = r.offset,
                               .scale = r.scale,
                               .shift = r.shift,
                               .y = step->y,
                               .addend = step->node.tail.add ? step->x[1] : NULL,
                               .addend_scale = (float)((p->reads_bytes[1] ? p->in[1].scale : 1) / unit),
                               .slope = nn_rectifier_slope(activation),
                               .low = (float)(p->writes_bytes ? fmax(low / unit, -p->out.zero) : low),
                               .high = (float)(p->writes_bytes ? fmin(high / unit, 255 - p->out.zero) : high),
                               .zero = (float)p->out.zero,
                               .is_sloped = isinf(low) && activation != NN_LINEAR,
                               .adds_bytes = p->reads_bytes[1],
                               .writes_bytes = p->writes_bytes};
}

nn_requantization nn_requantization_from(const nn_requantization *whole, size_t index, size_t channel)
{
    nn_requantization r = *whole;

    r.offset += channel;
    r.scale += channel;
    r.shift += channel;
    r.y = (char *)r.y + index * nn_value_bytes(r.writes_bytes);
    if (r.addend)
        r.addend = (const char *)r.addend + index * nn_value_bytes(r.adds_bytes);
    return r;
}

void nn_requantize(const nn_step *step, const int32_t *sums, size_t first, size_t pixels)
{
    const size_t channels = (size_t)step->node.out.c;
    const nn_requantization whole = nn_requantization_of(step);
    const nn_requantization r = nn_requantization_from(&whole, first * channels, 0);

    step->precision.kernels->requantize(&r, sums, pixels, channels);
}
