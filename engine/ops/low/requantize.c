#include "engine/ops/low/requantize.h"

#include <math.h>

#include "engine/ops/tail.h"

enum { LEAST_RUN = 512 };

bool nn_requantizes(nn_activation activation)
{
    return nn_is_rectifier(activation) || activation == NN_RELU6 || activation == NN_HARDTAN;
}

nn_requantizer nn_carve_requantizer(const nn_step *step, nn_carver *carver)
{
    const size_t channels = (size_t)step->node.out.c;
    nn_requantizer r = {.run = channels * nn_divide_up(LEAST_RUN, channels)};

    r.gain = nn_carve(carver, channels, sizeof *r.gain);
    r.offset = nn_carve(carver, r.run, sizeof *r.offset);
    r.scale = nn_carve_floats(carver, r.run);
    r.shift = nn_carve_floats(carver, r.run);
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
    for (size_t i = channels; i < r.run; i++) {
        r.offset[i] = r.offset[i - channels];
        r.scale[i] = r.scale[i - channels];
        r.shift[i] = r.shift[i - channels];
    }
}

static nn_requantization requantization_of(const nn_step *step, const nn_requantizer *r)
{
    const nn_precision *p = &step->precision;
    const nn_activation activation = step->node.tail.activation;
    const double unit = output_unit(p);
    const double low = activation == NN_HARDTAN                          ? -1
                       : activation == NN_RELU || activation == NN_RELU6 ? 0
                                                                         : -INFINITY;
    const double high = activation == NN_HARDTAN ? 1 : activation == NN_RELU6 ? 6 : INFINITY;

    return (nn_requantization){.offset = r->offset,
                               .scale = r->scale,
                               .shift = r->shift,
                               .addend_scale = (float)((p->reads_bytes[1] ? p->in[1].scale : 1) / unit),
                               .slope = isinf(low) ? nn_rectifier_slope(activation) : 1,
                               .low = (float)(p->writes_bytes ? fmax(low / unit, -p->out.zero) : low),
                               .high = (float)(p->writes_bytes ? fmin(high / unit, 255 - p->out.zero) : high),
                               .zero = (float)p->out.zero,
                               .adds_bytes = p->reads_bytes[1],
                               .writes_bytes = p->writes_bytes};
}

void nn_requantize(const nn_step *step, const int32_t *sums, size_t first, size_t pixels)
{
    const nn_precision *p = &step->precision;
    const nn_requantizer r = nn_carve_requantizer(step, &(nn_carver){.base = step->cache});
    const nn_requantization figures = requantization_of(step, &r);
    const size_t channels = (size_t)step->node.out.c, count = pixels * channels;

    for (size_t done = 0; done < count; done += r.run) {
        const size_t at = first * channels + done;
        const char *addend =
            step->node.tail.add ? (const char *)step->x[1] + at * nn_value_bytes(p->reads_bytes[1]) : NULL;
        p->kernels->requantize(&figures, (char *)step->y + at * nn_value_bytes(p->writes_bytes), sums + done,
                               addend, nn_min(r.run, count - done));
    }
}
