/* Images, folders of them, and darknet's lists, through table_open. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "client/cli/data/darknet.h"
#include "client/cli/data/image.h"
#include "client/cli/files.h"
#include "tests/client/pictures.h"
#include "tests/client/shell.h"

static table opened;
static char said[4096]; /* by the last table_open */
static uint8_t row[3 * 64 * 64];

#define SHAPE(c, h, w) ((table_options){.input = {3, {c, h, w}}})
#define DOT SHAPE(1, 1, 1)
#define BYTES(...) ((const uint8_t[]){__VA_ARGS__})

static bool try_open(const char *path, table_options options)
{
    int saved = dup(STDERR_FILENO), log = open("said", O_RDWR | O_CREAT | O_TRUNC, 0600);
    dup2(log, STDERR_FILENO);
    table_close(&opened);
    bool ok = table_open(&opened, path, &options);
    dup2(saved, STDERR_FILENO);
    memset(said, 0, sizeof said);
    assert_true(pread(log, said, sizeof said - 1, 0) >= 0);
    close(log);
    close(saved);
    return ok;
}

static const uint8_t *read_first(const char *path, table_options options)
{
    if (!try_open(path, options))
        check_fail("%s", said);
    assert_true(opened.read_row(&opened, 0, row));
    return row;
}

static void expect_error(const char *path, table_options options, const char *message)
{
    assert_false(try_open(path, options));
    assert_contains(said, message);
}

/* Gives each row of one-pixel images as "pixel=class ". */
static const char *listing(const char *path, table_options options)
{
    static char text[512];
    size_t used = 0;
    read_first(path, options);
    for (size_t i = 0; i < opened.rows; i++) {
        assert_true(opened.read_row(&opened, i, row));
        const char *name =
            opened.labels ? json_string_value(json_array_get(opened.classes, opened.labels[i])) : "";
        used += snprintf(text + used, sizeof text - used, "%d=%s ", *row, name);
    }
    return text;
}

static void write_dot(const char *path, uint8_t value)
{
    run("mkdir -p \"$(dirname '%s')\"", path);
    write_png(path, (picture){1, 1, .samples = &value});
}

static void every_kind_of_png_gives_its_values(void **state)
{
    (void)state;
    static const png_color palette[] = {{10, 20, 30}, {40, 50, 60}};
    const struct {
        picture source;
        uint8_t planes[6];
    } cases[] = {
        {{.samples = BYTES(0, 1), .depth = 1}, {0, 255, 0, 255, 0, 255}},
        {{.samples = BYTES(1, 2), .depth = 2}, {85, 170, 85, 170, 85, 170}},
        {{.samples = BYTES(1, 14), .depth = 4}, {17, 238, 17, 238, 17, 238}},
        {{.samples = BYTES(7, 128)}, {7, 128, 7, 128, 7, 128}},
        {{.samples = BYTES(0, 255, 128, 128), .depth = 16}, {1, 128, 1, 128, 1, 128}},
        {{.samples = BYTES(0, 9), .first_is_clear = true}, {255, 9, 255, 9, 255, 9}},
        {{.samples = BYTES(0, 51, 9, 255), .colour_type = PNG_COLOR_TYPE_GA}, {204, 9, 204, 9, 204, 9}},
        {{.samples = BYTES(1, 2, 3, 4, 5, 6), .colour_type = PNG_COLOR_TYPE_RGB}, {1, 4, 2, 5, 3, 6}},
        {{.samples = BYTES(1, 2, 3, 0, 4, 5, 6, 255), .colour_type = PNG_COLOR_TYPE_RGBA},
         {255, 4, 255, 5, 255, 6}},
        {{.samples = BYTES(1, 0), .colour_type = PNG_COLOR_TYPE_PALETTE, .depth = 1, .palette = palette},
         {40, 10, 50, 20, 60, 30}},
        {{.samples = BYTES(1, 0),
          .colour_type = PNG_COLOR_TYPE_PALETTE,
          .depth = 1,
          .palette = palette,
          .first_is_clear = true},
         {40, 255, 50, 255, 60, 255}},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        picture source = cases[i / 2].source;
        source.width = 2;
        source.height = 1;
        source.interlaced = i % 2;
        write_png("misnamed.jpg", source);
        assert_memory_equal(read_first("misnamed.jpg", SHAPE(3, 1, 2)), cases[i / 2].planes, 6);
    }
}

