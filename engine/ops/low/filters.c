#include "engine/ops/low/filters.h"

#include <math.h>
#include <string.h>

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
