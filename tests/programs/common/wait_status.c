/* Runs a command, and writes how it ended to the file "wait_status", as "exit 5" or "signal 15".
 *
 * Tests put this program between the launcher and a rank that ends without MPI_Finalize, because the launcher's own
 * status then varies from run to run. Hydra, for one, gives 1 or the rank's status, depending on whether it first
 * notices the closed PMI socket or the dead child. This program holds that socket open until the file is written. */
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

int main(int argc, char **argv) {
    int status = 0;
    REQUIRE(argc > 1);
    const pid_t child = fork();
    if (child == 0) {
        execvp(argv[1], argv + 1);
        _exit(127);
    }
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    FILE *file = fopen("wait_status", "w");
    REQUIRE(file != NULL);
    if (WIFSIGNALED(status)) fprintf(file, "signal %d", WTERMSIG(status));
    else fprintf(file, "exit %d", WEXITSTATUS(status));
    return fclose(file) != 0;
}