static void every_kind_of_jpeg_gives_its_colour(void **state)
{
    (void)state;
    static const struct {
        J_COLOR_SPACE space;
        size_t channels;
        uint8_t stored[4], rgb[3];
    } cases[] = {{JCS_GRAYSCALE, 1, {90}, {90, 90, 90}},
                 {JCS_RGB, 3, {200, 100, 30}, {200, 100, 30}},
                 {JCS_CMYK, 4, {250, 100, 0, 204}, {200, 80, 0}}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        for (size_t at = 0; at < sizeof row; at++)
            row[at] = cases[i / 2].stored[at % cases[i / 2].channels];
        write_jpeg("a.jpg", (picture){50, 37, row, .space = cases[i / 2].space, .interlaced = i % 2});
        read_first("a.jpg", SHAPE(3, 2, 2));
        for (size_t at = 0; at < 12; at++)
            assert_true(abs(row[at] - cases[i / 2].rgb[at / 4]) <= 2);
    }
}

static void every_orientation_comes_upright(void **state)
{
    (void)state;
    /* How a camera stores the picture 123/456. */
    static const char *const stored[] = {"123456", "321654", "654321", "456123",
                                         "142536", "362514", "635241", "415263"};
    for (int i = 0; i < 16; i++) {
        uint8_t samples[6];
        for (size_t at = 0; at < 6; at++)
            samples[at] = (uint8_t)(40 * (stored[i / 2][at] - '0'));
        picture source = {i < 8 ? 3 : 2, i < 8 ? 2 : 3, samples, i / 2 + 1, .space = JCS_GRAYSCALE};
        (i % 2 ? write_png : write_jpeg)("turned", source);
        read_first("turned", (table_options){0});
        assert_string_equal(shape_format(&opened.shape).text, "[1, 2, 3]");
        for (int at = 0; at < 6; at++)
            assert_true(abs(row[at] - 40 * (at + 1)) <= 2);
    }
}

static void images_are_fitted_to_the_input(void **state)
{
    (void)state;
    write_png("a.png",
              (picture){3, 1, BYTES(255, 0, 0, 0, 255, 0, 0, 0, 255), .colour_type = PNG_COLOR_TYPE_RGB});
    assert_memory_equal(read_first("a.png", SHAPE(1, 1, 3)), BYTES(76, 150, 29), 3);
    assert_memory_equal(read_first("a.png", SHAPE(3, 1, 1)), BYTES(0, 255, 0), 3);
    assert_memory_equal(read_first("a.png", (table_options){.input = {1, {3}}}), BYTES(76, 150, 29), 3);
    expect_error("a.png", SHAPE(2, 1, 3), "input of [2, 1, 3]");
    expect_error("a.png", (table_options){.input = {1, {7}}}, "input of [7]");
    write_png("a.png", (picture){2, 1, .samples = BYTES(0, 200)});
    assert_memory_equal(read_first("a.png", SHAPE(1, 2, 4)), BYTES(0, 50, 150, 200, 0, 50, 150, 200), 8);

    for (size_t at = 0; at < sizeof row; at++) /* stripes, which sampling would turn black or white */
        row[at] = at % 4 ? 0 : 200;
    write_png("a.png", (picture){64, 64, .samples = row});
    assert_int_equal(read_first("a.png", SHAPE(1, 4, 4))[5], 50);
}

