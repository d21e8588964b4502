#include "server/common/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "server/common/sanitizers.h"
#include "server/common/system.h"

/* The kernel's landlock_ruleset_attr, which older headers know only in part. */
typedef struct {
    uint64_t files, network, scopes;
} rights;

static long abi_version(void)
{
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

bool sn_landlock_available(void)
{
    return abi_version() >= 1;
}

/* Each version numbers its new rights after the old ones, and refuses a right that it does not know. */
static rights rights_of_version(long version)
{
    int file_rights = 13 + (version >= 2) /* link and rename */ + (version >= 3) /* truncate */ +
                      (version >= 5) /* ioctl on devices */;

    return (rights){.files = (1ULL << file_rights) - 1,
                    .network = version >= 4 ? 3 : 0, /* TCP bind and connect */
                    .scopes = version >= 6 ? 3 : 0}; /* abstract sockets and signals */
}

/* A sanitizer finds a process's threads and mappings there. */
static bool allow_reading_proc(int ruleset)
{
    struct landlock_path_beneath_attr rule = {.allowed_access =
                                                  LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
                                              .parent_fd = open("/proc", O_PATH | O_CLOEXEC)};
    bool added = syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;

    close(rule.parent_fd);
    return added;
}

sn_status sn_landlock_enter(sn_error *error)
{
    rights denied = rights_of_version(abi_version());
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &denied, sizeof denied, 0);
    sn_status status = SN_OK;

    if (ruleset < 0 || (SN_SANITIZED && !allow_reading_proc(ruleset)) ||
        syscall(SYS_landlock_restrict_self, ruleset, 0) != 0)
        status = sn_fail_system(error, "enter Landlock");
    sn_fd_close(&ruleset);
    return status;
}
