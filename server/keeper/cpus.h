#ifndef SN_KEEPER_CPUS_H
#define SN_KEEPER_CPUS_H

/* How many CPUs this process can keep busy: those of its affinity, within its control group's quota. */
int sn_usable_cpus(void);

/* The tightest quota on `group` or a group above it, in whole CPUs, or INT_MAX. `mount` is where the groups
 * are. Reads both versions of cgroups. */
int sn_cgroup_cpus(const char *mount, const char *group);

#endif
