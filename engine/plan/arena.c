#include "engine/plan/arena.h"

#include <stdlib.h>
#include <string.h>

static int larger_first(const void *left, const void *right)
{
    const nn_buffer *a = *(const nn_buffer *const *)left, *b = *(const nn_buffer *const *)right;

    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a < b ? -1 : 1;
}

static size_t end_of(const nn_buffer *buffer)
{
    return nn_plus(buffer->offset, nn_padded(buffer->bytes));
}

/* Gives the buffer the lowest gap among the `count` placed ones, which stay in order of offset. */
static void place(nn_buffer **placed, size_t count, nn_buffer *buffer)
{
    size_t at = 0;

    buffer->offset = 0;
    for (size_t i = 0; i < count && placed[i]->offset < end_of(buffer); i++)
        if (placed[i]->first <= buffer->last && buffer->first <= placed[i]->last)
            buffer->offset = nn_max(buffer->offset, end_of(placed[i]));
    while (at < count && placed[at]->offset <= buffer->offset)
        at++;
    memmove(placed + at + 1, placed + at, (count - at) * sizeof(nn_buffer *));
    placed[at] = buffer;
}

nn_status nn_arena_pack(nn_buffer *buffers, size_t count, size_t *total, nn_error *error)
{
    nn_buffer **order = calloc(count + 1, sizeof(nn_buffer *));
    size_t used = 0;

    if (!order)
        return nn_fail_memory(error);
    for (size_t i = 0; i < count; i++)
        if (buffers[i].bytes)
            order[used++] = &buffers[i];
    qsort(order, used, sizeof(nn_buffer *), larger_first);
    *total = 0;
    for (size_t i = 0; i < used; i++) {
        nn_buffer *buffer = order[i];
        place(order, i, buffer);
        *total = nn_max(*total, end_of(buffer));
    }
    free(order);
    return NN_OK;
}
