/* Scenarios whose output depends on which definition a name is bound to, or on its having none. The program uses
 * neither MPI nor OpenMP, and is linked with a build of replacements.c. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "../common/support.h"

/* These are in replacements.c. */
extern int function_entries;
double library_exp(double x);
void *library_dlopen(const char *name);

/* Loads ./plugin.so and calls it, or says why it cannot be loaded. */
static void load(int flags) {
    void *plugin = dlopen("./plugin.so", flags);
    if (plugin == NULL) printf("no plugin: %s\n", dlerror());
    else printf("the plugin gives %d\n", ((int (*)(void))dlsym(plugin, "compute"))());
}

static FRAME void loads_now(void) { load(RTLD_NOW); }

static FRAME void loads_lazily(void) { load(RTLD_LAZY); }

static FRAME void loads_beside_a_local_runtime(void) {
    REQUIRE(dlopen("libgomp.so.1", RTLD_NOW) != NULL);
    load(RTLD_NOW);
}

static FRAME void look_up(void) {
    const char *names[] = {"MPI_Init", "PMPI_Send", "GOMP_parallel", "__kmpc_omp_task", "PMIx_Commit", "__asan_default_options"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) printf("%s: %d\n", names[i], dlsym(RTLD_DEFAULT, names[i]) != NULL);
}

static FRAME void probes(void) {
    look_up();
    REQUIRE(dlopen("libgomp.so.1", RTLD_NOW | RTLD_GLOBAL) != NULL);
    look_up();
}

/* Only the library's own search path leads to this file. */
static FRAME void loads_through_a_library(void) {
    printf("%d\n", dlopen("libprivate.so", RTLD_NOW) != NULL);
    printf("%d\n", library_dlopen("libprivate.so") != NULL);
    printf("%d\n", library_dlopen("$ORIGIN/private/libprivate.so") != NULL);
}

static FRAME void computes(void) { printf("%.17g\n", library_exp(1)); }

/* Passes more arguments than there are registers. */
static FRAME void prints(void) {
    printf("%d %d %d %d %d %d %d %.1f %.1f %.1f %.1f %.1f %.1f %.1f %.1f %.1f\n", 1, 2, 3, 4, 5, 6, 7, 1., 2., 3., 4., 5., 6., 7., 8., 9.);
    REQUIRE(fprintf(stdout, "%d entries\n", function_entries) > 0);
}

int main(int argc, char **argv) {
    SCENARIO(loads_now);
    SCENARIO(loads_lazily);
    SCENARIO(loads_beside_a_local_runtime);
    SCENARIO(probes);
    SCENARIO(loads_through_a_library);
    SCENARIO(computes);
    SCENARIO(prints);
    return 0;
}
