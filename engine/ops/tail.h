/* A node's tail: bias or batchnorm, then a shortcut's sum, then the activation.
 *
 * The plan calls `begin` and `end` around the op. In between, the op hands over each piece of its output, in
 * pixels of the whole batch: forward once it has written `raw` there, and backward before it reads `dy`
 * there. Batchnorm in training needs the whole batch first, so it makes one pass of its own in each
 * direction. */
#ifndef NN_OPS_TAIL_H
#define NN_OPS_TAIL_H

#include "engine/ops/op.h"

/* Whether its derivative cannot be told from its output. */
bool nn_activation_needs_input(nn_activation activation);

/* What the backward pass reads. */
bool nn_tail_keeps_raw(const nn_step *step);
bool nn_tail_reads_output(const nn_step *step);

size_t nn_tail_figure_bytes(const nn_step *step);
size_t nn_tail_part_bytes(const nn_step *step);

void nn_tail_forward_begin(const nn_step *step, const nn_pass *pass);
void nn_tail_forward(const nn_part *part, size_t first, size_t pixels);
void nn_tail_forward_end(const nn_step *step, nn_pass *pass);

void nn_tail_backward_begin(const nn_step *step, const nn_pass *pass);
void nn_tail_backward(const nn_part *part, size_t first, size_t pixels);
void nn_tail_backward_end(const nn_step *step, const nn_pass *pass);

/* For an op that does not work in pieces of pixels: hands over the whole batch. */
void nn_tail_forward_all(const nn_step *step, const nn_pass *pass);
void nn_tail_backward_all(const nn_step *step, const nn_pass *pass);

#endif
