#include "server/keeper/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* The number at `index` (0 or 1) on a file's first line, or 0. */
static long long read_number(const char *folder, const char *name, int index)
{
    char path[PATH_MAX + 32], line[64] = "";

    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const char *text = fgets(line, sizeof line, file) && index ? strchr(line, ' ') : line;
    fclose(file);
    return text ? strtoll(text, NULL, 10) : 0;
}

static int quota_of(const char *folder)
{
    long long quota = read_number(folder, "cpu.max", 0), period = read_number(folder, "cpu.max", 1);

    if (period <= 0) {
        quota = read_number(folder, "cpu.cfs_quota_us", 0);
        period = read_number(folder, "cpu.cfs_period_us", 0);
    }
    if (quota <= 0 || period <= 0 || quota / period > INT_MAX)
        return INT_MAX;
    /* Rounded down: threads that wait for each other lose much when one of them is throttled. */
    return quota < period ? 1 : (int)(quota / period);
}

int sn_cgroup_cpus(const char *mount, const char *group)
{
    char folder[PATH_MAX];
    int cpus = INT_MAX;

    if (snprintf(folder, sizeof folder, "%s%s", mount, group) >= (int)sizeof folder)
        return cpus;
    for (char *end = folder + strlen(folder); end; end = strrchr(folder + strlen(mount), '/')) {
        *end = '\0';
        cpus = smaller(cpus, quota_of(folder));
    }
    return cpus;
}

int sn_usable_cpus(void)
{
    cpu_set_t allowed;
    char line[PATH_MAX];
    int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                   : (int)sysconf(_SC_NPROCESSORS_ONLN);
    FILE *groups = fopen("/proc/self/cgroup", "re");

    /* Each line is "id:controllers:/group". Version 2 names no controllers. */
    while (groups && fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strchr(line, '/');
        if (group && strncmp(line, "0::", 3) == 0)
            cpus = smaller(cpus, sn_cgroup_cpus("/sys/fs/cgroup", group));
        else if (group && (strstr(line, ":cpu,") || strstr(line, "cpu:")))
            cpus = smaller(cpus, sn_cgroup_cpus("/sys/fs/cgroup/cpu", group));
    }
    if (groups)
        fclose(groups);
    return cpus > 0 ? cpus : 1;
}
