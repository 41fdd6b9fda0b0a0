/* Makes every kind of one-sided and MPI-IO call on three ranks, and states its counts through expect.h. The libraries
 * make many MPI calls of their own inside these, so it also shows that popmeter counts only the outermost call. */
#include "expect.h"

static MPI_Request request;
static MPI_Win win;
static MPI_File file;

/* States one remote access of the metric `kind`, with its bytes in each direction. */
static void accessed(const char *kind, long put, long got) {
    expect(kind, 1), expect("bytes_put", put), expect("bytes_get", got), message_of(larger(put, got));
}

/* States one active-target synchronisation with this many partners. */
static void active(long partners) { expect("syncs_rma_active", 1), expect("mpi_rma_pairsync_count", partners); }

#define PASSIVE(function, ...) CALL(function, __VA_ARGS__), expect("syncs_rma_passive", 1)

static FRAME void active_target(void) {
    MPI_Group world, origin, target;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &left, &origin);
    MPI_Group_incl(world, 1, &right, &target);
    CALL(MPI_Win_fence, MPI_MODE_NOPRECEDE, win), active(0);
    SIZED(MPI_Put, out, 3, MPI_DOUBLE, right, 0, 3, MPI_DOUBLE, win), accessed("comms_rma_puts", 24, 0);
    SIZED(MPI_Put, out, 3, MPI_DOUBLE, MPI_PROC_NULL, 0, 3, MPI_DOUBLE, win);
    CALL(MPI_Win_fence, MPI_MODE_NOSUCCEED, win), active(3);
    for (int by_test = 0, done = 0; by_test < 2; by_test++) {
        CALL(MPI_Win_post, origin, 0, win), active(0);
        CALL(MPI_Win_start, target, 0, win), active(0);
        SIZED(MPI_Get, in, 2, MPI_DOUBLE, right, 0, 2, MPI_DOUBLE, win), accessed("comms_rma_gets", 0, 16);
        CALL(MPI_Win_complete, win), active(1);
        if (!by_test) CALL(MPI_Win_wait, win), active(1);
        while (by_test && !done) CALL(MPI_Win_test, win, &done), active(done);
    }
}

static FRAME void passive_target(void) {
    const char *atomics = "comms_rma_atomics";
    PASSIVE(MPI_Win_lock, MPI_LOCK_SHARED, right, 0, win);
    SIZED(MPI_Accumulate, out, 2, MPI_INT, right, 0, 2, MPI_INT, MPI_SUM, win), accessed(atomics, 8, 0);
    SIZED(MPI_Get_accumulate, out, 3, MPI_INT, in, 3, MPI_INT, right, 2, 3, MPI_INT, MPI_SUM, win), accessed(atomics, 12, 12);
    SIZED(MPI_Get_accumulate, NULL, 9, NO_TYPE, &in[2], 1, MPI_INT, right, 4, 1, MPI_INT, MPI_NO_OP, win), accessed(atomics, 0, 4);
    CALL(MPI_Fetch_and_op, out, &in[4], MPI_LONG, right, 6, MPI_SUM, win), accessed(atomics, 8, 8);
    CALL(MPI_Compare_and_swap, out, &out[1], &in[5], MPI_INT, right, 7, win), accessed(atomics, 8, 4);
    PASSIVE(MPI_Win_flush, right, win), PASSIVE(MPI_Win_flush_local, right, win), PASSIVE(MPI_Win_unlock, right, win);
    PASSIVE(MPI_Win_lock_all, 0, win);
    SIZED(MPI_Rput, out, 1, MPI_INT, right, 8, 1, MPI_INT, win, &request), accessed("comms_rma_puts", 4, 0), WAIT(&request);
    SIZED(MPI_Rget, in, 1, MPI_INT, right, 9, 1, MPI_INT, win, &request), accessed("comms_rma_gets", 0, 4), WAIT(&request);
    SIZED(MPI_Raccumulate, out, 1, MPI_INT, right, 10, 1, MPI_INT, MPI_SUM, win, &request), accessed(atomics, 4, 0), WAIT(&request);
    SIZED(MPI_Rget_accumulate, out, 1, MPI_INT, in, 1, MPI_INT, right, 11, 1, MPI_INT, MPI_SUM, win, &request);
    accessed(atomics, 4, 4), WAIT(&request);
    PASSIVE(MPI_Win_flush_all, win), PASSIVE(MPI_Win_flush_local_all, win), PASSIVE(MPI_Win_sync, win);
    PASSIVE(MPI_Win_unlock_all, win);
}

#define TOGETHER(function, ...) CALL(function, __VA_ARGS__), expect("mpi_file_cops", 1)
#define ALONE(function, ...) CALL(function, __VA_ARGS__), expect("mpi_file_iops", 1)
#define IGNORED MPI_STATUS_IGNORE

