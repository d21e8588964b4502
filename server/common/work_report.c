#include "server/common/work_report.h"

json_t *sn_work_report_write(const sn_work_report *report)
{
    return json_pack("{so sI sI sI sb}", "start", sn_digest_to_json(&report->start), "rows",
                     (json_int_t)report->rows, "steps", (json_int_t)report->steps, "passes",
                     (json_int_t)report->passes, "trained_openly", report->trained_openly);
}

static bool read_count(int64_t *out, const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);

    *out = json_integer_value(value);
    return json_is_integer(value) && *out >= 0 && *out <= SN_MAX_COUNT;
}

bool sn_work_report_read(sn_work_report *out, const json_t *json)
{
    const json_t *trained_openly = json_object_get(json, "trained_openly");

    *out = (sn_work_report){.trained_openly = json_is_true(trained_openly)};
    return json_is_boolean(trained_openly) &&
           sn_digest_from_json(&out->start, json_object_get(json, "start")) &&
           read_count(&out->rows, json, "rows") && read_count(&out->steps, json, "steps") &&
           read_count(&out->passes, json, "passes");
}
