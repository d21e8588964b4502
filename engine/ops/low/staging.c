#include "engine/ops/low/staging.h"

#include <string.h>

#include "engine/ops/tail.h"

enum {
    WORD_BYTES = 4,
    MOST_RUN_BYTES = 64, /* in a row of a window that is worth making into one pixel */
    LINE_BYTES = 2048,   /* of a row of the input that are cut into such runs at a time */
};

typedef uint8_t block __attribute__((vector_size(16)));

static size_t operand_bytes(nn_operands form)
{
    return WORD_BYTES / nn_operands_per_word(form);
}

static size_t pixel_bytes(const nn_precision *p)
{
    return (size_t)p->real_input.c * operand_bytes(p->form);
}

/* ---- From values to operands. These two take a piece from `first` on, and return its length ---- */

static size_t round_piece(const nn_step *view, char *to, size_t first, size_t count)
{
    float scratch[NN_INPUT_PIECE];
    const float *values = nn_read_values(view, scratch, first, &count);

    view->precision.kernels->floats_to_bf16(to, values, count, view->precision.form);
    return count;
}

static size_t quantize_piece(const nn_step *view, char *to, size_t first, size_t count)
{
    const nn_precision *p = &view->precision;
    uint8_t scratch[NN_INPUT_PIECE];
    const uint8_t *bytes = p->reads_bytes[0] ? (const uint8_t *)view->x[0] + first : scratch;

    if (!p->reads_bytes[0]) {
        count = nn_min(count, sizeof scratch);
        p->kernels->quantize(scratch, view->x[0] + first, count, p->in[0]);
    }
    p->kernels->bytes_to_operands(to, bytes, count, p->form, p->in[0].zero);
    return count;
}

static void convert_pixels(const nn_step *view, char *to, size_t first, size_t pixels)
{
    const nn_precision *p = &view->precision;
    const size_t channels = (size_t)p->real_input.c, count = pixels * channels;

    for (size_t done = 0; done < count;)
        done += (p->dtype == NN_BF16 ? round_piece : quantize_piece)(view, to + done * operand_bytes(p->form),
                                                                     first * channels + done, count - done);
}

/* ---- A pixel for each pixel ---- */

static void stage_pixels(const nn_step *view, float *words, size_t first, size_t pixels)
{
    const size_t bytes = pixel_bytes(&view->precision), padded = (size_t)view->node.in.c * WORD_BYTES;
    char *to = (char *)words;

    convert_pixels(view, to, first, pixels);
    for (size_t i = pixels; bytes < padded && i-- > 0;) { /* apart to whole words, the last first */
        memmove(to + i * padded, to + i * bytes, bytes);
        memset(to + i * padded + bytes, 0, padded - bytes);
    }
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

    p->form = form;
    p->real_input = view.node.in;
    p->real_window = view.node.window;
    view.node.in.c = (int)nn_divide_up(pixel_bytes(p), WORD_BYTES);
    if (!(form == NN_UNSIGNED_QUADS && p->reads_bytes[0] && pixel_bytes(p) % WORD_BYTES == 0))
        view.stage_input = stage_pixels;
    if (form == NN_UNSIGNED_QUADS || form == NN_SIGNED_QUADS)
        view.padding_byte = (uint8_t)(form == NN_SIGNED_QUADS ? p->in[0].zero - 128 : p->in[0].zero);
    return view;
}

/* ---- A pixel for each row of a window ---- */

static size_t run_bytes(const nn_precision *p)
{
    return (size_t)p->real_window.size[1] * pixel_bytes(p);
}

/* `count` pixels of a row of the real input, from column `left` of the padded row, and a block of padding. */
static void fill_line(const nn_step *view, char *line, size_t row, size_t left, size_t count)
{
    const nn_precision *p = &view->precision;
    const size_t width = (size_t)p->real_input.w, padding = (size_t)p->real_window.padding[2];
    const size_t first = nn_max(left, padding), end = nn_min(left + count, padding + width);

    memset(line, view->padding_byte, count * pixel_bytes(p) + sizeof(block));
    if (first < end)
        convert_pixels(view, line + (first - left) * pixel_bytes(p), row * width + first - padding,
                       end - first);
}

/* Copies runs of `bytes` that start `step` apart, each to whole words. Its last block is cut short by a mask,
 * as a weight of 0 would not hide a neighbour's infinity. */
static char *cut_runs(char *to, const char *line, size_t count, size_t bytes, size_t step)
{
    const block places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const size_t whole = (bytes - 1) / sizeof(block) * sizeof(block);
    const size_t padded = nn_divide_up(bytes, WORD_BYTES) * WORD_BYTES;
    const block mask = (block)(places < (uint8_t)(bytes - whole));

    for (size_t i = 0; i < count; i++) {
        block last;
        memcpy(&last, line + i * step + whole, sizeof last);
        last &= mask;
        memcpy(to + i * padded + whole, &last, sizeof last);
        for (size_t at = 0; at < whole && at < MOST_RUN_BYTES; at += sizeof(block))
            memcpy(to + i * padded + at, line + i * step + at, sizeof(block));
    }
    return to + count * padded;
}

/* It is asked for whole rows. */
static void stage_runs(const nn_step *view, float *words, size_t first, size_t pixels)
{
    const nn_precision *p = &view->precision;
    const size_t columns = (size_t)view->node.in.w, stride = (size_t)p->real_window.stride[1];
    const size_t step = stride * pixel_bytes(p), most = (LINE_BYTES - run_bytes(p)) / step + 1;
    char line[LINE_BYTES + sizeof(block)], *to = (char *)words;

    for (size_t row = first / columns; row < (first + pixels) / columns; row++) {
        for (size_t column = 0; column < columns; column += most) {
            const size_t count = nn_min(most, columns - column);
            fill_line(view, line, row, column * stride,
                      (count - 1) * stride + (size_t)p->real_window.size[1]);
            to = cut_runs(to, line, count, run_bytes(p), step);
        }
    }
}

nn_step nn_step_on_full_words(const nn_step *step, nn_operands form)
{
    nn_step view = nn_step_on_words(step, form);
    const nn_precision *p = &view.precision;
    nn_window *window = &view.node.window;

    if (pixel_bytes(p) % WORD_BYTES == 0 || run_bytes(p) > MOST_RUN_BYTES || window->dilation[1] > 1 ||
        step->weight->packing.groups > 1)
        return view;
    view.node.in.c = (int)nn_divide_up(run_bytes(p), WORD_BYTES);
    view.node.in.w = view.node.out.w;
    window->size[1] = window->stride[1] = 1;
    window->padding[2] = window->padding[3] = 0;
    view.stage_input = stage_runs;
    return view;
}