/* Each of these calls moves two doubles. `kind` is i for an individual operation, and c for a collective one. */
#define WRITE(kind, function, ...) \
    SIZED(function, file, __VA_ARGS__), expect("mpi_file_" #kind "wops", 1), expect("mpi_file_" #kind "wbytes", 16), message_of(16)
#define START_READ(kind, function, ...) SIZED(function, file, __VA_ARGS__), expect("mpi_file_" #kind "rops", 1)
#define GOT(kind) expect("mpi_file_" #kind "rbytes", 16), message_of(16)
#define OUT out, 2, MPI_DOUBLE
#define IN in, 2, MPI_DOUBLE

static FRAME void writing(void) {
    WRITE(i, MPI_File_write, OUT, IGNORED), WRITE(i, MPI_File_write_at, 0, OUT, IGNORED);
    WRITE(i, MPI_File_write_shared, OUT, IGNORED), WRITE(c, MPI_File_write_all, OUT, IGNORED);
    WRITE(c, MPI_File_write_at_all, 1000, OUT, IGNORED), WRITE(c, MPI_File_write_ordered, OUT, IGNORED);
    WRITE(i, MPI_File_iwrite, OUT, &request), WAIT(&request);
    WRITE(i, MPI_File_iwrite_at, 0, OUT, &request), WAIT(&request);
    WRITE(i, MPI_File_iwrite_shared, OUT, &request), WAIT(&request);
    WRITE(c, MPI_File_iwrite_all, OUT, &request), WAIT(&request);
    WRITE(c, MPI_File_iwrite_at_all, 0, OUT, &request), WAIT(&request);
    WRITE(c, MPI_File_write_all_begin, OUT), CALL(MPI_File_write_all_end, file, out, IGNORED);
    WRITE(c, MPI_File_write_at_all_begin, 0, OUT), CALL(MPI_File_write_at_all_end, file, out, IGNORED);
    WRITE(c, MPI_File_write_ordered_begin, OUT), CALL(MPI_File_write_ordered_end, file, out, IGNORED);
}

static FRAME void reading(void) {
    START_READ(i, MPI_File_read, IN, IGNORED), GOT(i), START_READ(i, MPI_File_read_shared, IN, IGNORED), GOT(i);
    /* This read asks for 400 bytes, but the file ends after 16. */
    START_READ(i, MPI_File_read_at, 1000, in, 50, MPI_DOUBLE, IGNORED), GOT(i);
    START_READ(c, MPI_File_read_all, IN, IGNORED), GOT(c), START_READ(c, MPI_File_read_at_all, 0, IN, IGNORED), GOT(c);
    START_READ(c, MPI_File_read_ordered, IN, IGNORED), GOT(c);
    START_READ(i, MPI_File_iread, IN, &request), WAIT(&request), GOT(i);
    START_READ(i, MPI_File_iread_at, 0, IN, &request), WAIT(&request), GOT(i);
    START_READ(i, MPI_File_iread_shared, IN, &request), WAIT(&request), GOT(i);
    START_READ(c, MPI_File_iread_all, IN, &request), WAIT(&request), GOT(c);
    START_READ(c, MPI_File_iread_at_all, 0, IN, &request), WAIT(&request), GOT(c);
    START_READ(c, MPI_File_read_all_begin, IN), CALL(MPI_File_read_all_end, file, in, IGNORED), GOT(c);
    START_READ(c, MPI_File_read_at_all_begin, 0, IN), CALL(MPI_File_read_at_all_end, file, in, IGNORED), GOT(c);
    START_READ(c, MPI_File_read_ordered_begin, IN), CALL(MPI_File_read_ordered_end, file, in, IGNORED), GOT(c);
}

static FRAME void files(void) {
    MPI_Offset size;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    TOGETHER(MPI_File_open, WORLD, "data.bin", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    TOGETHER(MPI_File_set_view, file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    writing();
    TOGETHER(MPI_File_sync, file), BARRIER(), TOGETHER(MPI_File_sync, file);
    ALONE(MPI_File_get_size, file, &size), REQUIRE(size == 1016);
    ALONE(MPI_File_seek, file, 0, MPI_SEEK_SET), TOGETHER(MPI_File_seek_shared, file, 0, MPI_SEEK_SET);
    reading();
    TOGETHER(MPI_File_close, &file), BARRIER();
    if (rank == 0) ALONE(MPI_File_delete, "data.bin", MPI_INFO_NULL);
}

static FRAME void windows(void) {
    double *memory;
    SIZED(MPI_Win_allocate, 1024, sizeof(double), MPI_INFO_NULL, WORLD, &memory, &win);
    active_target();
    BARRIER();
    passive_target();
    CALL(MPI_Win_free, &win);
}

int main(int argc, char **argv) {
    begin(argc, argv);
    windows();
    files();
    return end();
}
