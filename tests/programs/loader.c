/* Not linked with MPI. Runs a function of each library given: loader local|deep library function ... */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "support.h"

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
