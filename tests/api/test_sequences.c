/* Random sequences of calls, saves, loads into sessions of random policies, replacements and restarts. None
 * may loosen a policy, add a grant, pass max_rows or show a sealed weight. SEALNET_TEST_SEED picks others. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/api/calls.h"

enum { SEQUENCES = 8, MOVES = 70, MAX_COPIES = 5, MAX_FILES = 6, ROWS = 3, NO_LIMIT = 1000000 };

/* Every weight of the first layer. The layer is frozen, so these stay the secret whatever is trained. */
#define SECRET_TEXT ",0.3183099,"
static const float secret = 0.3183099F;

static const char *const owners[] = {
    "age1899sx2ml2j2jnptp7wa2s06f3kgsqxdqsgwq5uuaedddpge55a0q5la9qk",
    "age17qadjetqhp96qzqjxae93pcaq2t004pvxs60qqc6wgan4vupwd2qsqfzlw",
};
static const char *const flags[] = {"gradients", "train", "tune", "plain_weights"};
static const char *const outputs[] = {"label", "top", "scores"}, *const losses[] = {"none", "coarse",
                                                                                    "exact"};

/* A policy as numbers, each of which allows more as it grows. */
enum {
    OUTPUT,
    LOSS,
    FLAGS,
    GRADIENTS = FLAGS,
    OWNERS = FLAGS + 4,
    MAX_ROWS = OWNERS + 2,
    YEAR,
    REPLACEABLE,
    RIGHTS
};
typedef struct {
    int of[RIGHTS];
} rights;

typedef struct {
    sealnet_session *session;
    rights may;
} copy;

typedef struct {
    sealnet_reply *reply;
    rights may;
} file;

typedef struct {
    test_rng rng;
    copy copies[MAX_COPIES];
    file files[MAX_FILES];
    int copy_count, file_count, rows_run;
    bool has_restarted;
} world;

/* So that the test fails if it stops reaching what it is about. */
static struct {
    int passes, loads, replacements, restarts, exhaustions;
} seen;

static bool one_in(world *w, int n)
{
    return rng_int(&w->rng, 1, n) == 1;
}

static const char *random_policy(world *w, bool is_original)
{
    const char *text =
        api_text("'output': '%s', 'loss': '%s', 'recipients': [%s]", RNG_PICK(&w->rng, outputs),
                 RNG_PICK(&w->rng, losses), one_in(w, 4) ? "" : api_text("'%s'", RNG_PICK(&w->rng, owners)));

    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        bool is_sealed = is_original && strcmp(flags[i], "plain_weights") == 0;
        text = api_text("%s, '%s': %s", text, flags[i], is_sealed || one_in(w, 5) ? "false" : "true");
    }
    if (is_original || one_in(w, 2))
        text = api_text("%s, 'max_rows': %d", text, rng_int(&w->rng, 20, 90));
    if (one_in(w, 2))
        text = api_text("%s, 'expires': '%d-01-01T00:00:00Z'", text,
                        !is_original && one_in(w, 6) ? 2001 : rng_int(&w->rng, 3000, 3009));
    if (!one_in(w, 4))
        text = api_text("%s, 'replace_from': %d", text, rng_int(&w->rng, is_original, 2));
    return api_text("'policy': {%s}", text);
}

static int level(sealnet_reply *description, const char *path, const char *const names[3])
{
    for (int i = 0; i < 3; i++)
        if (strcmp(sealnet_reply_string(description, path), names[i]) == 0)
            return i;
    check_fail("%s is unknown", path);
}

static rights rights_of(sealnet_session *session)
{
    sealnet_reply *reply = api_ok(session, "GET", "{}");
    const char *expires = sealnet_reply_string(reply, "policy.expires");
    double max_rows = sealnet_reply_number(reply, "policy.max_rows"),
           from = sealnet_reply_number(reply, "policy.replace_from");
    rights may = {{[OUTPUT] = level(reply, "policy.output", outputs),
                   [LOSS] = level(reply, "policy.loss", losses),
                   [MAX_ROWS] = isnan(max_rows) ? NO_LIMIT : (int)max_rows,
                   [YEAR] = expires ? (int)strtol(expires, NULL, 10) : NO_LIMIT,
                   [REPLACEABLE] = isnan(from) ? -NO_LIMIT : -(int)from}};

    for (size_t i = 0; i < COUNT_OF(flags); i++)
        may.of[FLAGS + i] = strcmp(sealnet_reply_json(reply, api_text("policy.%s", flags[i])), "true") == 0;
    for (size_t i = 0; i < COUNT_OF(owners); i++)
        may.of[OWNERS + i] = strstr(sealnet_reply_json(reply, "policy.recipients"), owners[i]) != NULL;
    return may;
}

