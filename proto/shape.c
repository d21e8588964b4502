#include <stdio.h>

#include "proto/body.h"

bool sn_shapes_agree(const size_t *a, int a_rank, const size_t *b, int b_rank)
{
    for (int i = 0, j = 0;; i++, j++) {
        while (i < a_rank && a[i] == 1)
            i++;
        while (j < b_rank && b[j] == 1)
            j++;
        if (i == a_rank || j == b_rank)
            return i == a_rank && j == b_rank;
        if (a[i] != b[j])
            return false;
    }
}

sn_shape_text sn_shape_print(const size_t *shape, int rank)
{
    sn_shape_text out = {"[]"};
    size_t used = 1;

    for (int i = 0; i < rank && used < sizeof out.text; i++)
        used +=
            snprintf(out.text + used, sizeof out.text - used, "%zu%s", shape[i], i + 1 < rank ? ", " : "]");
    return out;
}

static size_t count_values(const size_t *shape, int rank)
{
    size_t values = 1;

    for (int i = 0; i < rank; i++)
        values *= shape[i];
    return values;
}

bool sn_shape_fits(const size_t *a, int a_rank, const size_t *b, int b_rank)
{
    return count_values(a, a_rank) == count_values(b, b_rank) &&
           (a_rank == 1 || b_rank == 1 || sn_shapes_agree(a, a_rank, b, b_rank));
}

bool sn_tensor_holds_rows(const sn_tensor *tensor, const size_t *shape, int rank)
{
    if (tensor->rank == 1)
        return tensor->count % count_values(shape, rank) == 0;
    return tensor->rank > 1 && sn_shape_fits(tensor->shape + 1, tensor->rank - 1, shape, rank);
}
