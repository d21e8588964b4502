#include "tests/client/shell.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char sample_network[] = "{\n"
                                     "  \"policy\": \"open\",\n"
                                     "  \"network\": {\n"
                                     "    \"input\": [1, 2, 2], \"batch\": 16,\n"
                                     "    \"optimizer\": {\"type\": \"adam\", \"lr\": 0.1}\n"
                                     "  },\n"
                                     "  \"layers\": [\n"
                                     "    {\"type\": \"dense\",\n"
                                     "     \"outputs\": 4},\n"
                                     "    {\"type\": \"softmax\"}\n"
                                     "  ]\n"
                                     "}\n";

void write_bytes(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wbe");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static void put_big_endian(FILE *file, const void *value, size_t width)
{
    while (width--)
        putc(((const uint8_t *)value)[width], file);
}

void write_idx(const char *path, uint8_t type, size_t rank, const uint32_t *sizes, const double *values)
{
    FILE *file = fopen(path, "wbe");
    size_t count = 1;
    assert_non_null(file);
    put_big_endian(file, &(uint32_t){type << 8 | rank}, 4);
    for (size_t i = 0; i < rank; count *= sizes[i++])
        put_big_endian(file, &sizes[i], 4);
    for (size_t i = 0; i < count; i++) {
        if (type == 0x0E)
            put_big_endian(file, &values[i], 8);
        else if (type == 0x0D)
            put_big_endian(file, &(float){(float)values[i]}, 4);
        else
            put_big_endian(file, &(int32_t){(int32_t)values[i]}, type <= 0x09 ? 1 : type == 0x0B ? 2 : 4);
    }
    assert_int_equal(fclose(file), 0);
}

static void write_sample(void)
{
    double pixels[4 * SAMPLE_ROWS], labels[SAMPLE_ROWS];
    test_rng rng = {1};
    for (size_t row = 0; row < SAMPLE_ROWS; row++) {
        labels[row] = (double)(row % 4);
        for (size_t i = 0; i < 4; i++)
            pixels[4 * row + i] = i == row % 4 ? rng_int(&rng, 200, 255) : rng_int(&rng, 0, 50);
    }
    write_idx("x.idx", 0x08, 3, (uint32_t[]){SAMPLE_ROWS, 2, 2}, pixels);
    write_idx("y.idx", 0x08, 1, (uint32_t[]){SAMPLE_ROWS}, labels);
    write_bytes("net.json", sample_network, strlen(sample_network));
}

int shell_setup(void **state)
{
    char root[PATH_MAX], build[PATH_MAX], search[4 * PATH_MAX];
    test_daemon *daemon = *state = test_daemon_start(NULL);
    assert_non_null(getcwd(root, sizeof root));
    assert_int_equal(access("client/lib/sealnet.h", R_OK), 0);
    test_build_path(build, "");
    snprintf(search, sizeof search, "%s:%s", build, getenv("PATH"));
    setenv("PATH", search, 1);
    setenv("SEALNET_STATE_DIR", daemon->state_dir, 1);
    setenv("no_proxy", "127.0.0.1", 1); /* for curl */
    snprintf(search, sizeof search, "%s/config", daemon->folder);
    setenv("XDG_CONFIG_HOME", search, 1); /* where the default owner key goes */
    static const char *const inherited[] = {
        "SEALNET_URL",        "SEALNET_TOKEN",       "SEALNET_CA",
        "SEALNET_PIN",        "SEALNET_CLIENT_CERT", "SEALNET_CLIENT_KEY",
        "SEALNET_ALLOW_HTTP", "SEALNET_RETRIES",     "SEALNET_RETRY_WAIT_MS"};
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        unsetenv(inherited[i]);

    assert_int_equal(chdir(daemon->folder), 0);
    assert_int_equal(symlink(build, "build"), 0);
    assert_int_equal(symlink(root, "root"), 0);
    run("ln -s root/client root/docs root/examples root/README.md .");
    write_sample();
    return 0;
}

static void read_back(char *text, size_t size, FILE *file)
{
    rewind(file);
    text[fread(text, 1, size - 1, file)] = '\0';
    fclose(file);
}

const outcome *expect_exit(int status, const char *format, ...)
{
    static outcome result;
    char script[4096];
    va_list values;
    va_start(values, format);
    assert_true(vsnprintf(script, sizeof script, format, values) < (int)sizeof script);
    va_end(values);

    FILE *out = tmpfile(), *err = tmpfile();
    assert_true(out && err);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGPIPE, SIG_DFL);
        dup2(fileno(out), STDOUT_FILENO);
        dup2(fileno(err), STDERR_FILENO);
        execlp("bash", "bash", "-eo", "pipefail", "-c", script, NULL);
        _exit(127);
    }
    int ended = 0;
    assert_int_equal(waitpid(child, &ended, 0), child);
    result.status = WIFEXITED(ended) ? WEXITSTATUS(ended) : 128 + WTERMSIG(ended);
    read_back(result.out, sizeof result.out, out);
    read_back(result.err, sizeof result.err, err);
    if (result.status != status || strstr(result.err, "Sanitizer") || strstr(result.err, "runtime error:"))
        check_fail("%s\nended with %d; expected %d:\n%s%s", script, result.status, status, result.out,
                   result.err);
    return &result;
}

void save_example(const char *name)
{
    run("name=%s; test $(cat README.md docs/*.md | grep -cxF \"<!-- tested: $name -->\") = 1\n"
        "sed -n \"/^<!-- tested: $name -->$/,\"'/^```$/p' README.md docs/*.md | sed '1,2d;$d' >$name",
        name);
}

void assert_nothing_left_behind(void)
{
    assert_string_equal(run("sealnet sessions; find . -name '.sealnet-*' -o -name 'refused*'")->out, "");
}

static void expect_failure(int status, const char *command, const char *message)
{
    const outcome *result = expect_exit(status, "%s", command);
    assert_contains(result->err, message);
    assert_string_equal(result->out, "");
    assert_null(strstr(result->err, "rows/s"));
    assert_nothing_left_behind();
}

void expect_refusal(const char *command, const char *message)
{
    expect_failure(1, command, message);
}

void expect_misuse(const char *command, const char *message)
{
    expect_failure(2, command, message);
}
