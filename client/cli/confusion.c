#include "client/cli/confusion.h"

#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/report.h"

/* Names come last on a line, so that no script's width can upset the columns. */
enum { MATRIX_CLASSES = 20, LISTED_CLASSES = 100, LISTED_EXTREMES = 20, NAME_BYTES = 60 };

typedef struct {
    size_t actual, predicted, rows;
} cell;

typedef struct {
    size_t rows, correct, predictions;
} tally;

struct confusion {
    json_t *names;
    void *cells; /* a search tree of the cells that are not empty */
    size_t classes;
    tally tallies[];
};

/* The highest scores offered so far, highest first. The earlier wins a tie. */
typedef struct {
    struct {
        double score;
        const void *item;
    } places[LISTED_EXTREMES];
    size_t size, offered;
} ranking;

static void ranking_offer(ranking *top, double score, const void *item)
{
    size_t at = top->size;
    top->offered++;
    while (at > 0 && top->places[at - 1].score < score)
        at--;
    if (at == LISTED_EXTREMES)
        return;
    top->size += top->size < LISTED_EXTREMES;
    memmove(top->places + at + 1, top->places + at, (top->size - at - 1) * sizeof *top->places);
    top->places[at].score = score;
    top->places[at].item = item;
}

static int compare_cells(const void *first, const void *second)
{
    const cell *a = first, *b = second;
    if (a->actual != b->actual)
        return a->actual < b->actual ? -1 : 1;
    return (a->predicted > b->predicted) - (a->predicted < b->predicted);
}

static cell *find_cell(const confusion *self, size_t actual, size_t predicted)
{
    cell *const *found = tfind(&(cell){actual, predicted, 0}, &self->cells, compare_cells);
    return found ? *found : NULL;
}

/* A tree walk passes a node up to three times. Gives its cell once, in order. */
static const cell *visited_cell(const void *node, VISIT visit)
{
    return visit == postorder || visit == leaf ? *(const cell *const *)node : NULL;
}

confusion *confusion_new(size_t classes, json_t *names)
{
    confusion *self = classes < INT32_MAX ? calloc(1, sizeof *self + classes * sizeof(tally)) : NULL;
    if (!self) {
        note("out of memory");
        return NULL;
    }
    self->classes = classes;
    self->names = json_incref(names);
    return self;
}

bool confusion_add(confusion *self, size_t actual, size_t predicted)
{
    if (actual >= self->classes || predicted >= self->classes)
        return fail("there is no class %zu among %zu", actual > predicted ? actual : predicted,
                    self->classes);
    cell *pair = find_cell(self, actual, predicted);
    if (!pair) {
        if (!(pair = malloc(sizeof *pair)))
            return fail_memory();
        *pair = (cell){actual, predicted, 0};
        if (!tsearch(pair, &self->cells, compare_cells)) {
            free(pair);
            return fail_memory();
        }
    }
    pair->rows++;
    self->tallies[actual].rows++;
    self->tallies[actual].correct += actual == predicted;
    self->tallies[predicted].predictions++;
    return true;
}

void confusion_free(confusion *self)
{
    if (!self)
        return;
    tdestroy(self->cells, free);
    json_decref(self->names);
    free(self);
}

static double accuracy(const tally *counts)
{
    return (double)counts->correct / (double)counts->rows;
}

/* Prints `lead` and the class's name, if it has one. */
static void print_name(const confusion *self, size_t id, const char *lead, FILE *out)
{
    const char *name = json_string_value(json_array_get(self->names, id));
    if (!name)
        return;
    char start[NAME_BYTES + 1] = "";
    size_t size = strnlen(name, NAME_BYTES);
    while (size > 0 && (name[size] & 0xC0) == 0x80)
        size--;
    memcpy(start, name, size);
    fputs(lead, out);
    put_text(out, start);
    fputs(name[size] ? "..." : "", out);
}

static void print_class(const confusion *self, const tally *counts, FILE *out)
{
    size_t id = counts - self->tallies;
    fprintf(out, "%5zu %9zu %9zu %8.2f%%", id, counts->rows, counts->correct, 100 * accuracy(counts));
    print_name(self, id, "  ", out);
    putc('\n', out);
}

