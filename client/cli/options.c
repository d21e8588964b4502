#include "client/cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/pasted_keys.h"
#include "client/cli/report.h"
#include "client/cli/text_file.h"
#include "proto/ranges.h"

typedef struct {
    const char *name;
    const char *value; /* what its value is called, or NULL for a switch */
    const char *help;
    int64_t min, max, fallback; /* it is numeric if `max` is not 0 */
    double least, most;         /* it takes fractions if `most` is not 0 */
} option_info;

// clang-format off
static const option_info options[OPT_COUNT] = {
    [OPT_NETWORK]    = {"network",    "FILE", .help = "a new network: JSON with network, layers and policy"},
    [OPT_MODEL]      = {"model",      "FILE", .help = "a saved model"},
    [OPT_SESSION]    = {"session",    "ID",   .help = "a session that is already on the daemon"},
    [OPT_CFG]        = {"cfg",        "FILE", .help = "a darknet network"},
    [OPT_RESUME]     = {"resume",     "FILE", .help = "a saved model whose run is to be finished; --epochs is then the total"},
    [OPT_DATA]       = {"data",       "FILE", .help = "the rows: CSV, TSV, .npy, safetensors, IDX, images, or darknet's .data"},
    [OPT_DATASET]    = {"dataset",    "ID",   .help = "a dataset that is on the daemon"},
    [OPT_ROWS]       = {"rows",       "N",    "the number of rows to train or calibrate on", .min = 1, .max = INT64_C(1) << 40},
    [OPT_LABELS]     = {"labels",     "FILE", .help = "each row's class or targets, if --data does not hold them"},
    [OPT_LABEL]      = {"label",      "COLUMN", .help = "the column of labels; for regression, several with commas between"},
    [OPT_REGRESSION] = {"regression", NULL,   .help = "the labels are numbers to fit, not classes"},
    [OPT_DECIMAL]    = {"decimal",    "MARK", .help = "a table's decimal mark, '.' or ',', where the file leaves it open"},
    [OPT_STANDARDIZE] = {"standardize", NULL, .help = "scale inputs by the training rows' mean and deviation"},
    [OPT_CLASSES]    = {"classes",    "LIST", .help = "the classes' names in order, with commas between, or as a JSON list"},
    [OPT_SHAPE]      = {"shape",      "LIST", .help = "a row's shape, such as 3,32,32, which images are fitted to"},
    [OPT_PUBLISH]    = {"publish",    NULL,   .help = "show readers the classes, image size and scaling found in the rows"},
    [OPT_TITLE]      = {"title",      "TEXT", .help = "the dataset's name in lists"},
    [OPT_READERS]    = {"readers",    "LIST", .help = "keys that may train on it, each as ID or ID:EPSILON; or none"},
    [OPT_KEEP_OPEN]  = {"keep-open",  NULL,   .help = "leave the dataset open for more rows"},
    [OPT_AT]         = {"at",         "N",    "finish an append that began when the dataset had N rows", .min = 0, .max = INT64_C(1) << 40},
    [OPT_HOLDOUT]    = {"holdout",    "SHARE", .help = "keep this share of the rows, such as 0.2, to score each epoch"},
    [OPT_PLOT]       = {"plot",       "FILE", .help = "draw the run's curves, as SVG"},
    [OPT_CSV]        = {"csv",        NULL,   .help = "print CSV, with a header"},
    [OPT_NAMES]      = {"names",      "FILE", .help = "darknet's .data file, for a model with no class names of its own"},
    [OPT_OUT]        = {"out",        "FILE", .help = "where the result goes; replaced whole or not at all"},
    [OPT_EPOCHS]     = {"epochs",     "N",    "passes over the data (default: 1)", .min = 1, .max = 1000000, .fallback = 1},
    [OPT_BATCH]      = {"batch",      "N",    "a job's rows in each step; with privacy, their expected number", .min = 1, .max = INT32_MAX},
    [OPT_EPSILON]    = {"epsilon",    "X",    "the privacy to spend; a smaller one hides more",
                        .least = SN_DP_MIN_EPSILON, .most = SN_DP_MAX_EPSILON},
    [OPT_NOISE]      = {"noise",      "X",    "in place of --epsilon: the noise's deviation, as a multiple of the clip",
                        .least = SN_DP_MIN_NOISE, .most = SN_DP_MAX_NOISE},
    [OPT_CLIP]       = {"clip",       "X",    "the longest that one row's gradient may be (default: 1)",
                        .least = SN_DP_MIN_CLIP, .most = SN_DP_MAX_CLIP},
    [OPT_DELTA]      = {"delta",      "X",    "the delta of the guarantee (default: the dataset's, or 1e-5)",
                        .least = SN_DP_MIN_DELTA, .most = SN_DP_MAX_DELTA},
    [OPT_SEED]       = {"seed",       "N",    "makes row order and a new network's weights repeatable",
                        .min = 0, .max = (INT64_C(1) << 53) - 1},
    [OPT_NO_SHUFFLE] = {"no-shuffle", NULL,   .help = "take rows in the file's order"},
    [OPT_WEIGHTS]    = {"weights",    "FILE", .help = "the weights of --cfg (darknet's) or of --network (safetensors)"},
    [OPT_PARTITION]  = {"partition",  "A:B",  .help = "seal only layers A to B of --cfg, counted from 0"},
    [OPT_TO]         = {"to",         "KEY",  .help = "a daemon's recipient, from 'sealnet info'; repeat it for more"},
    [OPT_POLICY]     = {"policy",     "SPEC", .help = "the policy (default: the source's own, or private)"},
    [OPT_FRESH]      = {"fresh",      NULL,   .help = "clear the optimiser's state, and restart the schedule"},
    [OPT_OPTIMIZER]  = {"optimizer",  "SPEC", .help = "a new optimiser; implies --fresh"},
    [OPT_SCHEDULE]   = {"schedule",   "SPEC", .help = "a new schedule; implies --fresh"},
    [OPT_OWNER]      = {"owner",      "FILE", .help = "your key (default: sealnet/owner.key in the config folder)"},
    [OPT_NO_OWNER]   = {"no-owner",   NULL,   .help = "do not make the model open with your key"},
    [OPT_SIGNER]     = {"signer",     "KEY",  .help = "the only signer to accept"},
    [OPT_ACCEPTS]    = {"accepts",    "FILE", .help = "the models that this site accepts, from 'sealnet federation accepts'"},
    [OPT_AGGREGATOR] = {"aggregator", "FILE", .help = "what 'sealnet info --json' printed at the aggregator"},
    [OPT_MIN_SITES]  = {"min-sites",  "N",    "the fewest contributions that make a round (default: all)", .min = 1, .max = INT32_MAX},
    [OPT_FROM]       = {"from",       "N",    "the first layer to replace, from 0", .min = 0, .max = INT32_MAX},
    [OPT_LAYERS]     = {"layers",     "FILE", .help = "the new layers: a JSON list"},
    [OPT_FREEZE]     = {"freeze",     NULL,   .help = "stop training the layers that stay"},
    [OPT_SCOPE]      = {"scope",      "WORD", .help = "predict or train"},
    [OPT_MAX_SESSIONS] = {"max-sessions", "N",    "sessions at one time", .min = 1, .max = INT32_MAX},
    [OPT_MAX_MEMORY]   = {"max-memory",   "SIZE", "bytes in each session; K, M and G are powers of 1024",
                          .min = 1, .max = SN_MAX_QUOTA_BYTES},
    [OPT_MAX_RATE]     = {"max-rate",     "N",    "requests a second", .min = 1, .max = SN_MAX_QUOTA_RATE},
    [OPT_MAX_DATASETS] = {"max-datasets", "N",    "datasets at one time", .min = 1, .max = INT32_MAX},
    [OPT_MAX_DATA]     = {"max-data",     "SIZE", "bytes in all its datasets", .min = 1, .max = SN_MAX_QUOTA_BYTES},
    [OPT_HEAD]       = {"head",       "HEAD", .help = "an earlier run's head, which the log must still hold"},
    [OPT_DTYPE]      = {"dtype",      "WORD", .help = "int8, bf16 or f32"},
    [OPT_INFERENCE]  = {"inference",  NULL,   .help = "the plan for prediction, in place of that for training"},
    [OPT_DOT]        = {"dot",        "FILE", .help = "also write the graph, for Graphviz"},
    [OPT_URL]        = {"url",        "URL",  .help = "the daemon (default: $SEALNET_URL, with $SEALNET_TOKEN)"},
    [OPT_STATE_DIR]  = {"state-dir",  "DIR",  .help = "its state folder (default: $SEALNET_STATE_DIR); $SEALNET_TOKEN wins over its token"},
    [OPT_JSON]       = {"json",       NULL,   .help = "print one JSON object per line"},
    [OPT_HELP]       = {"help",       NULL,   .help = "print this text"},
};
// clang-format on

