/* The pass that moves a plan to bf16, or inference to int8, for each step that has such a form.
 *
 * No step only converts. An int8 product quantises floats as it reads them, and an int8 step writes bytes
 * just if all its readers take bytes. So the other ops see nothing but floats. */
#ifndef NN_PLAN_PRECISION_H
#define NN_PLAN_PRECISION_H

#include "engine/plan/plan.h"

void nn_precision_choose(nn_plan *plan, const nn_plan_goal *goal);

#endif
