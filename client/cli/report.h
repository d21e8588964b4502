/* Results go to standard output. Everything else goes to standard error. */
#ifndef SN_CLIENT_CLI_REPORT_H
#define SN_CLIENT_CLI_REPORT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Prints someone else's text, with a question mark for whatever a terminal would act on. */
void put_text(FILE *out, const char *text);
/* The same for its first character alone. Gives the rest. */
const char *put_character(FILE *out, const char *text);
/* Prints "sealnet: " and the message on a line of its own, with control characters made harmless. */
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* `return fail(...)` from a function that returns whether it succeeded. */
#define fail(...) (note(__VA_ARGS__), false)
/* The same for a fault that the command line alone shows, which makes the exit status 2. */
#define fail_usage(...) (blame_usage(), fail(__VA_ARGS__))
#define fail_memory() fail("out of memory")

void blame_usage(void);
bool usage_is_blamed(void);

/* Redraws the terminal's last line. The next note, or a NULL `text`, moves below it. */
void report_status_line(const char *text);

/* Prints `value` on one line, and releases it. */
void print_json(FILE *out, json_t *value);
/* A path as a JSON string, even if it is not UTF-8. */
json_t *json_path(const char *path);
/* The text of `value`, for the caller to free, or NULL. Releases `value`. */
char *dump_json(json_t *value);
/* Prints an object for people: a field per line, and a line for each object in a list. */
void print_fields(json_t *object);
/* Prints the list that is an object's first field: for each item its id, and then the rest. */
void print_list(json_t *object);
/* Prints only the `id`, for a shell to capture. */
void print_id(json_t *object);
/* Prints an object in one of two ways, and releases it. */
void print_result(bool as_json, json_t *object, void (*print_for_people)(json_t *));
/* False, with a note, if any result since the last call could not be written. */
bool flush_results(void);

#endif