static void fitting_keeps_flat_colour_and_copies_at_full_size(void **state)
{
    (void)state;
    test_rng rng = {5};
    for (int trial = 0; trial < 300; trial++) {
        image source = {{1, rng_int(&rng, 1, 40), rng_int(&rng, 1, 40)}, .orientation = 1};
        size_t count = source.size.height * source.size.width;
        source.pixels = check_alloc(count, 1);
        rng_bytes(&rng, source.pixels, count);
        assert_true(image_fit(row, source.size, &source));
        assert_memory_equal(row, source.pixels, count);

        image_size size = {3, rng_int(&rng, 1, 40), rng_int(&rng, 1, 40)};
        memset(source.pixels, *source.pixels, count);
        source.orientation = rng_int(&rng, 1, 8);
        assert_true(image_fit(row, size, &source));
        for (size_t at = 0; at < 3 * size.height * size.width; at++)
            assert_int_equal(row[at], *source.pixels);
        image_free(&source);
    }
}

static bool decodes(sn_bytes file)
{
    image decoded;
    bool ok = image_decode(&decoded, file, 1);
    image_free(&decoded);
    return ok;
}

static void every_truncation_is_refused(void **state)
{
    (void)state;
    rng_bytes(&(test_rng){1}, row, sizeof row);
    for (int i = 0; i < 4; i++) {
        sn_buffer file = {0};
        (i < 2 ? write_png : write_jpeg)("whole", (picture){17, 17, row, 6, i % 2, .space = JCS_GRAYSCALE});
        assert_true(read_file(&file, "whole", 1 << 20) && decodes(sn_buffer_bytes(&file)));
        for (size_t size = 0; size < file.size; size++)
            assert_false(decodes((sn_bytes){file.data, size}));
        sn_buffer_free(&file);
    }
}

static void padding_passes_but_damage_and_vast_sizes_do_not(void **state)
{
    (void)state;
    write_jpeg("a.jpg", (picture){16, 16, row, .space = JCS_GRAYSCALE});
    run("(head -c -2 a.jpg; head -c 99 /dev/zero; tail -c 2 a.jpg; echo trailer) >padded.jpg\n"
        "(head -c -2 a.jpg; seq 99; tail -c 2 a.jpg) >astray.jpg");
    read_first("padded.jpg", DOT);
    expect_error("astray.jpg", DOT, "astray.jpg: this JPEG is damaged");

    sn_buffer file = {0};
    write_dot("a.png", 1);
    assert_true(read_file(&file, "a.png", 1 << 20));
    memcpy(file.data + 16, BYTES(0, 1, 0, 0, 0, 1, 0, 0), 8);
    write_bytes("vast.png", file.data, file.size);
    expect_error("vast.png", DOT, "CRC error");
    uint32_t sum = __builtin_bswap32((uint32_t)crc32(0, file.data + 12, 17));
    memcpy(file.data + 29, &sum, sizeof sum);
    write_bytes("vast.png", file.data, file.size);
    expect_error("vast.png", DOT, "vast.png: it has 65536 x 65536 pixels");
    sn_buffer_free(&file);
}

static void folders_are_classes_and_strays_are_skipped(void **state)
{
    (void)state;
    write_dot("pets/dog/b.PNG", 4);
    write_dot("pets/dog/a/deep/no extension", 3);
    write_dot("pets/cat/x.png", 2);
    write_dot("pets/Zebra/x.png", 1);
    write_dot("pets/__MACOSX/cat/x.png", 9);
    run("cd pets; mkdir empty; echo x | tee .DS_Store notes.txt cat/._x.png cat/Thumbs.db cat/y.gif\n"
        "touch cat/zero.png; mkfifo cat/pipe; ln -s .. cat/up; ln -s ../.. cat/above; ln -s self cat/self");
    assert_string_equal(listing("pets", DOT), "1=Zebra 2=cat 3=dog 4=dog ");
    assert_contains(said, "skipped 12 stray");
    assert_string_equal(strchr(said, '\n'), "\n");
    assert_string_equal(opened.row_name(&opened, 3), "pets/dog/b.PNG");
    assert_string_equal(listing("pets/", (table_options){.use = TABLE_UNLABELLED}), "1= 2= 3= 4= ");
    assert_string_equal(listing("pets/Zebra", DOT), "1= ");

    json_t *known = json_pack("[ssss]", "dog", "eel", "zebra", "cat");
    assert_string_equal(listing("pets", (table_options){.classes = known}), "1=zebra 2=cat 3=dog 4=dog ");
    assert_int_equal(opened.labels[0], 2);
    json_array_remove(known, 3);
    expect_error("pets", (table_options){.classes = known}, "pets/cat: the model has no class \"cat\"");
    json_decref(known);

    run("head -c 60 pets/cat/x.png >pets/dog/cut.png; echo '<html>' >pets/dog/page.jpg");
    expect_error("pets", DOT, "pets/dog/cut.png: this PNG is damaged: it is cut short");
    assert_contains(said, "pets/dog/page.jpg: it is not a PNG or JPEG");
    expect_error("pets/empty", DOT, "holds no PNG or JPEG");
}

