#include "engine/ops/low/operands.h"

#include <math.h>
#include <string.h>

enum { PIECE = 1024, WORD_BYTES = 4 }; /* values that are converted at a time */

/* The input's values from `first` on, as bytes: where they lie, or else quantised into `scratch`. */
static const uint8_t *input_bytes(const nn_step *step, uint8_t *scratch, size_t first, size_t count)
{
    const nn_precision *p = &step->precision;

    if (p->reads_bytes[0])
        return (const uint8_t *)step->x[0] + first;
    p->kernels->quantize(scratch, step->x[0] + first, count, p->in[0]);
    return scratch;
}

static void convert(const nn_step *step, char *to, size_t first, size_t count)
{
    const nn_precision *p = &step->precision;
    const size_t size = WORD_BYTES / nn_operands_per_word(p->form);
    uint8_t scratch[PIECE];

    if (p->dtype == NN_BF16) {
        p->kernels->floats_to_bf16(to, step->x[0] + first, count, p->form);
        return;
    }
    for (size_t done = 0; done < count; done += PIECE) {
        const size_t piece = nn_min(PIECE, count - done);
        p->kernels->bytes_to_operands(to + done * size, input_bytes(step, scratch, first + done, piece),
                                      piece, p->form, p->in[0].zero);
    }
}

/* Moves pixels apart to whole words, the last first. */
static void spread(char *pixels, size_t count, size_t bytes, size_t padded)
{
    for (size_t i = count; i-- > 0;) {
        memmove(pixels + i * padded, pixels + i * bytes, bytes);
        memset(pixels + i * padded + bytes, 0, padded - bytes);
    }
}

/* The same for an image's few channels, with a load, a mask and a store. `padded` is a constant. */
static inline void spread_small(char *pixels, size_t count, size_t bytes, size_t padded)
{
    uint64_t mask = 0;

    memset(&mask, 0xff, bytes);
    for (size_t i = count; i-- > 0;) {
        uint64_t pixel = 0;
        memcpy(&pixel, pixels + i * bytes, padded);
        pixel &= mask;
        memcpy(pixels + i * padded, &pixel, padded);
    }
}

static void stage_input(const nn_step *step, float *words, size_t first, size_t pixels)
{
    const nn_precision *p = &step->precision;
    const size_t bytes = p->channels * WORD_BYTES / nn_operands_per_word(p->form);
    const size_t padded = (size_t)step->node.in.c * WORD_BYTES;
    char *to = (char *)words;

    convert(step, to, first * p->channels, pixels * p->channels);
    if (bytes == padded)
        return;
    if (padded == sizeof(uint32_t))
        spread_small(to, pixels, bytes, sizeof(uint32_t));
    else if (padded == sizeof(uint64_t))
        spread_small(to, pixels, bytes, sizeof(uint64_t));
    else
        spread(to, pixels, bytes, padded);
}

nn_step nn_step_as_conv(const nn_step *step)
{
    nn_step view = *step;

    if (step->node.op == &nn_op_low_dense) {
        view.node.in = (nn_shape){(int)nn_shape_size(step->node.in), 1, 1, true};
        view.node.window = (nn_window){.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};
    }
    return view;
}

nn_step nn_step_on_words(const nn_step *step, nn_operands form)
{
    nn_step view = nn_step_as_conv(step);
    nn_precision *p = &view.precision;
    const size_t per_word = nn_operands_per_word(form);

    p->form = form;
    p->channels = (size_t)view.node.in.c;
    view.node.in.c = (int)nn_divide_up(p->channels, per_word);
    if (!(form == NN_UNSIGNED_QUADS && p->reads_bytes[0] && p->channels % per_word == 0))
        view.stage_input = stage_input;
    if (form == NN_UNSIGNED_QUADS || form == NN_SIGNED_QUADS)
        view.padding_byte = (uint8_t)(form == NN_SIGNED_QUADS ? p->in[0].zero - 128 : p->in[0].zero);
    return view;
}

nn_filter nn_filter_of(const nn_param *weight, size_t output)
{
    const nn_packing *p = &weight->packing;
    const size_t count = p->taps * p->inputs, column = output % p->outputs, in_panel = column % p->panel;

    return (nn_filter){weight->values + (output - in_panel) * count + in_panel,
                       nn_min(p->panel, p->outputs - (column - in_panel)), count};
}

size_t nn_filters_abreast(const nn_param *weight, size_t output, size_t panel)
{
    const nn_packing *p = &weight->packing;
    const size_t column = output % p->outputs;

    return nn_min(p->outputs - column, nn_min(p->panel - column % p->panel, panel - column % panel));
}

double nn_filter_peak(nn_filter filter)
{
    float peak = 0;

    for (size_t row = 0; row < filter.count; row++) {
        const float magnitude = fabsf(filter.values[row * filter.stride]);
        peak = magnitude > peak ? magnitude : peak;
    }
    return peak;
}

int nn_filter_quantized(nn_filter filter, size_t row, double peak)
{
    return peak > 0 ? (int)lrint(filter.values[row * filter.stride] * 127.0 / peak) : 0;
}

void nn_put_operand(float *word, size_t index, nn_operands form, int weight)
{
    if (form == NN_SHORT_PAIRS)
        memcpy((int16_t *)word + index, &(int16_t){(int16_t)weight}, sizeof(int16_t));
    else
        ((int8_t *)word)[index] = (int8_t)weight;
}
