// Makes file calls in known numbers and sizes through POSIX, stdio and C++ streams, and the same calls on things that
// are not files. It shows that popmeter counts exactly the former, and passes all arguments on unchanged.
#include <fcntl.h>
#include <mpi.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <thread>
#include <vector>

#include "../common/support.h"

static char block[1 << 20];

FRAME void posix() {
    int file = open("posix", O_CREAT | O_RDWR, 0640);
    iovec parts[] = {{block, 10}, {block, 20}};
    for (int round = 0; round < 3; round++) REQUIRE(write(file, block, sizeof block) == sizeof block);
    REQUIRE(pwrite(file, block, 100, 0) == 100 && writev(file, parts, 2) == 30 && fsync(file) == 0);
    REQUIRE(lseek(file, -50, SEEK_END) > 0 && read(file, block, 1000) == 50 && pread(file, block, 7, 0) == 7);
    REQUIRE(close(file) == 0 && open("no/such/file", O_RDONLY) == -1 && errno == ENOENT);
}

FRAME void stdio() {
    FILE *file = fopen("stdio", "w+");
    REQUIRE(file != nullptr);
    for (int line = 0; line < 1000; line++)
        REQUIRE(fprintf(file, "%4d %d %d %d %d %.1f %.1f %.1f %.1f %.1f %.1f %.1f %.1f %.1Lf %.1f\n", line, 1, 2, 3, 4, 1.5, 2.5,
                        3.5, 4.5, 5.5, 6.5, 7.5, 8.5, 0.5L, 9.5) == 53);
    for (int item = 0; item < 5000; item++) REQUIRE(fwrite(block, 4, 2, file) == 2 && fputc('x', file) == 'x');
    rewind(file);
    char line[100];
    REQUIRE(fgets(line, sizeof line, file) && strcmp(line, "   0 1 2 3 4 1.5 2.5 3.5 4.5 5.5 6.5 7.5 8.5 0.5 9.5\n") == 0);
    // NOLINTNEXTLINE(cert-err34-c): the call itself is what is tested
    for (int number = 1, found = 0; number < 1000; number++) REQUIRE(fscanf(file, "%d%*[^\n]%*c", &found) == 1 && found == number);
    REQUIRE(fread(block, 1, sizeof block, file) == 45000 && fgetc(file) == EOF && fclose(file) == 0);
}

FRAME void streams() {
    std::ofstream("streams") << std::string(100000, 'x') << 12345;
    std::string word;
    std::ifstream("streams") >> word;
    REQUIRE(word.size() == 100005);
}

FRAME void unbuffered() {
    int number = 0;
    REQUIRE(freopen("stdio", "r", stdin) && setvbuf(stdin, nullptr, _IONBF, 0) == 0);
    // NOLINTNEXTLINE(cert-err34-c): as above
    REQUIRE(scanf("%d%d", &number, &number) == 2 && getchar() == ' ');
    int file = open("stdio", O_RDONLY);
    REQUIRE(read(file, block, 3) == 3 && close_range(file, file, 0) == 0);
}

// Reads and writes pipes, sockets, devices and memory streams. Each gets a descriptor number that a file has just had.
FRAME void no_files() {
    int ends[2];
    REQUIRE(pipe(ends) == 0 && write(ends[1], block, 9) == 9 && read(ends[0], block, 9) == 9);
    REQUIRE(close(ends[0]) == 0 && close(ends[1]) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(write(ends[1], block, 9) == 9 && read(ends[0], block, 9) == 9);
    for (const char *name : {"/dev/zero", "/proc/self/status"}) {
        int file = open(name, O_RDONLY);
        REQUIRE(read(file, block, 9) == 9 && close(file) == 0);
    }
    FILE *memory = fmemopen(block, 100, "w");
    REQUIRE(fputs("text", memory) >= 0 && fclose(memory) == 0 && printf("%s %.1f\n", "done", 0.5) == 9);
}

FRAME void through_mpi() {
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "mpi", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write(file, block, 4000, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

FRAME void all_kinds() {
    posix();
    stdio();
    streams();
    unbuffered();
    no_files();
    through_mpi();
}

static int log_file;
static volatile sig_atomic_t alarms;

// Writes from a given depth of the stack. A new depth gives a call path that popmeter has not cached.
FRAME void write_from(int depth) {
    if (depth > 0) write_from(depth - 1);
    else REQUIRE(write(log_file, "x", 1) == 1);
}

// Writes from a signal handler that often interrupts malloc. A second thread is started first, since malloc takes its
// lock only in a process that has had threads.
FRAME void in_handlers() {
    std::thread([] {}).join();
    log_file = open("log", O_CREAT | O_WRONLY, 0640);
    for (int flags : {0, static_cast<int>(SA_NODEFER)}) {
        struct sigaction action {};
        action.sa_handler = [](int) { write_from(alarms = (alarms + 1) % 1000); };
        action.sa_flags = SA_RESTART | flags;
        itimerval often{{0, 400}, {0, 400}}, never{};
        REQUIRE(sigaction(SIGALRM, &action, nullptr) == 0 && setitimer(ITIMER_REAL, &often, nullptr) == 0);
        for (alarms = 0; alarms < 100;) std::vector<std::vector<char>>(50, std::vector<char>(5000));
        setitimer(ITIMER_REAL, &never, nullptr);
    }
    write_from(0);
}

// Writes while a signal is blocked, as it is in a handler. By this function's unwind table, its caller's frame lies in
// unmapped memory.
FRAME void with_a_wrong_unwind_table() {
    sigset_t blocked;
    REQUIRE(sigemptyset(&blocked) == 0 && sigaddset(&blocked, SIGUSR1) == 0);
    REQUIRE(sigprocmask(SIG_BLOCK, &blocked, nullptr) == 0);
    log_file = open("log", O_CREAT | O_WRONLY, 0640);
    asm volatile(".cfi_adjust_cfa_offset 0x40000000" ::: "memory");
    write_from(0);
    asm volatile(".cfi_adjust_cfa_offset -0x40000000" ::: "memory");
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    SCENARIO(all_kinds);
    SCENARIO(in_handlers);
    SCENARIO(with_a_wrong_unwind_table);
    return MPI_Finalize();
}