static void numbers_sort_by_value_and_the_wrong_folder_is_refused(void **state)
{
    (void)state;
    write_dot("zip/set/train/10/x.png", 10);
    write_dot("zip/set/train/9/x.png", 9);
    write_dot("zip/set/test/9/x.png", 9);
    assert_string_equal(listing("zip/set/train", DOT), "9=9 10=10 ");
    expect_error("zip/set", DOT, "not classes");
    expect_error("zip", DOT, "one class, \"set\"");
}

/* Saves each of the job's text files through the filter `saver`. */
static void write_job(const char *saver)
{
    run("cd job; save() { printf \"$2\" | (%s) >$1; }\n"
        "save x.data '# a job\\nclasses= 3\\ntrain  = job/train.list\\nvalid=valid.list\\nlabels = labels\\n"
        "names = names\\nbackup = out # here\\ntop=2\\neval = other\\n'\n"
        "save train.list 'job/i/t_0_c2.png\\njob/i/t_1_c0.png\\n'; save valid.list 'i/t 2_c1.png\\n'\n"
        "save labels 'c0\\nc1\\nc2\\n'; save names 'crane\\ncrane\\ncafé\\n'",
        saver);
}

static int make_job(void **state)
{
    (void)state;
    write_dot("job/i/t_0_c2.png", 5);
    write_dot("job/i/t_1_c0.png", 6);
    write_dot("job/i/t 2_c1.png", 7);
    write_job("cat");
    return 0;
}

static void a_darknet_job_reads_alike_however_it_is_saved(void **state)
{
    (void)state;
    static const char *const savers[] = {
        "printf '\\357\\273\\277'; sed 's/$/\\r/'",
        "tr '\\n' '\\r'",
        "iconv -f UTF-8 -t UTF-16",
        "iconv -f UTF-8 -t CP1252",
        "head -c -1",
        "sed 's/.*/\\n  & \\t/'",
        "sed 's/.*/\"&\",,/'",
        "tr / '\\\\'",
        "cat",
    };
    for (size_t i = 0; i < COUNT_OF(savers); i++) {
        write_job(savers[i]);
        assert_string_equal(listing("job/x.data", DOT), "5=café 6=crane ");
        assert_string_equal(listing("job/x.data", (table_options){.use = TABLE_UNLABELLED}), "7= ");
        assert_string_equal(listing("job/train.list", DOT), "5= 6= ");
    }
    darknet_data data;
    assert_true(darknet_is_data_file("job/x.data") && !darknet_is_data_file("job/train.list"));
    assert_true(darknet_data_read(&data, "job/x.data"));
    assert_string_equal(data.values[DARKNET_BACKUP].text, "out");
    assert_int_equal(data.values[DARKNET_TOP].number, 2);
    table_close(&opened);
    assert_true(darknet_open_list(&opened, &data, darknet_held_out_list(&data), &DOT));
    assert_string_equal(json_string_value(json_array_get(opened.classes, opened.labels[0])), "crane (c1)");
    darknet_data_free(&data);

    json_t *known = json_pack("[ss]", "c2", "c0");
    assert_string_equal(listing("job/train.list", (table_options){.classes = known}), "5=c2 6=c0 ");
    assert_string_equal(listing("job/x.data", (table_options){.classes = known}), "5=c2 6=c0 ");
    json_decref(known);
}

