/* One task of a farm: a program that a launcher starts, whose MPI may never talk to that launcher.
 *
 * Task 0 ends at once. Task 1 ends well after it, which a launcher that takes task 0 for a failed rank prevents. */
#include <unistd.h>

#include "../common/support.h"

int MPI_Init(int *, char ***);
int MPI_Finalize(void);

int main(void) {
    const char *task = getenv("PMI_RANK");
    REQUIRE(task != NULL);
    REQUIRE(MPI_Init(NULL, NULL) == 0);
    REQUIRE(MPI_Finalize() == 0);
    char name[] = "done.0";
    if (strcmp(task, "0") != 0) {
        while (access(name, F_OK) != 0) work(10);
        work(500);
        name[sizeof name - 2] = '1';
    }
    FILE *done = fopen(name, "w");
    REQUIRE(done != NULL);
    return fclose(done);
}