enum { FIRST_CODE = 256 }; /* getopt's code for option 0, past every character */

static bool has(option_set set, int id)
{
    return set >> id & 1;
}

static option_set accepted(const command *cmd)
{
    return cmd->required | cmd->required_unless_in_place | cmd->one_of | cmd->also_one_of | cmd->optional |
           OPT(JSON) | OPT(HELP);
}

/* Passes the unit at *end, if there is one. Gives -1 on overflow. */
static int64_t scale_by_unit(int64_t number, char **end)
{
    static const char units[] = "KMG";
    const char *unit = **end ? strchr(units, **end) : NULL;
    if (!unit)
        return number;
    ++*end;
    return __builtin_mul_overflow(number, INT64_C(1) << 10 * (unit - units + 1), &number) ? -1 : number;
}

static bool take_share(arguments *args, const char *text)
{
    char *end;
    args->holdout = strtod(text, &end);
    if (strcmp(end, "%") == 0)
        args->holdout /= 100;
    else if (*end)
        args->holdout = 0;
    return (args->holdout > 0 && args->holdout < 1) ||
           fail("--holdout must be a share between 0 and 1, such as 0.2 or 20%%, not '%s'", text);
}

static bool take_partition(arguments *args, const char *text)
{
    char *colon, *end = NULL;
    int64_t *layers = args->partition;
    layers[0] = strtoll(text, &colon, 10);
    if (colon != text && *colon == ':' && colon[1])
        layers[1] = strtoll(colon + 1, &end, 10);
    return (end && !*end && layers[0] >= 0 && layers[0] <= layers[1] && layers[1] <= INT32_MAX) ||
           fail("--partition must be the first and last sealed layer, such as 4:10, not '%s'", text);
}

