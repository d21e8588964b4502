/* Prints the engine's back ends that this CPU can run, one a line, the default first. */
#include <stdio.h>

#include "engine/engine.h"

int main(void)
{
    for (size_t i = 0; nn_backend_name(i); i++)
        puts(nn_backend_name(i));
    return 0;
}
