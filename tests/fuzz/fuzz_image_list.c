/* darknet's .data files, and its lists of labels and images. Each input is tried as all three. */
#include "client/cli/data/darknet.h"
#include "client/cli/data/darknet_text.h"
#include "tests/fuzz/fuzz.h"

enum { LABELS = 4 };

void fuzz_seeds(void)
{
    fuzz_seed(sn_text_bytes("# job\nclasses = 10\ntrain = \"a b.list\" # all\nvalid=v\nlabels=l\ntop=2\n"));
    fuzz_seed(sn_text_bytes("c0\nc1\nc10\ncat\n\n 'i/t_c0.png',,\ni/t_c10.JPG\ni/none.png"));
}

static void try_data(sn_bytes input)
{
    darknet_data data;
    if (darknet_data_parse(&data, input, "fuzz.data")) {
        for (darknet_key key = 0; key < DARKNET_KEYS; key++)
            REQUIRE(!data.values[key].text == !data.values[key].line);
        REQUIRE(!data.values[DARKNET_CLASSES].text == !data.values[DARKNET_CLASSES].number);
    }
    darknet_data_free(&data);
}

/* The fast search must agree with darknet's, which is strstr. */
static void try_path(const json_t *names, const char *path)
{
    darknet_labels labels;
    int32_t found[2];
    size_t expected = 0;
    REQUIRE(darknet_labels_start(&labels, names));
    for (size_t i = 0; i < json_array_size(names); i++)
        expected += strstr(path, json_string_value(json_array_get(names, i))) != NULL;
    size_t count = darknet_labels_find(&labels, path, found);
    REQUIRE(count == (expected < 2 ? expected : 2));
    for (size_t i = 0; i < count; i++)
        REQUIRE(strstr(path, json_string_value(json_array_get(names, found[i]))));
    darknet_labels_free(&labels);
}

/* The first distinct lines are the labels. */
static void try_list(sn_bytes input)
{
    json_t *names = json_array(), *seen = json_object();
    for (darknet_lines lines = {.rest = sn_reader_of(input)}; darknet_next_line(&lines);) {
        size_t length = strlen(lines.text);
        REQUIRE(lines.number <= input.size && !strchr(lines.text, '\n'));
        if (json_array_size(names) == LABELS)
            try_path(names, lines.text);
        else if (length && length <= NAME_MAX && !json_object_get(seen, lines.text) &&
                 json_object_set_new(seen, lines.text, json_null()) == 0)
            json_array_append_new(names, json_string(lines.text));
    }
    json_decref(names);
    json_decref(seen);
}

void fuzz_one(sn_bytes input)
{
    darknet_format_of(input);
    try_data(input);
    try_list(input);
}
