/* A node's tail: bias or batchnorm, then a shortcut's sum, then the activation.
 *
 * The plan calls `begin` and `end` around the op. In between, the op hands over each piece of its output, in
 * pixels of the whole batch: forward once it has written `raw` there, and backward before it reads `dy`
 * there. Batchnorm in training needs the whole batch first, so it makes one pass of its own in each
 * direction.
 *
 * Unless it is deferred: then its one reader makes those passes for it, a piece at a time. Forward, the
 * output is worked out from `raw` into the reader's scratch and never stored. Backward, the reader takes each
 * finished piece of the gradient through the activation. That saves half of the traffic to memory, and a
 * buffer. */
#ifndef NN_OPS_TAIL_H
#define NN_OPS_TAIL_H

#include "engine/ops/op.h"

/* Whether its derivative cannot be told from its output. */
bool nn_activation_needs_input(nn_activation activation);

bool nn_tail_can_defer(const nn_step *step);

/* What the backward pass reads. */
bool nn_tail_keeps_raw(const nn_step *step);
bool nn_tail_reads_output(const nn_step *step);

size_t nn_tail_figure_bytes(const nn_step *step);
size_t nn_tail_part_bytes(const nn_step *step);

void nn_tail_forward_begin(const nn_step *step, const nn_pass *pass);
/* Its scale and shift, once that has run. */
nn_affine nn_tail_affine(const nn_step *step);
/* An op whose kernel applies this as it stores need not call nn_tail_forward. It has no scale, and so does
 * nothing, for a tail that needs more. */
nn_finish nn_tail_finish(const nn_step *step);
void nn_tail_forward(const nn_part *part, size_t first, size_t pixels);
void nn_tail_forward_end(const nn_step *step, nn_pass *pass);

/* Before the backward pass of a deferred step's reader. */
void nn_tail_await_reader(const nn_step *step, const nn_pass *pass);
void nn_tail_backward_begin(const nn_step *step, const nn_pass *pass);
void nn_tail_backward(const nn_part *part, size_t first, size_t pixels);
void nn_tail_backward_end(const nn_step *step, const nn_pass *pass);

static inline bool nn_stages_input(const nn_step *step)
{
    return step->source || step->stage_input;
}

/* For an op that `finishes_source`: pixels of its input, copied or else in `scratch` only if need be; and the
 * news that it has finished their gradient. */
void nn_copy_input(const nn_step *step, float *to, size_t first, size_t pixels);
const float *nn_read_input(const nn_step *step, float *scratch, size_t first, size_t pixels);
void nn_input_grad_done(const nn_part *part, size_t first, size_t pixels);

/* For a `stage_input`: the same by values, from any `first`. It may lower `count`, to fit its scratch. */
enum { NN_INPUT_PIECE = 1024 };
const float *nn_read_values(const nn_step *step, float scratch[NN_INPUT_PIECE], size_t first, size_t *count);

/* For an op that does not work in pieces of pixels: hands over the whole batch. */
void nn_tail_forward_all(const nn_step *step, const nn_pass *pass);
void nn_tail_backward_all(const nn_step *step, const nn_pass *pass);

#endif
