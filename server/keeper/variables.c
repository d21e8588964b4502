#include "server/keeper/variables.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "server/common/log.h"
#include "server/keeper/options.h"

#define PREFIX "SEALNET_"

/* clang-format off */
static const char *const meant_for_others[] = {
    /* The clients', which often share a shell or a container with the daemon. */
    "URL", "TOKEN", "CA", "PIN", "CLIENT_CERT", "CLIENT_KEY", "ALLOW_HTTP", "RETRIES", "RETRY_WAIT_MS",
    /* Kubernetes sets these for a service whose name starts with "sealnet". */
    "*SERVICE_HOST", "*SERVICE_PORT*", "PORT_[0-9]*", "*_PORT_[0-9]*",
    "TEST_*",
};
/* clang-format on */

static bool is_meant_for_others(const char *name, const char *value)
{
    for (size_t i = 0; i < sizeof meant_for_others / sizeof *meant_for_others; i++)
        if (fnmatch(meant_for_others[i], name + strlen(PREFIX), 0) == 0)
            return true;
    /* SEALNET_PORT=tcp://... is Kubernetes' too, but SEALNET_PORT=8080 is a guess at SEALNET_LISTEN. */
    return fnmatch("*_PORT", name, 0) == 0 && fnmatch("=tcp://*", value, 0) == 0;
}

void sn_warn_of_stray_variables(void)
{
    for (char **entry = environ; *entry; entry++) {
        const int length = (int)strcspn(*entry, "=");
        char name[128];

        if (strncmp(*entry, PREFIX, strlen(PREFIX)) != 0)
            continue;
        snprintf(name, sizeof name, "%.*s", length, *entry);
        if (!sn_options_has_variable(name) && !is_meant_for_others(name, *entry + length))
            sn_log_warning("%s is ignored: there is no such variable; see sealnetd --help", name);
    }
}