static void print_classes(const confusion *self, FILE *out)
{
    const tally *end = self->tallies + self->classes;
    ranking worst = {0};
    for (const tally *counts = self->tallies; counts < end; counts++)
        if (counts->rows)
            ranking_offer(&worst, -accuracy(counts), counts);
    bool lists_all = worst.offered <= LISTED_CLASSES;
    if (!lists_all)
        fprintf(out, "The %zu least accurate of %zu classes (--json gives all):\n", worst.size,
                worst.offered);
    fprintf(out, "class      rows   correct  accuracy%s\n", json_array_size(self->names) ? "  name" : "");
    for (const tally *counts = self->tallies; lists_all && counts < end; counts++)
        if (counts->rows)
            print_class(self, counts, out);
    for (size_t i = 0; !lists_all && i < worst.size; i++)
        print_class(self, worst.places[i].item, out);
}

static void print_matrix(const confusion *self, const size_t *shown, size_t count, FILE *out)
{
    size_t largest = shown[count - 1];
    for (size_t i = 0; i < count; i++)
        if (self->tallies[shown[i]].rows > largest)
            largest = self->tallies[shown[i]].rows;
    int width = snprintf(NULL, 0, "%zu", largest) + 1;

    fputs("\nConfusion matrix (true class down, predicted class across):\n      ", out);
    for (size_t i = 0; i < count; i++)
        fprintf(out, " %*zu", width, shown[i]);
    for (size_t row = 0; row < count; row++) {
        fprintf(out, "\n%5zu ", shown[row]);
        for (size_t column = 0; column < count; column++) {
            const cell *pair = find_cell(self, shown[row], shown[column]);
            if (pair)
                fprintf(out, " %*zu", width, pair->rows);
            else
                fprintf(out, " %*s", width, ".");
        }
        print_name(self, shown[row], "  ", out);
    }
    putc('\n', out);
}

static void rank_mistake(const void *node, VISIT visit, void *commonest)
{
    const cell *pair = visited_cell(node, visit);
    if (pair && pair->actual != pair->predicted)
        ranking_offer(commonest, (double)pair->rows, pair);
}

static void print_mistakes(const confusion *self, FILE *out)
{
    ranking commonest = {0};
    twalk_r(self->cells, rank_mistake, &commonest);
    if (!commonest.size) {
        fputs("\nNo class was taken for another.\n", out);
        return;
    }
    fprintf(out, "\nThe commonest confusions, %zu of %zu (--json gives all):\n", commonest.size,
            commonest.offered);
    fputs("     rows  true -> predicted\n", out);
    for (size_t i = 0; i < commonest.size; i++) {
        const cell *pair = commonest.places[i].item;
        fprintf(out, "%9zu  %zu", pair->rows, pair->actual);
        print_name(self, pair->actual, " ", out);
        fprintf(out, " -> %zu", pair->predicted);
        print_name(self, pair->predicted, " ", out);
        putc('\n', out);
    }
}

void confusion_print(const confusion *self, FILE *out)
{
    size_t seen[MATRIX_CLASSES + 1], count = 0;
    for (size_t id = 0; id < self->classes && count <= MATRIX_CLASSES; id++)
        if (self->tallies[id].rows || self->tallies[id].predictions)
            seen[count++] = id;
    if (!count)
        return;
    print_classes(self, out);
    if (count <= MATRIX_CLASSES)
        print_matrix(self, seen, count, out);
    else
        print_mistakes(self, out);
}

static void list_cell(const void *node, VISIT visit, void *list)
{
    const cell *pair = visited_cell(node, visit);
    if (pair)
        json_array_append_new(list, json_pack("{sIsIsI}", "true", (json_int_t)pair->actual, "predicted",
                                              (json_int_t)pair->predicted, "rows", (json_int_t)pair->rows));
}

json_t *confusion_to_json(const confusion *self)
{
    json_t *classes = json_array(), *cells = json_array();
    for (size_t i = 0; i < self->classes; i++) {
        const tally *counts = self->tallies + i;
        if (counts->rows)
            json_array_append_new(
                classes, json_pack("{sIsO*sIsIsf}", "class", (json_int_t)i, "name",
                                   json_array_get(self->names, i), "rows", (json_int_t)counts->rows,
                                   "correct", (json_int_t)counts->correct, "accuracy", accuracy(counts)));
    }
    twalk_r(self->cells, list_cell, cells);
    return json_pack("{soso}", "per_class", classes, "confusion", cells);
}
