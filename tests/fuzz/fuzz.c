/* libFuzzer's entry points, and the checks that targets share. With FUZZ_SEEDS_TO=FOLDER in its environment,
 * a target writes its seeds there and exits. */
#include "tests/fuzz/fuzz.h"

#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

sn_error fuzz_error;
static const char *seed_folder;
static uint64_t draws;

void fuzz_fail(const char *file, int line, const char *condition)
{
    (void)fprintf(stderr, "%s:%d: %s is false; the last error was %s: %s\n", file, line, condition,
                  fuzz_error.code, fuzz_error.message);
    abort();
}

static void repeatable_bytes(void *out, size_t size)
{
    uint8_t seed[randombytes_SEEDBYTES] = {0};
    draws++;
    memcpy(seed, &draws, sizeof draws);
    randombytes_buf_deterministic(out, size, seed);
}

static uint32_t repeatable_word(void)
{
    uint32_t word;
    repeatable_bytes(&word, sizeof word);
    return word;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static randombytes_implementation repeatable = {.random = repeatable_word, .buf = repeatable_bytes};
    (void)argc, (void)argv;
    json_object_seed(1);
    REQUIRE(randombytes_set_implementation(&repeatable) == 0 && sodium_init() >= 0);
    if ((seed_folder = getenv("FUZZ_SEEDS_TO"))) {
        fuzz_seeds();
        exit(0);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    draws = 0;
    fuzz_one((sn_bytes){data, size});
    return 0;
}

void fuzz_seed(sn_bytes seed)
{
    static int count;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/seed-%02d", seed_folder, count++);
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(seed.data, 1, seed.size, file) == seed.size && fclose(file) == 0);
}

sn_buffer fuzz_read_file(const char *path)
{
    sn_buffer contents = {0};
    FILE *file = fopen(path, "rb");
    REQUIRE(file);
    for (int next; (next = getc(file)) != EOF;)
        sn_buffer_append(&contents, &(uint8_t){next}, 1);
    REQUIRE(fclose(file) == 0 && !contents.failed);
    return contents;
}

sn_body fuzz_sample_body(sn_dtype dtype)
{
    static const float input[12] = {0.1F, -2, 3.4e38F, 1e-45F, -0.0F, 16777216, 1.5e-7F, 123456.79F};
    static const int64_t labels[] = {7, INT64_MIN};
    sn_body body = {.fields = json_pack("{sb si s[s] s{sf sn ss}}", "train", 1, "expect_step", 12, "want",
                                        "output", "more", "lr", 0.01, "none", "text", "\"\xC3\xA9\n")};
    REQUIRE_OK(sn_body_borrow(&body, "input", dtype, 3, (size_t[]){2, 1, 3}, input, &fuzz_error));
    REQUIRE_OK(sn_body_borrow(&body, "labels", SN_I64, 1, (size_t[]){2}, labels, &fuzz_error));
    REQUIRE_OK(sn_body_borrow(&body, "truth", SN_F32, 2, (size_t[]){2, 0}, input, &fuzz_error));
    return body;
}

static void require_clean_text(const char *text, size_t capacity)
{
    REQUIRE(memchr(text, '\0', capacity));
    for (const char *at = text; *at; at++)
        REQUIRE((uint8_t)*at >= ' ');
    json_t *valid_utf8 = json_string(text);
    REQUIRE(valid_utf8);
    json_decref(valid_utf8);
}

bool fuzz_accepted(sn_status status)
{
    if (status == SN_OK)
        return true;
    REQUIRE(fuzz_error.status == status);
    require_clean_text(fuzz_error.code, sizeof fuzz_error.code);
    require_clean_text(fuzz_error.field, sizeof fuzz_error.field);
    require_clean_text(fuzz_error.message, sizeof fuzz_error.message);
    return false;
}

bool fuzz_same_bytes(sn_bytes a, sn_bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

void fuzz_require_same_body(const sn_body *a, const sn_body *b)
{
    REQUIRE(json_object_size(a->fields) + json_object_size(b->fields) == 0 ||
            json_equal(a->fields, b->fields));
    REQUIRE(a->tensor_count == b->tensor_count);
    for (size_t i = 0; i < a->tensor_count; i++) {
        /* A message keeps its tensors' order and may repeat a name; other formats do neither. */
        const sn_tensor *left = &a->tensors[i], *right = &b->tensors[i];
        if (strcmp(left->name, right->name) != 0)
            right = sn_body_find(b, left->name);
        REQUIRE(right && left->dtype == right->dtype);
        REQUIRE(fuzz_same_bytes(sn_tensor_bytes(left), sn_tensor_bytes(right)));
        REQUIRE(left->count == 0 ||
                (left->rank == right->rank && memcmp(left->shape, right->shape, sizeof left->shape) == 0));
    }
}

uint8_t *fuzz_copy(sn_bytes bytes)
{
    uint8_t *copy = malloc(bytes.size ? bytes.size : 1);
    REQUIRE(copy);
    return bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy;
}
