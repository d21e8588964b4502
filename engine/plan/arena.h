/* Packs buffers into one block, where those that never live at the same time may share memory. */
#ifndef NN_PLAN_ARENA_H
#define NN_PLAN_ARENA_H

#include "engine/core/util.h"

typedef struct {
    size_t bytes;       /* 0 for no buffer */
    size_t first, last; /* the moments at which it lives, both included */
    size_t offset;      /* the result */
} nn_buffer;

NN_MUST_USE nn_status nn_arena_pack(nn_buffer *buffers, size_t count, size_t *total, nn_error *error);

#endif
