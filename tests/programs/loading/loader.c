/* Loads libraries with dlopen, and runs a function of each: loader local|deep LIBRARY FUNCTION...
 *
 * It is not linked with MPI or OpenMP, so it shows that popmeter finds them in a plugin. It also requires that a weak
 * reference to MPI_Init stays null, although popmeter exports that name. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "../common/support.h"

extern int MPI_Init(int *, char ***) __attribute__((weak));

int main(int argc, char **argv) {
    REQUIRE(!MPI_Init);
    for (int i = 2; i + 1 < argc; i += 2) {
        void *library = dlopen(argv[i], RTLD_NOW | (strcmp(argv[1], "deep") == 0 ? RTLD_DEEPBIND : RTLD_LOCAL));
        REQUIRE(library != NULL);
        ((void (*)(void))dlsym(library, argv[i + 1]))();
    }
    return 0;
}
