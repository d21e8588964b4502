#ifndef NN_TRAIN_SCHEDULE_H
#define NN_TRAIN_SCHEDULE_H

#include "engine/engine.h"

NN_MUST_USE nn_status nn_schedule_check(const nn_schedule *schedule, nn_error *error);
/* What the rate of update number `k` is multiplied by. The first update is number 1. */
double nn_schedule_factor(const nn_schedule *schedule, int64_t k);

#endif
