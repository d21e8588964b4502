/* Datasets on disk: crashes, a full disk, damage, backups and the rotation of keys. */
#include <sys/resource.h>
#include <unistd.h>

#include "server/common/row_file.h"
#include "server/common/sanitizers.h"
#include "server/common/system.h"
#include "tests/daemon/dataset_calls.h"

enum { RECORD = PATTERN_WIDTH + 36 };

static test_dataset filled_dataset(const test_daemon *daemon, size_t rows)
{
    const test_dataset dataset = dataset_create(daemon, daemon->token, "{" BUDGET "}");

    http_finish(dataset_begin_pattern(&dataset, 0, rows), 200);
    return dataset;
}

static void expect_unreadable(const test_dataset *dataset, const char *code)
{
    sn_buffer rows = {0};

    assert_string_equal(dataset_decrypt(&rows, dataset), code);
    sn_buffer_free(&rows);
}

static void a_crash_in_an_append_keeps_all_of_it_or_none(void **state)
{
    enum { PIECE = 8000 };
    const test_dataset d = filled_dataset(*state, 10);
    int64_t rows = 10;

    for (int round = 0; round < 2; round++) {
        const int64_t size = dataset_file_size(&d);
        const int call = dataset_begin_pattern(&d, (size_t)rows, PIECE);
        for (int wait = 0; dataset_file_size(&d) == size && wait < 200000; wait++)
            usleep(100);
        crash_and_restart(*state);
        close(call);
        if (reply_integer(dataset_show(&d), "rows") != rows)
            rows += PIECE;
        dataset_expect_pattern(&d, (size_t)rows);
    }
    http_finish(dataset_begin_pattern(&d, (size_t)rows, 3), 200);
    crash_and_restart(*state);
    dataset_expect_pattern(&d, (size_t)rows + 3);
}

/* The store is put back to before an append, as a crash between the file and the commit leaves it. */
static void rows_written_again_get_new_nonces(void **state)
{
    const test_dataset d = filled_dataset(*state, 1), gone = filled_dataset(*state, 1);

    http_finish(dataset_begin_pattern(&d, 1, 1), 200);
    sn_buffer first = file_read(dataset_file(&d));
    test_daemon_stop(*state);
    store_edit(*state, textf("UPDATE datasets SET rows = 1, bytes = bytes - %d WHERE id = '%s';"
                             "DELETE FROM datasets WHERE id = '%s'",
                             RECORD, d.id, gone.id));
    test_daemon_restart(*state);
    assert_int_equal(dataset_file_size(&gone), -1);
    dataset_expect_pattern(&d, 1);
    http_finish(dataset_begin_pattern(&d, 1, 1), 200);
    dataset_expect_pattern(&d, 2);

    sn_buffer second = file_read(dataset_file(&d));
    int alike = 0;
    for (size_t i = first.size - RECORD; i < first.size; i++)
        alike += first.data[i] == second.data[i];
    assert_in_range(alike, 0, RECORD / 20);
    sn_buffer_free(&first);
    sn_buffer_free(&second);
}

static void a_full_disk_refuses_the_whole_append(void **state)
{
    const test_daemon *daemon = *state;
    const test_dataset d = filled_dataset(daemon, 10);
    struct rlimit usual;

    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(prlimit(daemon->pid, RLIMIT_FSIZE, &(struct rlimit){900000, usual.rlim_max}, NULL), 0);
    assert_string_equal(reply_text(http_finish(dataset_begin_pattern(&d, 10, 1000), 503), "code"),
                        "disk_full");
    dataset_expect_pattern(&d, 10);
    assert_int_equal(prlimit(daemon->pid, RLIMIT_FSIZE, &usual, NULL), 0);
    http_finish(dataset_begin_pattern(&d, 10, 1000), 200);
    dataset_expect_pattern(&d, 1010);
}

static void any_changed_byte_or_moved_row_shows(void **state)
{
    const test_dataset d = filled_dataset(*state, 3);
    sn_buffer file = file_read(dataset_file(&d));
    uint8_t *records = file.data + SN_ROW_FILE_HEADER;
    test_rng rng = {7};

    for (int round = 0; round < 60; round++) {
        /* The header, the first salt and the last tag, and then anywhere. */
        const size_t at = round < 32   ? (size_t)round
                          : round < 36 ? file.size - (size_t)(round - 31)
                                       : 32 + rng_next(&rng) % (file.size - 32);
        file.data[at] ^= 0x10;
        file_write(dataset_file(&d), sn_buffer_bytes(&file));
        expect_unreadable(&d, at >= 12 && at < 16 ? "newer_format" : "damaged_dataset");
        file.data[at] ^= 0x10;
    }
    file_write(dataset_file(&d), sn_buffer_bytes(&file));
    dataset_expect_pattern(&d, 3);
    memcpy(records, records + RECORD, RECORD);
    file_write(dataset_file(&d), sn_buffer_bytes(&file));
    expect_unreadable(&d, "damaged_dataset");
    sn_buffer_free(&file);
}

