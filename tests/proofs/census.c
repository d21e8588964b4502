#include "tests/proofs/census.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/check.h"

const char *const process_names[PROCESS_KINDS] = {"keeper", "front", "worker"};

enum { TEXT_SIZE = 8192 };

static void read_proc(char text[TEXT_SIZE], pid_t pid, const char *name)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, TEXT_SIZE - 1, file) : 0] = '\0';
    if (file)
        (void)fclose(file);
}

static long number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? strtol(found + strlen(label), NULL, 10) : 0;
}

/* The daemon leads a process group of its own. */
static bool is_living(pid_t pid, const test_daemon *daemon, process_kind kind)
{
    static const char *const programs[] = {[FRONT] = "\tsealnet-front\n", [WORKER] = "\tsealnet-worker\n"};
    char status[TEXT_SIZE];
    if (pid <= 0 || daemon->pid <= 0 || getpgid(pid) != daemon->pid)
        return false;
    read_proc(status, pid, "status");
    return strstr(status, "\nVmRSS:") &&
           (kind == KEEPER ? pid == daemon->pid : !!strstr(status, programs[kind]));
}

size_t find_processes(pid_t out[MOST_PROCESSES], const test_daemon *daemon, process_kind kind)
{
    size_t count = 0;
    DIR *all = opendir("/proc");
    if (!all)
        check_fail("cannot read /proc");
    for (const struct dirent *entry; count < MOST_PROCESSES && (entry = readdir(all));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (is_living(pid, daemon, kind))
            out[count++] = pid;
    }
    closedir(all);
    return count;
}

static long count_descriptors(pid_t pid)
{
    char path[64];
    struct stat folder;
    (void)snprintf(path, sizeof path, "/proc/%d/fd", pid);
    if (stat(path, &folder) == 0 && folder.st_size > 0)
        return folder.st_size;
    long count = 0;
    DIR *list = opendir(path);
    for (const struct dirent *entry; list && (entry = readdir(list));)
        count += entry->d_name[0] != '.';
    if (list)
        closedir(list);
    return count;
}

usage process_usage(pid_t pid)
{
    char status[TEXT_SIZE], maps[TEXT_SIZE];
    clockid_t clock;
    struct timespec cpu = {0};
    read_proc(status, pid, "status");
    read_proc(maps, pid, "smaps_rollup");
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &cpu);
    return (usage){.own = number_after(status, "\nRssAnon:") + number_after(status, "\nRssShmem:") +
                          number_after(status, "\nVmPTE:"),
                   .rss = number_after(status, "\nVmRSS:"),
                   .pss = number_after(maps, "\nPss:"),
                   .peak_rss = number_after(status, "\nVmHWM:"),
                   .descriptors = count_descriptors(pid),
                   .cpu_seconds = (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9};
}

usage total_usage(const test_daemon *daemon, process_kind kind)
{
    pid_t pids[MOST_PROCESSES];
    usage total = {0};
    for (size_t i = find_processes(pids, daemon, kind); i-- > 0;) {
        usage one = process_usage(pids[i]);
        total.own += one.own;
        total.rss += one.rss;
        total.pss += one.pss;
        total.peak_rss += one.peak_rss;
        total.descriptors += one.descriptors;
        total.cpu_seconds += one.cpu_seconds;
    }
    return total;
}
