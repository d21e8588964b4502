/* Runs the command line as a user would: from a shell, in a scratch folder, beside a real daemon. */
#ifndef SN_TESTS_CLIENT_SHELL_H
#define SN_TESTS_CLIENT_SHELL_H

#include "tests/support/check.h"
#include "tests/support/daemon.h"

/* What a command left. It lasts until the next command. */
typedef struct {
    int status; /* 128 + N after signal N */
    char out[1 << 16], err[1 << 16];
} outcome;

/* A group fixture: starts a daemon and enters its scratch folder, with `sealnet` on the PATH. That folder
 * holds links to `build`, `client`, `docs`, `examples` and `README.md`, and a small problem to learn:
 * `net.json`, and SAMPLE_ROWS rows of 2 x 2 pixels in `x.idx`, whose labels in `y.idx` name the bright pixel.
 * Tests must be started from the project's root. */
int shell_setup(void **state);

enum { SAMPLE_ROWS = 100, SAMPLE_STEPS = 7 }; /* an epoch, in batches of 16 */
#define SAMPLE_DATA " --data x.idx --labels y.idx "
#define TRAIN_SAMPLE "sealnet train --network net.json" SAMPLE_DATA

/* Shell functions: `load MODEL` prints the id of a new session that holds it; `weights MODEL` prints those.
 */
#define HELPERS                                                                                              \
    "api() { curl -fsS -H \"Authorization: Bearer $(cat state/admin.token)\" \"$(cat "                       \
    "state/endpoint)/v1/sessions$1\" \"${@:2}\"; }\n"                                                        \
    "load() { sealnet sessions load $1; }\n"                                                                 \
    "weights() { id=$(load $1); api /$id/weights; api /$id -X DELETE >/dev/null; }\n"

/* Runs a bash script, which stops at its first failure, and fails the test unless it ends with `status`. */
const outcome *expect_exit(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define run(...) expect_exit(0, __VA_ARGS__)

/* The command must exit with 1 and say `message`, leaving no result, session or temporary file. */
void expect_refusal(const char *command, const char *message);
/* The same with 2, for a command line that is wrong in itself. */
void expect_misuse(const char *command, const char *message);
void assert_nothing_left_behind(void);

/* Saves the manual's fenced block that follows the comment <!-- tested: NAME --> as the file NAME. */
void save_example(const char *name);

#define assert_contains(text, part)                                                                          \
    (strstr(text, part) ? (void)0 : check_fail("\"%s\" is not in:\n%s", part, text))

void write_bytes(const char *path, const void *data, size_t size);
/* `type` is an IDX type byte. */
void write_idx(const char *path, uint8_t type, size_t rank, const uint32_t *sizes, const double *values);

#endif
