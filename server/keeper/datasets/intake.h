/* Turns the tensors of an append into rows of a dataset's layout, checking their shapes and values. */
#ifndef SN_KEEPER_DATASETS_INTAKE_H
#define SN_KEEPER_DATASETS_INTAKE_H

#include "server/common/row_file.h"

typedef struct {
    const sn_tensor *input, *targets;
    sn_row_layout layout;
    size_t rows;
    float *scratch; /* for one row's input or truth */
    size_t scratch_size;
} sn_intake;

/* A `layout` of all zeros is an empty dataset's, which the request then fixes. `out` borrows from the
 * request, which must not change. Clear it afterwards, whatever the result. */
SN_MUST_USE sn_status sn_intake_read(sn_intake *out, const sn_body *request, const sn_row_layout *layout,
                                     sn_error *error);
sn_row_source sn_intake_source(const sn_intake *intake);
void sn_intake_clear(sn_intake *intake);

#endif
