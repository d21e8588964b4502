/* Which classes were taken for which. Memory grows with the classes and the distinct pairs seen. */
#ifndef SN_CLIENT_CLI_CONFUSION_H
#define SN_CLIENT_CLI_CONFUSION_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct confusion confusion;

/* `names` is a list of strings, or NULL; a class without a name goes by its number. Keeps a reference to it.
 * Says why if it gives NULL. */
confusion *confusion_new(size_t classes, json_t *names);
/* Counts one row. Says why if it fails: a class is out of range, or memory ran out. */
bool confusion_add(confusion *self, size_t actual, size_t predicted);
/* Each class's accuracy, then the matrix, or with many classes the commonest mistakes. */
void confusion_print(const confusion *self, FILE *out);
/* For the caller to release. Classes without rows and empty cells are left out:
 *   {"per_class": [{"class": 0, "name": "cat", "rows": 9, "correct": 8, "accuracy": 0.89}, ...],
 *    "confusion": [{"true": 0, "predicted": 1, "rows": 1}, ...]} */
json_t *confusion_to_json(const confusion *self);
/* Accepts NULL. */
void confusion_free(confusion *self);

#endif
