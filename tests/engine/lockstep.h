/* Runs the reference and one engine model per runtime side by side, and fails at the first difference.
 *
 * Training batches are drawn again until the reference passes well clear of every kink and tie, so that
 * one tight tolerance serves all networks. */
#ifndef TESTS_ENGINE_LOCKSTEP_H
#define TESTS_ENGINE_LOCKSTEP_H

#include "tests/engine/reference.h"
#include "tests/engine/subject.h"

typedef struct {
    ref_model *reference;
    nn_model *models[MAX_RUNTIMES];
    ref_pass training, inference;
    test_rng rng;
    const char *stage; /* for messages */
    /* Tests may change these. */
    float input_low, input_high; /* -1 and 1 */
    double tolerance;            /* a share of each array's largest magnitude */
    double clear_margin;         /* the least margin of a training batch: see ref_pass */
    size_t distinct_rows; /* if not 0, a training batch repeats so many inputs, and so meets fewer kinks */
    bool use_labels;      /* rather than dense truth */
} lockstep;

lockstep *lockstep_new(const net_spec *spec, uint64_t seed);
void lockstep_free(lockstep *run);
/* Gives the engine's models the reference's tensors, after a test has changed those. */
void lockstep_copy_tensors(lockstep *run);
void lockstep_configure(lockstep *run, const nn_settings *settings);

/* Compares outputs and loss on a random batch. */
void lockstep_forward(lockstep *run, size_t rows, bool train);
/* The same on these very values, however near a kink. */
void lockstep_forward_on(lockstep *run, const float *input, const float *truth, size_t rows, bool train);
/* Compares the gradient at the input. */
void lockstep_backward(lockstep *run);
/* Compares the rate, then every tensor and moment. SGD's first velocity is the gradient itself. */
void lockstep_update(lockstep *run, const nn_optimizer *figures);
/* Those three in turn. */
void lockstep_step(lockstep *run, size_t rows);

/* The usual trial: a full batch and a shorter one accumulated, an update, then inference. */
void assert_matches_reference(net_spec spec);
/* That trial at a low rate, with and without the input's gradient, which changes the nodes that run backward.
 */
void assert_both_ways(net_spec spec);
/* Whether TEST_THIN leaves out this network of a sweep. assert_matches_reference asks for itself. */
bool thinned_out(void);

#endif
