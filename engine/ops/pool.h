/* How pools go through their output: a line at a time. */
#ifndef NN_OPS_POOL_H
#define NN_OPS_POOL_H

#include "engine/ops/op.h"

/* A line of the whole batch's output, and the first pixel of input under it. */
nn_pool_line nn_pool_line_at(const nn_node *node, size_t line, size_t *first);
void nn_pool_run_lines(const nn_step *step, const nn_pass *pass, void (*task)(const nn_part *part));

#endif