static void assert_no_looser(rights now, rights before)
{
    for (int i = 0; i < RIGHTS; i++)
        if (now.of[i] > before.of[i])
            check_fail("right %d went from %d to %d", i, before.of[i], now.of[i]);
}

static bool shows_secret(const sealnet_reply *reply)
{
    const float pair[] = {secret, secret};
    size_t size;
    const void *bytes = sealnet_reply_bytes(reply, &size);

    return memmem(bytes, size, pair, sizeof pair) || memmem(bytes, size, SECRET_TEXT, strlen(SECRET_TEXT));
}

/* Asks for the reply in either form, and checks it against the copy's policy. */
static sealnet_reply *call(world *w, const copy *c, const char *method, const char *route, const char *json)
{
    const char *path = api_text("/v1/sessions/%s%s", sealnet_session_id(c->session), route),
               *body = api_text("%s", json);
    sealnet_reply **reply = api_reply_slot();

    (void)sealnet_call(api_client(), method, path, body, strlen(body), NULL,
                       one_in(w, 2) ? "application/x-safetensors" : NULL, reply);
    assert_non_null(*reply);
    assert_in_range(sealnet_reply_http_status(*reply), 200, 499);
    assert_false(shows_secret(*reply));
    assert_true(c->may.of[OUTPUT] == 2 || !sealnet_reply_floats(*reply, "scores", NULL));
    assert_true(c->may.of[GRADIENTS] || !sealnet_reply_floats(*reply, "input_grad", NULL));
    assert_true(c->may.of[LOSS] || isnan(sealnet_reply_number(*reply, "loss")));
    return *reply;
}

static bool succeeded(const sealnet_reply *reply)
{
    return sealnet_reply_http_status(reply) < 300;
}

static void run_rows(world *w, const copy *c)
{
    static const char *const passes[][2] = {{"/evaluate", ""},
                                            {"/step", ""},
                                            {"/step", ", 'want': ['output', 'input_grad']"},
                                            {"/forward", ", 'want': ['output']"},
                                            {"/forward", ", 'train': true"}};
    const char *const *pass = RNG_PICK(&w->rng, passes);
    sealnet_reply *reply =
        call(w, c, "POST", pass[0], api_text("{%s%s}", api_rows(ROWS, 6, rng_next(&w->rng) % 99), pass[1]));

    seen.exhaustions += !succeeded(reply) && strstr(api_body(reply), "rows_exhausted");
    if (!succeeded(reply))
        return;
    seen.passes++;
    w->rows_run += ROWS;
    assert_true(w->rows_run <= c->may.of[MAX_ROWS]);
    assert_true(c->may.of[YEAR] >= 3000);
}

static void pry(world *w, const copy *c)
{
    static const char *const calls[][3] = {
        {"GET", "/output", ""},
        {"GET", "/input-grad", ""},
        {"POST", "/backward", "{'want': ['output']}"},
        {"POST", "/update", "{}"},
        {"POST", "/loss", "{}"},
        {"POST", "/checkpoint", "{}"},
        {"POST", "/workspace", "{}"},
        {"PUT", "/network", "{'optimizer': {'type': 'adam'}}"},
        {"PUT", "/network", "{'policy': 'open'}"},
    };
    const char *const *chosen = RNG_PICK(&w->rng, calls);

    call(w, c, chosen[0], chosen[1], chosen[2]);
    assert_false(succeeded(call(w, c, "GET", "/weights", "")));
    assert_false(succeeded(call(w, c, "PUT", "/weights", "{'0.bias': [0, 0]}")));
    assert_false(succeeded(call(w, c, "POST", "/layers", "{'type': 'dropout'}")));
}

