/* Inference takes a few rows at a time through its first steps, so that what passes between them stays in one
 * core's cache. Each thread has a lane of memory for that, and takes the next rows when it is free: no thread
 * waits for another between steps, and a slow core takes fewer rows.
 *
 * Rows do not affect each other in inference, so the result is the same whichever thread took them. */
#ifndef NN_PLAN_STREAM_H
#define NN_PLAN_STREAM_H

#include "engine/plan/plan.h"

/* Sets the `steps` and `rows` of the plan's stream, and makes `rows` the batch of those steps. */
void nn_stream_choose(nn_plan *plan, const nn_plan_goal *goal);
/* Runs those steps, which have been prepared, for the whole pass. */
void nn_stream_run(const nn_plan *plan);

#endif
