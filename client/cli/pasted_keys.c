#include "client/cli/pasted_keys.h"

#include <stdbool.h>
#include <string.h>

/* After ASCII's own: a byte-order mark, a no-break space and a zero-width one. */
static const char *const blanks[] = {" ", "\t", "\r", "\n", "\xEF\xBB\xBF", "\xC2\xA0", "\xE2\x80\x8B"};

typedef struct {
    size_t start, end;
} span;

static bool drop_blank(span *left, const char *text, const char *blank)
{
    const size_t size = strlen(blank);
    if (left->end - left->start < size)
        return false;
    if (memcmp(text + left->start, blank, size) == 0)
        left->start += size;
    else if (memcmp(text + left->end - size, blank, size) == 0)
        left->end -= size;
    else
        return false;
    return true;
}

static span find_key(const char *text, size_t size)
{
    span left = {0, size};
    for (size_t i = 0; i < sizeof blanks / sizeof *blanks;)
        i = drop_blank(&left, text, blanks[i]) ? 0 : i + 1;
    return left;
}

char *trim_key(char *text)
{
    const span key = find_key(text, strlen(text));
    text[key.end] = '\0';
    return text + key.start;
}

static void trim_value(json_t *value)
{
    const char *text = json_string_value(value);
    if (!text)
        return;
    const span key = find_key(text, json_string_length(value));
    json_string_setn(value, text + key.start, key.end - key.start);
}

static void trim_members(const json_t *object)
{
    static const char *const names[] = {"aggregator", "recipient", "recipients",
                                        "signer",     "signers",   "sites"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        json_t *member = json_object_get(object, names[i]);
        trim_value(member);
        for (size_t k = 0; k < json_array_size(member); k++)
            trim_value(json_array_get(member, k));
    }
}

json_t *trim_keys(json_t *terms)
{
    trim_members(terms);
    trim_members(json_object_get(terms, "federation"));
    return terms;
}