static bool take_real(arguments *args, int id, const char *text)
{
    const option_info *option = &options[id];
    char *end;
    double value = args->real[id] = strtod(text, &end);
    return (!*end && value >= option->least && value <= option->most) ||
           fail("--%s must be a number from %.9g to %.9g, not '%s'", option->name, option->least,
                option->most, text);
}

static bool take_value(arguments *args, int id, const char *value)
{
    const option_info *option = &options[id];
    if (id != OPT_TO && args->text[id])
        return fail("--%s is given twice", option->name);
    if (id == OPT_TO && args->repeat_count == MAX_REPEATS)
        return fail("--%s is given more than %d times", option->name, MAX_REPEATS);
    if (id == OPT_TO)
        args->repeats[args->repeat_count++] = value;
    args->text[id] = option->value ? value : "";
    if (option->value && (!*value || strncmp(value, "--", 2) == 0))
        return fail("--%s needs a value: --%s %s", option->name, option->name, option->value);
    if (id == OPT_HOLDOUT)
        return take_share(args, value);
    if (id == OPT_PARTITION)
        return take_partition(args, value);
    if (id == OPT_DECIMAL && strcmp(value, ".") != 0 && strcmp(value, ",") != 0)
        return fail("--decimal must be '.' or ',', not '%s'", value);
    if (option->most > 0)
        return take_real(args, id, value);
    if (!option->max)
        return true;
    char *end;
    errno = 0;
    int64_t number = strtoll(args->text[id], &end, 10);
    if (id == OPT_MAX_MEMORY || id == OPT_MAX_DATA)
        number = scale_by_unit(number, &end);
    args->number[id] = number;
    if (errno || end == args->text[id] || *end || number < option->min || number > option->max)
        return fail("--%s must be a whole number from %" PRId64 " to %" PRId64 ", not '%s'", option->name,
                    option->min, option->max, args->text[id]);
    return true;
}

/* "--a X", then `separator`, then "--b Y". */
static const char *spell(char *out, size_t size, option_set set, const char *separator)
{
    *out = '\0';
    for (int id = 0; id < OPT_COUNT; id++) {
        size_t used = strlen(out);
        if (has(set, id))
            snprintf(out + used, size - used, "%s--%s%s%s", used ? separator : "", options[id].name,
                     options[id].value ? " " : "", options[id].value ? options[id].value : "");
    }
    return out;
}

static bool check_choice(const command *cmd, option_set choices, option_set given)
{
    char names[256];
    return !choices || __builtin_popcountll(given & choices) == 1 ||
           fail("%s needs exactly one of %s", cmd->name, spell(names, sizeof names, choices, " and "));
}