static void a_wrong_file_is_refused_and_left_alone(void **state)
{
    const test_dataset d = filled_dataset(*state, 3), other = filled_dataset(*state, 5);
    sn_buffer own = file_read(dataset_file(&d)), others = file_read(dataset_file(&other));
    const sn_bytes wrong[] = {sn_buffer_bytes(&others), {own.data, own.size - 1}, {own.data, 0}};

    for (size_t i = 0; i <= COUNT_OF(wrong); i++) {
        if (i < COUNT_OF(wrong))
            file_write(dataset_file(&d), wrong[i]);
        else
            assert_int_equal(unlink(dataset_file(&d)), 0);
        if (i == 0)
            test_daemon_restart(*state);
        assert_string_equal(reply_text(http_finish(dataset_begin_pattern(&d, 3, 1), 409), "code"),
                            "damaged_dataset");
        expect_unreadable(&d, "damaged_dataset");
        assert_int_equal(dataset_file_size(&d), i < COUNT_OF(wrong) ? (int64_t)wrong[i].size : -1);
    }
    file_write(dataset_file(&d), sn_buffer_bytes(&own));
    http_finish(dataset_begin_pattern(&d, 3, 1), 200);
    dataset_expect_pattern(&d, 4);

    /* Nor does the other's key come along with its file. */
    test_daemon_stop(*state);
    file_write(dataset_file(&d), sn_buffer_bytes(&others));
    store_edit(*state,
               textf("UPDATE datasets SET wrapped_key = (SELECT wrapped_key FROM datasets WHERE id = '%s')",
                     other.id));
    expect_unreadable(&d, "damaged_dataset");
    shell_expect(*state, "rm \"$S\"/sealnet.db*; \"$D\" --state-dir \"$S\" --listen 127.0.0.1:0", 1,
                 "remove the datasets");
    sn_buffer_free(&own);
    sn_buffer_free(&others);
}

static void retire_oldest_keys(test_daemon *daemon)
{
    test_daemon_stop(daemon);
    shell_expect(daemon, "sed -i 2,3d \"$S/keys\"", 0, "");
    test_daemon_restart(daemon);
}

static void rotation_frees_datasets_from_the_old_keys(void **state)
{
    test_daemon *daemon = *state;
    const test_dataset d = filled_dataset(daemon, 2), lost = filled_dataset(daemon, 2);

    test_daemon_stop(daemon);
    store_edit(daemon, textf("UPDATE datasets SET wrapped_key = 'ff' WHERE id = '%s'", lost.id));
    test_daemon_restart(daemon);
    call_as(daemon, daemon->token, 200, "POST", "/v1/rotate", "");
    retire_oldest_keys(daemon);
    dataset_expect_pattern(&d, 2);
    assert_true(reply_holds(http_finish(dataset_begin_pattern(&lost, 2, 1), 409), "key does not open"));
    dataset_as(&lost, lost.token, 200, "DELETE", "", "");

    /* A crash between the new keys and the datasets, which the next start makes good. */
    test_daemon_stop(daemon);
    shell_expect(daemon, "cp \"$S/sealnet.db\" \"$T\"", 0, "");
    test_daemon_restart(daemon);
    call_as(daemon, daemon->token, 200, "POST", "/v1/rotate", "");
    test_daemon_stop(daemon);
    shell_expect(daemon, "cp \"$T/sealnet.db\" \"$S\"", 0, "");
    test_daemon_restart(daemon);
    retire_oldest_keys(daemon);
    dataset_expect_pattern(&d, 2);
}

static void a_backup_amid_appends_restores_whole_ones(void **state)
{
    enum { PIECE = 200 };
    test_daemon *daemon = *state;
    const test_dataset d = filled_dataset(daemon, PIECE), empty = dataset_create(daemon, daemon->token, "");
    FILE *backup = shell_begin(daemon, "\"$D\" --state-dir \"$S\" --backup \"$T/backup\"");

    for (size_t i = 1; i < 10; i++)
        http_finish(dataset_begin_pattern(&d, i * PIECE, PIECE), 200);
    shell_finish(backup, 0, "");
    test_daemon_stop(daemon);
    shell_expect(daemon, "rm -r \"$S\" && \"$D\" --state-dir \"$S\" --restore \"$T/backup\"", 0, "");
    test_daemon_restart(daemon);
    const int64_t rows = reply_integer(dataset_show(&d), "rows");
    assert_true(rows > 0 && rows % PIECE == 0);
    dataset_expect_pattern(&d, (size_t)rows);
    dataset_append(&empty, 200, TWO_ROWS);
    shell_expect(
        daemon,
        "truncate -s -1 \"$T\"/backup/datasets/*.rows; \"$D\" --state-dir \"$T/new\" --restore \"$T/backup\"",
        1, ".rows is damaged");
    shell_expect(daemon, "ls -A \"$T/new\" | grep .", 1, "");
}

static void the_keeper_does_not_grow_with_a_dataset(void **state)
{
    enum { PIECE = 2000, PIECES = 16 };
    const test_daemon *daemon = *state;

    if (SN_SANITIZED)
        skip();
    const test_dataset d = filled_dataset(daemon, PIECE);
    const size_t before = sn_process_memory(daemon->pid, SN_MEMORY_RESIDENT);
    for (size_t i = 1; i < PIECES; i++)
        http_finish(dataset_begin_pattern(&d, i * PIECE, PIECE), 200);
    assert_in_range(sn_process_memory(daemon->pid, SN_MEMORY_RESIDENT), 1,
                    before + (size_t)dataset_file_size(&d) / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(a_crash_in_an_append_keeps_all_of_it_or_none, NULL),
        DAEMON_TEST(rows_written_again_get_new_nonces, NULL),
        DAEMON_TEST(a_full_disk_refuses_the_whole_append, NULL),
        DAEMON_TEST(any_changed_byte_or_moved_row_shows, NULL),
        DAEMON_TEST(a_wrong_file_is_refused_and_left_alone, NULL),
        DAEMON_TEST(rotation_frees_datasets_from_the_old_keys, NULL),
        DAEMON_TEST(a_backup_amid_appends_restores_whole_ones, NULL),
        DAEMON_TEST(the_keeper_does_not_grow_with_a_dataset, NULL),
    };
    return sn_process_start("test") ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