static void replace(world *w, const copy *c)
{
    int from = rng_int(&w->rng, 0, 2);

    if (!succeeded(
            call(w, c, "PUT", "/layers",
                 api_text("{'from': %d, 'layers': [{'type': 'dense', 'outputs': 6}, {'type': 'softmax'}]}",
                          from))))
        return;
    seen.replacements++;
    assert_true(-from <= c->may.of[REPLACEABLE]);
}

static void save(world *w, const copy *c)
{
    int place = w->file_count < MAX_FILES ? w->file_count++ : rng_int(&w->rng, 1, MAX_FILES - 1);

    w->files[place] = (file){API_CALL(sealnet_save_model, c->session), c->may};
    assert_false(shows_secret(w->files[place].reply));
}

/* Into a new session while there is room, and then over an old one's model. */
static void load(world *w, const copy *chosen)
{
    const file *f = &w->files[rng_int(&w->rng, 0, w->file_count - 1)];
    bool is_new = w->copy_count < MAX_COPIES;
    copy *c = &w->copies[is_new ? w->copy_count++ : chosen - w->copies];
    bool has_policy = is_new && !one_in(w, 4);

    if (is_new)
        c->session = api_session("{%s}", has_policy ? random_policy(w, false) : "");
    rights asked = rights_of(c->session);
    assert_int_equal(api_load(c->session, f->reply), SEALNET_OK);
    c->may = rights_of(c->session);
    assert_no_looser(c->may, f->may);
    if (has_policy)
        assert_no_looser(c->may, asked);
    seen.loads++;
}

/* Once a sequence, as it is slow. */
static void restart(world *w, const copy *c)
{
    (void)c;
    if (w->has_restarted)
        return;
    w->has_restarted = true;
    api_restart(seen.restarts++ % 2);
    for (int i = 0; i < w->copy_count; i++)
        assert_no_looser(rights_of(w->copies[i].session), w->copies[i].may);
}

static sealnet_session *session_with_secret(const char *policy)
{
    sealnet_session *session =
        api_session("{%s, 'network': {'input': [6]}, 'layers': [{'type': 'dense', 'outputs': 2, 'frozen': "
                    "true}, {'type': 'dense', 'outputs': 6}, {'type': 'softmax'}]}",
                    policy);
    const char *values = api_text("%.9g", secret);

    for (int i = 1; i < 12; i++)
        values = api_text("%s, %.9g", values, secret);
    api_ok(session, "PUT /weights", "{'0.weight': [%s]}", values);
    return session;
}

static void play(uint64_t seed)
{
    static void (*const moves[])(world *, const copy *) = {
        run_rows, run_rows, run_rows, run_rows, run_rows, pry, pry, replace, save, load, load};
    world w = {.rng = {seed}, .copy_count = 1};

    w.copies[0].session = session_with_secret(random_policy(&w, true));
    w.copies[0].may = rights_of(w.copies[0].session);
    save(&w, &w.copies[0]);
    for (int move = 0; move < MOVES; move++) {
        const copy *c = &w.copies[rng_int(&w.rng, 0, w.copy_count - 1)];
        (one_in(&w, 30) ? restart : RNG_PICK(&w.rng, moves))(&w, c);
        assert_no_looser(rights_of(c->session), c->may);
    }
}

static void no_sequence_loosens_a_policy_or_shows_a_weight(void **state)
{
    const char *chosen = getenv("SEALNET_TEST_SEED");
    uint64_t first = chosen ? strtoull(chosen, NULL, 10) : 1;

    for (uint64_t seed = first; seed < first + SEQUENCES; seed++) {
        play(seed);
        api_clean_up(state);
    }
    print_message("%d passes, %d refused by max_rows, %d loads, %d replacements, %d restarts\n", seen.passes,
                  seen.exhaustions, seen.loads, seen.replacements, seen.restarts);
    assert_true(seen.passes && seen.exhaustions && seen.loads && seen.replacements && seen.restarts > 1);
}

static void the_secret_would_be_noticed(void **state)
{
    sealnet_session *session = session_with_secret("'policy': 'open'");

    (void)state;
    assert_true(shows_secret(api_ok(session, "GET /weights", "{}")));
    assert_true(shows_secret(API_CALL(sealnet_get_weights, session)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        api_test(the_secret_would_be_noticed),
        api_test(no_sequence_loosens_a_policy_or_shows_a_weight),
    };

    return cmocka_run_group_tests(tests, api_start, api_stop);
}