static bool check_presence(const arguments *args, const command *cmd)
{
    char names[256];
    option_set given = 0;
    for (int id = 0; id < OPT_COUNT; id++)
        given |= (option_set)(args->text[id] != NULL) << id;
    if (!check_choice(cmd, cmd->one_of, given) || !check_choice(cmd, cmd->also_one_of, given))
        return false;
    option_set missing =
        (cmd->required | (given & (OPT(SESSION) | OPT(RESUME)) ? 0 : cmd->required_unless_in_place)) & ~given;
    if (missing)
        return fail("%s needs %s", cmd->name, spell(names, sizeof names, missing, " and "));
    if (cmd->operand && !args->operand)
        return fail("%s needs its %s", cmd->name, cmd->operand);
    return true;
}

static bool take_option(arguments *args, const command *cmd, int code, const char *word)
{
    if (code == 'h')
        return take_value(args, OPT_HELP, "");
    if (code == ':')
        return take_value(args, optopt - FIRST_CODE, "");
    if (code == '?' && optopt >= FIRST_CODE)
        return fail("--%s takes no value", options[optopt - FIRST_CODE].name);
    if (code == '?' && optopt)
        return fail("%s has no option -%c", cmd->name, optopt);
    if (code == '?')
        return fail("%s has no option %.*s", cmd->name, (int)strcspn(word, "="), word);
    if (code == FIRST_CODE + OPT_SIGNER || code == FIRST_CODE + OPT_TO)
        return take_value(args, code - FIRST_CODE, trim_key(optarg));
    return take_value(args, code - FIRST_CODE, optarg ? optarg : "");
}

bool options_parse(arguments *args, const command *cmd, int argc, char **argv)
{
    struct option known[OPT_COUNT + 1] = {0}, *next = known;
    *args = (arguments){0};
    for (int id = 0; id < OPT_COUNT; id++) {
        args->number[id] = options[id].fallback;
        if (has(accepted(cmd), id))
            *next++ = (struct option){options[id].name, options[id].value != NULL, NULL, FIRST_CODE + id};
    }
    for (int code; (code = getopt_long(argc, argv, ":h", known, NULL)) != -1;)
        if (!take_option(args, cmd, code, argv[optind - 1]))
            return false;
    if (args->text[OPT_HELP])
        return true;
    if (cmd->operand && optind < argc) {
        args->operand = argv[optind];
        args->operands = (const char *const *)argv + optind;
        args->operand_count = strstr(cmd->operand, "...") ? argc - optind : 1;
        optind += (int)args->operand_count;
    }
    if (optind < argc)
        return fail("%s does not expect '%s'", cmd->name, argv[optind]);
    return check_presence(args, cmd);
}

bool options_refuse(const arguments *args, option_set set, const char *reason)
{
    for (int id = 0; id < OPT_COUNT; id++)
        if (has(set, id) && args->text[id])
            return fail_usage("--%s %s", options[id].name, reason);
    return true;
}

json_t *option_integer(const arguments *args, option_id id)
{
    return args->text[id] ? json_integer(args->number[id]) : NULL;
}

json_t *option_real(const arguments *args, option_id id)
{
    return args->text[id] ? json_real(args->real[id]) : NULL;
}

static bool is_json(const char *spec)
{
    return spec[strspn(spec, " \t\n")] == '{';
}

bool spec_is_file(const char *text)
{
    return !is_json(text) && strpbrk(text, "./");
}

json_t *read_spec(const char *text, const char *what, const char *name_field)
{
    if (spec_is_file(text))
        return trim_keys(read_json_file(text));
    return is_json(text) ? trim_keys(parse_json(sn_text_bytes(text), what))
                         : json_pack("{so}", name_field, json_path(text));
}

void options_print_help(const command *cmd)
{
    char names[256];
    printf("Usage: sealnet %s", cmd->name);
    if (cmd->operand)
        printf(" %s", cmd->operand);
    if (cmd->one_of)
        printf(" (%s)", spell(names, sizeof names, cmd->one_of, " | "));
    if (cmd->also_one_of)
        printf(" (%s)", spell(names, sizeof names, cmd->also_one_of, " | "));
    if (cmd->required)
        printf(" %s", spell(names, sizeof names, cmd->required, " "));
    printf(" [OPTIONS]\n\n%s.\n%s\nOptions:\n", cmd->summary, cmd->details ? cmd->details : "");
    for (int id = 0; id < OPT_COUNT; id++)
        if (has(accepted(cmd), id))
            printf("  %-18s %s\n", spell(names, sizeof names, (option_set)1 << id, ""), options[id].help);
    if (cmd->example)
        printf("\nExample:\n  sealnet %s %s\n", cmd->name, cmd->example);
}
