/* Times one step of a network on the engine, and each of its nodes. It shows no tensor's value. */
#include <err.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "bench/native/measure.h"
#include "bench/native/subject.h"

static const char usage[] =
    "usage: nodes NETWORK.json [--mode train|train-bf16|infer|bf16|int8] [--rows N] [--threads N]\n"
    "       [--backend NAME] [--seconds S] [--input-gradients] [--json]";

typedef struct {
    bench_setup setup;
    double seconds;
    bool as_json;
} options;

/* The times are those of the fastest step, and are 0 for what never ran. */
typedef struct {
    bench_subject subject;
    nn_plan_info plan;
    double (*nodes)[2], (*this_step)[2]; /* forward, backward */
    double step, update;
    double mark; /* when the latest node finished */
} profile;

static void read_mode(bench_setup *setup, const char *mode)
{
    const bool is_mixed = strcmp(mode, "train-bf16") == 0;

    setup->train = is_mixed || strcmp(mode, "train") == 0;
    setup->dtype = strcmp(mode, "int8") == 0               ? NN_INT8
                   : is_mixed || strcmp(mode, "bf16") == 0 ? NN_BF16
                                                           : NN_F32;
    if (!setup->train && setup->dtype == NN_F32 && strcmp(mode, "infer") != 0)
        errx(2, "%s", usage);
}

static options read_options(int argc, char **argv)
{
    static const struct option flags[] = {
        {"mode", required_argument, NULL, 'm'},    {"rows", required_argument, NULL, 'r'},
        {"threads", required_argument, NULL, 't'}, {"backend", required_argument, NULL, 'b'},
        {"seconds", required_argument, NULL, 's'}, {"input-gradients", no_argument, NULL, 'g'},
        {"json", no_argument, NULL, 'j'},          {0}};
    options chosen = {.setup = {.threads = 2, .train = true}, .seconds = 1};

    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        if (flag == 'm')
            read_mode(&chosen.setup, optarg);
        else if (flag == 'r')
            chosen.setup.rows = (int)bench_positive(optarg);
        else if (flag == 't')
            chosen.setup.threads = (int)bench_positive(optarg);
        else if (flag == 'b')
            chosen.setup.backend = optarg;
        else if (flag == 's')
            chosen.seconds = bench_positive(optarg);
        else if (flag == 'g')
            chosen.setup.input_gradients = true;
        else if (flag == 'j')
            chosen.as_json = true;
        else
            errx(2, "%s", usage);
    }
    if (optind != argc - 1)
        errx(2, "%s", usage);
    chosen.setup.path = argv[optind];
    return chosen;
}

static double lap(profile *self)
{
    const double start = self->mark;

    self->mark = bench_now();
    return self->mark - start;
}

static void node_finished(void *context, size_t node, bool backward)
{
    profile *self = context;
    self->this_step[node][backward] += lap(self);
}

/* How a step's rows fall to the threads varies, so the nodes' times are all from one step: the fastest. */
static void observed_step(void *context)
{
    profile *self = context;
    const double start = self->mark = bench_now();

    memset(self->this_step, 0, self->plan.count * sizeof *self->this_step);
    bench_subject_step(&self->subject);
    const double rest = lap(self), seconds = self->mark - start;
    if (self->step == 0 || seconds < self->step) {
        self->step = seconds;
        self->update = self->subject.train ? rest : 0;
        memcpy(self->nodes, self->this_step, self->plan.count * sizeof *self->nodes);
    }
}

/* The input's gradient and the weights' each cost as much as the forward pass. */
static int backward_products(const profile *self, const nn_node_info *node, bool input_gradients)
{
    const int source = node->inputs[0];
    return 1 + (input_gradients || (source >= 0 && self->plan.nodes[source].backward));
}

static void print_time(double seconds, double flops)
{
    if (seconds > 0 && flops > 0)
        printf(" %11.1f %8.1f", seconds * 1e6, flops / seconds / 1e9);
    else if (seconds > 0)
        printf(" %11.1f %8s", seconds * 1e6, "");
    else
        printf(" %20s", "");
}

static void print_table(const profile *self, const bench_setup *setup)
{
    const size_t rows = self->subject.batch.rows;
    double sums[2] = {0};

    printf("%s: %s, %zu rows, %d threads, %s: best step %.3f ms\n", setup->path,
           setup->train ? "train" : nn_dtype_names[setup->dtype], rows, setup->threads,
           nn_runtime_backend(self->subject.runtime), self->step * 1e3);
    printf("%-22s %-10s %-14s %11s %8s %11s %8s  %s\n", "layer", "op", "shape", "forward us", "GFLOP/s",
           "backward us", "GFLOP/s", "fused");
    for (size_t i = 0; i < self->plan.count; i++) {
        const nn_node_info *node = &self->plan.nodes[i];
        const double flops = node->flops * (double)rows;

        printf("%-22s %-10s %4d x%3d x%3d", node->layer, node->op, node->shape.c, node->shape.h,
               node->shape.w);
        print_time(self->nodes[i][0], flops);
        print_time(self->nodes[i][1], flops * backward_products(self, node, setup->input_gradients));
        putchar(' ');
        for (const char *const *name = node->fused; *name; name++)
            printf(" %s", *name);
        putchar('\n');
        sums[0] += self->nodes[i][0];
        sums[1] += self->nodes[i][1];
    }
    printf("%-48s %11.1f %20.1f\n", "all nodes", sums[0] * 1e6, sums[1] * 1e6);
    if (setup->train)
        printf("%-48s %11.1f\n", "update", self->update * 1e6);
}

static void print_json(const profile *self)
{
    json_t *nodes = json_array();

    for (size_t i = 0; i < self->plan.count; i++) {
        const nn_node_info *node = &self->plan.nodes[i];
        json_array_append_new(nodes, json_pack("{ss ss sf sf sf}", "layer", node->layer, "op", node->op,
                                               "flops", node->flops * (double)self->subject.batch.rows,
                                               "forward", self->nodes[i][0], "backward", self->nodes[i][1]));
    }
    bench_print_json(json_pack("{sf sf so}", "step", self->step, "update", self->update, "nodes", nodes));
}

int main(int argc, char **argv)
{
    const options chosen = read_options(argc, argv);
    profile self = {0};
    nn_error error;

    bench_subject_open(&self.subject, &chosen.setup);
    nn_model *engine = self.subject.model->engine;
    bench_require(nn_model_describe_plan(engine, chosen.setup.train, &self.plan, &error), &error);
    self.nodes = bench_allocate(self.plan.count, sizeof *self.nodes);
    self.this_step = bench_allocate(self.plan.count, sizeof *self.this_step);

    bench_subject_step(&self.subject); /* takes the memory */
    nn_model_observe(engine, (nn_observer){node_finished, &self});
    bench_best((bench_task){observed_step, &self}, chosen.seconds);
    if (chosen.as_json)
        print_json(&self);
    else
        print_table(&self, &chosen.setup);

    free(self.nodes);
    free(self.this_step);
    free(self.plan.nodes);
    bench_subject_close(&self.subject);
    return 0;
}