static void a_broken_darknet_job_is_refused_by_file_and_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"cp i/t_0_c2.png i/x.png; echo i/x.png >>train.list", "job/train.list:3: no class's label"},
        {"cp i/t_0_c2.png i/c1c2.png; echo i/c1c2.png >>train.list",
         "job/train.list:3: the labels \"c1\" and \"c2\""},
        {"echo gone_c1.png >>train.list", "job/train.list:3: cannot find gone_c1.png"},
        {"seq -s '' 2000 >>train.list", "job/train.list:3: this line is too long"},
        {": >train.list", "job/train.list lists no image"},
        {"rm labels", "job/x.data:5: cannot find labels"},
        {"echo c0 >>labels", "job/labels:4: \"c0\" is also on line 1"},
        {"echo c3 >>labels", "job/x.data:5: job/labels names 4 classes, but there are 3"},
        {"sed -i 's/= 3/= 3x/' x.data", "job/x.data:2: classes must be a whole number"},
        {"echo train=other >>x.data", "job/x.data:10: train has another value on line 3"},
        {"echo train other >>x.data", "job/x.data:10: expected key = value"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_job("cat");
        run("cd job; %s", cases[i][0]);
        expect_error("job/x.data", DOT, cases[i][1]);
    }
}

/* The files sort as 1, 10, 2. Each has one bright pixel, whose place a lone dropout layer gives as its class.
 */
static void a_table_labels_images_by_their_names(void **state)
{
    (void)state;
    run(HELPERS
        "mkdir scans; api '' -d '{\"policy\": \"open\", \"network\": {\"input\": [1, 1, 3]}, \"layers\": "
        "[{\"type\": \"dropout\"}, {\"type\": \"softmax\"}]}' | jq -r .id >id");
    write_png("scans/1.png", (picture){3, 1, .samples = BYTES(255, 0, 0)});
    write_png("scans/2.png", (picture){3, 1, .samples = BYTES(0, 255, 0)});
    write_png("scans/10.png", (picture){3, 1, .samples = BYTES(0, 0, 255)});
    static const char *const tables[] = {
        "file,label 1.png,0 2.png,1 10.png,2", "id,label 10,2 2,1 1,0 11,0",
        "by,label,path me,0,./scans/1.png me,1,scans/2.png me,2,scans/10.png", "label 0 2 1"};
#define EVALUATE_SCANS " >l.csv; sealnet evaluate --session $(<id) --data scans --labels l.csv --json"
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        run("printf '%%s\\n' %s" EVALUATE_SCANS " | jq -e '.correct == 3'", tables[i]);
    assert_contains(expect_exit(1, "printf '%%s\\n' id,label 1,0 2,1 3,2" EVALUATE_SCANS)->err,
                    "no row that names scans/10.png");
    assert_contains(expect_exit(1, "printf '%%s\\n' id,label 1,0 1,1 2,2" EVALUATE_SCANS)->err,
                    "l.csv:3: column 1 (id): \"1\" names the same image");
    run("sealnet sessions delete $(<id)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_png_gives_its_values),
        cmocka_unit_test(every_kind_of_jpeg_gives_its_colour),
        cmocka_unit_test(every_orientation_comes_upright),
        cmocka_unit_test(images_are_fitted_to_the_input),
        cmocka_unit_test(fitting_keeps_flat_colour_and_copies_at_full_size),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(padding_passes_but_damage_and_vast_sizes_do_not),
        cmocka_unit_test(folders_are_classes_and_strays_are_skipped),
        cmocka_unit_test(numbers_sort_by_value_and_the_wrong_folder_is_refused),
        cmocka_unit_test(a_table_labels_images_by_their_names),
        cmocka_unit_test_setup(a_darknet_job_reads_alike_however_it_is_saved, make_job),
        cmocka_unit_test_setup(a_broken_darknet_job_is_refused_by_file_and_line, make_job),
    };
    return cmocka_run_group_tests(tests, shell_setup, test_daemon_teardown);
}
