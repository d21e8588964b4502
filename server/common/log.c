#include "server/common/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static const char *process_name = "sealnetd";

void sn_log_start(const char *process)
{
    process_name = process;
}

void sn_log(const char *format, ...)
{
    char line[1024];
    time_t now = time(NULL);
    struct tm utc;
    va_list arguments;

    size_t size = strftime(line, sizeof line, "%FT%TZ ", gmtime_r(&now, &utc));
    size += snprintf(line + size, sizeof line - size, "%s: ", process_name);
    va_start(arguments, format);
    vsnprintf(line + size, sizeof line - size, format, arguments);
    va_end(arguments);

    for (size = 0; line[size]; size++)
        if ((unsigned char)line[size] < ' ')
            line[size] = '?';
    line[size++] = '\n';
    fwrite(line, 1, size, stderr);
}
