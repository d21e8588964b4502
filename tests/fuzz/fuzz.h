/* A fuzz target is one file, tests/fuzz/fuzz_NAME.c, that defines fuzz_seeds and fuzz_one. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "proto/buffer.h"

/* Gives each starting input to fuzz_seed. */
void fuzz_seeds(void);
/* Tries one input, which ASan guards at both ends. libsodium's random numbers start afresh each time. */
void fuzz_one(sn_bytes input);

void fuzz_seed(sn_bytes seed);
/* The file's contents, for sn_buffer_free. Paths start at the repository's root. */
sn_buffer fuzz_read_file(const char *path);
/* Borrows constants: a few fields, and tensors named "input" (of `dtype`), "labels" and "truth" (empty). */
sn_body fuzz_sample_body(sn_dtype dtype);

/* Where the calls under test report. */
extern sn_error fuzz_error;

/* Each reports a finding, and aborts. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
#define REQUIRE_OK(call) REQUIRE((call) == SN_OK)
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* Whether the call succeeded. If not, fuzz_error must be fit to send: that status, and clean UTF-8. */
bool fuzz_accepted(sn_status status);
bool fuzz_same_bytes(sn_bytes a, sn_bytes b);
/* Requires equal fields and tensors. The shapes of tensors with no elements may differ, as JSON loses them.
 */
void fuzz_require_same_body(const sn_body *a, const sn_body *b);
/* A copy on the heap of just that size, for `free`. */
uint8_t *fuzz_copy(sn_bytes bytes);

#endif
