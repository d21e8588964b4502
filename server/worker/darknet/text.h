/* A darknet cfg as sections of keys and values, each with its line. It knows no section or key by name.
 *
 * The first failure is kept in `status`, after which every getter gives its default. So a reader takes all of
 * a section's keys and looks at `status` once. */
#ifndef SN_WORKER_DARKNET_TEXT_H
#define SN_WORKER_DARKNET_TEXT_H

#include "proto/fields.h"

typedef struct {
    const char *key, *value;
    size_t line;
    bool taken;
} sn_cfg_entry;

typedef struct sn_cfg sn_cfg;

typedef struct {
    sn_cfg *cfg;
    const char *name; /* without its brackets */
    size_t line;
    sn_cfg_entry *entries;
    size_t entry_count;
} sn_cfg_section;

struct sn_cfg {
    sn_cfg_section *sections; /* the first is the network's, and layer i is section i + 1 */
    size_t section_count;
    json_t *warnings;
    sn_status status;
    sn_error *error;
    char *words; /* what the names, keys and values point into */
    sn_cfg_entry *entries;
};

/* On success there is at least one section. `out` must not move, and later failures also go to `error`. Clear
 * it whatever the result. */
SN_MUST_USE sn_status sn_cfg_parse(sn_cfg *out, sn_bytes text, sn_error *error);
void sn_cfg_clear(sn_cfg *cfg);

/* Each names the section, and the line of `key` or, if that is NULL or absent, the section's own. */
void sn_cfg_fail(sn_cfg_section *section, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void sn_cfg_warn(sn_cfg_section *section, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Puts that place before the message of an error that was found elsewhere. */
void sn_cfg_locate(sn_error *error, const sn_cfg_section *section, const char *key);
/* Gives `value` back. NULL is memory that ran out, which fails the cfg. */
json_t *sn_cfg_made(sn_cfg *cfg, json_t *value);

/* Each getter marks its key as known. The text is NULL if the key is absent. */
const char *sn_cfg_text(sn_cfg_section *section, const char *key);
double sn_cfg_number(sn_cfg_section *section, const char *key, double fallback);
int sn_cfg_int(sn_cfg_section *section, const char *key, int fallback, int least);
bool sn_cfg_flag(sn_cfg_section *section, const char *key);
/* The value's place among the first `count` of `choices`. */
int sn_cfg_choice(sn_cfg_section *section, const char *key, int fallback, const char *const *choices,
                  int count);
/* Reads a list that must be there, of up to `room` numbers, which are ints if `whole`. Gives their count. */
size_t sn_cfg_list(double *out, size_t room, sn_cfg_section *section, const char *key, bool whole);
/* Marks keys as known, and gives the first of them that is there, or NULL. */
const char *sn_cfg_ignore(sn_cfg_section *section, const char *const *keys);
/* Warns of each key that no getter has asked for. */
void sn_cfg_warn_of_rest(sn_cfg_section *section);

#endif
